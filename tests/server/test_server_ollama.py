"""Ollama's routes through its own client. Each answer is the one that OpenAI's routes give."""

import json

import numpy as np
import ollama
import pytest
import serving
from embedding import write_tiny_bert
from serving import HELLO, Server

OPTIONS = {"seed": 5, "temperature": 0.8, "top_k": 40, "top_p": 0.9, "min_p": 0.01, "repeat_penalty": 1.2}
OPTIONS |= {"repeat_last_n": 9, "presence_penalty": 0.5, "frequency_penalty": 0.1, "stop": ["ab"]}
SCHEMA = {"type": "object", "required": ["a"], "properties": {"a": {"type": "string", "enum": ["x", "y"]}}}
TOOLS = [{"type": "function", "function": {"name": "now", "parameters": SCHEMA}}]
CALL = b'<tool_call>{"name": "now", "arguments": {"a":\n "\\n'
SCRIPTS = {
    "[calls]": [b"<think>S", b"o</think>Let", b" me.", CALL, b'"}}</tool_call>', CALL, b'b"}}</tool_call>'],
}
MARKERS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ollama")
    models = [
        serving.write_random(folder / "random"),
        serving.write_actor(folder / "actor", SCRIPTS),
        serving.write_random(folder / "coder", keys=serving.vocabulary_keys("", [*MARKERS, "<x>"])),
        write_tiny_bert(folder / "bert", {"1_Pooling/config.json": {"pooling_mode_mean_tokens": True}}),
    ]
    with Server(*(flag for model in models for flag in ("-m", model)), "-c", 1024) as started:
        yield started


@pytest.fixture(scope="module")
def client(server):
    with ollama.Client(f"http://127.0.0.1:{server.port}", trust_env=False) as opened:
        yield opened


def openai_chat(server, **fields):
    body = {"model": "random", "messages": HELLO, "max_tokens": 30, "return_token_ids": True}
    return server.call("/v1/chat/completions", body | OPTIONS | fields)


def lines_of(server, path, body):
    response = server.request(path, body)
    assert (response.status, response.getheader("Content-Type")) == (200, "application/x-ndjson")
    return [json.loads(line) for line in response.data.splitlines()]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"think": False}, {"reasoning_effort": "none"}),
        ({"format": "json"}, {"response_format": {"type": "json_object"}}),
        ({"format": SCHEMA}, {"response_format": {"type": "json_object", "schema": SCHEMA}}),
        ({"tools": TOOLS}, {"tools": TOOLS}),
    ],
)
def test_a_chat_is_openais(ours, theirs, server, client):
    expected = openai_chat(server, **theirs, logprobs=True, top_logprobs=2)
    [choice], usage = expected["choices"], expected["usage"]
    request = ours | {"options": OPTIONS | {"num_predict": 30, "num_ctx": 9}, "keep_alive": "5m"}
    request |= {"logprobs": True, "top_logprobs": 2}
    whole = client.chat("random:latest", HELLO, **request)
    for parts in [whole], list(client.chat("random", HELLO, **request, stream=True)):
        assert "".join(part.message.content for part in parts) == choice["message"]["content"]
        scores = [score.logprob for part in parts for score in part.logprobs or []]
        assert scores == [score["logprob"] for score in choice["logprobs"]["content"]]
        *earlier, last = parts
        assert last.done and not any(part.done for part in earlier)
        assert (last.prompt_eval_count, last.eval_count) == (
            usage["prompt_tokens"],
            usage["completion_tokens"],
        )
        assert last.done_reason == choice["finish_reason"] and last.total_duration > last.eval_duration > 0


def test_a_reply_goes_on_from_the_assistants_message(server, client):
    started = [*HELLO, {"role": "assistant", "content": "Hi ("}]
    expected = openai_chat(server, messages=started, continue_final_message=True)
    reply = client.chat("random", started, options=OPTIONS | {"num_predict": 30})
    assert reply.prompt_eval_count == expected["usage"]["prompt_tokens"]
    assert reply.message.content == expected["choices"][0]["message"]["content"]


def test_a_late_system_message_reaches_a_template_that_refuses_it(tmp_path):
    strict = (
        '{% for m in messages %}{{ raise_exception("No") if m.role == "system" else m.content }}{% endfor %}'
    )
    body = {"messages": [*HELLO, {"role": "system", "content": "Be brief."}], "options": {"num_predict": 1}}
    with Server("-m", serving.write_random(tmp_path / "strict", strict)) as server:
        assert server.call("/api/chat", body | {"stream": False})["prompt_eval_count"] == len(
            "HelloBe brief."
        )


def test_open_webui_may_put_the_limit_beside_the_options(server):
    body = {"model": "random", "messages": HELLO, "stream": False, "options": {"ignore_eos": True}}
    assert server.call("/api/chat", body | {"num_predict": 3})["eval_count"] == 3


def test_calls_come_whole(server):
    body = {"model": "actor", "messages": HELLO, "tools": TOOLS, "chat_template_kwargs": {"cue": "[calls]"}}
    body |= {"options": {"temperature": 0}}
    whole = server.call("/api/chat", body | {"stream": False})["message"]
    assert (whole["thinking"], whole["content"]) == ("So", "Let me.")
    assert [call["function"] for call in whole["tool_calls"]] == [
        {"index": index, "name": "now", "arguments": {"a": text}} for index, text in enumerate(["\n", "\nb"])
    ]
    parts = [line["message"] for line in lines_of(server, "/api/chat", body)]
    assert [call for part in parts for call in part.get("tool_calls", [])] == whole["tool_calls"]
    assert [part["thinking"] for part in parts if "thinking" in part] == ["S", "o"]
    assert parts[-1] == {"role": "assistant", "content": ""}
    *_, last = lines_of(server, "/api/chat", body | {"options": {"temperature": 0, "num_predict": 4}})
    assert last["done_reason"] == "length"


def test_earlier_calls_reach_the_template(server, client):
    function = {"name": "now", "arguments": {"a": "x"}}
    ours = [
        {"role": "assistant", "thinking": "So", "tool_calls": [{"function": function}]},
        {"role": "tool", "content": "noon", "tool_name": "now"},
    ]
    call = {"id": "call_0", "type": "function", "function": function | {"arguments": '{"a": "x"}'}}
    theirs = [
        {"role": "assistant", "content": "", "reasoning_content": "So", "tool_calls": [call]},
        {"role": "tool", "content": "noon", "tool_call_id": "call_0", "name": "now"},
    ]
    expected = openai_chat(server, messages=HELLO + theirs, tools=TOOLS)
    reply = client.chat("random", HELLO + ours, tools=TOOLS, options=OPTIONS | {"num_predict": 30})
    assert reply.message.content == expected["choices"][0]["message"]["content"]
    assert reply.prompt_eval_count == expected["usage"]["prompt_tokens"]


def test_a_prompt_is_a_turn_unless_it_is_raw(server, client):
    options = OPTIONS | {"num_predict": 30}
    messages = [{"role": "system", "content": "Be brief"}, *HELLO]
    [choice] = openai_chat(server, messages=messages)["choices"]
    prompt = server.call("/apply-template", {"model": "random", "messages": messages})["tokens"]
    first = client.generate("random", "Hello", system="Be brief", options=options)
    assert (first.response, first.context) == (choice["message"]["content"], prompt + choice["token_ids"])
    second = client.generate("random", "Hello", system="Be brief", context=first.context, options=options)
    assert second.context[: second.prompt_eval_count] == first.context + prompt

    body = {"model": "random", "prompt": "Once", "max_tokens": 30} | OPTIONS
    parts = client.generate("random", "Once", raw=True, options=options, stream=True)
    assert (
        "".join(part.response for part in parts) == server.call("/v1/completions", body)["choices"][0]["text"]
    )


def test_a_suffix_fills_in_the_middle(server, client):
    body = {"model": "coder", "prompt": [259, *b"a(", 260, *b")", 261], "max_tokens": 9} | OPTIONS
    reply = client.generate("coder", "a(", ")", options=OPTIONS | {"num_predict": 9})
    assert reply.response == server.call("/v1/completions", body)["choices"][0]["text"]


def test_vectors_are_openais_at_unit_length(server, client):
    texts = ["one", "", "Zoë"]
    plain = np.float32(
        [item["embedding"] for item in server.call("/v1/embeddings", {"input": texts})["data"]]
    )
    assert np.float32(client.embeddings("bert", "one").embedding).tobytes() == plain[0].tobytes()
    for width in None, 4:
        kept = np.float64(plain[:, :width])
        unit = np.float32(kept / np.linalg.norm(kept, axis=1, keepdims=True))
        assert (
            np.float32(client.embed("bert", texts, dimensions=width).embeddings).tobytes() == unit.tobytes()
        )
    with pytest.raises(ollama.ResponseError, match=r"item 1 has .* tokens but the limit"):
        client.embed("bert", ["a", "a " * 999])
    assert len(client.embed("bert", "a " * 999, truncate=True).embeddings) == 1


def test_nothing_to_answer_only_loads(client):
    assert client.chat("random").done_reason == client.generate("random").done_reason == "load"
    assert client.embed("bert", []).embeddings == []


def test_the_models_are_described(server, client):
    listed = client.list().models
    assert [model.model for model in listed] == ["random", "actor", "coder", "bert"]
    assert [model.digest for model in client.ps().models] == [model.digest for model in listed]
    assert {model.size_vram for model in client.ps().models} == {0}
    assert server.call("/v1/models/random")["system_fingerprint"].startswith(listed[0].digest)
    shown = client.show("random")
    assert shown.capabilities == ["completion", "tools", "thinking"] and "<tool_call>" in shown.template
    assert (shown.modelinfo["llama.context_length"], shown.modelinfo["llama.block_count"]) == (1024, 1)
    assert shown.parameters == "num_ctx 1024"
    assert shown.details == listed[0].details and shown.details.family == "llama"
    assert client.show("coder").capabilities == ["completion", "insert"]
    assert client.show("bert").capabilities == ["embedding"]
    assert server.call("/api/version")["version"].count(".") == 2


@pytest.mark.parametrize(
    ("path", "fields", "status", "start"),
    [
        ("chat", {"model": "other"}, 404, "model"),
        ("show", {"model": "other"}, 404, "model"),
        ("chat", {"options": {"mirostat": 2}}, 400, "options.mirostat: is not supported"),
        ("chat", {"options": {"top_p": 2}}, 400, "options.top_p: must be"),
        ("chat", {"options": {"novel": 2}}, 400, "options.novel: is not a field"),
        ("chat", {"format": "xml"}, 400, "format"),
        ("chat", {"think": "much"}, 400, "think"),
        ("chat", {"messages": [HELLO[0] | {"images": ["AA=="]}]}, 400, "messages: has a picture"),
        ("chat", {"messages": [{"role": "assistant", "tool_calls": [{}]}]}, 400, "messages[0].tool_calls"),
        ("chat", {"messages": [{"role": "user", "content": "a" * 2000}]}, 400, "messages: has 2"),
        ("generate", {"template": "{{ .Prompt }}"}, 400, "template"),
        ("generate", {"raw": True, "system": "a"}, 400, "system"),
        ("generate", {"context": [263]}, 400, "context"),
        ("generate", {"suffix": "a"}, 400, "suffix: random has no tokens"),
    ],
)
def test_a_refusal_names_its_field(path, fields, status, start, server):
    body = {"model": "random"} | ({"messages": HELLO} if path == "chat" else {"prompt": "a"})
    response = server.request(f"/api/{path}", body | fields)
    assert response.status == status and json.loads(response.data)["error"].startswith(start)
