#!/usr/bin/env bash
# Shows that neither the compiler nor its optimiser changes a bit: each build must give the golden hashes.
set -euo pipefail
cd "$(dirname "$0")/.."

# Usage: check NAME COMPILER FLAGS [FILTER OF THE CPU'S CASES]
check() {
    local folder=build/compilers/$1 compiler=$2 flags=$3
    echo "== $compiler $flags"
    mkdir -p "$folder"
    if ! {
        cmake -S . -B "$folder" -DSAMEBITS_CUDA=OFF -DCMAKE_BUILD_TYPE=None \
            -DCMAKE_C_COMPILER="$compiler" -DCMAKE_C_FLAGS="$flags" &&
            cmake --build "$folder" --target samebits
    } >"$folder/build.log" 2>&1; then
        cat "$folder/build.log" >&2
        exit 1
    fi
    "$folder/samebits" devices --check --device scalar --filter golden
    "$folder/samebits" devices --check --device cpu ${4:+--filter "$4"}
}

check gcc-O0 gcc -O0 golden
check clang-O0 clang -O0 golden
# With the machine's own instructions at hand, a compiler would fuse multiplies and adds if it could.
check gcc-O3 gcc "-O3 -march=native"
check clang-O3 clang -O3
check sanitizers gcc "-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all" golden
