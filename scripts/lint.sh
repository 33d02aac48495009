#!/usr/bin/env bash
# Usage: lint.sh VENV
# Runs every check, then fails if any did. clang-tidy reads the compile commands in build/.
set -uo pipefail
cd "$(dirname "$0")/.." || exit 1

venv=$1
failed=()

step() {
    echo "== $1"
    "${@:2}" || failed+=("$1")
}

# Releases format and warn differently, so one is named.
format_c() {
    find include src hub apps wasm examples bench tests \( -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp' \) -print0 |
        xargs -0 "${CLANG_FORMAT:-clang-format-14}" --dry-run -Werror
}

# The va_list checker keeps pointers into the first unit that a process reads, and takes other functions for va_start
# in the next. So a file that several targets compile keeps one command, and each file gets its own process.
list_c_once() {
    mkdir -p build/lint
    "$venv/bin/python" - <<'END'
import json, pathlib
listed = json.loads(pathlib.Path("build/compile_commands.json").read_text())
commands = {entry["file"]: entry for entry in listed if entry["file"].endswith(".c")}
pathlib.Path("build/lint/compile_commands.json").write_text(json.dumps(list(commands.values())))
print(*sorted(commands), sep="\n")
END
}

# Only what this machine compiles has the flags that it needs. The analyser follows each function for
# ANALYZER_NODES steps: its own default of 225000 takes five times as long, which CI cannot spare.
tidy_c() {
    list_c_once | xargs -d '\n' -n 1 -P "${CMAKE_BUILD_PARALLEL_LEVEL:-2}" "${CLANG_TIDY:-clang-tidy-14}" -p build/lint --quiet \
        --extra-arg=-fno-caret-diagnostics --extra-arg=-Wno-unknown-warning-option \
        --extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes="${ANALYZER_NODES:-25000}"}
}

step clang-format format_c
step "ruff check" "$venv/bin/ruff" check .
step "ruff format" "$venv/bin/ruff" format --check .
step mypy "$venv/bin/mypy" --strict bench python scripts tests/cuda_emulator
step biome "$venv/web/bin/biome" ci --error-on-warnings --colors=off web
step typescript "$venv/web/bin/node" "$venv/web/lib/node_modules/typescript/bin/tsc" --project web
step includes "$venv/bin/python" scripts/check_includes.py
step clang-tidy tidy_c

if [[ ${#failed[@]} -gt 0 ]]; then
    printf 'failed: %s\n' "${failed[@]}" >&2
    exit 1
fi
