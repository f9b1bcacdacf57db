"""Telegram Desktop's `result.json`, of one chat or of a whole account."""

import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from typing import Any

from app.formats.utterance import string_at
from app.transfer.file_times import on_local_clock
from app.transfer.json_stream import JsonStream, Value
from app.transfer.records import NOTICES, Bad, Record, Said, Skipped, Titled
from app.transfer.source import ImportFormat, ImportSource, Json, object_at

_OWN_KEY = re.compile(r'"(date_unixtime|from_id|actor_id|personal_information)" ?:|"about": ?"Here is the data')
_PATH = ("chats", "left_chats", "list", "messages")


def _messages(source: ImportSource) -> Iterator[Value | Bad]:
    with source.text() as text:
        yield from JsonStream(text, source.max_chars, _PATH).innermost()


def _recognises(source: ImportSource) -> bool:
    if not (source.opening.startswith("{") and _OWN_KEY.search(source.opening)):
        return False
    first = [found for found in islice(_messages(source), 1) if isinstance(found, Value)]
    messages = [object_at(found.value) for found in first]
    return any("type" in each and each.keys() & {"date_unixtime", "from_id", "actor_id"} for each in messages)


def _read(source: ImportSource) -> Iterator[Record]:
    begun: Json | None = None
    chat: Json = {}
    number, whole_chats = -1, cache(partial(_chats, source))
    for found in _messages(source):
        if isinstance(found, Bad):
            yield found
            continue
        if found.around is not begun:
            begun, number = found.around, number + 1
            chat = begun if begun.keys() >= {"id", "type", "name"} else whole_chats()[number]
            yield Titled(chat.get("id") or chat.get("name"), chat.get("name"))
        yield _message(found.position, object_at(found.value), chat)


def _chats(source: ImportSource) -> list[Json]:
    """With the keys that follow their messages, as they do in a file that a tool has sorted."""
    return list({id(found.around): found.around for found in _messages(source) if isinstance(found, Value)}.values())


def _message(position: str, message: Json, chat: Json) -> Record:
    if (kind := message.get("type")) not in ("message", "service", "unsupported"):
        return Bad(position, "type: is neither message nor service")
    if kind != "message" or not (text := _text(message.get("text"))).strip():
        return Skipped(NOTICES)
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
        return Said(position, fields | {"name": string_at(message, "forwarded_from") or "unknown"}, is_me=False)
    return Said(position, fields, is_me=_is_me(speaker_id, message.get("from"), chat), speaker_id=speaker_id)


def _text(given: Any) -> str:
    """Text with a link or emphasis is a list of pieces."""
    pieces = given if isinstance(given, list) else [given]
    return "".join(piece if isinstance(piece, str) else _piece_text(object_at(piece)) for piece in pieces)


def _piece_text(piece: Json) -> str:
    text = string_at(piece, "text")
    return "> " + text.replace("\n", "\n> ") if piece.get("type") == "blockquote" else text


def _is_me(speaker_id: str, name: Any, chat: Json) -> bool | None:
    """A chat of two is named after the other person, and has their id."""
    number = speaker_id.removeprefix("user")
    if owner := object_at(chat, "personal_information").get("user_id"):
        return number == str(owner)
    if chat.get("type") == "saved_messages":
        return True
    if chat.get("type") in ("personal_chat", "bot_chat"):
        return number != str(chat.get("id")) and name != chat.get("name")
    return None


FORMAT = ImportFormat("telegram", _recognises, _read, is_between_people=True)
