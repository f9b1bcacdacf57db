"""Claude's `conversations.json`."""

from collections.abc import Iterator

from app.transfer.json_stream import ARRAY_KEYS
from app.transfer.readers.conversations import (
    ConversationBuilder,
    Node,
    joined,
    sorting_time,
    time_or_none,
    visible_branch,
    with_implied_parents,
)
from app.transfer.records import BadRecord, MessageWarning, Record
from app.transfer.source import ImportFormat, Json, objects_at


def _is_conversation(value: Json) -> bool:
    return "chat_messages" in value


def _read(position: str, conversation: Json) -> Iterator[Record]:
    if not isinstance(listed := conversation["chat_messages"], list):
        yield BadRecord(position, "the conversation's chat_messages is not readable")
        return
    messages = {}
    for index, message in enumerate(listed):
        if isinstance(message, dict):
            messages[str(message.get("uuid") or f"#{index}")] = message
        else:
            yield BadRecord(position, "one of its messages is not an object")
    order = list(messages)
    # An export from before there were parent ids is in no order, and gives a question and its reply one time.
    if all(time_or_none(message.get("created_at")) for message in messages.values()):
        order.sort(key=lambda key: (sorting_time(messages[key]["created_at"]), messages[key].get("sender") != "human"))
    nodes = {key: Node(messages[key].get("parent_message_uuid"), messages[key].get("created_at")) for key in order}
    if any(isinstance(node.parent, str) and node.parent in nodes for node in nodes.values()):
        order, other_branches = visible_branch(
            with_implied_parents(nodes), conversation.get("current_leaf_message_uuid")
        )
        yield other_branches
    else:
        for key, listed_key in zip(order, messages, strict=True):
            if key != listed_key:
                yield MessageWarning("were listed out of order, and were sorted by their times.")
    builder = ConversationBuilder(position, "claude", conversation.get("uuid"), conversation.get("created_at"))
    yield builder.title_record(conversation.get("name"))
    for message in (messages[key] for key in order):
        yield from builder.message_records(
            message.get("uuid"), message.get("sender"), _text(message), message.get("created_at")
        )


def _text(message: Json) -> str:
    blocks = objects_at(message, "content")
    speech = joined(block.get("text") for block in blocks if block.get("type") in ("text", "voice_note"))
    pasted = (attachment.get("extracted_content") for attachment in objects_at(message, "attachments"))
    # Where there was only tool use or reasoning, the flat text is a placeholder or that reasoning.
    has_no_speech = any(block.get("type") in ("tool_use", "tool_result", "thinking") for block in blocks)
    return joined([speech or (None if has_no_speech else message.get("text")), *pasted], "\n\n")


FORMAT = ImportFormat(
    "claude",
    lambda source: source.has_object(_is_conversation, *ARRAY_KEYS),
    lambda source: source.read_objects(_is_conversation, _read, *ARRAY_KEYS),
    has_global_ids=True,
)
