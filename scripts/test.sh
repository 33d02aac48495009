#!/usr/bin/env bash
# Usage: test.sh VENV
# Adds the outside references to the VENV that `make test` has made, builds for WebAssembly, and runs the unit and
# Python tests on build/. A skipped test counts as a failure.
set -euo pipefail
cd "$(dirname "$0")/.."

"$1/bin/python" scripts/install_tools.py transformers llama.cpp llama-programs agents
scripts/build_web.sh "$1" WASM_FLAGS=-Werror

unset PYTHONDONTWRITEBYTECODE # packages are installed without it, and imported by many processes
ctest --test-dir build --output-on-failure --no-tests=error --output-junit ctest.xml
"$1/bin/python" -m pytest tests -q -ra --junitxml=build/pytest.xml --ignore tests/python/test_ray.py
scripts/loopback_only.sh "$1/bin/python" -m pytest tests/python/test_ray.py -q -ra --junitxml=build/pytest-ray.xml

if grep -l -e '<skipped' -e '\[  SKIPPED \]' build/ctest.xml build/pytest{,-ray}.xml build/Testing/Temporary/LastTest.log; then
    echo "error: the reports above hold skipped tests" >&2
    exit 1
fi
