"""Times the server under load: its defaults against other flags, and short requests beside a long prompt.

Every answer that is compared must equal the same request's answer alone.
"""

import argparse
import asyncio
import random
import re
import statistics
import sys
import time

from quiet import positive
from time_server import Request, Server, add_server_flags, serving


def request_of(number: int, prompt_tokens: int, new_tokens: int) -> Request:
    prompt = random.Random(number).choices(range(256), k=prompt_tokens)
    return {
        "prompt": prompt,
        "max_tokens": new_tokens,
        "seed": number,
        "ignore_eos": True,
        "return_token_ids": True,
    }


async def answer(server: Server, request: Request) -> list[bytes]:
    reply = await server.exchange("/v1/completions", request)
    tokens: list[bytes] = re.findall(rb'"token_ids":\[([\d,]+)\]', reply)
    if not tokens:
        sys.exit(f"a request failed: {reply[-500:].decode(errors='replace')}")
    return tokens


async def expect_as_alone(server: Server, requests: list[Request], answers: list[list[bytes]]) -> None:
    for request, given in zip(requests, answers, strict=True):
        if await answer(server, request) != given:
            sys.exit(f"the answer with seed {request['seed']} differs from its answer alone")


async def time_crowd(
    server: Server, options: argparse.Namespace, clients: int
) -> tuple[float, list[list[bytes]]]:
    """Each client sends its next request as soon as it has an answer."""
    answers: list[list[bytes]] = [[] for _ in range(clients * options.rounds)]

    async def ask(client: int) -> None:
        for number in range(client, len(answers), clients):
            answers[number] = await answer(server, request_of(number, options.tokens, options.tokens))

    start = time.perf_counter()
    await asyncio.gather(*map(ask, range(clients)))
    return len(answers) * options.tokens / (time.perf_counter() - start), answers


def compare_flags(options: argparse.Namespace) -> None:
    print("| flags | " + " | ".join(f"{clients} clients" for clients in options.clients) + " |")
    first: dict[int, list[list[bytes]]] = {}
    for flags in ["", *options.flags]:
        with serving(options, *options.common.split(), *flags.split()) as server:
            rates = []
            for clients in options.clients:
                runs = [asyncio.run(time_crowd(server, options, clients)) for _ in range(options.repetitions)]
                rates.append(max(rate for rate, _ in runs))
                if any(answers != first.setdefault(clients, answers) for _, answers in runs):
                    sys.exit(f"the answers of {clients} clients differ between runs")
            print(f"| {flags or 'none'} | " + " | ".join(f"{rate:.0f}" for rate in rates) + " |", flush=True)
            if not flags:
                sample = first[options.clients[-1]][:2]
                requests = [request_of(i, options.tokens, options.tokens) for i in range(len(sample))]
                asyncio.run(expect_as_alone(server, requests, sample))


async def time_beside(server: Server, options: argparse.Namespace) -> None:
    start = time.perf_counter()
    long = asyncio.create_task(answer(server, request_of(0, options.long, 4)))
    requests: list[Request] = []
    answers, waits = [], []
    while not (await asyncio.wait([long], timeout=0.25))[0]:
        requests.append(request_of(len(requests) + 1, 32, 1))
        sent = time.perf_counter()
        answers.append(await answer(server, requests[-1]))
        waits.append(1e3 * (time.perf_counter() - sent))
    await long
    print(f"A prompt of {options.long} tokens was answered in {time.perf_counter() - start:.1f} s.")
    if waits:
        median = statistics.median(waits)
        print(f"{len(waits)} short ones beside it took {median:.0f} ms, and at most {max(waits):.0f} ms.")
    await expect_as_alone(server, requests, answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_server_flags(parser)
    parser.add_argument("--clients", type=positive, nargs="*", default=[64, 256])
    parser.add_argument("--flags", action="append", default=[], help='to compare, as --flags="-np 64 -b 512"')
    parser.add_argument("--common", default="", help="flags that every compared server gets")
    parser.add_argument("-n", "--tokens", type=positive, default=128, help="of each prompt and each reply")
    parser.add_argument(
        "--rounds", type=positive, default=1, help="the requests that each client sends in turn"
    )
    parser.add_argument("-r", "--repetitions", type=positive, default=2, help="the best one counts")
    parser.add_argument("--long", type=int, default=100_000, help="the long prompt's tokens; 0 skips it")
    options = parser.parse_args()
    if options.long:
        with serving(options) as server:
            asyncio.run(time_beside(server, options))
    if options.clients:
        compare_flags(options)


if __name__ == "__main__":
    main()
