"""The fuzzers' targets. As a program, it builds them with libFuzzer, ASan and UBSan, and runs each."""

import argparse
import io
import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import wave
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
import small_models
from conftest import ROOT

BUILD = ROOT / "build" / "fuzz"
FOUND = ROOT / "tests" / "fuzz" / "found"  # inputs that once showed a fault, in a folder for each target
FLAGS = "-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Hi é"}]},
    {"role": "assistant", "tool_calls": [{"function": {"name": "now", "arguments": '{"a": [1.5, null]}'}}]},
    {"role": "tool", "content": "noon"},
]


@dataclass
class Target:
    harness: str
    settings: dict
    seeds: list

    def write_seeds(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for index, seed in enumerate(self.seeds):
            (folder / f"seed-{index}").write_bytes(seed)

    def environment(self):
        return os.environ | {f"FUZZ_{name.upper()}": str(value) for name, value in self.settings.items()}


def whole_file(job, model, name):
    return Target(
        "model_file", {"job": job, "model": model, "file": model / name}, [(model / name).read_bytes()]
    )


def part_of_file(job, model, file, start, end):
    settings = {"job": job, "model": model, "file": file, "offset": start}
    return Target("model_file", settings, [file.read_bytes()[start:end]])


def gguf_header(job, path):
    return part_of_file(job, path, path, 0, gguf.GGUFReader(path).data_offset)


def safetensors_header(job, model, name):
    return part_of_file(
        job, model, model / name, 0, 8 + struct.unpack_from("<Q", (model / name).read_bytes())[0]
    )


def sound(width, channels):
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((channels, width, 8000, 0, "NONE", ""))
        file.writeframes(bytes(range(96)))
    return data.getvalue()


def array(shape):
    np.save(data := io.BytesIO(), np.ones(shape, np.float32))
    return data.getvalue()


def targets(root):
    """`root` holds the small models, which a run may spoil."""
    llama, bert, pipeline, whisper = root / "llama", root / "bert", root / "pipeline", root / "whisper.bin"
    tensors_start = whisper.read_bytes().index(b"decoder.") - 16
    templates = [path.read_bytes() for path in sorted((ROOT / "tests/templates").iterdir())]
    text = "It's 12.5 Äpfel,  你好 🎉\r\n<|im_end|> ﬁ\t".encode()
    return {
        "gguf": gguf_header("generate", root / "llama.gguf"),
        "gguf_encoder": gguf_header("embed", root / "bert.gguf"),
        "safetensors": safetensors_header("generate", llama, "model.safetensors"),
        "config": whole_file("generate", llama, "config.json"),
        "config_encoder": whole_file("embed", bert, "config.json"),
        "config_transformer": whole_file("draw", pipeline, "transformer/config.json"),
        "config_vae": whole_file("draw", pipeline, "vae/config.json"),
        "whisper_header": part_of_file("transcribe", whisper, whisper, 0, 56),
        "whisper_tensors": part_of_file("transcribe", whisper, whisper, tensors_start, tensors_start + 2048),
        "chat": Target(
            "chat",
            {"model": llama},
            [template + b"\0" + json.dumps(MESSAGES).encode() for template in templates],
        ),
        **{
            name: Target(name, {}, [path.read_bytes() for path in sorted((FOUND.parent / name).iterdir())])
            for name in ("schema", "pattern", "receipt")
        },
        "audio": Target("audio", {}, [sound(1, 1), sound(2, 2), sound(3, 1), sound(4, 3)]),
        "npy": Target("latents", {"file": root / "latents.npy"}, [array((2, 2, 2)), array((1, 1, 2, 3))]),
        **{
            f"{kind}_data": whole_file("tokenize", root / kind, "tokenizer.json")
            for kind in small_models.TOKENIZERS
        },
        **{
            f"{kind}_text": Target("text", {"model": root / kind}, [text]) for kind in small_models.TOKENIZERS
        },
    }


def fuzz(name, seconds, pristine):
    root = shutil.copytree(pristine, pristine.with_name(name))
    target = targets(root)[name]
    corpus = BUILD / "corpus" / name
    target.write_seeds(corpus)
    command = [BUILD / f"fuzz_{target.harness}", corpus, f"-max_total_time={seconds}", "-timeout=30"]
    # A file may ask for any amount of memory, and is refused if it cannot be had.
    command += ["-malloc_limit_mb=100000000", "-rss_limit_mb=4096", f"-artifact_prefix={BUILD}/{name}-"]
    sanitizer = {"ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=1024"}
    with (BUILD / f"{name}.log").open("w") as log:
        status = subprocess.call(command, env=target.environment() | sanitizer, stderr=log)
    print(f"{name}: {(BUILD / f'{name}.log').read_text(errors='replace').splitlines()[-1]}", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all targets")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    arguments = parser.parse_args()
    sets = subprocess.check_output([ROOT / "scripts/instruction_sets.sh"], text=True).strip()
    options = [
        "-DSAMEBITS_CUDA=OFF",
        "-DSAMEBITS_VULKAN=OFF",
        "-DSAMEBITS_TESTS=ON",
        "-DCMAKE_BUILD_TYPE=None",
    ]
    options += ["-DCMAKE_C_COMPILER=clang", f"-DCMAKE_C_FLAGS={FLAGS}", f"-DSAMEBITS_OPTIMISED_SETS={sets}"]
    subprocess.run(["cmake", "-S", ROOT, "-B", BUILD, "--log-level=NOTICE", *options], check=True)
    subprocess.run(["cmake", "--build", BUILD, "--target", "fuzzers"], check=True, stdout=subprocess.DEVNULL)
    with tempfile.TemporaryDirectory() as scratch:
        pristine = small_models.write_all(Path(scratch) / "pristine")
        passed = [fuzz(name, arguments.seconds, pristine) for name in arguments.names or targets(pristine)]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
