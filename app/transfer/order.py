"""Files that list their newest message first. The log sorts by time, so only messages of one time depend on this."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby, islice
from typing import Any

from app.log.fields import known_role
from app.transfer.records import Revised, Said

_CLEAR_MAJORITY = 4
_MOST_OF_ONE_TIME = 1000


class Direction:
    """Watches a file's messages go by, to tell which way its times run."""

    def __init__(self) -> None:
        self._previous: tuple[Any, datetime, str | None] | None = None
        # Steps back and steps forward in time, within conversations and from one to the next.
        self._within, self._between = [0, 0], [0, 0]
        self._answers_first = self._questions_first = 0

    def take(self, fields: dict[str, Any]) -> None:
        if not (ts := fields["ts"]):
            return
        conversation, role = fields.get("conversation_id"), _role(fields)
        if previous := self._previous:
            if ts != previous[1]:
                (self._within if conversation == previous[0] else self._between)[ts > previous[1]] += 1
            elif conversation == previous[0]:
                self._answers_first += (previous[2], role) == ("assistant", "user")
                self._questions_first += (previous[2], role) == ("user", "assistant")
        self._previous = (conversation, ts, role)

    def is_newest_first(self, as_a_rule: bool) -> bool:
        """`as_a_rule` settles it for a format that is known to be, where the times do not."""
        for back, forward in (self._within, self._between):
            if back or forward:
                return back > _CLEAR_MAJORITY * forward
        return as_a_rule and self._answers_first >= self._questions_first


def with_questions_first(backwards: Iterable[Said | Revised]) -> Iterator[Said | Revised]:
    """Some files go back from turn to turn, but forward within one. Read backwards, those have the answer first."""
    for _, run in groupby(backwards, lambda record: (record.fields.get("ts"), record.fields.get("conversation_id"))):
        while some := list(islice(run, _MOST_OF_ONE_TIME)):
            is_turned = (_role(some[0].fields), _role(some[-1].fields)) == ("assistant", "user")
            yield from reversed(some) if is_turned else some


def _role(fields: dict[str, Any]) -> str | None:
    return known_role(str(fields.get("role")))
