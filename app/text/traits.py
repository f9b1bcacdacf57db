"""What kind of utterance a message is. Worked out once, on writing, so that ranking need not read its text."""

import re
from datetime import date
from enum import IntFlag
from typing import NamedTuple

from app.text.dates import mentions


class Trait(IntFlag):
    """These are stored. Raise `analysis.VERSION` when one changes its meaning."""

    ASKS = 1
    FIRST_PERSON = 2
    MUCH_FIRST_PERSON = 4
    TELLS_TIME = 8
    NUMBER = 16


class Traits(NamedTuple):
    flags: int = 0
    # The first and last day, as ordinals, of the first period that it mentions, such as "last week".
    refers_first: int | None = None
    refers_last: int | None = None


_SELVES = frozenset("i my me we our".split())
FIRST_PERSON = re.compile(rf"\b(?:{'|'.join(sorted(_SELVES))})\b|我")
QUESTION_MARK = re.compile("[?？]")
_OPENING_CHARS = 500
# Sets of words, since this runs on every write and a pattern of many words is tried at every character.
_TIME_WORDS = frozenset(
    "ago last next since recently week weeks weekend weekends month months year years tonight tomorrow".split()
)
_NUMBER_WORDS = frozenset("two three four five six seven eight nine ten twice".split())
_WORD = re.compile(r"\w+")
_NAMED_DAY = re.compile(r"day\b(?<=\wday)")
_CHINESE_TIME = re.compile(r"最近|以前|之前|小时候|[\d一二两三四五六七八九十]个?[天周月年点]")
_NUMERAL = re.compile(r"[\d二两三四五六七八九十百千万]")


def traits_of(content: str, said_on: date) -> Traits:
    """The traits of a message, judged by its opening. Only a question mark is also looked for at its end."""
    opening = content[:_OPENING_CHARS].lower()
    words = _WORD.findall(opening)
    mention = min(mentions(opening, said_on), default=None)
    first_person_words = sum(map(_SELVES.__contains__, words)) + opening.count("我")
    ending = content[_OPENING_CHARS:][-_OPENING_CHARS:]
    checks = (
        (Trait.ASKS, QUESTION_MARK.search(opening + ending)),
        (Trait.FIRST_PERSON, first_person_words),
        (Trait.MUCH_FIRST_PERSON, first_person_words > 2),
        (Trait.TELLS_TIME, mention or _tells_time(opening, words)),
        (Trait.NUMBER, not _NUMBER_WORDS.isdisjoint(words) or _NUMERAL.search(opening)),
    )
    flags = sum([int(trait) for trait, is_present in checks if is_present])
    if not mention:
        return Traits(flags)
    return Traits(flags, mention.period.first.toordinal(), mention.period.last.toordinal())


def _tells_time(text: str, words: list[str]) -> bool:
    is_chinese_time = not text.isascii() and _CHINESE_TIME.search(text)
    return bool(is_chinese_time or not _TIME_WORDS.isdisjoint(words) or _NAMED_DAY.search(text))
