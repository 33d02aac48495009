"""Times SmolVLM's first token about a picture, in samebits and in a natively built llama.cpp.

Both read the files that `convert` makes of the folder, and samebits also reads the folder. The clock runs
from the picture's file to the first token. It leaves out loading, but for samebits' vision tower, which loads
when a picture needs it. Set PYTHONPATH=build/python. On a busy machine, use one thread and read the CPU time.
"""

import argparse
import importlib
import json
import sys
import tempfile
import time
from collections.abc import Callable
from ctypes import byref
from pathlib import Path
from typing import Any

from compare_speed import BENCH, BUILD, PEER_PACKAGES, check_peer, install_peer
from quiet import output_of, positive, usable_cores

QUESTION = "Describe this picture."
STEP_ROWS = 512

# It reads the prompt, and gives its length and the first token.
Turn = Callable[[], tuple[int, int]]


def open_samebits(picture: str, threads: int, path: str, mmproj: str | None = None) -> Turn:
    samebits: Any = importlib.import_module("samebits")
    model = samebits.load(path, "cpu", threads=threads, mmproj=mmproj)
    model.chat(QUESTION, max_tokens=1)

    def turn() -> tuple[int, int]:
        reply = model.chat(QUESTION, images=[picture], max_tokens=1, temperature=0)
        return len(reply.prompt_tokens), reply.tokens[0]

    return turn


def open_peer(picture: str, threads: int, path: str, mmproj: str) -> Turn:
    llama: Any = importlib.import_module("llama_cpp")
    mtmd: Any = importlib.import_module("llama_cpp.mtmd_cpp")
    llama.llama_backend_init()
    model = llama.llama_model_load_from_file(path.encode(), llama.llama_model_default_params())
    settings, tower_settings = llama.llama_context_default_params(), mtmd.mtmd_context_params_default()
    settings.n_ctx = 4 * STEP_ROWS
    settings.n_threads = settings.n_threads_batch = tower_settings.n_threads = threads
    context = llama.llama_init_from_model(model, settings)
    if not (tower := mtmd.mtmd_init_from_file(mmproj.encode(), model, tower_settings)):
        sys.exit(f"llama.cpp could not load {mmproj}")
    prompt = b"<|im_start|>User:%s%s<end_of_utterance>\nAssistant:" % (
        mtmd.mtmd_default_marker(),
        QUESTION.encode(),
    )

    def turn() -> tuple[int, int]:
        bitmap = mtmd.mtmd_bitmap_p_ctypes(
            mtmd.mtmd_helper_bitmap_init_from_file(tower, picture.encode(), False)
        )
        chunks, end = mtmd.mtmd_input_chunks_init(), llama.llama_pos()
        text = mtmd.mtmd_input_text(prompt, len(prompt), False, True)
        if mtmd.mtmd_tokenize(tower, chunks, byref(text), byref(bitmap), 1) or mtmd.mtmd_helper_eval_chunks(
            tower, context, chunks, 0, 0, STEP_ROWS, True, byref(end)
        ):
            sys.exit("llama.cpp could not read the picture")
        return end.value, llama.llama_sampler_sample(llama.llama_sampler_init_greedy(), context, -1)

    return turn


def time_turn(side: str, picture: str, threads: str, *files: str) -> None:
    turn = (open_peer if side == "llama.cpp" else open_samebits)(picture, int(threads), *files)
    wall, cpu = time.perf_counter(), time.process_time()
    tokens, first = turn()
    print(
        json.dumps([tokens, first, round(time.perf_counter() - wall, 2), round(time.process_time() - cpu, 2)])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or its hf: name")
    parser.add_argument("picture", type=Path)
    parser.add_argument("--types", nargs="+", choices=["f16", "bf16", "q8_0"], default=["f16", "q8_0"])
    parser.add_argument("--binary", type=Path, default=BUILD / "samebits")
    parser.add_argument(
        "--venv", type=Path, default=BUILD / "speed-peer", help="made if missing, else reused"
    )
    parser.add_argument("-t", "--threads", type=positive, default=usable_cores())
    options = parser.parse_args()
    python = install_peer(options.venv, PEER_PACKAGES)
    print(check_peer(python, BENCH / "time_llama_cpp.py"))
    print("| weights | program | prompt | first token | seconds | CPU seconds |\n|---|---|---|---|---|---|")

    def report(weights: str, side: str, *files: object) -> None:
        interpreter = python if side == "llama.cpp" else sys.executable
        output = output_of(interpreter, __file__, "--time", side, options.picture, options.threads, *files)
        print(
            "|", " | ".join(map(str, [weights, side, *json.loads(output.splitlines()[-1])])), "|", flush=True
        )

    report("folder", "samebits", options.model)
    for kind in options.types:
        with tempfile.TemporaryDirectory() as folder:
            files = Path(folder) / "model.gguf", Path(folder) / "mmproj.gguf"
            output_of(options.binary, "convert", options.model, "--type", kind, "-o", files[0])
            output_of(options.binary, "convert", options.model, "--type", kind, "-o", files[1], "--mmproj")
            for side in "samebits", "llama.cpp":
                report(kind, side, *files)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--time"]:
        time_turn(*sys.argv[2:])
    else:
        main()
