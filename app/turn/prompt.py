"""Puts the caller's instructions, memory, stored messages and the caller's own messages into one prompt."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from app.context.exchanges import Exchange
from app.formats import FORMATS, FormatName
from app.formats.utterance import Json, Utterance, parts_of, result_text
from app.text.tokens import MESSAGE_TOKENS, count_tokens
from app.turn.alignment import Alignment
from app.turn.sent import INSTRUCTION_ROLES, Sent

# Providers cache no prefix that is shorter.
_WORTH_CACHING_TOKENS = 1024
_OPENING = "(The conversation begins.)"
_SYSTEM_APART = ("anthropic", "openai_responses")


class Entry(NamedTuple):
    message: Json
    role: str  # As the log has it, where a tool's result is never the user's.
    source: int | None = None  # Its index among the caller's messages.


def take_over(first_own: int, sent: Sent, alignment: Alignment, window: list[Exchange]) -> tuple[int, list[Exchange]]:
    """Where the caller has its own copy of the window's last messages, that copy is sent, since it is untouched."""
    whole = {message.seq for exchange in window if not exchange.is_shortened for message in exchange.sources}
    position = first_own
    while position - 1 in alignment.matched and alignment.matched[position - 1].seq in whole:
        position -= 1
    while position < first_own and sent.rows[position].role == "tool":
        position += 1
    if position == first_own:
        return position, window
    return position, [exchange for exchange in window if exchange.sources[0].order < alignment.matched[position].order]


def own_entries(sent: Sent, position: int) -> list[Entry]:
    roles = {row.source: row.role for row in reversed(sent.rows)}
    return [
        Entry(sent.messages[index], roles.get(index) or str(sent.messages[index].get("role", "assistant")), index)
        for index in sent.indexes_from(position)
    ]


def opening_on_user(entries: list[Entry], format: FormatName) -> list[Entry]:
    """Some providers refuse a prompt that opens on a reply, such as a greeting."""
    return [_user_entry(_OPENING, format), *entries] if entries and entries[0].role == "assistant" else entries


def with_evidence(entries: list[Entry], evidence: str, format: FormatName) -> list[Entry] | None:
    """Right before the newest question, behind all that a cache could keep. None if that is too little to matter."""
    at = max((at for at, entry in enumerate(entries) if entry.role == "user"), default=0)
    sizes = accumulate(_tokens(entry.message) for entry in entries[:at])
    if not any(size >= _WORTH_CACHING_TOKENS for size in sizes):
        return None
    return [*entries[:at], _user_entry(evidence, format), *entries[at:]]


def with_system(
    entries: list[Entry], system: Any, instructions: Sequence[Json], memory: str, format: FormatName
) -> tuple[list[Entry], str | list[Any] | None]:
    """One system prompt, with the caller's instructions first. The second result is for formats that take it apart."""
    contents = [content for content in (system, *(each.get("content") for each in instructions), memory) if content]
    if format in ("openai_chat", "anthropic") and any(isinstance(content, list) for content in contents):
        joined: str | list[Any] = [part for content in contents for part in parts_of(content)]
    else:
        joined = "\n\n".join(map(result_text, contents))
    if format in _SYSTEM_APART or not joined:
        return entries, joined or None
    first = instructions[0] if instructions else {"role": "system"}
    return [Entry(first | {"content": joined}, "system"), *entries], None


def is_dialogue(exchange: Exchange) -> bool:
    return exchange.role not in INSTRUCTION_ROLES


def _user_entry(text: str, format: FormatName) -> Entry:
    return Entry(FORMATS[format].write(Utterance("user", [text]))[0], "user")


def _tokens(message: Json) -> int:
    text = result_text(message.get("content") or message.get("output"))
    return MESSAGE_TOKENS + count_tokens(text[: 8 * _WORTH_CACHING_TOKENS])
