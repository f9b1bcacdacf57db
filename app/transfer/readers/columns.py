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
from app.transfer.records import BadRecord, MessageRecord, WouldMisread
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
_FIELD_BY_NAME = {name: field for field, names in _NAMES.items() for name in names.split()}
_RANK_BY_NAME = {name: rank for names in _NAMES.values() for rank, name in enumerate(names.split())}
# The options that name a field, each with the fields whose usual names it overrides. It fills the first.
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
_SCORES = frozenset(["score", "semantic_score"])  # A saved page of search results has these. They are dropped.
_CHINESE_ROLES = {"用户": "user", "助手": "assistant", "助理": "assistant", "系统": "system", "工具": "tool"}
_ASSISTANT = re.compile(r"(chat ?)?gpt[-\w.]*|claude|gemini|copilot|deepseek", re.IGNORECASE)
_ZONE_IN_HEADER = re.compile(r"[(（] ?((?:utc|gmt)[-+][\d:]+) ?[)）]", re.IGNORECASE)
_ENDS_IN_CLOCK = re.compile(r"(^|[ T午])\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?$", re.IGNORECASE)
_DECORATION = re.compile(r"\(.{0,100}\)|[\W_]")


class Columns:
    """Maps a file's columns to the fields of a message, by their usual names or as the import's options say."""

    def __init__(self, options: ImportOptions) -> None:
        self._field_options = {option: name for option in _OPTIONS if (name := getattr(options, option))}
        self._mapped = {
            name.lower(): _OPTIONS[option][0] for option, name in self._field_options.items() if name != _NONE
        }
        self._overridden = {field for option in self._field_options for field in _OPTIONS[option]}
        self._assistant, self._me = (options.assistant or "").casefold(), (options.me or "").casefold()
        self._reply_field = options.reply_field

    def field_of(self, column: str) -> str | None:
        """Returns the field of a message that this column holds, or None."""
        if field := self._mapped.get(column.lower()):
            return field
        field = _FIELD_BY_NAME.get(plain_name(column))
        return field if field and field not in self._overridden else None

    def has_speaker(self, header: Iterable[str]) -> bool:
        return any(self.field_of(column) in ("role", "speaker") for column in header)

    def messages_of_cells(
        self, position: str, cells: Mapping[str, str], role: str | None = None
    ) -> list[MessageRecord | BadRecord]:
        """Like `messages`, for a row of CSV. Every cell but the text is stripped of white space."""
        row = {name: cell if self.field_of(name) == "content" else cell.strip() for name, cell in cells.items()}
        return self.messages(position, row, role)

    def messages(
        self, position: str, row: Mapping[str, Any], default_role: str | None = None
    ) -> list[MessageRecord | BadRecord]:
        """Returns the row's message, and its reply if the row has that too. Raises WouldMisread.

        `default_role` is for a row that names no speaker.
        """
        if not (reply_field := self._reply_field):
            return [self._message(position, row, default_role)]
        column = next((column for column in row if column.lower() == reply_field.lower()), reply_field)
        asked = self._message(position, {name: row[name] for name in row if name != column}, "user")
        if not (isinstance(asked, MessageRecord) and (reply := row.get(column) or _nested(row, reply_field))):
            return [asked]
        given_id = asked.fields.get("message_id")
        reply_fields = {
            "role": "assistant",
            "name": None,
            "content": reply,
            "message_id": given_id and f"{given_id}-reply",
        }
        return [asked, MessageRecord(position, asked.fields | reply_fields, asked.user_id)]

    def _message(self, position: str, row: Mapping[str, Any], default_role: str | None) -> MessageRecord | BadRecord:
        """Returns the row as a message. Columns that are no field of a message are kept in its `meta`."""
        known, unmapped = self._split_row(row)
        self._read_sides(known, unmapped)
        speaker = known.get("speaker")
        role = _role(known.get("role")) or known.get("role") or self._role_of(speaker) or default_role
        role = role or ("user" if "is_me" in known or self._field_options.get("speaker_field") == _NONE else None)
        if not role and "content" not in known:
            return BadRecord(
                position,
                f"is not a message: it has neither role nor content. Its fields are {_listed(row)}. {_MAPPING_ADVICE}",
            )
        chat_fields = {key: unmapped.pop(key) for key in unmapped.keys() & {"content", *openai_chat.KEYS}}
        self._check_nothing_missed(position, row, known | chat_fields, unmapped)
        meta = _decoded(known.get("meta"))
        meta = meta if isinstance(meta, dict | None) else {"meta": meta}
        # A speaker such as "assistant" is only a role, and no name.
        speaker_name = speaker if speaker and (self._is_me(speaker) or not _role(speaker)) else None
        fields: dict[str, Any] = {
            **{key: _decoded(value) if key == "tool_calls" else value for key, value in chat_fields.items()},
            **{key: known[key] for key in ("content", "message_id", "conversation_id") if key in known},
            **({"role": role} if role else {}),
            "extra": _decoded(known.get("extra")),
            "name": known.get("name") or speaker_name,
            "ts": known.get("ts", _date_and_time(known.get("date"), known.get("time"))),
            "meta": unmapped | (meta or {}) if unmapped else meta,
        }
        user_id = None if "user_id" not in known else str(known["user_id"])
        return MessageRecord(position, fields, user_id, _owner_spoke(known))

    def _read_sides(self, known: dict[str, Any], unmapped: dict[str, Any]) -> None:
        """Fills in `known` for a row that says only which side spoke.

        It may say so by a flag that the caller has named, or by a direction such as "incoming", as a phone's log does.
        """
        if (
            flag := _FLAGS.get(str(known.get("speaker")).lower())
        ) is not None and "speaker_field" in self._field_options:
            marks_assistant = bool(_ASSISTANTS_FLAG.search(plain_name(self._field_options["speaker_field"])))
            known["speaker"] = "assistant" if flag == marks_assistant else "user"
        if "role" not in known:
            for name, value in unmapped.items():
                if plain_name(name) in ("type", "direction") and str(value).lower() in _DIRECTIONS:
                    known["is_me"] = _DIRECTIONS[str(value).lower()]
        if "is_me" in known and not known.keys() & {"speaker", "name"}:
            known["name"] = next((value for name, value in unmapped.items() if plain_name(name) == "sendername"), None)

    def _is_me(self, speaker: Any) -> bool:
        return str(speaker).casefold() == self._me

    def _role_of(self, speaker: Any) -> str | None:
        if not speaker:
            return None
        if self._is_me(speaker):
            return "user"
        is_assistant = _ASSISTANT.fullmatch(str(speaker)) or str(speaker).casefold() == self._assistant
        return _role(speaker) or ("assistant" if is_assistant else "user")

    def _split_row(self, row: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the row's values that are fields of a message, by field, and all its other values, by column."""
        known: dict[str, Any] = {}
        unmapped, blank = {}, {}
        row = {
            **row,
            **{name: value for name in self._field_options.values() if (value := _nested(row, name)) is not None},
        }
        for column in sorted(row, key=lambda column: _RANK_BY_NAME.get(plain_name(column), 0)):
            field, value = self.field_of(column), row[column]
            if field and field not in known and value not in (None, ""):
                known[field] = _with_zone(value, column) if field in ("ts", "time") else value
            elif field == "content" and value in (None, ""):
                blank = {"content": value}
            elif value not in (None, "") and column not in _SCORES:
                unmapped[column] = value
        return blank | known, unmapped

    def _check_nothing_missed(
        self, position: str, row: Mapping[str, Any], known: dict[str, Any], unmapped: dict[str, Any]
    ) -> None:
        """Raises WouldMisread if the text, the speaker or the time seems to lie in a column that is not read.

        A caller who has named a field has looked at the file, and is believed.
        """
        rest = {name: (plain_name(name), value) for name, value in unmapped.items()}
        has_role = "role" in known or "is_me" in known or bool(_role(known.get("speaker")))
        has_time = bool(known.keys() & {"ts", "date", "time"})
        suspects = {
            "content_field": self._odd_column(row, "content", known) or unread.unread_text(rest, _has_content(known)),
            "speaker_field": self._odd_column(row, "speaker", known)
            or unread.unread_speaker(rest, bool(known.keys() & {"speaker", "name"}), has_role),
            "time_field": None if has_time else unread.unread_time(rest),
        }
        for option, name in suspects.items():
            if name and not (option in self._field_options or (option == "content_field" and self._reply_field)):
                raise WouldMisread(_refusal(position, row, option, name))

    def _odd_column(self, row: Mapping[str, Any], field: str, known: dict[str, Any]) -> str | None:
        """Returns the field's column if its value is an object, or text in pieces that are no content parts."""
        value = known.get(field)
        pieces = value if isinstance(value, list) and field == "content" else []
        is_odd = isinstance(value, dict) or any(
            isinstance(piece, dict) and "text" in piece and piece.get("type") not in _TEXT_PARTS for piece in pieces
        )
        return next((column for column in row if self.field_of(column) == field), None) if is_odd else None


def _refusal(position: str, row: Mapping[str, Any], option: str, name: str) -> str:
    what = {"content_field": "text", "speaker_field": "speaker", "time_field": "time"}[option]
    flag = "--" + option.replace("_", "-")
    otherwise = _REPLY_ADVICE if what == "text" else f", or {_NONE}."
    return (
        f"{position}: its {what} seems to lie in '{name[:60]}', which Quoth does not read so. Its fields are "
        f"{_listed(row)}. Say which has the {what} with {flag} ({option} over HTTP): a name, or a path such as "
        f"author.name{otherwise}"
    )


def _has_content(known: dict[str, Any]) -> bool:
    return bool(known.keys() & {"content", "tool_calls", "function_call", "refusal", "extra"})


def _owner_spoke(known: dict[str, Any]) -> bool | None:
    if "is_me" in known:
        return str(known["is_me"]).strip().lower() in ("1", "true", "yes", "是")
    return True if _role(known.get("speaker")) == "user" else None


@lru_cache(maxsize=256)
def plain_name(column: str) -> str:
    """Returns a column's name in lower case, without spaces, punctuation or anything in parentheses."""
    return _DECORATION.sub("", unicodedata.normalize("NFKC", column).lower())


def _nested(row: Mapping[str, Any], path: str) -> Any:
    """Returns the value at a dotted path such as "parts.0.text". None if there is none, or the path has no dot."""
    if "." not in path:
        return None
    value: Any = row
    for step in path.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, Mapping):
            value = value.get(step)
        else:
            return None
    return value


def _listed(row: Mapping[str, Any]) -> str:
    return ", ".join(name[:40] for name in list(row)[:_MOST_LISTED]) or "none"


def _with_zone(time: Any, column: str) -> Any:
    """Appends the zone of a header such as "Time (UTC+8)" to a time that names none."""
    zone = _ZONE_IN_HEADER.search(column)
    return f"{time} {zone[1]}" if zone and _ENDS_IN_CLOCK.search(str(time)) else time


def _role(value: Any) -> str | None:
    return _CHINESE_ROLES.get(value.strip()) or known_role(value) if isinstance(value, str) else None


def _date_and_time(date: Any, time: Any) -> Any:
    """Joins a date and a time of day from two columns. Otherwise it returns the time, or failing that the date."""
    return f"{date} {time}" if date and time and re.match(r"\D{0,3}\d\d?[:时点]", str(time)) else time or date


def _decoded(value: Any) -> Any:
    """Parses a cell that holds a JSON object or array, and returns any other value as it is."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
