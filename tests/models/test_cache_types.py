"""The q8 cache changes the logits in one way everywhere, and receipts say so."""

import json

import numpy as np
import pytest
import samebits
import synthetic
from project import ROOT

MODEL = ROOT / "tests/compatibility/folder"
TOKENS = synthetic.tokens(70, 50)
IDS = ("--tokens", ",".join(map(str, TOKENS)))


def test_python_and_the_command_agree(cli, tmp_path):
    found = {}
    for kind in ("f16", "q8"):
        cli("logits", "-m", MODEL, *IDS, "--cache-type", kind, "-b", 9, "-o", tmp_path / "logits.npy")
        found[kind] = np.load(tmp_path / "logits.npy")
        with samebits.load(MODEL, cache_type=kind) as loaded:
            np.testing.assert_array_equal(loaded.logits(list(map(int, TOKENS))), found[kind])
    assert 0 < np.linalg.norm(found["q8"] - found["f16"]) < 0.05 * np.linalg.norm(found["f16"])
    with pytest.raises(samebits.ArgumentError, match="cache_type"):
        samebits.load(MODEL, cache_type="q4")


def test_verify_follows_each_receipt(cli, fails, tmp_path):
    paths = [tmp_path / f"{i}.json" for i in range(4)]
    for seed, path in enumerate(paths):
        flags = ["--cache-type", "f16" if seed == 1 else "q8", "--receipt", path]
        cli("run", "-m", MODEL, *IDS, "-n", 5, "-s", seed, "--ignore-eos", *flags)
    narrow, plain = (json.loads(path.read_text()) for path in paths[:2])
    assert (narrow["version"], narrow["cache_type"], narrow["loras"]) == (6, "q8", [])
    assert "cache_type" not in plain
    cli("verify", "-m", MODEL, paths[0])
    cli("verify", "-m", MODEL, *paths)
    for kind, words in [("f16", "position"), ("q4", "f16 or q8")]:
        assert words in fails("verify", "-m", MODEL, "-", input=json.dumps(narrow | {"cache_type": kind}))


def test_latent_attention_is_refused_by_name(fails):
    assert "latent attention has no q8 cache" in fails(
        "bench", "--shape", "tiny-deepseek2", "--cache-type", "q8"
    )
