"""Writes a Qwen3.5 folder of random weights with a vision tower and an MTP head, and two adapters for it.

It has the 4B's widths and a made-up vocabulary of the real size, and needs only NumPy. soak.py serves it.
"""

import argparse
import itertools
import json
import math
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Tensors = Iterator[tuple[str, tuple[int, ...]]]

HEAD, DELTA_HEAD, TOWER_HEAD, PATCH, RANK = 256, 128, 64, 16, 16
MARKERS = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|image_pad|>", "<|vision_end|>"]
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
    "{{ '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' else part.text }}"
    "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)


class Shape(NamedTuple):
    layers: int
    width: int
    feed_forward: int
    heads: int
    vocabulary: int
    tower_layers: int
    tower_width: int


SHAPES = {"4b": Shape(32, 2560, 9216, 16, 248320, 24, 1024), "tiny": Shape(4, 256, 512, 4, 2048, 1, 128)}


def layer_types(shape: Shape) -> list[str]:
    return ["full_attention" if layer % 4 == 3 else "linear_attention" for layer in range(shape.layers)]


def layer_tensors(shape: Shape, prefix: str, kind: str) -> Tensors:
    width, heads, keys = shape.width, shape.heads, shape.heads * DELTA_HEAD
    sizes: dict[str, tuple[int, ...]] = {
        "input_layernorm.weight": (width,),
        "post_attention_layernorm.weight": (width,),
        "mlp.gate_proj.weight": (shape.feed_forward, width),
        "mlp.up_proj.weight": (shape.feed_forward, width),
        "mlp.down_proj.weight": (width, shape.feed_forward),
    }
    if kind == "full_attention":
        sizes["self_attn.q_proj.weight"] = (2 * heads * HEAD, width)
        sizes["self_attn.o_proj.weight"] = (width, heads * HEAD)
        sizes |= {f"self_attn.{name}_proj.weight": (heads // 4 * HEAD, width) for name in "kv"}
        sizes |= {f"self_attn.{name}_norm.weight": (HEAD,) for name in "qk"}
    else:
        sizes["linear_attn.in_proj_qkv.weight"] = (4 * keys, width)
        sizes["linear_attn.in_proj_z.weight"] = (2 * keys, width)
        sizes["linear_attn.conv1d.weight"] = (4 * keys, 1, 4)
        sizes["linear_attn.norm.weight"] = (DELTA_HEAD,)
        sizes["linear_attn.out_proj.weight"] = (width, 2 * keys)
        sizes |= {f"linear_attn.in_proj_{name}.weight": (2 * heads, width) for name in "ab"}
        sizes |= {f"linear_attn.{name}": (2 * heads,) for name in ("dt_bias", "A_log")}
    return ((f"{prefix}.{name}", size) for name, size in sizes.items())


def text_tensors(shape: Shape) -> Tensors:
    yield "model.language_model.embed_tokens.weight", (shape.vocabulary, shape.width)
    yield "model.language_model.norm.weight", (shape.width,)
    for layer, kind in enumerate(layer_types(shape)):
        yield from layer_tensors(shape, f"model.language_model.layers.{layer}", kind)


def mtp_tensors(shape: Shape) -> Tensors:
    yield from layer_tensors(shape, "mtp.layers.0", "full_attention")
    yield "mtp.fc.weight", (shape.width, 2 * shape.width)
    for name in "norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden":
        yield f"mtp.{name}.weight", (shape.width,)


def tower_tensors(shape: Shape) -> Tensors:
    width = shape.tower_width
    block = {
        "norm1": (width,),
        "norm2": (width,),
        "attn.qkv": (3 * width, width),
        "attn.proj": (width, width),
        "mlp.linear_fc1": (4 * width, width),
        "mlp.linear_fc2": (width, 4 * width),
    }
    sizes = {f"blocks.{layer}.{name}": block[name] for layer in range(shape.tower_layers) for name in block}
    sizes["patch_embed.proj"] = (width, 3, 2, PATCH, PATCH)
    sizes["merger.norm"] = (width,)
    sizes["merger.linear_fc1"] = (4 * width, 4 * width)
    sizes["merger.linear_fc2"] = (shape.width, 4 * width)
    yield "model.visual.pos_embed.weight", (48 * 48, width)
    for name, size in sizes.items():
        yield f"model.visual.{name}.weight", size
        yield f"model.visual.{name}.bias", size[:1]


def adapter_tensors(shape: Shape) -> Tensors:
    for name, size in text_tensors(shape):
        if name.endswith("_proj.weight"):
            stem = f"base_model.model.{name.removesuffix('.weight')}"
            yield f"{stem}.lora_A.weight", (RANK, size[1])
            yield f"{stem}.lora_B.weight", (size[0], RANK)


def write_tensors(path: Path, tensors: Tensors, seed: int) -> None:
    """Each tensor repeats a pool of prime length from a drawn place, which is far faster than drawing it."""
    sizes, header, end = dict(tensors), {}, 0
    for name, size in sizes.items():
        start, end = end, end + 2 * math.prod(size)
        header[name] = {"dtype": "F16", "shape": size, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    random = np.random.default_rng(seed)
    pool = (0.02 * random.standard_normal(1_000_003)).astype(np.float16)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, size in sizes.items():
            values = np.resize(np.roll(pool, random.integers(len(pool))), size)
            # The other norms store their weights less one.
            is_gain = (
                len(size) == 1 and name.endswith("weight") and ("visual" in name or "linear_attn" in name)
            )
            file.write((values + 1 if is_gain else values).data)


def tokenizer_of(shape: Shape) -> dict[str, Any]:
    """Bytes, and then short runs of letters and JSON's punctuation, so that a grammar has much to weigh."""
    shown = [byte for byte in range(256) if chr(byte).isprintable() and byte != 32]
    pieces = [chr(code) for code in [*shown, *range(256, 512 - len(shown))]]
    alphabet = string.ascii_letters + string.digits + '"{}[],:Ġ'
    runs = ("".join(run) for length in (2, 3) for run in itertools.product(alphabet, repeat=length))
    pieces += itertools.islice(runs, shape.vocabulary - 256 - len(MARKERS))
    plain = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    return {
        "added_tokens": [plain | {"id": i, "content": text} for i, text in enumerate(MARKERS, len(pieces))],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {piece: i for i, piece in enumerate(pieces)},
            "merges": [[piece[:-1], piece[-1]] for piece in pieces[256:]],
        },
    }


def config_of(shape: Shape) -> dict[str, Any]:
    first_marker = shape.vocabulary - len(MARKERS)
    return {
        "model_type": "qwen3_5",
        "tie_word_embeddings": True,
        "image_token_id": first_marker + MARKERS.index("<|image_pad|>"),
        "text_config": {
            "num_hidden_layers": shape.layers,
            "layer_types": layer_types(shape),
            "hidden_size": shape.width,
            "intermediate_size": shape.feed_forward,
            "head_dim": HEAD,
            "num_attention_heads": shape.heads,
            "num_key_value_heads": shape.heads // 4,
            "linear_num_key_heads": shape.heads,
            "linear_num_value_heads": 2 * shape.heads,
            "vocab_size": shape.vocabulary,
            "eos_token_id": first_marker + MARKERS.index("<|im_end|>"),
            "mtp_num_hidden_layers": 1,
            "rope_parameters": {
                "rope_theta": 1e7,
                "partial_rotary_factor": 0.25,
                "mrope_section": [11, 11, 10],
            },
        },
        "vision_config": {
            "depth": shape.tower_layers,
            "hidden_size": shape.tower_width,
            "intermediate_size": 4 * shape.tower_width,
            "num_heads": shape.tower_width // TOWER_HEAD,
            "out_hidden_size": shape.width,
            "deepstack_visual_indexes": [],
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets model, adapter-1 and adapter-2")
    parser.add_argument("--shape", choices=SHAPES, default="4b")
    options = parser.parse_args()
    shape, model = SHAPES[options.shape], options.folder / "model"

    model.mkdir(parents=True)
    processor = {"patch_size": PATCH, "size": {"shortest_edge": 65536, "longest_edge": 16777216}}
    for name, contents in {
        "config.json": config_of(shape),
        "tokenizer.json": tokenizer_of(shape),
        "tokenizer_config.json": {"chat_template": TEMPLATE, "eos_token": "<|im_end|>"},
        "preprocessor_config.json": processor | {"image_mean": [0.5] * 3, "image_std": [0.5] * 3},
    }.items():
        (model / name).write_text(json.dumps(contents))
    parts = text_tensors(shape), mtp_tensors(shape), tower_tensors(shape)
    write_tensors(model / "model.safetensors", itertools.chain(*parts), 0)
    for seed in 1, 2:
        (adapter := options.folder / f"adapter-{seed}").mkdir()
        settings = {"peft_type": "LORA", "r": RANK, "lora_alpha": RANK}
        (adapter / "adapter_config.json").write_text(json.dumps(settings))
        write_tensors(adapter / "adapter_model.safetensors", adapter_tensors(shape), seed)


if __name__ == "__main__":
    main()
