"""Times `samebits serve` over HTTP against `samebits bench`, and with extras or speculation against without.

It needs only the standard library, and with --shape no model file either, but then it cannot time a schema.
"""

import argparse
import asyncio
import contextlib
import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quiet import output_of, positive

Request = dict[str, Any]

PASSAGE = (
    "The harbour master keeps a ledger of every boat that leaves before dawn. Each line names the skipper, "
    "the tide, the weight of ice taken aboard and the hour at which the crew expects to return. When fog "
    "closes the channel, a clerk reads those lines aloud over the radio and waits for twelve answers. Last "
    "winter one answer came late, from a trawler whose aerial had frozen, and since then the town has paid "
    "for a second mast on the hill above the cannery. Visitors mistake it for a monument. The fishermen, "
    "who dislike fuss, let them, and some have taken to inventing admirals whom it might honour, with "
    "dates, battles and unlikely wounds."
)


# Random weights give flat distributions. These biases lift twenty tokens above the rest, as training would.
PEAKS = {str(7 * i): 12 + 0.3 * i for i in range(20)}
FILTERS = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}
SAMPLINGS: dict[str, Request] = {
    "greedy": {"temperature": 0},
    "temperature 1": {},
    "top-p 0.9": {"top_p": 0.9},
    "top-k, top-p and min-p": FILTERS,
    "peaked, top-p 0.9": {"top_p": 0.9, "logit_bias": PEAKS},
    "peaked, all three filters and a penalty": FILTERS | {"logit_bias": PEAKS, "presence_penalty": 0.5},
}

# No reply is long enough to finish this list, so each passes through names, strings and numbers to its end.
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 40},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "role": {"enum": ["skipper", "clerk", "visitor"]},
    },
    "required": ["name", "age", "role"],
    "additionalProperties": False,
}
SCHEMA = {"json_schema": {"type": "array", "items": PERSON, "minItems": 1000}}
EXTRAS: dict[str, Request] = {
    "nothing": {},
    "log-probabilities and 5 alternatives": {"logprobs": 5},
    "a receipt": {"receipt": True},
    "a schema": SCHEMA,
    "a schema, greedy": SCHEMA | {"temperature": 0},
    "all three": SCHEMA | {"logprobs": 5, "receipt": True},
}
PROMPT_TOKENS = 64


@dataclass
class Timing:
    rate: float  # tokens a second, over all clients
    in_steps: float  # the share of the time that the device spent in steps
    cpu_per_token: float  # seconds of all the server's threads; 0 where the system does not tell
    drafted_share: float  # the share of the tokens that speculation supplied


@dataclass
class Server:
    port: int
    process_id: int

    def cpu_seconds(self) -> float:
        status = Path(f"/proc/{self.process_id}/stat")
        ticks = status.read_text().rpartition(")")[2].split()[11:13] if status.exists() else []
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    async def exchange(self, path: str, request: Request | None = None) -> bytes:
        """Reads the reply as it comes, but parses nothing, so that one thread keeps up with every stream."""
        body = json.dumps(request).encode() if request else b""
        head = f"{'POST' if request else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        reply = await reader.read()
        writer.close()
        return reply

    async def counters(self) -> dict[str, float]:
        text = (await self.exchange("/metrics")).decode()
        return {name: float(value) for name, value in re.findall(r"samebits_(\w+)_total{model.*} (.+)", text)}

    async def has_tokenizer(self) -> bool:
        return (await self.exchange("/tokenize", {"content": "a"})).startswith(b"HTTP/1.1 200")

    async def time(self, requests: list[Request]) -> Timing:
        before, cpu, start = await self.counters(), self.cpu_seconds(), time.perf_counter()
        replies = await asyncio.gather(*(self.exchange("/v1/completions", each) for each in requests))
        seconds, cpu = time.perf_counter() - start, self.cpu_seconds() - cpu
        spent = {name: value - before[name] for name, value in (await self.counters()).items()}
        for reply in replies:
            if b"data: [DONE]" not in reply:
                sys.exit(f"a request failed: {reply[-500:].decode(errors='replace')}")
        tokens = spent["generated_tokens"]
        return Timing(
            tokens / seconds,
            spent["device_seconds"] / seconds,
            cpu / tokens,
            spent["accepted_tokens"] / tokens,
        )


@contextlib.contextmanager
def serving(options: argparse.Namespace, *flags: object, shares_prefixes: bool = False) -> Iterator[Server]:
    command = [options.samebits, "serve", *shared_flags(options), "--port", 0, *flags]
    command += [] if shares_prefixes else ["--no-prefix-cache"]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        try:
            line = ""
            for line in process.stderr or []:
                if line.startswith("ready at"):
                    break
            else:
                sys.exit(f"the server did not start: {line}")
            yield Server(int(line.rpartition(":")[2]), process.pid)
        finally:
            process.terminate()


def shared_flags(options: argparse.Namespace) -> list[object]:
    model = ["-m", options.model] if options.model else ["--shape", options.shape, "--type", options.type]
    return [*model, "--device", options.device, "-t", options.threads]


def median_timing(server: Server, options: argparse.Namespace, requests: list[Request]) -> Timing:
    """The first run is a warm-up."""
    common = {"max_tokens": options.tokens, "ignore_eos": True, "stream": True}
    requests = [common | {"seed": seed} | request for seed, request in enumerate(requests)]
    timings = [asyncio.run(server.time(requests)) for _ in range(options.repetitions + 1)][1:]
    rate = statistics.median_low(timing.rate for timing in timings)
    return next(timing for timing in timings if timing.rate == rate)


def compare_with_bench(options: argparse.Namespace) -> None:
    flags = ["-p", 0, "-n", options.tokens, "-np", options.clients, "-r", options.repetitions, "--json"]
    bench = json.loads(output_of(options.samebits, "bench", *shared_flags(options), *flags))
    rate = bench["decode_tokens_per_s"]
    print(f"{bench['model']} on {bench['device_description']}\n")
    print(
        f"| {options.clients} at once | tokens/s | of bench | time in steps | CPU a token |\n"
        + "|---" * 5
        + "|"
    )
    print(f"| bench | {rate:.0f} | | | |")
    with serving(options, "-np", options.clients, "-c", options.tokens + 1) as server:
        for name, sampling in SAMPLINGS.items():
            requests = [{"prompt": [i % 256]} | sampling for i in range(options.clients)]
            got = median_timing(server, options, requests)
            print(
                f"| HTTP, {name} | {got.rate:.0f} | {got.rate / rate:.0%} | {got.in_steps:.0%} "
                f"| {got.cpu_per_token * 1e6:.0f} µs |"
            )


def compare_extras(options: argparse.Namespace) -> None:
    print(f"\n| {options.clients} at once, with | tokens/s | cost |\n" + "|---" * 3 + "|")
    prompts = [random.Random(i).choices(range(256), k=PROMPT_TOKENS) for i in range(options.clients)]
    with serving(options, "-np", options.clients, "-c", PROMPT_TOKENS + options.tokens) as server:
        rates: list[float] = []
        for name, extra in EXTRAS.items():
            if "json_schema" in extra and not asyncio.run(server.has_tokenizer()):
                continue
            requests = [{"prompt": prompt} | FILTERS | extra for prompt in prompts]
            rates.append(median_timing(server, options, requests).rate)
            print(f"| {name} | {rates[-1]:.0f} | {1 - rates[-1] / rates[0]:.1%} |")


def speculation_cases(server: Server) -> dict[str, Request]:
    if asyncio.run(server.has_tokenizer()):
        copying = f"Original: {PASSAGE}\n\nExact copy: {PASSAGE[:30]}"
        return {
            "copies its prompt": {"prompt": copying, "temperature": 0},
            "writes on": {"prompt": PASSAGE, "temperature": 1},
        }
    # Random weights cannot copy, so a bias makes every draft right. That gives the upper bound.
    return {
        "repeats one token": {"prompt": [7] * 16, "temperature": 0, "logit_bias": {"7": 100}},
        "random tokens": {"prompt": random.Random(0).choices(range(256), k=128), "temperature": 2},
    }


def compare_speculation(options: argparse.Namespace) -> None:
    print(
        f"\n| one client | tokens/s | with --draft {options.draft} | ratio | drafted |\n" + "|---" * 5 + "|"
    )
    timings: dict[str, list[Timing]] = {}
    for draft in (0, options.draft):
        with serving(options, "-np", 1, "-c", options.tokens + 1024, "--draft", draft) as server:
            for name, request in speculation_cases(server).items():
                timings.setdefault(name, []).append(median_timing(server, options, [request]))
    for name, (plain, drafted) in timings.items():
        ratio = drafted.rate / plain.rate
        print(
            f"| {name} | {plain.rate:.1f} | {drafted.rate:.1f} | {ratio:.2f} | {drafted.drafted_share:.0%} |"
        )


def add_server_flags(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("-m", "--model")
    source.add_argument("--shape", help="seeded random weights, such as 8b or tiny-llama")
    parser.add_argument("--type", default="q4_k_m", help="the weights of --shape")
    parser.add_argument("--samebits", default=Path(__file__).resolve().parent.parent / "build/samebits")
    parser.add_argument("--device", default="auto")
    parser.add_argument("-t", "--threads", type=int, default=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_server_flags(parser)
    parser.add_argument("--clients", type=positive, default=32)
    parser.add_argument("-n", "--tokens", type=positive, default=128, help="of each reply")
    parser.add_argument("-r", "--repetitions", type=positive, default=5)
    parser.add_argument("--draft", type=positive, default=15)
    parts = {"clients": compare_with_bench, "extras": compare_extras, "speculation": compare_speculation}
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for name, compare in parts.items():
        if options.only in (None, name):
            compare(options)


if __name__ == "__main__":
    main()
