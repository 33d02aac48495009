"""The vision towers of Qwen and Gemma, with random weights: against transformers, and under any schedule."""

import base64
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import samebits
import serving
import towers
from mmproj_files import check_converted_tower
from picture_files import picture
from project import ROOT, WITH_SUPPORT

GREEDY = {"temperature": 0, "max_tokens": 6, "seed": 0, "receipt": True, "ignore_eos": True}
FILES = [(name, False) for name in towers.MODELS]
FILES += [(name, True) for name, entry in towers.MODELS.items() if entry.is_converted]

# Between them these have deepstack, recurrent layers, an indexer, and pictures that are seen whole.
SCHEDULED = ["qwen3-vl", "qwen4", "gemma3"]


def about(made, *names, question=towers.QUESTION):
    parts = [{"type": "image", "image": str(made / f"{name}.png")} for name in names]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": question}]}]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The output of run_towers.py."""
    folder = tmp_path_factory.mktemp("towers")
    for seed, (name, size) in enumerate(towers.SIZES.items()):
        picture(*size, seed).save(folder / f"{name}.png")
    command = [Path(sys.prefix) / "transformers/bin/python", ROOT / "tests/references/run_towers.py", folder]
    subprocess.run(command, check=True, env=WITH_SUPPORT)
    return folder


@pytest.mark.parametrize(("name", "is_converted"), FILES)
def test_it_is_closer_to_transformers_than_bfloat16_is(made, name, is_converted):
    files = (made / f"{name}.gguf", made / f"{name}.mmproj") if is_converted else (made / name, None)
    with samebits.load(files[0], mmproj=files[1], threads=1) as model:
        for index, names in enumerate(towers.CASES):
            theirs = np.load(made / f"{name}.{index}.npz")
            ours = model.chat(about(made, *names), max_tokens=1, prompt_logprobs=True)
            assert ours.prompt_tokens == theirs["tokens"].tolist()
            errors = [
                np.abs(scores - theirs["float32"]) for scores in (ours.prompt_logprobs, theirs["bfloat16"])
            ]
            assert errors[0].mean() < errors[1].mean()


@pytest.mark.parametrize("name", [name for name, is_converted in FILES if is_converted])
def test_convert_writes_the_tower_that_llama_cpps_converter_does(cli, made, name, tmp_path):
    check_converted_tower(cli, made / name, made / f"{name}.mmproj", tmp_path / "mmproj.gguf")


@pytest.mark.parametrize("name", SCHEDULED)
def test_the_bits_depend_on_no_device_batch_or_draft(cli, made, name, tmp_path):
    pictures = ["--image", made / "tall.png", "--image", made / "sliver.png"]

    def receipt(*flags):
        question = ["-p", "is is is is is is", "--logit-bias=272+30", "--temp", 0, "-n", 6, "--seed", 0]
        cli("chat", "-m", made / name, *pictures, *question, "--receipt", tmp_path / "r", *flags)
        return json.loads((tmp_path / "r").read_text())

    first = receipt("--draft", 0)
    for flags in ["--device", "scalar"], ["-b", 1, "-t", 1], ["-b", 37, "-t", 3], ["--draft", 3]:
        assert receipt(*flags) == first
    assert receipt("--device", "cpu,scalar", "--split", "1,1") == first
    cli("verify", "-m", made / name, *pictures, "-b", 5, tmp_path / "r")


@pytest.mark.parametrize("name", SCHEDULED)
def test_the_bits_depend_on_no_cache_or_neighbour(made, name):
    """The prompts part inside a picture's page, after it, and not at all. The small cache evicts."""
    chats = [
        about(made, *names) for names in (["wide"], ["wide", "tall"], ["tall"] * 5, [], ["tall", "wide"])
    ]
    chats += [about(made, "wide", question="?"), chats[2]]
    with samebits.load(made / name, threads=1) as model:
        cold = [model.chat(chat, cache_prompt=False, **GREEDY).receipt for chat in chats]
        assert len({receipt["logits_hash"] for receipt in cold}) == len(chats) - 1
        for _ in range(2):
            assert [model.chat(chat, **GREEDY).receipt for chat in chats] == cold
    for options in {"batch_rows": 50}, {"context": 1024, "cache_tokens": 1024}:
        with samebits.load(made / name, threads=1, sequences=8, **options) as model:
            assert [reply.receipt for reply in model.chat(chats, **GREEDY)] == cold


@pytest.mark.parametrize("name", SCHEDULED)
def test_a_text_has_the_same_bits_without_the_tower(made, name, tmp_path):
    blind = shutil.copytree(made / name, tmp_path / name, ignore=shutil.ignore_patterns("preprocessor*"))
    receipts = []
    for folder in made / name, blind:
        with samebits.load(folder, threads=1) as model:
            if folder != blind:
                model.chat(about(made, "tall"), max_tokens=1)
            receipts.append(model.chat(about(made), **GREEDY).receipt)
    assert receipts[0] == receipts[1]


@pytest.mark.parametrize("name", ["qwen3.5", "gemma4"])
def test_a_second_turn_does_not_run_the_tower(made, name):
    url = "data:image/png;base64," + base64.b64encode((made / "wide.png").read_bytes()).decode()
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    with serving.Server("-m", made / name, "-b", 20, "-t", 1) as server:
        for _ in range(2):
            answer = server.call("/v1/chat/completions", {"messages": messages, "max_tokens": 2, "n": 2})
            messages += [answer["choices"][0]["message"], {"role": "user", "content": "And then?"}]
            assert server.metric("picture_tiles_total") == 1
        assert answer["usage"]["prompt_tokens_details"]["cached_tokens"] >= 64


@pytest.mark.parametrize("drafter", ["its MTP head", "another model"])
def test_drafts_after_a_picture_change_no_bit(cli, made, drafter, tmp_path):
    flags = [
        "-m",
        made / "qwen3.5",
        "--image",
        made / "tall.png",
        "-p",
        "?",
        "--temp",
        0,
        "-n",
        30,
        "--seed",
        0,
    ]
    flags += ["--ignore-eos", *(f"--logit-bias={token}+90" for token in (70, 71, 72))]
    cli("chat", *flags, "--draft", 0, "--receipt", tmp_path / "plain")
    flags += ["-md", made / "qwen3.5.gguf"] if drafter == "another model" else []
    # With --dump, no clock decides what is drafted.
    dump = cli("chat", *flags, "--draft", 3, "--dump", "--receipt", tmp_path / "drafted").stderr
    scored = [int(rows) for rows in re.findall(r" output +(\d+)x", dump)]
    assert len(scored) < 30 < sum(scored), "some drafts are accepted, and some are not"
    assert (tmp_path / "drafted").read_text() == (tmp_path / "plain").read_text()


def test_options_bound_a_pictures_tokens(cli, made, tmp_path):
    def reply(name, **bounds):
        with samebits.load(
            made / f"{name}.gguf", mmproj=made / f"{name}.mmproj", threads=1, **bounds
        ) as model:
            receipt = model.chat(about(made, "wide"), **GREEDY).receipt
            return receipt["prompt"].count(receipt["vision"]["token"]), receipt

    assert reply("qwen3-vl", image_min_tokens=200)[0] == 19 * 11
    assert reply("gemma4", image_max_tokens=70)[0] == 10 * 6
    assert reply("gemma3", image_max_tokens=7) == reply("gemma3")
    with pytest.raises(samebits.ArgumentError, match="at most --image-max-tokens"):
        reply("qwen3-vl", image_min_tokens=9, image_max_tokens=8)
    count, receipt = reply("qwen3-vl", image_max_tokens=20)
    assert count == 5 * 3
    (tmp_path / "r").write_text(json.dumps(receipt))
    flags = ["-m", made / "qwen3-vl.gguf", "--mmproj", made / "qwen3-vl.mmproj", "--image", made / "wide.png"]
    cli("verify", *flags, "--image-max-tokens", 20, tmp_path / "r")
    cli("verify", *flags, tmp_path / "r", status=1)


def test_what_does_not_fit_is_refused_by_name(fails, made, tmp_path):
    def refusal(model, *flags):
        return fails("chat", "-m", model, "-p", "?", "--image", made / "wide.png", *flags)

    assert "gemma3 does not go with this qwen3vl" in refusal(
        made / "qwen3-vl.gguf", "--mmproj", made / "gemma3.mmproj"
    )
    changes = {
        "gemma3": ({"do_pan_and_scan": True}, "unsupported do_pan_and_scan true"),
        "qwen3.5": ({"merge_size": 1}, "merge_size of 1 is not the tower's 2"),
        "gemma4-unified": ({"max_soft_tokens": 10**5}, "image_max_pixels"),
    }
    for name, (change, cause) in changes.items():
        path = shutil.copytree(made / name, tmp_path / name) / "preprocessor_config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
        assert cause in refusal(path.parent)
