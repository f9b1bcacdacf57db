"""Open WebUI's export of chats. Each is the chat itself, or a row that has it under `chat`."""

from collections.abc import Iterator

from app.formats.utterance import string_at
from app.text.reasoning import without_reasoning
from app.transfer.readers.conversations import ConversationBuilder, Node, visible_branch
from app.transfer.records import Record
from app.transfer.source import ImportFormat, Json, object_at


def _is_chat(value: Json) -> bool:
    return isinstance(object_at(object_at(value, "chat") or value, "history").get("messages"), dict)


def _read(position: str, row: Json) -> Iterator[Record]:
    chat = object_at(row, "chat") or row
    # The flat list of messages beside the tree can be stale.
    messages = {key: object_at(message) for key, message in object_at(chat, "history", "messages").items()}
    nodes = {key: Node(message.get("parentId"), message.get("timestamp")) for key, message in messages.items()}
    branch, other_branches = visible_branch(nodes, object_at(chat, "history").get("currentId"))
    chat_id = row.get("id") or chat.get("id") or next(iter(branch), None)
    builder = ConversationBuilder(position, "open_webui", chat_id, row.get("created_at") or chat.get("timestamp"))
    builder.user_id = string_at(row, "user_id") or None
    yield from (other_branches, builder.title_record(row.get("title") or chat.get("title")))
    for key in branch:
        role, text = messages[key].get("role"), string_at(messages[key], "content")
        yield from builder.message_records(
            key, role, without_reasoning(text) if role == "assistant" else text, nodes[key].time
        )


FORMAT = ImportFormat(
    "open_webui", lambda source: source.has_object(_is_chat), lambda source: source.read_objects(_is_chat, _read)
)
