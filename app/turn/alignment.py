"""Lines up what a caller sends with the stored conversation, to find what is new and what it replaces.

No app marks a regenerate or an edit: it sends its history up to that point. Apps also trim their history, drop tool
calls from it and reword it. So the last message on which both sides agree is taken as the fork. What the caller has
after it is new, and what the log has after it is replaced. Where that reading is in doubt, nothing is replaced, since
a stale message does less harm than a lost one.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from difflib import SequenceMatcher

from app.formats.fingerprint import BLANK
from app.turn.schemas import Sends
from app.turn.sent import SentRow
from app.turn.stored import StoredRow
from app.turn.wording import are_alike, may_be_said_twice

MOST_COMPARED = 120
# Later than this, a message that comes again with no history is taken to have been said again.
_REGENERATE_WITHIN = timedelta(minutes=30)


@dataclass(frozen=True)
class AlignmentRules:
    sends: Sends = "auto"
    catches_up: bool = True  # Whether history that the log lacks counts as new.
    # A log that is read as one conversation may hold several, so a fork there is no sign of an edit.
    allows_edits: bool = True


@dataclass(frozen=True)
class Alignment:
    first_new: int  # A position among the sent rows.
    fork: StoredRow | None  # The stored row that the committed messages follow.
    matched: dict[int, StoredRow] = field(default_factory=dict)  # By the position of the sent row.
    replaced: list[StoredRow] = field(default_factory=list)

    @property
    def is_edit(self) -> bool:
        return any(row.role == "user" for row in self.replaced)


def history_length(sent: list[SentRow]) -> int:
    """How many rows come up to the last reply. The rest are the newest turn's."""
    return max((position + 1 for position, row in enumerate(sent) if row.role == "assistant"), default=0)


class Aligner:
    def __init__(self, sent: list[SentRow], stored: list[StoredRow], rules: AlignmentRules) -> None:
        self._sent, self._stored, self._rules = sent, stored, rules
        self._history_length = history_length(sent)
        # The conversation as it now stands. A "position" is an index into `sent`, and a "place" is one into this.
        self._branch = [row for row in stored if row.state != "replaced" and row.fingerprint not in BLANK]
        self._last = next((row for row in reversed(stored) if row.state != "replaced"), None)

    def align(self) -> Alignment:
        """Returns the first reading that fits. If none does, the newest turn is simply appended."""
        if not self._branch:
            return Alignment(0 if self._rules.catches_up else self._history_length, self._last)
        return self._by_history() or self._by_repeat() or self._by_first_message() or self._appended()

    def _appended(self) -> Alignment:
        return Alignment(self._history_length, self._last)

    def _by_history(self) -> Alignment | None:
        """Forks at the last row of the sent history that is also stored. Returns None if that is in doubt."""
        pairs = self._common_history()
        if not pairs or (max(pairs) < self._history_length - 1 and not self._rules.catches_up):
            return None
        alignment = self._forked(pairs)
        if alignment.replaced and self._rules.sends == "new_messages":
            return None
        return None if alignment.is_edit and not self._is_sure_of_edit(pairs, alignment) else alignment

    def _by_repeat(self) -> Alignment | None:
        """Forks at a stored copy of the newest turn's first row, whose reply may be wanted anew."""
        if self._history_length == len(self._sent):
            return None
        newest = self._sent[self._history_length]
        copies = [place for place, row in enumerate(self._branch) if row.fingerprint == newest.fingerprint]
        if not copies:
            return None
        copy = self._branch[copies[-1]]
        if copy.state != "live":
            return None
        alignment = self._forked({self._history_length: copies[-1]})
        if alignment.is_edit or (alignment.first_new < len(self._sent) and len(self._live_after(copy)) > 1):
            return None
        return alignment if not alignment.replaced or self._is_regenerate(newest, copy) else None

    def _by_first_message(self) -> Alignment | None:
        """Detects an edit of a conversation's first message, which comes with no history, as a next message may."""
        first = self._branch[0]
        if self._history_length or not (self._sent and self._rules.allows_edits and first.role == "user"):
            return None
        is_whole = self._rules.sends == "whole_history"
        if is_whole and first.fingerprint == self._sent[0].fingerprint:
            return self._forked({0: 0})
        live = [row for row in self._stored if row.state == "live"]
        resends = is_whole or (self._rules.sends == "auto" and self._was_regenerated(live))
        return Alignment(0, None, {}, live) if resends and are_alike(first.opening, self._sent[0].text) else None

    def _common_history(self) -> dict[int, int]:
        """Maps the position of each row of the sent history to the place of its stored copy.

        The two are compared backwards, so that the later of two copies wins.
        """
        sent = [row.fingerprint for row in reversed(self._sent[: self._history_length])][:MOST_COMPARED]
        stored = [row.fingerprint for row in reversed(self._branch)]
        return {
            self._history_length - 1 - block.a - step: len(stored) - 1 - block.b - step
            for block in SequenceMatcher(None, sent, stored, autojunk=False).get_matching_blocks()
            for step in range(block.size)
        }

    def _forked(self, pairs: dict[int, int]) -> Alignment:
        """Extends the last pair for as long as both sides agree, and forks where they part."""
        matched = {position: self._branch[place] for position, place in pairs.items()}
        position, place = max(pairs.items())
        for sent, stored in zip(self._sent[position + 1 :], self._branch[place + 1 :], strict=False):
            if sent.fingerprint != stored.fingerprint:
                break
            position += 1
            matched[position] = stored
        later, first_new = self._live_after(matched[position]), position + 1
        # A message that the app stored by another way, such as a reminder, has no counterpart to replace it.
        if later and first_new < len(self._sent) and self._sent[first_new].role != later[0].role:
            return Alignment(first_new, self._last, matched)
        return Alignment(first_new, matched[position], matched, later)

    def _live_after(self, row: StoredRow) -> list[StoredRow]:
        return [later for later in self._stored if later.state == "live" and later.order > row.order]

    def _is_sure_of_edit(self, pairs: dict[int, int], alignment: Alignment) -> bool:
        """Whether the caller really edited a message of the user's, so that retracting it is safe."""
        replaced_questions = [row for row in alignment.replaced if row.role == "user"]
        newest = self._sent[max(self._history_length, alignment.first_new) :]
        # An edit brings one message. Two in place of many turns are an app's summary of them, and the next question.
        is_summary = len(replaced_questions) > 1 and sum(row.role == "user" for row in newest) > 1
        if is_summary or not self._rules.allows_edits:
            return False
        opening = self._branch[: max(pairs.values()) + 1]
        after = [row for row in self._stored if row.order > opening[-1].order]
        # History that was stored all at once may be a greeting or fixed examples, which precede every new message.
        if self._rules.sends == "whole_history" or opening[0].ts != after[0].ts:
            return True
        if sum(row.role == "user" for row in after) > 1 or alignment.first_new == len(self._sent):
            return False
        signs = (
            are_alike(replaced_questions[0].opening, self._sent[alignment.first_new].text),
            self._was_regenerated(replaced_questions),
        )
        return any(signs) if any(row.role == "user" for row in opening) else all(signs)

    def _was_regenerated(self, rows: list[StoredRow]) -> bool:
        """Whether these rows hold one message of the user's, and that one has had a reply replaced."""
        questions = [row for row in rows if row.role == "user"]
        return len(questions) == 1 and any(
            row.state == "replaced" and row.order > questions[0].order for row in self._stored
        )

    def _is_regenerate(self, sent: SentRow, stored: StoredRow) -> bool:
        """Whether a row that repeats a stored one asks for a new reply, rather than being said again."""
        if self._rules.sends != "auto":
            return self._rules.sends == "whole_history"
        is_recent = datetime.now(UTC) - self._branch[-1].ts < _REGENERATE_WITHIN
        return stored.role == "tool" or (is_recent and not may_be_said_twice(sent.text))
