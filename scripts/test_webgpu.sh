#!/usr/bin/env bash
# Usage: test_webgpu.sh VENV [FILTER...]
# Checks the WebGPU back end with the wgpu-native and the lavapipe that install_tools.py put in VENV. With filters
# it runs those cases of the kernel checker, of which "" is all, and else a sample.
# Needs a build with the options of `make test`, in $BUILD or else in build/.
set -euo pipefail
venv=$(realpath "$1")
cd "$(dirname "$0")/.."
build=${BUILD:-build}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export VK_DRIVER_FILES=$venv/vulkan/share/vulkan/icd.d/lvp_icd.$(uname -m).json VK_LOADER_LAYERS_DISABLE='~implicit~'
export LD_LIBRARY_PATH=$venv/vulkan/lib XDG_CACHE_HOME=$scratch
export SAMEBITS_WEBGPU_LIBRARY=$venv/webgpu/wgpu/resources/libwgpu_native-release.so

# Usage: check TIER FILTER...
check() {
    for filter in "${@:2}"; do
        echo "== $1: ${filter:-everything}"
        "$build/samebits" devices --check --device webgpu --isa "$1" ${filter:+--filter "$filter"} | tee "$scratch/log"
        grep -q -F "$1 kernels; probe passed" "$scratch/log"
    done
}

# Usage: refused TEXT VARIABLE=VALUE
refused() {
    if env "$2" "$build/samebits" devices --device webgpu 2>"$scratch/log" || ! grep -F "$1" "$scratch/log"; then
        echo "error: with $2, the device was not refused with \"$1\"" >&2
        exit 1
    fi
}

if [[ $# -gt 1 ]]; then
    check wg-dot "${@:2}"
    exit
fi

refused "wgpu-native was not found" SAMEBITS_WEBGPU_LIBRARY=
refused "names no library" SAMEBITS_WEBGPU_LIBRARY="$scratch/none.so"
refused "is not wgpu-native 29" SAMEBITS_WEBGPU_LIBRARY=libm.so.6
refused "found no adapter" VK_DRIVER_FILES="$scratch/none.json"
"$build/test_webgpu"

# The shaders are Vulkan's, so these runs need only reach every one of them.
check wg-dot "tiny-mixtral q4_k_m" tiny-parakeet "tiny-z-image q8_2f" "streams count=3" "causal taps" pick \
    "q8-cache heads=2/2"
check wg-plain "matmul q4_k 7x256"
