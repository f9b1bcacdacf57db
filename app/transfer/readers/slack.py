"""A Slack workspace's export: a folder for each channel, with a file for each day, beside `users.json`."""

import html
import re
from collections.abc import Iterator
from typing import Any

from app.formats.utterance import string_at
from app.transfer.records import NOTICES, OTHER_FILES, BadRecord, MessageRecord, Record, SkippedItems, TitleRecord
from app.transfer.source import ImportFormat, ImportSource, Json, object_at

_DAY_FILE = re.compile(r"\d{4}-\d\d-\d\d\.json")
_TS = re.compile(r"\d{10}\.\d{6}")
_MARKUP = re.compile(r"<([^<>|]*+)(?:\|([^<>]*+))?>")
_SPOKEN = (None, "bot_message", "me_message", "thread_broadcast", "file_share", "file_comment")


def _is_message(value: Json) -> bool:
    return value.get("type") == "message" and bool(_TS.fullmatch(string_at(value, "ts"))) and "role" not in value


def _recognises(source: ImportSource) -> bool:
    """Whether it is a file of Slack's. `channels.json` counts too, so that a workspace with no message is known."""
    is_list = source.file.name.endswith("/channels.json") and source.other_file("users.json") is not None
    return is_list or source.has_object(_is_message, "messages")


def _read(source: ImportSource) -> Iterator[Record]:
    if source.file.name.endswith("/channels.json"):
        yield SkippedItems(OTHER_FILES)
        return
    *folders, file_name = source.file.name.split("/")
    channel = folders[-1] if folders and _DAY_FILE.fullmatch(file_name) else None
    people = _people(source)
    yield TitleRecord(channel, channel)
    for item in source.json_items("messages"):
        yield item if isinstance(item, BadRecord) else _message(item.position, object_at(item.value), channel, people)


def _people(source: ImportSource) -> dict[str, str]:
    """Returns each person's name by their id, from `users.json`, which is read once for all the channels."""
    users = source.other_file("../users.json")
    if users and "people" not in users.file.remembered:
        listed = (object_at(item.value) for item in users.json_items() if not isinstance(item, BadRecord))
        users.file.remembered["people"] = {string_at(user, "id"): _name(user) for user in listed}
    return users.file.remembered["people"] if users else {}


def _name(user: Json) -> str:
    profile = object_at(user, "profile")
    return string_at(user, "real_name") or string_at(profile, "real_name") or string_at(user, "name")


def _message(position: str, message: Json, channel: str | None, people: dict[str, str]) -> Record:
    if not _is_message(message):
        return BadRecord(position, "is not a Slack message")
    if message.get("subtype") not in _SPOKEN or not (text := _plain(string_at(message, "text"), people)).strip():
        return SkippedItems(NOTICES)
    speaker_id = string_at(message, "user") or string_at(message, "bot_id")
    name = people.get(speaker_id) or _name(object_at(message, "user_profile")) or string_at(message, "username")
    fields: dict[str, Any] = {
        "message_id": f"slack-{speaker_id}-{message['ts']}",
        "ts": message["ts"],
        "role": "user",
        "name": name or speaker_id or "unknown",
        "content": text,
        "conversation_id": channel,
        "meta": {"source": "slack"} | ({"thread": message["thread_ts"]} if "thread_ts" in message else {}),
    }
    return MessageRecord(position, fields, speaker_id=speaker_id)


def _plain(text: str, people: dict[str, str]) -> str:
    """Replaces Slack's markup for mentions, channels and links with what a reader would see."""

    def shown(markup: re.Match[str]) -> str:
        target, label = markup[1], markup[2]
        if target.startswith(("@", "!")):
            return "@" + (people.get(target[1:]) or label or target[1:]).lstrip("@")
        if target.startswith("#"):
            return "#" + (label or target[1:])
        return f"{label} ({target})" if label and label not in target else label or target

    return html.unescape(_MARKUP.sub(shown, text))


FORMAT = ImportFormat("slack", _recognises, _read, has_global_ids=True, is_between_people=True)
