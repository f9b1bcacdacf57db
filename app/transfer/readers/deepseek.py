"""DeepSeek's `conversations.json`. It has a `mapping` as ChatGPT's does, with other messages in it."""

import re
from collections.abc import Iterator

from app.transfer.readers.conversations import ConversationBuilder, Node, joined, visible_branch
from app.transfer.records import NOT_DIALOGUE, Record, SkippedItems
from app.transfer.source import ImportFormat, Json, object_at, objects_at

_ROLES = {"REQUEST": "user", "RESPONSE": "assistant"}
_CITATION = re.compile(r"\[(?:citation|reference):\d{1,4}\]")


def _is_conversation(value: Json) -> bool:
    has_fragments = any("fragments" in object_at(node, "message") for node in object_at(value, "mapping").values())
    return has_fragments or value.keys() >= {"mapping", "inserted_at"}


def _read(position: str, conversation: Json) -> Iterator[Record]:
    mapping = {key: object_at(node) for key, node in object_at(conversation, "mapping").items()}
    messages = {key: object_at(node, "message") for key, node in mapping.items()}
    nodes = {
        key: Node(mapping[key].get("parent"), message.get("inserted_at"), bool(message))
        for key, message in messages.items()
    }
    branch, other_branches = visible_branch(nodes, conversation.get("current_node"))
    chat_id = conversation.get("id")
    builder = ConversationBuilder(position, "deepseek", chat_id, conversation.get("inserted_at"))
    yield from (other_branches, builder.title_record(conversation.get("title")))
    for key in branch:
        spoken = [
            fragment for fragment in objects_at(messages[key], "fragments") if str(fragment.get("type")) in _ROLES
        ]
        if not spoken:
            yield SkippedItems(NOT_DIALOGUE)
        for role in dict.fromkeys(_ROLES[fragment["type"]] for fragment in spoken):
            text = joined(fragment.get("content") for fragment in spoken if _ROLES[fragment["type"]] == role)
            # A node's id is only its number in the chat.
            yield from builder.message_records(
                chat_id and f"{chat_id}:{key}:{role}",
                role,
                text if role == "user" else _CITATION.sub("", text),
                nodes[key].time,
            )


FORMAT = ImportFormat(
    "deepseek",
    lambda source: source.has_object(_is_conversation, "conversations", "data"),
    lambda source: source.read_objects(_is_conversation, _read, "conversations", "data"),
    has_global_ids=True,
)
