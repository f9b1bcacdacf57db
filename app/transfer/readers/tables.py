"""CSV as spreadsheets save it: any of four delimiters, perhaps with a title above the header."""

import csv
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from app.transfer.records import BadRecord, SkippedItems
from app.transfer.source import ImportSource

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50

# Takes a line's cells in lower case, and says how surely they are the header: 0 or false for not at all.
HeaderTest = Callable[[set[str]], int]


class Row(NamedTuple):
    position: str
    cells: dict[str, str]  # By the header's names. A row that ends early lacks the last.
    header: list[str]


class _Header(NamedTuple):
    lines_above: int
    delimiter: str


def has_header(source: ImportSource, test: HeaderTest) -> bool:
    return _find_header(source.opening.split("\n")[:_HEADER_WITHIN], test) is not None


def read_rows(source: ImportSource, test: HeaderTest) -> Iterator[Row | BadRecord | SkippedItems]:
    """Yields each row below the line that `test` takes for the header, and what was bad or left out."""
    csv.field_size_limit(max(source.max_chars, csv.field_size_limit()))
    with source.text() as text:
        lines = iter(partial(text.readline, source.max_chars), "")
        opening = [line.lstrip("\ufeff") for line in islice(lines, _HEADER_WITHIN)]
        lines_above, delimiter = _find_header(opening, test) or _Header(0, ",")
        yield SkippedItems(
            "lines above the header", sum(bool(line.strip(f"{_DELIMITERS} \n")) for line in opening[:lines_above])
        )
        padded = f"{delimiter} " in opening[lines_above]
        rows = csv.reader(
            chain(opening[lines_above:], lines), delimiter=delimiter, skipinitialspace=padded, strict=True
        )
        header = _distinct([cell.strip() for cell in next(rows)])
        while True:
            position = f"line {lines_above + rows.line_num + 1}"
            try:
                cells = next(rows, None)
            except csv.Error as error:
                yield BadRecord(
                    f"{position} to {lines_above + rows.line_num}", f"not CSV ({error}). Check its quotation marks."
                )
                continue
            if cells is None:
                return
            if any(cell.strip() for cell in cells):
                yield _row(position, header, cells)


def _row(position: str, header: list[str], cells: list[str]) -> Row | BadRecord | SkippedItems:
    if [cell.strip("\ufeff ") for cell in cells] == header:
        return SkippedItems("repeats of the header")
    if any(cell.strip() for cell in cells[len(header) :]):
        problem = f"has {len(cells)} cells, and the header {len(header)}. Put text with a delimiter in quotes."
        return BadRecord(position, problem)
    return Row(position, dict(zip(header, cells, strict=False)), header)


def _find_header(lines: list[str], test: HeaderTest) -> _Header | None:
    """Returns the line that scores highest as the header, and of those the first.

    Its delimiter is the one that gives the most cells, and of those the first in `_DELIMITERS`.
    """
    ranks = {}
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells = line[:10_000].split(delimiter)
            if score := test({cell.strip("\ufeff\"' \n").lower() for cell in cells} - {""}):
                ranks[_Header(index, delimiter)] = (score, -index, len(cells))
    return max(ranks, key=lambda header: ranks[header], default=None)


def _distinct(header: list[str]) -> list[str]:
    """Adds its column's number to each name that is empty or repeated."""
    return [
        name if name and name not in header[:index] else f"{name or 'column'} {index + 1}"
        for index, name in enumerate(header)
    ]
