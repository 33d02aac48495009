"""Measures how CPU time and peak memory grow with the input, on tiny models.

usage: .venv/bin/python bench/growth.py [--only WORDS]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import wave
from collections.abc import Callable
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
BINARY = ROOT / "build/samebits"
ONE_CORE = "--device cpu -t 1"
VISION = ROOT / "tests/compatibility/vision/model"
AS_CSV = "--input-format csv --column text"
BATCH = f"batch -m llama.gguf -f input --receipts {ONE_CORE}"
SENTENCE = "an old lighthouse stands on the rocks, 12 miles from land. "


def text(unit: str) -> Callable[[Path, int], None]:
    def write(path: Path, size: int) -> None:
        path.write_text((unit * (size // len(unit) + 1))[:size])

    return write


def lines(path: Path, count: int) -> None:
    path.write_text((SENTENCE + "\n") * count)


def noise(path: Path, seconds: int) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(random.Random(0).randbytes(32000 * seconds))


def table(path: Path, count: int) -> None:
    path.write_text("id,text\n" + f'1,"{SENTENCE}"\n' * count)


def request(name: int, **fields: object) -> str:
    body = {"prompt": f"Item {name}", "max_tokens": 4} | fields
    return json.dumps({"custom_id": str(name), "url": "/v1/completions", "body": body}) + "\n"


def requests(path: Path, count: int) -> None:
    path.write_text("".join(map(request, range(count))))


def answers(path: Path, count: int) -> None:
    requests(path, count)
    done = subprocess.run([str(BINARY), *BATCH.split()], cwd=path.parent, check=True, capture_output=True)
    path.write_bytes(done.stdout)


def choices(path: Path, count: int) -> None:
    path.write_text(request(0, guided_choice=[f"item {i}" for i in range(count)]))


def rules(path: Path, count: int) -> None:
    chain = "".join(f'r{i} ::= [a-z] r{i + 1} | "."\n' for i in range(count))
    path.write_text(request(0, grammar=f'root ::= r0\n{chain}r{count} ::= "."'))


def picture(path: Path, pixels: int) -> None:
    Image.new("RGB", (int(pixels**0.5),) * 2).save(path, "JPEG")


# What grows, its usual size, how the file `input` is written, and the command.
JOBS = [
    ("tokenize, bytes of prose", 100_000, text(SENTENCE), "tokenize -m merges -f input"),
    ("tokenize, bytes of one word: BPE", 100_000, text("an"), "tokenize -m merges -f input"),
    ("tokenize, bytes of one word: Unigram", 100_000, text("an"), "tokenize -m unigram -f input"),
    ("tokenize, bytes of one word: WordPiece", 100_000, text("an"), "tokenize -m wordpiece -f input"),
    (
        "run, bytes of the prompt",
        500,
        text(SENTENCE),
        f"run -m llama.gguf -f input -n 1 --rope-scale 64 {ONE_CORE}",
    ),
    ("embed, texts", 2000, lines, f"embed -m bert.gguf -f input -o vectors.npy {ONE_CORE}"),
    (
        "embed, bytes of one text",
        100_000,
        text(SENTENCE),
        f"embed -m bert.gguf -f input --truncate {ONE_CORE}",
    ),
    (
        "transcribe, seconds",
        60,
        noise,
        f"transcribe -m whisper.bin input -osrt -nth 1 --no-fallback {ONE_CORE}",
    ),
    (
        "transcribe, seconds with word times and 5 beams",
        30,
        noise,
        f"transcribe -m whisper.bin input -osrt --word-timestamps -bs 5 -nth 1 --no-fallback {ONE_CORE}",
    ),
    ("embed, rows of CSV", 200, table, f"embed -m bert.gguf -f input {AS_CSV} -o vectors.npy {ONE_CORE}"),
    ("batch, requests", 200, requests, BATCH),
    ("verify, lines of a batch", 200, answers, f"verify -m llama.gguf input {ONE_CORE}"),
    ("batch, choices of a request", 1000, choices, BATCH),
    ("batch, rules of a request's GBNF", 1000, rules, BATCH),
    ("chat, pixels of a picture", 600_000, picture, f"chat -m {VISION} --image input -p a -n 1 {ONE_CORE}"),
]


def measure(folder: Path, command: str) -> str:
    """Through GNU time, since a child's peak starts from that of a large parent."""
    timed = ["time", "-o", "usage", "-f", "%U %S %M", str(BINARY), *command.split()]
    subprocess.run(timed, cwd=folder, stdin=subprocess.DEVNULL, check=True, capture_output=True)
    user, system, peak = map(float, (folder / "usage").read_text().split())
    return f"{user + system:.2f} s, {peak / 1024:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the jobs whose name has these words")
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make = "import pathlib, small_models, sys; small_models.write_all(pathlib.Path(sys.argv[1]))"
        subprocess.run([sys.executable, "-c", make, name], cwd=ROOT / "tests/support", check=True)
        print("| what grows | size | at that size | at 10 times | at 100 times |\n|---|---|---|---|---|")
        for title, size, write, command in JOBS:
            if only in title:
                cells = []
                for factor in (1, 10, 100):
                    write(folder / "input", size * factor)
                    cells.append(measure(folder, command))
                print(f"| {title} | {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
