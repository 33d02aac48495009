"""Compares Whisper's greedy tokens and word error rate with those of transformers, on 48 clips.

Needs espeak-ng, sox, apt-get and huggingface_hub, and an environment from tests/tools/transformers.*.txt.
Exits with 1 if a gate of docs/reference/accuracy.md fails.
"""

import argparse
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import speech_clips
from quiet import output_of, positive, usable_cores
from speech_clips import Clip

BENCH = Path(__file__).resolve().parent
BUILD = BENCH.parent / "build"
LEAST_EQUAL = 0.95
MOST_POINTS = 0.5


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z0-9']+", text.lower().replace("mr.", "mister"))


def edit_distance(truth: list[str], heard: list[str]) -> int:
    row = list(range(len(heard) + 1))
    for word in truth:
        above, row = row, [row[0] + 1]
        for index, other in enumerate(heard):
            row.append(min(above[index] + (word != other), above[index + 1] + 1, row[-1] + 1))
    return row[-1]


def word_error_rate(clips: list[Clip], results: list[Any]) -> float:
    pairs = [(words_of(clip.text), words_of(got["text"])) for clip, got in zip(clips, results, strict=True)]
    return 100 * sum(edit_distance(*pair) for pair in pairs) / sum(len(truth) for truth, _ in pairs)


def references(folder: Path, clips: list[Clip], cache: Path, python: Path) -> list[Any]:
    """Two for each clip: without timestamps, and with them."""
    if not cache.exists():
        jobs = [
            {"model": str(folder), "clip": str(clip.path), "options": {"return_timestamps": timestamps}}
            for clip in clips
            for timestamps in (False, True)
        ]
        command = [python, BENCH / "whisper_reference.py"]
        cache.write_text(subprocess.check_output(command, input=json.dumps(jobs), text=True))
    return [json.loads(line) for line in cache.read_text().splitlines()]


def transcribe(model: Path, clips: list[Clip], timestamps: bool, options: argparse.Namespace) -> list[Any]:
    flags = ["-t", options.threads, "--format", "json", "-nf", "-nth", 1] + ["-nt"] * (not timestamps)
    lines = output_of(options.binary, "transcribe", "-m", model, *flags, *(clip.path for clip in clips))
    results = [json.loads(line) for line in lines.splitlines()]
    for result in results:
        result["tokens"] = [token for segment in result["segments"] for token in segment["tokens"]]
    return results


def report(label: str, clips: list[Clip], ours: list[Any], theirs: list[Any]) -> bool:
    differing = [(a, b) for a, b in zip(ours, theirs, strict=True) if a["tokens"] != b["tokens"]]
    for own, other in differing:
        print(f"  {own['file']}: {own['text']!r} against {other['text'].strip()!r}", file=sys.stderr)
    half = len(clips) // 2
    rates = [
        [word_error_rate(clips[part], results[part]) for results in (ours, theirs)]
        for part in (slice(half), slice(half, None))
    ]
    equal = len(clips) - len(differing)
    figures = " | ".join(f"{own:.2f} ({other:.2f})" for own, other in rates)
    print(f"| {label} | {equal} of {len(clips)} | {figures} |", flush=True)
    gap = abs(word_error_rate(clips, ours) - word_error_rate(clips, theirs))
    return equal >= LEAST_EQUAL * len(clips) and gap <= MOST_POINTS


def download(name: str) -> Path:
    hub = importlib.import_module("huggingface_hub")
    return Path(hub.snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))


def in_type(folder: Path, stem: str, kind: str, options: argparse.Namespace) -> Path:
    if kind == "folder":
        return folder
    model: Path = options.cache / f"{stem}-{kind}.gguf"
    output_of(options.binary, "convert", folder, "-o", model, "--type", kind)
    return model


def compare(name: str, clips: list[Clip], options: argparse.Namespace) -> bool:
    folder = download(name)
    stem = name.rpartition("/")[2]
    theirs = references(folder, clips, options.cache / f"{stem}.jsonl", options.python)
    passed = True
    for kind in options.types:
        model = in_type(folder, stem, kind, options)
        for timestamps in (False, True):
            label = f"{stem} | {kind} | {'yes' if timestamps else 'no'}"
            close = report(label, clips, transcribe(model, clips, timestamps, options), theirs[timestamps::2])
            passed &= close or kind != "folder"
    return passed


def prepare(description: str | None, models: list[str]) -> tuple[argparse.Namespace, list[Clip]]:
    """Reads the flags, and makes the clips."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("models", nargs="*", default=models)
    parser.add_argument("--types", nargs="+", default=["folder"], help="the gates hold for the folder")
    parser.add_argument("--binary", type=Path, default=BUILD / "samebits")
    parser.add_argument("--python", type=Path, default=BENCH.parent / ".venv/transformers/bin/python")
    parser.add_argument("--cache", type=Path, default=BUILD / "speech", help="for clips and references")
    parser.add_argument("-t", "--threads", type=positive, default=usable_cores())
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    synthetic, read = speech_clips.synthetic_clips(options.cache), speech_clips.readings(options.cache)
    return options, synthetic + read + speech_clips.prompts(options.cache, len(synthetic) - len(read))


def main() -> None:
    options, clips = prepare(__doc__, ["openai/whisper-tiny", "openai/whisper-base"])
    print("| model | weights | timestamps | equal tokens | word errors, synthetic | word errors, real |")
    print("|---|---|---|---|---|---|")
    outcomes = [compare(name, clips, options) for name in options.models]
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
