"""Rewrites what a host compiler cannot take in preprocessed CUDA: inline PTX and shared variables."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The first pattern found in a statement names its function in ptx.h, which takes the operands in order.
INSTRUCTIONS = {
    r"^mov\.b64 %0, %1;": "copy_address",
    r"^$|^griddepcontrol\.launch|^createpolicy|^setmaxnreg|^wgmma\.fence": "no_effect",
    r"^fence\.proxy\.async\.shared::cta;": "fence",
    r"^griddepcontrol\.wait;": "wait_for_grid",
    r"^cp\.async\.bulk\.prefetch": "prefetch",
    r"^mov\.u32 %0, %%laneid;": "read_lane",
    r"^mov\.b64 %0, \{%1, %2\};": "join_words",
    r"^or\.b32 %0, %1, %2;": "or_words",
    r"^mad\.wide\.u32 %0, %1, %2, %3;": "add_product",
    r"^max\.NaN\.f32 %0, %1, %2;": "larger_or_nan",
    r"^prmt\.b32 %0, %1, %2, %3;": "permute",
    r"elect\.sync": "elect",
    r"^bar\.sync %0, %1;": "meet",
    r"^bar\.arrive %0, (\d+);": r"arrive<\1>",
    r"^barrier\.cluster\.arrive; barrier\.cluster\.wait;": "meet_cluster",
    r"^ld\.shared\.v4\.u32": "load_words",
    r"^cp\.async\.cg\S* \[%0 \+ %2\], \[%1 \+ %2\], 16;": "copy_at_offset",
    r"^cp\.async\.c[ag]\S* \[%0\], \[%1\], (\d+), %2;": r"copy_and_pad<\1>",
    r"^cp\.async\.commit_group;": "commit_copies",
    r"^cp\.async\.wait_group %0;": "wait_for_copy_groups",
    r"^cp\.async\.wait_all;": "wait_for_copies",
    r"^cp\.async\.mbarrier\.arrive\.noinc": "arrive_after_copies",
    r"^cp\.async\.bulk\.shared\S*multicast": "multicast",
    r"^cp\.async\.bulk\.shared": "bulk_copy",
    r"^mbarrier\.init": "initialize_barrier",
    r"mbarrier\.(try|test)_wait\.parity": "wait_for_phase",
    r"mapa\.shared.*mbarrier\.arrive\.shared::cluster": "arrive_in_block",
    r"^mbarrier\.arrive\.expect_tx": "arrive_expecting",
    r"mbarrier\.arrive\.shared::cta": "arrive_at_barrier",
    r"^ldmatrix\S*\.x4\.trans\.": "load_matrices<true>",
    r"^ldmatrix\S*\.x4\.shared": "load_matrices<false>",
    r"^mma\S*\.m16n8k32\.row\.col\.s32\.(s8|u8)\.s8": r"mma<emulator::\1>",
    r"^mma\S*\.m16n8k16\.row\.col\.s32\.s8\.s8": "half_depth_mma",
    r"^mma\S*\.m16n8k16\.row\.col\.f32\.f16\.f16": "mma<emulator::f16>",
    r"wgmma\S*\.m64n\d+k32\.s32\.(s8|u8)\.s8": r"wgmma<emulator::\1, 0>",
    r"wgmma\S*\.m64n\d+k16\.f32\.f16\.f16 .* add, 1, 1, ([01]);": r"wgmma<emulator::f16, \1>",
    r"^wgmma\.commit_group": "commit_products",
    r"^wgmma\.wait_group": "wait_for_products",
}

STRING = r'"((?:[^"\\]|\\.)*)"'
ASM = re.compile(r"\basm\s*(?:volatile\s*)?(?=\()")
SHARED = re.compile(r"(extern )?__shared__ ([^;]*);")


def outer_groups(text: str, start: int) -> Iterator[tuple[int, int]]:
    """The insides of the outermost parentheses from `start` on."""
    depth = opened = 0
    for token in re.compile(STRING + r"|[()]").finditer(text, start):
        if token[0] == "(":
            depth += 1
            if depth == 1:
                opened = token.end()
        elif token[0] == ")":
            depth -= 1
            if depth == 0:
                yield opened, token.start()


def call_for(statement: str) -> str:
    literals = re.match(rf"(?:\s*{STRING})*", statement)
    text = "".join(re.findall(STRING, literals[0] if literals else ""))
    operands = ", ".join(statement[first:end] for first, end in outer_groups(statement, 0))
    for pattern, function in INSTRUCTIONS.items():
        if found := re.search(pattern, text):
            return f"emulator::{found.expand(function)}({operands})"
    sys.exit(f"the emulator lacks this PTX: {text}")


def replace_asm(source: str) -> str:
    pieces, done = [], 0
    for keyword in ASM.finditer(source):
        first, end = next(outer_groups(source, keyword.end()))
        call = call_for(source[first:end])
        lost_lines = source.count("\n", first, end) - call.count("\n")
        pieces += [source[done : keyword.start()], call, "\n" * lost_lines]
        done = end + 1
    return "".join(pieces) + source[done:]


def replace_shared(declaration: re.Match[str]) -> str:
    """Static variables become the members of a struct, of which each block has one."""
    names = re.findall(r"(\w+)\s*(?:,|$)", re.sub(r"\[[^]]*\]", "", declaration[2]))
    if declaration[1]:
        return f"uint8_t *const {names[0]} = emulator::dynamic_shared();"
    group = f"Shared{declaration.start()}"
    references = (f"auto &{name} = emulator::static_shared<{group}>().{name};" for name in names)
    return f"struct {group} {{ {declaration[2]}; }}; {' '.join(references)}"


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(SHARED.sub(replace_shared, replace_asm(Path(sys.argv[1]).read_text())))
