"""Messages as JSON: an array, a message or a conversation on each line, or saved pages of Quoth's or NoMemory's."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from app.transfer.json_stream import LISTS
from app.transfer.readers.columns import Columns
from app.transfer.records import Bad, Record, Said, Titled, UnknownFormat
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
        around = None
        for number, found in enumerate(self._source.values()):
            if isinstance(found, Bad):
                yield found
                continue
            if not number:
                self._refuse_manifest(found.value)
            conversation = self._conversation_of(found.around)
            if found.around is not around and (around := found.around):
                yield Titled(conversation, around.get("title"))
            # The file's own array is no conversation of its own. One among several is.
            is_inner = bool(number) or "item" in found.position
            yield from self._records(found.position, found.value, conversation, int(is_inner))

    def _records(self, position: str, value: Any, conversation: Any, depth: int) -> Iterator[Record]:
        if depth > _MAX_NESTING or not isinstance(value, dict | list):
            yield Bad(position, "is not a message or a conversation")
        elif isinstance(value, list):
            named = conversation or (self._name(value) if depth else None)
            yield from self._list(position, enumerate(value, 1), named, depth)
        elif key := next(
            (key for key in LISTS if isinstance(value.get(key), list) and not self._is_message(value)), None
        ):
            named = self._conversation_of(value) or (self._name(value[key]) if key == "messages" else None)
            yield from [Titled(named, value.get("title"))] if named else []
            yield from self._list(position, _oldest_first(value, key), named or conversation, depth)
        else:
            yield from (_in_conversation(record, conversation) for record in self._columns.messages(position, value))

    def _list(self, position: str, numbered: Numbered, conversation: Any, depth: int) -> Iterator[Record]:
        for number, item in numbered:
            yield from self._records(f"{position}, item {number}", item, conversation, depth + 1)

    def _name(self, items: list[Any]) -> str | None:
        """An id for a conversation that has none. It follows from the opening, so a longer copy gets the same."""
        if not all(isinstance(each, dict) and "role" in each and not each.get("message_id") for each in items[:2]):
            return None
        turns = [each for each in items if isinstance(each, dict)]
        replied = next((at for at, each in enumerate(turns) if each.get("role") == "assistant"), len(turns))
        texts = [each.get("content") for each in turns[: replied + 1]]
        opening = hashlib.blake2b(ascii(texts).encode(), digest_size=6).digest()
        self._openings[opening] += 1
        return f"chat-{opening.hex()}-{self._openings[opening]}"

    def _is_message(self, value: Json) -> bool:
        return any(self._columns.field_of(key) == "role" for key in value)

    def _conversation_of(self, around: Json) -> Any:
        keys = [key for key in around if self._columns.field_of(key) == "conversation_id"] + ["id", "uuid"]
        return next((around[key] for key in keys if isinstance(around.get(key), str | int)), None)

    def _refuse_manifest(self, value: Any) -> None:
        is_other = isinstance(value, dict) and not value.keys() & {*LISTS} - {"data"} and not self._is_message(value)
        if is_other and "http" in (text := ascii(value)) and ".zip" in text:
            raise UnknownFormat(
                "is a manifest of download links. Download the conversations zip that it names, and import that"
            )


def _in_conversation(record: Said | Bad, conversation: Any) -> Said | Bad:
    if isinstance(record, Said) and conversation and "conversation_id" not in (record.fields["meta"] or {}):
        record.fields.setdefault("conversation_id", conversation)
    return record


def _oldest_first(page: dict[str, Any], key: str) -> Numbered:
    """A saved page is newest first by default. Read so, messages of one time would be stored in reverse."""
    items = page[key]
    times = [str(each.get("ts")) for each in items if isinstance(each, dict)]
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
