"""Fails every allocation of each job in turn; tests/robustness/exhaust.c says what must follow."""

import json
import subprocess
import zipfile

import numpy as np
import pytest
import small_models
from picture_files import varieties
from project import BINARY

# Each member takes another way through the negation of a schema.
SCHEMA = {
    "type": "array",
    "prefixItems": [
        {"type": "string", "not": {"enum": ["a"], "maxLength": 3}},
        {"type": "integer", "not": {"anyOf": [{"enum": [1]}, {"minimum": 5}]}},
        {"type": "array", "not": {"items": {"type": "null"}, "contains": {"const": 1}}},
        {"dependentRequired": {"a": ["b"]}, "unevaluatedProperties": False},
    ],
    "minItems": 4,
}


def write_pickled(folder):
    """The Dense module's matrix of 8 by 32 is in a pytorch_model.bin."""

    def text(word):
        return b"X" + len(word).to_bytes(4, "little") + word.encode()

    storage = b"(" + text("storage") + b"ctorch\nFloatStorage\n" + text("0") + text("cpu") + b"M\0\1tQ"
    tensor = b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + b"K\0(K\x08K\x20t(K\x20K\1t\x89}tR"
    (folder / "dense/model.safetensors").unlink()
    with zipfile.ZipFile(folder / "dense/pytorch_model.bin", "w") as archive:
        archive.writestr("a/data.pkl", b"\x80\2}q\0" + text("linear.weight") + tensor + b"s.")
        archive.writestr("a/data/0", np.eye(8, 32, dtype=np.float32).tobytes())


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = small_models.write_with_families(tmp_path_factory.mktemp("small"))
    write_pickled(folder / "dense")
    (folder / "llama.gguf.schema").write_text(json.dumps(SCHEMA))
    return folder


def count_errors(folder, *arguments):
    command = [BINARY.parent / "exhaust", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    return int(done.stdout.split()[0])


@pytest.mark.parametrize(
    ("job", "model", "device"),
    [
        ("chat", "llama.gguf", "cpu"),
        ("call", "llama.gguf", "cpu"),
        ("generate", "llama.gguf", "cpu"),
        ("generate", "llama.gguf", "scalar"),
        ("generate", "llama.gguf", "scalar,scalar"),
        ("constrain", "llama.gguf", "cpu"),
        ("schema", "llama.gguf", "cpu"),
        ("draft", "families/qwen4.gguf", "cpu"),
        ("draft", "adapted", "cpu"),
        ("draft", "scales", "cpu"),
        ("draft-by-model", "families/gemma3.gguf", "cpu"),
        ("draft-by-model", "adapted.gguf", "cpu"),
        ("convert", "llama", "cpu"),
        ("embed", "bert", "cpu"),
        ("embed", "dense", "cpu"),
        ("embed", "families/qwen3-pairs.gguf", "cpu"),
        ("listen", "@tiny-whisper", "cpu"),
        ("listen", "@tiny-parakeet-ctc", "cpu"),
        ("transcribe", "@tiny-whisper", "cpu"),
        ("transcribe", "@tiny-parakeet-tdt", "cpu"),
        ("draw", "styled", "cpu"),
        ("look", "smolvlm", "cpu"),
        ("look", "families/qwen3-vl.gguf", "cpu"),
        ("convert-tower", "smolvlm", "cpu"),
    ],
)
def test_every_allocation_may_fail(models, job, model, device):
    assert count_errors(models, job, model, device) > 20
    assert {path.name for path in models.glob("*.out*")} <= {"llama.out", "smolvlm.out"}


def test_every_allocation_may_fail_in_a_pictures_decoder(tmp_path):
    """libwebp 1.2.4 itself crashes where its lossless decoder gets no memory for a Huffman table."""
    for name, data in varieties().items():
        if b"VP8L" in data:
            continue
        (tmp_path / name).write_bytes(data)
        assert count_errors(tmp_path, "picture", name, "scalar") > 3, name
