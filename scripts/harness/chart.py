"""Draws docs/performance.svg from the rows of docs/performance.md that have a ratio and a goal."""

from collections.abc import Iterator
from html import escape
from itertools import groupby
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
WIDTH, LABELS, MARGIN, LINE = 900, 470, 50, 24
CAPTION = "Speed as a multiple of the peer's. The dashed line is the peer, and a tick is the goal."


def rows() -> Iterator[dict[str, str]]:
    for is_table, lines in groupby(PAGE.read_text().splitlines(), lambda line: line.startswith("|")):
        if is_table:
            names, _rule, *body = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
            yield from (dict(zip(names, cells, strict=True)) for cells in body)


def draw(bars: list[dict[str, str]]) -> Iterator[str]:
    scale = (WIDTH - LABELS - MARGIN) / max(float(bar[name]) for bar in bars for name in ("ratio", "goal"))
    height, level = LINE * (len(bars) + 2), LABELS + scale
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" style="font: 13px sans-serif">'
    yield f'<rect width="{WIDTH}" height="{height}" fill="white"/>'
    yield f'<text x="8" y="16">{CAPTION}</text>'
    for number, bar in enumerate(bars):
        top, ratio, goal = LINE * (number + 1) + 8, float(bar["ratio"]) * scale, float(bar["goal"]) * scale
        label, colour = escape(f"{bar['path']}, beside {bar['peer']}"), "#2a7ab0" if ratio >= goal else "#e0a040"
        yield f'<text x="{LABELS - 8}" y="{top + 13}" text-anchor="end">{label}</text>'
        yield f'<rect x="{LABELS}" y="{top}" width="{ratio:.0f}" height="17" fill="{colour}"/>'
        yield f'<rect x="{LABELS + goal - 1:.0f}" y="{top - 2}" width="2" height="21"/>'
        yield f'<text x="{LABELS + max(ratio, goal, scale) + 6:.0f}" y="{top + 13}">{bar["ratio"]}</text>'
    yield f'<path d="M{level:.0f} {LINE}V{height - 12}" stroke="#555" stroke-dasharray="3"/>'
    yield "</svg>\n"


if __name__ == "__main__":
    PAGE.with_suffix(".svg").write_text("\n".join(draw([row for row in rows() if row.get("goal")])))
