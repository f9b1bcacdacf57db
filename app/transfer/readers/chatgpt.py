"""ChatGPT's `conversations.json`."""

import re
from collections.abc import Iterator
from typing import Any

from app.transfer.json_stream import ARRAY_KEYS
from app.transfer.readers.conversations import ConversationBuilder, Node, joined, visible_branch
from app.transfer.records import NOT_DIALOGUE, BadRecord, FileWarning, Record, SkippedItems
from app.transfer.source import ImportFormat, Json, array_at, object_at

_CITATION_MARK = re.compile("\ue200[^\ue200\ue201]*+\ue201|【[^【】†]*+†[^【】]*+】|[\ue203-\ue206]")
_ENTITY_MARK = re.compile('\ue200entity\ue202\\["[^"]*+", ?"([^"]*+)"[^\ue200\ue201]*+\ue201')
_NOT_TURNS = frozenset(["thoughts", "reasoning_recap", "user_editable_context", "model_editable_context"])


def _is_conversation(value: Json) -> bool:
    return "mapping" in value and "role" not in value


def _read(position: str, conversation: Json) -> Iterator[Record]:
    if not isinstance(conversation["mapping"], dict):
        yield BadRecord(position, "the conversation's mapping is not readable")
        return
    mapping = {key: node for key, node in conversation["mapping"].items() if isinstance(node, dict)}
    nodes = {
        key: Node(node.get("parent"), object_at(node, "message").get("create_time"), node.get("message") is not None)
        for key, node in mapping.items()
    }
    branch, other_branches = visible_branch(nodes, conversation.get("current_node"))
    conversation_id = conversation.get("conversation_id") or conversation.get("id")
    builder = ConversationBuilder(position, "chatgpt", conversation_id, conversation.get("create_time"))
    yield from (other_branches, builder.title_record(conversation.get("title")))
    if conversation.get("is_do_not_remember"):
        yield FileWarning(
            f"{position}: ChatGPT was told not to remember this conversation. Erase it if Quoth should not."
        )
    for key in branch:
        message = object_at(mapping[key], "message")
        role, content = object_at(message, "author").get("role"), object_at(message, "content")
        if not role:
            yield BadRecord(f"{position}, message {key[:60]}", "it has no author")
        elif _is_hidden(message, role, content):
            yield SkippedItems(NOT_DIALOGUE)
        else:
            yield from builder.message_records(message.get("id") or key, role, _text(role, content), nodes[key].time)


def _is_hidden(message: Json, role: Any, content: Json) -> bool:
    return (
        bool(object_at(message, "metadata").get("is_visually_hidden_from_conversation"))
        or role == "tool"
        or (role == "assistant" and message.get("recipient") not in (None, "all"))
        or str(content.get("content_type")) in _NOT_TURNS
    )


def _text(role: Any, content: Json) -> str:
    parts = array_at(content, "parts") or [content.get("text") or content.get("result")]
    text = joined(part.get("text") if isinstance(part, dict) else part for part in parts)
    return text if role == "user" else _CITATION_MARK.sub("", _ENTITY_MARK.sub(r"\1", text))


FORMAT = ImportFormat(
    "chatgpt",
    lambda source: source.has_object(_is_conversation, *ARRAY_KEYS),
    lambda source: source.read_objects(_is_conversation, _read, *ARRAY_KEYS),
    has_global_ids=True,
)
