"""Choosing among LoRA adapters, with the same bits from the command line, the server and Python."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import samebits
from byte_models import small_llama, write_byte_model
from mock_hub import REPOSITORY, MockHub
from model_files import read_gguf
from safetensors.numpy import save_file
from serving import Server

PROMPT = "Once upon a time, and long before the harbour had a light, the boats"
MODULES = {"self_attn.q_proj": "attn_q", "self_attn.v_proj": "attn_v", "mlp.down_proj": "ffn_down"}
FIRST = "base_model.model.model.layers.0.self_attn.q_proj"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_byte_model(tmp_path_factory.mktemp("loras") / "model.gguf", small_llama())


def write_adapter(model, folder, rank, change=dict, **config):
    random, stored, tensors = np.random.default_rng(rank), {}, read_gguf(model)[1]
    for module, name in MODULES.items():
        columns, rows = tensors[f"blk.0.{name}.weight"].shape
        for part, shape in {"A": (rank, columns), "B": (rows, rank)}.items():
            values = random.standard_normal(shape, np.float32) / 5
            stored[f"base_model.model.model.layers.0.{module}.lora_{part}.weight"] = values
    folder.mkdir()
    save_file(change(stored), folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "lora_alpha": 8} | config))
    return folder


@pytest.fixture(scope="module")
def adapters(model):
    return [write_adapter(model, model.with_name(name), rank) for name, rank in (("law", 4), ("sea", 40))]


@pytest.fixture(scope="module")
def receipt_of(cli, model):
    def run(*flags):
        path = model.with_name("receipt.json")
        cli("run", "-m", model, "-p", PROMPT, "-n", 12, "--temp", 0, "-t", 1, "--receipt", path, *flags)
        return json.loads(path.read_text())

    return run


def ask(server, **fields):
    body = {"prompt": PROMPT, "max_tokens": 12, "temperature": 0, "receipt": True} | fields
    reply = server.call("/v1/completions", body)
    return reply["receipt"]["token_hashes"], reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_a_request_has_the_bits_of_its_own_adapters_whatever_runs_beside_it(model, adapters, receipt_of):
    law, sea = adapters
    cases = [
        ({"model": "model"}, []),
        ({"model": "law"}, ["--lora", law]),
        ({"model": "sea"}, ["--lora", sea]),
        ({"lora": [{"id": 1, "scale": 0.3}]}, ["--lora-scaled", f"{sea}:0.3"]),
        (
            {"lora": [{"id": 0, "scale": -1}, {"id": 1, "scale": 1}]},
            ["--lora", sea, "--lora-scaled", f"{law}:-1"],
        ),
    ]
    expected = [receipt_of(*flags)["token_hashes"] for _, flags in cases]
    assert len(set(map(str, expected))) == len(cases)
    flags = ["-m", model, "--alias", "model", "--lora-modules", f"law={law}", "--lora-modules", f"sea={sea}"]
    with Server(*flags) as server, ThreadPoolExecutor(10) as pool:
        assert [ask(server, **fields) for fields, _ in cases] == [(each, 0) for each in expected]
        replies = list(pool.map(lambda case: ask(server, **case[0]), cases * 2))
        assert [hashes for hashes, _ in replies] == expected * 2 and all(cached for _, cached in replies)
        assert [each["id"] for each in server.call("/v1/models")["data"]] == ["model", "law", "sea"]
        server.refusal(404, "/v1/completions", {"prompt": "a", "model": "lwa"})
        for lora in ([{"id": 2, "scale": 1}], [{"id": 0, "scale": 1e9}], [{"id": 0, "sacle": 1}], "law"):
            assert server.refusal(400, "/v1/completions", {"prompt": "a", "lora": lora})["param"] == "lora"


def test_a_reply_names_the_adapter_that_its_request_picked(model, adapters, tmp_path):
    (tmp_path / "chat.jinja").write_text("{{ messages[0].content }}")
    chat = {"messages": [{"role": "user", "content": "a"}], "max_tokens": 1}
    routes = {
        "/v1/completions": {"prompt": "a", "max_tokens": 1},
        "/v1/chat/completions": chat,
        "/v1/messages": chat,
        "/v1/responses": {"input": "a", "max_output_tokens": 16},
        "/completion": {"prompt": "a", "n_predict": 1},
        "/api/generate": {"prompt": "a", "stream": False, "options": {"num_predict": 1}},
    }
    flags = ["--alias", "model", "--lora-modules", f"law={adapters[0]}"]
    with Server("-m", model, "--chat-template-file", tmp_path / "chat.jinja", *flags) as server:
        for path, body in routes.items():
            for name in ("law", "model"):
                assert server.call(path, body | {"model": name})["model"] == name, path


@pytest.mark.parametrize("waits", [False, True])
def test_llama_servers_defaults(model, adapters, receipt_of, waits):
    flags = ["--lora-scaled", f"{adapters[0]}:0.5"]
    with Server("-m", model, *flags, *["--lora-init-without-apply"] * waits) as server:
        assert [(each["id"], each["scale"]) for each in server.call("/lora-adapters")] == [
            (0, 0 if waits else 0.5)
        ]
        assert ask(server)[0] == receipt_of(*[] if waits else flags)["token_hashes"]
        assert ask(server, lora=[{"id": 0, "scale": 0}])[0] == receipt_of()["token_hashes"]


def test_a_receipt_names_its_adapters(cli, fails, model, adapters, receipt_of):
    law, sea = adapters
    receipt = receipt_of("--lora-scaled", f"{law}:0.5,{sea}:0")
    assert receipt["version"] == 5 and [each["scale"] for each in receipt["loras"]] == [0.5]
    assert receipt_of("--lora-scaled", f"{law}:0") == receipt_of()
    verify, text = ["verify", "-m", model, "-"], json.dumps(receipt)
    cli(*verify, "--lora", sea, "--lora", law, "--device", "scalar", input=text)
    cli(*verify, "--lora", law, input=json.dumps(receipt_of()))
    assert receipt["loras"][0]["hash"] in fails(*verify, "--lora", sea, input=text)
    receipt["loras"][0]["scale"] = 0.25
    fails(*verify, "--lora", law, input=json.dumps(receipt))


def test_python_chooses_for_each_call(model, adapters, receipt_of):
    law, sea = adapters
    with samebits.load(model, lora={law: 0.5, sea: 0}, threads=1) as loaded:
        for scales, flags in ((None, ["--lora-scaled", f"{law}:0.5"]), ([0, 1], ["--lora", sea])):
            receipt = loaded.complete(
                PROMPT, max_tokens=12, temperature=0, receipt=True, lora_scales=scales
            ).receipt
            assert receipt["token_hashes"] == receipt_of(*flags)["token_hashes"]
            loaded.verify(receipt)
        with pytest.raises(samebits.Error, match="2"):
            loaded.generate(PROMPT, lora_scales=[1])


def test_an_adapter_comes_from_the_hub(cli, model, adapters, tmp_path):
    flags = ["logits", "-m", model, "--tokens", "1,2", "--lora"]
    hub = MockHub()
    try:
        hub.publish(adapters[0])
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": 0, "no_proxy": "127.0.0.1"}
        assert cli(*flags, f"hf:{REPOSITORY}", env=env).stdout == cli(*flags, adapters[0]).stdout
    finally:
        hub.stop()


def renamed(old, new):
    return {"change": lambda stored: {name.replace(old, new): values for name, values in stored.items()}}


def with_tensor(name, *shape):
    return {"change": lambda stored: stored | {name: np.ones(shape, np.float32)}}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"init_lora_weights": "pissa"}, "pissa"),
        ({"alpha_pattern": {"q_.*": 2}}, "alpha_pattern"),
        (renamed("layers.0", "layers.9"), "check the base model"),
        (renamed("q_proj.lora_B", "k_proj.lora_B"), "other half"),
        (with_tensor(f"{FIRST}.lora_A.weight", 4, 3), "is for another model"),
        ({"change": lambda stored: {name: values * np.nan for name, values in stored.items()}}, "NaN"),
        (with_tensor("base_model.model.lm_head.weight", 2, 2), "merge"),
    ],
)
def test_what_would_be_misread_is_refused(fails, model, tmp_path, options, words):
    adapter = write_adapter(model, tmp_path / "adapter", 4, **options)
    assert words in fails("logits", "-m", model, "--tokens", 1, "--lora", adapter)


def test_mistakes_are_named(fails, model, adapters):
    law, flags = adapters[0], ["logits", "-m", model, "--tokens", 1]
    assert "pass the folder" in fails(*flags, "--lora", law / "adapter_model.safetensors")
    assert "no LoRA adapter" in fails(*flags, "--lora", model)
    assert "give it once" in fails(*flags, "--lora", law, "--lora", law)
    assert "FILE:SCALE" in fails(*flags, "--lora-scaled", law)


@pytest.mark.parametrize("start", ["mica", "nora"])
def test_a_start_that_leaves_the_base_model_alone_is_plain_lora(model, adapters, receipt_of, tmp_path, start):
    adapter = write_adapter(model, tmp_path / "adapter", 4, init_lora_weights=start)
    assert receipt_of("--lora", adapter)["token_hashes"] == receipt_of("--lora", adapters[0])["token_hashes"]
