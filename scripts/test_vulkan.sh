#!/usr/bin/env bash
# Usage: test_vulkan.sh FOLDER [TIER...]
# Checks the Vulkan back end on the lavapipe that install_tools.py put in FOLDER, under the validation layers.
# With tiers (vk-matrix, vk-dot, vk-plain) it runs the whole kernel checker in each, and else a sample.
# Needs a build with -DSAMEBITS_VULKAN_SDK=FOLDER -DSAMEBITS_TESTS=ON, in $BUILD or else in build/.
set -euo pipefail
folder=$(realpath "$1")
cd "$(dirname "$0")/.."
source scripts/golden_sample.sh
build=${BUILD:-build}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export VK_DRIVER_FILES=$folder/share/vulkan/icd.d/lvp_icd.$(uname -m).json
export VK_LAYER_PATH=$folder/share/vulkan/explicit_layer.d VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
export VK_LOADER_LAYERS_DISABLE='~implicit~' LD_LIBRARY_PATH=$folder/lib XDG_CACHE_HOME=$scratch

fail() {
    echo "error: $1" >&2
    exit 1
}

# Usage: validated TEXT COMMAND...
# The command must succeed and print the text, and the layers must print nothing.
validated() {
    "${@:2}" 2>&1 | tee "$scratch/log"
    grep -q -F "$1" "$scratch/log" || fail "the output lacks \"$1\""
    ! grep -q -E 'Validation (Error|Warning)|VUID-' "$scratch/log" || fail "the validation layers complained"
}

# Usage: check TIER FILTER...
check() {
    for filter in "${@:2}"; do
        echo "== $1: ${filter:-everything}"
        validated "$1 kernels" "$build/samebits" devices --check --device vulkan --isa "$1" \
            ${filter:+--filter "$filter"}
    done
}

VK_LOADER_DEBUG=layer "$build/samebits" devices --device vulkan >"$scratch/log" 2>&1 ||
    fail "$(tail -n 1 "$scratch/log")"
grep -q 'Insert instance layer.*validation' "$scratch/log" || fail "the validation layers were not loaded"

if [[ $# -gt 1 ]]; then
    for tier in "${@:2}"; do
        check "$tier" ""
    done
    exit
fi

VK_DRIVER_FILES=$scratch/none.json validated "no Vulkan driver" "$build/samebits" devices
validated PASSED "$build/test_vulkan"

# The golden runs use every encoding and all four jobs. The lower tiers differ only in matmul and attention.
check vk-matrix golden gather epilogues 107x512 precise experts edges relative cross axes plain norms pool \
    argmax conv depthwise "group norm" pick pixels delta "streams count=3" "causal taps" "sparse heads=3/" \
    "q8-cache heads=2/"
# A cut, with one layer's experts on the CPU.
validated "placed 1 layer" "$build/samebits" devices --check --device vulkan,vulkan --split 1,1 --n-cpu-moe 1 \
    --filter "tiny-qwen3moe q4_k_m"
check vk-dot "${golden_sample[@]}" 107x512 conv brief
check vk-plain "${golden_sample[@]}" 107x512

# Subgroups of 4, which are too small for the matrix kernels, in place of 8.
LP_NATIVE_VECTOR_WIDTH=128 check vk-dot "tiny-qwen3moe q4_k_m"
