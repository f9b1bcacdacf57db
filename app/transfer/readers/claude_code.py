"""Claude Code's sessions: JSON Lines, of which many are no messages."""

from collections.abc import Iterator

from app.formats.utterance import string_at
from app.transfer.readers.conversations import ConversationBuilder, joined
from app.transfer.readers.injected import typed_by_user
from app.transfer.records import NOT_DIALOGUE, BadRecord, Record, SkippedItems
from app.transfer.source import ImportFormat, ImportSource, Json, object_at, objects_at

_NOT_SPOKEN = ("isMeta", "isCompactSummary", "isSidechain", "isApiErrorMessage", "isVisibleInTranscriptOnly")
# The keys of the lines that give a title. The person's own comes last, and so wins.
_TITLE_KEYS = ("summary", "aiTitle", "customTitle")


def _is_line(value: Json) -> bool:
    is_message = value.get("type") in ("user", "assistant") and isinstance(value.get("message"), dict)
    return ("sessionId" in value and is_message) or value.keys() >= {"leafUuid", "summary"}


def _read(source: ImportSource) -> Iterator[Record]:
    builder, session = None, None
    titles: Json = {}
    for item in source.json_items():
        if isinstance(item, BadRecord):
            yield item
            continue
        line = object_at(item.value)
        titles |= {key: line[key] for key in _TITLE_KEYS if key in line and "message" not in line}
        role, text = _speech(line)
        if not text:
            yield SkippedItems(NOT_DIALOGUE)
            continue
        if builder is None or line.get("sessionId") != session:
            session = line.get("sessionId")
            builder = ConversationBuilder(item.position, "claude_code", session, project=string_at(line, "cwd"))
        builder.position = item.position
        yield from builder.message_records(line.get("uuid"), role, text, line.get("timestamp"))
    if builder:
        yield from (builder.title_record(titles.get(key)) for key in _TITLE_KEYS)


def _speech(line: Json) -> tuple[str, str]:
    """Returns a line's role and what was said in it. The text is empty for a line that is not dialogue.

    A tool's result comes as a line of the user's, and has no text block.
    """
    message, queued = object_at(line, "message"), object_at(line, "attachment")
    if any(map(line.get, _NOT_SPOKEN)) or message.get("model") == "<synthetic>":
        return "", ""
    if queued.get("type") == "queued_command" and queued.get("commandMode", "prompt") == "prompt":
        return "user", typed_by_user(string_at(queued, "prompt"))
    texts = [string_at(block, "text") for block in objects_at(message, "content") if block.get("type") == "text"]
    texts.append(string_at(message, "content"))
    if (role := message.get("role") or line.get("type")) == "user":
        return "user", joined(map(typed_by_user, texts))
    return "assistant", (joined(texts).strip() if role == "assistant" else "")


FORMAT = ImportFormat(
    "claude_code", lambda source: source.has_object(_is_line), _read, has_global_ids=True, holds_secrets=True
)
