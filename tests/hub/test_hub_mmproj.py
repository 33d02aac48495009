"""An hf: model in GGUF comes with the vision tower that lies beside it."""

import base64
import json

import pytest
import samebits
from hub_fixtures import MODEL
from kept_files import FOLDER
from model_files import small
from serving import Server

KEPT = FOLDER / "vision"
PICTURE = KEPT / "picture.png"
RECEIPT = json.loads((KEPT / "files.json").read_text())
ASKING = ["chat", "-m", MODEL, "-p", "What?", "-n", 4, "--temp", 0]


@pytest.fixture
def hub(hub):
    hub.files = {name: (KEPT / name).read_bytes() for name in ("model.gguf", "mmproj.gguf")}
    return hub


def test_chat_fetches_it_for_a_picture(cli, fails, hub, tmp_path):
    cli(*ASKING)
    assert "--mmproj" in fails(*ASKING, "--image", PICTURE, "--no-mmproj")
    assert hub.downloads() == ["model.gguf"]
    cli(*ASKING, "--image", PICTURE, "--receipt", tmp_path / "receipt.json")
    assert json.loads((tmp_path / "receipt.json").read_text())["vision"] == RECEIPT["vision"]
    hub.requests.clear()
    cli("verify", "-m", MODEL, "--image", PICTURE, KEPT / "files.json")
    assert not hub.requests


def test_the_server_and_python_take_it(hub):
    with samebits.load(MODEL, mmproj=False) as model, pytest.raises(samebits.Error, match="mmproj"):
        model.chat("What?", images=[PICTURE])
    assert hub.downloads() == ["model.gguf"]
    with samebits.load(MODEL) as model:
        model.verify(RECEIPT, images=[PICTURE])
    message = {
        "role": "user",
        "content": "What?",
        "images": [base64.b64encode(PICTURE.read_bytes()).decode()],
    }
    with Server("-m", KEPT / "model.gguf", "-m", MODEL) as server:
        options = {"num_predict": 1, "receipt": True}
        name = server.call("/v1/models")["data"][1]["id"]
        body = {"model": name, "messages": [message], "options": options}
        assert (
            json.loads(server.request("/api/chat", body | {"stream": False}).data)["receipt"]["vision"]
            == RECEIPT["vision"]
        )


def test_messages_call_a_model_what_the_user_did(cli, fails, hub):
    hub.files = {"m-Q8_0.gguf": hub.files["model.gguf"], "mmproj.gguf": hub.files["mmproj.gguf"][:-100]}
    for name, stem in ((f"{MODEL}:q8_0", MODEL), (f"{MODEL}@main/m-Q8_0.gguf", f"{MODEL}@main")):
        assert fails("transcribe", "-m", name, "a.wav").startswith(f"samebits: {name} is a text model;")
        message = fails("chat", "-m", name, "-p", "What?", "--image", PICTURE)
        assert message.startswith(f"samebits: {stem}/mmproj.gguf") and "snapshots" not in message
    path = cli("download", "-m", MODEL).stdout.strip()
    assert fails("transcribe", "-m", path, "a.wav").startswith(f"samebits: {path} is a text model;")


def test_the_server_tells_no_path_of_the_cache(hub, tmp_path):
    hub.files = {"model.gguf": small().write_gguf(tmp_path / "model.gguf").read_bytes()}
    with Server("-m", MODEL) as server:
        refusal = server.refusal(400, "/v1/completions", {"prompt": "a"})
        assert all(
            f"{MODEL}: " in text and "snapshots" not in text for text in (refusal["message"], server.log())
        )


def test_a_cached_model_runs_where_it_cannot_be_fetched(cli, fails, hub):
    cli("download", "-m", MODEL, "--no-mmproj")
    assert cli("download", "-m", MODEL, "--no-update", env={"HF_HUB_OFFLINE": 1}).stderr == ""
    hub.outage = 403
    assert "Without mmproj.gguf" in cli("download", "-m", MODEL, "--no-update").stderr
    hub.outage, hub.damage = None, lambda data: data[:-1] + b"!"
    assert "mmproj.gguf" in fails("download", "-m", MODEL)


@pytest.mark.parametrize(
    ("model", "names"),
    [
        ("m-Q8_0.gguf", ["mmproj-F16.gguf", "mmproj-BF16.gguf", "mmproj-F32.gguf", "other/mmproj-F16.gguf"]),
        ("m.Q8_0.gguf", ["m.mmproj-f16.gguf", "m.mmproj-Q8_0.gguf"]),
        ("m-4b-Q8_0.gguf", ["mmproj-m-4b-Q8_0.gguf", "mmproj-m-2b-f16.gguf"]),
        ("big/m.gguf", ["big/mmproj-Q8_0.gguf", "mmproj-f16.gguf"]),
    ],
)
def test_the_first_of_these_is_chosen(cli, hub, model, names):
    hub.files = {name: name.encode() for name in [model, *reversed(names)]}
    cli("download", "-m", f"{MODEL}/{model}")
    assert hub.downloads() == [model, names[0]]
