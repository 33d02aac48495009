"""The gate of docs/reference/accuracy.md for the encodings that llama.cpp is slow to write.

Usage: .venv/bin/python bench/accuracy_small_encodings.py SCRATCH [--model NAME] [--encodings NAME...]

Each encoding goes to every matrix of every layer, with an importance matrix, and the embeddings stay F16. The
model's widths must be multiples of 256. SCRATCH keeps the files, so a second run is quick. Exits with 1 if a
gate fails.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
from accuracy import QUANTIZED_ALLOWANCE, Logits, divergence, judge, model_folder, python_manual_prose

ENCODINGS = ["iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s", "nvfp4"]
BINARY = Path(__file__).parent.parent / "build/samebits"
PROGRAMS = Path(sys.prefix) / "llama-programs/bin"


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def their_logits(file: Path, text: str, *more: object) -> Logits:
    results = file.with_name("results")
    # With 32 rows or more, this build would decode the weights to floats for BLAS.
    flags = ["-c", 512, "-ub", 16, "-t", 1, "--no-escape", *more]
    run(PROGRAMS / "llama-results", "-m", file, "-p", text, *flags, "-o", results)
    tensors = {tensor.name: tensor.data for tensor in gguf.GGUFReader(results).tensors}
    return np.array(tensors["logits"], np.float32).reshape(len(tensors["tokens"]), -1)


def our_logits(file: Path, text: str, *flags: str) -> Logits:
    run(BINARY, "logits", "-m", file, "-p", text, "-t", 1, *flags, "-o", file.with_name("logits.npy"))
    return np.asarray(np.load(file.with_name("logits.npy")), np.float32)


def made(file: Path, *command: object) -> Path:
    """Runs a command that has the file among its arguments, unless an earlier run finished it."""
    if not file.exists():
        unfinished = file.with_suffix(".part.gguf")
        run(*(unfinished if word == file else word for word in command))
        unfinished.rename(file)
    return file


def quantize(source: Path, encoding: str, threads: int, *flags: object) -> Path:
    file = source.with_stem(encoding)
    types = [
        "--tensor-type",
        f"blk={encoding}",
        "--token-embedding-type",
        "f16",
        "--output-tensor-type",
        "f16",
    ]
    made(file, PROGRAMS / "llama-quantize", *flags, *types, source, file, "q8_0", threads)
    matrices = (tensor for tensor in gguf.GGUFReader(file).tensors if len(tensor.shape) > 1)
    found = {tensor.tensor_type.name for tensor in matrices if tensor.name.startswith("blk.")}
    if found != {encoding.upper()}:
        sys.exit(f"llama.cpp gave the layers {found} for {encoding}: take a model of other widths")
    return file


def distance(reference: Logits, logits: Logits) -> float:
    return float(np.mean(list(map(divergence, reference, logits))))


def check(file: Path, text: str, original: Logits) -> bool:
    """The error of 2-bit weights would hide much, so the second reference has the file's own, as floats."""
    decoded = quantize(file, "f32", 1, "--allow-requantize")
    exact = their_logits(decoded, text)
    # That reference shares llama.cpp's other roundings, so what ours add is allowed for.
    others = distance(exact, our_logits(decoded, text))
    decoded.unlink()
    results, passed = (our_logits(file, text), their_logits(file, text)), True
    for name, reference, allowed in (("original", original, 0), ("decoded", exact, others)):
        ours, theirs = (distance(reference, logits) for logits in results)
        line = f"{file.stem:8} from the {name:8} {ours:.2e}, llama.cpp {theirs:.2e} + {allowed:.1e}"
        passed &= judge(line, ours / (theirs + allowed), QUANTIZED_ALLOWANCE)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a Hugging Face name or a folder")
    parser.add_argument("--encodings", nargs="+", default=ENCODINGS, choices=ENCODINGS)
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="of llama.cpp's quantizer")
    options = parser.parse_args()
    scratch = options.scratch / Path(options.model).name
    scratch.mkdir(parents=True, exist_ok=True)
    floats, importance, sample = (scratch / name for name in ("f16.gguf", "imatrix.gguf", "sample.txt"))
    prose = python_manual_prose()
    text = prose[:1500]
    sample.write_text(prose[-9000:])
    made(floats, BINARY, "convert", model_folder(options.model), "-o", floats)
    made(
        importance,
        PROGRAMS / "llama-imatrix",
        "-m",
        floats,
        "-f",
        sample,
        "-c",
        256,
        "-t",
        1,
        "-o",
        importance,
    )
    original = their_logits(floats, text)
    files = (quantize(floats, name, options.threads, "--imatrix", importance) for name in options.encodings)
    verdicts = [check(file, text, original) for file in files]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
