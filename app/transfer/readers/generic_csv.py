"""A table with a message in each row."""

import re
from collections.abc import Iterator

from app.transfer.readers.columns import Columns
from app.transfer.readers.tables import Row, has_header, read_rows
from app.transfer.records import BadRecord, FileWarning, MessageRecord, Record, UnknownFormat
from app.transfer.source import ImportFormat, ImportSource

_LONGEST_COLUMN = 60
_DATED = re.compile(r"\d[-/.]\d\d?[-/.]\d|\d:\d\d(?!\))")


def _read(source: ImportSource) -> Iterator[Record]:
    columns = Columns(source.options)

    def header_score(names: set[str]) -> int:
        """Scores a line as the header, from 0 to 2.

        Two known columns count for more than one, since a title can itself be "Message" or "Text".
        """
        fields = {columns.field_of(name[:100]) for name in names} - {None}
        is_prose = any(_DATED.search(name) for name in names) and len(fields) < 2
        is_json = any('":' in name for name in names)
        return min(2, len(fields)) if "content" in fields and not (is_prose or is_json) else 0

    if not has_header(source, header_score):
        first = " ".join(source.opening.partition("\n")[0].split())[: 4 * _LONGEST_COLUMN]
        seen = f". Its first line is: {first}" if first.isprintable() else ""
        raise UnknownFormat(
            "is neither JSON nor CSV with a header that has a content column, such as role,content,ts. "
            "If another column has the text, name it with --content-field (content_field over HTTP), and any reply "
            f"with --reply-field{seen}"
        )
    is_header_checked = False
    for row in read_rows(source, header_score):
        if not isinstance(row, Row):
            yield row
            continue
        if not (is_header_checked or columns.has_speaker(row.header) or source.options.reply_field):
            yield FileWarning("it has no role column, so every message that names no sender is the user's")
        is_header_checked = True
        yield from _messages(row, columns)


def _messages(row: Row, columns: Columns) -> list[MessageRecord | BadRecord]:
    missing = {columns.field_of(name) for name in row.header} - {columns.field_of(name) for name in row.cells}
    if lacking := [field for field in ("content", "role", "speaker") if field in missing]:
        return [BadRecord(row.position, f"has {len(row.cells)} cells, and none for the {lacking[0]}")]
    return columns.messages_of_cells(row.position, row.cells, None if columns.has_speaker(row.header) else "user")


FORMAT = ImportFormat(
    "csv", lambda _: True, _read, comes_with_other_files=False, may_be_newest_first=True, is_between_people=None
)
