"""What a request may hold: refused just past each limit of docs/reference/limits.md, and answered at it."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import serving
from batching import CHAT, COMPLETION
from kept_files import FOLDER
from picture_files import saved
from PIL import Image
from serving import Server

MIB = 2**20
SHORT = {"prompt": "a", "max_tokens": 40, "seed": 1}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return serving.write_random(tmp_path_factory.mktemp("limits") / "model")


@pytest.fixture(scope="module")
def server(model):
    with Server("-m", model, "--max-body", 2) as started:
        yield started


def texts(server, **fields):
    return [choice["text"] for choice in server.call(COMPLETION, SHORT | fields)["choices"]]


def test_a_hundred_thousand_choices(server):
    choices = [f"No. {number}" for number in range(100_000)]
    assert set(texts(server, guided_choice=choices, n=4)) <= set(choices)


@pytest.mark.parametrize(
    "choices",
    [
        [f"{start}{end}" for start in ("", "é", "è", '"\\', "好", "好é") for end in ("", *"éèb\n好妈") * 11],
        ["a" * length for length in range(140, 0, -1)],
    ],
    ids=["characters", "depth"],
)
def test_many_choices_give_what_their_plain_grammar_does(server, choices):
    plain = "root ::= " + " | ".join(json.dumps(choice, ensure_ascii=False) for choice in choices)
    fields = {"n": 12, "max_tokens": 300, "temperature": 5, "logit_bias": {"97": 22, "258": -5}}
    said = texts(server, guided_choice=choices, **fields)
    assert said == texts(server, grammar=plain, **fields) and len(set(said)) > 3


@pytest.mark.parametrize("path", [COMPLETION, "/completion"])
def test_what_receipts_repeat(server, path):
    body = SHORT | {"grammar": 'root ::= "a" #'.ljust(MIB // 2), "receipt": True}
    assert server.request(path, body | {"n": 4}).status == 200
    refused = server.request(path, body | {"n": 5})
    assert refused.status == 400 and b"receipt: 5 receipts would repeat over 2 MiB" in refused.data


def test_allowed_tokens(server):
    assert texts(server, allowed_token_ids=[97] * 263) == ["a" * 40]
    refusal = server.refusal(400, COMPLETION, SHORT | {"allowed_token_ids": [97] * 264})
    assert "at most 263 ids" in refusal["message"]


def test_the_pictures_of_a_request():
    def asking(*sizes):
        files = {size: base64.b64encode(saved(Image.new("L", size), "PNG")).decode() for size in set(sizes)}
        parts = [{"type": "image_url", "image_url": "data:;base64," + files[size]} for size in sizes]
        return {"messages": [{"role": "user", "content": parts}], "max_tokens": 1}

    with Server("-m", FOLDER / "vision/model", "--max-body", 1) as server:
        server.call(CHAT, asking((2048, 1024), (2048, 1024)))
        assert "4194304 pixels" in server.refusal(400, CHAT, asking((2048, 2048), (1, 1)))["message"]
        server.call("/apply-template", asking(*[(1, 1)] * 1024))
        assert "at most 1024 pictures" in server.refusal(400, CHAT, asking(*[(1, 1)] * 1025))["message"]


def test_choices_with_a_slow_grammar_take_turns_and_keep_their_answers(server):
    wide = {"grammar": "root ::= x{2}\nx ::= [a-z]" + ' | "0"' * 4000, "n": 14}
    alone = texts(server, **wide)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: texts(server, **wide), range(2))) == [alone, alone]
