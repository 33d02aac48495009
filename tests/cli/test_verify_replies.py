"""`verify` on a batch's output and on the server's replies, whose text must be what their tokens say."""

import copy
import json
import re

import pytest
import serving
import turns
from batching import CHAT, COMPLETION, RESPONSE, VECTORS, lines_of, mixed, request, values_of
from serving import HELLO, Server

SCRIPTS = turns.SCRIPTS | {"[opened]<think>": [b"So", b"</think>", b"\nYes"]}
SAID = {"content", "text", "reasoning_content", "thinking", "response", "name", "arguments", "input", "place"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replies")
    serving.write_actor(folder / "actor", SCRIPTS)
    serving.write_random(folder / "qwen")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with Server("-m", folder / "actor", "-m", folder / "qwen", "-c", 2048) as started:
        yield started


@pytest.fixture(scope="module")
def errors(cli, folder):
    """Gives the error of each result, or None."""

    def run(model, values, status, *flags):
        done = cli(
            "verify", "-m", folder / model, "-", "--json", *flags, input=lines_of(values), status=status
        )
        return [result["error"] for result in json.loads(done.stdout)["results"]]

    return run


@pytest.fixture(scope="module")
def output(cli, folder):
    asked = [*mixed(30), request("bad", CHAT), request("vectors", VECTORS)]
    asked += [request("picked", COMPLETION, prompt="a", guided_choice=["b", "cd"], ignore_eos=True)]
    flags = ["-m", folder / "qwen", "-f", "-", "--receipts"]
    return values_of(cli("batch", *flags, input=lines_of(asked), status=1).stdout)


def forgeries(value):
    """Copies of a reply, each with one of the texts that the model wrote changed."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else []
    for key, item in items:
        if key in ("receipt", "decoding", "tools", "generation_settings"):
            continue
        for forged in (
            {item + "!", item[:-1]} - {item} if key in SAID and isinstance(item, str) else forgeries(item)
        ):
            changed = copy.copy(value)
            changed[key] = forged
            yield changed


def test_each_protocols_replies(server, errors):
    replies = []
    for cue in ["[all]", "[text]", "[patch]", "[mute]", "[opened]<think>"]:
        for most in (3, 75, 130, 999):
            common = {"model": "actor", "temperature": 0, "receipt": True}
            chat = common | {"chat_template_kwargs": {"cue": cue}}
            usual = chat | {"messages": HELLO, "max_tokens": most}
            responding = {"input": "a", "max_output_tokens": most, "tools": turns.RESPONSE_TOOLS}
            options = {"temperature": 0, "receipt": True, "num_predict": most}
            ollama = {"model": "actor", "stream": False, "options": options}
            for path, body in [
                (CHAT, usual),
                (CHAT, usual | {"tools": turns.CHAT_TOOLS, "stop": ["zz", "STOP"]}),
                (CHAT, usual | {"tools": turns.CHAT_TOOLS, "parallel_tool_calls": False}),
                (RESPONSE, chat | responding),
                (RESPONSE, chat | responding | {"tools": [turns.FILES]}),
                ("/v1/messages", usual | {"tools": turns.MESSAGE_TOOLS, "stop_sequences": ["好"]}),
                (COMPLETION, common | {"prompt": cue, "stop": "ST", "include_stop_str_in_output": True}),
                ("/completion", common | {"prompt": cue, "n_predict": most, "return_tokens": True}),
                ("/api/generate", ollama | {"prompt": cue, "raw": True}),
            ]:
                replies.append(server.call(path, body))
    assert errors("actor", replies, 0) == [None] * len(replies)
    forged = [changed for reply in replies for changed in forgeries(reply)]
    found = errors("actor", forged, 1)
    assert len(found) == len(forged) > len(replies)
    assert [
        reply for reply, error in zip(forged, found, strict=True) if "tokens say" not in (error or "")
    ] == []


def test_saved_streams(cli, folder, server):
    def errors(streams, status):
        done = cli("verify", "-m", folder / "actor", "-", "--json", input="".join(streams), status=status)
        return [result["error"] for result in json.loads(done.stdout)["results"]]

    streams, forged = [], []
    for cue, most in ("[all]", 999), ("[all]", 130), ("[patch]", 999), ("[mute]", 9):
        common = {"model": "actor", "temperature": 0, "receipt": True, "stream": True}
        chat = common | {"chat_template_kwargs": {"cue": cue}}
        usual = chat | {"messages": HELLO, "max_tokens": most}
        options = {"temperature": 0, "receipt": True, "num_predict": most}
        for path, body in [
            (CHAT, usual | {"tools": turns.CHAT_TOOLS, "n": 2, "stream_options": {"include_usage": True}}),
            (RESPONSE, chat | {"input": "a", "max_output_tokens": most, "tools": turns.RESPONSE_TOOLS}),
            ("/v1/messages", usual | {"tools": turns.MESSAGE_TOOLS}),
            (COMPLETION, common | {"prompt": cue, "echo": True, "return_token_ids": True}),
            ("/completion", common | {"prompt": cue, "n_predict": most, "n": 2, "return_tokens": True}),
            ("/api/generate", {"model": "actor", "options": options, "prompt": cue, "raw": True}),
        ]:
            streams.append(stream := server.request(path, body).data.decode())
            if cue == "[all]":
                forged.append(
                    re.sub(r'("(content|text|thinking|response|delta)":")(?=[^"])', r"\1!", stream, count=1)
                )
    assert errors([":\n\n", *streams], 0) == [None] * (len(streams) + 2 * 4)
    assert errors([stream.replace("\n", "\r\n") for stream in streams[:6]], 0) == [None] * 8
    for stream in forged:
        assert any(re.search("tokens say|deltas are not", error or "") for error in errors([stream], 1))
    for stream in streams[:6]:
        assert all(errors(["\n".join(stream.split("\n")[:2]).partition('"receipt"')[0]], 1))
    hidden = [
        streams[0].replace('"delta":', '"message":', 1),
        streams[1].replace(
            '"type":"response.output_text.delta"', '"type":"response.reasoning_text.delta"', 1
        ),
        streams[2].replace("event: message_delta", 'data: {"content": []}\n\nevent: message_delta'),
        'data: {"choices": [{"index": 1000000000000}]}',
    ]
    for stream in hidden:
        assert re.search("not as the server writes|deltas are not", errors([stream], 1)[0])
    chunks = [line[6:] + "\n" for line in streams[0].split("\n") if line.startswith("data: {")]
    assert errors(chunks, 0) == [None] * 2


def test_echoes_constraints_and_calls_that_are_cut_short(server, errors):
    common = {"model": "qwen", "seed": 1, "receipt": True}
    calling = common | {"messages": HELLO, "tools": turns.CHAT_TOOLS, "tool_choice": "required"}
    zeros = {"prompt": "a", "logprobs": 2, "allowed_token_ids": [0]}
    ollama = {"model": "qwen", "messages": HELLO, "tools": turns.CHAT_TOOLS, "stream": False}
    replies = [
        server.call(COMPLETION, common | zeros),
        server.call(COMPLETION, common | {"prompt": "é zz", "echo": True, "return_token_ids": True}),
        server.call(COMPLETION, common | {"prompt": [257, 195], "echo": True, "max_tokens": 0}),
        server.call(COMPLETION, common | zeros | {"logprobs": None, "min_tokens": 4, "stop": "\0"}),
        server.call("/api/chat", ollama | {"options": {"seed": 1, "receipt": True, "num_predict": 9}}),
        *(server.call(CHAT, calling | {"max_tokens": most}) for most in range(20, 80, 4)),
    ]
    assert errors("qwen", replies, 0) == [None] * len(replies)
    assert all(errors("qwen", [changed for reply in replies for changed in forgeries(reply)], 1))

    def changed(reply, **members):
        return reply | {"choices": [reply["choices"][0] | members]}

    echo = replies[1]
    text = echo["choices"][0]["text"]
    false = {
        "echo": changed(echo, text="è" + text[1:]),
        "list of tokens": changed(echo, token_ids=[1]),
        "reason to finish": changed(echo, finish_reason="stop"),
        '"choices" is not': changed(echo, text=text[1:], message={"content": text[0]}),
        '"content" is not': echo | {"content": "a"},
        "from byte": changed(echo, text=text + "a") | {"custom_id": "a", "error": {}},
        "no receipt": echo | {"receipt": None},
        "echo of the": echo | {"decoding": {"echo_bytes": 1e300}},
        "no form of reply": echo | {"decoding": {"form": "a"}},
        '"output" must be': echo | {"receipt": echo["receipt"] | {"output": [-1e300]}},
    }
    for words, error in zip(false, errors("qwen", false.values(), 1), strict=True):
        assert words in error


def test_a_batchs_output(cli, folder, output, tmp_path):
    verify = ["verify", "-m", folder / "qwen"]
    printed = cli(*verify, "-", "--device", "scalar", input=lines_of(output)).stdout
    assert printed.startswith("verified on scalar: 36 receipts, ") and "not checked: 2 " in printed
    report = json.loads(cli(*verify, "-", "--json", "--text", "-b", 7, input=lines_of(output)).stdout)
    assert [report[name] for name in ("verified", "passed", "failed", "skipped")] == [True, 36, 0, 2]
    last = output[-1]["response"]["body"]["choices"][0]["text"]
    assert report["results"][-1].items() > {"line": 33, "custom_id": "picked", "output": last}.items()

    lines = lines_of(output).split("\n")
    lines[1] = lines[1].replace('"index": 1, "text": "', '"index": 1, "text": "\\u001b')
    lines[3] = lines[3][:300]
    lines[4] = lines[4].replace('"text":', '"text": "a", "text":')
    (tmp_path / "out").write_text("\n".join(lines))
    done = cli(*verify, "out", status=1, cwd=tmp_path)
    starts = [
        "out: line 2 (1): choice 1: the reply's text",
        "out: line 4: it is not valid JSON",
        "out: line 5: ",
    ]
    for start, line in zip([*starts, "samebits: 3 of 36 failed"], done.stderr.splitlines(), strict=True):
        assert line.startswith(start)
    assert not done.stdout


def test_receipts_get_the_same_verdicts_together_as_alone(cli, errors, folder, output):
    flags = [
        "-m",
        folder / "qwen",
        "-p",
        "a",
        "-n",
        3,
        "-s",
        1,
        "--receipt",
        "/dev/stderr",
        "--rope-scale",
        2,
    ]
    scaled = json.loads(next(line for line in cli("run", *flags).stderr.split("\n") if line[:1] == "{"))
    good, picked = (output[i]["response"]["body"]["receipt"] for i in (3, -1))
    tokens, sampling = good["output"], good["sampling"]
    false = [
        good | {"output": [*tokens[:-1], tokens[-1] ^ 1]},
        good | {"output": [999, *tokens[1:]]},
        good | {"prompt": [0, *good["prompt"][1:]]},
        good | {"token_hashes": good["token_hashes"][:-8] + "0" * 8},
        good | {"logits_hash": "0" * 64},
        good | {"model": "0" * 64},
        good | {"sampling": sampling | {"seed": "1"}},
        good | {"sampling": sampling | {"stop_tokens": tokens[:1]}},
        good | {"sampling": sampling | {"top_p": 9}},
        good | {"version": 2, "rope": scaled["rope"], "allowed_tokens": []},
        good | {"more": 1},
        picked | {"grammar": None},
        picked | {"grammar": picked["grammar"] | {"gbnf": "("}},
    ]
    alone = [errors("qwen", [receipt], 1)[0] for receipt in false]
    assert errors("qwen", [good, *false, scaled, picked, good], 1) == [None, *alone, None, None, None]


def test_files_of_replies(cli, fails, server, folder, tmp_path):
    verify, asked = ["verify", "-m", folder / "qwen"], {"model": "qwen", "prompt": "a", "receipt": True}
    reply = server.call(COMPLETION, asked)
    (tmp_path / "pretty").write_bytes((json.dumps(reply, indent=1) + "\n\n").encode("utf-16") * 2)
    (tmp_path / "list").write_bytes(server.request("/completion", asked | {"n": 2, "n_predict": 2}).data)
    assert "4 receipts" in cli(*verify, tmp_path / "pretty", tmp_path / "list").stdout

    assert "the batch's output" in fails(*verify, "-", input=lines_of(mixed(1)))
    assert "no receipt to check" in fails(*verify, "-", input='{"error": {}}')
    assert "zero byte" in fails(*verify, "/dev/zero")
    report = json.loads(cli(*verify, tmp_path / "list", tmp_path / "absent", "--json", status=1).stdout)
    assert not report["verified"] and "absent" in report["error"]
