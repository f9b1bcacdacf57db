"""What the exports of chats with an assistant share: a tree of branches, and times that can contradict it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from app.text.times import parse_time
from app.transfer.records import NO_TEXT, MessageRecord, MessageWarning, Record, SkippedItems, TitleRecord

_OTHER_BRANCHES = "messages on other branches"
_NEVER = datetime.min.replace(tzinfo=UTC)
# Two clocks may disagree by this much. A larger step back is believed.
_CLOCKS_DIFFER = timedelta(hours=1)
_MOVED = "had no time, or one just before the message that they follow, and got that message's time."
_OUT_OF_ORDER = "are dated over an hour before the message that they follow. They keep their time, and sort by it."


class Node(NamedTuple):
    """A message's place in the tree of a conversation. `is_message` is false for a node that only holds others."""

    parent: Any
    time: Any
    is_message: bool = True


def visible_branch(nodes: Mapping[str, Node], leaf: Any = None) -> tuple[list[str], SkippedItems]:
    """Returns the keys of the messages from the root to `leaf`, and the count of those on other branches.

    If `leaf` is unknown, the newest leaf is taken. A cycle of parents ends the branch.
    """
    if not (isinstance(leaf, str) and leaf in nodes):
        parents = {node.parent for node in nodes.values() if isinstance(node.parent, str)}
        leaves = [key for key in nodes if key not in parents] or list(nodes)
        leaf = max(reversed(leaves), key=lambda key: sorting_time(nodes[key].time), default=None)
    chain: dict[str, None] = {}
    while isinstance(leaf, str) and leaf in nodes and leaf not in chain:
        chain[leaf] = None
        leaf = nodes[leaf].parent
    others = sum(node.is_message for key, node in nodes.items() if key not in chain)
    return [key for key in reversed(chain) if nodes[key].is_message], SkippedItems(_OTHER_BRANCHES, others)


def with_implied_parents(nodes: Mapping[str, Node]) -> dict[str, Node]:
    """Returns the nodes, with each that names no parent made to follow the one before it."""
    previous_keys = [None, *nodes]
    return {
        key: node._replace(parent=node.parent or previous_keys[index])
        for index, (key, node) in enumerate(nodes.items())
    }


class ConversationBuilder:
    """Makes the records of one conversation from its messages, which must be given in their order."""

    def __init__(self, position: str, source: str, conversation_id: Any, began: Any = None, **meta: Any) -> None:
        self.position, self._id = position, conversation_id
        self._meta = {"source": source} | {key: value for key, value in meta.items() if value}
        self._began = time_or_none(began)
        self._latest: datetime | None = None
        self.user_id: str | None = None

    def title_record(self, title: Any) -> TitleRecord:
        return TitleRecord(self._id, title)

    def message_records(self, message_id: Any, role: Any, text: str, given_time: Any) -> Iterator[Record]:
        """Yields the next message, and a warning if its time was changed or contradicts the order."""
        if not text.strip():
            yield SkippedItems(NO_TEXT)
            return
        parsed_time = time_or_none(given_time)
        ts, warning = self._time_in_order(parsed_time, is_missing=given_time in (None, "", 0))
        if warning:
            yield MessageWarning(warning)
        self._latest = ts or self._latest
        # An unchanged time is passed on as the file has it, so that its zone is settled like any other's.
        fields = {
            "message_id": message_id,
            "ts": (given_time or None) if ts == parsed_time else ts,
            "role": role,
            "content": text,
            "conversation_id": self._id,
            "meta": self._meta,
        }
        position = f"{self.position}, message {str(message_id)[:60]}" if message_id else self.position
        yield MessageRecord(position, fields, self.user_id)

    def _time_in_order(self, ts: datetime | None, is_missing: bool) -> tuple[datetime | None, str | None]:
        """Returns the time that keeps a message after the one before it, and any warning about that."""
        if ts is None:
            # A time that is there but could not be parsed is left for the import to read or to report.
            fallback = self._latest or self._began
            return (fallback, _MOVED) if is_missing and fallback else (None, None)
        if self._latest is None or ts >= self._latest:
            return ts, None
        if self._latest - ts > _CLOCKS_DIFFER:
            return ts, _OUT_OF_ORDER
        return self._latest, _MOVED


def joined(parts: Iterable[Any], between: str = "\n") -> str:
    """Joins the parts that are non-empty strings."""
    return between.join(part for part in parts if isinstance(part, str) and part)


def time_or_none(value: Any) -> datetime | None:
    """Parses a time, or returns None if it is missing or cannot be parsed."""
    with suppress(ValueError):
        return parse_time(value) if value else None
    return None


def sorting_time(value: Any) -> datetime:
    """Returns a key by which a missing time sorts first."""
    return time_or_none(value) or _NEVER
