#!/usr/bin/env bash
# Runs a sample of the kernel checker on the emulated GPUs of tests/cuda_emulator: Hopper, and compute capability 8.0.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/golden_sample.sh
source scripts/quiet_build.sh

if [[ $(uname -sm) != "Linux x86_64" ]] || ! grep -q -w avx2 /proc/cpuinfo; then
    echo "The CUDA emulator was not run: that takes Linux and an x86-64 CPU with AVX2." >&2
    exit 0
fi

# Of the CPU's kernels only the scalar ones run, so little is worth optimising.
folder=build/cuda_emulator
quiet_build tests/cuda_emulator $folder samebits-sm80 -DSAMEBITS_VULKAN=OFF -DCMAKE_BUILD_TYPE=None \
    -DSAMEBITS_OPTIMISED_SETS=generic -DCMAKE_C_FLAGS=-O1 -DCMAKE_CXX_FLAGS=-O2

# Usage: check COMMAND TIER FILTER...
# A failed probe falls back to the lower tier, so the output must name the one that is wanted.
check() {
    for filter in "${@:3}"; do
        echo "== emulated $2: $filter"
        "$folder/samebits/$1" devices --check --device cuda --filter "$filter" | tee $folder/check.log
        if ! grep -q -F "$2 kernels" $folder/check.log; then
            echo "error: the $2 kernels were not used" >&2
            exit 1
        fi
    done
}

# With so few, small cases take the largest tiles, and a block reuses its stages for many.
export EMULATED_MULTIPROCESSORS=2
cases=(107x512 epilogues experts rope=partial cross plain relative "delta heads=3" weighted conv "all alike"
    "streams count=3" "causal taps" "sparse heads=3/" sinks "q8-cache heads=" "a scale for each")

check samebits sm90 golden "${cases[@]}" scattered "large step" "draw width=513"
check samebits-sm80 sm80 "${golden_sample[@]}" "${cases[@]}" "large step: heads"

# A cut, with experts that go to the CPU for a step of one row and are streamed for any other.
$folder/samebits/samebits devices --check --device cuda,cuda --split 1,1 --cpu-moe --stream-rows 2 --expert-cache 3 \
    --filter "moe q4_k_m"
quiet_build tests/cuda_emulator $folder test_host_experts
$folder/test_host_experts

# The consumer cards have less shared memory, and so take other tiles.
EMULATED_SHARED_KIB=99 check samebits-sm80 sm80 "tiny-llama mixed" epilogues conv plain
