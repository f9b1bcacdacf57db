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
    # The first days that it refers to, such as those of "last week", as ordinals.
    refers_first: int | None = None
    refers_last: int | None = None


FIRST_PERSON = re.compile(r"\b(?:i|my|me|we|our)\b|我")
QUESTION_MARK = re.compile("[?？]")
_OPENING_CHARS = 500
_TIME_WORD = re.compile(
    r"\b(?:ago|last|next|since|recently|(?:week|weekend|month|year)s?|\w+day|tonight|tomorrow)\b"
    r"|最近|以前|之前|小时候|[\d一二两三四五六七八九十]个?[天周月年点]"
)
_NUMBER = re.compile(r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|twice)\b|[二两三四五六七八九十百千万]")


def traits_of(content: str, said_on: date) -> Traits:
    opening = content[:_OPENING_CHARS].lower()
    mention = min(mentions(opening, said_on), default=None)
    selves = len(FIRST_PERSON.findall(opening))
    present = (
        (Trait.ASKS, QUESTION_MARK.search(opening) or QUESTION_MARK.search(content[-_OPENING_CHARS:])),
        (Trait.FIRST_PERSON, selves),
        (Trait.MUCH_FIRST_PERSON, selves > 2),
        (Trait.TELLS_TIME, mention or _TIME_WORD.search(opening)),
        (Trait.NUMBER, _NUMBER.search(opening)),
    )
    flags = sum(trait.value for trait, found in present if found)
    return Traits(flags, *(day.toordinal() for day in mention.period)) if mention else Traits(flags)
