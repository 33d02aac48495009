"""Draws the README's chart from the tables of docs/reference/performance.md.

python3 bench/draw_speed_chart.py > docs/reference/speed.svg
"""

import re
from dataclasses import dataclass
from pathlib import Path

PERFORMANCE = Path(__file__).resolve().parent.parent / "docs" / "reference" / "performance.md"
GPU_ROWS = {
    "prefill 512": r"(?s)^\| prefill 512 \| ([\d,]+) .*?prefills 512 tokens of 8B Q4_K_M at ([\d,]+)",
    "decode": r"(?s)^\| decode \| ([\d,]+) .*?a second, and decodes ([\d,]+)",
    "decode, 32 sequences": r"^\| decode \| ([\d,]+) \(([\d,]+)\)",
}
CPU_PARTS = ["prefill", "decode", "decode, 8 sequences"]
FIGURE = r"([\d,.]+)"

WIDTH, MARGIN, BARS_LEFT, LONGEST_BAR, BAR_HEIGHT = 540, 16, 156, 280, 13
INK, OURS, THEIRS = "#1f2328", "#0969da", "#9aa4af"


@dataclass
class Pair:
    part: str
    ours: str
    theirs: str

    @property
    def ratio(self) -> float:
        return float(self.ours.replace(",", "")) / float(self.theirs.replace(",", ""))


def read_pair(page: str, part: str, row: str) -> Pair:
    found = re.search(row, page, re.MULTILINE)
    if not found:
        raise SystemExit(f"{PERFORMANCE} has no row like {row}")
    return Pair(part, found[1], found[2])


def read_groups(page: str) -> dict[str, list[Pair]]:
    return {
        "H200, 8B Q4_K_M": [read_pair(page, part, row) for part, row in GPU_ROWS.items()],
        "Two AVX-512 cores, 1B Q4_K_M": [
            read_pair(page, part, rf"^\| Q4_K_M \| {part} \| {FIGURE} \| {FIGURE}") for part in CPU_PARTS
        ],
    }


def text(x: float, y: int, words: str, bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.0f}" y="{y}"{weight}>{words}</text>'


def bar(x: int, y: int, length: float, colour: str, label: str) -> str:
    shape = f'<rect x="{x}" y="{y}" width="{length:.0f}" height="{BAR_HEIGHT}" fill="{colour}"/>'
    return shape + text(x + length + 6, y + BAR_HEIGHT - 2, label)


def draw(groups: dict[str, list[Pair]]) -> str:
    unit = LONGEST_BAR / max(pair.ratio for pairs in groups.values() for pair in pairs)
    shapes = [
        text(MARGIN, 24, "Tokens a second, with llama.cpp drawn at one length"),
        bar(WIDTH - 182, 13, BAR_HEIGHT, OURS, "samebits"),
        bar(WIDTH - 95, 13, BAR_HEIGHT, THEIRS, "llama.cpp"),
    ]
    y = 32
    for title, pairs in groups.items():
        shapes.append(text(MARGIN, y + 16, title, bold=True))
        y += 24
        for pair in pairs:
            shapes += [
                text(MARGIN, y + BAR_HEIGHT + 5, pair.part),
                bar(BARS_LEFT, y, unit * pair.ratio, OURS, f"{pair.ours} ({pair.ratio:.1f}&#215;)"),
                bar(BARS_LEFT, y + BAR_HEIGHT + 1, unit, THEIRS, pair.theirs),
            ]
            y += 2 * BAR_HEIGHT + 8
    size = f'width="{WIDTH}" height="{y + 6}"'
    style = f'font-family="sans-serif" font-size="12" fill="{INK}"'
    head = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', f'<rect {size} rx="6" fill="#fff"/>']
    return "\n".join([*head, *shapes, "</svg>"])


if __name__ == "__main__":
    print(draw(read_groups(PERFORMANCE.read_text(encoding="utf-8"))))
