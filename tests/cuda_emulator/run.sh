#!/usr/bin/env bash
# Builds samebits with an emulated GPU in build-emulator, and runs it with these arguments:
#   tests/cuda_emulator/run.sh devices --check --device cuda --filter conv
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
folder=$here/../../build-emulator
[[ -e $folder/CMakeCache.txt ]] || cmake -S "$here" -B "$folder" --log-level=NOTICE >&2
cmake --build "$folder" --target samebits >&2
exec "$folder/samebits/samebits" "$@"
