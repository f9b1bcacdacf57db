"""Files that list their newest message first. The log sorts by time, so only messages of one time depend on this."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, islice
from typing import Any, NamedTuple

from app.log.fields import known_role
from app.transfer.records import MessageRecord, RevisionRecord

_CLEAR_MAJORITY = 4
_MOST_OF_ONE_TIME = 1000


class _MessageTime(NamedTuple):
    conversation_id: Any
    ts: datetime
    role: str | None


@dataclass
class _Steps:
    """How often the time went back, and how often forward, from one message to the next."""

    back: int = 0
    forward: int = 0


class TimeDirection:
    """Watches a file's messages go by, to tell which way its times run."""

    def __init__(self) -> None:
        self._previous: _MessageTime | None = None
        self._within_conversations, self._between_conversations = _Steps(), _Steps()
        # These count neighbouring messages that have the same time.
        self._answers_first = self._questions_first = 0

    def add(self, fields: dict[str, Any]) -> None:
        if not fields["ts"]:
            return
        current = _MessageTime(fields.get("conversation_id"), fields["ts"], _role(fields))
        previous, self._previous = self._previous, current
        if previous is None:
            return
        is_same_conversation = current.conversation_id == previous.conversation_id
        if current.ts != previous.ts:
            steps = self._within_conversations if is_same_conversation else self._between_conversations
            if current.ts > previous.ts:
                steps.forward += 1
            else:
                steps.back += 1
        elif is_same_conversation:
            self._answers_first += (previous.role, current.role) == ("assistant", "user")
            self._questions_first += (previous.role, current.role) == ("user", "assistant")

    def is_newest_first(self, is_usual: bool) -> bool:
        """Whether the times clearly run backwards. If all are equal, `is_usual` says whether the format tends to."""
        for steps in (self._within_conversations, self._between_conversations):
            if steps.back or steps.forward:
                return steps.back > _CLEAR_MAJORITY * steps.forward
        return is_usual and self._answers_first >= self._questions_first


def with_questions_first(
    backwards: Iterable[MessageRecord | RevisionRecord],
) -> Iterator[MessageRecord | RevisionRecord]:
    """Reverses each run of messages of one time that begins with an answer and ends with a question.

    Some files go back from turn to turn, but forward within one. Read backwards, those have the answer first.
    """
    for _, run in groupby(backwards, lambda record: (record.fields.get("ts"), record.fields.get("conversation_id"))):
        while same_time := list(islice(run, _MOST_OF_ONE_TIME)):
            is_answer_first = (_role(same_time[0].fields), _role(same_time[-1].fields)) == ("assistant", "user")
            yield from reversed(same_time) if is_answer_first else same_time


def _role(fields: dict[str, Any]) -> str | None:
    return known_role(str(fields.get("role")))
