"""Stored receipts with a picture verify, from a folder and from the files that `convert` made of it."""

import json

import pytest
from kept_files import FOLDER

KEPT = FOLDER / "vision"
MODELS = {"folder": [KEPT / "model"], "files": [KEPT / "model.gguf", "--mmproj", KEPT / "mmproj.gguf"]}


@pytest.mark.parametrize("device", ["scalar", "cpu"])
@pytest.mark.parametrize("name", MODELS)
def test_a_kept_receipt_with_a_picture_verifies(cli, name, device):
    path = KEPT / f"{name}.json"
    done = cli("verify", "-m", *MODELS[name], "--image", KEPT / "picture.png", path, "--device", device)
    assert done.stdout.endswith(f" {len(json.loads(path.read_text())['output'])} output tokens\n")
