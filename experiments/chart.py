"""Draws recall@10 from the summaries of `experiments.retrieval --out`.

python -m experiments.chart LoCoMo=locomo.json BEAM=beam.json > docs/recall-at-10.svg
"""

import json
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

_METHODS = {"ranked": "Ranked", "fusion": "Rank fusion", "lexical": "BM25", "semantic": "Vectors"}
_LEFT, _SCALE, _ROW = 190, 460, 22


def _group(name: str, summary: dict[str, Any], top: int) -> Iterator[str]:
    yield f'<text x="12" y="{top + 14}" font-weight="bold">{escape(name)}</text>'
    labels = {method: label for method, label in _METHODS.items() if method in summary}
    for row, (method, label) in enumerate(labels.items()):
        y, recall = top + row * _ROW, summary[method]["recall"]["10"]
        low, high = (round(_LEFT + _SCALE * bound) for bound in summary[method]["interval"]["10"])
        colour = "#3d55c8" if method == "ranked" else "#c3c7d1"
        yield f'<text x="{_LEFT - 8}" y="{y + 14}" text-anchor="end">{label}</text>'
        yield f'<rect x="{_LEFT}" y="{y + 2}" width="{_SCALE * recall:.0f}" height="16" fill="{colour}"/>'
        yield f'<path d="M{low} {y + 10}H{high}" stroke="#1d2027"/>'
        yield f'<text x="{high + 6}" y="{y + 14}">{recall:.3f}</text>'


def draw(summaries: dict[str, dict[str, Any]]) -> str:
    step = (len(_METHODS) + 1) * _ROW
    shapes = [
        shape
        for index, (name, summary) in enumerate(summaries.items())
        for shape in _group(name, summary, 44 + index * step)
    ]
    size = f'width="{_LEFT + _SCALE + 20}" height="{34 + step * len(summaries)}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1d2027">',
            f'<rect {size} fill="#fff"/>',
            '<text x="12" y="24" font-size="15">Evidence recall@10, with 95% intervals</text>',
            *shapes,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    given = (argument.partition("=") for argument in sys.argv[1:])
    print(draw({name: json.loads(Path(path).read_bytes()) for name, _, path in given}))
