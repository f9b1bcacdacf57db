"""Quoth's own export."""

import re
from collections.abc import Iterator

from app.errors import InvalidArgument
from app.transfer.export import FORMAT_VERSION
from app.transfer.records import BadRecord, MessageRecord, Record, RevisionRecord
from app.transfer.source import ImportFormat, ImportSource, object_at

_HEADING = re.compile(r'(?:^|[{,] ?)\s{0,20}"record" ?: ?"quoth_export"', re.MULTILINE)


def _read(source: ImportSource) -> Iterator[Record]:
    lacks_end = False
    for item in source.json_items():
        if isinstance(item, BadRecord):
            yield item
            continue
        fields = object_at(item.value)
        if (kind := fields.get("record")) == "quoth_export" and fields.get("format_version") != FORMAT_VERSION:
            raise InvalidArgument(
                f"{item.position}: the export has format_version {str(fields.get('format_version'))[:20]}, and this "
                f"release reads {FORMAT_VERSION}. Upgrade Quoth."
            )
        lacks_end = kind != "end"
        if kind == "message":
            yield MessageRecord(item.position, {key: value for key, value in fields.items() if key != "record"})
        elif kind is None:
            yield BadRecord(item.position, "is not a record of an export")
        elif kind not in ("quoth_export", "end"):
            yield RevisionRecord(item.position, fields)
    if lacks_end:
        yield BadRecord("the end", "the export is cut short: its closing record is missing. Export it again.")


FORMAT = ImportFormat(
    "quoth",
    lambda source: bool(_HEADING.search(source.opening[:500])),
    _read,
    has_global_ids=True,
    comes_with_other_files=False,
)
