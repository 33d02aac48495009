"""Writes a GGUF file of random weights in the shape of a 1B or an 8B Llama, for timing."""

import argparse
import importlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

gguf: Any = importlib.import_module("gguf")

HEADS, KEY_HEADS, VOCABULARY = 32, 8, 128256


class Shape(NamedTuple):
    layers: int
    width: int
    feed_forward: int


SHAPES = {"1b": Shape(16, 2048, 8192), "8b": Shape(32, 4096, 14336)}

# The encoding of most matrices, and of those that a mix keeps more precise.
TYPES = {
    "q4_k_m": ("Q4_K", "Q6_K"),
    "q8_0": ("Q8_0", "Q8_0"),
    "f16": ("F16", "F16"),
    "bf16": ("BF16", "BF16"),
}

# Where a block's half scales lie, and values for them that give centred weights of about 0.02.
HALVES = {"Q4_K": {0: 8e-5, 2: 6e-4}, "Q6_K": {208: 1.5e-5}, "Q8_0": {0: 2.7e-4}}


def matrices(shape: Shape) -> Iterator[tuple[str, int, int, bool]]:
    """Name, rows, columns, and whether llama.cpp's Q4_K_M keeps it more precise."""
    width, key_width = shape.width, shape.width // HEADS * KEY_HEADS
    yield "token_embd", VOCABULARY, width, False
    yield "output", VOCABULARY, width, True
    for layer in range(shape.layers):
        edge = shape.layers // 8
        precise = layer < edge or layer >= shape.layers - edge or (layer - edge) % 3 == 2
        yield f"blk.{layer}.attn_q", width, width, False
        yield f"blk.{layer}.attn_k", key_width, width, False
        yield f"blk.{layer}.attn_v", key_width, width, precise
        yield f"blk.{layer}.attn_output", width, width, False
        yield f"blk.{layer}.ffn_gate", shape.feed_forward, width, False
        yield f"blk.{layer}.ffn_up", shape.feed_forward, width, False
        yield f"blk.{layer}.ffn_down", width, shape.feed_forward, precise


def random_bytes(random: np.random.Generator, encoding: str, weights: int) -> NDArray[np.uint8]:
    if encoding in ("F16", "BF16"):
        values = random.standard_normal(weights, np.float32) * 0.02
        halves = values.astype(np.float16) if encoding == "F16" else values.view(np.uint16)[1::2].copy()
        return halves.view(np.uint8)
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[encoding]]
    blocks = random.integers(256, size=(weights // block_weights, block_bytes), dtype=np.uint8)
    for offset, scale in HALVES[encoding].items():
        blocks.view(np.float16)[:, offset // 2] = scale
    return blocks


def describe(writer: Any, shape: Shape) -> None:
    writer.add_block_count(shape.layers)
    writer.add_context_length(32768)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(VOCABULARY)


def copy_tokenizer(writer: Any, path: str) -> None:
    for name, field in gguf.GGUFReader(path).fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), *field.types)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("type", choices=TYPES)
    parser.add_argument("path")
    parser.add_argument("--shape", choices=SHAPES, default="1b")
    parser.add_argument("--tokenizer", help="a GGUF file with Llama 3's, which a grammar needs")
    options = parser.parse_args()
    shape = SHAPES[options.shape]

    writer = gguf.GGUFWriter(options.path, "llama")
    describe(writer, shape)
    if options.tokenizer:
        copy_tokenizer(writer, options.tokenizer)
    else:
        writer.add_tokenizer_model("none")
    norms = [f"blk.{layer}.{part}_norm" for layer in range(shape.layers) for part in ["attn", "ffn"]]
    for name in ["output_norm", *norms]:
        writer.add_tensor(f"{name}.weight", np.ones(shape.width, np.float32))
    random = np.random.default_rng(0)
    for name, rows, columns, precise in matrices(shape):
        encoding = TYPES[options.type][precise]
        data = random_bytes(random, encoding, rows * columns).reshape(rows, -1)
        writer.add_tensor(f"{name}.weight", data, raw_dtype=gguf.GGMLQuantizationType[encoding])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
