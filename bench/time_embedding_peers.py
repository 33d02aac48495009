"""Times one peer on all-MiniLM-L6-v2 in f32, from texts to vectors. compare_embedding.py runs it.

Usage: time_embedding_peers.py sentence-transformers|onnxruntime THREADS TEXTS VECTORS.npy
Prints the seconds, without loading, at the best of a few batch sizes.
"""

import importlib
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

BATCH_SIZES = (8, 32)
MOST_TOKENS = 256
Encoder = Callable[[list[str], int], Any]


def open_sentence_transformers(threads: int) -> Encoder:
    importlib.import_module("torch").set_num_threads(threads)
    package = importlib.import_module("sentence_transformers")
    model = package.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    return lambda texts, batch: model.encode(texts, batch_size=batch)


def open_onnxruntime(threads: int) -> Encoder:
    runtime = importlib.import_module("onnxruntime")
    download = importlib.import_module("huggingface_hub").hf_hub_download
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = runtime.InferenceSession(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), settings)
    tokenizer_file = download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")
    tokenizer = importlib.import_module("tokenizers").Tokenizer.from_file(tokenizer_file)
    tokenizer.no_padding()
    tokenizer.enable_truncation(MOST_TOKENS)

    def encode(texts: list[str], batch: int) -> Any:
        tokens = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
        # Texts of like length share a batch, so that little is padding.
        order = sorted(range(len(texts)), key=lambda index: len(tokens[index]))
        vectors = []
        for start in range(0, len(order), batch):
            rows = [tokens[index] for index in order[start : start + batch]]
            ids = np.array([row + [0] * (len(rows[-1]) - len(row)) for row in rows])
            mask = (ids != 0).astype(np.int64)
            feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            sums = np.einsum("btw,bt->bw", session.run(None, feed)[0], mask.astype(np.float32))
            vectors.append(sums / np.linalg.norm(sums, axis=1, keepdims=True))
        return np.concatenate(vectors)[np.argsort(order)]

    return encode


def main() -> None:
    peer, threads, texts_path, output = sys.argv[1:]
    encode = (open_onnxruntime if peer == "onnxruntime" else open_sentence_transformers)(int(threads))
    texts = Path(texts_path).read_text(encoding="utf-8").splitlines()
    encode(texts[:32], 8)
    times = []
    for batch in BATCH_SIZES:
        start = time.perf_counter()
        vectors = encode(texts, batch)
        times.append(time.perf_counter() - start)
    np.save(output, vectors)
    print(min(times))


if __name__ == "__main__":
    main()
