"""Times samebits and a natively built whisper.cpp in turn on the same files, and prints the ratios.

Both load the model and transcribe real English speech, greedily, with timestamps and without fallback or
earlier text as context. Needs a C++ compiler, sox and apt-get. The first run builds pywhispercpp.
"""

import argparse
import json
import platform
import statistics
import wave
from pathlib import Path

import speech_clips
from compare_speed import check_peer, install_peer
from quiet import output_of, positive, undisturbed_result, undisturbed_run, usable_cores
from whisper_accuracy import edit_distance, words_of

BENCH = Path(__file__).resolve().parent
BUILD = BENCH.parent / "build"
PEER_SCRIPT = BENCH / "time_whisper_cpp.py"
PEER_PACKAGES = {"pywhispercpp": "pywhispercpp"} | {
    name: name for name in ("gguf", "huggingface_hub", "safetensors")
}
DOWNLOAD = """import sys, huggingface_hub
print(huggingface_hub.snapshot_download(sys.argv[1], allow_patterns=["*.json", "model.safetensors"]))"""


def make_clips(folder: Path) -> list[Path]:
    """A sentence, most of a window, and several windows."""
    read = [clip.path for clip in speech_clips.readings(folder)]
    prompts = [clip.path for clip in speech_clips.prompts(folder, 19)]
    joined = [speech_clips.resample(read, folder / "readings.wav")]
    return [read[0], *joined, speech_clips.resample(prompts, folder / "prompts.wav")]


def compare(python: Path, model: Path, clip: Path, options: argparse.Namespace) -> None:
    flags = ["--device", "cpu", "-t", options.threads, "-l", "en", "-nf", "--keep-non-speech"]
    command = [options.binary, "transcribe", "-m", model, *flags, "--format", "json", clip]
    ours, theirs = [], []
    for _ in range(options.rounds):
        output, seconds = undisturbed_run(options.threads, *command)
        peer = undisturbed_result(options.threads, python, PEER_SCRIPT, model, clip, options.threads)
        ours.append(seconds)
        theirs.append(peer["seconds"])
    with wave.open(str(clip)) as file:
        length = file.getnframes() / file.getframerate()
    own, other = statistics.median(ours), statistics.median(theirs)
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    words, other_words = words_of(json.loads(output)["text"]), words_of(peer["text"])
    times = f"{own:.2f} | {other:.2f} | {other / own:.2f} | {min(ratios):.2f} to {max(ratios):.2f}"
    differing = f"{edit_distance(other_words, words)} of {len(other_words)}"
    print(f"| {model.stem} | {length:.0f} s | {times} | {differing} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="openai/whisper-base", help="on the hub")
    parser.add_argument(
        "--types", nargs="+", choices=["f16", "q8_0", "q5_1", "q5_0"], default=["f16", "q8_0"]
    )
    parser.add_argument("--binary", type=Path, default=BUILD / "samebits")
    parser.add_argument("--venv", type=Path, default=BUILD / "whisper-peer", help="made if missing")
    parser.add_argument("--cache", type=Path, default=BUILD / "speech", help="for clips and models")
    parser.add_argument("-t", "--threads", type=positive, default=usable_cores())
    parser.add_argument("-r", "--rounds", type=positive, default=3)
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    python = install_peer(options.venv, PEER_PACKAGES)
    print(check_peer(python, PEER_SCRIPT))
    folder = output_of(python, "-c", DOWNLOAD, options.model).strip()
    clips = make_clips(options.cache)
    print(f"{platform.machine()}, {options.threads} threads; median seconds of {options.rounds} rounds\n")
    print("| model | audio | samebits | whisper.cpp | ratio | ratio by round | words that differ |")
    print("|---|---|---|---|---|---|---|")
    for kind in options.types:
        model = options.cache / f"{options.model.rpartition('/')[2]}-{kind}.bin"
        output_of(python, BENCH / "write_whisper_bin.py", folder, model, kind)
        for clip in clips:
            compare(python, model, clip, options)


if __name__ == "__main__":
    main()
