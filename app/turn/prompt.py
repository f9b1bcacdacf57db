"""Puts the caller's instructions, memory, stored messages and the caller's own messages into one prompt."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from app.context.exchanges import Exchange
from app.context.layout import AssembledContext
from app.formats import FORMATS, FormatName
from app.formats.utterance import Json, Utterance, parts_of, result_text
from app.text.tokens import MESSAGE_TOKENS, count_tokens
from app.turn.alignment import Alignment
from app.turn.schemas import TurnRequest
from app.turn.sent import INSTRUCTION_ROLES, CallerPrompt

# Providers cache no prefix that is shorter.
_WORTH_CACHING_TOKENS = 1024
_OPENING = "(The conversation begins.)"
_SYSTEM_APART = ("anthropic", "openai_responses")


class Entry(NamedTuple):
    message: Json
    role: str  # As the log has it, where a tool's result is never the user's.
    source: int | None = None  # Its index among the caller's messages.


class Prompt(NamedTuple):
    entries: list[Entry]
    system: str | list[Any] | None  # Only for formats that keep the system prompt apart from the messages.
    memory: str  # What Quoth added to the system prompt.


def divide_dialogue(
    first_sent: int, sent: CallerPrompt, alignment: Alignment, window: list[Exchange]
) -> tuple[int, list[Exchange]]:
    """Returns the position from which the caller's rows are sent, and the stored exchanges that go before them.

    Where the caller has a copy of the window's last messages, that copy is sent, since storing has not altered it.
    """
    whole_seqs = {message.seq for exchange in window if not exchange.is_shortened for message in exchange.sources}
    position = first_sent
    while position - 1 in alignment.matched and alignment.matched[position - 1].seq in whole_seqs:
        position -= 1
    # A tool's result stays in the window, with the call that it answers.
    while position < first_sent and sent.rows[position].role == "tool":
        position += 1
    if position < first_sent:
        window = [exchange for exchange in window if exchange.sources[0].order < alignment.matched[position].order]
    return position, [exchange for exchange in window if exchange.role not in INSTRUCTION_ROLES]


def build_prompt(
    request: TurnRequest, assembled: AssembledContext, replayed: list[Entry], sent: CallerPrompt, first_sent: int
) -> Prompt:
    """Joins instructions and memory, the `replayed` messages, and the caller's rows from `first_sent` on."""
    entries = _opening_on_user([*replayed, *_caller_entries(sent, first_sent)], request.format)
    keeps_prefix = assembled.window_grows or not (replayed or first_sent)
    may_follow_history = assembled.query_memory and keeps_prefix and request.evidence_in == "auto"
    if may_follow_history and (position := _evidence_position(entries)):
        entries.insert(position, _user_entry(assembled.query_memory, request.format))
        memory = assembled.stable_memory
    else:
        memory = "\n\n".join(filter(None, [assembled.stable_memory, assembled.query_memory]))

    # A system message that an app stored in the conversation joins the one that leads the prompt.
    stored = [exchange.chat[0] for exchange in assembled.exchanges if exchange.role in INSTRUCTION_ROLES]
    instructions = [*sent.instructions, *(message for message in stored if message not in sent.instructions)]
    system = _system_content(request.system, instructions, memory, request.format)
    if request.format in _SYSTEM_APART or not system:
        return Prompt(entries, system or None, memory)
    system_message = (instructions[0] if instructions else {"role": "system"}) | {"content": system}
    return Prompt([Entry(system_message, "system"), *entries], None, memory)


def _caller_entries(sent: CallerPrompt, position: int) -> list[Entry]:
    roles = {row.source: row.role for row in reversed(sent.rows)}
    return [
        Entry(sent.messages[index], roles.get(index) or str(sent.messages[index].get("role", "assistant")), index)
        for index in sent.indexes_from(position)
    ]


def _opening_on_user(entries: list[Entry], format: FormatName) -> list[Entry]:
    """Puts a user's message before a leading reply, such as a greeting, which some providers would refuse."""
    return [_user_entry(_OPENING, format), *entries] if entries and entries[0].role == "assistant" else entries


def _evidence_position(entries: list[Entry]) -> int | None:
    """Returns the index of the newest question, or None if what comes before it is too short for a cache to keep."""
    question = max((index for index, entry in enumerate(entries) if entry.role == "user"), default=0)
    sizes = accumulate(_tokens(entry.message) for entry in entries[:question])
    return question if any(size >= _WORTH_CACHING_TOKENS for size in sizes) else None


def _system_content(system: Any, instructions: Sequence[Json], memory: str, format: FormatName) -> str | list[Any]:
    """Joins the caller's instructions and then the memory. Parts stay parts in the formats that allow them."""
    contents = list(filter(None, [system, *(message.get("content") for message in instructions), memory]))
    if format in ("openai_chat", "anthropic") and any(isinstance(content, list) for content in contents):
        return [part for content in contents for part in parts_of(content)]
    return "\n\n".join(map(result_text, contents))


def _user_entry(text: str, format: FormatName) -> Entry:
    return Entry(FORMATS[format].write(Utterance("user", [text]))[0], "user")


def _tokens(message: Json) -> int:
    """Counts a message's tokens, but reads no more of it than it takes to tell that it is worth caching."""
    text = result_text(message.get("content") or message.get("output"))
    return MESSAGE_TOKENS + count_tokens(text[: 8 * _WORTH_CACHING_TOKENS])
