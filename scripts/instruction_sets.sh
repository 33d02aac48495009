#!/usr/bin/env bash
# Prints, as a CMake list, the instruction sets whose kernels build/samebits uses on this machine.
set -euo pipefail
cd "$(dirname "$0")/.."

best=$(build/samebits devices --device cpu | sed -n 's/^cpu *\([a-z0-9_]*\),.*/\1/p')
echo "${best/amx/amx;avx512}"
