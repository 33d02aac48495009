"""Fails each allocation of a request in turn. The reply is the usual one, or a plain failure."""

import base64
import http.client
import itertools
import json
import re
import subprocess

import numpy as np
import pytest
import serving
import speech
import turns
from embedding import write_tiny_bert
from kept_files import FOLDER
from project import BINARY, ROOT
from serving import Server, wait_until

LONG = 'a text that outgrows a reader\'s first buffer, and its second: é "x"'
TOOLS = [
    {"type": "function", "function": {"name": "f", "parameters": {"properties": {"a": {"const": LONG}}}}}
]
CHAT = {"messages": [{"role": "developer", "content": LONG}], "seed": 1, "tools": TOOLS}
CALLS = [b"<think>so</think>", b'<tool_call>{"arguments": {"a": "' + b"b" * 40 + b'"}, ', b'"name": "f"}']
BARE = [b'{"name": "f", "parameters": {', b"}} and! more"]
ACTED = CHAT | {"model": "actor", "chat_template_kwargs": {"cue": "[cue]"}, "logprobs": True}
CALLED = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {"a": LONG}}}]}
OLLAMA = {"model": "actor", "options": {"temperature": 0}, "chat_template_kwargs": {"cue": "[cue]"}}
PATCHES = [b"<think>so</think>", b"Well.", turns.SAID["[patch]"].encode()]
PATCHED = {"model": "actor", "chat_template_kwargs": {"cue": "[patch]"}, "seed": 1}
RESPONSE = turns.RICH["/v1/responses"] | PATCHED | {"max_output_tokens": 9}
MESSAGE = turns.RICH["/v1/messages"] | PATCHED | {"max_tokens": 9}
PICTURE = "data:image/png;base64," + base64.b64encode((FOLDER / "vision/picture.png").read_bytes()).decode()
SHOWN = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": PICTURE}}]}]
REQUESTS = {
    "completion": (
        "/v1/completions",
        {
            "model": "random",
            "prompt": LONG,
            "seed": 1,
            "max_tokens": 2,
            "receipt": True,
            "allowed_token_ids": [1, 2],
            "cache_salt": LONG,
        },
    ),
    "call": ("/v1/chat/completions", ACTED),
    "bare call": ("/v1/chat/completions", ACTED | {"chat_template_kwargs": {"cue": "[bare]"}, "stop": "!"}),
    "stream": ("/v1/chat/completions", ACTED | {"stream": True}),
    "grammar": (
        "/v1/chat/completions",
        CHAT | {"model": "random", "tool_choice": "required", "max_tokens": 3},
    ),
    "response": ("/v1/responses", PATCHED | {"previous_response_id": None}),
    "response stream": ("/v1/responses", RESPONSE | {"stream": True}),
    "message": ("/v1/messages", MESSAGE),
    "message stream": ("/v1/messages", MESSAGE | {"stream": True, "messages": serving.HELLO}),
    "vectors": ("/v1/embeddings", {"input": [LONG, "b", [0, 2, 1]]}),
    "ollama chat": (
        "/api/chat",
        OLLAMA | {"messages": [*serving.HELLO, CALLED, {"role": "tool", "content": "a"}], "tools": TOOLS},
    ),
    "ollama turn": ("/api/generate", OLLAMA | {"prompt": LONG, "context": [1], "stream": False}),
    "infill": (
        "/infill",
        {"model": "random", "input_prefix": ["a", 1], "input_suffix": LONG, "input_extra": [{"text": LONG}]}
        | {"seed": 1, "n_predict": 2, "logit_bias": [[1, False]], "stop_token_ids": [2], "guided_json": "{}"},
    ),
    "choices": (
        "/completion",
        {
            "model": "random",
            "prompt": "a",
            "seed": 1,
            "guided_choice": ["a", "b"],
            "min_tokens": 1,
            "receipt": True,
        },
    ),
    "cohere": ("/v2/embed", {"texts": [LONG, "b"], "input_type": "search_query"}),
    "tei": ("/embed", {"inputs": [LONG, "b"]}),
    "picture": ("/v1/chat/completions", {"model": "model", "messages": SHOWN, "seed": 1, "max_tokens": 1}),
    "transcript": ("/v1/audio/transcriptions", None),
}
VARYING = re.compile(
    rb'"id":"(chat)?cmpl-\w+"|"created":\d+|"created_at":"[^"]+"|_(duration|cached_count)":\d+'
    rb'|"timings":{.*?}|"id":"\w{16}"|"tokens_cached":\d+|"created_at":\d+|"(resp|msg|rs|fc|ctc)_\w+"'
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("allocations")


@pytest.fixture(scope="module")
def countdown(folder):
    return np.memmap(folder / "countdown", np.int64, "w+", shape=1)


@pytest.fixture(scope="module")
def server(folder, countdown):
    library = folder / "failing_malloc.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", library, ROOT / "tests/support/failing_malloc.c"], check=True
    )
    models = [
        serving.write_actor(folder / "actor", {"[cue]": CALLS, "[bare]": BARE, "[patch]": PATCHES}),
        serving.write_random(folder / "random", keys=serving.INFILL_KEYS),
        FOLDER / "vision/model",
    ]
    models.append(
        write_tiny_bert(folder / "bert", {"1_Pooling/config.json": {"pooling_mode_mean_tokens": True}})
    )
    flags = [flag for model in models for flag in ("-m", model)]
    flags += ["--shape", "tiny-parakeet-tdt", "--type", "f16", "--device", "cpu", "--ffmpeg", "none"]
    env = {"LD_PRELOAD": str(library), "FAILING_MALLOC": str(countdown.filename)}
    with Server(*flags, env=env, binary=BINARY) as started:
        yield started


def form_of(sound):
    fields = {"response_format": b"verbose_json", "temperature": b"0.000000000000000000", "file": sound}
    fields["timestamp_granularities[]"] = b"word"
    return serving.form_of(**fields)


def outcome(server, *request):
    """None for a plain failure."""
    try:
        response = server.request(*request)
    except (ConnectionError, http.client.IncompleteRead):
        return None
    last = response.data.rstrip().rpartition(b"\n")[2].removeprefix(b"data: ")
    if response.status == 503 or (
        response.status == 200 and last.startswith((b'{"error"', b'{"type":"error"'))
    ):
        assert "memory" in str(json.loads(last))
        return None
    data = re.sub(rb'"(cached|input|cache_read_input)_tokens":\d+', b"", VARYING.sub(b"", response.data))
    return response.status, response.getheader("Content-Type"), data


@pytest.mark.parametrize("name", REQUESTS)
def test_each_allocation_of_a_request(name, server, countdown, folder):
    path, body = REQUESTS[name]
    if "previous_response_id" in (body or {}):
        first = server.call(path, RESPONSE)
        body = body | {"previous_response_id": first["id"], "input": [{"id": first["output"][0]["id"]}]}
    speech.write_wav(folder / "a.wav", speech.babble(0.5))
    request = (path, body) if body else (path, *form_of((folder / "a.wav").read_bytes()))
    usual, failures = outcome(server, *request), 0
    assert usual[0] == 200
    for doomed in itertools.count(1):
        countdown[0] = doomed
        got = outcome(server, *request)
        left, countdown[0] = countdown[0], 0
        assert got in (usual, None), doomed
        failures += got is None
        if left > 0:
            break
    assert failures > 20 and outcome(server, *request) == usual
    wait_until(lambda: server.metric("requests_in_progress") == 1)
