"""Messenger's and Instagram's `message_1.json`, which is newest first."""

import re
from collections.abc import Iterator
from contextlib import suppress

from app.formats.utterance import string_at
from app.transfer.records import NOTICES, Bad, Record, Said, Skipped, Titled
from app.transfer.source import ImportFormat, ImportSource, Json

_ATTACHED = re.compile(r".{1,100} sent an attachment\.|Liked a message|Reacted .{1,20} to your message ?")


def _is_message(value: Json) -> bool:
    return value.keys() >= {"sender_name", "timestamp_ms"}


def _read(source: ImportSource) -> Iterator[Record]:
    # A long file is streamed, and names its chat only after its messages. Its folder has that name too.
    chat = next((item.around for item in source.items("messages") if not isinstance(item, Bad)), {})
    name = string_at(chat, "thread_path").rpartition("/")[2] or source.file.name.rpartition("/")[0].rpartition("/")[2]
    yield Titled(name or "messenger", _mended(string_at(chat, "title")))

    def message(position: str, given: Json) -> Iterator[Record]:
        text = _mended(string_at(given, "content"))
        if not text.strip() or _ATTACHED.fullmatch(text) or "call_duration" in given:
            yield Skipped(NOTICES)
            return
        fields = {"ts": given["timestamp_ms"], "role": "user", "name": _mended(string_at(given, "sender_name"))}
        fields |= {"content": text, "meta": {"source": "messenger"}}
        yield Said(position, fields, made_up_conversation=name or "messenger")

    yield from source.objects(_is_message, message, "messages")


def _mended(text: str) -> str:
    """Meta writes each byte of UTF-8 as a character of its own."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text


FORMAT = ImportFormat(
    "messenger",
    lambda source: source.has(_is_message, "messages"),
    _read,
    has_global_ids=True,
    may_be_newest_first=True,
    is_between_people=True,
)
