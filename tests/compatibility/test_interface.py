"""The C API, the flags and the routes are those that docs/reference/compatibility.md promises."""

import shutil

import interface
import pytest
from project import ROOT


def test_the_interface_is_the_kept_one():
    kept, now = interface.parse(interface.KEPT.read_text()), interface.current()
    assert not list(interface.breaches(kept, now))
    assert now == kept, "something was added: run `.venv/bin/python tests/support/interface.py` to promise it"


@pytest.mark.parametrize(
    ("old", "new", "breach"),
    [
        ("samebits_sequence_hold(", "samebits_sequence_wait(", "function samebits_sequence_hold is gone"),
        ("*sequence, size_t position)", "*sequence, uint32_t position)", "samebits_sequence_hold was"),
        ("SAMEBITS_POOLING_LAST = 3", "SAMEBITS_POOLING_LAST = 4", "SAMEBITS_POOLING_LAST was 3, and is 4"),
        ("uint32_t draft_tokens;", "float draft_tokens;", "session_options.draft_tokens was uint32_t at"),
        ("} samebits_score;", "double more; } samebits_score;", "samebits_score.more is new in a struct"),
        ("bool is_encoder;", "bool is_encoder, more;", "lies within the old size"),
        ("} samebits_model_info;", "uint64_t more; } samebits_model_info;", None),
    ],
)
def test_a_change_to_a_header_is_judged(tmp_path, old, new, breach):
    include = shutil.copytree(ROOT / "include", tmp_path / "include")
    before = interface.c_entries(include)
    for header in include.rglob("*.h"):
        header.write_text(header.read_text().replace(old, new))
    found = "\n".join(interface.breaches(before, interface.c_entries(include)))
    assert breach in found if breach else not found
