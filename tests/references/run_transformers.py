"""Gives random weights to configs, and saves transformers' logits and llama.cpp's GGUF file.

Usage: run_transformers.py FOLDER..., each with config.json and tokens.npy, and for a GGUF file
tokenizer.model. It runs in an environment of its
own: see tests/tools/transformers.*.txt.
"""

import functools
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import run_converter
import safetensors.torch
import torch
from sentencepiece import sentencepiece_model_pb2
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.integrations.mxfp4 import convert_moe_packed_tensors


def randomize(model, outlier_bias):
    """The usual initialisation is so small that attention is uniform and biases are zero."""
    stores_norms_less_one = model.config.model_type.startswith(("gemma3", "qwen3_5", "qwen4"))
    for name, values in model.named_parameters():
        if values.ndim >= 2:
            values.normal_(0, values.shape[-1] ** -0.5)
        elif name.endswith(("A_log", "dt_bias")):
            values.uniform_(-4, 1)  # some heads forget at once, and others after hundreds of tokens
        else:
            is_gain = "linear_attn.norm" in name or ("norm" in name and not stores_norms_less_one)
            is_gain |= name.endswith(("router.scale", "per_expert_scale"))
            values.normal_(1 if is_gain else 0, 0.2)
        if outlier_bias and name.endswith("k_proj.bias"):
            values.view(model.config.num_key_value_heads, -1)[:, -2:] += outlier_bias
        if model.config.model_type.startswith("gemma4") and name.endswith("k_norm.weight"):
            values *= len(values) ** -0.5  # nothing else scales its scores
        if name.endswith("gate_up_proj") and model.config.model_type == "gpt_oss":
            values *= 4  # past the limits of its gate
        values.copy_(values.bfloat16())
    for name, values in model.named_buffers():
        if name.endswith(("layer_scalar", "e_score_correction_bias")):
            values.copy_(values.normal_(1, 0.1).bfloat16())


def save_sentencepiece(folder, kind, pieces, prefixed, **options):
    model = sentencepiece_model_pb2.ModelProto()
    model.trainer_spec.model_type = model.trainer_spec.BPE
    model.trainer_spec.byte_fallback = True
    model.normalizer_spec.name = "identity"
    model.normalizer_spec.add_dummy_prefix = prefixed
    model.normalizer_spec.remove_extra_whitespaces = False
    for piece, score, piece_type in pieces:
        model.pieces.add(piece=piece, score=score, type=piece_type)
    (folder / "tokenizer.model").write_bytes(model.SerializeToString())
    kind.from_pretrained(folder, add_bos_token=True, **options).save_pretrained(folder)


def break_ties_by_position(model):
    """An indexer's ReLU makes scores of zero, and topk takes any of those that tie."""
    module = sys.modules[type(model).__module__]
    if hasattr(module, "select_topk_indices"):
        module.select_topk_indices = functools.partial(module.select_topk_indices, deterministic=True)


def logits_of(model, tokens):
    """LongRoPE chooses its factors by the length, so early positions are taken from a run that ends there."""
    logits = model(tokens).logits[0].float().numpy()
    rope = getattr(model.config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        original = rope["original_max_position_embeddings"]
        logits[:original] = model(tokens[:, :original]).logits[0].float().numpy()
    return logits


def save_in_mxfp4(model, tokens, folder):
    """Gives gpt-oss random codes and exponents, and saves them as the published folders have them."""
    shutil.copytree(folder.parent / "saved", folder)
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    for name, values in model.named_parameters():
        if name.endswith(("gate_up_proj", "down_proj")):
            shape = (len(values), values.shape[2], values.shape[1] // 32)
            blocks = tensors[name + "_blocks"] = torch.randint(256, (*shape, 16), dtype=torch.uint8)
            scales = tensors[name + "_scales"] = torch.randint(120, 123, shape, dtype=torch.uint8)
            values.copy_(convert_moe_packed_tensors(blocks, scales))
            del tensors[name]
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"quantization_config": {"quant_method": "mxfp4"}})
    )
    np.save(folder / "bfloat16.npy", logits_of(model, tokens))
    np.save(folder / "float32.npy", logits_of(model.float(), tokens))
    run_converter.convert(folder, folder / "theirs.gguf", "--outtype", "f32")


@torch.no_grad()
def run(folder):
    torch.manual_seed(0)
    config = AutoConfig.from_pretrained(folder)
    tokens = torch.from_numpy(np.load(folder / "tokens.npy"))[None]
    kind = AutoModelForImageTextToText if hasattr(config, "vision_config") else AutoModelForCausalLM
    model = kind.from_config(config, dtype=torch.float32).eval()
    break_ties_by_position(model)
    randomize(model, getattr(config, "outlier_bias", 0))
    model.save_pretrained(folder / "saved")
    model.save_pretrained(folder / "unconverted", save_original_format=False)
    np.save(folder / "float32.npy", logits_of(model, tokens))
    has_mtp = getattr(config, "mtp_num_hidden_layers", None)
    if has_mtp:
        import run_mtp  # noqa: PLC0415 (it needs tests/support, which other users of this file lack)

        np.save(folder / "drafts.npy", run_mtp.count_drafts(folder / "saved", model, randomize))
    model = kind.from_pretrained(folder / "saved", dtype=torch.bfloat16)
    np.save(folder / "bfloat16.npy", logits_of(model, tokens))
    if (folder / "tokenizer.model").exists():
        shutil.move(folder / "tokenizer.model", folder / "saved")
        flags = ["--no-mtp"] if config.model_type.startswith("qwen4") and not has_mtp else []
        run_converter.convert(folder / "saved", folder / "theirs.gguf", "--outtype", "f32", *flags)
    if config.model_type == "gpt_oss":
        save_in_mxfp4(model, tokens, folder / "mxfp4")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for path in sys.argv[1:]:
        run(Path(path))
