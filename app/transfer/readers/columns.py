"""A row of CSV or a JSON object as a message, whatever its columns are called."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from app.formats import openai_chat
from app.log.fields import known_role
from app.transfer.readers import unread
from app.transfer.records import Bad, Said, WouldMisread
from app.transfer.schemas import ImportOptions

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
    "is_me": "isme isfromme fromme issender outgoing isoutgoing",
    "meta": "meta metadata",
    "extra": "extra",
}
_FIELDS = {name: (field, rank) for field, names in _NAMES.items() for rank, name in enumerate(names.split())}
# The options that name a field, each with the fields whose usual names it overrides.
_OPTIONS = {
    "content_field": ("content",),
    "speaker_field": ("speaker", "role"),
    "time_field": ("ts", "date", "time"),
    "conversation_field": ("conversation_id",),
    "id_field": ("message_id",),
}
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_ASSISTANTS_FLAG = re.compile(r"bot|assistant|agent|model|ai$")
_DIRECTIONS = {"outgoing": True, "sent": True, "incoming": False, "received": False}
_REPLY_ADVICE = ". If each row has a question and its reply, name the reply with --reply-field."
_MAPPING_ADVICE = "--content-field and --speaker-field can name them."
_NONE = "none"
_MOST_LISTED = 30
_TEXT_PARTS = ("text", "input_text", "output_text", "reasoning")
_SCORES = frozenset(["score", "semantic_score"])  # Of a saved page of search results.
_CHINESE_ROLES = {"用户": "user", "助手": "assistant", "助理": "assistant", "系统": "system", "工具": "tool"}
_ASSISTANT = re.compile(r"(chat ?)?gpt[-\w.]*|claude|gemini|copilot|deepseek", re.IGNORECASE)
_ZONE_IN_HEADER = re.compile(r"[(（] ?((?:utc|gmt)[-+][\d:]+) ?[)）]", re.IGNORECASE)
_ENDS_IN_CLOCK = re.compile(r"(^|[ T午])\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?$", re.IGNORECASE)
_DECORATION = re.compile(r"\(.{0,100}\)|[\W_]")


class Columns:
    def __init__(self, options: ImportOptions) -> None:
        self._given = {option: name for option in _OPTIONS if (name := getattr(options, option))}
        self._mapped = {name.lower(): _OPTIONS[option][0] for option, name in self._given.items() if name != _NONE}
        self._overridden = {field for option in self._given for field in _OPTIONS[option]}
        self._assistant, self._me = (options.assistant or "").casefold(), (options.me or "").casefold()
        self._reply_field = options.reply_field

    def field_of(self, column: str) -> str | None:
        if field := self._mapped.get(column.lower()):
            return field
        field = _FIELDS.get(plain_name(column), ("", 0))[0]
        return field if field and field not in self._overridden else None

    def has_speaker(self, header: Iterable[str]) -> bool:
        return any(self.field_of(column) in ("role", "speaker") for column in header)

    def messages_of_cells(self, position: str, cells: Mapping[str, str], role: str | None = None) -> list[Said | Bad]:
        """Only a text keeps the white space around it."""
        row = {name: cell if self.field_of(name) == "content" else cell.strip() for name, cell in cells.items()}
        return self.messages(position, row, role)

    def messages(self, position: str, row: Mapping[str, Any], fixed_role: str | None = None) -> list[Said | Bad]:
        """One, or two if the row also has the reply. Raises WouldMisread."""
        if not (wanted := self._reply_field):
            return [self._message(position, row, fixed_role)]
        column = next((column for column in row if column.lower() == wanted.lower()), wanted)
        asked = self._message(position, {name: row[name] for name in row if name != column}, "user")
        if not (isinstance(asked, Said) and (reply := row.get(column) or _nested(row, wanted))):
            return [asked]
        given_id = asked.fields.get("message_id")
        own = {"role": "assistant", "name": None, "content": reply, "message_id": given_id and f"{given_id}-reply"}
        return [asked, Said(position, asked.fields | own, asked.user_id)]

    def _message(self, position: str, row: Mapping[str, Any], fixed_role: str | None) -> Said | Bad:
        """Columns that are no field of a message are kept in its `meta`."""
        known, others = self._sorted_out(row)
        self._read_sides(known, others)
        speaker = known.get("speaker")
        role = _role(known.get("role")) or known.get("role") or self._role_of(speaker) or fixed_role
        role = role or ("user" if "is_me" in known or self._given.get("speaker_field") == _NONE else None)
        if not role and "content" not in known:
            return Bad(
                position,
                f"is not a message: it has neither role nor content. Its fields are {_listed(row)}. {_MAPPING_ADVICE}",
            )
        chat = {key: others.pop(key) for key in others.keys() & {"content", *openai_chat.KEYS}}
        self._check(position, row, known | chat, others)
        meta = _decoded(known.get("meta"))
        meta = meta if isinstance(meta, dict | None) else {"meta": meta}
        fields: dict[str, Any] = {
            **{key: _decoded(value) if key == "tool_calls" else value for key, value in chat.items()},
            **{key: known[key] for key in ("content", "message_id", "conversation_id") if key in known},
            **({"role": role} if role else {}),
            "extra": _decoded(known.get("extra")),
            "name": known.get("name")
            or (speaker if speaker and (self._is_me(speaker) or not _role(speaker)) else None),
            "ts": known.get("ts", _date_and_time(known.get("date"), known.get("time"))),
            "meta": others | (meta or {}) if others else meta,
        }
        user_id = None if "user_id" not in known else str(known["user_id"])
        return Said(position, fields, user_id, _is_me(known))

    def _read_sides(self, known: dict[str, Any], others: dict[str, Any]) -> None:
        """Some files say only which side spoke: by a flag that the caller has named, or as a phone's log does."""
        if (flag := _FLAGS.get(str(known.get("speaker")).lower())) is not None and "speaker_field" in self._given:
            marks_assistant = bool(_ASSISTANTS_FLAG.search(plain_name(self._given["speaker_field"])))
            known["speaker"] = "assistant" if flag == marks_assistant else "user"
        for name, value in others.items() if "role" not in known else ():
            if (
                plain_name(name) in ("type", "direction")
                and (is_own := _DIRECTIONS.get(str(value).lower())) is not None
            ):
                known["is_me"] = is_own
        if "is_me" in known and not known.keys() & {"speaker", "name"}:
            known["name"] = next((value for name, value in others.items() if plain_name(name) == "sendername"), None)

    def _is_me(self, speaker: Any) -> bool:
        return str(speaker).casefold() == self._me

    def _role_of(self, speaker: Any) -> str | None:
        if not speaker or self._is_me(speaker):
            return "user" if speaker else None
        is_assistant = _ASSISTANT.fullmatch(str(speaker)) or str(speaker).casefold() == self._assistant
        return _role(speaker) or ("assistant" if is_assistant else "user")

    def _sorted_out(self, row: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        known: dict[str, Any] = {}
        others, blank = {}, {}
        row = {**row, **{name: value for name in self._given.values() if (value := _nested(row, name)) is not None}}
        for column in sorted(row, key=lambda column: _FIELDS.get(plain_name(column), ("", 0))[1]):
            field, value = self.field_of(column), row[column]
            if field and field not in known and value not in (None, ""):
                known[field] = _with_zone(value, column) if field in ("ts", "time") else value
            elif field == "content" and value in (None, ""):
                blank = {"content": value}
            elif value not in (None, "") and column not in _SCORES:
                others[column] = value
        return blank | known, others

    def _check(self, position: str, row: Mapping[str, Any], known: dict[str, Any], others: dict[str, Any]) -> None:
        """A caller who has named a field has looked at the file, and is believed."""
        rest = {name: (plain_name(name), value) for name, value in others.items()}
        has_role = "role" in known or "is_me" in known or bool(_role(known.get("speaker")))
        has_time = bool(known.keys() & {"ts", "date", "time"})
        suspects = {
            "content_field": _odd_field(self, row, "content", known) or unread.unread_text(rest, _has_content(known)),
            "speaker_field": _odd_field(self, row, "speaker", known)
            or unread.unread_speaker(rest, bool(known.keys() & {"speaker", "name"}), has_role),
            "time_field": None if has_time else unread.unread_time(rest),
        }
        for option, name in suspects.items():
            if name and not (option in self._given or (option == "content_field" and self._reply_field)):
                raise WouldMisread(_refusal(position, row, option, name))


def _refusal(position: str, row: Mapping[str, Any], option: str, name: str) -> str:
    what = {"content_field": "text", "speaker_field": "speaker", "time_field": "time"}[option]
    flag = "--" + option.replace("_", "-")
    otherwise = _REPLY_ADVICE if what == "text" else f", or {_NONE}."
    return (
        f"{position}: its {what} seems to lie in '{name[:60]}', which Quoth does not read so. Its fields are "
        f"{_listed(row)}. Say which has the {what} with {flag} ({option} over HTTP): a name, or a path such as "
        f"author.name{otherwise}"
    )


def _odd_field(columns: Columns, row: Mapping[str, Any], field: str, known: dict[str, Any]) -> str | None:
    """The column of a known field whose value is an object, or text in pieces that are no content parts."""
    value = known.get(field)
    pieces = value if isinstance(value, list) and field == "content" else []
    is_odd = isinstance(value, dict) or any(
        isinstance(piece, dict) and "text" in piece and piece.get("type") not in _TEXT_PARTS for piece in pieces
    )
    return next((column for column in row if columns.field_of(column) == field), None) if is_odd else None


def _has_content(known: dict[str, Any]) -> bool:
    return bool(known.keys() & {"content", "tool_calls", "function_call", "refusal", "extra"})


def _is_me(known: dict[str, Any]) -> bool | None:
    if "is_me" in known:
        return str(known["is_me"]).strip().lower() in ("1", "true", "yes", "是")
    return True if _role(known.get("speaker")) == "user" else None


@lru_cache(maxsize=256)
def plain_name(column: str) -> str:
    return _DECORATION.sub("", unicodedata.normalize("NFKC", column).lower())


def _nested(row: Any, path: str) -> Any:
    if "." not in path:
        return None
    for step in path.split("."):
        is_index = isinstance(row, list) and step.isdecimal() and int(step) < len(row)
        row = row[int(step)] if is_index else row.get(step) if isinstance(row, Mapping) else None
    return row


def _listed(row: Mapping[str, Any]) -> str:
    return ", ".join(name[:40] for name in list(row)[:_MOST_LISTED]) or "none"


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
