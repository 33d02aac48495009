"""Times samebits and a natively built llama.cpp in turn on the same GGUF files, and prints the ratios.

Needs only Python and a C++ compiler. The first run builds llama-cpp-python into a virtual environment,
which takes several minutes. Without files it uses random weights in the shape of a 1B Llama.
llama.cpp slows down many times over when it has to share its cores, so on Linux a run that other processes
disturbed is repeated.
"""

import argparse
import platform
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from quiet import output_of, positive, undisturbed_result, usable_cores

BENCH = Path(__file__).resolve().parent
BUILD = BENCH.parent / "build"
PEER_PACKAGES = {"llama_cpp": "llama-cpp-python", "gguf": "gguf"}

# Flags of /proc/cpuinfo, and what llama.cpp calls them.
FEATURES = {
    "avx2": "AVX2",
    "fma": "FMA",
    "avx_vnni": "AVX_VNNI",
    "avx512f": "AVX512",
    "avx512_vnni": "AVX512_VNNI",
    "amx_int8": "AMX_INT8",
    "asimddp": "DOTPROD",
    "i8mm": "MATMUL_INT8",
}


def install_peer(environment: Path, packages: dict[str, str]) -> Path:
    """Takes modules and their packages, of which the first is built from source."""
    python = environment / "bin" / "python"
    if not python.exists():
        output_of(sys.executable, "-m", "venv", environment)
    for module, package in packages.items():
        if subprocess.run([python, "-c", f"import {module}"], capture_output=True, check=False).returncode:
            print(f"installing {package} into {environment}", file=sys.stderr)
            # A wheel, even one that pip cached, may have been built for another CPU.
            from_source = f"--no-binary={next(iter(packages.values()))}"
            output_of(python, "-m", "pip", "install", "--no-cache-dir", from_source, package)
    return python


def check_peer(python: Path, script: Path) -> str:
    """A peer that leaves out this CPU's instructions is several times slower, and no baseline."""
    description = output_of(python, script, "--describe").strip()
    cpu_info = Path("/proc/cpuinfo")
    flags = cpu_info.read_text().split() if cpu_info.exists() else []
    missing = [name for flag, name in FEATURES.items() if flag in flags and f" {name} = 1" not in description]
    if missing:
        sys.exit(f"the peer was built without {', '.join(missing)}: give --venv a new folder")
    return description


def time_samebits(model: Path, options: argparse.Namespace) -> list[float]:
    def bench(prompt: int, sequences: int) -> Any:
        sizes = ["-p", prompt, "-n", options.tokens, "-d", options.depth, "-np", sequences, "-r", 1]
        device = ["--device", "cpu", "-t", options.threads]
        return undisturbed_result(
            options.threads, options.binary, "bench", "-m", model, *device, *sizes, "--json"
        )

    alone = bench(options.prompt, 1)
    rates = [alone["prefill_tokens_per_s"], alone["decode_tokens_per_s"]]
    if options.sequences > 1:
        rates.append(bench(0, options.sequences)["decode_tokens_per_s"])
    return rates


def time_peer(python: Path, model: Path, options: argparse.Namespace) -> list[float]:
    sizes = [options.threads, options.prompt, options.tokens, options.depth, options.sequences]
    return list(undisturbed_result(options.threads, python, BENCH / "time_llama_cpp.py", model, *sizes))


def compare(python: Path, model: Path, options: argparse.Namespace) -> None:
    rounds = [
        (time_samebits(model, options), time_peer(python, model, options)) for _ in range(options.rounds)
    ]
    parts = ["prefill", "decode", f"decode, {options.sequences} sequences"]
    for index, part in enumerate(parts[: len(rounds[0][0])]):
        ours = statistics.median(own[index] for own, _ in rounds)
        theirs = statistics.median(peer[index] for _, peer in rounds)
        ratios = [own[index] / peer[index] for own, peer in rounds]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(
            f"| {model.stem} | {part} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} | {spread} |",
            flush=True,
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="GGUF files")
    parser.add_argument(
        "--types", nargs="+", choices=["q4_k_m", "q8_0", "f16", "bf16"], default=["q4_k_m", "q8_0"]
    )
    parser.add_argument("--binary", type=Path, default=BUILD / "samebits")
    parser.add_argument(
        "--venv", type=Path, default=BUILD / "speed-peer", help="made if missing, else reused"
    )
    parser.add_argument("-t", "--threads", type=positive, default=usable_cores())
    parser.add_argument("-p", "--prompt", type=positive, default=256, help="tokens to prefill")
    parser.add_argument("-n", "--tokens", type=positive, default=16, help="tokens to decode")
    parser.add_argument("-d", "--depth", type=int, default=0, help="tokens already in the cache")
    parser.add_argument("-s", "--sequences", type=positive, default=8, help="decoded together; 1 skips it")
    parser.add_argument("-r", "--rounds", type=positive, default=3)
    options = parser.parse_args()
    for path in [options.binary, *options.models]:
        if not path.is_file():
            parser.error(f"{path} is no file")
    return options


def main() -> None:
    options = parse_options()
    python = install_peer(options.venv, PEER_PACKAGES)
    print(check_peer(python, BENCH / "time_llama_cpp.py"))
    print(
        f"{platform.machine()}, {options.threads} threads, prefill {options.prompt}, "
        f"decode {options.tokens}, depth {options.depth}; median tokens a second of {options.rounds} rounds\n"
    )
    print("| model | part | samebits | llama.cpp | ratio | ratio by round |\n|---|---|---|---|---|---|")
    for model in options.models:
        compare(python, model, options)
    for kind in [] if options.models else options.types:
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / f"1b-{kind}.gguf"
            output_of(python, BENCH / "write_random_llama.py", kind, model)
            compare(python, model, options)


if __name__ == "__main__":
    main()
