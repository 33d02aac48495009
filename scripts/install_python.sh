#!/usr/bin/env bash
# Usage: install_python.sh VENV REQUIREMENTS...
# Makes the virtual environment if need be. Needs no network once the requirements are met.
set -euo pipefail

venv=$1
shift
if [[ ! -x $venv/bin/pip ]]; then
    echo "Installing Python packages into $venv" >&2
    python3 -m venv "$venv"
fi
# Compiling all of Ray and pandas would take longer than testing them.
"$venv/bin/pip" install --no-compile --quiet --disable-pip-version-check "${@/#/--requirement=}"
