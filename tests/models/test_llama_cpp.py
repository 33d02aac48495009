"""Each family through llama.cpp's converter, and what `convert` writes of it through llama.cpp's programs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import families
import numpy as np
import pytest
from embedding import embed
from embedding_texts import QUERY
from families import CROSS_ENCODERS, DECODERS, EMBEDDERS, MODELS, PASSAGES, TEXTS
from model_files import convert, edit_gguf, read_gguf
from project import ROOT, WITH_SUPPORT
from real_models import download
from serving import Server

TOOLS = Path(sys.prefix)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The output of run_families.py."""
    output = tmp_path_factory.mktemp("families")
    whole = {model.source for model in MODELS.values() if not model.config}
    repositories = {model.source for model in MODELS.values() if "/" in model.source}
    downloads = [f"{name}={download(name, name in whole)}" for name in repositories]
    script = ROOT / "tests/references/run_families.py"
    subprocess.run(
        [TOOLS / "transformers/bin/python", script, output, *downloads], env=WITH_SUPPORT, check=True
    )
    yield output
    shutil.rmtree(output)


def llama_cpp(program, model, *flags, env=None):
    command = [TOOLS / "llama-programs/bin" / program, "-m", model, "-t", 1, "--no-escape", *flags]
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", check=False, env=env
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def embed_in_llama_cpp(model, lines, *flags):
    raw = ["--embd-normalize", -1, "--embd-output-format", "raw", "-c", 512]
    drain = model.with_name("drain_log.so")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", drain, ROOT / "tests/support/drain_log.c"], check=True)
    env = os.environ | {"LD_PRELOAD": str(drain)}
    return np.loadtxt(
        llama_cpp("llama-embedding", model, "-p", "\n".join(lines), *raw, *flags, env=env).splitlines()
    )


@pytest.fixture
def logits(cli, tmp_path):
    def run(model, text):
        cli("logits", "-m", model, "-p", text, "-o", tmp_path / "logits.npy", "-t", 1)
        return np.load(tmp_path / "logits.npy")

    return run


def assert_close(actual, expected):
    """Past LongRoPE's original context the others compute the earlier rows anew, and we keep their bits."""
    assert actual.shape == expected.shape
    rows = slice(families.phi3.ORIGINAL_CONTEXT if len(actual) > families.phi3.ORIGINAL_CONTEXT else 0, None)
    errors = np.linalg.norm(actual[rows] - expected[rows], axis=1) / np.linalg.norm(expected[rows], axis=1)
    assert np.quantile(errors, 0.9) < 0.01  # a token may choose other experts


@pytest.mark.parametrize("name", DECODERS)
def test_their_file_gives_the_tokens_and_logits_of_the_folder_and_of_transformers(cli, logits, made, name):
    text, theirs, reference = DECODERS[name].text, made / f"{name}.gguf", np.load(made / f"{name}.npz")
    assert json.loads(cli("tokenize", "-m", theirs, "-p", text).stdout) == reference["tokens"].tolist()
    actual = logits(theirs, text)
    assert_close(actual, reference["logits"])
    assert np.array_equal(actual, logits(made / name, text))


@pytest.mark.parametrize("name", DECODERS)
def test_llama_cpp_gives_them_with_our_file(cli, made, tmp_path, name):
    reference, ours = np.load(made / f"{name}.npz"), convert(cli, made / name, tmp_path / "ours.gguf")
    flags = ["-p", DECODERS[name].text, "-c", len(reference["tokens"]), "-o", tmp_path / "results.gguf"]
    llama_cpp("llama-results", ours, *flags, "-b", 512)
    results = read_gguf(tmp_path / "results.gguf")[1]
    assert results["tokens"].data.tolist() == reference["tokens"].tolist()
    assert_close(results["logits"].data.reshape(len(reference["tokens"]), -1), reference["logits"])


def test_an_mtp_head_drafts_what_transformers_layer_does(cli, made):
    name = "qwen3.5"  # with experts, a near tie would change the counts
    drafted, accepted = np.load(made / f"{name}.drafts.npy")
    assert 0 < accepted < drafted
    for model in (made / name, made / f"{name}.gguf"):
        assert (
            f"draft: {accepted} of {drafted} tokens"
            in cli("run", "-m", model, *families.MTP_FLAGS).stderr[-200:]
        )


@pytest.mark.parametrize(
    ("name", "index"), [(name, i) for name in DECODERS for i in range(len(DECODERS[name].systems))]
)
def test_the_chat_template_gives_the_tokens_of_transformers(cli, made, tmp_path, name, index):
    expected, receipt = np.load(made / f"{name}.npz")[f"chat{index}"].tolist(), tmp_path / "receipt.json"
    flags = [
        "--system",
        DECODERS[name].systems[index],
        "-p",
        DECODERS[name].text,
        "-n",
        1,
        "--receipt",
        receipt,
    ]
    for model in (made / name, made / f"{name}.gguf"):
        cli("chat", "-m", model, *flags)
        assert json.loads(receipt.read_text())["prompt"] == expected


def lowest_cosine(first, second):
    return (
        (first * second).sum(axis=1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)
    ).min()


@pytest.mark.parametrize("name", EMBEDDERS)
def test_their_file_gives_the_vectors_of_the_folder_and_of_sentence_transformers(cli, made, name):
    actual = embed(cli, made / f"{name}.gguf", TEXTS)
    assert lowest_cosine(actual, np.load(made / f"{name}.npz")["results"]) > 0.9999
    assert np.array_equal(actual, embed(cli, made / name, TEXTS))


@pytest.mark.parametrize("name", EMBEDDERS)
def test_llama_cpp_gives_the_vectors_with_our_file(cli, made, tmp_path, name):
    actual = embed_in_llama_cpp(convert(cli, made / name, tmp_path / "ours.gguf"), TEXTS)
    assert lowest_cosine(actual, np.load(made / f"{name}.npz")["results"]) > 0.9999


def scores(cli, model):
    ranking = json.loads(cli("rerank", "-m", model, "-p", QUERY, "-f", "-", input="\n".join(PASSAGES)).stdout)
    return np.array([entry["score"] for entry in sorted(ranking, key=lambda entry: entry["index"])])


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


@pytest.mark.parametrize("name", [name for name in CROSS_ENCODERS if name != "marco"])
def test_their_file_gives_the_scores_before_the_sigmoid(cli, made, name):
    actual = sigmoid(scores(cli, made / f"{name}.gguf"))
    np.testing.assert_allclose(actual, scores(cli, made / name), atol=1e-6)
    np.testing.assert_allclose(actual, np.load(made / f"{name}.npz")["results"], atol=0.002)


@pytest.mark.parametrize("name", [name for name in CROSS_ENCODERS if name != "marco"])
def test_llama_cpp_gives_the_scores_with_our_file(cli, made, tmp_path, name):
    ours = convert(cli, made / name, tmp_path / "ours.gguf")
    actual = embed_in_llama_cpp(ours, [f"{QUERY}\t{passage}" for passage in PASSAGES])
    shares = actual[:, 0] if MODELS[name].pair_template else sigmoid(actual)  # of yes and of no
    np.testing.assert_allclose(shares, np.load(made / f"{name}.npz")["results"], atol=0.002)


def test_their_embeddinggemma_without_its_dense_modules_is_refused(fails, made, tmp_path):
    lost = dict.fromkeys(["dense_2.weight", "dense_3.weight"])
    path = edit_gguf(made / "embeddinggemma.gguf", tmp_path / "lost.gguf", {}, lost)
    assert "--sentence-transformers-dense-modules" in fails("embed", "-m", path, "-p", "a")


def test_their_bert_cross_encoder_is_refused_and_the_cure_works(cli, fails, made, tmp_path):
    theirs = made / "marco.gguf"
    for command in (
        ["rerank", "-m", theirs, "-p", "a", "-f", "-"],
        ["convert", theirs, "-o", tmp_path / "no.gguf"],
    ):
        message = fails(*command)
        assert "lacks its pooler" in message and "samebits convert" in message
    ours = convert(cli, made / "marco", tmp_path / "ours.gguf")
    np.testing.assert_allclose(scores(cli, ours), np.load(made / "marco.npz")["results"], atol=0.02)
    # llama.cpp gives both texts of a pair the first token type, so only its best passage is the same.
    ranked = embed_in_llama_cpp(ours, [f"{QUERY}\t{passage}" for passage in PASSAGES])
    assert ranked.argmax() == scores(cli, ours).argmax()


def as_ollama_writes(path, output, keys, tensors=None):
    """Drops the keys that its converter leaves out, and lists a token that the model has no row for."""
    dropped = ["rope.freq_base", "rope.freq_base_swa", "rope.scaling.type", "rope.scaling.factor"]
    changes = dict.fromkeys([*(f"gemma3.{key}" for key in dropped), "tokenizer.ggml.add_space_prefix"])
    for key, item in {"tokens": "<image_soft_token>", "scores": -1.0, "token_type": 4}.items():
        changes[f"tokenizer.ggml.{key}"] = lambda items, item=item: [*items, item]
    return edit_gguf(path, output, changes | {"tokenizer.ggml.add_padding_token": False} | keys, tensors)


def test_ollamas_gemma3_with_a_vision_tower(cli, logits, made, tmp_path):
    keys = {"{}.attention.layer_norm_rms_epsilon": None, "{}.vision.block_count": 1}
    tower = dict.fromkeys(["v.patch_embedding.weight", "mm.mm_soft_emb_norm.weight"], np.ones(8, np.float32))
    blob = as_ollama_writes(made / "gemma3.gguf", tmp_path / "sha256-0", keys, tower)
    assert np.array_equal(logits(blob, families.common.TEXT), logits(made / "gemma3", families.common.TEXT))
    cli(
        "chat",
        "-m",
        blob,
        "--system",
        "Be brief.",
        "-p",
        "Hi",
        "-n",
        1,
        "--receipt",
        tmp_path / "receipt.json",
    )
    turns = "<start_of_turn>user\nBe brief.\n\nHi<end_of_turn>\n<start_of_turn>model\n"
    expected = json.loads(cli("tokenize", "-m", made / "gemma3", "-p", turns).stdout)
    assert json.loads((tmp_path / "receipt.json").read_text())["prompt"] == expected


OLLAMAS_KEYS = {
    "older": {"{}.rope.global.freq_base": 5e5, "{}.final_logit_softcapping": 30.0},
    "newer": {"{}.rope.freq_base": 5e5},
}


@pytest.mark.parametrize("keys", OLLAMAS_KEYS.values(), ids=OLLAMAS_KEYS)
def test_ollamas_gemma3_of_text_alone(logits, made, tmp_path, keys):
    blob = as_ollama_writes(
        made / "gemma3.gguf", tmp_path / "sha256-0", keys | {"{}.rope.local.freq_base": 1e4}
    )
    unscaled = {"{}.rope.freq_base": 5e5, "{}.rope.scaling.type": None, "{}.rope.scaling.factor": None}
    theirs = edit_gguf(made / "gemma3.gguf", tmp_path / "theirs.gguf", unscaled)
    assert np.array_equal(logits(blob, families.common.TEXT), logits(theirs, families.common.TEXT))


def test_each_turn_of_a_chat_with_tools_recomputes_little_of_a_hybrid(made):
    """The template drops the reasoning of all replies before the last question."""
    template = TOOLS / "llama.cpp/models/templates/Qwen3.5-4B.jinja"
    flags = ["-m", made / "qwen3.5.gguf", "--chat-template-file", template, "-c", 4096, "-t", 1]
    flags += ["--rope-scaling", "yarn", "--rope-scale", 4]
    tool = {"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}
    messages, earlier = [], []
    with Server(*flags) as warm, Server(*flags, "--no-prefix-cache", "--draft", 0) as cold:
        for turn in range(30):
            result = {"role": "tool", "tool_call_id": str(turn - 1), "content": f"It is {turn}."}
            messages.append(result if turn % 5 else {"role": "user", "content": f"And what of {turn}?"})
            body = {"messages": messages, "tools": [tool], "max_tokens": 4, "seed": turn, "receipt": True}
            reply = warm.call("/v1/chat/completions", body)
            receipt = reply["receipt"]
            unchanged = max(
                (len(os.path.commonprefix([text, receipt["prompt"]])) for text in earlier), default=0
            )
            assert 0 <= unchanged - reply["usage"]["prompt_tokens_details"]["cached_tokens"] <= 80
            if turn % 10 in (5, 9):
                assert cold.call("/v1/chat/completions", body)["receipt"] == receipt
            earlier.append(receipt["prompt"] + receipt["output"])
            call = {"id": str(turn), "type": "function", "function": {"name": "look", "arguments": "{}"}}
            answer = {"content": "That is all."} if turn % 5 == 4 else {"tool_calls": [call]}
            messages.append({"role": "assistant", "reasoning_content": "Let me think. " * 25} | answer)
    assert len(earlier[-1]) > 1500
