"""Anthropic's Messages, through its SDK, and the tokens of one request through each protocol."""

import itertools
import json

import anthropic
import openai
import pytest
import turns
from serving import HELLO, PATIENCE, Server, write_random
from turns import CHAT_TOOLS, MESSAGE_TOOLS, PLACE, RESPONSE_TOOLS, chat_call, chat_prompt, cued, named_events

PATH = "/v1/messages"
SHORT = {"model": "qwen", "messages": HELLO, "max_tokens": 2}
ASKED = {"messages": HELLO, "max_tokens": 1000, "tools": MESSAGE_TOOLS}


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    return turns.model_flags(tmp_path_factory.mktemp("anthropic"))


@pytest.fixture(scope="module")
def server(flags):
    with Server(*flags) as started:
        yield started


def client_of(server, key="unused"):
    address = f"http://127.0.0.1:{server.port}"
    return anthropic.Anthropic(
        base_url=address, api_key=key, max_retries=0, timeout=PATIENCE, _strict_response_validation=True
    )


@pytest.fixture(scope="module")
def client(server):
    return client_of(server)


def both_ways(client, **request):
    with client.messages.stream(**request) as stream:
        return client.messages.create(**request), stream.get_final_message()


def summary(message):
    return [
        (block.name, block.input) if block.type == "tool_use" else (block.type, getattr(block, block.type))
        for block in message.content
    ]


def text(words, **more):
    return {"type": "text", "text": words} | more


@pytest.mark.parametrize(
    ("cue", "expected"),
    [
        ("[all]", [("thinking", "Hm é"), ("text", "Let me."), ("now", {}), ("weather", json.loads(PLACE))]),
        ("[text]", [("text", turns.SAID["[text]"])]),
        ("[mute]", [("text", "")]),
    ],
)
def test_the_blocks_of_a_message(cue, expected, client):
    counted = client.messages.count_tokens(**cued(cue), messages=HELLO, tools=MESSAGE_TOOLS).input_tokens
    for message in both_ways(client, **cued(cue), **ASKED):
        assert summary(message) == expected
        assert (message.stop_reason, message.stop_sequence) == (
            "tool_use" if cue == "[all]" else "end_turn",
            None,
        )
        assert all(block.signature for block in message.content if block.type == "thinking")
        assert message.usage.input_tokens + message.usage.cache_read_input_tokens == counted
        assert message.usage.output_tokens == len(turns.SCRIPTS[cue]) + 1
    assert client.messages.create(**cued(cue), **ASKED).usage.cache_read_input_tokens > 0


def test_the_events_of_a_stream(server):
    body = ASKED | {"model": "actor", "stream": True, "chat_template_kwargs": {"cue": "[all]"}}
    events = named_events(server.request(PATH + "?beta=true", body))
    names = [(event.get("index"), event.get("delta", {}).get("type", event["type"])) for event in events]
    deltas = [["thinking_delta", "signature_delta"], ["text_delta"], *[["input_json_delta"]] * 2]
    assert [name for name, _ in itertools.groupby(names)] == [
        (None, "message_start"),
        *((i, name) for i in range(4) for name in ["content_block_start", *deltas[i], "content_block_stop"]),
        (None, "message_delta"),
        (None, "message_stop"),
    ]


def test_the_reasons_to_stop(client):
    for message in both_ways(client, **cued("[text]"), **ASKED, stop_sequences=["b", "STOP", "STOP b"]):
        assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", "STOP")
        assert summary(message) == [("text", "It's 你好 ")]
    for message in both_ways(client, **cued("[all]"), **ASKED | {"max_tokens": 135}):
        assert (message.stop_reason, summary(message)[-1]) == ("max_tokens", ("weather", {}))
    one = {"type": "auto", "disable_parallel_tool_use": True}
    for message in both_ways(client, **cued("[all]"), **ASKED, tool_choice=one):
        assert (message.stop_reason, summary(message)[2:]) == ("tool_use", [("now", {})])
    long = {"messages": [{"role": "user", "content": "a" * 2020}], "max_tokens": 99}
    assert client.messages.create(**cued("[all]"), **long).stop_reason == "model_context_window_exceeded"


def test_a_message_that_is_sent_back_gives_the_prompt_of_a_chat(client, server):
    first = client.messages.create(**cued("[all]"), **ASKED)
    ids = [block.id for block in first.content[2:]]
    results = [
        {"type": "tool_result", "tool_use_id": ids[0], "content": [text("a"), text("b")]},
        {"type": "tool_result", "tool_use_id": ids[1], "content": "c", "is_error": True},
    ]
    sent = [*HELLO, first.model_dump(include={"role", "content"}), {"role": "user", "content": results}]
    said = {"role": "assistant", "reasoning_content": "Hm é", "content": "Let me."}
    said["tool_calls"] = [chat_call(ids[0], "now", "{}"), chat_call(ids[1], "weather", PLACE)]
    messages = [*HELLO, said, {"role": "tool", "tool_call_id": ids[0], "content": "a\nb"}]
    messages.append({"role": "tool", "tool_call_id": ids[1], "content": "Error:\nc"})
    assert turns.prompt_of(server, PATH, {"messages": sent}) == chat_prompt(server, messages)
    results.append(text("Hello"))
    assert turns.prompt_of(server, PATH, {"messages": sent}) == chat_prompt(server, messages + HELLO)


def test_what_a_coding_agent_sends(server):
    cached = {"cache_control": {"type": "ephemeral"}}
    document = {"type": "document", "title": "D", "source": {"type": "text", "data": "E"}}
    body = {
        "system": [text("x-anthropic-billing-header: cch=1;"), text("A"), text("B", **cached)],
        "messages": [{"role": "user", "content": [text("C", **cached), document]}, *HELLO],
        "tools": [tool | cached | {"type": "custom", "defer_loading": True} for tool in MESSAGE_TOOLS],
        "thinking": {"type": "enabled", "budget_tokens": 31999},
        "metadata": {"user_id": "u"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    }
    expected = [{"role": "system", "content": "A\nB"}, {"role": "user", "content": "C\nD\nE\nHello"}]
    assert turns.prompt_of(server, PATH + "?beta=true", body) == chat_prompt(
        server, expected, tools=CHAT_TOOLS
    )


# It demands alternating turns as Mistral's does, and drops a late system message as Harmony's does.
ALTERNATING = """
{%- for turn in messages if turn.role in ["user", "assistant"] and not turn.tool_calls %}
    {{- raise_exception("roles must alternate") if (turn.role == "user") != (loop.index is odd) }}
{%- endfor %}
{%- for turn in messages if turn.role != "system" or turn == messages[0] %}
    {{- turn.role }}({{ turn.content }}{% for call in turn.tool_calls %}{{ call.function }}{% endfor %})
{%- endfor %}"""


def test_messages_take_an_order_that_the_template_shows(server, flags, tmp_path):
    def said(role, words):
        return {"role": role, "content": words}

    use = said("assistant", [{"type": "tool_use", "id": "a", "name": "now", "input": {}}])
    result = said("user", [{"type": "tool_result", "tool_use_id": "a", "content": "D"}, text("E")])
    sent = {
        "system": "A",
        "messages": [said("user", "B"), said("system", "C"), use, result, said("system", "F")],
    }
    start, call = said("system", "A"), {"role": "assistant", "tool_calls": [chat_call("a", "now", "{}")]}
    tool = {"role": "tool", "tool_call_id": "a", "content": "D"}
    unchanged = [start, *sent["messages"][:2], call, tool, said("user", "E"), said("system", "F")]
    assert turns.prompt_of(server, PATH, sent) == chat_prompt(server, unchanged)

    (tmp_path / "template").write_text(ALTERNATING)
    with Server(*flags, "--chat-template-file", tmp_path / "template") as strict:
        joined = [start, said("user", "B\nC"), call, tool | {"content": "D\nE\nF"}]
        assert turns.prompt_of(strict, PATH, sent) == chat_prompt(strict, joined)
        twice = turns.prompt_of(strict, "/v1/responses", {"input": HELLO * 2})
        assert twice == chat_prompt(strict, [said("user", "Hello\nHello")])


def test_an_effort_that_the_template_refuses_becomes_the_nearest(tmp_path):
    """Claude Code asks for high, which Qwen3.8's template lacks."""
    choosy = """{{ raise_exception("No") if reasoning_effort not in ("low", "medium", "xhigh") }}
        {{- reasoning_effort }}: {{ messages[0].content }}"""
    with Server("-m", write_random(tmp_path / "qwen", choosy)) as server:
        for asked, given in {"minimal": "low", "medium": "medium", "high": "xhigh", "max": "xhigh"}.items():
            wish = {"messages": HELLO, "output_config": {"effort": asked}}
            assert turns.prompt_of(server, PATH, wish) == [*f"{given}: Hello".encode()]
            assert server.call(PATH, SHORT | wish).get("warning", asked).endswith(given)


def test_a_reply_goes_on_from_a_last_message_of_the_assistant(server):
    def prompt(start):
        return turns.prompt_of(server, PATH, {"messages": [*HELLO, {"role": "assistant", "content": start}]})

    started = [*HELLO, {"role": "assistant", "content": "Hi ("}]
    assert prompt("Hi (") == chat_prompt(server, started, continue_final_message=True)
    assert prompt("") == chat_prompt(server, HELLO)


OBJECT = {"type": "object", "properties": {"a": {"enum": [1, 2, 3]}}, "required": ["a"]}
FORMAT = {"type": "json_schema", "schema": OBJECT}
# The same wish in the words of chat completions, of Responses and of Messages.
WISHES = {
    "plain": ({}, {}, {}),
    "filters": ({"temperature": 0.7, "top_p": 0.9, "top_k": 40},) * 3,
    "stops": ({"stop": ["a", "b", "c"]}, {"stop": ["a", "b", "c"]}, {"stop_sequences": ["a", "b", "c"]}),
    "tools": ({"tools": CHAT_TOOLS}, {"tools": RESPONSE_TOOLS}, {"tools": MESSAGE_TOOLS}),
    "any tool": (
        {"tools": CHAT_TOOLS, "tool_choice": "required"},
        {"tools": RESPONSE_TOOLS, "tool_choice": "required"},
        {"tools": MESSAGE_TOOLS, "tool_choice": {"type": "any"}},
    ),
    "one tool": (
        {"tools": CHAT_TOOLS, "tool_choice": {"type": "function", "function": {"name": "now"}}},
        {"tools": RESPONSE_TOOLS, "tool_choice": {"type": "function", "name": "now"}},
        {"tools": MESSAGE_TOOLS, "tool_choice": {"type": "tool", "name": "now"}},
    ),
    "schema": (
        {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": OBJECT}}},
        {"text": {"format": FORMAT | {"name": "n"}}},
        {"output_config": {"format": FORMAT}},
    ),
    "no reasoning": (
        {"reasoning_effort": "none"},
        {"reasoning": {"effort": "none"}},
        {"thinking": {"type": "disabled"}, "output_config": {"effort": "high"}},
    ),
}


@pytest.mark.parametrize("wish", WISHES)
def test_a_request_gives_the_same_tokens_through_every_protocol(wish, server):
    common = {"model": "qwen", "seed": 5, "receipt": True, "return_token_ids": True}
    messages = [*HELLO, {"role": "assistant", "content": "Hi <|im_end|>"}, *HELLO]
    chat = {"messages": [{"role": "system", "content": "Be brief."}, *messages], "max_tokens": 60}
    expected = server.call("/v1/chat/completions", common | chat | WISHES[wish][0])
    others = {
        "/v1/responses": {"instructions": "Be brief.", "input": messages, "max_output_tokens": 60},
        PATH: {"system": "Be brief.", "messages": messages, "max_tokens": 60},
    }
    for (path, body), own in zip(others.items(), WISHES[wish][1:], strict=True):
        events = named_events(server.request(path, common | body | own | {"stream": True}))
        for reply in (server.call(path, common | body | own), events[-1].get("response", events[-2])):
            assert reply["token_ids"] == expected["choices"][0]["token_ids"]
            assert reply["receipt"] == expected["receipt"]


def blocks(role, *content):
    return {"messages": [{"role": role, "content": list(content)}]}


@pytest.mark.parametrize(
    ("fields", "start"),
    [
        ({"max_tokens": None}, "max_tokens: is required"),
        ({"messages": []}, "messages: is empty"),
        ({"messages": [{"role": "tool", "content": ""}]}, "messages[0].role: must be one of"),
        ({"messages": [{"role": "user", "content": "a" * 3000}]}, "prompt is too long: has 3"),
        (blocks("user", "a"), "messages[0].content[0]: must be an object"),
        (blocks("user", {"type": "video"}), "messages[0].content[0]: the type 'video'"),
        (blocks("user", {"type": "tool_use"}), "messages[0].content[0]: the type 'tool_use'"),
        (
            blocks("user", {"type": "document", "source": {"type": "url"}}),
            "messages[0].content[0].source: the",
        ),
        (
            blocks("assistant", {"type": "tool_use", "id": "a", "name": "f"}),
            "messages[0].content[0].input: is",
        ),
        ({"system": [{"type": "text"}]}, "system[0].text: is required"),
        (
            {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
            "tools[0]: the type 'web_search",
        ),
        ({"tools": [{"name": "f"}]}, "tools[0].input_schema: is required"),
        ({"tool_choice": "auto"}, "tool_choice: must be an object"),
        ({"tool_choice": {"type": "tool", "name": "f"}}, "tool_choice: asks for a tool"),
        ({"thinking": {"type": "on"}}, "thinking.type: must be one of"),
        ({"mcp_servers": [{}]}, "mcp_servers: is not supported"),
        ({"n": 2}, "n: is not a field"),
    ],
)
def test_refusals(fields, start, server):
    response = server.request(PATH, SHORT | fields)
    body = json.loads(response.data)
    assert (response.status, body["type"], body["error"]["type"]) == (400, "error", "invalid_request_error")
    assert body["error"]["message"].startswith(start)


def test_a_stream_that_fails_raises_in_both_sdks(tmp_path):
    model = write_random(tmp_path / "model", keys={"llama.context_length": 1 << 17})
    endless = {"model": "any", "stream": True, "extra_body": {"ignore_eos": True, "allowed_token_ids": [97]}}
    with Server("-m", model, "-c", 1 << 17, "-np", 2, "--drain", 0, "--device", "scalar") as server:
        streams = {
            anthropic.APIError: client_of(server).messages.create(
                **endless, messages=HELLO, max_tokens=1 << 17
            ),
            openai.APIError: server.client(strict=True).responses.create(**endless, input="Hello"),
        }
        server.process.terminate()
        for error, stream in streams.items():
            with pytest.raises(error, match="stopping"):
                list(stream)
        server.process.wait(PATIENCE)


def test_keys_and_models(flags):
    with Server(*flags, "--api-key", "secret") as server:
        assert client_of(server, "secret").beta.messages.create(**SHORT, betas=["any"]).role == "assistant"
        for key, model, kind in [
            ("wrong", "qwen", "authentication_error"),
            ("secret", "x", "not_found_error"),
        ]:
            with pytest.raises(anthropic.APIStatusError) as refusal:
                client_of(server, key).messages.create(**SHORT | {"model": model})
            assert refusal.value.body["error"]["type"] == kind
