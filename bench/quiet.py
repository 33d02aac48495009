"""Runs the programs that a benchmark times, and on Linux repeats a run that other processes disturbed."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 900
TOLERATED_CORES = 0.05


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def foreign_seconds() -> float:
    """The CPU time of everything but this script and its children, from an arbitrary start."""
    counters = Path("/proc/stat")
    if not counters.exists():
        return 0.0
    user, nice, system = map(int, counters.read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def was_quiet(threads: int, start: float, foreign: float) -> bool:
    spare_cores = max((os.cpu_count() or threads) - threads, 0)
    return (foreign_seconds() - foreign) / (time.monotonic() - start) <= spare_cores + TOLERATED_CORES


def undisturbed_run(threads: int, *command: object) -> tuple[str, float]:
    """Gives the output, and the seconds from start to exit."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        since = time.monotonic(), foreign_seconds()
        time.sleep(1)
        if was_quiet(threads, *since):
            start = time.monotonic()
            output = output_of(*command)
            if was_quiet(threads, *since):
                return output, time.monotonic() - start
        print("waiting for an idle machine", end="\r", file=sys.stderr)
    sys.exit("other processes keep the machine too busy for a fair comparison")


def undisturbed_result(threads: int, *command: object) -> Any:
    return json.loads(undisturbed_run(threads, *command)[0])


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
