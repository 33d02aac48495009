#!/usr/bin/env bash
# Usage: install_transformers.sh FOLDER
# Gives FOLDER/bin/python PyTorch, transformers, sentence-transformers and diffusers, the tests' references.
# PyPI's PyTorch brings gigabytes of CUDA, so conda-forge's CPU build is taken where micromamba is present.
set -euo pipefail

folder=$(realpath -m "$1")
packages=(torch 'transformers>=5' 'sentence-transformers>=6' 'diffusers>=0.43')
[[ $(cat "$folder/installed" 2>/dev/null) != "${packages[*]}" ]] || exit 0
echo "Installing PyTorch and transformers into $folder" >&2
if [[ -e $folder/installed ]]; then
    : # only the list of packages has changed
elif command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$folder" --channel conda-forge --no-pyc \
        python pip 'pytorch=*=cpu_generic*'
else
    python3 -m venv "$folder"
fi
"$folder/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action=ignore --no-compile \
    "${packages[@]}"
echo "${packages[*]}" >"$folder/installed"
