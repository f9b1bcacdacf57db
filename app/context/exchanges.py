"""Stored messages as chat messages that a provider accepts. A tool call and its results are never parted."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from app import formats
from app.formats import openai_chat
from app.formats.openai_chat import REASONING_KEYS
from app.formats.utterance import Utterance
from app.log.loading import SMALL_BYTES
from app.log.message import Message
from app.models.chat import Json
from app.text.clean import one_line
from app.text.json_text import dump_json
from app.text.tokens import MESSAGE_TOKENS, count_tokens

# The keys of a message's `extra` that a prompt uses. The last five are for an item of the Responses API.
USED_KEYS = ("content", "tool_calls", "tool_call_id", *REASONING_KEYS, "type", "call_id", "name", "arguments", "input")
_ACCEPTED_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_GAP = " […] "
_MOST_CHARS_PER_TOKEN = 8


@dataclass(frozen=True)
class Exchange:
    """One message, or a tool call with its results."""

    sources: list[Message]
    chat: list[Json]
    is_shortened: bool = False

    @cached_property
    def tokens(self) -> int:
        return sum(map(chat_tokens, self.chat))

    @cached_property
    def chars(self) -> int:
        return sum(len(text) for message in self.chat for text in _texts(message))

    @property
    def role(self) -> str:
        return self.sources[0].role

    @property
    def calls_tools(self) -> bool:
        return len(self.chat) > 1

    def fits(self, room: int) -> bool:
        """Whether it fits in `room` tokens. The length is checked first, which spares counting a text of megabytes."""
        return self.chars <= _MOST_CHARS_PER_TOKEN * room and self.tokens <= room


class ToolCallPairer:
    """Takes messages newest first, and holds each tool result until its call comes."""

    def __init__(self) -> None:
        self._results: dict[str, tuple[Message, str]] = {}  # By the id of the call: its message, and its text.
        self._unpaired = 0

    @property
    def unpaired(self) -> int:
        return self._unpaired + len(self._results)

    def take(self, message: Message) -> Exchange | None:
        """Returns the exchange that this message begins, or None for a tool's result or an empty message."""
        utterance = formats.read(message.as_stored)
        self._hold_results(message, utterance)
        if message.role == "tool":
            return None
        chat, calls = _chat_message(message, utterance), _chat_calls(message, utterance)
        # Each result is taken out at once, so that a second call with the same id counts as unanswered.
        answered = [(call, *self._results.pop(call["id"])) for call in calls if self._is_answered(call)]
        self._unpaired += len(calls) - len(answered)
        if not answered:
            return Exchange([message], [chat]) if chat["content"].strip() else None
        calling = chat | {"content": chat["content"] or None, "tool_calls": [_call(call) for call, _, _ in answered]}
        results = [{"role": "tool", "tool_call_id": call["id"], "content": text} for call, _, text in answered]
        sources = {source.seq: source for _, source, _ in answered}
        return Exchange([message, *sources.values()], [calling, *results])

    def _hold_results(self, message: Message, utterance: Utterance) -> None:
        is_one_result = message.role == "tool" and len(utterance.results) == 1
        for result in utterance.results:
            if result.call_id in self._results:
                self._unpaired += 1
            else:
                self._results[result.call_id] = (message, message.content if is_one_result else result.text)

    def _is_answered(self, call: Any) -> bool:
        if not (isinstance(call, dict) and isinstance(call.get("id"), str) and call["id"] in self._results):
            return False
        target = call.get("custom" if call.get("type") == "custom" else "function")
        return isinstance(target, dict) and isinstance(target.get("name"), str)


def chat_tokens(message: Json) -> int:
    return MESSAGE_TOKENS + sum(map(count_tokens, _texts(message)))


def trimmed(message: Message, max_tokens: int) -> Message:
    """Returns a copy without the middle of any text that could never fit in `max_tokens`.

    What is left is still too long to fit, so it is never mistaken for a whole text.
    """
    chars = max(SMALL_BYTES, _MOST_CHARS_PER_TOKEN * max_tokens)

    def trim(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: trim(inner) for key, inner in value.items()}
        return list(map(trim, value)) if isinstance(value, list) else _without_middle(value, chars)

    return message.model_copy(update={"content": trim(message.content), "extra": trim(message.extra), "meta": None})


def _texts(message: Json) -> Iterator[str]:
    values = (value for key, value in message.items() if value and key != "role")
    return (value if isinstance(value, str) else dump_json(value) for value in values)


def shortened(exchanges: Sequence[Exchange], room: int) -> list[Exchange] | None:
    """Returns the exchanges with the middle taken out of their longest texts, or None if they cannot be made to fit."""

    def tokens_when_cut(chars: int) -> int:
        return sum(exchange.tokens for exchange in cut_to(exchanges, chars))

    longest_fitting = bisect_right(range(_MOST_CHARS_PER_TOKEN * room), room, key=tokens_when_cut) - 1
    return cut_to(exchanges, longest_fitting) if longest_fitting >= 0 else None


def cut_to(exchanges: Sequence[Exchange], chars: int) -> list[Exchange]:
    """Returns the exchanges with each text cut to about `chars` characters."""
    cut = [(exchange, [_cut(message, chars) for message in exchange.chat]) for exchange in exchanges]
    return [Exchange(exchange.sources, chat, chat != exchange.chat) for exchange, chat in cut]


def _chat_calls(message: Message, utterance: Utterance) -> list[Any]:
    """Returns a message's tool calls. Stored chat calls are taken as they are, since they can carry a signature."""
    if message.role != "assistant":
        return []
    listed = (message.extra or {}).get("tool_calls") or openai_chat.write(utterance)[0].get("tool_calls")
    return listed if isinstance(listed, list) else []


def _chat_message(message: Message, utterance: Utterance) -> Json:
    chat = {"role": message.role, "content": _with_placeholders(message.content, utterance)}
    if message.role == "assistant" and message.extra:
        chat |= {key: message.extra[key] for key in REASONING_KEYS if key in message.extra}
    if not message.name:
        return chat
    if _ACCEPTED_NAME.fullmatch(name := message.name.replace(" ", "_")):
        return chat | {"name": name}
    is_person = message.role == "user" and chat["content"]
    return chat | {"content": f"{one_line(message.name)}: {chat['content']}"} if is_person else chat


def _with_placeholders(content: str, utterance: Utterance) -> str:
    """Adds a placeholder for each image or sound, whose tokens cannot be counted here."""
    placeholders = [f"[{part['type'][:40]}]" for part in (*utterance.media, *utterance.unknown)]
    return " ".join([content, *placeholders] if content else placeholders)


def _call(call: Json) -> Json:
    if call.get("type") == "custom":
        return call
    given = call["function"].get("arguments") or "{}"
    function = {"name": call["function"]["name"], "arguments": given if isinstance(given, str) else dump_json(given)}
    signature = {"extra_content": call["extra_content"]} if call.get("extra_content") else {}
    return {"id": call["id"], "type": "function", "function": function, **signature}


def _cut(message: Json, chars: int) -> Json:
    texts = ("content", "reasoning_content", "reasoning")
    cut = {key: _without_middle(value, chars) if key in texts else value for key, value in message.items()}
    if cut != message and "tool_calls" not in cut:  # Signed reasoning cannot be shortened, and only a call needs it.
        cut = {key: value for key, value in cut.items() if key in texts or key not in REASONING_KEYS}
    if "tool_calls" in cut:
        cut["tool_calls"] = [_cut_call(call, chars) for call in cut["tool_calls"]]
    return cut


def _cut_call(call: Json, chars: int) -> Json:
    if call["type"] == "custom":
        return call | {"custom": call["custom"] | {"input": _without_middle(call["custom"].get("input"), chars)}}
    arguments = call["function"]["arguments"]
    if (ends := _without_middle(arguments, chars)) == arguments:
        return call
    # Providers parse the arguments, so what is left of them is wrapped in valid JSON.
    return call | {"function": call["function"] | {"arguments": dump_json({"shortened": ends})}}


def _without_middle(text: Any, chars: int) -> Any:
    if not isinstance(text, str) or len(text) <= chars + len(_GAP):
        return text
    return text[: chars - chars // 2] + _GAP + text[len(text) - chars // 2 :]
