"""Conversations as ChatGPT and Claude export them. Neither publishes a schema, so unknown keys are passed over."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from app.text.times import parse_time
from app.transfer.records import Bad, Record, Remark, Said, Skipped

Json = dict[str, Any]

_OTHER_BRANCHES = "messages on other branches"
_NOT_DIALOGUE = "hidden messages, reasoning and tool use"
_NO_TEXT = "messages with no text"
_CITATION_MARK = re.compile("\ue200[^\ue200\ue201]*+\ue201|【[^【】†]*+†[^【】]*+】|[\ue203-\ue206]")
_ENTITY_MARK = re.compile('\ue200entity\ue202\\["[^"]*+", ?"([^"]*+)"[^\ue200\ue201]*+\ue201')
_NOT_TURNS = frozenset(["thoughts", "reasoning_recap", "user_editable_context", "model_editable_context"])
_TITLE_CHARS = 200


def chatgpt(position: str, conversation: Json) -> Iterator[Record]:
    nodes = {key: node for key, node in _object(conversation["mapping"]).items() if isinstance(node, dict)}
    messages = {key: node["message"] for key, node in nodes.items() if node.get("message") is not None}
    times = {key: _object(message).get("create_time") for key, message in messages.items()}
    chain = _branch({key: node.get("parent") for key, node in nodes.items()}, conversation.get("current_node"), times)
    thread = _Thread(position, "chatgpt", conversation, ("conversation_id", "id"), "title", "create_time")
    if conversation.get("is_do_not_remember"):
        yield Remark(f"{position}: ChatGPT was told not to remember this conversation. Erase it if Quoth should not.")
    yield Skipped(_OTHER_BRANCHES, len(messages.keys() - set(chain)))
    for key in (each for each in chain if each in messages):
        message = _object(messages[key])
        role, content = _object(message.get("author")).get("role"), _object(message.get("content"))
        if not role:
            yield Bad(f"{position}, message {key[:60]}", "it has no author")
        elif _is_hidden(message, role, content):
            yield Skipped(_NOT_DIALOGUE)
        else:
            yield thread.said(message.get("id") or key, role, _chatgpt_text(role, content), times[key])


def claude(position: str, conversation: Json) -> Iterator[Record]:
    listed = _array(conversation["chat_messages"])
    messages = {str(each.get("uuid") or f"#{at}"): each for at, each in enumerate(listed) if isinstance(each, dict)}
    yield from (Bad(position, "one of its messages is not an object") for each in listed if not isinstance(each, dict))
    chain = list(messages)
    parents = {key: each.get("parent_message_uuid") for key, each in messages.items()}
    if any(isinstance(parent, str) and parent in messages for parent in parents.values()):
        # Messages from before there were parent ids follow each other.
        parents = {key: parents[key] or before for before, key in zip([None, *chain], chain, strict=False)}
        times = {key: each.get("created_at") for key, each in messages.items()}
        chain = _branch(parents, conversation.get("current_leaf_message_uuid"), times)
    thread = _Thread(position, "claude", conversation, ("uuid",), "name", "created_at")
    yield Skipped(_OTHER_BRANCHES, len(messages) - len(chain))
    for message in (messages[key] for key in chain):
        yield thread.said(message.get("uuid"), message.get("sender"), _claude_text(message), message.get("created_at"))


class _Thread:
    def __init__(
        self, position: str, vendor: str, conversation: Json, ids: tuple[str, ...], title: str, began: str
    ) -> None:
        self._position, self._vendor = position, vendor
        self._id = next(filter(None, map(conversation.get, ids)), None)
        self._meta = {"source": vendor} | (
            {"title": str(conversation[title])[:_TITLE_CHARS]} if conversation.get(title) else {}
        )
        self._began = _moment(conversation.get(began))
        self._latest: datetime | None = None

    def said(self, message_id: Any, role: Any, text: str, given_time: Any) -> Record:
        """A time that is missing, or would put a reply before its question, is that of the message before."""
        if not text.strip():
            return Skipped(_NO_TEXT)
        moment = _moment(given_time)
        self._latest = max(filter(None, (self._latest, moment)), default=self._began)
        ts = self._latest if moment or given_time in (None, "", 0) else given_time  # A bad time is reported.
        fields = {"message_id": message_id, "ts": ts, "role": role, "content": text}
        position = f"{self._position}, message {str(message_id)[:60]}"
        return Said(position, fields | {"conversation_id": self._id, "meta": self._meta}, self._vendor)


def _branch(parents: Mapping[str, Any], leaf: Any, times: Mapping[str, Any]) -> list[str]:
    """From the root to `leaf`, or if that is unknown to the newest leaf. A cycle ends it."""
    if not (isinstance(leaf, str) and leaf in parents):
        inner = {parent for parent in parents.values() if isinstance(parent, str)}
        leaves = [key for key in parents if key not in inner] or list(parents)
        leaf = max(
            reversed(leaves), key=lambda key: _moment(times.get(key)) or datetime.min.replace(tzinfo=UTC), default=None
        )
    chain: dict[str, None] = {}
    while isinstance(leaf, str) and leaf in parents and leaf not in chain:
        chain[leaf] = None
        leaf = parents[leaf]
    return list(reversed(chain))


def _is_hidden(message: Json, role: Any, content: Json) -> bool:
    return (
        bool(_object(message.get("metadata")).get("is_visually_hidden_from_conversation"))
        or role == "tool"
        or (role == "assistant" and message.get("recipient") not in (None, "all"))
        or str(content.get("content_type")) in _NOT_TURNS
    )


def _chatgpt_text(role: Any, content: Json) -> str:
    parts = _array(content.get("parts")) or [content.get("text") or content.get("result")]
    text = _joined(part.get("text") if isinstance(part, dict) else part for part in parts)
    return text if role == "user" else _CITATION_MARK.sub("", _ENTITY_MARK.sub(r"\1", text))


def _claude_text(message: Json) -> str:
    blocks = [_object(each) for each in _array(message.get("content"))]
    said = _joined(each.get("text") for each in blocks if each.get("type") in ("text", "voice_note"))
    pasted = (_object(each).get("extracted_content") for each in _array(message.get("attachments")))
    # Where there was only tool use, the flat text is a placeholder.
    flat = None if any(each.get("type") in ("tool_use", "tool_result") for each in blocks) else message.get("text")
    return _joined([said or flat, *pasted], "\n\n")


def _joined(parts: Any, between: str = "\n") -> str:
    return between.join(part for part in parts if isinstance(part, str) and part)


def _moment(value: Any) -> datetime | None:
    with suppress(ValueError):
        return parse_time(value) if value else None
    return None


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _array(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
