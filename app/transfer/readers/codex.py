"""Codex's sessions: JSON Lines, which have most of what was said twice, as an event and as an item for the model."""

from collections.abc import Iterator

from app.formats.utterance import string_at
from app.transfer.readers.conversations import ConversationBuilder, joined
from app.transfer.readers.injected import typed_by_user
from app.transfer.records import NOT_DIALOGUE, BadRecord, Record, SkippedItems
from app.transfer.source import ImportFormat, ImportSource, Json, object_at, objects_at

_EVENT_ROLES = {"user_message": "user", "agent_message": "assistant"}


def _is_line(value: Json) -> bool:
    is_wrapped = "payload" in value and value.get("type") in ("session_meta", "response_item", "event_msg")
    return is_wrapped or value.get("record_type") == "state"  # The first releases wrote their items bare.


def _read(source: ImportSource) -> Iterator[Record]:
    lines = (object_at(item.value) for item in source.json_items() if not isinstance(item, BadRecord))
    roles_with_events = {role for line in lines if (role := _event_role(line))}
    builder, is_subagent = None, False
    for item in source.json_items():
        if isinstance(item, BadRecord):
            yield item
            continue
        line = object_at(item.value)
        payload = object_at(line, "payload") or line
        if builder is None or line.get("type") == "session_meta":
            began = payload.get("timestamp") or line.get("timestamp")
            builder = ConversationBuilder("", "codex", payload.get("id"), began, project=string_at(payload, "cwd"))
            is_subagent = "subagent" in object_at(payload, "source")  # Its "user" is another agent.
        role, text = _speech(line, payload, roles_with_events)
        builder.position = item.position
        if text and not is_subagent:
            yield from builder.message_records(None, role, text, line.get("timestamp"))
        else:
            yield SkippedItems(NOT_DIALOGUE)


def _event_role(line: Json) -> str | None:
    return _EVENT_ROLES.get(string_at(object_at(line, "payload"), "type")) if line.get("type") == "event_msg" else None


def _speech(line: Json, payload: Json, roles_with_events: set[str]) -> tuple[str, str]:
    """Returns a line's role and what was said in it, or two empty strings.

    An item also has the context that Codex adds, so it is read only for a speaker who has no events.
    """
    if role := _event_role(line):
        texts = [string_at(payload, "message")]
    elif (
        payload.get("type") == "message"
        and (role := string_at(payload, "role")) in {"user", "assistant"} - roles_with_events
    ):
        texts = [string_at(part, "text") for part in objects_at(payload, "content")]
    else:
        return "", ""
    return role or "", joined(map(typed_by_user, texts) if role == "user" else texts)


FORMAT = ImportFormat(
    "codex", lambda source: source.has_object(_is_line), _read, has_global_ids=True, holds_secrets=True
)
