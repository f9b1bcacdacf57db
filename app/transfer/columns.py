"""A row of CSV or a JSON object as a message, whatever its columns are called."""

import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from app.formats import openai_chat
from app.log.fields import known_role
from app.transfer.records import Bad, Said

# For each field its names, the most exact first. Case, spaces and punctuation do not count.
_NAMES = {
    "content": "content text message body msg messagetext 内容 消息内容 消息 正文 文本",
    "role": "role 角色",
    "speaker": "sender speaker author from 发送者 发送人 发言人 说话人",
    "name": "name 姓名 名字 昵称",
    "ts": "ts timestamp datetime createdat createtime created sentat 时间戳 发送时间 创建时间 日期时间",
    "date": "date day 日期",
    "time": "time 时间",
    "message_id": "messageid msgid id uuid 消息id",
    "conversation_id": "conversationid conversation sessionid session threadid thread chatid 会话id 会话 对话id",
    "user_id": "userid 用户id",
    "meta": "meta metadata",
    "extra": "extra",
}
_FIELDS = {name: (field, rank) for field, names in _NAMES.items() for rank, name in enumerate(names.split())}
_SCORES = frozenset(["score", "semantic_score"])  # Of a saved page of search results.
_CHINESE_ROLES = {"用户": "user", "助手": "assistant", "助理": "assistant", "系统": "system", "工具": "tool"}
_ASSISTANT = re.compile(r"(chat ?)?gpt[-\w.]*|claude|gemini|copilot|deepseek", re.IGNORECASE)
_ZONE_IN_HEADER = re.compile(r"[(（] ?((?:utc|gmt)[-+][\d:]+) ?[)）]", re.IGNORECASE)
_ENDS_IN_CLOCK = re.compile(r"(^|[ T午])\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?$", re.IGNORECASE)
_DECORATION = re.compile(r"\(.{0,100}\)|[\W_]")


@lru_cache(maxsize=256)
def field_of(column: str) -> tuple[str, int] | None:
    return _FIELDS.get(_DECORATION.sub("", unicodedata.normalize("NFKC", column).lower()))


def as_message(position: str, row: Mapping[str, Any], format_name: str) -> Said | Bad:
    """Columns that are no field of a message are kept in its `meta`."""
    known, others = _sorted_out(row)
    speaker = known.get("speaker")
    role = (
        _role(known.get("role"))
        or known.get("role")
        or _role(speaker)
        or (speaker and ("assistant" if _ASSISTANT.fullmatch(str(speaker)) else "user"))
    )
    if not role and "content" not in known:
        return Bad(position, "is not a message: it has neither role nor content")
    meta = _decoded(known.get("meta"))
    if not isinstance(meta, dict | None):
        meta = {"meta": meta}
    chat = {key: others.pop(key) for key in others.keys() & {"content", *openai_chat.KEYS}}
    is_named = speaker and not _role(speaker)
    fields: dict[str, Any] = {
        **{key: _decoded(value) if key == "tool_calls" else value for key, value in chat.items()},
        **{key: known[key] for key in ("content", "message_id", "conversation_id") if key in known},
        **({"role": role} if role else {}),
        "extra": _decoded(known.get("extra")),
        "name": known.get("name") or (speaker if is_named else None),
        "ts": known.get("ts", _date_and_time(known.get("date"), known.get("time"))),
        "meta": others | (meta or {}) if others else meta,
    }
    return Said(position, fields, format_name, None if "user_id" not in known else str(known["user_id"]))


def _sorted_out(row: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    known: dict[str, Any] = {}
    others, blank = {}, {}
    for column in sorted(row, key=lambda column: (field_of(column) or ("", 0))[1]):
        field, value = (field_of(column) or ("", 0))[0], row[column]
        if field and field not in known and value not in (None, ""):
            known[field] = _with_zone(value, column) if field in ("ts", "time") else value
        elif field == "content" and value in (None, ""):
            blank = {"content": value}
        elif value not in (None, "") and column not in _SCORES:
            others[column] = value
    return blank | known, others


def _with_zone(time: Any, column: str) -> Any:
    """A header such as "Time (UTC+8)" gives the zone of the times that name none."""
    zone = _ZONE_IN_HEADER.search(column)
    return f"{time} {zone[1]}" if zone and _ENDS_IN_CLOCK.search(str(time)) else time


def _role(value: Any) -> str | None:
    return _CHINESE_ROLES.get(value.strip()) or known_role(value) if isinstance(value, str) else None


def _date_and_time(date: Any, time: Any) -> Any:
    return f"{date} {time}" if date and time and re.match(r"\D{0,3}\d\d?[:时点]", str(time)) else time or date


def _decoded(value: Any) -> Any:
    """A cell of CSV can hold JSON."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
