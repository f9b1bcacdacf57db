"""LibreChat's export of a conversation as JSON, flat or with replies nested in `children`."""

from collections.abc import Iterator
from typing import Any

from app.formats.utterance import string_at
from app.text.reasoning import without_reasoning
from app.transfer.readers.threads import Node, Thread, joined, linked, visible_branch
from app.transfer.records import NOT_DIALOGUE, Record, Skipped
from app.transfer.source import ImportFormat, ImportSource, Json, object_at, objects_at


def _roots(conversation: Json) -> list[Json]:
    return objects_at(conversation, "messagesTree") or objects_at(conversation, "messages")


def _is_conversation(value: Json) -> bool:
    return any("isCreatedByUser" in message for message in _roots(value)[:1])


def _recognises(source: ImportSource) -> bool:
    """A long conversation shows only its messages, and the keys before them."""
    is_long = source.has(lambda value: "isCreatedByUser" in value) and source.has(lambda value: "recursive" in value)
    return is_long or source.has(_is_conversation)


def _read(position: str, conversation: Json) -> Iterator[Record]:
    messages, nodes = {}, {}
    for at, (message, parent) in enumerate(_flattened(conversation)):
        messages[key := string_at(message, "messageId") or f"#{at}"] = message
        nodes[key] = Node(message.get("parentMessageId") or parent, message.get("createdAt"))
    branch, others = visible_branch(linked(nodes))
    thread = Thread(position, "librechat", conversation.get("conversationId"))
    yield from (others, thread.titled(conversation.get("title")))
    for message in map(messages.__getitem__, branch):
        # `sender` is only a label, which can be any name.
        role = "user" if message.get("isCreatedByUser") else "assistant"
        if message.get("error"):
            yield Skipped(NOT_DIALOGUE)
        else:
            yield from thread.said(message.get("messageId"), role, _text(message, role), message.get("createdAt"))


def _flattened(conversation: Json) -> Iterator[tuple[Json, Any]]:
    """Each message, with the id of the one that it is nested in."""
    waiting: list[tuple[Json, Any]] = [(message, None) for message in reversed(_roots(conversation))]
    while waiting:
        yield (found := waiting.pop())
        waiting += [(child, found[0].get("messageId")) for child in reversed(objects_at(found[0], "children"))]


def _text(message: Json, role: str) -> str:
    parts = [part for part in objects_at(message, "content") if part.get("type") == "text"]
    text = joined(string_at(part, "text") or object_at(part, "text").get("value") for part in parts) or string_at(
        message, "text"
    )
    if role == "assistant" and text.startswith(":::thinking"):
        return text.removeprefix(":::thinking").partition("\n:::")[2].strip()
    return without_reasoning(text) if role == "assistant" else text


FORMAT = ImportFormat("librechat", _recognises, lambda source: source.objects(_is_conversation, _read))
