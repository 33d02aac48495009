"""Pictures as input, with a small random SmolVLM: against transformers, and through every interface."""

import base64
import hashlib
import io
import json
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import browsing
import gguf
import numpy as np
import pytest
import samebits
import serving
from mmproj_files import check_converted_tower
from picture_files import picture, saved, varieties
from PIL import Image, ImageOps
from project import ROOT
from real_models import download

SIZES = {"wide": (200, 90), "tall": (31, 77), "square": (48, 48), "sliver": (700, 3), "other": (200, 90)}
CASES = [["wide"], ["tall", "square"], ["sliver"]]
QUESTION = "What is it?"
GREEDY = {"temperature": 0, "max_tokens": 4, "seed": 0, "receipt": True}


def asking(*parts):
    return [{"role": "user", "content": [*parts, {"type": "text", "text": QUESTION}]}]


def about(made, *names):
    return asking(*({"type": "image", "image": str(made / f"{name}.png")} for name in names))


def encoded(made, name):
    return base64.b64encode((made / f"{name}.png").read_bytes()).decode()


def url_part(url):
    return {"type": "image_url", "image_url": {"url": url}}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The output of run_smolvlm.py."""
    folder = tmp_path_factory.mktemp("vision")
    for seed, (name, size) in enumerate(SIZES.items()):
        picture(*size, seed).save(folder / f"{name}.png")
    (folder / "cases.json").write_text(json.dumps([about(folder, *names) for names in CASES]))
    source = download("HuggingFaceTB/SmolVLM-256M-Instruct", weights=False)
    python = Path(sys.prefix) / "transformers/bin/python"
    subprocess.run([python, ROOT / "tests/references/run_smolvlm.py", folder, source], check=True)
    return folder


@pytest.fixture(scope="module")
def model(made):
    with samebits.load(made / "model", threads=1) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def server(made):
    with serving.Server("-m", made / "model") as started:
        yield started


@pytest.fixture(scope="module")
def reply(made, model):
    return model.chat(about(made, "wide"), **GREEDY)


@pytest.fixture
def chat(cli, made, tmp_path):
    def run(*flags, model=made / "model"):
        path = tmp_path / "receipt.json"
        cli("chat", "-m", model, "-p", QUESTION, "--temp", 0, "-n", 4, "--receipt", path, *flags)
        return json.loads(path.read_text())

    return run


@pytest.mark.parametrize("files", [("model", None), ("model.gguf", "mmproj.gguf")])
def test_it_is_closer_to_transformers_than_bfloat16_is(made, files):
    with samebits.load(made / files[0], mmproj=files[1] and made / files[1], threads=1) as model:
        for index, names in enumerate(CASES):
            theirs = np.load(made / f"{index}.npz")
            ours = model.chat(about(made, *names), max_tokens=1, prompt_logprobs=True)
            assert ours.prompt_tokens == theirs["tokens"].tolist()
            errors = [
                np.abs(scores - theirs["float32"]).mean()
                for scores in (ours.prompt_logprobs, theirs["bfloat16"])
            ]
            assert errors[0] < errors[1] / 2


def test_files_decode_as_in_pillow(model):
    files = varieties()
    for name, data in files.items():
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
        if name == "16 bits":
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        colours, alpha = np.split(np.asarray(image.convert("RGBA")) / 255, [3], axis=2)
        pixels = np.rint(255 * (colours * alpha + 1 - alpha)).astype(np.uint8)
        expected = hashlib.sha256(struct.pack("<II", *image.size) + pixels.tobytes()).hexdigest()
        forms = [data, Image.open(io.BytesIO(data)), np.asfortranarray(pixels)]
        receipt = model.chat("?", images=forms, max_tokens=1, receipt=True).receipt
        assert receipt["vision"]["pictures"] == [expected] * 3, name


def test_bad_pictures_are_refused_by_name(fails, made, tmp_path):
    image = picture(64, 64)
    png = saved(image, "PNG")
    header = b"IHDR" + struct.pack(">II", 30000, 30000) + png[24:29]
    files = {
        "30000 x 30000 pixels": png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:],
        "PNG picture cannot be read": png[:-100],
        "JPEG picture cannot be read": saved(image, "JPEG")[:-100],
        "WebP picture cannot be read": saved(image, "WEBP")[:-100],
        "format is GIF": saved(image, "GIF"),
        "no JPEG, PNG or WebP": b"words",
        "is empty": b"",
    }
    for cause, data in files.items():
        (path := tmp_path / "bad").write_bytes(data)
        line = fails("chat", "-m", made / "model", "-p", "?", "--image", path)
        assert cause in line and str(path) in line


def test_the_bits_depend_on_no_device_or_batch(chat, made, reply):
    for flags in [], ["--device", "scalar"], ["-b", 1], ["-b", 7, "-t", 3], ["--draft", 3], ["--dump"]:
        assert chat("--image", made / "wide.png", *flags) == reply.receipt


def test_pictures_share_no_cache_but_their_own(made):
    """The last two differ in one pixel, and all have the same tokens."""
    nearly = np.array(Image.open(made / "wide.png"))
    nearly[-1, -1] ^= 255
    pictures = [made / "other.png", made / "wide.png", nearly]
    pairs = [
        asking(*({"type": "image", "image": each} for each in (a, b))) for a in pictures for b in pictures
    ]
    with samebits.load(made / "model", threads=1, batch_rows=50) as model:
        cold = [model.chat(pair, cache_prompt=False, **GREEDY).receipt for pair in pairs]
        assert len({receipt["logits_hash"] for receipt in cold}) == len(pairs)
        assert [reply.receipt for reply in model.chat(pairs, **GREEDY)] == cold
        assert [model.chat(pair, **GREEDY).receipt for pair in pairs] == cold
    with samebits.load(made / "model", threads=1, sequences=8, context=256, cache_tokens=512) as model:
        long = GREEDY | {"max_tokens": 70, "ignore_eos": True}
        crowded = model.chat(pairs[:4], **long)
        assert [each.receipt for each in crowded] == [model.chat(pair, **long).receipt for pair in pairs[:4]]


def test_a_second_turn_does_not_run_the_tower(made, server):
    messages = asking(url_part("data:image/png;base64," + encoded(made, "tall")))
    tiles = [server.metric("picture_tiles_total")]
    for _ in range(2):
        answer = server.call("/v1/chat/completions", {"messages": messages, "max_tokens": 2, "n": 2})
        messages += [answer["choices"][0]["message"], {"role": "user", "content": "And then?"}]
        tiles.append(server.metric("picture_tiles_total"))
    server.call("/v1/chat/completions", {"messages": messages, "max_tokens": 1, "cache_salt": "stranger"})
    assert np.diff([*tiles, server.metric("picture_tiles_total")]).tolist() == [2 * 3 + 1, 0, 2 * 3 + 1]


def test_receipts_need_their_pictures_and_their_tower(cli, chat, made, model, reply, tmp_path):
    def verify(receipts, *flags, status):
        (path := tmp_path / "claims.json").write_text(json.dumps(receipts))
        done = cli("verify", "-m", made / "model", path, *flags, status=status)
        return done.stdout + done.stderr

    right, wrong = ["--image", made / "wide.png"], ["--image", made / "other.png"]
    plain = chat()
    assert plain["version"] < 4 and "vision" not in plain
    verify([reply.receipt, plain, reply.receipt], *wrong, *right, status=0)
    model.verify(reply.receipt, [Image.open(made / "wide.png")])
    assert "picture 1 is not among" in verify(reply.receipt, *wrong, status=1)
    assert "another vision tower" in verify(reply.receipt, *right, "--mmproj", made / "mmproj.gguf", status=1)
    swapped = reply.receipt | {"vision": chat(*wrong)["vision"]}
    assert "another hash" in verify(swapped, *wrong, status=1)
    blind = model.complete(reply.prompt_tokens, **GREEDY).receipt
    forged = reply.receipt | {name: blind[name] for name in ("output", "token_hashes", "logits_hash")}
    assert "another hash" in verify([forged, forged], *right, status=1)
    assert "the pictures take" in verify(reply.receipt | {"prompt": plain["prompt"]}, *right, status=1)


def test_every_protocol_gives_the_same_reply(made, server, reply):
    data = encoded(made, "wide")
    url = "data:image/png;base64," + data
    usual = {"model": "model", "temperature": 0, "max_tokens": 4}
    answer = server.call("/v1/chat/completions", usual | {"messages": asking(url_part(url)), "receipt": True})
    assert answer["receipt"]["logits_hash"] == reply.receipt["logits_hash"]

    block = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    assert server.call("/v1/messages", usual | {"messages": asking(block)})["content"][0]["text"] == reply
    counted = server.call("/v1/messages/count_tokens", {"model": "model", "messages": asking(block)})
    assert counted["input_tokens"] == len(reply.prompt_tokens)

    items = asking({"type": "input_image", "image_url": url, "detail": "auto"})
    first = server.client().responses.create(model="model", input=items, temperature=0, max_output_tokens=4)
    assert first.output_text == reply
    second = server.client().responses.create(
        model="model", input="More", previous_response_id=first.id, max_output_tokens=1
    )
    assert second.usage.input_tokens > len(reply.prompt_tokens)

    usual = {"stream": False, "options": {"temperature": 0, "num_predict": 4}}
    message = {"role": "user", "content": QUESTION, "images": [data]}
    assert server.call("/api/chat", usual | {"messages": [message]})["message"]["content"] == reply
    assert server.call("/api/generate", usual | {"prompt": QUESTION, "images": [data]})["response"] == reply
    assert "vision" in server.call("/api/show", {"model": "model"})["capabilities"]


def test_the_server_takes_only_data(made, server):
    urls = {
        f"http://127.0.0.1:{server.port}/": "fetches nothing",
        f"file://{made}/wide.png": "fetches nothing",
        str(made / "wide.png"): "fetches nothing",
        "data:image/png;base64,*": "not base64",
        "data:image/png;base64," + encoded(made, "wide")[:400]: "cut short",
    }
    for url, cause in urls.items():
        assert (
            cause
            in server.refusal(400, "/v1/chat/completions", {"messages": asking(url_part(url))})["message"]
        )


def test_a_message_cannot_spell_a_picture(made, model, reply):
    token = reply.receipt["vision"]["token"]
    spelled = model.chat_prompt("<image>", images=[made / "wide.png"])
    assert spelled.count(token) == reply.prompt_tokens.count(token)
    with pytest.raises(samebits.ArgumentError, match="data: URL"):
        model.chat(asking(url_part(str(made / "wide.png"))))


def test_the_page_attaches_a_picture(made, server, reply):
    with browsing.chromium() as browser, browsing.visit(browser, server.port) as page:
        browsing.configure(page, temperature=0, max_tokens=4)
        with page.expect_file_chooser() as opened:
            browsing.press(page, "Attach")
        opened.value.set_files(made / "wide.png")
        browsing.expect(page.get_by_alt_text("wide.png")).to_be_visible()
        browsing.say(page, QUESTION)
        browsing.expect(browsing.last_turn(page)).to_contain_text(reply.strip())


def test_without_a_supported_tower_only_pictures_are_refused(chat, fails, made, tmp_path):
    def refusal(model, *flags):
        return fails("chat", "-m", model, "-p", "?", "--image", made / "wide.png", *flags)

    writer = gguf.GGUFWriter(unknown := tmp_path / "mmproj.gguf", "clip")
    writer.add_string("clip.projector_type", "pixtral")
    writer.add_tensor("v.post_ln.weight", np.ones(32, np.float32))
    (
        writer.write_header_to_file(),
        writer.write_kv_data_to_file(),
        writer.write_tensors_to_file(),
        writer.close(),
    )
    file = made / "model.gguf"
    assert chat("--mmproj", unknown, model=file) == chat(model=file)
    assert "'pixtral' is not supported" in refusal(file, "--mmproj", unknown)
    assert "--mmproj" in refusal(file)
    assert "is no mmproj file" in refusal(file, "--mmproj", file)

    folder = shutil.copytree(made / "model", tmp_path / "model")
    (folder / "preprocessor_config.json").write_text('{"resample": 3}')
    assert chat(model=folder) == chat()
    assert "unsupported resample 3" in refusal(folder)


def test_convert_writes_the_tower_that_llama_cpps_converter_does(cli, made, tmp_path):
    check_converted_tower(cli, made / "model", made / "mmproj.gguf", tmp_path / "mmproj.gguf")


def test_what_cannot_become_a_tower_is_refused(fails, made, tmp_path):
    flags = ["--mmproj", "-o", tmp_path / "mmproj.gguf"]
    assert "supported: f16, bf16, q8_0" in fails("convert", made / "model", "--type", "q4_0", *flags)
    assert "holds no vision tower" in fails("convert", made / "model.gguf", *flags)
    assert not list(tmp_path.iterdir())
