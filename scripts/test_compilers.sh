#!/usr/bin/env bash
# Shows that neither the compiler nor its optimiser changes a bit: each build must give the golden hashes.
# Needs build/samebits.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/golden_sample.sh
source scripts/quiet_build.sh

# Usage: build NAME COMPILER FLAGS
build() {
    folder=build/compilers/$1
    echo "== $2 $3"
    build_for_cpu "$folder" samebits "$2" "$3"
}

# Usage: check DEVICE FILTER...
check() {
    for filter in "${@:2}"; do
        "$folder/samebits" devices --check --device "$1" ${filter:+--filter "$filter"}
    done
}

for compiler in gcc clang; do
    build $compiler-O0 $compiler -O0
    check scalar "${golden_sample[@]}"
    check cpu golden
done

# With the machine's own instructions at hand, a compiler would fuse multiplies and adds if it could.
build gcc-O3 gcc "-O3 -march=native"
check scalar golden
check cpu ""

build clang-O3 clang -O3
check scalar golden
check cpu ""
