"""Which marks make a profile, when not all of them fit."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache

from app.profile.lines import HEADING_TOKENS, line_tokens
from app.profile.marks import Mark
from app.profile.subjects import SUBJECTS
from app.text.analysis import key_terms
from app.text.traits import FIRST_PERSON

_SURE, _LIKELY_UPDATE = 0.85, 0.45
_SHARED_WORDS = 2
# Each further line on a subject is worth this much less, so that one subject does not crowd out the rest.
_FURTHER_LINE = 0.25
_USUAL_TOKENS = 30  # A longer quote is worth less for its room.
# A plan that was stated this long before the newest mark is probably over.
_PLAN_LIFE, _PAST_PLAN_WORTH = timedelta(days=180), 0.3
_STEM_CHARS = 6  # "allergic" and "allergy" have different stems.
_FEW_MORE_WORDS = 2
_DENIAL = re.compile(r"\b(?:not?|never|\w+n['’]t|dont|cant)\b|[不没沒别別]")
_OTHER_PEOPLE = re.compile(
    r"\b(?:s?he|they|his|her|sons?|daughters?|kids?|child|children|baby|wife|husband|partner|\w*friend|mum|mom|dad"
    r"|\w*mother|\w*father|grand\w+|sister|brother|cousin|aunt|uncle|niece|nephew|boss|colleague|\w+mate)\b"
    r"|[他她爸妈媽姐妹哥弟爷爺奶娃]|[儿兒孩]子|女[儿兒]|老[公婆板]|朋友|同事|室友|对象"
)


@dataclass
class ProfileSelection:
    chosen: list[Mark] = field(default_factory=list)  # The last is the first to cut.
    repeats: list[Mark] = field(default_factory=list)
    no_room: list[Mark] = field(default_factory=list)


def select(marks: Sequence[Mark], max_tokens: int) -> ProfileSelection:
    selection, room, topics = ProfileSelection(), max_tokens, set()
    for mark in _by_worth(list(_without_repeats(list(_credible(marks)), selection.repeats))):
        if (tokens := line_tokens(mark) + HEADING_TOKENS * (mark.topic not in topics)) <= room:
            selection.chosen.append(mark)
            topics.add(mark.topic)
            room -= tokens
        else:
            selection.no_room.append(mark)
    return selection


def _credible(marks: Sequence[Mark]) -> Iterator[Mark]:
    """ "The trip has moved" says little of anyone. It counts if it shares words with an earlier line, and as much."""
    likely = [mark for mark in marks if mark.chance >= _LIKELY_UPDATE]
    yield from likely
    doubtful = [mark for mark in marks if mark.chance < _LIKELY_UPDATE]
    topics = {mark.topic for mark in doubtful}
    words = {mark: _words(mark.quote) for mark in marks if mark.topic in topics}
    for mark in doubtful:
        earlier = (other for other in likely if other.topic == mark.topic and other.order < mark.order)
        if chances := [other.chance for other in earlier if len(words[mark] & words[other]) >= _SHARED_WORDS]:
            yield mark._replace(chance=max(chances))


def _without_repeats(marks: Sequence[Mark], repeats: list[Mark]) -> Iterator[Mark]:
    """A mark goes if a later one has all its words, is about the same people, and denies no more and no less."""
    kept: defaultdict[tuple[str, str | None], list[Mark]] = defaultdict(list)
    for mark in sorted(marks, key=lambda mark: mark.order, reverse=True):
        later = kept[mark.subject, mark.name]
        if any(_repeats(mark, other) for other in later):
            repeats.append(mark)
        else:
            later.append(mark)
            yield mark


def _repeats(mark: Mark, later: Mark) -> bool:
    words, theirs = _words(mark.quote), _words(later.quote)
    return words <= theirs and _is_safe_to_merge(mark, words, theirs) and _stance(mark) == _stance(later)


def _stance(mark: Mark) -> tuple[frozenset[str], bool, bool]:
    """Whom else it names, whether it is about the speaker, and whether it denies something."""
    lowered = mark.quote.lower()
    return frozenset(_OTHER_PEOPLE.findall(lowered)), bool(FIRST_PERSON.search(lowered)), bool(_DENIAL.search(lowered))


def _is_safe_to_merge(mark: Mark, words: frozenset[str], theirs: frozenset[str]) -> bool:
    """Where a wrong merge could do harm, the later line may add little, since it could add a name."""
    return not SUBJECTS[mark.subject].is_vital or len(theirs - words) <= _FEW_MORE_WORDS


@lru_cache(maxsize=4096)  # Every turn of a chat meets the same quotes.
def _words(quote: str) -> frozenset[str]:
    return frozenset(term[:_STEM_CHARS] if term.isalpha() else term for term in key_terms(quote))


def _by_worth(marks: list[Mark]) -> list[Mark]:
    """`marks` has the newest first, so on any subject an update ranks above what it replaced."""
    earlier_lines: Counter[str] = Counter()
    worth = {}
    for mark in sorted(marks, key=lambda mark: not _is_sure(mark)):
        share = 1 / (1 + _FURTHER_LINE * earlier_lines[mark.subject])
        is_vital = SUBJECTS[mark.subject].is_vital
        worth[mark] = (is_vital, is_vital and _is_sure(mark), share * _worth_alone(mark, marks[0].ts))
        earlier_lines[mark.subject] += 1
    return sorted(marks, key=worth.__getitem__, reverse=True)


def _is_sure(mark: Mark) -> bool:
    return mark.chance >= _SURE or mark.is_update


def _worth_alone(mark: Mark, newest: datetime) -> float:
    is_past = mark.topic == "plans" and newest - mark.ts > _PLAN_LIFE
    brevity = (_USUAL_TOKENS / max(_USUAL_TOKENS, mark.tokens)) ** 0.25
    return float(SUBJECTS[mark.subject].worth * mark.chance * brevity * (_PAST_PLAN_WORTH if is_past else 1))
