"""Compares Parakeet's tokens and word error rate with those of transformers, on Whisper's 48 clips.

Needs what whisper_accuracy.py does, and has its gates. Each model is a download of 2.5 GB.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from speech_clips import Clip
from whisper_accuracy import BENCH, download, in_type, prepare, report, transcribe


def references(folder: Path, clips: list[Clip], cache: Path, python: Path) -> list[Any]:
    if not cache.exists():
        command = [python, BENCH / "parakeet_reference.py", folder, *(clip.path for clip in clips)]
        cache.write_bytes(subprocess.check_output(command))
    return [json.loads(line) for line in cache.read_text().splitlines()]


def compare(name: str, clips: list[Clip], options: argparse.Namespace) -> bool:
    folder = download(name)
    stem = name.rpartition("/")[2]
    theirs = references(folder, clips, options.cache / f"{stem}.jsonl", options.python)
    passed = True
    for kind in options.types:
        model = in_type(folder, stem, kind, options)
        close = report(f"{stem} | {kind}", clips, transcribe(model, clips, True, options), theirs)
        passed &= close or kind != "folder"
    return passed


def main() -> None:
    options, clips = prepare(__doc__, ["nvidia/parakeet-tdt-0.6b-v3", "nvidia/parakeet-ctc-0.6b"])
    print("| model | weights | equal tokens | word errors, synthetic | word errors, real |")
    print("|---|---|---|---|---|")
    outcomes = [compare(name, clips, options) for name in options.models]
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
