"""Running the server: its errors, access, limits, queue, and its start and end."""

import fcntl
import http.client
import json
import os
import re
import signal
import subprocess
import time
from contextlib import closing

import openai
import pytest
import serving
from project import BINARY
from serving import HELLO, PATIENCE, Server, events_of, wait_until

pytestmark = serving.LEGACY_CALLS
COMPLETE, CHAT = "/v1/completions", "/v1/chat/completions"
SMALL = {"prompt": "a secret", "messages": HELLO, "max_tokens": 4, "seed": 1}
ENDLESS = SMALL | {"max_tokens": -1, "ignore_eos": True, "n": 128}
# Several times what the sockets between client and server hold.
BULKY = SMALL | {
    "max_tokens": 100,
    "ignore_eos": True,
    "n": 100,
    "logprobs": True,
    "top_logprobs": 20,
    "stream": True,
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return serving.write_random(tmp_path_factory.mktemp("operations") / "m.gguf")


@pytest.fixture(scope="module")
def server(model):
    with Server("-m", model, "--max-body", 1) as started:
        yield started


def schema(**keywords):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": keywords}}}


@pytest.mark.parametrize(
    ("path", "fields", "named"),
    [
        *[
            (COMPLETE, {"prompt": bad}, "prompt")
            for bad in (None, "", [], [[]], 5, [263], [-1], [1.5], [None], {})
        ],
        *[(COMPLETE, {"stop": bad}, "stop") for bad in (5, [5], ["a"] * 65, "a" * 257)],
        *[
            (COMPLETE, {"logit_bias": bad}, "logit_bias")
            for bad in ([1], [[1, True]], {"263": 1}, {"01": 1}, {"1": 101}, {"1": ""})
        ],
        *[
            (COMPLETE, {name: bad}, name)
            for name, bad in {
                "model": 5,
                "temperature": -1,
                "top_p": 1.1,
                "top_k": 0.5,
                "min_p": "0",
                "presence_penalty": 3,
                "repeat_penalty": 0,
                "max_tokens": -2,
                "n": 0,
                "seed": 1e300,
                "logprobs": 21,
                "stream": "yes",
                "stream_options": True,
                "receipt": 1,
                "suffix": "b",
                "best_of": 2,
            }.items()
        ],
        (COMPLETE, {"prompt": ["a"] * 9, "n": 128}, "1024"),
        (COMPLETE, ENDLESS | {"logprobs": 20}, "max_tokens"),
        *[(CHAT, {"messages": bad}, "messages") for bad in (None, [], "Hello", [5], [{"content": "a"}])],
        (
            CHAT,
            {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]},
            "has a picture",
        ),
        (CHAT, {"messages": [{"role": "narrator", "content": "a"}]}, "role"),
        *[
            (CHAT, {name: bad}, name)
            for name, bad in {
                "function_call": {"name": "f"},
                "modalities": ["text", "audio"],
                "web_search_options": {},
                "reasoning_effort": "much",
                "verbosity": "low",
                "store": True,
                "typical_p": 0.5,
                "guided_choice": [1],
                "tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": []}},
                "tools": [{"type": "custom", "custom": {"name": "f"}}],
            }.items()
        ],
        (CHAT, {"top_logprobs": 1}, "top_logprobs"),
        (CHAT, {"tools": [{"type": "function"}]}, "tools"),
        (CHAT, {"tool_choice": "required"}, "tool_choice"),
        (CHAT, {"tool_choice": "always"}, "tool_choice"),
        (CHAT, {"response_format": {"type": "yaml"}}, "response_format.type"),
        (CHAT, {"response_format": {"type": "json_schema"}}, "response_format.json_schema"),
        (CHAT, schema(type="string", pattern="(?<=a)b"), "pattern"),
        ("/tokenize", {}, "content"),
        ("/detokenize", {"tokens": [263]}, "tokens"),
    ],
)
def test_a_bad_field_is_named(path, fields, named, server):
    error = server.refusal(400, path, SMALL | fields)
    assert named in error["message"] and error["message"].startswith(error["param"] + ": ")
    assert error["type"] == "invalid_request_error"


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"", "not valid JSON"),
        (b'{"prompt": "a', "not valid JSON"),
        (b'{"prompt": "\xff"}', "not valid JSON"),
        (b"[1]", "object"),
        (b'{"a":' + b"[" * 64 + b"]" * 64 + b"}", "64 deep"),
    ],
)
def test_a_bad_body(body, said, server):
    assert said in server.refusal(400, COMPLETE, body)["message"]


def test_a_field_that_asks_for_nothing_is_accepted(server):
    idle = {"modalities": ["text"], "store": False, "suffix": "", "functions": [], "audio": None}
    idle |= {"typical_p": 1.0, "verbosity": "medium", "best_of": 1, "user": "u", "metadata": {"a": 10**30}}
    assert server.call(CHAT, SMALL | idle)["choices"] == server.call(CHAT, SMALL)["choices"]


def test_brackets_in_a_string_do_not_nest(server):
    assert server.call(COMPLETE, SMALL | {"prompt": '\\"' + "[" * 100})["usage"]["prompt_tokens"] == 102


def test_routes_and_methods(server):
    assert server.call("/health") == {"status": "ok"}
    assert "/v1/nothing" in server.refusal(404, "/v1/nothing")["message"]
    assert server.refusal(405, COMPLETE) and server.request("/health", {}).getheader("Allow") == "GET"
    assert "embedding" in server.refusal(404, "/v1/embeddings", {"input": "a"})["message"]


def test_the_limit_on_a_body(server):
    body = json.dumps(SMALL).encode().ljust(1 << 20)
    assert server.request(COMPLETE, body).status == 200
    assert "1 MiB" in server.refusal(413, COMPLETE, body + b" ")["message"]
    assert server.refusal(413, COMPLETE, iter([body] * 8))
    assert server.refusal(413, COMPLETE, b"", {"Content-Length": str(1 << 40)})


def test_metrics_count_and_the_log_holds_no_prompt(server):
    names = [
        'requests_total{route="/v1/completions",status="200"}',
        "prompt_tokens_total",
        "generated_tokens_total",
    ]
    wait_until(lambda: server.metric("requests_in_progress") == 1)
    before = [server.metric(name) for name in names]
    server.call(COMPLETE, SMALL)
    wait_until(
        lambda: [server.metric(name) - old for name, old in zip(names, before, strict=True)] == [1, 8, 4]
    )
    for line in server.request("/metrics").data.decode().splitlines():
        assert re.fullmatch(r'# (HELP|TYPE) samebits_\w+ .+|samebits_\w+(\{(\w+="[^"]*",?)+\})? [\d.]+', line)
    assert "secret" not in server.log()


def test_any_alias_makes_a_sound_label(model):
    with Server("-m", model, "--alias", "a\tb\r\x01\"\\\n'é\udcff") as server:
        assert '{model="a\tb\r\x01\\"\\\\\\n\'é\ufffd"} 0\n' in server.request("/metrics").data.decode()


def test_api_keys(model, tmp_path):
    (tmp_path / "keys").write_text("second\r\n\nthird")
    with Server("-m", model, "--api-key", "first", "--api-key-file", tmp_path / "keys") as server:
        for key in ("first", "second", "third"):
            assert [found.id for found in server.client(key).models.list()] == ["m.gguf"]
        for key in ("firs", "first1", "First"):
            with pytest.raises(openai.AuthenticationError):
                server.client(key).completions.create(model="any", prompt="a")
        for path in ("/metrics", "/v1/models", "/v1/nothing"):
            assert server.refusal(401, path)["code"] == "invalid_api_key"
        assert server.request("/health").status == 200 and "first" not in server.log()


def test_web_pages_need_leave(server, model):
    page = {"Origin": "http://page.test"}
    asking = page | {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    for response in (
        server.request(COMPLETE, SMALL, page),
        server.request(COMPLETE, None, asking, "OPTIONS"),
    ):
        assert response.status == 403 and not response.getheader("Access-Control-Allow-Origin")
    with Server("-m", model, "--allow-origin", page["Origin"], "--api-key", "k") as allowing:
        asked = allowing.request(COMPLETE, None, asking, "OPTIONS")
        assert asked.getheader("Access-Control-Allow-Headers") == "authorization"
        for response in (asked, allowing.request(COMPLETE, SMALL, page | {"Authorization": "Bearer k"})):
            assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (
                200,
                page["Origin"],
            )
        assert allowing.refusal(403, "/health", None, {"Origin": "http://page.test.test"})


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_and_clients_that_leave(stream, model):
    with Server("-m", model, "-np", 1, "--queue", 1) as server:
        waiting = [server.begin(COMPLETE, ENDLESS | {"stream": stream}) for _ in range(2)]
        wait_until(lambda: server.metric("model_requests") == 2)
        refused = server.request(COMPLETE, SMALL)
        assert (refused.status, refused.getheader("Retry-After")) == (429, "1")
        with pytest.raises(openai.RateLimitError):
            server.client().completions.create(model="any", prompt="a", stream=True)
        for connection in waiting:
            connection.close()
        wait_until(lambda: server.metric('requests_total{route="/v1/completions",status="499"}') == 2)
        assert server.metric("model_requests") == server.metric("sequences_running") == 0
        assert server.call(COMPLETE, SMALL)["choices"]


def test_a_stream_that_waits_sends_its_headers_and_comments(model):
    with Server("-m", model, "-np", 1, "--sse-ping-interval", 1, "--device", "scalar") as server:
        with closing(server.begin(COMPLETE, ENDLESS | {"n": 1})):
            wait_until(lambda: server.metric("sequences_running") == 1)
            connection = server.begin(COMPLETE, SMALL | {"stream": True})
            response = connection.getresponse()
            assert (response.status, response.read(3)) == (200, b":\n\n")
        assert serving.events_of(response.read().lstrip(b":\n"))[0]["choices"]
        connection.close()


def test_many_choices_keep_nobody_out(server):
    with closing(server.begin(COMPLETE, ENDLESS | {"prompt": ["a"] * 8, "max_tokens": 300})):
        wait_until(lambda: server.metric("sequences_running") == 28)  # an eighth of the places stay free
        assert server.call(COMPLETE, SMALL)["choices"] and server.metric("model_requests") == 1


def test_a_slow_reader_holds_up_nobody_and_is_drained(model):
    with Server("-m", model, "-np", 2, "--queue", 0) as server:
        slow = server.begin(CHAT, BULKY, receive_bytes=4096).getresponse()
        wait_until(lambda: server.metric("generated_tokens_total") == 10000)
        assert server.call(COMPLETE, SMALL)["choices"]
        server.process.terminate()
        wait_until(lambda: "draining" in server.log())
        for late in (server.request("/health"), server.request(COMPLETE, SMALL)):
            assert (late.status, late.getheader("Retry-After")) == (503, "1")
        chunks = events_of(slow.read())
        assert sum(chunk["choices"][0]["finish_reason"] == "length" for chunk in chunks) == 100
        server.process.wait(PATIENCE)


def test_requests_that_outlast_the_drain_are_told(model):
    with Server("-m", model, "--drain", 0, "--device", "scalar") as server:
        stream = server.client().completions.create(model="any", stream=True, prompt="a", extra_body=ENDLESS)
        whole = server.begin(COMPLETE, ENDLESS)
        wait_until(lambda: server.metric("model_requests") == 2)
        server.process.terminate()
        with pytest.raises(openai.APIError, match="stopping"):
            list(stream)
        assert whole.getresponse().status == 503
        server.process.wait(PATIENCE)


def test_idle_clients_are_dropped_but_waiting_ones_are_not(model):
    with Server("-m", model, "-np", 1, "--timeout", 1, "--device", "scalar", "-c", 8192) as server:
        idle, first = server.connect(), server.begin(COMPLETE, ENDLESS | {"n": 1})
        wait_until(lambda: server.metric("sequences_running"))
        waiting = [server.begin(COMPLETE, SMALL | {"stream": stream, "n": 2}) for stream in (False, True)]
        assert idle.sock.recv(1) == b""
        time.sleep(0.5)
        first.close()
        assert json.load(waiting[0].getresponse())["choices"] and events_of(waiting[1].getresponse().read())


def test_the_limit_on_connections(model):
    with Server("-m", model, "--max-connections", 2) as server:
        held = [server.begin("/health") for _ in range(2)]
        assert all(connection.getresponse().read() for connection in held)
        with pytest.raises(ConnectionError):
            server.request("/health")
        held[0].request("GET", "/health")
        assert held[0].getresponse().status == 200


def test_health_while_loading(model):
    """The load cannot end before its log is read, since the model's name does not fit the pipe."""
    reader, writer = os.pipe()
    name = "m" * fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    with subprocess.Popen(
        [BINARY, "serve", "-m", model, "--port", "0", "--alias", name], stderr=writer
    ) as process:
        try:
            port = int(open(reader, "rb", buffering=0, closefd=False).readline().split(b":")[-1])  # noqa: SIM115
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
            connection.request("GET", "/health")
            response = connection.getresponse()
            assert response.status == 503 and b"loading" in response.read()
            connection.request("GET", "/")
            response = connection.getresponse()
            assert response.status == 503 and response.getheader("Refresh") and b"loading" in response.read()
        finally:
            process.terminate()
    assert process.returncode == -signal.SIGTERM
    os.close(reader)
    os.close(writer)


def test_failures_at_the_start(cli, fails, server, model, tmp_path):
    assert "Address already in use" in fails("serve", "-m", model, "--port", server.port)
    assert (
        "absent.gguf"
        in cli("serve", "-m", tmp_path / "absent.gguf", "--port", 0, status=1).stderr.splitlines()[-1]
    )
    (tmp_path / "keys").write_text("\n")
    assert "empty" in fails("serve", "-m", model, "--api-key-file", tmp_path / "keys")
    for flags, said in [
        ([], "-m"),
        (["-m", model, "-m", model], "--alias"),
        (["-m", model, "--api-key", ""], "--api-key"),
        (["--vae", model], "--diffusion-model"),
        (["-m", model, "--chat-template-kwargs", "[]"], "object"),
    ]:
        assert said in fails("serve", *flags, status=2)
