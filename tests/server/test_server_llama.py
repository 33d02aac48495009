"""llama-server's own routes. Each answer is the one that OpenAI's routes give."""

import json

import pytest
import serving
from serving import Server

SAMPLING = {"seed": 7, "temperature": 0.8, "top_k": 40, "repeat_penalty": 1.1}
SCHEMA = {"type": "array", "items": {"enum": ["x", 1]}, "minItems": 2, "maxItems": 3}
START, PREFIX, SUFFIX, MIDDLE, REPOSITORY, FILE = 257, 1, 2, 3, 4, 5


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    keys = {
        "tokenizer.ggml.bos_token_id": START,
        "tokenizer.ggml.add_bos_token": True,
        "general.sampling.top_k": 99,
    }
    model = serving.write_random(tmp_path_factory.mktemp("llama") / "m.gguf", keys=keys | serving.INFILL_KEYS)
    with Server("-m", model, "-c", 256, "--device", "cpu") as started:
        yield started


def openai_choices(server, prompt, **fields):
    body = SAMPLING | {"prompt": prompt, "max_tokens": 20, "return_token_ids": True}
    return server.call("/v1/completions", body | fields)["choices"]


def complete(server, path="/completion", **fields):
    return server.call(path, SAMPLING | {"n_predict": 20, "return_tokens": True} | fields)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"json_schema": SCHEMA}, {"response_format": {"type": "json_object", "schema": SCHEMA}}),
        ({"logit_bias": [[97, 6.5], [98, False]]}, {"logit_bias": {"97": 6.5, "98": -100}}),
    ],
)
def test_a_completion_is_openais(ours, theirs, server):
    [expected] = openai_choices(server, "Once", logprobs=2, **theirs)
    whole = complete(server, prompt="Once", n_probs=2, **ours)
    body = SAMPLING | ours | {"prompt": "Once", "n_predict": 20, "n_probs": 2, "stream": True}
    events = server.request("/completion", body).data.decode().split("\n\n")[:-1]
    for parts in [whole], [json.loads(event.removeprefix("data: ")) for event in events]:
        assert "".join(part["content"] for part in parts) == expected["text"]
        assert [token for part in parts for token in part["tokens"]] == expected["token_ids"]
        scores = [score for part in parts for score in part.get("completion_probabilities", [])]
        assert [score["logprob"] for score in scores] == expected["logprobs"]["token_logprobs"]
        assert [score["id"] for score in scores] == expected["token_ids"]
        assert [part["stop"] for part in parts] == [False] * (len(parts) - 1) + [True]
        last = parts[-1]
        assert last["stop_type"] == {"length": "limit", "stop": "eos"}[expected["finish_reason"]]
        assert last["timings"]["predicted_n"] == last["tokens_predicted"] == len(expected["token_ids"])
        assert (last["prompt"], last["tokens_evaluated"]) == ("<|im_start|>Once", 5)


def test_prompts_mix_texts_and_ids(server):
    prompts = [["a", 98, "c"], [97, "b"], "d"]
    expected = openai_choices(server, [[START, 97, 98, 99], [97, 98], [START, 100]], n=2)
    replies = complete(server, prompt=prompts, n_cmpl=2)
    assert [reply["tokens"] for reply in replies] == [choice["token_ids"] for choice in expected]
    assert [reply["generation_settings"]["seed"] for reply in replies] == [7, 8] * 3
    assert complete(server, prompt=prompts[0])["tokens"] == expected[0]["token_ids"]
    for bad in [], [1.5], [["a", 263]], [{"prompt_string": "a"}], 5:
        assert server.refusal(400, "/completion", {"prompt": bad})["param"] == "prompt"


def test_a_completion_tells_why_it_ended(server):
    reply = complete(server, prompt="a", allowed_token_ids=[97, 98], stop=["c", "ab"])
    assert (reply["stop_type"], reply["stopping_word"], reply["truncated"]) == ("word", "ab", False)
    reply = complete(server, prompt="a" * 250, ignore_eos=True)
    assert (reply["stop_type"], reply["tokens_predicted"], reply["truncated"]) == ("limit", 5, True)


def test_infill_puts_the_files_before_the_gap(server):
    fields = {"input_prefix": "f(", "prompt": "x", "input_suffix": ")<|im_end|>"}
    reply = complete(server, "/infill", **fields, input_extra=[{"filename": "a.c", "text": "int"}])
    prompt = [START, REPOSITORY, *b"myproject\n", FILE, *b"a.c\nint", FILE, *b"filename\n"]
    prompt += [PREFIX, *b"f(x", SUFFIX, *b")<|im_end|>", MIDDLE]
    assert reply["tokens"] == openai_choices(server, prompt)[0]["token_ids"]
    assert reply["tokens_evaluated"] == len(prompt)
    assert server.refusal(400, "/infill", {"input_prefix": "a"})["param"] == "input_suffix"
    assert server.refusal(400, "/infill", fields | {"input_extra": ["a"]})["param"] == "input_extra"


def test_clients_may_use_llama_servers_own_spellings(server):
    assert server.call("/models") == server.call("/v1/models")
    assert server.call("/v1/health") == server.call("/health")
    chat = {"model": "random", "messages": serving.HELLO, "max_tokens": 2, "seed": 1, "t_max_prompt_ms": 500}
    assert (
        server.call("/chat/completions", chat)["choices"]
        == server.call("/v1/chat/completions", chat)["choices"]
    )


def test_the_properties(server):
    told = server.call("/props")
    defaults = told["default_generation_settings"]
    assert (defaults["n_ctx"], defaults["params"]["top_k"], told["total_slots"]) == (256, 99, 32)
    assert "<tool_call>" in told["chat_template"] and "/" not in told["model_path"]
    assert (told["bos_token"], told["eos_token"]) == ("<|im_start|>", "<|im_end|>")
