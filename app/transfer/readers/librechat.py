"""LibreChat's export of a conversation as JSON, flat or with replies nested in `children`."""

from collections.abc import Iterator
from typing import Any

from app.formats.utterance import string_at
from app.text.reasoning import without_reasoning
from app.transfer.readers.conversations import ConversationBuilder, Node, joined, visible_branch, with_implied_parents
from app.transfer.records import NOT_DIALOGUE, Record, SkippedItems
from app.transfer.source import ImportFormat, ImportSource, Json, object_at, objects_at


def _roots(conversation: Json) -> list[Json]:
    return objects_at(conversation, "messagesTree") or objects_at(conversation, "messages")


def _is_conversation(value: Json) -> bool:
    return any("isCreatedByUser" in message for message in _roots(value)[:1])


def _recognises(source: ImportSource) -> bool:
    """Whether it is LibreChat's. A long conversation is streamed, and shows only its messages and earlier keys."""
    is_long = source.has_object(lambda value: "isCreatedByUser" in value) and source.has_object(
        lambda value: "recursive" in value
    )
    return is_long or source.has_object(_is_conversation)


def _read(position: str, conversation: Json) -> Iterator[Record]:
    messages, nodes = {}, {}
    for index, (message, parent) in enumerate(_flattened(conversation)):
        key = string_at(message, "messageId") or f"#{index}"
        messages[key] = message
        nodes[key] = Node(message.get("parentMessageId") or parent, message.get("createdAt"))
    branch, other_branches = visible_branch(with_implied_parents(nodes))
    builder = ConversationBuilder(position, "librechat", conversation.get("conversationId"))
    yield from (other_branches, builder.title_record(conversation.get("title")))
    for message in (messages[key] for key in branch):
        # `sender` is only a label, which can be any name.
        role = "user" if message.get("isCreatedByUser") else "assistant"
        if message.get("error"):
            yield SkippedItems(NOT_DIALOGUE)
        else:
            yield from builder.message_records(
                message.get("messageId"), role, _text(message, role), message.get("createdAt")
            )


def _flattened(conversation: Json) -> Iterator[tuple[Json, Any]]:
    """Each message, with the id of the one that it is nested in."""
    stack: list[tuple[Json, Any]] = [(message, None) for message in reversed(_roots(conversation))]
    while stack:
        message, parent_id = stack.pop()
        yield message, parent_id
        stack += [(child, message.get("messageId")) for child in reversed(objects_at(message, "children"))]


def _text(message: Json, role: str) -> str:
    parts = [part for part in objects_at(message, "content") if part.get("type") == "text"]
    text = joined(string_at(part, "text") or object_at(part, "text").get("value") for part in parts)
    text = text or string_at(message, "text")
    if role == "assistant" and text.startswith(":::thinking"):
        return text.removeprefix(":::thinking").partition("\n:::")[2].strip()
    return without_reasoning(text) if role == "assistant" else text


FORMAT = ImportFormat("librechat", _recognises, lambda source: source.read_objects(_is_conversation, _read))
