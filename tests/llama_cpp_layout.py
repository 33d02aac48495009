"""Writes a folder as a GGUF file in llama.cpp's layout, with the gguf package's own names."""

import json
import math
import re

import gguf
import numpy as np
import safetensors.numpy
import synthetic

ORIGINAL = "original_max_position_embeddings"
ARCHITECTURES = {"mistral": "llama", "mixtral": "llama", "qwen3_moe": "qwen3moe", "gemma3_text": "gemma3"}


def add_scaling(writer, config, head_width):
    scaling = config.get("rope_scaling") or {}
    if scaling.get("rope_type") == "llama3":
        factors = synthetic.llama3_factors(config["rope_theta"], head_width, scaling)
        writer.add_tensor("rope_freqs.weight", np.float32(factors))
    elif "long_factor" in scaling:
        stretch = scaling.get("factor", config["max_position_embeddings"] / config[ORIGINAL])
        writer.add_rope_scaling_orig_ctx_len(config[ORIGINAL])
        writer.add_rope_scaling_attn_factors(math.sqrt(1 + math.log(stretch, config[ORIGINAL])))
        for kind in ("long", "short"):
            writer.add_tensor(f"rope_factors_{kind}.weight", np.float32(scaling[f"{kind}_factor"]))
    elif scaling.get("rope_type") == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(scaling["factor"])
    elif scaling:
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(scaling["factor"])
        writer.add_rope_scaling_orig_ctx_len(scaling[ORIGINAL])
        if "attention_factor" in scaling:
            writer.add_rope_scaling_yarn_attn_factor(scaling["attention_factor"])
            writer.add_rope_scaling_yarn_beta_fast(scaling["beta_fast"])
            writer.add_rope_scaling_yarn_beta_slow(scaling["beta_slow"])


def add_windows(writer, config):
    if config.get("sliding_window") and config.get("use_sliding_window", "qwen" not in config["model_type"]):
        writer.add_sliding_window(config["sliding_window"])
    if "layer_types" in config:
        writer.add_sliding_window_pattern([kind == "sliding_attention" for kind in config["layer_types"]])
    if "max_window_layers" in config:
        layers = range(config["num_hidden_layers"])
        writer.add_sliding_window_pattern([layer >= config["max_window_layers"] for layer in layers])
    if "sliding_window_pattern" in config:
        writer.add_sliding_window_pattern(config["sliding_window_pattern"])
    if "rope_local_base_freq" in config:
        writer.add_rope_freq_base_swa(config["rope_local_base_freq"])


def add_experts(writer, config):
    if "num_experts_per_tok" in config:
        writer.add_expert_count(config.get("num_experts") or config["num_local_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
    if "moe_intermediate_size" in config:
        writer.add_expert_feed_forward_length(config["moe_intermediate_size"])


def text_tensors(folder):
    """Without a vision tower, and with the experts stacked."""
    tensors, stacks = {}, {}
    for name, values in safetensors.numpy.load_file(folder / "model.safetensors").items():
        if expert := re.fullmatch(r"(.*experts)\.(\d+)(\..*)", name):
            stack = expert[1].replace("model.layers", "layers") if "sparse" in name else expert[1]
            stack = stack.replace("block_sparse_moe", "feed_forward") + expert[3]
            stacks.setdefault(stack, {})[int(expert[2])] = values
        elif not re.match("vision_tower|multi_modal_projector", name):
            tensors[name.removeprefix("language_model.")] = values
    return tensors | {name: np.stack([parts[i] for i in sorted(parts)]) for name, parts in stacks.items()}


def write_gguf(folder, path, keys=None, tensors=None):
    """`keys` follow the architecture's name and replace the usual ones; None drops one."""
    config = json.loads((folder / "config.json").read_text())
    config = config.get("text_config", config)
    architecture = ARCHITECTURES.get(config["model_type"], config["model_type"])
    head_width = config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    if "head_dim" in config:
        writer.add_key_length(head_width)
        writer.add_value_length(head_width)
    if architecture == "phi3":
        writer.add_rope_dimension_count(int(head_width * config.get("partial_rotary_factor", 1)))
        if "sliding_window" not in config:
            writer.add_sliding_window(0)
    if config.get("query_pre_attn_scalar", head_width) != head_width and config["num_hidden_layers"] != 62:
        writer.add_attention_scale(config["query_pre_attn_scalar"] ** -0.5)
    add_windows(writer, config)
    add_experts(writer, config)
    add_scaling(writer, config, head_width)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], config["num_hidden_layers"])
    for name, values in text_tensors(folder).items():
        if architecture == "gemma3" and "norm" in name:
            values = values + 1
        if architecture == "llama" and re.search(r"\.[qk]_proj", name):
            values = (
                values.reshape(-1, 2, head_width // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
            )
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), values)
    for key, value in (keys or {}).items():
        writer.kv_data[0].pop(f"{architecture}.{key}", None)
        if value is not None:
            synthetic.add_key(writer, f"{architecture}.{key}", value)
    for name, values in (tensors or {}).items():
        writer.add_tensor(name, values)
    synthetic.finish_gguf(writer)
    return path
