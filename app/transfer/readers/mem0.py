"""mem0's memories, from `get_all` or OpenMemory's backup. A model concluded them, so they become notes."""

from collections.abc import Iterator
from datetime import UTC, datetime

from app.formats.utterance import string_at
from app.transfer.readers.conversations import time_or_none
from app.transfer.records import Record, RevisionRecord, SkippedItems
from app.transfer.source import ImportFormat, Json, array_at

_ARRAY_KEYS = ("results", "memories")
_MOST_TAGS, _TAG_CHARS = 32, 64
# A memory with no time gets this one. It is fixed, so that a repeat finds the same note.
_UNDATED = datetime(2000, 1, 1, tzinfo=UTC)


def _is_memory(value: Json) -> bool:
    is_backed_up = value.keys() >= {"content", "state"} and bool(value.keys() & {"app", "app_id", "categories"})
    return "id" in value and "role" not in value and (isinstance(value.get("memory"), str) or is_backed_up)


def _read(position: str, memory: Json) -> Iterator[Record]:
    if (state := memory.get("state") or "active") == "deleted":
        yield SkippedItems("deleted memories")
        return
    created = time_or_none(memory.get("created_at")) or _UNDATED
    tags = [tag[:_TAG_CHARS] for tag in array_at(memory, "categories") if isinstance(tag, str) and tag.strip()]
    note = {
        "record": "note",
        "note_id": f"mem0-{memory['id']}",
        "version": 1,
        "operation": "create",
        "content": string_at(memory, "memory") or string_at(memory, "content"),
        "status": "active" if state == "active" else "archived",
        "source": "mem0",
        "tags": tags[:_MOST_TAGS],
        "created_at": created,
        "updated_at": created,
    }
    defaults: Json = {"type": None, "confidence": "medium", "tier": "L2", "reinforced": 0, "sources": [], "settled": []}
    yield RevisionRecord(position, note | defaults, string_at(memory, "user_id") or None)


FORMAT = ImportFormat(
    "mem0",
    lambda source: source.has_object(_is_memory, *_ARRAY_KEYS),
    lambda source: source.read_objects(_is_memory, _read, *_ARRAY_KEYS),
)
