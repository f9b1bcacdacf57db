"""Microsoft Copilot's history as CSV. It is newest first, and both halves of a turn have the same second."""

from collections.abc import Iterator

from app.transfer.readers.columns import Columns
from app.transfer.readers.tables import Row, has_header, read_rows
from app.transfer.records import MessageRecord, Record, TitleRecord
from app.transfer.source import ImportFormat, ImportSource


def _is_header(columns: set[str]) -> bool:
    return columns == {"conversation", "time", "author", "message"}


def _read(source: ImportSource) -> Iterator[Record]:
    columns = Columns(source.options)
    for row in read_rows(source, _is_header):
        if not isinstance(row, Row):
            yield row
            continue
        for record in columns.messages_of_cells(row.position, row.cells):
            if isinstance(record, MessageRecord) and (title := record.fields.get("conversation_id")):
                yield TitleRecord(title, title)
            yield record


FORMAT = ImportFormat(
    "copilot",
    lambda source: has_header(source, _is_header),
    _read,
    comes_with_other_files=False,
    may_be_newest_first=True,
    is_between_people=None,
)
