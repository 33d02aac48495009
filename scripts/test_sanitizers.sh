#!/usr/bin/env bash
# Usage: test_sanitizers.sh VENV [all | NAME...]
# Runs golden hashes, the unit tests and the quick Python tests under ASan and UBSan; with `all`, every Python test
# that can run there; with names, only those files tests/*/test_NAME.py. Needs what `make test` builds and installs.
set -euo pipefail
venv=$(realpath -s "$1")
cd "$(dirname "$0")/.."
source scripts/golden_sample.sh
source scripts/quiet_build.sh
build=$PWD/build/sanitizers

quick=(fuzz_corpus gguf_files folders tokenizer_errors)

# These cap or measure memory, replace the allocator, link other programs to the library, or have their own build or network.
impossible=(exhaustion limits memory server_allocations install wheel substitutes module static_page ray)
unfit="memory_does_not_grow or flat_memory or may_fail[files"

# These want their own bus errors or preloaded library, or start a browser, which hangs with ASan preloaded.
unfit+=" or another_mapping or pass_bus_errors_on or passed_over_a_card or a_sandbox_shows or without_a_card"
unfit+=" or test_python_warns or the_page_attaches"

# Python loads the library in these and with those imports, so it needs ASan preloaded, and its own leaks hide ours.
in_process=(chat chat_templates encoder_tokenizers jinja llama_cpp_vocabularies tokenizer tokenizer_settings)
loads_library='^(import|from) (samebits|grammar_models|interrupts)\b'

# By default a report exits with 1, as a refusal does.
export ASAN_OPTIONS=exitcode=70:allocator_may_return_null=1 UBSAN_OPTIONS=exitcode=70:print_stacktrace=1
unset PYTHONDONTWRITEBYTECODE

# Usage: run_python NAME...
# pytest's usual capture would lose a report that ends its own process.
run_python() {
    local name files=()
    for name in "$@"; do
        files+=(tests/*/"test_$name.py")
    done
    [[ $# == 0 ]] || SAMEBITS_BINARY=$build/samebits "$venv/bin/python" -m pytest -q -ra -p no:cacheprovider \
        --capture=sys -o pythonpath="$build/python tests/support tests/references bench" -k "not ($unfit)" "${files[@]}"
}

echo "== ASan and UBSan"
build_for_cpu "$build" all gcc "-O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all" \
    -DSAMEBITS_TESTS=ON

if [[ ${2:-all} == all ]]; then
    for filter in "${golden_sample[@]}"; do
        "$build/samebits" devices --check --device scalar --filter "$filter"
    done
    "$build/samebits" devices --check --device cpu --filter golden
    ctest --test-dir "$build" --output-on-failure --no-tests=error
fi

case ${2:-} in
"") names=("${quick[@]}") ;;
all) mapfile -t names < <(basename -s .py tests/*/test_*.py | cut -d _ -f 2-) ;;
*) names=("${@:2}") ;;
esac
apart=() preloaded=()
for name in "${names[@]}"; do
    if [[ " ${impossible[*]} " == *" $name "* ]]; then
        echo "test_$name.py cannot run under ASan"
    elif [[ " ${in_process[*]} " == *" $name "* ]] || grep -qE "$loads_library" tests/*/"test_$name.py"; then
        preloaded+=("$name")
    else
        apart+=("$name")
    fi
done

# With ASan preloaded, espeak-ng never ends.
mkdir -p "$build/tools"
printf '#!/bin/sh\nLD_PRELOAD= exec %s "$@"\n' "$(command -v espeak-ng)" >"$build/tools/espeak-ng"
chmod +x "$build/tools/espeak-ng"
PATH=$build/tools:$PATH

status=0
run_python "${apart[@]}" || status=1
LD_PRELOAD="$(gcc -print-file-name=libasan.so) libstdc++.so.6" ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 \
    run_python "${preloaded[@]}" || status=1
exit $status
