"""Stored messages as chat messages that a provider accepts. A tool call and its results are never parted."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from app.db.pool import dump_json
from app.log.loading import SMALL_BYTES
from app.log.message import Message
from app.models.chat import Json
from app.text.clean import one_line
from app.text.tokens import MESSAGE_TOKENS, count_tokens

# Providers refuse a tool call that comes back without these.
_REPLAYED_WITH_CALLS = ("reasoning_content", "reasoning", "extra_content")
USED_KEYS = ("content", "tool_calls", "tool_call_id", *_REPLAYED_WITH_CALLS)  # Of a message's `extra`.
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

    def fits(self, room: int) -> bool:
        """Spares counting a text of megabytes."""
        return self.chars <= _MOST_CHARS_PER_TOKEN * room and self.tokens <= room


class Pairer:
    """Takes messages newest first, and holds each tool result until its call comes."""

    def __init__(self) -> None:
        self._results: dict[str, Message] = {}
        self._unpaired = 0

    @property
    def unpaired(self) -> int:
        return self._unpaired + len(self._results)

    def take(self, message: Message) -> Exchange | None:
        extra = message.extra or {}
        if message.role == "tool":
            call_id = str(extra.get("tool_call_id"))
            self._unpaired += call_id in self._results
            self._results.setdefault(call_id, message)
            return None
        listed = extra.get("tool_calls") if message.role == "assistant" else None
        calls = listed if isinstance(listed, list) else []
        answered = [(call, self._results.pop(call["id"])) for call in filter(self._is_answered, calls)]
        self._unpaired += len(calls) - len(answered)
        if not answered:
            return Exchange([message], [chat]) if (chat := _plain(message))["content"].strip() else None
        calling = _plain(message) | {key: extra[key] for key in _REPLAYED_WITH_CALLS if key in extra}
        calling |= {"content": calling["content"] or None, "tool_calls": [_call(call) for call, _ in answered]}
        results = [{"role": "tool", "tool_call_id": call["id"], "content": each.content} for call, each in answered]
        return Exchange([message, *(each for _, each in answered)], [calling, *results])

    def _is_answered(self, call: Any) -> bool:
        if not (isinstance(call, dict) and isinstance(call.get("id"), str) and call["id"] in self._results):
            return False
        target = call.get("custom" if call.get("type") == "custom" else "function")
        return isinstance(target, dict) and isinstance(target.get("name"), str)


def chat_tokens(message: Json) -> int:
    return MESSAGE_TOKENS + sum(map(count_tokens, _texts(message)))


def trimmed(message: Message, max_tokens: int) -> Message:
    """Without the middle of any text that could never fit. What is left still cannot, so it is never sent as whole."""
    chars = max(SMALL_BYTES, _MOST_CHARS_PER_TOKEN * max_tokens)

    def trim(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: trim(inner) for key, inner in value.items()}
        return list(map(trim, value)) if isinstance(value, list) else _ends(value, chars)

    return message.model_copy(update={"content": trim(message.content), "extra": trim(message.extra), "meta": None})


def _texts(message: Json) -> Iterator[str]:
    values = (value for key, value in message.items() if value and key != "role")
    return (value if isinstance(value, str) else dump_json(value) for value in values)


def shortened(exchanges: Sequence[Exchange], room: int) -> list[Exchange] | None:
    """With the middle taken out of their longest texts. None if they cannot be made to fit."""
    sizes = range(_MOST_CHARS_PER_TOKEN * room)
    chars = bisect_right(sizes, room, key=lambda chars: sum(each.tokens for each in cut_to(exchanges, chars))) - 1
    return cut_to(exchanges, chars) if chars >= 0 else None


def cut_to(exchanges: Sequence[Exchange], chars: int) -> list[Exchange]:
    cut = [(each, [_cut(message, chars) for message in each.chat]) for each in exchanges]
    return [Exchange(each.sources, chat, chat != each.chat) for each, chat in cut]


def _plain(message: Message) -> Json:
    chat = {"role": message.role, "content": message.content + _other_parts(message)}
    if not message.name:
        return chat
    if _ACCEPTED_NAME.fullmatch(name := message.name.replace(" ", "_")):
        return chat | {"name": name}
    is_person = message.role == "user" and chat["content"]
    return chat | {"content": f"{one_line(message.name)}: {chat['content']}"} if is_person else chat


def _other_parts(message: Message) -> str:
    """An image or a sound has no size that can be counted here, so only a mark stands for it."""
    parts = (message.extra or {}).get("content")
    kinds = [str(each.get("type")) for each in parts if isinstance(each, dict)] if isinstance(parts, list) else []
    marks = "".join(f" [{kind[:40]}]" for kind in kinds if not kind.endswith(("text", "refusal")))
    return marks if message.content else marks.lstrip()


def _call(call: Json) -> Json:
    if call.get("type") == "custom":
        return call
    given = call["function"].get("arguments") or "{}"
    function = {"name": call["function"]["name"], "arguments": given if isinstance(given, str) else dump_json(given)}
    signature = {"extra_content": call["extra_content"]} if call.get("extra_content") else {}
    return {"id": call["id"], "type": "function", "function": function, **signature}


def _cut(message: Json, chars: int) -> Json:
    texts = ("content", "reasoning_content", "reasoning")
    cut = {key: _ends(value, chars) if key in texts else value for key, value in message.items()}
    return cut | {"tool_calls": [_cut_call(each, chars) for each in cut["tool_calls"]]} if "tool_calls" in cut else cut


def _cut_call(call: Json, chars: int) -> Json:
    if call["type"] == "custom":
        return call | {"custom": call["custom"] | {"input": _ends(call["custom"].get("input"), chars)}}
    arguments = call["function"]["arguments"]
    if (ends := _ends(arguments, chars)) == arguments:
        return call
    return call | {"function": call["function"] | {"arguments": dump_json({"shortened": ends})}}  # Still JSON.


def _ends(text: Any, chars: int) -> Any:
    if not isinstance(text, str) or len(text) <= chars + len(_GAP):
        return text
    return text[: chars - chars // 2] + _GAP + text[len(text) - chars // 2 :]
