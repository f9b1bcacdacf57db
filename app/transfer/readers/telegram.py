"""Telegram Desktop's `result.json`, of one chat or of a whole account."""

import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from typing import Any

from app.formats.utterance import string_at
from app.transfer.file_times import on_local_clock
from app.transfer.json_stream import JsonItem, JsonStream
from app.transfer.records import NOTICES, BadRecord, MessageRecord, Record, SkippedItems, TitleRecord
from app.transfer.source import ImportFormat, ImportSource, Json, object_at

_DISTINCTIVE_KEY = re.compile(r'"(date_unixtime|from_id|actor_id|personal_information)" ?:|"about": ?"Here is the data')
_PATH = ("chats", "left_chats", "list", "messages")


def _messages(source: ImportSource) -> Iterator[JsonItem | BadRecord]:
    with source.text() as text:
        yield from JsonStream(text, source.max_chars, _PATH).innermost()


def _recognises(source: ImportSource) -> bool:
    if not (source.opening.startswith("{") and _DISTINCTIVE_KEY.search(source.opening)):
        return False
    first = [item for item in islice(_messages(source), 1) if isinstance(item, JsonItem)]
    messages = [object_at(item.value) for item in first]
    return any("type" in message and message.keys() & {"date_unixtime", "from_id", "actor_id"} for message in messages)


def _read(source: ImportSource) -> Iterator[Record]:
    current_fields: Json | None = None
    chat: Json = {}
    chat_index, all_chats = -1, cache(partial(_chats, source))
    for item in _messages(source):
        if isinstance(item, BadRecord):
            yield item
            continue
        if item.parent_fields is not current_fields:
            current_fields, chat_index = item.parent_fields, chat_index + 1
            chat = current_fields if current_fields.keys() >= {"id", "type", "name"} else all_chats()[chat_index]
            yield TitleRecord(chat.get("id") or chat.get("name"), chat.get("name"))
        yield _message(item.position, object_at(item.value), chat)


def _chats(source: ImportSource) -> list[Json]:
    """Returns every chat with all its keys, even those after its messages, as in a file that a tool has sorted."""
    return list(
        {
            id(item.parent_fields): item.parent_fields for item in _messages(source) if isinstance(item, JsonItem)
        }.values()
    )


def _message(position: str, message: Json, chat: Json) -> Record:
    if (kind := message.get("type")) not in ("message", "service", "unsupported"):
        return BadRecord(position, "type: is neither message nor service")
    if kind != "message" or not (text := _text(message.get("text"))).strip():
        return SkippedItems(NOTICES)
    speaker_id = str(message.get("from_id") or "")
    fields = {
        "message_id": message.get("id"),
        "ts": on_local_clock(message.get("date_unixtime"), message.get("date")),
        "role": "user",
        "name": string_at(message, "from") or speaker_id or None,
        "content": text,
        "conversation_id": chat.get("id") or chat.get("name"),
        "meta": {"source": "telegram"},
    }
    if "forwarded_from" in message:  # Whoever passed it on, the words are another's.
        return MessageRecord(
            position, fields | {"name": string_at(message, "forwarded_from") or "unknown"}, is_me=False
        )
    return MessageRecord(position, fields, is_me=_is_me(speaker_id, message.get("from"), chat), speaker_id=speaker_id)


def _text(given: Any) -> str:
    """Returns a message's text. One with a link or emphasis comes as a list of pieces."""
    pieces = given if isinstance(given, list) else [given]
    return "".join(piece if isinstance(piece, str) else _piece_text(object_at(piece)) for piece in pieces)


def _piece_text(piece: Json) -> str:
    text = string_at(piece, "text")
    return "> " + text.replace("\n", "\n> ") if piece.get("type") == "blockquote" else text


def _is_me(speaker_id: str, name: Any, chat: Json) -> bool | None:
    """Whether the export's owner spoke, or None if it does not say.

    A chat of two is named after the other person, and has their id.
    """
    user_id = speaker_id.removeprefix("user")
    if owner := object_at(chat, "personal_information").get("user_id"):
        return user_id == str(owner)
    if chat.get("type") == "saved_messages":
        return True
    if chat.get("type") in ("personal_chat", "bot_chat"):
        return user_id != str(chat.get("id")) and name != chat.get("name")
    return None


FORMAT = ImportFormat("telegram", _recognises, _read, is_between_people=True)
