"""Messages as JSON: an array, a message or a conversation on each line, or saved pages of Quoth's or NoMemory's."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from app.transfer.json_stream import ARRAY_KEYS
from app.transfer.readers.columns import Columns
from app.transfer.records import BadRecord, MessageRecord, Record, TitleRecord, UnknownFormat
from app.transfer.source import ImportFormat, ImportSource, Json

_MAX_NESTING = 4
# A title, or a broken first line, may stand before JSON Lines. The header of a CSV file may not.
_JSON_START = re.compile(r'\{|\[\s*([{\[\]]|$)|(?:[^\n,;\t|"]*\n){1,3}\{"')

Numbered = Iterable[tuple[int, Any]]


class _Reader:
    def __init__(self, source: ImportSource) -> None:
        self._source, self._columns = source, Columns(source.options)
        self._openings: Counter[bytes] = Counter()

    def read(self) -> Iterator[Record]:
        titled_parent = None
        for number, item in enumerate(self._source.json_values()):
            if isinstance(item, BadRecord):
                yield item
                continue
            if not number:
                self._refuse_manifest(item.value)
            conversation = self._conversation_of(item.parent_fields)
            if item.parent_fields is not titled_parent:
                titled_parent = item.parent_fields
                if titled_parent:
                    yield TitleRecord(conversation, titled_parent.get("title"))
            # The file's own array is no conversation of its own. One among several is.
            is_inner = bool(number) or "item" in item.position
            yield from self._records(item.position, item.value, conversation, int(is_inner))

    def _records(self, position: str, value: Any, conversation: Any, depth: int) -> Iterator[Record]:
        """Yields the messages in a value, which may be a message, an array, or an object around an array."""
        if depth > _MAX_NESTING or not isinstance(value, dict | list):
            yield BadRecord(position, "is not a message or a conversation")
        elif isinstance(value, list):
            conversation_id = conversation or (self._invent_conversation_id(value) if depth else None)
            yield from self._records_of_items(position, enumerate(value, 1), conversation_id, depth)
        elif key := self._array_key(value):
            conversation_id = self._conversation_of(value) or (
                self._invent_conversation_id(value[key]) if key == "messages" else None
            )
            if conversation_id:
                yield TitleRecord(conversation_id, value.get("title"))
            yield from self._records_of_items(
                position, _oldest_first(value, key), conversation_id or conversation, depth
            )
        else:
            yield from (_in_conversation(record, conversation) for record in self._columns.messages(position, value))

    def _array_key(self, value: Json) -> str | None:
        """Returns the key of the object's array of items. None if it has none, or is itself a message."""
        return next(
            (key for key in ARRAY_KEYS if isinstance(value.get(key), list) and not self._is_message(value)), None
        )

    def _records_of_items(self, position: str, numbered: Numbered, conversation: Any, depth: int) -> Iterator[Record]:
        for number, item in numbered:
            yield from self._records(f"{position}, item {number}", item, conversation, depth + 1)

    def _invent_conversation_id(self, items: list[Any]) -> str | None:
        """An id for a conversation that has none. It follows from the opening, so a longer copy gets the same."""
        if not all(isinstance(item, dict) and "role" in item and not item.get("message_id") for item in items[:2]):
            return None
        messages = [item for item in items if isinstance(item, dict)]
        first_reply = next(
            (index for index, item in enumerate(messages) if item.get("role") == "assistant"), len(messages)
        )
        texts = [item.get("content") for item in messages[: first_reply + 1]]
        opening = hashlib.blake2b(ascii(texts).encode(), digest_size=6).digest()
        self._openings[opening] += 1
        return f"chat-{opening.hex()}-{self._openings[opening]}"

    def _is_message(self, value: Json) -> bool:
        return any(self._columns.field_of(key) == "role" for key in value)

    def _conversation_of(self, parent_fields: Json) -> Any:
        keys = [key for key in parent_fields if self._columns.field_of(key) == "conversation_id"] + ["id", "uuid"]
        return next((parent_fields[key] for key in keys if isinstance(parent_fields.get(key), str | int)), None)

    def _refuse_manifest(self, value: Any) -> None:
        is_other = (
            isinstance(value, dict)
            and value.keys().isdisjoint({*ARRAY_KEYS} - {"data"})
            and not self._is_message(value)
        )
        if is_other and "http" in (text := ascii(value)) and ".zip" in text:
            raise UnknownFormat(
                "is a manifest of download links. Download the conversations zip that it names, and import that"
            )


def _in_conversation(record: MessageRecord | BadRecord, conversation: Any) -> MessageRecord | BadRecord:
    if isinstance(record, MessageRecord) and conversation and "conversation_id" not in (record.fields["meta"] or {}):
        record.fields.setdefault("conversation_id", conversation)
    return record


def _oldest_first(page: dict[str, Any], key: str) -> Numbered:
    """Numbers an object's items, and reverses them if it is a saved page that is newest first.

    Otherwise messages of one time would be stored in reverse.
    """
    items = page[key]
    times = [str(item.get("ts")) for item in items if isinstance(item, dict)]
    is_descending = "next_cursor" in page and times and times[0] > times[-1]
    return reversed(list(enumerate(items, 1))) if is_descending else enumerate(items, 1)


FORMAT = ImportFormat(
    "messages",
    lambda source: bool(_JSON_START.match(source.opening[:4096])),
    lambda source: _Reader(source).read(),
    comes_with_other_files=False,
    may_be_newest_first=True,
    is_between_people=None,
)
