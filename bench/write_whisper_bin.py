"""Writes a Hugging Face folder of Whisper as a file of whisper.cpp's. Usage: FOLDER OUT.bin TYPE"""

import importlib
import json
import re
import struct
import sys
from pathlib import Path
from typing import Any

import numpy as np

gguf: Any = importlib.import_module("gguf")
safetensors: Any = importlib.import_module("safetensors.numpy")

# The thousands number the layout of quantized blocks.
FILE_TYPES = {"f32": 0, "f16": 1, "q4_0": 2002, "q4_1": 2003, "q8_0": 2007, "q5_0": 2008, "q5_1": 2009}
RENAMES = [
    (r"^model\.", ""),
    (r"\.layers\.", ".blocks."),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("final_layer_norm", "mlp_ln"),
    ("_layer_norm", "_ln"),
    (r"encoder\.layer_norm", "encoder.ln_post"),
    ("layer_norm", "ln"),
    (r"embed_positions\.weight", "positional_embedding"),
    ("embed_tokens", "token_embedding"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
]


def integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def header(folder: Path, config: Any, kind: str) -> bytes:
    sizes = [config["vocab_size"]]
    for half, side in (("encoder", "source"), ("decoder", "target")):
        entries = f"max_{side}_positions", "d_model", f"{half}_attention_heads", f"{half}_layers"
        sizes += [config[entry] for entry in entries]
    bins = config["num_mel_bins"]
    filters = json.loads((folder / "preprocessor_config.json").read_text())["mel_filters"]
    return (
        integers(0x67676D6C, *sizes, bins, FILE_TYPES[kind], bins, 201) + np.array(filters, "<f4").tobytes()
    )


def tokens(folder: Path, count: int) -> bytes:
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {chr(256 + i): byte for i, byte in enumerate(others)}
    ids = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))["model"]["vocab"]
    texts = [bytes(byte_of[letter] for letter in spelling) for spelling in sorted(ids, key=ids.get)[:count]]
    return integers(count) + b"".join(integers(len(text)) + text for text in texts)


def tensor(name: str, values: Any, kind: str) -> bytes:
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    if values.ndim == 1 or "positional" in name or kind == "f32":
        kind = "f32"
    elif values.ndim == 3:
        kind = "f16"
    shape = [1, *values.shape] if "conv" in name and values.ndim == 1 else values.shape[::-1]
    encoding = gguf.GGMLQuantizationType[kind.upper()]
    data: bytes = gguf.quantize(values.astype(np.float32), encoding).tobytes()
    return integers(len(shape), len(name), encoding, *shape) + name.encode() + data


def write(folder: Path, path: Path, kind: str) -> Path:
    config = json.loads((folder / "config.json").read_text())
    with path.open("wb") as file:
        file.write(header(folder, config, kind) + tokens(folder, config["eos_token_id"]))
        for name, values in safetensors.load_file(folder / "model.safetensors").items():
            file.write(tensor(name, values, kind))
    return path


if __name__ == "__main__":
    write(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
