"""What release 0.2.0 stored: its new families as folders and converted, and its receipts and replies."""

import hashlib
import json
import re

import numpy as np
import pytest
import samebits
from kept_files import FOLDER, Z_IMAGE_FLAGS, write_outlined_folder
from PIL import Image
from project import ROOT

KEPT = FOLDER / "0.2"
EXPECTED = json.loads((KEPT / "expected.json").read_text())
LLAMA, PICTURE = FOLDER / "llama-q8_2f.gguf", FOLDER / "vision/picture.png"
TEXT = "an ant and a bee ran to the sea"
DEVICES = ["scalar", "cpu"]


def files_of(name, scratch):
    """Gives a model and its mmproj file, if it has one."""
    path = KEPT / name
    if path.suffix == ".json":
        return write_outlined_folder(path, scratch / "folder"), None
    tower = path.with_suffix(".mmproj.gguf")
    return path, tower if tower.exists() else None


def reply_of(model, pictures):
    parts = [*({"type": "image", "image": str(path)} for path in pictures), {"type": "text", "text": TEXT}]
    return model.chat(
        [{"role": "user", "content": parts}], max_tokens=6, seed=1, ignore_eos=True, receipt=True
    )


def results_of(model):
    if model.kind == "embedding":
        numbers = model.embed(TEXT)
    elif model.kind == "reranking":
        numbers = model.rerank("an ant?", [TEXT, "a bee"])
    else:
        segments = model.segments(np.float32(np.arange(12000) ** 2 // 7 % 4096 - 2048) / 8192)
        numbers = [number for each in segments for number in (*each.tokens, *each.logprobs)]
    assert len(numbers) > 1
    return {"model": model.hash, "results": hashlib.sha256(np.array(numbers, np.float32)).hexdigest()}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", EXPECTED)
def test_a_kept_model_has_its_hash_and_its_results(tmp_path, name, device):
    """A receipt holds both, and making it again adds the tokenizer, the model's sampling and its MTP head."""
    path, tower = files_of(name, tmp_path)
    with samebits.load(path, device=device, mmproj=tower, threads=1) as model:
        if model.kind != "text":
            assert results_of(model) == EXPECTED[name]
            return
        receipt = EXPECTED[name]
        pictures = [PICTURE] * ("vision" in receipt)
        model.verify(receipt, pictures)
        again = reply_of(model, pictures).receipt
        assert all(again[field] == receipt[field] for field in ("prompt", "output", "logits_hash"))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "count"), [("receipts.jsonl", 8), ("batch.jsonl", 4), ("replies.jsonl", 26), ("streams.txt", 7)]
)
def test_kept_receipts_and_replies_verify(cli, name, count, device):
    verdict = json.loads(cli("verify", "-m", LLAMA, KEPT / name, "--json", "--device", device).stdout)
    assert verdict["passed"] == count


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["adapter.json", "adapter.gguf"])
def test_kept_receipts_with_an_adapter_verify(cli, tmp_path, name, device):
    lora, _ = files_of(name, tmp_path)
    done = cli("verify", "-m", LLAMA, "--lora", lora, KEPT / "adapted.jsonl", "--json", "--device", device)
    assert json.loads(done.stdout)["passed"] == 2


@pytest.mark.parametrize("device", DEVICES)
def test_a_kept_picture_with_adapters_is_drawn_again(cli, tmp_path, device):
    loras, _ = files_of("z-image-adapters.json", tmp_path)
    flags = ["--lora", loras / "diffusers.safetensors", "--lora-scaled", f"{loras}/kohya.safetensors:0.5"]
    flags += ["-p", TEXT, "-W", 32, "-H", 32, "-s", 1, "--steps", 2, "--device", device]
    cli("image", *Z_IMAGE_FLAGS, *flags, "-o", tmp_path / "again.png")
    with Image.open(KEPT / "adapted.png") as kept, Image.open(tmp_path / "again.png") as again:
        assert again.tobytes() == kept.tobytes()
        hashes = [re.findall(r"LoRA \d hash: \w+", each.text["parameters"]) for each in (kept, again)]
    assert hashes[0] == hashes[1] and len(hashes[0]) == 2


def test_every_kept_model_is_checked():
    models = {str(path.relative_to(KEPT)) for path in KEPT.glob("*/*") if ".mmproj" not in path.suffixes}
    assert models == EXPECTED.keys()


def test_each_version_of_receipts_is_kept_and_the_docs_name_the_newest(fails):
    texts = "".join(path.read_text() for path in FOLDER.rglob("*.json*"))
    versions = {int(version) for version in re.findall(r'"version": ?(\d+)', texts)}
    newest = max(versions)
    assert versions == set(range(1, newest + 1))
    newer = json.loads((FOLDER / "receipts/sampling.json").read_text()) | {"version": newest + 1}
    assert f"version {newest + 1}" in fails("verify", "-m", LLAMA, "-", input=json.dumps(newer))
    assert (
        f"| `version`, `numerics` | {newest}, 1 |" in (ROOT / "docs/reference/compatibility.md").read_text()
    )
