"""No back end can ignore a field of an op: every op of its kind needs it, or a feature stands for it."""

import re

import pytest
from project import ROOT

# A back end that has an op's kind implements these fields. An existing struct's entry never grows, since
# older back ends would ignore the new field. Give that a feature, and try it in tests/unit/test_features.c.
BASE = {
    "sb_op": "kind layer label",
    "sb_gather_op": "table output",
    "sb_norm": "epsilon weight",
    "sb_input": "rows",
    "sb_quantize_op": "output",
    "sb_norm_op": "input output",
    "sb_product": "matrix output",
    "sb_matmul_op": "operand count",
    "sb_activate_op": "input output",
    "sb_picture": "line shift",
    "sb_axis": "taps stride padding",
    "sb_taps": "output_line input_per_row output_per_row",
    "sb_conv_op": "operand",
    "sb_depthwise_op": "input channels weights output",
    "sb_group_norm_op": "input groups epsilon weight output",
    "sb_pick_op": "first second output",
    "sb_relative_op": "queries shift table heads reach output",
    "sb_rope": "frequencies",
    "sb_attention_op": "queries keys values cache output heads score_scale",
    "sb_delta_op": "input betas time_steps taps time_bias rates norm_weight epsilon heads key_heads "
    "cache prepared output",
    "sb_join_op": "input gates streams output",
    "sb_spread_op": "input weights scale residual streams output",
    "sb_match_op": "queries keys streams output",
    "sb_causal_conv_op": "input taps dilation cache output",
    "sb_index_op": "queries keys heads head_width query_norm key_norm epsilon groups cache output",
    "sb_route_op": "scores output",
    "sb_mix_op": "input routes output",
    "sb_pool_op": "input output",
    "sb_argmax_op": "input output",
}
# These only let a back end skip or fuse the ops of adapters, so one that ignores them gives the same bits.
HINTS = {"adapters", "activate.is_deferred"}
HEADERS = "".join((ROOT / "src/program" / name).read_text() for name in ("picture.h", "ops.h"))


def structs_of(source):
    """Maps each struct to the types of its fields. The union of ops is spelled out."""
    ops = "".join(f"sb_{stem}_op {stem};" for stem in re.findall(r"X\(SB_OP_\w+, (\w+),", source))
    source = re.sub(r"/\*.*?\*/|\[.*?\]", "", source, flags=re.DOTALL)
    source = re.sub(r"union \{\s*SB_OPS\(SB_OP_MEMBER\)\s*\};", ops, source)
    structs = {}
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\} \1;", source, re.DOTALL):
        declarations = (re.findall(r"\w+", each) for each in body.split(";") if each.strip())
        structs[name] = {field: words[0] for words in declarations for field in words[1:]}
    return structs


def optional_fields(structs, struct="sb_op", prefix=""):
    for field, kind in structs[struct].items():
        if kind in structs:
            yield from optional_fields(structs, kind, f"{prefix}{field}.")
        elif field not in BASE.get(struct, "").split():
            yield prefix + field


def unaccounted_fields(source):
    tests = re.sub(r"\[\d+\]", "", (ROOT / "tests/unit/test_features.c").read_text())
    tried = set(re.findall(r"TRY\([\w()]+,\s+([\w.]+),", tests))
    return set(optional_fields(structs_of(source))) - tried - HINTS


def test_every_field_is_accounted_for():
    assert unaccounted_fields(HEADERS) == set()


def test_the_base_names_only_fields_that_exist():
    structs = structs_of(HEADERS)
    for struct, fields in BASE.items():
        assert set(fields.split()) <= set(structs[struct]), struct


@pytest.mark.parametrize(
    ("struct", "paths"),
    [
        ("sb_attention_op", {"attention.novel"}),
        ("sb_product", {"matmul.products.novel", "conv.product.novel"}),
        ("sb_op", {"novel"}),
    ],
)
def test_a_new_field_is_noticed(struct, paths):
    assert unaccounted_fields(HEADERS.replace(f"}} {struct};", f"bool novel; }} {struct};")) == paths
