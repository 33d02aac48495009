"""Logits against the float64 reference.

One product is off by about 1.1e-3 with wide operands and 7e-3 with int8 ones (the step of a code over the
square root of 12). Two llama layers and the output chain some twenty such errors, which add up to about 5
times one. The worst of 150 rows may have 10 times one; a wrong sign, order or position gives far more.
"""

import numpy as np
import pytest
import reference
import samebits
import synthetic
import tokenizers
from reference import PROSE

WIDE = 1e-2
NARROW = 7e-2
TOKENS = synthetic.tokens(150)
FAMILIES = [synthetic.llama, synthetic.gpt2]


@pytest.fixture
def logits(cli, tmp_path):
    def run(path, tokens=TOKENS):
        cli("logits", "-m", path, "--tokens", ",".join(map(str, tokens)), "-o", tmp_path / "logits.npy")
        return np.load(tmp_path / "logits.npy")

    return run


def worst_row_error(actual, expected):
    assert actual.shape == expected.shape
    return (np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


@pytest.fixture
def error_of(logits, tmp_path):
    def measure(model, tokens=TOKENS):
        actual = logits(model.write_gguf(tmp_path / "model.gguf"), tokens)
        return worst_row_error(actual, reference.model_logits(model, tokens))

    return measure


@pytest.mark.parametrize("encoding", synthetic.FLOAT_ENCODINGS)
def test_split_weights_leave_little_but_attentions_error(logits, tmp_path, encoding):
    model = synthetic.llama(encoding=encoding)
    expected = reference.model_logits(model, TOKENS)
    plain, split = (
        np.linalg.norm(logits(model.write_gguf(tmp_path / "model.gguf", keys=keys)) - expected)
        for keys in ({}, {"samebits.split_weights": True})
    )
    assert split < 0.7 * plain


def tolerance(encoding):
    return WIDE if encoding in synthetic.FLOAT_ENCODINGS else NARROW


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("encoding", [*synthetic.ENCODINGS, synthetic.mixed])
def test_every_encoding(error_of, family, encoding):
    assert error_of(family(encoding=encoding)) < tolerance(encoding)


SHAPES = {
    "one key head": {"heads": 8, "key_heads": 1},
    "ungrouped": {"key_heads": 4},
    "tied": {"tied": True},
    "biases": {"biases": True},
    "odd widths": {"width": 172, "feed_forward": 301, "heads": 6, "head_width": 50},
    "wide heads": {"width": 96, "head_width": 128},
    "llama 3": {"rope_theta": 500000.0, "rope_scaling": synthetic.LLAMA3_SCALING},
    "large epsilon": {"epsilon": 0.01},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_llama_shapes_as_file_and_folder(logits, error_of, tmp_path, shape):
    model = synthetic.llama(encoding="bf16", **SHAPES[shape])
    folder = model.write_folder(tmp_path / "folder")
    assert error_of(model) < WIDE
    assert worst_row_error(logits(folder), reference.folder_logits(folder, TOKENS)) < WIDE


@pytest.mark.parametrize("shape", [{}, {"tied": False}, {"width": 172, "feed_forward": 301}])
def test_gpt2_folders(logits, tmp_path, shape):
    model = synthetic.gpt2(**shape)
    actual = logits(model.write_folder(tmp_path / "folder"))
    assert worst_row_error(actual, reference.model_logits(model, TOKENS)) < WIDE


@pytest.mark.parametrize(
    ("encoding", "width"),
    [
        ("q8_0", 96),
        ("q4_0", 160),
        ("q5_0", 320),
        ("q5_1", 96),
        ("mxfp4", 160),
        ("q8_row", 172),
        ("q8_2f", 172),
    ],
)
def test_rows_that_end_inside_a_span(error_of, encoding, width):
    assert (
        error_of(synthetic.gpt2(encoding=encoding, width=width, heads=width // 40, feed_forward=width + 64))
        < NARROW
    )


def test_the_tolerance_would_catch_ignored_rope_scaling():
    scaled = reference.model_logits(synthetic.llama(rope_scaling=synthetic.LLAMA3_SCALING), TOKENS)
    assert worst_row_error(reference.model_logits(synthetic.llama(), TOKENS), scaled) > 4 * NARROW


def test_a_long_context(error_of):
    model = synthetic.llama(layers=1, width=128, heads=2, feed_forward=128, context=2048)
    assert error_of(model, synthetic.tokens(1500)) < WIDE


def test_attention_scores_above_65504(error_of):
    """Keys equal queries, so each token picks itself by a margin that no rounding can close."""
    model = synthetic.llama(key_heads=4, layers=1)
    for part in "qk":
        model.set(f"blk.0.attn_{part}.weight", 120 * np.eye(model.width))
    assert 120**2 * model.head_width**0.5 > 1.5 * 65504
    assert error_of(model, list(range(150))) < WIDE


@pytest.mark.parametrize("encoding", ["f16", "q8_0", "q4_k"])
@pytest.mark.parametrize("size", [3000, 3e6])
def test_32_neighbouring_large_activations(error_of, encoding, size):
    model = synthetic.gpt2(encoding=encoding)
    bias = model.values("blk.0.ffn_up.bias").copy()
    bias[64:96] = size
    model.set("blk.0.ffn_up.bias", bias)
    assert error_of(model) < tolerance(encoding)


@pytest.mark.parametrize("encoding", ["f16", "q8_0", "q4_k"])
def test_an_all_zero_row(logits, tmp_path, encoding):
    model = synthetic.llama(encoding=encoding)
    table = model.values("token_embd.weight").copy()
    table[0] = 0
    model.set("token_embd.weight", table)
    tokens = [0, 0, 5, 0, 9]
    actual = logits(model.write_gguf(tmp_path / "model.gguf"), tokens)
    assert not actual[:2].any()
    assert worst_row_error(actual[2:], reference.model_logits(model, tokens)[2:]) < tolerance(encoding)


@pytest.mark.parametrize(("name", "bound"), [("smollm2", 2e-4), ("gpt2", 1e-3)])
def test_real_models(logits, request, name, bound):
    """The bounds lie below what PyTorch gives in bfloat16 (docs/reference/accuracy.md)."""
    folder = request.getfixturevalue(name)
    tokens = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(PROSE).ids
    expected = reference.folder_logits(folder, tokens)
    surprise = -reference.log_softmax(expected)[np.arange(len(tokens) - 1), tokens[1:]].mean()
    assert surprise < 4, "the reference itself does not model English"
    assert reference.mean_divergence(expected, logits(folder, tokens)) < bound
    if name == "smollm2":
        with samebits.load(folder, "cpu", cache_type="q8") as model:
            assert reference.mean_divergence(expected, model.logits(tokens)) < 2 * bound
