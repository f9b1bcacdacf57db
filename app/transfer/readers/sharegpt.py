"""ShareGPT, as data sets and fine-tuning tools write it. It has no times."""

import hashlib
from collections.abc import Iterator

from app.formats.utterance import string_at
from app.text.reasoning import without_reasoning
from app.transfer.readers.conversations import ConversationBuilder
from app.transfer.readers.markup import text_of_html
from app.transfer.records import NOT_DIALOGUE, BadRecord, Record, SkippedItems
from app.transfer.source import ImportFormat, Json, array_at, object_at, objects_at

_ROLES = {"human": "user", "user": "user", "system": "system"}
_ROLES |= dict.fromkeys(["gpt", "assistant", "chatgpt", "bard", "bing", "model"], "assistant")
_TOOL_USE = ("function_call", "function_response", "function", "observation", "tool")


def _is_conversation(value: Json) -> bool:
    return any(turn.keys() >= {"from", "value"} for turn in objects_at(value, "conversations")[:1])


def _read(position: str, conversation: Json) -> Iterator[Record]:
    turns = list(map(object_at, array_at(conversation, "conversations")))
    # Many files number their chats from the same start, so the opening tells them apart.
    opening = hashlib.blake2b(ascii([turn.get("value") for turn in turns[:3]]).encode(), digest_size=6).hexdigest()
    given_id = conversation.get("id")
    is_named = isinstance(given_id, str) and given_id and not given_id.isdigit()
    builder = ConversationBuilder(position, "sharegpt", given_id if is_named else f"chat-{opening}-{given_id or 0}")
    yield builder.title_record(conversation.get("title"))
    for number, turn in enumerate(turns, 1):
        speaker, text = string_at(turn, "from").lower(), string_at(turn, "value")
        if speaker in _TOOL_USE:
            yield SkippedItems(NOT_DIALOGUE)
        elif not (role := _ROLES.get(speaker)):
            yield BadRecord(f"{position}, turn {number}", f"from: '{speaker[:40]}' is neither human, gpt nor system")
        else:
            yield from builder.message_records(None, role, _reply(text) if role == "assistant" else text, None)


def _reply(text: str) -> str:
    """Returns a reply's plain text. The original site saved replies as the HTML that the page showed."""
    return text_of_html(text) if text.startswith('<div class="markdown') else without_reasoning(text)


FORMAT = ImportFormat(
    "sharegpt",
    lambda source: source.has_object(_is_conversation),
    lambda source: source.read_objects(_is_conversation, _read),
    comes_with_other_files=False,
)
