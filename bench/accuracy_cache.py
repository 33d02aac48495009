"""Compares the q8 cache with llama.cpp's q8_0 cache, by their KL divergence from the f32 model.

Usage: .venv/bin/python bench/accuracy_cache.py FOLDER SCRATCH. Exits with 1 if the gate fails.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from accuracy import QUANTIZED_ALLOWANCE, Logits, divergence, judge, python_manual_prose
from accuracy_small_encodings import BINARY, PROGRAMS, our_logits, run, their_logits

TEXTS = 4
CHARACTERS = 2000


def with_cache(file: Path, text: str, kind: str, flash_attention: str) -> Logits:
    return their_logits(file, text, "-ub", 512, "-ctk", kind, "-ctv", kind, "-fa", flash_attention)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scratch", type=Path)
    options = parser.parse_args()
    halves, floats = options.scratch / "f16.gguf", options.scratch / "f32.gguf"
    run(BINARY, "convert", options.folder, "-o", halves)
    run(PROGRAMS / "llama-quantize", halves, floats, "f32", 1)
    prose = python_manual_prose()
    plain: list[float] = []
    ours: list[float] = []
    theirs: list[float] = []
    for index in range(TEXTS):
        text = prose[index * (len(prose) // TEXTS) :][:CHARACTERS]
        reference = with_cache(floats, text, "f32", "off")
        plain += map(divergence, reference, our_logits(halves, text))
        ours += map(divergence, reference, our_logits(halves, text, "--cache-type", "q8"))
        theirs += map(divergence, reference, with_cache(floats, text, "q8_0", "on"))
    line = f"{len(ours)} tokens: f16 {np.mean(plain):.2e}, q8 {np.mean(ours):.2e}"
    line += f", llama.cpp {np.mean(theirs):.2e}"
    sys.exit(not judge(line, float(np.mean(ours) / np.mean(theirs)), QUANTIZED_ALLOWANCE))


if __name__ == "__main__":
    main()
