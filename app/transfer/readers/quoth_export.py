"""Quoth's own export."""

import re
from collections.abc import Iterator

from app.errors import InvalidArgument
from app.transfer.export import FORMAT_VERSION
from app.transfer.records import Bad, Record, Revised, Said
from app.transfer.source import ImportFormat, ImportSource, object_at

_HEADING = re.compile(r'(?:^|[{,] ?)\s{0,20}"record" ?: ?"quoth_export"', re.MULTILINE)


def _read(source: ImportSource) -> Iterator[Record]:
    is_open = False
    for item in source.items():
        if isinstance(item, Bad):
            yield item
            continue
        fields = object_at(item.value)
        if (kind := fields.get("record")) == "quoth_export" and fields.get("format_version") != FORMAT_VERSION:
            raise InvalidArgument(
                f"{item.position}: the export has format_version {str(fields.get('format_version'))[:20]}, and this "
                f"release reads {FORMAT_VERSION}. Upgrade Quoth."
            )
        is_open = kind != "end"
        if kind == "message":
            yield Said(item.position, {key: value for key, value in fields.items() if key != "record"})
        elif kind is None:
            yield Bad(item.position, "is not a record of an export")
        elif kind not in ("quoth_export", "end"):
            yield Revised(item.position, fields)
    if is_open:
        yield Bad("the end", "the export is cut short: its closing record is missing. Export it again.")


FORMAT = ImportFormat(
    "quoth",
    lambda source: bool(_HEADING.search(source.opening[:500])),
    _read,
    has_global_ids=True,
    comes_with_other_files=False,
)
