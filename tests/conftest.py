"""Fixtures shared by the tests that drive the command line."""

import os
import signal
import subprocess

import pytest
from project import BINARY
from real_models import download

# A background job ignores SIGINT, and its children would too. A handler is not inherited.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def cli():
    """Runs samebits and asserts its exit status. `env` adds to the environment."""

    def run(*args, input=None, env=None, status=0, **options):
        done = subprocess.run(
            [BINARY, *map(str, args)],
            input=input.encode() if isinstance(input, str) else input or b"",
            env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
            capture_output=True,
            timeout=600,
            check=False,
            **options,
        )
        done.stdout = done.stdout.decode(errors="surrogateescape")
        done.stderr = done.stderr.decode(errors="surrogateescape")
        assert done.returncode == status, f"exit status {done.returncode}: {done.stderr}"
        return done

    return run


@pytest.fixture(scope="session")
def fails(cli):
    """Runs samebits, asserts a failure with one line on standard error, and returns the line."""

    def run(*args, status=1, **options):
        lines = cli(*args, status=status, **options).stderr.splitlines()
        assert len(lines) == 1, lines
        return lines[0]

    return run


@pytest.fixture(scope="session")
def smollm2():
    return download("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def whisper():
    return download("openai/whisper-tiny")


@pytest.fixture(scope="session")
def gpt2():
    return download("openai-community/gpt2")
