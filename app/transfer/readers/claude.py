"""Claude's `conversations.json`."""

from collections.abc import Iterator

from app.transfer.json_stream import LISTS
from app.transfer.readers.threads import Node, Thread, joined, linked, moment, sorting_time, visible_branch
from app.transfer.records import Bad, Noted, Record
from app.transfer.source import ImportFormat, Json, objects_at


def _is_conversation(value: Json) -> bool:
    return "chat_messages" in value


def _read(position: str, conversation: Json) -> Iterator[Record]:
    if not isinstance(listed := conversation["chat_messages"], list):
        yield Bad(position, "the conversation's chat_messages is not readable")
        return
    yield from (Bad(position, "one of its messages is not an object") for each in listed if not isinstance(each, dict))
    messages = {str(each.get("uuid") or f"#{at}"): each for at, each in enumerate(listed) if isinstance(each, dict)}
    order = list(messages)
    # An export from before there were parent ids is in no order, and gives a question and its reply one time.
    if all(moment(message.get("created_at")) for message in messages.values()):
        order.sort(key=lambda key: (sorting_time(messages[key]["created_at"]), messages[key].get("sender") != "human"))
    nodes = {key: Node(messages[key].get("parent_message_uuid"), messages[key].get("created_at")) for key in order}
    if any(isinstance(node.parent, str) and node.parent in nodes for node in nodes.values()):
        order, others = visible_branch(linked(nodes), conversation.get("current_leaf_message_uuid"))
        yield others
    else:
        moved = sum(key != listed_key for key, listed_key in zip(order, messages, strict=True))
        yield from [Noted("were listed out of order, and were sorted by their times.")] * moved
    thread = Thread(position, "claude", conversation.get("uuid"), conversation.get("created_at"))
    yield thread.titled(conversation.get("name"))
    for message in map(messages.__getitem__, order):
        yield from thread.said(message.get("uuid"), message.get("sender"), _text(message), message.get("created_at"))


def _text(message: Json) -> str:
    blocks = objects_at(message, "content")
    said = joined(block.get("text") for block in blocks if block.get("type") in ("text", "voice_note"))
    pasted = (attachment.get("extracted_content") for attachment in objects_at(message, "attachments"))
    # Where there was only tool use or reasoning, the flat text is a placeholder or that reasoning.
    has_no_speech = any(block.get("type") in ("tool_use", "tool_result", "thinking") for block in blocks)
    return joined([said or (None if has_no_speech else message.get("text")), *pasted], "\n\n")


FORMAT = ImportFormat(
    "claude",
    lambda source: source.has(_is_conversation, *LISTS),
    lambda source: source.objects(_is_conversation, _read, *LISTS),
    has_global_ids=True,
)
