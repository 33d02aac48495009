"""A thousand requests at once each get what they get alone, from a cache so small that it evicts."""

import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import serving
from project import BINARY
from serving import Server, wait_until

CLIENTS, REQUESTS = 32, 1000
CROWDED = ["-c", 256, "-np", 16, "--cache-tokens", 1024, "-b", 100]
SCHEMA = {"type": "array", "items": {"enum": ["ab", "abab", 1]}, "maxItems": 5}


def make_request(number):
    """Many prompts start alike, and a bias to a few letters makes replies repeat, for speculation."""
    draw = random.Random(number)
    opening = random.Random(draw.randrange(6))
    text = "".join(opening.choices("abc ", k=draw.choice([0, 0, 40, 70, 135])) + draw.choices("abc ", k=9))
    fields = {"seed": number, "max_tokens": draw.randint(1, 24), "return_token_ids": True}
    options = {
        "temperature": draw.choice([0, 0, 0.7, 1.5]),
        "logit_bias": dict.fromkeys(["97", "98", "99"], 9),
        "top_p": 0.9,
        "frequency_penalty": 0.2,
        "stop": ["abca", "cb"],
        "stream": True,
    }
    fields |= {name: value for name, value in options.items() if draw.random() < 0.5}
    rare = {
        "n": 2,
        "receipt": True,
        "echo": number % 2 == 1,
        "response_format": {"type": "json_object", "schema": SCHEMA},
    }
    fields |= {name: value for name, value in rare.items() if draw.random() < 0.06}
    if number % 2:
        return "/v1/completions", fields | {"prompt": text, "logprobs": draw.randrange(3)}
    messages = [{"role": "user", "content": text}]
    return "/v1/chat/completions", fields | {"messages": messages, "logprobs": True, "top_logprobs": 1}


def answer(server, number):
    """All of a reply that must not vary: even the chunks of a stream are the same."""
    reply = server.call(*make_request(number))
    pieces = reply if isinstance(reply, list) else [reply]
    choices = sorted(
        (choice for piece in pieces for choice in piece["choices"]), key=lambda choice: choice["index"]
    )
    assert all(choice["logprobs"] for choice in choices)
    return choices, pieces[-1].get("receipt"), pieces[-1].get("usage", {}).get("completion_tokens")


def disturb(server, number):
    path, fields = make_request(number)
    kind, body = number // 4 % 6, json.dumps(fields).encode()
    if kind == 0:
        server.refusal(400, path, body[: number % len(body)])
    elif kind == 1:
        server.refusal(400, path, fields | {"logit_bias": {"9999": 1}})
    elif kind == 2:
        server.begin(path, body, {"Content-Length": str(len(body) + 1)}).close()
    elif kind == 3:
        server.begin(path, fields | {"max_tokens": -1}).close()
    elif kind == 4:
        with closing(server.begin(path, fields | {"max_tokens": -1, "stream": True})) as connection:
            assert connection.getresponse().read(10).startswith(b"data: ")
    else:
        assert server.metric("cache_tokens") == 1024
        # Its choices outgrow the cache together, so pages are evicted however slowly the clients ask.
        # They differ, so that they share no page, and hold only letters, so that none ends early.
        letters = {str(letter): 100 for letter in range(97, 123)}
        hog = {"prompt": "abc", "n": 8, "max_tokens": 140, "temperature": 2, "logit_bias": letters}
        assert server.call("/v1/completions", hog | {"seed": number})["usage"]["completion_tokens"] == 8 * 140


def crowd(server, alone):
    def ask(number):
        if number % 4 == 0:
            disturb(server, number)
        assert answer(server, number) == alone[number], number

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(ask, range(REQUESTS)))
    wait_until(lambda: server.metric("requests_in_progress") == 1)
    assert server.metric("model_requests") == server.metric("cache_tokens_used") == 0
    for name in (
        "evictions_total",
        "cached_tokens_total",
        'requests_total{route="/v1/completions",status="400"}',
    ):
        assert server.metric(name.replace("/completions", "/chat/completions")) > 0


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return serving.write_random(tmp_path_factory.mktemp("load") / "m.gguf")


@pytest.fixture(scope="module")
def alone(model):
    with Server("-m", model, "-c", 256, "-np", 1, "--no-prefix-cache") as server:
        answers = [answer(server, number) for number in range(REQUESTS)]
        assert server.metric("cached_tokens_total") == server.metric("evictions_total") == 0
    assert len({json.dumps(each) for each in answers}) > 0.99 * REQUESTS
    return answers


def resident_bytes(server):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) << 10


def test_with_speculation(model, alone):
    with Server("-m", model, *CROWDED, "--draft", 5) as server:
        crowd(server, alone)
        assert server.metric("drafted_tokens_total") > server.metric("accepted_tokens_total") > 0


def test_without_speculation_and_with_flat_memory(model, alone):
    with Server("-m", model, *CROWDED) as server:
        crowd(server, alone)
        assert server.metric("drafted_tokens_total") == 0
        if serving.SERVER == BINARY:  # a sanitizer holds on to freed memory
            before = resident_bytes(server)
            crowd(server, alone)
            print(f"resident: {before} bytes, then {resident_bytes(server)}")
            assert resident_bytes(server) - before < 1 << 20


def test_connections_keep_flat_memory_after_large_bodies(model):
    """Each has a thread, and with many cores an arena of the allocator."""
    body = json.dumps({"content": "a"}) + " " * (8 << 20)
    with Server("-m", model, env={"MALLOC_ARENA_MAX": "64"}) as server, ExitStack() as stack:
        before = resident_bytes(server)
        for _ in range(16):
            connection = stack.enter_context(closing(server.connect()))
            for each in body, body, '{"content": "a"}':
                connection.request("POST", "/tokenize", each, {"Content-Type": "application/json"})
                assert "tokens" in json.load(connection.getresponse())
        assert serving.SERVER != BINARY or resident_bytes(server) - before < 16 << 20
