"""Compares Parakeet's tokens and word error rate with those of transformers, on Whisper's 48 clips.

Needs what whisper_accuracy.py does, and has its gates. Each model is a download of 2.5 GB.
"""

import argparse
import importlib
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import speech_clips
from quiet import output_of, positive, usable_cores
from speech_clips import Clip
from whisper_accuracy import BENCH, BUILD, report, transcribe


def references(folder: Path, clips: list[Clip], cache: Path, python: Path) -> list[Any]:
    if not cache.exists():
        command = [python, BENCH / "parakeet_reference.py", folder, *(clip.path for clip in clips)]
        cache.write_bytes(subprocess.check_output(command))
    return [json.loads(line) for line in cache.read_text().splitlines()]


def compare(name: str, clips: list[Clip], options: argparse.Namespace) -> bool:
    download = importlib.import_module("huggingface_hub").snapshot_download
    folder = Path(download(name, allow_patterns=["*.json", "model.safetensors"]))
    stem = name.rpartition("/")[2]
    theirs = references(folder, clips, options.cache / f"{stem}.jsonl", options.python)
    passed = True
    for kind in options.types:
        model = folder if kind == "folder" else options.cache / f"{stem}-{kind}.gguf"
        if kind != "folder":
            output_of(options.binary, "convert", folder, "-o", model, "--type", kind)
        close = report(f"{stem} | {kind}", clips, transcribe(model, clips, True, options), theirs)
        passed &= close or kind != "folder"
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=["nvidia/parakeet-tdt-0.6b-v3", "nvidia/parakeet-ctc-0.6b"]
    )
    parser.add_argument("--types", nargs="+", default=["folder"], help="the gates hold for the folder")
    parser.add_argument("--binary", type=Path, default=BUILD / "samebits")
    parser.add_argument("--python", type=Path, default=BENCH.parent / ".venv/transformers/bin/python")
    parser.add_argument("--cache", type=Path, default=BUILD / "speech", help="for clips and references")
    parser.add_argument("-t", "--threads", type=positive, default=usable_cores())
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    synthetic, read = speech_clips.synthetic_clips(options.cache), speech_clips.readings(options.cache)
    clips = synthetic + read + speech_clips.prompts(options.cache, len(synthetic) - len(read))
    print("| model | weights | equal tokens | word errors, synthetic | word errors, real |")
    print("|---|---|---|---|---|")
    outcomes = [compare(name, clips, options) for name in options.models]
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
