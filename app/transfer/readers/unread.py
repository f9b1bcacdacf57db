"""Signs that a row's text, speaker or time lies in a field that the generic readers do not read."""

import re
from collections.abc import Mapping
from typing import Any

from app.log.fields import known_role
from app.transfer.file_times import looks_like_a_time

_TEXT = re.compile(
    r"(value|parts|prompt|question|query|input|response|reply|answer|completion|output|assistant|bot|ai|chosen"
    r"|(ai|bot|assistant|model)(response|reply|message|text|answer)|回复|回答|答案|问题|提问)"
)
_NESTED_TEXT_KEYS = frozenset(["content", "text", "message", "body", "value"])
_SPEAKER = re.compile(
    r"(from|sender|speaker|author|user|screen|display|nick|contact)(name|id|type|role)|user|who|by|talker|person"
    r"|participant|contact|character|direction|.{0,8}(发送|发言|说话|用户名|联系人|作者).{0,8}"
)
_SIDE = re.compile(r"is(user|human|bot|ai|assistant|agent|createdbyuser|incoming|inbound)|incoming|direction")
_TIME = re.compile(r"time|date|when|sent|posted|epoch|stamp|(ed|sent)(at|on)$|时间|日期|^t$")
_NOT_WHEN_SAID = re.compile(r"due|birth|expir|deadline|duration|latency|elapsed|response|zone|taken")
_LEAST_TEXT_CHARS = 2


def unread_text(fields: Mapping[str, tuple[str, Any]], has_content: bool) -> str | None:
    """Returns the name of a field that seems to hold the message's text, or None.

    `fields` has each unread field's plain name and its value, by its name in the file.
    """
    for name, (plain, value) in fields.items():
        if (_TEXT.fullmatch(plain) and _has_words(value)) or _holds_messages(value):
            return name
    if has_content:
        return None
    lengths = {
        name: len(str(value))
        for name, (_, value) in fields.items()
        if _has_words(value) and not looks_like_a_time(value)
    }
    return max(lengths, key=lambda name: lengths[name], default=None)


def unread_speaker(fields: Mapping[str, tuple[str, Any]], has_speaker: bool, has_role: bool) -> str | None:
    """Returns the name of a field that seems to say who spoke, or None.

    A name may be only a label, so a field that says which side spoke matters even beside one.
    """
    for name, (plain, value) in fields.items():
        is_role = isinstance(value, str) and (known_role(value) or value.lower() in ("gpt", "gemini", "用户", "助手"))
        if not has_role and (is_role or _SIDE.fullmatch(plain) or (not has_speaker and _SPEAKER.fullmatch(plain))):
            return name
    return None


def unread_time(fields: Mapping[str, tuple[str, Any]]) -> str | None:
    """Returns the name of a field that seems to say when the message was sent, or None."""
    for name, (plain, value) in fields.items():
        candidates = list(value.values()) if isinstance(value, dict) else [value]
        is_named = _TIME.search(plain)
        if not _NOT_WHEN_SAID.search(plain) and any(
            looks_like_a_time(candidate, bool(is_named)) for candidate in candidates
        ):
            return name
    return None


def _has_words(value: Any) -> bool:
    if isinstance(value, str):
        return (
            len(value.strip()) >= _LEAST_TEXT_CHARS
            and value.strip().lower() not in ("true", "false")
            and not value.isdigit()
        )
    return isinstance(value, dict | list) and bool(value)


def _holds_messages(value: Any) -> bool:
    """Whether it is a list of messages, such as replies that are nested in the message that they answer."""
    first = value[0] if isinstance(value, list) and value else None
    has_speaker = isinstance(first, dict) and first.keys() & {"role", "sender", "author", "from", "user", "speaker"}
    return bool(has_speaker and isinstance(first, dict) and first.keys() & _NESTED_TEXT_KEYS)
