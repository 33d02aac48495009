"""Compares `samebits image` with diffusers, part by part, on pipelines with random weights.

The tests use it on small ones. As a command it prints the errors at the real widths, with few layers, which
takes some minutes and 8 GB of memory. Usage: image_accuracy.py SCRATCH_FOLDER
"""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

import gguf
import numpy as np
import pipelines
from PIL import Image
from project import BINARY, ROOT
from safetensors.numpy import save_file

REAL_WIDTHS = {
    "width": 3840,
    "head_width": 128,
    "layers": 1,
    "text_width": 2560,
    "text_hidden": 9728,
    "text_heads": (32, 8, 128),
    "vae_widths": (128, 256, 512, 512),
    "vae_blocks": 2,
    "vae_groups": 32,
}
SAVED_AS = {"text_encoder": "caption", "transformer": "velocity-2", "vae": "decoded"}
QWEN_NAMES = {
    r"blk\.": "layers.",
    "token_embd": "embed_tokens",
    "attn_output": "self_attn.o_proj",
    r"attn_([qkv])\.": r"self_attn.\1_proj.",
    r"ffn_(gate|up|down)": r"mlp.\1_proj",
}


@dataclass
class Case:
    """The default size has 15 patches, so its rows need padding."""

    model: dict = field(default_factory=dict)
    prompt: str = "an old lighthouse"
    negative_prompt: str = ""
    width: int = 80
    height: int = 48
    steps: int = 3
    cfg_scale: float = 1
    types: tuple = ()  # to convert the transformer and the text encoder to
    saves: bool = False  # diffusers saves the pipeline again

    def flags(self):
        sizes = ["-W", self.width, "-H", self.height, "--steps", self.steps, "--cfg-scale", self.cfg_scale]
        return ["-p", self.prompt, "-n", self.negative_prompt, *sizes, "-s", 5, "-t", 1]


def samebits(*arguments):
    subprocess.run([BINARY, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def matrices_of(path):
    """A GGUF file's matrices as f32, by the gguf package and docs/reference/models.md."""
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    for name, tensor in tensors.items():
        if tensor.tensor_type == gguf.GGMLQuantizationType.I8:
            rows, columns = (
                tensors[name.replace("weight", f"{side}_scale")].data for side in ("row", "column")
            )
            yield name, tensor.data * rows.astype(np.float32)[:, None] * columns.astype(np.float32)
        elif name.endswith(".weight") and tensor.data.ndim == 2:
            yield name, gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float32)


def transformer_weights(path, names):
    """Under these names of diffusers."""
    stored = dict(matrices_of(path))
    for name in [name for name in stored if ".qkv." in name]:
        stored |= {
            name.replace("qkv", f"to_{part}"): rows
            for part, rows in zip("qkv", np.split(stored[name], 3), strict=True)
        }
    return {name: stored[key] for name in names if (key := pipelines.original_name(name)) in stored}


def text_encoder_weights(path):
    weights = {}
    for name, values in matrices_of(path):
        for pattern, replacement in QWEN_NAMES.items():
            name = re.sub(pattern, replacement, name)
        weights[name] = values
    return weights


def run_ours(case, folder):
    pipeline = pipelines.Pipeline(**case.model)
    path, names = pipeline.write(folder / "pipeline"), list(pipeline.transformer)
    del pipeline
    pipelines.write_json(folder / "job.json", asdict(case) | {"pipeline": str(path)})
    samebits("image", "-m", path, *case.flags(), "--save-tensors", folder, "-o", folder / "ours.png")
    for kind in case.types:
        output = folder / kind
        output.mkdir(exist_ok=True)
        transformer, encoder = output / "transformer.gguf", output / "text_encoder.gguf"
        samebits("convert", path, "-o", transformer, "--type", kind, "-t", 1)
        samebits("convert", path / "text_encoder", "-o", encoder, "--type", kind, "-t", 1)
        parts = ["-m", path, "--diffusion-model", transformer, "--llm", encoder]
        samebits("image", *parts, *case.flags(), "--save-tensors", output, "-o", output / "ours.png")
        save_file(transformer_weights(transformer, names), output / "transformer.safetensors")
        save_file(text_encoder_weights(encoder), output / "text_encoder.safetensors")


def run_cases(cases):
    """`cases` has a Case for each folder."""
    for folder, case in cases.items():
        run_ours(case, folder)
    python = Path(sys.prefix) / "transformers/bin/python"
    assert python.exists(), "run scripts/install_python.sh .venv transformers"
    subprocess.run([python, ROOT / "tests/references/run_diffusers.py", *cases], check=True)


def pixels_of(path):
    return np.asarray(Image.open(path))


def psnr(pixels, expected):
    return 10 * np.log10(255**2 / max(np.mean((pixels.astype(float) - expected) ** 2), 1e-9))


def picture_psnr(folder):
    return psnr(pixels_of(folder / "ours.png"), pixels_of(folder / "expected.png"))


def errors(folder, part, kind=None):
    """Relative to f32: ours, and that of bfloat16 or of the quantized weights with f32 activations."""
    expected = np.load(folder / "expected.npz")
    truth = expected[f"{part} {kind} float32" if kind else f"{part} float32"].astype(float)
    other = expected[f"{part} {kind} weights" if kind else f"{part} bfloat16"]
    ours = np.load(folder / (kind or "") / f"{SAVED_AS[part]}.npy")
    assert ours.shape == truth.shape
    return [np.linalg.norm(values - truth) / np.linalg.norm(truth) for values in (ours, other)]


def largest_activation(folder, part):
    return float(np.load(folder / "expected.npz")[f"{part} largest"])


def main(scratch):
    for gain, types in ((1, ("q8_0", "q8_2f")), (2**20, ())):
        folder = scratch / f"gain-{gain}"
        run_cases({folder: Case(REAL_WIDTHS | {"gain": gain}, steps=2, types=types)})
        print(f"PSNR {picture_psnr(folder):.1f} dB")
        for part in SAVED_AS:
            for kind in [None, *(types if part != "vae" else ())]:
                ours, other = errors(folder, part, kind)
                report = {
                    "part": part,
                    "type": kind or "f32",
                    "ours": ours,
                    "weights alone" if kind else "bfloat16": other,
                }
                print(
                    json.dumps(report | {"largest activation": largest_activation(folder, part)}), flush=True
                )
        shutil.rmtree(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
