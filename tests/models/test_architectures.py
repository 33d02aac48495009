"""The configs of `families` against transformers, on small random models, as folders and as GGUF files."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import fp8
import gguf
import numpy as np
import pytest
import safetensors.numpy
import sentencepiece
import synthetic
from families import CONFIGS, CONVERTED, FAMILIES, MTP_FLAGS, REFUSED_FILES, REFUSED_FOLDERS
from families.common import COMMON
from model_files import convert, edit_gguf, read_gguf, small
from project import ROOT, WITH_SUPPORT

TOKENS = synthetic.tokens(150)


def config_of(name):
    return CONFIGS[name] if "text_config" in CONFIGS[name] else COMMON | CONFIGS[name]


def least_tokenizer():
    """The converter wants one. These tests give token ids."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a b"]), model_writer=model, model_type="char", minloglevel=2
    )
    return model.getvalue()


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Each has the config as written above, and the folders that transformers writes: `saved` with the
    published names of tensors, and `unconverted` with its own. llama.cpp's converter makes theirs.gguf."""
    folders = {name: tmp_path_factory.mktemp("transformers") for name in CONFIGS}
    for name, folder in folders.items():
        (folder / "config.json").write_text(json.dumps(config_of(name)))
        np.save(folder / "tokens.npy", TOKENS)
        if name in CONVERTED:
            (folder / "tokenizer.model").write_bytes(least_tokenizer())
    python = Path(sys.prefix) / "transformers/bin/python"
    assert python.exists(), "run scripts/install_python.sh .venv transformers"
    command = [python, ROOT / "tests/references/run_transformers.py", *folders.values()]
    subprocess.run(command, check=True, env=WITH_SUPPORT)
    for folder in folders.values():
        shutil.copy(folder / "saved/model.safetensors", folder)
    return folders


@pytest.fixture
def logits(cli, tmp_path):
    def run(model, *flags, tokens=TOKENS):
        output = tmp_path / "logits.npy"
        cli("logits", "-m", model, "--tokens", ",".join(map(str, tokens)), "-o", output, "-t", 1, *flags)
        return np.load(output)

    return run


def error(actual, folder):
    expected = np.load(folder / "float32.npy")
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def assert_matches(actual, folder):
    assert error(actual, folder) < min(error(np.load(folder / "bfloat16.npy"), folder), 0.05)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_folder_is_closer_to_transformers_than_bfloat16_is(cli, logits, folders, tmp_path, name):
    actual = logits(folders[name])
    assert_matches(actual, folders[name])
    for form in ("saved", "unconverted"):
        np.testing.assert_array_equal(logits(folders[name] / form), actual)
    np.testing.assert_array_equal(logits(convert(cli, folders[name], tmp_path / "m.gguf", "bf16")), actual)


def parts_of(name):
    """For some models, llama.cpp's converter joins products that share their input."""
    joined = {
        "attn_qkv_gate": ("attn_qkv", "attn_gate"),
        "ssm_beta_alpha": ("ssm_beta", "ssm_alpha"),
        "down_inject": ("down", "inject"),
    }
    return [name.replace(whole, part) for whole in joined if whole in name for part in joined[whole]] or [
        name
    ]


@pytest.mark.parametrize("name", CONVERTED)
def test_llama_cpps_file_is_too_and_convert_writes_its_like(cli, logits, folders, tmp_path, name):
    theirs = folders[name] / "theirs.gguf"
    assert_matches(logits(theirs), folders[name])
    ours = convert(cli, folders[name], tmp_path / "ours.gguf", "bf16")
    (keys, tensors), (expected_keys, expected) = read_gguf(ours), read_gguf(theirs)
    for tensor in expected.values():
        parts = [tensors.pop(name) for name in parts_of(tensor.name)]
        values = np.concatenate([gguf.dequantize(part.data, part.tensor_type) for part in parts])
        np.testing.assert_allclose(values, tensor.data, rtol=2e-7)
    assert not tensors
    shared = {
        key: value
        for key, value in expected_keys.items()
        if np.any(value)
        and key.startswith(keys["general.architecture"])
        and not key.endswith(("yarn_attn_factor", "compress_ratios"))
    }
    if "rope_scaling" not in config_of(name):
        shared.pop("phi3.rope.scaling.original_context_length", None)
    for key, value in shared.items():
        assert keys[key] == pytest.approx(value), key


def test_llama_cpps_qwen4_file_gives_the_folders_bits(logits, folders):
    folder = folders["qwen4 sparse"]
    np.testing.assert_array_equal(logits(folder / "theirs.gguf"), logits(folder))


def test_qwen4s_mtp_head_drafts_what_transformers_layers_do(cli, folders):
    folder = folders["qwen4 with mtp"]
    drafted, accepted = np.load(folder / "drafts.npy")
    assert 0 < accepted < drafted
    report = cli("run", "-m", folder / "theirs.gguf", *MTP_FLAGS).stderr[-200:]
    assert f"draft: {accepted} of {drafted} tokens" in report


@pytest.mark.parametrize("name", ["phi3 long", "phi3 short"])
def test_longrope_follows_neither_the_prompt_nor_the_context(logits, folders, name):
    whole = logits(folders[name])
    for flags in ([], ["-c", 4096]):
        np.testing.assert_array_equal(logits(folders[name], *flags, tokens=TOKENS[:20]), whole[:20])


@pytest.mark.parametrize(
    "name",
    [
        "qwen3 moe",
        "qwen3.5 moe",
        "qwen4 sparse",
        "mixtral window",
        "gemma3 wide heads",
        "gemma4 e",
        "gpt-oss",
        "glm flash",
    ],
)
def test_a_token_does_not_depend_on_its_batch(logits, folders, name):
    alone = logits(folders[name], "-b", 1)
    for flags in (["-b", 7], ["-np", 9], ["-np", 32, "-b", 33], ["--device", "scalar", "-np", 3]):
        np.testing.assert_array_equal(logits(folders[name], *flags), alone)


def test_convert_stacks_experts_and_keeps_the_router(cli, logits, folders, tmp_path):
    path = convert(cli, folders["qwen3 moe"], tmp_path / "out.gguf", "q8_0")
    tensors = read_gguf(path)[1]
    assert tensors["blk.1.ffn_gate_inp.weight"].tensor_type.name == "F32"
    assert tensors["blk.1.ffn_down_exps.weight"].tensor_type.name == "Q8_0"
    assert tensors["blk.1.ffn_down_exps.weight"].shape.tolist() == [96, 192, 12]
    expected = np.load(folders["qwen3 moe"] / "float32.npy")
    for model in (path, convert(cli, folders["qwen3 moe"], tmp_path / "rows.gguf", "q8_row")):
        errors = np.linalg.norm(logits(model) - expected, axis=1) / np.linalg.norm(expected, axis=1)
        assert np.median(errors) < 0.05  # a few tokens choose other experts


def assert_same_logits(logits, folder, tmp_path, codes, values):
    for name, tensors in {"codes": codes, "values": values}.items():
        (tmp_path / name).mkdir()
        shutil.copy(folder / "config.json", tmp_path / name)
        fp8.save(tensors, tmp_path / name / "model.safetensors")
    np.testing.assert_array_equal(logits(tmp_path / "codes"), logits(tmp_path / "values"))


def test_gemma_4s_experts_may_be_quantized_one_by_one(logits, folders, tmp_path):
    codes = safetensors.numpy.load_file(folders["gemma4 moe"] / "model.safetensors")
    values = dict(codes)
    for name in [name for name in codes if ".experts." in name]:
        stem, kind = name.rsplit(".", 1)
        parts, values[name] = kind.split("_")[:-1], np.float32(codes.pop(name))
        for expert, both in enumerate(values[name]):
            for part, matrix in zip(parts, np.split(both, len(parts)), strict=True):
                own = f"{stem}.{expert}.{part}_proj.weight"
                codes[own], codes[f"{own}_scale"], matrix[:] = fp8.quantize(matrix, 32)
    assert_same_logits(logits, folders["gemma4 moe"], tmp_path, codes, values)


def test_the_shards_of_an_ngram_table_may_share_a_scale(logits, folders, tmp_path):
    codes = safetensors.numpy.load_file(folders["qwen4 moe"] / "model.safetensors")
    values, scale = dict(codes), np.float32([0.003])
    shards = [name for name in codes if ".shard_" in name]
    for name in shards:
        codes[name] = fp8.quantize(codes[name], 32)[0]
        values[name] = np.copysign(fp8.MAGNITUDES[codes[name] & 127] * scale, codes[name], dtype=np.float32)
    codes[shards[0].split("shard_")[0] + "weight_scale"] = scale
    assert_same_logits(logits, folders["qwen4 moe"], tmp_path, codes, values)


def test_a_gpt_oss_folder_in_mxfp4_is_read_as_it_is(cli, fails, logits, folders, tmp_path):
    folder = folders["gpt-oss"] / "mxfp4"
    actual = logits(folder)
    assert_matches(actual, folder)
    ours, theirs = convert(cli, folder, tmp_path / "ours.gguf", "bf16"), folder / "theirs.gguf"
    np.testing.assert_array_equal(logits(ours), actual)
    assert_matches(logits(theirs), folder)
    for name in ("blk.0.ffn_gate_exps.weight", "blk.1.ffn_up_exps.weight", "blk.1.ffn_down_exps.weight"):
        np.testing.assert_array_equal(read_gguf(ours)[1][name].data, read_gguf(theirs)[1][name].data)
    config = json.loads((folder / "config.json").read_text()) | {"intermediate_size": 64}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").symlink_to(folder / "model.safetensors")
    assert "gate_up_proj_blocks does not fit" in fails("logits", "-m", tmp_path, "--tokens", 1)


def test_an_early_deepseek_file_has_one_matrix_for_keys_and_values(logits, folders, tmp_path):
    folder = folders["deepseek v2 lite"]
    stored, tensors = safetensors.numpy.load_file(folder / "model.safetensors"), {}
    for layer in range(2):
        tensors[f"blk.{layer}.attn_kv_b.weight"] = stored[f"model.layers.{layer}.self_attn.kv_b_proj.weight"]
        tensors |= {f"blk.{layer}.attn_{part}_b.weight": None for part in "kv"}
    keys = {
        "key_length": 192,
        "value_length": 128,
        "head_count_kv": 4,
        "key_length_mla": None,
        "value_length_mla": None,
    }
    keys = {"{}.attention." + key: value for key, value in keys.items()}
    early = edit_gguf(folder / "theirs.gguf", tmp_path / "early.gguf", keys, tensors=tensors)
    np.testing.assert_array_equal(logits(early), logits(folder / "theirs.gguf"))


def test_kimi_is_deepseek_v3_by_other_names(logits, folders, tmp_path):
    folder = folders["deepseek v3"]
    text = config_of("deepseek v3") | {"model_type": "kimi_k2"}
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    multimodal = {"language_model." + name: values for name, values in tensors.items()}
    multimodal["vision_tower.patch_embed.proj.bias"] = np.ones(8, np.float32)
    for config, stored in ((text, tensors), ({"model_type": "kimi_k25", "text_config": text}, multimodal)):
        (tmp_path / "config.json").write_text(json.dumps(config))
        safetensors.numpy.save_file(stored, tmp_path / "model.safetensors")
        np.testing.assert_array_equal(logits(tmp_path), logits(folder))


def test_kimi_in_int4_is_refused_for_that_and_not_for_its_tensors(fails, tmp_path):
    packed = {"quant_method": "compressed-tensors", "format": "pack-quantized"}
    text = config_of("deepseek v3") | {"model_type": "kimi_k2", "quantization_config": packed}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "kimi_k25", "text_config": text}))
    stored = {"language_model.model.layers.1.mlp.experts.0.up_proj.weight_packed": np.ones(8, np.int32)}
    safetensors.numpy.save_file(stored, tmp_path / "model.safetensors")
    assert "pack-quantized" in fails("logits", "-m", tmp_path, "--tokens", 1)


def test_a_vision_tower_in_a_gguf_file_is_passed_over(logits, folders, tmp_path):
    folder, tower = folders["gemma3 multimodal"], ["v.patch_embedding.weight", "mm.mm_soft_emb_norm.weight"]
    path = edit_gguf(
        folder / "theirs.gguf", tmp_path / "both.gguf", tensors=dict.fromkeys(tower, np.ones(8, np.float32))
    )
    np.testing.assert_array_equal(logits(path), logits(folder))


@pytest.mark.parametrize(
    ("name", "change", "words"),
    REFUSED_FOLDERS,
)
def test_a_folder_that_cannot_be_run_is_refused_by_name(fails, folders, tmp_path, name, change, words):
    (tmp_path / "config.json").write_text(json.dumps(config_of(name) | change))
    (tmp_path / "model.safetensors").symlink_to(folders[name] / "model.safetensors")
    assert words in fails("logits", "-m", tmp_path, "--tokens", 1)


@pytest.mark.parametrize("form", ["saved", "unconverted"])
def test_experts_of_other_shapes_are_refused(fails, folders, tmp_path, form):
    tensors = safetensors.numpy.load_file(folders["mixtral"] / form / "model.safetensors")
    name = max(name for name in tensors if "experts" in name)
    safetensors.numpy.save_file(tensors | {name: tensors[name][:-1]}, tmp_path / "model.safetensors")
    shutil.copy(folders["mixtral"] / "config.json", tmp_path)
    assert name in fails("logits", "-m", tmp_path, "--tokens", 1)


@pytest.mark.parametrize(
    ("name", "key", "value", "words"),
    REFUSED_FILES,
)
def test_a_gguf_file_that_cannot_be_run_is_refused_by_name(
    cli, fails, folders, tmp_path, name, key, value, words
):
    path = edit_gguf(
        convert(cli, folders[name], tmp_path / "sound.gguf"), tmp_path / "m.gguf", {"{}." + key: value}
    )
    assert words in fails("logits", "-m", path, "--tokens", 1)


def test_another_architecture_is_refused_by_name(fails, tmp_path):
    path = small().write_gguf(tmp_path / "m.gguf", keys={"general.architecture": "gemma2"})
    assert "'gemma2' is not supported; these are: llama, qwen2" in fails("logits", "-m", path, "--tokens", 1)


def test_every_family_of_text_models_has_an_entry():
    folders = {path.name for path in (ROOT / "src/model/families").iterdir()}
    # SmolVLM's text model is a Llama, and test_vision.py has its tower.
    assert folders - {"whisper", "parakeet", "z_image", "smolvlm"} == set(FAMILIES)
