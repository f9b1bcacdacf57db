"""A fenced block of memory, which takes as many of its lines as fit."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from app.context.omissions import Omissions
from app.context.schemas import Section, SectionName
from app.text.fences import Fences, defused, fence_tokens
from app.text.tokens import MESSAGE_TOKENS, count_tokens


class Line(NamedTuple):
    id: str
    text: str
    tokens: int
    order: Any = 0  # Where it is printed. The lines under one heading must sort together.
    heading: str = ""

    @classmethod
    def of(cls, line_id: str, text: str, order: Any = 0, heading: str = "") -> "Line":
        return cls(line_id, text, count_tokens(defused(text)) + 1, order, heading)


class Block:
    def __init__(self, name: SectionName, lead: str, lines: Sequence[Line] = (), unread: int = 0) -> None:
        """`lines` has the most wanted first. `unread` counts further ones, which were too many to read."""
        self.name = name
        self.lines = list(lines)
        self.shown: list[Line] = []
        self.tokens = 0
        self._lead = lead
        self._unread = unread
        self._cut: list[Line] = []

    def offered(self) -> list[Line]:
        """The lines that it wants, given what other parts show."""
        return self.lines

    def explain(self, omissions: Omissions) -> None:
        """Adds what it left out for another reason than the budget."""

    def wanted(self, most: int) -> int:
        return min(most, self._tokens_of(self.offered()))

    def fit(self, room: int) -> int:
        self.shown, self._cut = [], []
        room, headings = room - self._tokens_of_frame(), {""}
        for line in self.offered():
            if (tokens := line.tokens + _heading_tokens({line.heading} - headings)) <= room:
                self.shown.append(line)
                headings.add(line.heading)
                room -= tokens
            else:
                self._cut.append(line)
        self.tokens = self._tokens_of(self.shown)
        return self.tokens

    def text(self, fences: Fences) -> str:
        rows = [self._lead]
        for heading, lines in groupby(self._in_order(), lambda line: line.heading):
            if heading:
                rows.append(heading)
            rows += [line.text for line in lines]
        return fences.around(self.name, "\n".join(rows)) if self.shown else ""

    def section(self) -> Section:
        omissions, cut = Omissions(), len(self._cut) + self._unread
        omissions.add("budget", (line.id for line in self._cut if line.id), cut)
        self.explain(omissions)
        ids = list(dict.fromkeys(line.id for line in self._in_order() if line.id))
        return omissions.section(self.name, self.tokens, len(self.shown), cut, ids)

    def _in_order(self) -> list[Line]:
        return sorted(self.shown, key=lambda line: line.order)

    def _tokens_of(self, lines: Sequence[Line]) -> int:
        if not lines:
            return 0
        headings = _heading_tokens({line.heading for line in lines} - {""})
        return self._tokens_of_frame() + headings + sum(line.tokens for line in lines)

    def _tokens_of_frame(self) -> int:
        return _frame_tokens(self.name, self._lead)


@lru_cache(maxsize=64)
def _frame_tokens(name: str, lead: str) -> int:
    return MESSAGE_TOKENS + fence_tokens(name) + count_tokens(lead)


def _heading_tokens(headings: set[str]) -> int:
    return sum(count_tokens(heading) + 1 for heading in headings)


def text_of(blocks: Sequence[Block], fences: Fences) -> str:
    return "\n\n".join(filter(None, (block.text(fences) for block in blocks)))
