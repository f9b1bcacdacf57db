"""Which marks make a profile, when not all of them fit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from app.profile.lines import HEADING_TOKENS, line_tokens
from app.profile.marks import Mark
from app.profile.subjects import SUBJECTS
from app.text.analysis import key_terms

_SURE = 0.85
# Each further line on a subject is worth this much less, so that one subject does not crowd out the rest.
_FURTHER_LINE = 0.25
_USUAL_TOKENS = 30  # A longer quote is worth less for its room.
# A plan that was stated this long before the newest mark is probably over.
_PLAN_LIFE, _PAST_PLAN_WORTH = timedelta(days=180), 0.3
_STEM_CHARS = 6  # "allergic" and "allergy" have different stems.


@dataclass
class Selection:
    chosen: list[Mark] = field(default_factory=list)  # The last is the first to cut.
    repeats: list[Mark] = field(default_factory=list)
    no_room: list[Mark] = field(default_factory=list)


def select(marks: Sequence[Mark], max_tokens: int) -> Selection:
    selection, room = Selection(), max_tokens
    for mark in _by_worth(list(_without_repeats(marks, selection.repeats))):
        opens_topic = all(other.topic != mark.topic for other in selection.chosen)
        if (tokens := line_tokens(mark) + HEADING_TOKENS * opens_topic) <= room:
            selection.chosen.append(mark)
            room -= tokens
        else:
            selection.no_room.append(mark)
    return selection


def _without_repeats(marks: Sequence[Mark], repeats: list[Mark]) -> Iterator[Mark]:
    """A mark goes if a later one has all its words. Never the later one, which may add only a "not"."""
    later: dict[tuple[str, str | None], list[frozenset[str]]] = {}
    for mark in sorted(marks, key=lambda mark: mark.order, reverse=True):
        words, kept = _words(mark.quote), later.setdefault((mark.subject, mark.name), [])
        if any(words <= theirs for theirs in kept):
            repeats.append(mark)
        else:
            kept.append(words)
            yield mark


def _words(quote: str) -> frozenset[str]:
    return frozenset(term[:_STEM_CHARS] if term.isalpha() else term for term in key_terms(quote))


def _by_worth(marks: list[Mark]) -> list[Mark]:
    """`marks` has the newest first, so on any subject an update ranks above what it replaced."""
    earlier_lines: Counter[str] = Counter()
    worth = {}
    for mark in sorted(marks, key=lambda mark: not _is_sure(mark)):
        share = 1 / (1 + _FURTHER_LINE * earlier_lines[mark.subject])
        worth[mark] = (SUBJECTS[mark.subject].is_vital, share * _worth_alone(mark, marks[0].ts))
        earlier_lines[mark.subject] += 1
    return sorted(marks, key=worth.__getitem__, reverse=True)


def _is_sure(mark: Mark) -> bool:
    return mark.chance >= _SURE or mark.is_update


def _worth_alone(mark: Mark, newest: datetime) -> float:
    is_past = mark.topic == "plans" and newest - mark.ts > _PLAN_LIFE
    brevity = (_USUAL_TOKENS / max(_USUAL_TOKENS, mark.tokens)) ** 0.25
    return float(SUBJECTS[mark.subject].worth * mark.chance * brevity * (_PAST_PLAN_WORTH if is_past else 1))
