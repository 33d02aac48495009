"""Times all-MiniLM-L6-v2 on samebits, sentence-transformers and ONNX Runtime in turn, and prints the ratios.

Run it with the tests' Python, as `.venv/bin/python bench/compare_embedding.py`. The first run installs the
peers there, as tests/tools pins them. Their time leaves out starting and loading; that of samebits is the
whole command's.
"""

import argparse
import random
import re
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from quiet import output_of, positive, undisturbed_result, undisturbed_run, usable_cores

BENCH = Path(__file__).resolve().parent
BUILD = BENCH.parent / "build"
MODEL = "hf:sentence-transformers/all-MiniLM-L6-v2"
TOOLS = Path(sys.prefix)
PEERS: dict[str, list[object]] = {
    "sentence-transformers": [TOOLS / "transformers/bin/python"],
    "onnxruntime": ["env", f"PYTHONPATH={TOOLS / 'onnxruntime'}", sys.executable],
}
TYPES = {"f32": 0.9999, "q8_0": 0.999}  # with the least cosine to the peers' vectors


def write_texts(path: Path, count: int) -> None:
    """Runs of 5 to 100 words of the licence."""
    words = re.findall(r"\S+", (BENCH.parent / "LICENSE").read_text(encoding="utf-8"))
    generator = random.Random(1)
    spans = [(generator.randrange(len(words) - 100), generator.randint(5, 100)) for _ in range(count)]
    path.write_text("".join(" ".join(words[start : start + length]) + "\n" for start, length in spans))


def time_round(options: argparse.Namespace, folder: Path) -> dict[str, float]:
    threads, texts = options.threads, folder / "texts.txt"
    seconds = {}
    for peer, python in PEERS.items():
        command = [*python, BENCH / "time_embedding_peers.py", peer, threads, texts, folder / f"{peer}.npy"]
        seconds[peer] = undisturbed_result(threads, *command)
    for kind, least in TYPES.items():
        model, vectors = MODEL if kind == "f32" else folder / "q8_0.gguf", folder / f"{kind}.npy"
        flags = ["-m", model, "-f", texts, "-o", vectors, "--truncate", "--device", "cpu", "-t", threads]
        seconds[kind] = undisturbed_run(threads, options.binary, "embed", *flags)[1]
        for peer in PEERS:
            cosine = (np.load(vectors) * np.load(folder / f"{peer}.npy")).sum(axis=1).min()
            if cosine < least:
                sys.exit(f"{kind} and {peer} give other vectors: a cosine of {cosine}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=BUILD / "samebits")
    parser.add_argument("-t", "--threads", type=positive, default=usable_cores())
    parser.add_argument("-n", "--texts", type=positive, default=256)
    parser.add_argument("-r", "--rounds", type=positive, default=3)
    options = parser.parse_args()
    if sys.prefix == sys.base_prefix:
        sys.exit("run this with .venv/bin/python, which `make test` sets up")
    output_of(sys.executable, BENCH.parent / "scripts/install_tools.py", "transformers", "onnxruntime")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_texts(folder / "texts.txt", options.texts)
        output_of(options.binary, "convert", MODEL, "--type", "q8_0", "-o", folder / "q8_0.gguf")
        rounds = [time_round(options, folder) for _ in range(options.rounds)]
    print("| program | texts a second | ratio to the faster peer | by round |\n|---|---|---|---|")
    for program in rounds[0]:
        rate = options.texts / statistics.median(seconds[program] for seconds in rounds)
        ratios = [min(seconds[peer] for peer in PEERS) / seconds[program] for seconds in rounds]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {program} | {rate:.1f} | {statistics.median(ratios):.2f} | {spread} |")


if __name__ == "__main__":
    main()
