"""What the first release stored: its models open whole and give their results, and its receipts verify."""

import hashlib
import json
import struct

import numpy as np
import pytest
import samebits
from kept_files import FOLDER, HASHES, Z_IMAGE_FLAGS
from model_files import convert, read_gguf, replace_bytes
from PIL import Image
from speech import documents, write_wav

EXPECTED = json.loads((FOLDER / "expected.json").read_text())
VERSION_KEY = "general.samebits.format_version"
TEXT = "An ant  ﬁts, 你好"


def results(cli, model, scratch):
    architecture = model.name.partition("-")[0]
    if architecture == "llama":
        cli("chat", "-m", model, "-p", TEXT, "-n", 8, "-s", 1, "--receipt", scratch / "receipt.json")
        receipt = json.loads((scratch / "receipt.json").read_text())
        return {field: receipt[field] for field in ("model", "prompt", "output", "logits_hash")}
    if architecture == "bert":
        cli("embed", "-m", model, "-p", TEXT, "-o", scratch / "vector.npy")
        return {"vector": hashlib.sha256(np.load(scratch / "vector.npy")).hexdigest()}
    if architecture == "z":
        cli("image", *Z_IMAGE_FLAGS, "-p", TEXT, "-W", 32, "-H", 32, "-s", 1, "-o", scratch / "picture.png")
        return {"pixels": hashlib.sha256(Image.open(scratch / "picture.png").tobytes()).hexdigest()}
    sound = write_wav(scratch / "sound.wav", (np.arange(12000) ** 2 // 7 % 4096 - 2048) / 8192)
    [document] = documents(cli, model, sound, "--no-fallback", "--no-timestamps", "--no-speech-thold", 1)
    [segment] = document["segments"]
    return {field: segment[field] for field in ("text", "tokens", "avg_logprob", "encoder_hash")}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_kept_file_gives_its_kept_results(cli, tmp_path, name):
    assert results(cli, FOLDER / name, tmp_path) == EXPECTED[name]


@pytest.mark.parametrize("name", HASHES)
def test_a_kept_model_opens_whole(name):
    """The hash covers every tensor, and every key that can change a result."""
    assert samebits.model_hash(FOLDER / name) == HASHES[name]


@pytest.mark.parametrize("device", ["scalar", "cpu"])
@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("receipts/*")))
def test_a_kept_receipt_verifies(cli, name, device):
    """A new numerics version does not excuse these: see docs/reference/compatibility.md."""
    path = FOLDER / "receipts" / name
    receipt = json.loads(path.read_text())
    [model] = [model for model, digest in HASHES.items() if digest == receipt["model"]]
    done = cli("verify", "-m", FOLDER / model, path, "--device", device)
    assert done.stdout.endswith(f" {len(receipt['output'])} output tokens\n")


def test_a_kept_reply_says_to_verify_its_receipt_alone(cli):
    verify, reply = ["verify", "-m", FOLDER / "llama-q8_2f.gguf"], FOLDER / "reply.json"
    assert 'verify its "receipt" alone' in cli(*verify, reply, status=1).stderr
    receipt = json.dumps(json.loads(reply.read_text())["receipt"])
    assert "<tool_call>" in cli(*verify, "-", "--text", input=receipt).stdout


def test_every_kept_file_is_checked():
    """The tests of contexts and of special tokens check the files in rope/ and tokenizer/."""
    models = [*FOLDER.glob("*.gguf"), *FOLDER.glob("z-image/*")]
    assert {str(path.relative_to(FOLDER)) for path in models} <= HASHES.keys()
    assert len(list(FOLDER.glob("receipts/*"))) >= 3
    assert sorted(path.name for path in FOLDER.glob("*-*")) == sorted(EXPECTED)


def test_a_converted_file_names_its_version_and_a_newer_one_is_refused(cli, fails, tmp_path):
    path = convert(cli, FOLDER / "llama-q8_2f.gguf", tmp_path / "new.gguf")
    assert read_gguf(path)[0][VERSION_KEY] == 2
    replace_bytes(path, *(VERSION_KEY.encode() + struct.pack("<II", 4, version) for version in (2, 3)))
    for command in (["info"], ["tokenize", "-p", "a"]):
        assert f"{VERSION_KEY} 3, but this library reads up to 2" in fails(*command, "-m", path)
