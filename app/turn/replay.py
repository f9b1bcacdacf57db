"""Stored messages in the format that the caller's model takes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from app import formats
from app.access.authorised import AuthorisedId
from app.context.exchanges import Exchange
from app.db.pool import Database
from app.formats import Format, openai_chat
from app.formats.fingerprint import BLANK
from app.formats.openai_responses import item_role
from app.formats.utterance import Json, Utterance
from app.log.loading import attach, by_seq
from app.log.message import Message
from app.offload import in_thread, json_effort
from app.turn.prompt import Entry
from app.turn.stored import StoredRow

_NOT_IN_ID = re.compile(r"[^A-Za-z0-9_-]")


async def replay(
    db: Database,
    user_id: AuthorisedId,
    window: list[Exchange],
    open_calls: list[StoredRow],
    stored: list[StoredRow],
    format: Format,
) -> list[Entry]:
    """Returns the window's exchanges, and then the tool calls that the caller is about to answer."""
    call_seqs = [row.seq for row in open_calls]
    whole = await _read_whole(db, user_id, [*call_seqs, *_seqs_to_read_whole(window, stored)])

    def write_entries() -> list[Entry]:
        messages = [message for exchange in window for message in _replayed_exchange(exchange, whole, format)]
        messages += _replayed_calls([whole[seq] for seq in call_seqs if seq in whole], format)
        return [Entry(message, _role_of(message)) for message in messages]

    return await in_thread(json_effort([message.as_stored for message in whole.values()]), write_entries)


def _seqs_to_read_whole(window: list[Exchange], stored: list[StoredRow]) -> list[int]:
    """Returns, newest first, the window's messages that hold more than text, and the reasoning items among them."""
    with_extra = [message.seq for exchange in window for message in exchange.sources if message.extra]
    if not with_extra:
        return []
    reasoning = [row.seq for row in stored if row.fingerprint in BLANK and row.state == "live"]
    earliest = min(with_extra) - len(reasoning)  # Reasoning items come right before the reply that they led to.
    return sorted([*with_extra, *(seq for seq in reasoning if seq >= earliest)], reverse=True)


async def _read_whole(db: Database, user_id: AuthorisedId, seqs: list[int]) -> dict[int, Message]:
    """Reads as many of the first messages as one request may. The images of the others are replayed as placeholders."""
    messages = await by_seq(db, user_id, seqs)
    await attach(db, list(messages.values()))
    return {seq: message for seq, message in messages.items() if not message.unread_bytes}


def _role_of(message: Json) -> str:
    return formats.read({"role": item_role(message), **message}).role


def _replayed_exchange(exchange: Exchange, whole: Mapping[int, Message], format: Format) -> list[Json]:
    """Returns the exchange as it was given if possible, so that images and signed reasoning go back to the model."""
    sources = [whole.get(message.seq) for message in exchange.sources]
    if not exchange.is_shortened and (originals := _originals(sources, format)):
        return [*_reasoning_before(exchange.sources[0].seq, whole, format), *originals]
    if format is openai_chat:
        return exchange.chat
    utterances = [openai_chat.read(message) for message in exchange.chat]
    return _converted([_with_plain_ids(utterance, exchange.sources[0].seq) for utterance in utterances], format)


def _with_plain_ids(utterance: Utterance, seq: int) -> Utterance:
    """Rewrites call ids such as Kimi's `functions.weather:0`, which repeat and which Anthropic refuses."""

    def plain(call_id: str) -> str:
        return f"{_NOT_IN_ID.sub('_', call_id)}_{seq}" if _NOT_IN_ID.search(call_id) else call_id

    calls = [call._replace(id=plain(call.id)) for call in utterance.calls]
    results = [result._replace(call_id=plain(result.call_id)) for result in utterance.results]
    return replace(utterance, calls=calls, results=results)


def _replayed_calls(messages: Sequence[Message], format: Format) -> list[Json]:
    """Returns a stored reply with tool calls, converted only if it was given in another format."""
    if all(_was_given_in(message, format) for message in messages):
        return [_restored(message, format) for message in messages]
    return _converted([formats.read(message.as_stored) for message in messages], format)


def _originals(sources: Sequence[Message | None], format: Format) -> list[Json] | None:
    """Returns the messages as they were given, or None if they are better converted."""
    messages = [message for message in sources if message and message.extra and _was_given_in(message, format)]
    if len(messages) < len(sources):
        return None
    utterances = [formats.read(message.as_stored) for message in messages]
    called = sorted(call.id for utterance in utterances for call in utterance.calls)
    answered = sorted(result.call_id for utterance in utterances for result in utterance.results)
    # A plain chat message is better as the context has it, with only the keys that a provider knows.
    is_plain_chat = format is openai_chat and not any(utterance.media for utterance in utterances)
    return None if called != answered or is_plain_chat else [_restored(message, format) for message in messages]


def _reasoning_before(seq: int, whole: Mapping[int, Message], format: Format) -> list[Json]:
    """Returns the reasoning items that led to a reply. The Responses API refuses the reply without them."""
    items: list[Json] = []
    message = whole.get(seq - 1)
    while message and (message.extra or {}).get("type") == "reasoning":
        if _was_given_in(message, format):
            items.insert(0, _restored(message, format))
        message = whole.get(message.seq - 1)
    return items


def _was_given_in(message: Message, format: Format) -> bool:
    return formats.format_of(message.as_stored) is format


def _restored(message: Message, format: Format) -> Json:
    restored = format.restore(message.as_stored)
    if not isinstance(parts := restored.get("content"), list):
        return restored
    return restored | {"content": [_without_cache_mark(part) for part in parts]}


def _without_cache_mark(part: Any) -> Any:
    """Drops `cache_control`, which was meant for one request only. Anthropic allows just four in a request."""
    return {key: value for key, value in part.items() if key != "cache_control"} if isinstance(part, dict) else part


def _converted(utterances: Sequence[Utterance], format: Format) -> list[Json]:
    """Writes the utterances in `format`. A run of results becomes one message, in the formats that want them so."""
    tools = {call.id: call.name for utterance in utterances for call in utterance.calls}
    results = [
        result._replace(tool=tools.get(result.call_id, result.tool))
        for utterance in utterances
        for result in utterance.results
    ]
    spoken = [utterance for utterance in utterances if utterance.calls or (utterance.texts and not utterance.results)]
    answers = [Utterance("tool", results=results)] if results else []
    return [message for utterance in (*spoken, *answers) for message in format.write(utterance)]
