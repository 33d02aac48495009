"""The files that releases stored, which every later one must open."""

import hashlib
import json
import math

import fp8
import numpy as np
from project import ROOT

FOLDER = ROOT / "tests/compatibility"
HASHES = json.loads((FOLDER / "hashes.json").read_text())
Z_IMAGE = {"--diffusion-model": "transformer-q8_2f", "--llm": "text-q8_0", "--vae": "vae-f16"}
Z_IMAGE_FLAGS = [word for flag, name in Z_IMAGE.items() for word in (flag, FOLDER / f"z-image/{name}.gguf")]


def tensor_of(name, outline):
    """An outline is a list of integers, or a type and a shape. Kept hashes depend on every bit of this."""
    if isinstance(outline, list):
        return np.array(outline, np.int64)
    kind, *sizes = outline.split()
    shape = [*map(int, sizes)]
    noise = np.frombuffer(hashlib.shake_128(name.encode()).digest(math.prod(shape)), np.uint8).reshape(shape)
    if kind == "U8":
        return 120 + noise % 3 if name.endswith("_scales") else noise
    if kind == "F8_E4M3":
        return (noise & (0x3F if "scale" in name else 0xBF)).view(np.int8)
    # Gains, scales and upper bounds are positive, and lower bounds negative.
    is_signed = name.endswith("bias") or (len(shape) > 1 and "scale" not in name)
    centre = 0 if is_signed else -1 if name.endswith("_min") else 1
    return np.array(centre + (noise - 128.0) / 512, np.float32)


def write_outlined_folder(outline, folder):
    """An outline has a folder's files by name. Its tensors come from their names, so they take no room."""
    for name, content in json.loads(outline.read_text()).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".safetensors":
            fp8.save({key: tensor_of(key, each) for key, each in content.items()}, path)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content))
    return folder
