"""Messenger's and Instagram's `message_1.json`, which is newest first."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress

from app.formats.utterance import string_at
from app.transfer.records import NOTICES, BadRecord, MessageRecord, Record, SkippedItems, TitleRecord
from app.transfer.source import ImportFormat, ImportSource, Json

_ATTACHED = re.compile(r".{1,100} sent an attachment\.|Liked a message|Reacted .{1,20} to your message ?")


def _is_message(value: Json) -> bool:
    return value.keys() >= {"sender_name", "timestamp_ms"}


def _read(source: ImportSource) -> Iterator[Record]:
    # A long file is streamed, and names its chat only after its messages. Its folder has that name too.
    chat = next((item.parent_fields for item in source.json_items("messages") if not isinstance(item, BadRecord)), {})
    folder = source.file.name.rpartition("/")[0]
    name = posixpath.basename(string_at(chat, "thread_path")) or posixpath.basename(folder)
    yield TitleRecord(name or "messenger", _repaired(string_at(chat, "title")))

    def read_message(position: str, message: Json) -> Iterator[Record]:
        text = _repaired(string_at(message, "content"))
        if not text.strip() or _ATTACHED.fullmatch(text) or "call_duration" in message:
            yield SkippedItems(NOTICES)
            return
        fields = {"ts": message["timestamp_ms"], "role": "user", "name": _repaired(string_at(message, "sender_name"))}
        fields |= {"content": text, "meta": {"source": "messenger"}}
        yield MessageRecord(position, fields, made_up_conversation=name or "messenger")

    yield from source.read_objects(_is_message, read_message, "messages")


def _repaired(text: str) -> str:
    """Repairs the text's encoding: Meta writes each byte of UTF-8 as a character of its own."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text


FORMAT = ImportFormat(
    "messenger",
    lambda source: source.has_object(_is_message, "messages"),
    _read,
    has_global_ids=True,
    may_be_newest_first=True,
    is_between_people=True,
)
