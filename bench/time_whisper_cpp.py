"""The peer's side of compare_whisper.py: prints whisper.cpp's seconds to load and transcribe, and its text.

Usage: time_whisper_cpp.py (MODEL CLIP THREADS | --describe)
"""

import ctypes
import importlib
import importlib.metadata
import json
import sys
import sysconfig
import time
import wave
from pathlib import Path
from typing import Any

import numpy as np


def import_peer() -> Any:
    """A build from source leaves its libraries where the extension does not look for them."""
    for name in ["libggml-base.so", "libggml-cpu.so", "libggml.so", "libwhisper.so"]:
        path = Path(sysconfig.get_path("platlib")) / name
        if path.exists():
            ctypes.CDLL(str(path))
    return importlib.import_module("_pywhispercpp")


def main() -> None:
    whisper = import_peer()
    if sys.argv[1:] == ["--describe"]:
        features = whisper.whisper_print_system_info().partition("CPU :")[2].strip(" |")
        print(f"pywhispercpp {importlib.metadata.version('pywhispercpp')}, {features}")
        return
    model, clip, threads = sys.argv[1:]
    settings = whisper.whisper_full_default_params(whisper.WHISPER_SAMPLING_GREEDY)
    settings.n_threads, settings.language, settings.print_progress = int(threads), "en", False
    settings.temperature_inc = settings.n_max_text_ctx = 0
    settings.greedy = {"best_of": 1}

    start = time.perf_counter()
    with wave.open(clip) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / np.float32(32768)
    context = whisper.whisper_init_from_file_with_params(model, whisper.whisper_context_default_params())
    if whisper.whisper_full(context, settings, samples, samples.size) != 0:
        sys.exit("whisper_full failed")
    seconds = time.perf_counter() - start
    segments = range(whisper.whisper_full_n_segments(context))
    text = b"".join(whisper.whisper_full_get_segment_text(context, index) for index in segments)
    print(json.dumps({"seconds": seconds, "text": text.decode(errors="replace")}))


if __name__ == "__main__":
    main()
