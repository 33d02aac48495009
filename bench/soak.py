"""Keeps a server under a mixed load, and fails if an answer differs from its answer alone or memory grows.

The load has drafts, pictures, adapters, schemas, shared prefixes, evictions and disconnects, and fails if one
of those never happened. The model must take pictures. It needs only the standard library, and Linux.
"""

import argparse
import asyncio
import base64
import http.client
import json
import random
import re
import shutil
import struct
import sys
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from quiet import output_of, positive
from time_server import FILTERS, PASSAGE, PERSON, Request, Server, add_server_flags, serving

PARTS = 10
TOLERATED_GROWTH = 0.02
# A crowd is never drafted for, so each cycle ends in a lull in which only a few clients ask.
CYCLE_SECONDS, LULL_SECONDS, STEADY_CLIENTS = 20, 7, 3
EXPECTED = "drafted_tokens", "accepted_tokens", "cached_tokens", "evictions", "picture_tiles", "disconnects"


def picture_of(draw: random.Random, largest: int) -> Request:
    def chunk(body: bytes) -> bytes:
        return struct.pack(f">I{len(body)}sI", len(body) - 4, body, zlib.crc32(body))

    width, height = draw.randint(32, largest), draw.randint(32, largest)
    lines = zlib.compress(b"".join(b"\0" + draw.randbytes(width) for _ in range(height)), 0)
    chunks = b"IHDR" + struct.pack(">IIB4x", width, height, 8), b"IDAT" + lines, b"IEND"
    png = base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png.decode()}"}}


def request_of(number: int, options: argparse.Namespace) -> Request:
    """Requests of one topic start with the same words and pictures."""
    draw, topic = random.Random(number), random.Random(f"topic {number // 8}")
    words = PASSAGE.split()
    start = " ".join(topic.choices(words, k=round(options.words ** topic.random())))
    pictures = [picture_of(topic, options.side) for _ in range(topic.choice([0, 0, 0, 1, 2]))]
    question = " ".join(draw.choices(words, k=draw.randint(1, 40)))
    content = [{"type": "text", "text": start}, *pictures, {"type": "text", "text": question}]
    scales = [topic.choice([0, 0, 0.5, 1]) for _ in options.lora]
    people = {"type": "array", "items": PERSON, "minItems": draw.randint(1, 20)}
    # Random weights accept a draft only if they have few tokens to choose from.
    few = {"allowed_token_ids": draw.sample(range(32, 90), 2)}
    request: Request = {
        "messages": [{"role": "user", "content": content}],
        "lora": [{"id": index, "scale": scale} for index, scale in enumerate(scales)],
        "max_tokens": draw.randint(1, options.tokens),
        "seed": number,
        "time": 1,
        "return_token_ids": True,
    }
    choices: list[list[Request]] = [
        [{}, {"temperature": 0}, FILTERS, FILTERS | {"presence_penalty": 0.5}],
        [{}, few, {"json_schema": people}],
        [{}, {}, {"logprobs": True, "top_logprobs": 3}, {"receipt": True}, {"n": 2}],
    ]
    for each in choices:
        request |= draw.choice(each)
    return request


def send(server: Server, request: Request) -> http.client.HTTPConnection:
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=600)
    connection.request("POST", "/v1/chat/completions", json.dumps(request))
    return connection


def answer(server: Server, request: Request) -> object:
    connection = send(server, request)
    reply = json.load(connection.getresponse())
    connection.close()
    if "error" in reply:
        sys.exit(f"the request with seed {request['seed']} failed: {reply['error']['message']}")
    return reply["choices"], reply.get("receipt")


def abandon(server: Server, request: Request, draw: random.Random) -> None:
    """Leaves in the queue, in the prompt or in the reply."""
    connection = send(server, request | {"stream": True})
    if draw.random() < 0.5:
        time.sleep(0.2 * draw.random())
    else:
        connection.getresponse().read(draw.randint(1, 5000))
    connection.close()


def keep_asking(
    server: Server, options: argparse.Namespace, alone: list[object], client: int, end: float
) -> Counter[str]:
    """Only abandoned requests are ever new, so the load keeps changing and yet every answer is checked."""
    draw, counts = random.Random(f"client {client}"), Counter[str]()
    while (left := end - time.monotonic()) > 0:
        if client >= STEADY_CLIENTS and left % CYCLE_SECONDS < LULL_SECONDS:
            time.sleep(left % CYCLE_SECONDS)
            continue
        number = draw.randrange(len(alone))
        if draw.random() < 0.25:
            abandon(server, request_of(draw.choice([number, draw.getrandbits(31)]), options), draw)
        elif answer(server, request_of(number, options)) == alone[number]:
            counts["answers"] += 1
        else:
            print(f"The answer with seed {number} differs from its answer alone.", flush=True)
            counts["differing"] += 1
    return counts


def memory_of(server: Server, options: argparse.Namespace) -> dict[str, int]:
    """In MiB. The model's mapped files are left out, and the GPUs must have no other user."""
    status = Path(f"/proc/{server.process_id}/status").read_text()
    memory = {"host": int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) // 1024}
    if options.device != "cpu" and shutil.which("nvidia-smi"):
        used = output_of("nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits")
        memory["GPU"] = sum(map(int, used.split()))
    return memory


def watch_memory(server: Server, options: argparse.Namespace, end: float) -> list[str]:
    """Gives the faults. Pools and caches have the first half of the time to fill."""
    peaks: list[Counter[str]] = []
    for left in reversed(range(PARTS)):
        peaks.append(Counter(memory_of(server, options)))
        while time.monotonic() < end - left * options.seconds / PARTS:
            time.sleep(1)
            peaks[-1] |= Counter(memory_of(server, options))
        print(f"{len(peaks)} of {PARTS}:", ", ".join(f"{key} {size} MiB" for key, size in peaks[-1].items()))
    early = {key: max(peak[key] for peak in peaks[: PARTS // 2]) for key in peaks[0]}
    return [
        f"{key} memory grew from {size} to {peaks[-1][key]} MiB"
        for key, size in early.items()
        if peaks[-1][key] > size * (1 + TOLERATED_GROWTH)
    ]


def soak(server: Server, options: argparse.Namespace, alone: list[object]) -> list[str]:
    end = time.monotonic() + options.seconds
    with ThreadPoolExecutor(options.clients) as pool:
        clients = [pool.submit(keep_asking, server, options, alone, i, end) for i in range(options.clients)]
        faults = watch_memory(server, options, end)
        counts = sum((client.result() for client in clients), Counter[str]())
    counts.update({name: round(value) for name, value in asyncio.run(server.counters()).items()})
    metrics = asyncio.run(server.exchange("/metrics"))
    counts["disconnects"] = sum(map(int, re.findall(rb'status="499"} (\d+)', metrics)))
    print(", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items()))
    faults += [f"{counts['differing']} answers differed"] * bool(counts["differing"])
    return faults + [f"there were no {name.replace('_', ' ')}" for name in EXPECTED if not counts[name]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_server_flags(parser)
    parser.add_argument("--lora", action="append", required=True, help="an adapter; may be repeated")
    parser.add_argument("--common", default="", help="flags for both servers, such as --mmproj")
    parser.add_argument(
        "--flags", default="--draft 3 --cache-tokens 8192", help="for the loaded server alone"
    )
    parser.add_argument("--seconds", type=positive, default=600)
    parser.add_argument("--clients", type=positive, default=64)
    parser.add_argument("--requests", type=positive, default=160, help="whose answers alone are known")
    parser.add_argument("--words", type=positive, default=800, help="the most in a shared prefix")
    parser.add_argument("--side", type=positive, default=1024, help="the most pixels on a picture's side")
    parser.add_argument("-n", "--tokens", type=positive, default=192, help="the most in a reply")
    options = parser.parse_args()
    common = [*options.common.split(), *(word for path in options.lora for word in ("--lora", path))]

    with serving(options, *common, "-np", 1, "--draft", 0) as server:
        alone = [answer(server, request_of(number, options)) for number in range(options.requests)]
    with serving(options, *common, *options.flags.split(), shares_prefixes=True) as server:
        faults = soak(server, options, alone)
    sys.exit("; ".join(faults) or None)


if __name__ == "__main__":
    main()
