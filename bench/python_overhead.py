"""Measures what the Python package adds to decoding. Install it first, or set PYTHONPATH=build/python.

Each token's time is split into the library's step and all the rest, within one run. That share resolves
microseconds, where two runs differ by whole percents. `samebits bench` is timed beside it as a check.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import samebits
from quiet import output_of, positive
from samebits._library import NATIVE, library, raising

LIMIT = 0.03
PROMPT = [1]


class TimedStep:
    """Stands in for the library's step, below the package's wrapper, so that this counts as Python."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.seconds = 0.0
        self._clock = clock
        self._step = library.bind("session_step")

    def __call__(self, *arguments: object) -> object:
        start = self._clock()
        status = self._step(*arguments)
        self.seconds += self._clock() - start
        return status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--tokens", type=positive, default=128)
    parser.add_argument("--repetitions", type=positive, default=5)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    step = TimedStep(clock)
    vars(library)["session_step"] = raising(step)

    model = samebits.load(options.model, options.device, threads=options.threads)
    greedy: dict[str, Any] = {"max_tokens": options.tokens, "temperature": 0, "ignore_eos": True}
    ways: dict[str, Callable[[], object]] = {
        "generate": lambda: model.generate(PROMPT, **greedy),
        "stream": lambda: list(model.stream(PROMPT, **greedy)),
        "stream, with stop strings": lambda: list(model.stream(PROMPT, stop=["<end>", "\n#\n#"], **greedy)),
        "generate, 8 prompts": lambda: model.generate([PROMPT] * 8, **greedy),
    }
    model.generate(PROMPT, max_tokens=2)
    print("| call | library, µs a step | Python, µs a step | added |\n|---|---|---|---|")
    shares = []
    for name, call in ways.items():
        inside, outside = [], []
        for _ in range(options.repetitions):
            step.seconds, start = 0.0, clock()
            call()
            outside.append(clock() - start - step.seconds)
            inside.append(step.seconds)
        ours, python = (1e6 * statistics.median(seconds) / options.tokens for seconds in (inside, outside))
        shares.append(python / ours)
        print(f"| {name} | {ours:.0f} | {python:.0f} | {shares[-1]:.2%} |")
    model.close()

    if not options.cpu_time:
        flags = ["--device", options.device, "-t", options.threads, "-p", 0, "-n", options.tokens, "--json"]
        result = json.loads(output_of(NATIVE / "samebits", "bench", "-m", options.model, *flags))
        print(f"\n`samebits bench` takes {1e6 / result['decode_tokens_per_s']:.0f} µs a step.")
    if max(shares) >= LIMIT:
        sys.exit(f"Python adds {LIMIT:.0%} or more")


if __name__ == "__main__":
    main()
