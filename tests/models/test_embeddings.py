"""`embed` and `rerank` against sentence-transformers. SAMEBITS_ALL_EMBEDDERS=1 adds five larger models."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import embedding
import numpy as np
import pytest
import safetensors.numpy
from embedding import CROSS_ENCODER, REAL, assert_same_bits, rerank, write_tiny_bert
from embedding_texts import PASSAGES, QUERY, SENTENCE, TEXTS
from model_files import convert, small
from project import ROOT, WITH_SUPPORT
from real_models import download
from serving import Server

if os.environ.get("SAMEBITS_ALL_EMBEDDERS"):
    REAL["e5"] = "intfloat/e5-small-v2"
    REAL["multilingual"] = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    REAL["mpnet-base"] = "sentence-transformers/all-mpnet-base-v2"
    REAL["modernbert-base"] = "answerdotai/ModernBERT-base"
    REAL["distilbert-base"] = "distilbert/distilbert-base-uncased"
RANDOM = [
    "roberta",
    "nomic",
    "dense",
    "qwen3",
    "mpnet",
    "distilbert",
    "modernbert",
    "modernbert-biased",
    "gemma",
]
PAIRS = [f"{name}-pairs" for name in ("xlm-roberta", "mpnet", "distilbert", "modernbert", "qwen3")]


@pytest.fixture(scope="module")
def minilm():
    return download(REAL["minilm"])


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    """Each model's folder, and what sentence-transformers gives with it."""
    output = tmp_path_factory.mktemp("sentence-transformers")
    real = {name: download(repository) for name, repository in (REAL | {"marco": CROSS_ENCODER}).items()}
    random = RANDOM + PAIRS
    python = Path(sys.prefix) / "transformers/bin/python"
    script = ROOT / "tests/references/run_sentence_transformers.py"
    subprocess.run(
        [python, script, output, *random, *(f"{k}={v}" for k, v in real.items())],
        env=WITH_SUPPORT,
        check=True,
    )
    folders = real | {name: output / name for name in random}
    return {name: (folder, np.load(output / f"{name}.npy")) for name, folder in folders.items()}


def embed(cli, model, texts, *flags):
    """Some of the texts are too long, and sentence-transformers cuts them."""
    return embedding.embed(cli, model, texts, "--truncate", *flags)


def cosines(ours, theirs):
    ours, theirs = np.float64(ours), np.float64(theirs)
    lengths = np.linalg.norm(ours, axis=1), np.linalg.norm(theirs, axis=1)
    np.testing.assert_allclose(*lengths, rtol=0.02)
    return (ours * theirs).sum(axis=1) / lengths[0] / lengths[1]


@pytest.mark.parametrize("name", [*REAL, *RANDOM])
def test_vectors_match_sentence_transformers(cli, references, name, tmp_path):
    folder, theirs = references[name]
    floats = cosines(embed(cli, folder, TEXTS), theirs).min()
    quantized = cosines(embed(cli, convert(cli, folder, tmp_path / "q.gguf", "q8_0"), TEXTS), theirs)
    print(f"{name}: the lowest cosine is {floats:.6f}, and {quantized.min():.5f} as Q8_0")
    assert floats >= 0.9999 and quantized.min() >= (0.999 if name in REAL else 0.998)


@pytest.mark.parametrize("name", RANDOM)
def test_a_converted_file_keeps_every_setting(cli, references, name, tmp_path):
    folder = references[name][0]
    converted = convert(cli, folder, tmp_path / "exact.gguf", "bf16")
    for flags in ([], ["--prompt-name", "document"]):
        assert_same_bits(embed(cli, converted, TEXTS, *flags), embed(cli, folder, TEXTS, *flags))


def test_large_hidden_channels_cost_modernbert_no_bit(cli, references, tmp_path):
    folder = references["modernbert"][0]
    path = shutil.copytree(folder, tmp_path / "outliers") / "model.safetensors"
    tensors = safetensors.numpy.load_file(path)
    for name, tensor in tensors.items():
        if name.endswith("mlp.Wi.weight"):
            tensor[-3] *= 64
        elif name.endswith("mlp.Wo.weight"):
            tensor[:, -3] /= 64
    safetensors.numpy.save_file(tensors, path)
    assert_same_bits(embed(cli, path.parent, TEXTS), embed(cli, folder, TEXTS))


@pytest.mark.parametrize(("name", "tolerance"), [("marco", 0.02), *((name, 0.003) for name in PAIRS)])
def test_cross_encoders_rank_as_in_sentence_transformers(cli, references, name, tolerance, tmp_path):
    folder, theirs = references[name]
    ranking = rerank(cli, folder)
    worst = max(abs(entry["score"] - theirs[entry["index"]]) for entry in ranking)
    print(f"{name}: scores differ by at most {worst:.4f}")
    assert [entry["index"] for entry in ranking] == list(np.argsort(-theirs))
    assert worst < tolerance
    converted = rerank(cli, convert(cli, folder, tmp_path / "f16.gguf"), "--top-n", 2)
    assert [entry["index"] for entry in converted] == [entry["index"] for entry in ranking[:2]]
    assert abs(converted[0]["score"] - ranking[0]["score"]) < tolerance


@pytest.mark.parametrize("name", RANDOM)
def test_a_vector_has_the_same_bits_everywhere(cli, references, name):
    folder = references[name][0]
    expected = embed(cli, folder, TEXTS, "--device", "scalar")
    for flags in (["-b", 1], ["-b", 100, "-t", 3], ["--device", "cpu", "--isa", "generic"], []):
        assert_same_bits(embed(cli, folder, TEXTS, *flags), expected)
    assert_same_bits(embed(cli, folder, TEXTS[::-1])[::-1], expected)
    assert_same_bits(embed(cli, folder, TEXTS[3:4]), expected[3:4])


def test_a_decoder_that_reranks_sees_its_instruction_and_takes_texts_as_texts(
    cli, fails, references, tmp_path
):
    folder = references["qwen3-pairs"][0]
    usual = rerank(cli, folder)
    assert rerank(cli, folder, "--prefix", "Find the population") == usual
    assert rerank(cli, folder, "--prompt-name", "other") == rerank(cli, folder, "--prefix", "Guess") != usual
    assert rerank(cli, folder, "--prefix", "") == rerank(cli, folder, "--prefix", "Does it answer?")
    assert rerank(cli, convert(cli, folder, tmp_path / "exact.gguf", "bf16")) == usual
    with Server("-m", folder, "--truncate") as server:
        results = server.call("/v1/rerank", {"query": QUERY, "documents": PASSAGES})["results"]
    assert [{"index": each["index"], "score": each["relevance_score"]} for each in results] == usual

    def count(document):
        message = fails("rerank", "-m", folder, "-p", "a", "-f", "-", input=document * 300)
        return int(message.partition(" has ")[2].split()[0])

    assert count("</s>") > 600 and count("{query}") > 600
    assert "rerank" in fails("run", "-m", folder, "-p", "a")
    trimming = shutil.copytree(folder, tmp_path / "trimming")
    (trimming / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content | trim }}{% endfor %}")
    assert "no place" in fails("rerank", "-m", trimming, "-p", "a", "-f", "-", input="b")


@pytest.mark.parametrize("form", ["zip", "old", "protocol 4", "views", "shards", "half"])
def test_pickled_weights_give_the_bits_of_safetensors(cli, references, form):
    folder = references["dense"][0]
    assert not list((folder.parent / "pickled" / form).rglob("*.safetensors"))
    assert_same_bits(embed(cli, folder.parent / "pickled" / form, TEXTS), embed(cli, folder, TEXTS))


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("code", "posix.mkdir"),
        ("old code", "posix.mkdir"),
        ("nested", '"state" is no named'),
        ("double", "F64"),
    ],
)
def test_other_pickles_are_refused_and_never_run(fails, references, tmp_path, form, words):
    folder = references["dense"][0].parent / "pickled" / form
    assert words in fails("embed", "-m", folder, "-p", "a", cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("form", ["zip", "old"])
def test_a_pickle_that_is_cut_short_is_refused(fails, references, tmp_path, form):
    folder = shutil.copytree(references["dense"][0].parent / "pickled" / form, tmp_path / form)
    os.truncate(folder / "pytorch_model.bin", (folder / "pytorch_model.bin").stat().st_size - 9)
    assert "download it again" in fails("embed", "-m", folder, "-p", "a")


def test_a_long_text_is_cut_on_request_and_never_by_the_batch(cli, minilm):
    def run(words, *flags):
        return cli("embed", "-m", minilm, "-p", "word " * words, *flags)

    cut, fitting = run(398, "--truncate"), run(254, "-b", 7)
    assert "warning" in cut.stderr and "256 tokens" in cut.stderr
    assert (fitting.stdout, fitting.stderr) == (cut.stdout, "")
    assert run(398, "--max-tokens", 400).stdout != cut.stdout
    assert run(20, "--max-tokens", 10).stdout == run(8).stdout


def test_flags_replace_the_models_settings(cli, fails, references):
    folder = references["nomic"][0]
    usual = embed(cli, folder, [SENTENCE])
    assert_same_bits(embed(cli, folder, [SENTENCE], "--pooling", "mean", "--prompt-name", "query"), usual)
    assert_same_bits(embed(cli, folder, ["Find this: " + SENTENCE], "--prefix", ""), usual)
    others = [["--pooling", "cls"], ["--pooling", "last"], ["--prompt-name", "document"], []]
    assert len({embed(cli, folder, [SENTENCE], *flags).tobytes() for flags in others}) == len(others)
    raw = embed(cli, folder, [SENTENCE], "--normalize", "none")
    assert np.linalg.norm(raw) > 2
    np.testing.assert_allclose(raw / np.linalg.norm(raw), usual, atol=1e-6)
    assert "query, document" in fails("embed", "-m", folder, "-p", "a", "--prompt-name", "passage")


def modules(*names):
    return [
        {"path": f"{i}_{name}", "type": f"sentence_transformers.models.{name}"}
        for i, name in enumerate(names)
    ]


def pooled(**config):
    return {"modules.json": modules("Transformer", "Pooling"), "1_Pooling/config.json": config}


def with_dense(**config):
    return pooled() | {
        "modules.json": modules("Transformer", "Pooling", "Dense"),
        "2_Dense/config.json": config,
    }


@pytest.mark.parametrize(
    ("files", "config", "words"),
    [
        (pooled() | {"modules.json": modules("Transformer", "Pooling", "LSTM")}, {}, "LSTM"),
        ({"modules.json": modules("Transformer", "Pooling")}, {}, "1_Pooling/config.json"),
        ({"modules.json": {}}, {}, "modules.json"),
        (pooled(pooling_mode_max_tokens=True), {}, "max_tokens"),
        (pooled(pooling_mode=["cls", "mean"]), {}, "several"),
        (pooled(pooling_mode_cls_token=True, pooling_mode_mean_tokens=True), {}, "several"),
        (pooled(include_prompt=False), {}, "include_prompt"),
        ({"modules.json": modules("Transformer", "Dense")}, {}, "Dense at index 1"),
        ({"modules.json": [{"type": "custom_st.Transformer"}]}, {}, "custom_st.Transformer"),
        (pooled() | {"0_Transformer/config.json": {}}, {}, "Transformer from 0_Transformer"),
        (with_dense(), {}, "2_Dense has neither model.safetensors"),
        (with_dense(activation_function="torch.nn.Mish"), {}, "activation Mish"),
        (with_dense(activation_function="mine.Tanh"), {}, "activation mine.Tanh"),
        (with_dense(use_residual=True), {}, "2_Dense/config.json has the unsupported use_residual"),
        (with_dense(module_input_name="token_embeddings"), {}, "module_input_name"),
        ({"sentence_bert_config.json": {"config_args": {"num_hidden_layers": 1}}}, {}, "num_hidden_layers"),
        ({"sentence_roberta_config.json": {"transformer_task": "fill-mask"}}, {}, "fill-mask"),
        ({"sentence_bert_config.json": {"modality_config": {"message": {}}}}, {}, "message"),
        ({"sentence_bert_config.json": {"query_length": 32}}, {}, "query_length"),
        ({"config_sentence_transformers.json": {"model_type": "ColBERT"}}, {}, "ColBERT"),
        ({"config_sentence_transformers.json": {"truncate_dim": 0}}, {}, "truncate_dim"),
        ({"adapter_config.json": {}}, {}, "adapter_config.json"),
        ({}, {"auto_map": {"AutoModel": "modeling_bert.JinaBertModel"}}, "auto_map"),
        ({}, {"is_causal": True}, "is_causal"),
        ({}, {"hidden_act": "relu"}, "hidden_act"),
        ({}, {"position_embedding_type": "relative_key"}, "relative_key"),
        ({}, {"architectures": ["BertForSequenceClassification"]}, "pooler"),
    ],
)
def test_a_folder_that_would_give_other_vectors_is_refused(fails, tmp_path, files, config, words):
    assert words in fails("embed", "-m", write_tiny_bert(tmp_path, files, **config), "-p", "a")


def test_the_wrong_model_or_flag_is_named(fails, references, tmp_path):
    encoder, cross = write_tiny_bert(tmp_path), references["xlm-roberta-pairs"][0]
    assert "embed" in fails("run", "-m", encoder, "-p", "a", "-s", 1)
    assert "an embedding model" in fails("logits", "-m", references["qwen3"][0], "-p", "a")
    assert "rerank" in fails("embed", "-m", cross, "-p", "a")
    assert "no cross-encoder" in fails("rerank", "-m", encoder, "-p", "a", "-f", "-")
    assert "pooling" in fails("embed", "-m", small().write_gguf(tmp_path / "llama.gguf"), "-p", "a")
    assert "at most 200" in fails("embed", "-m", encoder, "-p", "a", "--max-tokens", 201)
    assert "at least 3" in fails("embed", "-m", encoder, "-p", "a", "--max-tokens", 2)
    assert "mean|cls|last" in fails("embed", "-m", encoder, "-p", "a", "--pooling", "max", status=2)
    assert "-f" in fails("rerank", "-m", cross, "-p", "a", status=2)


def test_damaged_weights_are_an_error(fails, tmp_path):
    path = write_tiny_bert(tmp_path) / "model.safetensors"
    tensors = safetensors.numpy.load_file(path)
    tensors["encoder.layer.0.intermediate.dense.weight"][3, 4] = np.nan
    safetensors.numpy.save_file(tensors, path)
    assert "NaN" in fails("embed", "-m", tmp_path, "-p", "a")


def test_bench_times_an_encoder(cli, fails):
    report = json.loads(cli("bench", "--shape", "tiny-bert", "-p", 20, "-np", 3, "-r", 1, "--json").stdout)
    assert report["prefill_tokens_per_s"] > 0
    assert (report["sequences"], report["prompt_tokens"], report["decode_tokens_per_s"]) == (3, 20, None)
    assert "at most 512" in fails("bench", "--shape", "tiny-bert", "-p", 513)
