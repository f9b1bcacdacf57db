"""CSV as spreadsheets save it: any of four delimiters, perhaps with a title above the header."""

import csv
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from app.transfer.records import Bad, Skipped
from app.transfer.source import ImportSource

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50

# Takes a line's cells in lower case, and says how surely they are the header: 0 or false for not at all.
HeaderTest = Callable[[set[str]], int]


class Row(NamedTuple):
    position: str
    cells: dict[str, str]  # By the header's names. A row that ends early lacks the last.
    header: list[str]


def has_header(source: ImportSource, test: HeaderTest) -> bool:
    return _find_header(source.opening.split("\n")[:_HEADER_WITHIN], test) is not None


def read_rows(source: ImportSource, test: HeaderTest) -> Iterator[Row | Bad | Skipped]:
    csv.field_size_limit(max(source.max_chars, csv.field_size_limit()))
    with source.text() as text:
        lines = iter(partial(text.readline, source.max_chars), "")
        opening = [line.lstrip("\ufeff") for line in islice(lines, _HEADER_WITHIN)]
        at, delimiter = _find_header(opening, test) or (0, ",")
        yield Skipped("lines above the header", sum(bool(line.strip(f"{_DELIMITERS} \n")) for line in opening[:at]))
        padded = f"{delimiter} " in opening[at]
        rows = csv.reader(chain(opening[at:], lines), delimiter=delimiter, skipinitialspace=padded, strict=True)
        header = _distinct([cell.strip() for cell in next(rows)])
        while True:
            position = f"line {at + rows.line_num + 1}"
            try:
                cells = next(rows, None)
            except csv.Error as error:
                yield Bad(f"{position} to {at + rows.line_num}", f"not CSV ({error}). Check its quotation marks.")
                continue
            if cells is None:
                return
            if any(cell.strip() for cell in cells):
                yield _row(position, header, cells)


def _row(position: str, header: list[str], cells: list[str]) -> Row | Bad | Skipped:
    if [cell.strip("\ufeff ") for cell in cells] == header:
        return Skipped("repeats of the header")
    if any(cell.strip() for cell in cells[len(header) :]):
        problem = f"has {len(cells)} cells, and the header {len(header)}. Put text with a delimiter in quotes."
        return Bad(position, problem)
    return Row(position, dict(zip(header, cells, strict=False)), header)


def _find_header(lines: list[str], test: HeaderTest) -> tuple[int, str] | None:
    """The surest line, and of those the first."""
    found = []
    for at, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells = line[:10_000].split(delimiter)
            if sureness := test({cell.strip("\ufeff\"' \n").lower() for cell in cells} - {""}):
                found.append((sureness, -at, len(cells), -_DELIMITERS.index(delimiter)))
    if not found:
        return None
    _, at, _, delimiter_at = max(found)
    return -at, _DELIMITERS[-delimiter_at]


def _distinct(header: list[str]) -> list[str]:
    return [
        name if name and name not in header[:at] else f"{name or 'column'} {at + 1}" for at, name in enumerate(header)
    ]
