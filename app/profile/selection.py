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

_SURE_CHANCE, _CREDIBLE_CHANCE = 0.85, 0.45
_SHARED_WORDS = 2
# Each further line on a subject is worth this much less, so that one subject does not crowd out the rest.
_FURTHER_LINE_DISCOUNT = 0.25
_USUAL_TOKENS = 30  # A longer quote is worth less for its room.
# A plan that was stated this long before the newest mark is probably over.
_PLAN_LIFE, _PAST_PLAN_WORTH = timedelta(days=180), 0.3
_STEM_CHARS = 6  # Only so many letters of a word are compared, since "allergic" and "allergy" have different stems.
_FEW_MORE_WORDS = 2
_DENIAL = re.compile(r"\b(?:not?|never|\w+n['’]t|dont|cant)\b|[不没沒别別]")
_OTHER_PEOPLE = re.compile(
    r"\b(?:s?he|they|his|her|sons?|daughters?|kids?|child|children|baby|wife|husband|partner|\w*friend|mum|mom|dad"
    r"|\w*mother|\w*father|grand\w+|sister|brother|cousin|aunt|uncle|niece|nephew|boss|colleague|\w+mate)\b"
    r"|[他她爸妈媽姐妹哥弟爷爺奶娃]|[儿兒孩]子|女[儿兒]|老[公婆板]|朋友|同事|室友|对象"
)


@dataclass
class ProfileSelection:
    chosen: list[Mark] = field(default_factory=list)  # The most valuable first, so cut from the end.
    repeats: list[Mark] = field(default_factory=list)
    no_room: list[Mark] = field(default_factory=list)


def select(marks: Sequence[Mark], max_tokens: int) -> ProfileSelection:
    """Drops doubtful marks, sets repeats aside, and fills `max_tokens` with the most valuable of the rest."""
    distinct, repeats = _split_off_repeats(list(_credible(marks)))
    selection = ProfileSelection(repeats=repeats)
    room = max_tokens
    topics = set()
    for mark in _by_worth(distinct):
        tokens = line_tokens(mark)
        if mark.topic not in topics:
            tokens += HEADING_TOKENS
        if tokens <= room:
            selection.chosen.append(mark)
            topics.add(mark.topic)
            room -= tokens
        else:
            selection.no_room.append(mark)
    return selection


def _credible(marks: Sequence[Mark]) -> Iterator[Mark]:
    """The likely marks, and the doubtful ones that share words with an earlier likely mark on their topic.

    Read alone, an update such as "The trip has moved" hardly seems to be about the user, and so scores low. If it
    shares words with an earlier mark that is credible, it is given that mark's chance.
    """
    likely = [mark for mark in marks if mark.chance >= _CREDIBLE_CHANCE]
    yield from likely
    doubtful = [mark for mark in marks if mark.chance < _CREDIBLE_CHANCE]
    topics = {mark.topic for mark in doubtful}
    words = {mark: _words(mark.quote) for mark in marks if mark.topic in topics}
    for mark in doubtful:
        earlier = (other for other in likely if other.topic == mark.topic and other.order < mark.order)
        if chances := [other.chance for other in earlier if len(words[mark] & words[other]) >= _SHARED_WORDS]:
            yield mark._replace(chance=max(chances))


def _split_off_repeats(marks: Sequence[Mark]) -> tuple[list[Mark], list[Mark]]:
    """Returns the marks to keep, and those that a later one repeats. Both lists have the newest first."""
    distinct, repeats = [], []
    by_subject_and_speaker: defaultdict[tuple[str, str | None], list[Mark]] = defaultdict(list)
    for mark in sorted(marks, key=lambda mark: mark.order, reverse=True):
        later_marks = by_subject_and_speaker[mark.subject, mark.name]
        if any(_is_repeated_by(mark, later) for later in later_marks):
            repeats.append(mark)
        else:
            later_marks.append(mark)
            distinct.append(mark)
    return distinct, repeats


def _is_repeated_by(mark: Mark, later: Mark) -> bool:
    """Whether the later mark has all its words, is about the same people, and is a denial only if this one is."""
    words, later_words = _words(mark.quote), _words(later.quote)
    return words <= later_words and _is_safe_to_merge(mark, words, later_words) and _stance(mark) == _stance(later)


def _stance(mark: Mark) -> tuple[frozenset[str], bool, bool]:
    """Whom else it names, whether it is about the speaker, and whether it denies something."""
    lowered = mark.quote.lower()
    return frozenset(_OTHER_PEOPLE.findall(lowered)), bool(FIRST_PERSON.search(lowered)), bool(_DENIAL.search(lowered))


def _is_safe_to_merge(mark: Mark, words: frozenset[str], later_words: frozenset[str]) -> bool:
    """On a vital subject the later mark may add only a few words, since more could name another person."""
    return not SUBJECTS[mark.subject].is_vital or len(later_words - words) <= _FEW_MORE_WORDS


@lru_cache(maxsize=4096)  # Every turn of a chat meets the same quotes.
def _words(quote: str) -> frozenset[str]:
    return frozenset(term[:_STEM_CHARS] if term.isalpha() else term for term in key_terms(quote))


def _by_worth(marks: list[Mark]) -> list[Mark]:
    """The most valuable first: vital subjects, with their sure marks leading, and then by worth.

    `marks` must have the newest first, so that on any subject an update ranks above what it replaced.
    """
    earlier_lines: Counter[str] = Counter()
    worth = {}
    for mark in sorted(marks, key=lambda mark: not _is_sure(mark)):
        share = 1 / (1 + _FURTHER_LINE_DISCOUNT * earlier_lines[mark.subject])
        is_vital = SUBJECTS[mark.subject].is_vital
        worth[mark] = (is_vital, is_vital and _is_sure(mark), share * _worth_alone(mark, marks[0].ts))
        earlier_lines[mark.subject] += 1
    return sorted(marks, key=worth.__getitem__, reverse=True)


def _is_sure(mark: Mark) -> bool:
    return mark.chance >= _SURE_CHANCE or mark.is_update


def _worth_alone(mark: Mark, newest: datetime) -> float:
    """A mark's worth before the other marks on its subject are counted."""
    is_past = mark.topic == "plans" and newest - mark.ts > _PLAN_LIFE
    brevity = (_USUAL_TOKENS / max(_USUAL_TOKENS, mark.tokens)) ** 0.25
    return float(SUBJECTS[mark.subject].worth * mark.chance * brevity * (_PAST_PLAN_WORTH if is_past else 1))
