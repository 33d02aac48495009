"""The peer's side of compare_speed.py: prints llama.cpp's tokens a second, timed as `samebits bench` does."""

import argparse
import importlib
import json
import sys
import time
from typing import Any

import numpy as np

llama: Any = importlib.import_module("llama_cpp")

STEP_ROWS = 512
WARM_UP_ROWS = 32


class Session:
    def __init__(self, model: Any, threads: int, sequences: int, length: int) -> None:
        settings = llama.llama_context_default_params()
        settings.n_ctx = sequences * (length + 1)
        settings.n_seq_max = sequences
        settings.n_batch = settings.n_ubatch = STEP_ROWS
        settings.n_threads = settings.n_threads_batch = threads
        self.context = llama.llama_init_from_model(model, settings)
        if not self.context:
            sys.exit("llama.cpp could not make a context")
        self.batch = llama.llama_batch_init(STEP_ROWS, 0, 1)
        self.vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self.sequences = sequences
        self.random = np.random.default_rng(0)

    def step(self, rows: list[tuple[int, int]], outputs: int) -> None:
        """Rows are (sequence, position). The last `outputs` of them pick a token."""
        self.batch.n_tokens = len(rows)
        tokens = self.random.integers(self.vocabulary, size=len(rows))
        for index, (sequence, position) in enumerate(rows):
            self.batch.token[index] = int(tokens[index])
            self.batch.pos[index] = position
            self.batch.n_seq_id[index] = 1
            self.batch.seq_id[index][0] = sequence
            self.batch.logits[index] = index >= len(rows) - outputs
        if llama.llama_decode(self.context, self.batch) != 0:
            sys.exit("llama_decode failed")
        for index in range(len(rows) - outputs, len(rows)):
            np.ctypeslib.as_array(
                llama.llama_get_logits_ith(self.context, index), (self.vocabulary,)
            ).argmax()

    def prefill(self, first: int, count: int) -> None:
        for sequence in range(self.sequences):
            for start in range(first, first + count, STEP_ROWS):
                end = min(start + STEP_ROWS, first + count)
                self.step([(sequence, position) for position in range(start, end)], int(end == first + count))

    def decode(self, first: int, count: int) -> None:
        for position in range(first, first + count):
            self.step([(sequence, position) for sequence in range(self.sequences)], self.sequences)

    def rate(self, depth: int, count: int, decoding: bool) -> float:
        work = self.decode if decoding else self.prefill
        work(depth, min(count, 2 if decoding else WARM_UP_ROWS))
        self.rewind(depth)
        start = time.perf_counter()
        work(depth, count)
        seconds = time.perf_counter() - start
        self.rewind(depth)
        return self.sequences * count / seconds

    def rewind(self, depth: int) -> None:
        for sequence in range(self.sequences):
            llama.llama_memory_seq_rm(llama.llama_get_memory(self.context), sequence, depth, -1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    features = llama.llama_print_system_info().decode().strip(" |")
    if sys.argv[1:] == ["--describe"]:
        print(f"llama-cpp-python {llama.__version__}, {features}")
        return
    parser.add_argument("model")
    for name in ["threads", "prompt", "tokens", "depth", "sequences"]:
        parser.add_argument(name, type=int)
    options = parser.parse_args()

    llama.llama_backend_init()
    settings = llama.llama_model_default_params()
    settings.n_gpu_layers = 0
    model = llama.llama_model_load_from_file(options.model.encode(), settings)
    if not model:
        sys.exit(f"llama.cpp could not load {options.model}")
    alone = Session(model, options.threads, 1, options.depth + max(options.prompt, options.tokens))
    alone.prefill(0, options.depth)
    rates = [
        alone.rate(options.depth, options.prompt, False),
        alone.rate(options.depth, options.tokens, True),
    ]
    if options.sequences > 1:
        together = Session(model, options.threads, options.sequences, options.depth + options.tokens)
        together.prefill(0, options.depth)
        rates.append(together.rate(options.depth, options.tokens, True))
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
