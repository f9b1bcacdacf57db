"""CSV as spreadsheets save it: any of four delimiters, perhaps with a title above the header."""

import csv
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import IO

from app.transfer.columns import as_message, field_of
from app.transfer.records import Bad, Record, Remark, Skipped, UnknownFormat

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50


def read_csv(text: IO[str], max_chars: int) -> Iterator[Record]:
    csv.field_size_limit(max(max_chars, csv.field_size_limit()))
    lines = iter(partial(text.readline, max_chars), "")
    opening = list(islice(lines, _HEADER_WITHIN))
    at, delimiter = _find_header(opening)
    yield Skipped("lines above the header", sum(bool(line.strip(f"{_DELIMITERS} \n")) for line in opening[:at]))
    padded = f"{delimiter} " in opening[at]
    rows = csv.reader(chain(opening[at:], lines), delimiter=delimiter, skipinitialspace=padded, strict=True)
    header = _distinct([cell.strip() for cell in next(rows)])
    fields = [(field_of(column) or ("", 0))[0] for column in header]
    fixed = {} if {"role", "speaker"} & set(fields) else {"role": "user"}
    if fixed:
        yield Remark("it has no role column, so every message is the user's")
    while True:
        position = f"line {at + rows.line_num + 1}"
        try:
            row = next(rows, None)
        except csv.Error as error:
            yield Bad(f"{position} to {at + rows.line_num}", f"not CSV ({error}). Check its quotation marks.")
            continue
        if row is None:
            return
        if any(cell.strip() for cell in row):
            yield _record(position, header, fields, row, fixed)


def _record(position: str, header: list[str], fields: list[str], row: list[str], fixed: dict[str, str]) -> Record:
    if [cell.strip() for cell in row] == header:
        return Skipped("repeats of the header")
    if any(cell.strip() for cell in row[len(header) :]):
        return Bad(
            position, f"has {len(row)} cells, and the header {len(header)}. Put text with a delimiter in quotes."
        )
    if len(row) <= fields.index("content"):
        return Bad(position, f"has {len(row)} cells, and none for the content")
    cells = zip(header, fields, row, strict=False)
    return as_message(
        position, {name: cell if field == "content" else cell.strip() for name, field, cell in cells} | fixed, "csv"
    )


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The first line with two known columns, or else with one: a title can itself be "Message" or "Text"."""
    found = []
    for at, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells = line[:10_000].split(delimiter)
            if "content" in (fields := {known[0] for cell in cells if (known := field_of(cell[:100]))}):
                found.append((min(2, len(fields)), -at, len(cells), -_DELIMITERS.index(delimiter)))
    if not found:
        raise UnknownFormat("is neither JSON nor CSV with a header that has a content column, such as role,content,ts")
    _, at, _, delimiter_at = max(found)
    return -at, _DELIMITERS[-delimiter_at]


def _distinct(header: list[str]) -> list[str]:
    return [
        name if name and name not in header[:at] else f"{name or 'column'} {at + 1}" for at, name in enumerate(header)
    ]
