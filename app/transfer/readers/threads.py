"""What the exports of chats with an assistant share: a tree of branches, and times that can contradict it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from app.text.times import parse_time
from app.transfer.records import NO_TEXT, Noted, Record, Said, Skipped, Titled

_OTHER_BRANCHES = "messages on other branches"
_NEVER = datetime.min.replace(tzinfo=UTC)
# Two clocks may disagree by this much. A larger step back is believed.
_CLOCKS_DIFFER = timedelta(hours=1)
_MOVED = "had no time, or one just before the message that they follow, and got that message's time."
_OUT_OF_ORDER = "are dated over an hour before the message that they follow. They keep their time, and sort by it."


class Node(NamedTuple):
    parent: Any
    time: Any
    is_message: bool = True


def visible_branch(nodes: Mapping[str, Node], leaf: Any = None) -> tuple[list[str], Skipped]:
    """The messages from the root to `leaf`, or if that is unknown to the newest leaf. A cycle ends it."""
    if not (isinstance(leaf, str) and leaf in nodes):
        inner = {node.parent for node in nodes.values() if isinstance(node.parent, str)}
        leaves = [key for key in nodes if key not in inner] or list(nodes)
        leaf = max(reversed(leaves), key=lambda key: sorting_time(nodes[key].time), default=None)
    chain: dict[str, None] = {}
    while isinstance(leaf, str) and leaf in nodes and leaf not in chain:
        chain[leaf] = None
        leaf = nodes[leaf].parent
    others = sum(node.is_message for key, node in nodes.items() if key not in chain)
    return [key for key in reversed(chain) if nodes[key].is_message], Skipped(_OTHER_BRANCHES, others)


def linked(nodes: Mapping[str, Node]) -> dict[str, Node]:
    """A message that names no parent follows the one before it."""
    before = [None, *nodes]
    return {key: node._replace(parent=node.parent or before[at]) for at, (key, node) in enumerate(nodes.items())}


class Thread:
    """The messages of one conversation, in their order."""

    def __init__(self, position: str, source: str, conversation_id: Any, began: Any = None, **meta: Any) -> None:
        self.position, self._id = position, conversation_id
        self._meta = {"source": source} | {key: value for key, value in meta.items() if value}
        self._began = moment(began)
        self._latest: datetime | None = None
        self.user_id: str | None = None

    def titled(self, title: Any) -> Titled:
        return Titled(self._id, title)

    def said(self, message_id: Any, role: Any, text: str, given_time: Any) -> Iterator[Record]:
        if not text.strip():
            yield Skipped(NO_TEXT)
            return
        ts = moment(given_time)
        if ts and self._latest and ts < self._latest - _CLOCKS_DIFFER:
            yield Noted(_OUT_OF_ORDER)
        elif (ts or given_time in (None, "", 0)) and (kept := self._latest or (None if ts else self._began)):
            yield from [Noted(_MOVED)] if not ts or ts < kept else []
            ts = max(ts or kept, kept)
        self._latest = ts or self._latest
        # A time that needs no mending is passed on as the file has it, so that its zone is settled like any other's.
        is_mended = ts is not None and ts != moment(given_time)
        fields = {
            "message_id": message_id,
            "ts": ts if is_mended else given_time or None,
            "role": role,
            "content": text,
        }
        position = f"{self.position}, message {str(message_id)[:60]}" if message_id else self.position
        yield Said(position, fields | {"conversation_id": self._id, "meta": self._meta}, self.user_id)


def joined(parts: Iterable[Any], between: str = "\n") -> str:
    return between.join(part for part in parts if isinstance(part, str) and part)


def moment(value: Any) -> datetime | None:
    with suppress(ValueError):
        return parse_time(value) if value else None
    return None


def sorting_time(value: Any) -> datetime:
    return moment(value) or _NEVER
