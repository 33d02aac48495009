"""Fails every allocation of each job in turn; tests/robustness/exhaust.c says what must follow."""

import shutil
import subprocess

import pytest
import small_models
from kept_files import FOLDER
from picture_files import varieties
from project import BINARY


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = small_models.write_all(tmp_path_factory.mktemp("small"))
    shutil.copytree(FOLDER / "vision/model", folder / "smolvlm")
    shutil.copy(FOLDER / "vision/picture.png", folder / "smolvlm")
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
        ("convert", "llama", "cpu"),
        ("embed", "bert", "cpu"),
        ("embed", "dense", "cpu"),
        ("transcribe", "@tiny-whisper", "cpu"),
        ("transcribe", "@tiny-parakeet-tdt", "cpu"),
        ("draw", "pipeline", "cpu"),
        ("look", "smolvlm", "cpu"),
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
