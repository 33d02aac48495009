#!/usr/bin/env bash
# Usage: test_pip_install.sh [wheel] [sdist] [git]
# Installs the package in each way (by default all three) into a new virtual environment outside the checkout,
# and checks that it runs real models with the bits of build/samebits. `git` installs the last commit.
# PYTHON names an interpreter that has the packages `build` and `pip`; by default it is that of `make test`.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
reference=${SAMEBITS_BINARY:-$root/build/samebits}
[[ $# -gt 0 ]] || set -- wheel sdist git

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

quietly() {
    "$@" >log 2>&1 || { cat log >&2 && exit 1; }
}

text_model=hf:HuggingFaceTB/SmolLM2-135M-Instruct
embedding_model=hf:sentence-transformers/all-MiniLM-L6-v2
prompt="Once upon a time"

results_of_command() {
    "$1" logits -m $text_model -p "$prompt"
    "$1" run -m $text_model -p "$prompt" -n 16 -s 1
    echo
    quietly "$1" embed -m $embedding_model -p "$prompt" -o vector.npy
    tail -c $((384 * 4)) vector.npy | sha256sum | cut -d ' ' -f 1
}

results_of_package() {
    "$1" - $text_model $embedding_model "$prompt" <<'PYTHON'
import hashlib, sys, samebits

text_model, embedding_model, prompt = sys.argv[1:]
assert samebits.__file__.startswith(sys.prefix)
with samebits.load(text_model) as model:
    print(hashlib.sha256(model.logits(prompt)).hexdigest())
    print(model.generate(prompt, max_tokens=16, seed=1))
with samebits.load(embedding_model) as model:
    print(hashlib.sha256(model.embed([prompt])).hexdigest())
PYTHON
}

results_of_command "$reference" >expected
cat expected
for way; do
    case $way in
    wheel) # built from the source distribution
        quietly "$python" -m build --outdir dist "$root"
        source=$(echo dist/*.whl)
        ;;
    sdist)
        quietly "$python" -m build --sdist --outdir dist "$root"
        source=$(echo dist/*.tar.gz)
        ;;
    git) source=git+file://$root@$(git -C "$root" rev-parse HEAD) ;;
    *) echo "usage: $0 [wheel] [sdist] [git]" >&2 && exit 2 ;;
    esac
    "$python" -m venv --without-pip "$way"
    quietly "$python" -m pip --python "$way/bin/python" install --no-compile "$source"
    results_of_command "$way/bin/samebits" | diff expected -
    results_of_package "$way/bin/python" | diff expected -
    echo "$way: $(basename "$source") gives the same bits, from its command and from Python"
done
