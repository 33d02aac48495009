"""`run --receipt` and `verify`, with the hashes computed again as docs/reference/receipts.md defines them."""

import hashlib
import json

import gguf
import numpy as np
import pytest
from byte_models import END, PROMPT, small_llama, text_of, write_byte_model
from sampling import DEFAULTS, sample

SAMPLING = [
    "-s",
    2**64 - 1,
    "--presence-penalty",
    0.7,
    "--frequency-penalty",
    0.1,
    "-l",
    "97+2.5",
    "-l",
    "98-inf",
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_byte_model(tmp_path_factory.mktemp("receipts") / "model.gguf", small_llama())


@pytest.fixture(scope="module")
def made(cli, model):
    path = model.with_name("receipt.json")
    done = cli("run", "-m", model, "-p", PROMPT, "-n", 30, "--ignore-eos", *SAMPLING, "--receipt", path)
    return done.stdout, path


@pytest.fixture
def receipt(made):
    return json.loads(made[1].read_text())


@pytest.fixture
def rejects(fails, model):
    return lambda receipt: fails("verify", "-m", model, "-", input=json.dumps(receipt))


def test_a_receipt_verifies_on_any_device(cli, model, made):
    text, path = made
    assert text == cli("run", "-m", model, "-p", PROMPT, "-n", 30, "--ignore-eos", *SAMPLING).stdout
    for device, flags in [("scalar", []), ("cpu", ["-b", 5, "-t", 2])]:
        done = cli("verify", "-m", model, path, "--device", device, *flags)
        assert done.stdout == f"verified on {device}: 9 prompt tokens, 30 output tokens\n"
    assert cli("verify", "-m", model, path, "--text").stdout.endswith(f"{PROMPT}\n--- output\n{text}\n")


def test_hashes_and_tokens_follow_their_definitions(cli, model, made, receipt, tmp_path):
    prompt, output = receipt["prompt"], receipt["output"]
    assert (bytes(prompt).decode(), text_of(output)) == (PROMPT, made[0])
    tokens = ",".join(map(str, prompt + output[:-1]))
    cli("logits", "-m", model, "--tokens", tokens, "-o", tmp_path / "logits.npy")
    rows = np.load(tmp_path / "logits.npy")[len(prompt) - 1 :]
    digests = [hashlib.sha256(row.tobytes()).digest() for row in rows]
    assert receipt["token_hashes"] == "".join(digest[:4].hex() for digest in digests)
    assert receipt["logits_hash"] == hashlib.sha256(b"".join(digests)).hexdigest()
    for index, row in enumerate(rows.astype(np.float64)):
        counts = np.bincount(np.array(output[:index], int), minlength=len(row))
        row -= 0.1 * counts + 0.7 * (counts > 0)
        row[[97, 98]] += [2.5, -1000]
        assert sample(row, prompt + output[:index], 2**64 - 1, **DEFAULTS) == output[index]


def test_the_model_hash_follows_its_definition(model, receipt):
    def number(value):
        return int(value).to_bytes(8, "little")

    def text(value):
        return number(len(value.encode())) + value.encode()

    def key(field):
        items = [field.parts[index].tobytes() for index in field.data]
        if field.types[-1] == gguf.GGUFValueType.STRING:
            items = [number(len(item)) + item for item in items]
        return text(field.name) + number(field.types[-1]) + number(len(items)) + b"".join(items)

    def description(tensor):
        shape = [*tensor.shape, 1, 1, 1][:4]
        return text(tensor.name) + text(tensor.tensor_type.name) + b"".join(map(number, shape))

    file = gguf.GGUFReader(model)
    names = [name for name in file.fields if not name.startswith(("GGUF.", "general."))]
    keys = [key(file.fields[name]) for name in sorted([*names, "general.architecture"])]
    tensors = sorted(file.tensors, key=lambda tensor: tensor.name)
    pieces = [hashlib.sha256(tensor.data.tobytes()).digest() for tensor in tensors]
    parts = [number(len(keys)), *keys, number(len(tensors)), *map(description, tensors), *pieces]
    assert receipt["model"] == hashlib.sha256(b"".join(parts)).hexdigest()


def test_a_receipt_survives_other_json_writers(cli, model, made):
    as_floats = json.loads(made[1].read_text(), parse_int=float)
    cli("verify", "-m", model, "-", input=json.dumps(as_floats, indent=2, sort_keys=True))


def test_chat_writes_one_too(cli, model, tmp_path):
    (tmp_path / "template").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    flags = ["--chat-template-file", tmp_path / "template", "-n", 5, "--receipt", tmp_path / "last.json"]
    cli("chat", "-m", model, "-s", 1, "--draft", 3, *flags, input="one\ntwo\n")
    assert "two\n--- output" in cli("verify", "-m", model, tmp_path / "last.json", "--text").stdout


@pytest.mark.parametrize("other", [{"seed": 1}, {"encoding": "q8_0"}, {"rope_theta": 10001.0}])
def test_another_model_is_rejected(fails, made, tmp_path, other):
    path = write_byte_model(tmp_path / "other.gguf", small_llama(**other))
    assert "another model or quantization" in fails("verify", "-m", path, made[1])


@pytest.mark.parametrize(
    ("name", "index", "position"), [("prompt", 0, 9), ("output", 0, 9), ("output", 29, 38)]
)
def test_an_altered_token_is_found(rejects, receipt, name, index, position):
    receipt[name][index] ^= 1
    assert f"position {position} " in rejects(receipt)


def test_other_false_claims_are_found(rejects, receipt):
    def sampled(**changes):
        return receipt | {"sampling": receipt["sampling"] | changes}

    hashes = receipt["token_hashes"]
    assert "sampling gives" in rejects(sampled(seed="1"))
    assert "sampling gives" in rejects(sampled(temperature=0))
    assert "position 10 (output token 1) differs: the output has ended" in rejects(
        sampled(stop_tokens=[END, receipt["output"][0]])
    )
    assert "position 11 " in rejects(receipt | {"token_hashes": hashes[:16] + "0" * 8 + hashes[24:]})
    assert "hash over all" in rejects(receipt | {"logits_hash": "0" * 64})
    assert "hash over all" in rejects(receipt | {"output": receipt["output"][:1], "token_hashes": hashes[:8]})
    assert "numerics version 4000" in rejects(receipt | {"numerics": 4000})


def test_a_missing_or_mistyped_field_is_named(rejects, receipt):
    for part in (receipt, receipt["sampling"]):
        for name, value in list(part.items()):
            del part[name]
            assert f'lacks "{name}"' in rejects(receipt)
            part[name] = True
            assert f'"{name}" must be' in rejects(receipt)
            part[name] = value
        part["more"] = 1
        assert 'unknown field "more"' in rejects(receipt)
        del part["more"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 7}, "version 7"),
        ({"prompt": []}, '"prompt"'),
        ({"prompt": [-1]}, '"prompt"'),
        ({"prompt": [1.5]}, '"prompt"'),
        ({"prompt": [258]}, "unknown token id 258"),
        ({"output": [258] * 30}, "unknown token id 258"),
        ({"output": [1]}, '"token_hashes"'),
        ({"model": "g" * 64}, '"model"'),
        ({"grammar": {}}, '"schema"'),
        ({"seed": "-1"}, '"seed"'),
        ({"seed": str(2**64)}, '"seed"'),
        ({"top_p": 1e300}, "top-p"),
        ({"logit_bias": [[1]]}, '"logit_bias"'),
        ({"logit_bias": [[1, 1], [1, 2]]}, "two logit biases"),
        ({"stop_tokens": [999]}, "stop list"),
    ],
)
def test_a_bad_value_is_named(rejects, receipt, change, words):
    (receipt if change.keys() <= receipt.keys() else receipt["sampling"]).update(change)
    assert words in rejects(receipt)


def test_bad_files_and_flags(fails, model, made, tmp_path):
    text = made[1].read_text()
    for damaged in ["", text[:-9], text.replace("{", '{"version":1,', 1)]:
        assert "not valid JSON" in fails("verify", "-m", model, "-", input=damaged)
    assert "JSON object" in fails("verify", "-m", model, "-", input="[]")
    assert "absent.json" in fails("verify", "-m", model, tmp_path / "absent.json")
    assert "one receipt" in fails("verify", "-m", model, status=2)
    run = ["run", "-m", model, "-p", PROMPT]
    assert "absent/receipt.json" in fails(*run, "--receipt", tmp_path / "absent" / "receipt.json")
    for bias in ["5", "5+", "-5+1", "5+nan", "5+1001", "a+1"]:
        assert "--logit-bias" in fails(*run, "-l", bias, status=2)
    assert "unknown token id 999" in fails(*run, "-l", "999+1")
    assert "--draft" in fails(*run, "--draft", 32, status=2)
    assert not list(tmp_path.iterdir())
