"""Tells apart the formats that are JSON, value by value."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO, Any

from app.errors import InvalidArgument
from app.transfer import vendors
from app.transfer.columns import as_message, field_of
from app.transfer.export import FORMAT_VERSION
from app.transfer.json_stream import LISTS, JsonStream
from app.transfer.records import Bad, Record, Revised, Said, UnknownFormat

_MAX_NESTING = 4

Numbered = Iterable[tuple[int, Any]]


class JsonReader:
    def __init__(self) -> None:
        self._openings: Counter[bytes] = Counter()
        self._in_export = False

    def read(self, text: IO[str], max_chars: int) -> Iterator[Record]:
        for number, found in enumerate(JsonStream(text, max_chars).values()):
            if isinstance(found, Bad):
                yield found
                continue
            if not number:
                _refuse_manifest(found.value)
            # The file's own array is no conversation of its own. One among several is.
            is_inner = bool(number) or "item" in found.position
            yield from self._records(found.position, found.value, _conversation_of(found.around), int(is_inner))
        if self._in_export:
            yield Bad("the end", "the export is cut short: its closing record is missing. Export it again.")

    def _records(self, position: str, value: Any, conversation: Any, depth: int) -> Iterator[Record]:
        if depth > _MAX_NESTING or not isinstance(value, dict | list):
            yield Bad(position, "is not a message or a conversation")
        elif isinstance(value, list):
            yield from self._list(
                position, enumerate(value, 1), conversation or (self._name(value) if depth else None), depth
            )
        elif "record" in value and (self._in_export or value["record"] == "quoth_export"):
            yield from self._exported(position, value)
        elif "mapping" in value or "chat_messages" in value:
            yield from _vendor(position, value)
        elif key := next(
            (each for each in LISTS if isinstance(value.get(each), list) and not _is_message(value)), None
        ):
            named = _conversation_of(value) or (self._name(value[key]) if key == "messages" else None)
            yield from self._list(position, _oldest_first(value, key), named or conversation, depth)
        else:
            yield _in_conversation(as_message(position, value, "messages"), conversation)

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

    def _exported(self, position: str, value: dict[str, Any]) -> Iterator[Record]:
        kind = value["record"]
        if kind == "quoth_export" and value.get("format_version") != FORMAT_VERSION:
            raise InvalidArgument(
                f"{position}: the export has format_version {str(value.get('format_version'))[:20]}, and this "
                f"release reads {FORMAT_VERSION}. Upgrade Quoth."
            )
        self._in_export = kind != "end"
        if kind == "message":
            yield Said(position, {key: each for key, each in value.items() if key != "record"}, "quoth")
        elif kind not in ("quoth_export", "end"):
            yield Revised(position, value)


def _vendor(position: str, value: dict[str, Any]) -> Iterator[Record]:
    if isinstance(value.get("mapping"), dict):
        return vendors.chatgpt(position, value)
    if isinstance(value.get("chat_messages"), list):
        return vendors.claude(position, value)
    return iter([Bad(position, "the conversation's mapping or chat_messages is not readable")])


def _is_message(value: dict[str, Any]) -> bool:
    return any((field_of(key) or ("", 0))[0] == "role" for key in value)


def _conversation_of(around: dict[str, Any]) -> Any:
    keys = [key for key in around if (field_of(key) or ("", 0))[0] == "conversation_id"] + ["id", "uuid"]
    return next((around[key] for key in keys if isinstance(around.get(key), str | int)), None)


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


def _refuse_manifest(value: Any) -> None:
    chat_keys = {"mapping", "chat_messages", "record", "conversations", "messages", "items"}
    is_other = isinstance(value, dict) and not value.keys() & chat_keys and not _is_message(value)
    if is_other and "http" in (text := ascii(value)) and ".zip" in text:
        raise UnknownFormat(
            "is a manifest of download links. Download the conversations zip that it names, and import that"
        )
