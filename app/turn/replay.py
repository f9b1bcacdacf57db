"""Stored messages in the format that the caller's model takes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from app import formats
from app.context.exchanges import Exchange
from app.formats import Format, openai_chat
from app.formats.utterance import Json, Utterance
from app.log.message import Message

_NOT_IN_ID = re.compile(r"[^A-Za-z0-9_-]")


def replayed_exchange(exchange: Exchange, whole: Mapping[int, Message], format: Format) -> list[Json]:
    """As it was given if it can be, so that images and signed reasoning go back. `whole` has messages by seq."""
    sources = [whole.get(message.seq) for message in exchange.sources]
    if originals := None if exchange.is_shortened else _originals(sources, format):
        return [*_reasoning_before(exchange.sources[0].seq, whole, format), *originals]
    if format is openai_chat:
        return exchange.chat
    utterances = [openai_chat.read(message) for message in exchange.chat]
    return _converted([_with_plain_ids(utterance, exchange.sources[0].seq) for utterance in utterances], format)


def _with_plain_ids(utterance: Utterance, seq: int) -> Utterance:
    """Kimi's ids, such as `functions.weather:0`, repeat from turn to turn and have marks that Anthropic refuses."""

    def plain(call_id: str) -> str:
        return f"{_NOT_IN_ID.sub('_', call_id)}_{seq}" if _NOT_IN_ID.search(call_id) else call_id

    calls = [call._replace(id=plain(call.id)) for call in utterance.calls]
    results = [result._replace(call_id=plain(result.call_id)) for result in utterance.results]
    return replace(utterance, calls=calls, results=results)


def replayed_calls(messages: Sequence[Message], format: Format) -> list[Json]:
    """A reply whose tool calls the caller is about to answer."""
    if all(_is_in(message, format) for message in messages):
        return [_restored(message, format) for message in messages]
    return _converted([formats.read(message.as_stored) for message in messages], format)


def _originals(sources: Sequence[Message | None], format: Format) -> list[Json] | None:
    messages = [message for message in sources if message and message.extra and _is_in(message, format)]
    if len(messages) < len(sources):
        return None
    utterances = [formats.read(message.as_stored) for message in messages]
    called = sorted(call.id for utterance in utterances for call in utterance.calls)
    answered = sorted(result.call_id for utterance in utterances for result in utterance.results)
    # A plain chat message is better as the context has it, with only the keys that a provider knows.
    is_plain_chat = format is openai_chat and not any(utterance.media for utterance in utterances)
    return None if called != answered or is_plain_chat else [_restored(message, format) for message in messages]


def _reasoning_before(seq: int, whole: Mapping[int, Message], format: Format) -> list[Json]:
    """The Responses API refuses a reply that comes without the reasoning item that led to it."""
    items: list[Json] = []
    while (message := whole.get(seq := seq - 1)) and (message.extra or {}).get("type") == "reasoning":
        items[:0] = [_restored(message, format)] if _is_in(message, format) else []
    return items


def _is_in(message: Message, format: Format) -> bool:
    return formats.format_of(message.as_stored) is format


def _restored(message: Message, format: Format) -> Json:
    restored = format.restore(message.as_stored)
    if not isinstance(parts := restored.get("content"), list):
        return restored
    return restored | {"content": [_without_cache_mark(part) for part in parts]}


def _without_cache_mark(part: Any) -> Any:
    """Anthropic takes four of these in a request, and each was meant only for the request that it came in."""
    return {key: value for key, value in part.items() if key != "cache_control"} if isinstance(part, dict) else part


def _converted(utterances: Sequence[Utterance], format: Format) -> list[Json]:
    """A run of results becomes one message, in the formats that want them so."""
    tools = {call.id: call.name for utterance in utterances for call in utterance.calls}
    results = [
        result._replace(tool=tools.get(result.call_id, result.tool))
        for utterance in utterances
        for result in utterance.results
    ]
    spoken = [utterance for utterance in utterances if utterance.calls or (utterance.texts and not utterance.results)]
    answers = [Utterance("tool", results=results)] if results else []
    return [message for utterance in (*spoken, *answers) for message in format.write(utterance)]
