"""A second implementation, written from docs/reference/numerics.md, gives the same bits."""

import numerics
import numpy as np
import pytest
import synthetic

MODELS = {
    **{name: lambda name=name: synthetic.llama(encoding=name, layers=1) for name in synthetic.ENCODINGS},
    "gpt2": lambda: synthetic.gpt2(encoding=synthetic.mixed),
    "llama 3": lambda: synthetic.llama(
        encoding=synthetic.mixed, biases=True, tied=True, rope_scaling=synthetic.LLAMA3_SCALING
    ),
    "qwen3moe": lambda: synthetic.Model(
        "qwen3moe", synthetic.mixed, layers=1, feed_forward=256, experts=5, choices=3, rope_amplitude=1.3
    ),
    "gemma3": lambda: synthetic.Model(
        "gemma3", "q8_0", width=96, heads=2, key_heads=1, head_width=256, window=41, rope_theta=1e6, tied=True
    ),
    "odd widths": lambda: synthetic.llama(
        encoding="f16", layers=1, width=1100, feed_forward=172, heads=6, head_width=50
    ),
}


CASES = [(name, "f16") for name in MODELS] + [("gemma3", "q8"), ("odd widths", "q8")]


@pytest.mark.parametrize(("name", "cache_type"), CASES)
def test_the_documented_arithmetic_gives_the_same_bits(name, cache_type, cli, tmp_path):
    model, tokens = MODELS[name](), synthetic.tokens(135)
    path, output = model.write_gguf(tmp_path / "model.gguf"), tmp_path / "logits.npy"
    cli(
        "logits", "-m", path, "--tokens", ",".join(map(str, tokens)), "-o", output, "--cache-type", cache_type
    )
    expected = numerics.logits(model, tokens, cache_type)
    assert expected.dtype == np.float32
    np.testing.assert_array_equal(np.load(output).view(np.uint32), expected.view(np.uint32))
