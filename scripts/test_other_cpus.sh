#!/usr/bin/env bash
# Checks the instruction sets that an x86-64 machine with AVX2 may lack: the newer x86 ones in simulation, and Arm's
# under QEMU. Emulated CPUs of several ages show that each is given kernels that it can run. Needs build/samebits.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/quiet_build.sh

if [[ $(uname -m) != x86_64 ]]; then
    echo "The other CPUs were not checked: that takes an x86-64 machine." >&2
    exit 0
fi

# Usage: build NAME CMAKE OPTIONS...
build() {
    echo "== $1"
    quiet_build tests/other_cpus "build/other_cpus/$1" all "${@:2}"
}

# Whole runs, and the cases with the largest integer sums and with ragged ends. All cases would take minutes.
cases=(golden 107x512 37x576 rope=partial argmax "all alike" "width=173")

build simulated -DCMAKE_C_COMPILER=clang -DCMAKE_C_FLAGS=-O1 -DSIMULATE_X86=ON
for set in avx_vnni avx512 amx; do
    build/other_cpus/simulated/check $set $set "${cases[@]}" attention
done

build arm -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_C_FLAGS=-O2 \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
qemu-aarch64 -cpu cortex-a53 build/other_cpus/arm/check best neon "${cases[@]}"
qemu-aarch64 -cpu neoverse-n1 build/other_cpus/arm/check best dotprod "${cases[@]}"
qemu-aarch64 -cpu max build/other_cpus/arm/check best i8mm "${cases[@]}"
qemu-aarch64 -cpu neoverse-n1 build/other_cpus/arm/verify <tests/receipts/tiny-llama.json

echo "== x86-64 without AVX"
qemu-x86_64 -cpu Nehalem build/samebits devices --check --device cpu --filter "golden tiny-llama mixed"
