"""Input past a limit of docs/reference/limits.md is refused within a little memory and CPU time."""

import json
import resource
import struct
import zipfile

import pytest
from model_files import one_of_each, small

MIB = 2**20
ON_CPU = ["--device", "cpu", "-t", 1]


@pytest.fixture(scope="module")
def refuses(fails, tmp_path_factory):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (256 * MIB, 256 * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (2, 2))

    root = one_of_each(tmp_path_factory.getbasetemp())
    return lambda *args, **options: fails(*args, cwd=root, preexec_fn=cap, **options)


def sparse(path, size, start=b""):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def name(text):
    return struct.pack("<Q", len(text)) + text


@pytest.mark.parametrize(
    ("tensors", "keys", "rest", "words"),
    [
        (0, 2**63, b"", "no name"),
        (2**63, 0, b"", "no name"),
        (0, 1, name(b"k" * 65536), "no name"),
        (0, 1, name(b"k") + struct.pack("<IQ", 8, 2**62), "truncated"),
        (0, 1, name(b"k") + struct.pack("<IIQ", 9, 8, 2**40), "truncated"),
        (0, 1, name(b"k") + struct.pack("<IIQ", 9, 9, 1), "nested arrays"),
        (1, 0, name(b"t") + struct.pack("<I", 5), "5 dimensions"),
        (1, 0, name(b"t") + struct.pack("<IQIQ", 1, 2**30 + 1, 0, 0), "dimension of"),
    ],
    ids=["keys", "tensors", "name", "string", "array", "nesting", "rank", "extent"],
)
def test_a_gguf_header(refuses, tmp_path, tensors, keys, rest, words):
    header = b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest
    assert words in refuses("info", sparse(tmp_path / "m.gguf", MIB, header))


def test_a_safetensors_header(refuses, tmp_path):
    path = sparse(tmp_path / "m.safetensors", 100 * MIB, struct.pack("<Q", 10**8 + 1) + b"{")
    assert "at most 100000000" in refuses("info", path)


def test_the_pickle_of_a_checkpoint(refuses, tmp_path):
    (small().write_folder(tmp_path / "m") / "model.safetensors").unlink()
    with zipfile.ZipFile(tmp_path / "m/pytorch_model.bin", "w") as archive:
        archive.writestr("a/data.pkl", b"\x80\x02" * (2**22 + 1) + b"N.")
    assert "over 4194304 steps" in refuses("info", tmp_path / "m")


def test_nested_json(refuses, tmp_path):
    (tmp_path / "config.json").write_text('{"a":' + "[" * MIB)
    assert "invalid JSON" in refuses("info", tmp_path)


@pytest.mark.parametrize(
    ("key", "value"),
    [("block_count", 1025), ("embedding_length", 2**20 + 1), ("feed_forward_length", 2**20 + 1)],
)
def test_the_sizes_of_a_model(refuses, tmp_path, key, value):
    path = small().write_gguf(tmp_path / "m.gguf", keys={f"llama.{key}": value})
    assert key in refuses("logits", "-m", path, "--tokens", 1, *ON_CPU)


@pytest.mark.parametrize(
    ("token_id", "words"),
    [
        (2**24, '"vocab" is missing or malformed'),
        (2**24 - 1, "name 1 of 16777216 ids"),
        (2**20 + 1, "at most 1048576 may be free"),
    ],
)
def test_a_token_id(refuses, tmp_path, token_id, words):
    model = {"type": "BPE", "vocab": {"a": token_id}, "merges": []}
    (tmp_path / "tokenizer.json").write_text(
        json.dumps({"model": model, "pre_tokenizer": {"type": "ByteLevel"}})
    )
    assert words in refuses("tokenize", "-m", tmp_path, "-p", "a")


@pytest.mark.parametrize(
    "command",
    [
        "run -m llama.gguf -f",
        "chat -m llama.gguf -f",
        "run -m llama.gguf -p a -jf",
        "chat -m llama.gguf -p a --chat-template-file",
        "image -m pipeline -p a --latents",
    ],
)
def test_a_file_that_is_read_whole(refuses, tmp_path, command):
    for path in (sparse(tmp_path / "long", 16 * MIB + 1), "/dev/zero"):
        assert "more than 16 MiB" in refuses(*command.split(), path, *ON_CPU)


@pytest.mark.parametrize("command", ["tokenize -f", "perplexity -f"])
def test_a_long_text(refuses, tmp_path, command):
    path = sparse(tmp_path / "long", 1024 * MIB + 1)
    assert "more than 1024 MiB" in refuses(*command.split(), path, "-m", "llama.gguf")


def test_a_long_saved_stream_is_added_up_in_linear_time(refuses):
    piece = json.dumps({"choices": [{"index": 0, "delta": {"content": "word " * 60}}]})
    assert "no receipt" in refuses("verify", "-m", "llama.gguf", "-", input=f"data: {piece}\n\n" * 30000)


def test_a_file_at_the_limit_is_read(refuses):
    assert "the most is 1048576" in refuses(
        "run", "-m", "llama.gguf", "-p", "a", "-jf", "-", input=b" " * 16 * MIB
    )


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"run -m llama.gguf -c 64 -p {'a' * 100000}", "context holds 64"),
        (f"logits -m llama.gguf -p a -c {2**24} -np 4096", "out of memory"),
        ("image -m pipeline -p a -W 65536 -H 65536", "2048"),
        (f"image -m pipeline -p {'a' * 100000}", "512"),
        (f"transcribe -m whisper.bin sound.wav --prompt {'a' * 100000}", "shorten it"),
    ],
    ids=["context", "cache", "picture", "caption", "whisper"],
)
def test_a_request(refuses, command, words):
    assert words in refuses(*command.split(), *ON_CPU)
