"""Stretches of days in a question: "from 4 to 15 July", "since March", "7月4日之前"."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from app.text.dates import MONTH, WEEKDAYS, Mention, Period, lowered_in_place, mentions
from app.text.numbers import read_number

_ONE_DAY = timedelta(1)
_LEAD_CHARS = 24  # Enough for the words that can stand before a date.

# Alone these are too often something else. In a range, or after "since", they are dates.
_LOOSE = re.compile(
    rf"\b{MONTH}|\b(?P<weekday>{'|'.join(WEEKDAYS)})\b|(?<!\d)(?P<year>(?:19|20)\d\d)(?!\d)"
    r"|(?<=/)(?P<month_and_day>\d\d-\d\d)(?!\d)"
    r"|(?<![\d:.])(?P<number>\d\d?(?![\d:])|[一二三四五六七八九十]{1,3})(?:st|nd|rd|th| ?[日号])?"
    r"|(?P<now>\bnow\b|现在|目前)"
)
_THROUGH = re.compile(r" ?(?:to|through|thru|till|until|[-–—~～/]|\.\.|(?:一?直)?[到至]) ?(?:the )?")
_AND = re.compile(r" ?(?:and|[和与跟]) ?(?:the )?")
_OPENING = re.compile(r"(?:\b(?P<between>between) |\bfrom |从 ?)(?:the )?$")
_CLOSING = re.compile(r"(?P<between>之间|期间)|这段时间")
# "The week before 9 July" is a time near that day, and not all that came before it.
_BOUND_BEFORE = re.compile(
    r"(?<!day )(?<!week )(?<!weekend )(?<!month )(?<!night )"
    r"(?:\b(?:(?P<since>since)|(?P<after>after)|(?P<before>before|prior to)|(?P<until>until|till|up to)) (?:the )?"
    r"|(?P<since_>自从)|(?P<until_>截至|截止到?|直到))$"
)
_BOUND_AFTER = re.compile(
    r"(?P<since>以来|至今|起(?![床来飞])| onwards?\b)|(?P<after>[之以]后|(?<=[日号月年])后(?![来面天]))"
    r"|(?P<before>[之以]前|(?<=[日号月年])前(?![后面天往]))|(?P<until>为止)"
)
_BARE_WEEKDAY = re.compile("on |周|星期|礼拜")
_DAY_WITHOUT_MARK = re.compile(r"月 ?[\d一二三四五六七八九十]+ ?$")  # The 7月4 of 7月4到15号.
_PREPOSITION = re.compile(r"(?:since|until) ")  # A mention of a bare month or year includes it.


class _RangeEnd(NamedTuple):
    """A date that may be one end of a range."""

    start: int
    end: int
    phrase: str  # Words that `mentions` reads. They are read again once the other end is known.
    mention: Mention | None = None  # Set if it is a date by itself.
    number: int | None = None  # A bare day or month, which takes the rest from the other end.

    def read(self, today: date) -> Mention:
        if not (mention := next(mentions(self.phrase, today), None)):
            raise ValueError("not a date")
        return mention


def periods_asked(text: str, today: date) -> list[Mention]:
    """The dates of a question in its order, with ranges and bounds read as one period each."""
    text = lowered_in_place(text)
    ends = sorted(_ends(text, today), key=lambda end: end.start, reverse=True)  # The next one is popped.
    periods = []
    while ends:
        first = ends.pop()
        if ends and (both := _range(text, first, ends[-1], today)):
            periods.append(both)
            ends.pop()
        elif alone := _bounded(text, first, today) or first.mention:
            periods.append(alone)
    return periods


def _ends(text: str, today: date) -> Iterator[_RangeEnd]:
    """All that could be an end of a range: the mentions, and then the looser dates in the rest of the text."""
    rest = list(text)
    for mention in mentions(text, today):
        preposition = _PREPOSITION.match(text, mention.start)
        start = preposition.end() if preposition else mention.start
        yield _RangeEnd(
            start, mention.end, _DAY_WITHOUT_MARK.sub(r"\g<0>日", text[mention.start : mention.end]), mention
        )
        rest[mention.start : mention.end] = " " * (mention.end - mention.start)
    for match in _LOOSE.finditer("".join(rest)):
        if match["number"]:
            with suppress(ValueError, KeyError):
                yield _RangeEnd(*match.span(), "", number=int(read_number(match["number"])))
        elif match["month_and_day"]:
            yield _RangeEnd(*match.span(), match[0].replace("-", "月") + "日")
        elif match["now"]:
            yield _RangeEnd(*match.span(), "today")
        else:
            yield _RangeEnd(*match.span(), f"on {match[0]}" if match["weekday"] else f"in {match[0]}")


def _range(text: str, first: _RangeEnd, last: _RangeEnd, today: date) -> Mention | None:
    """The two ends as one period, if the words between and around them make them a range."""
    opening = _OPENING.search(text, max(0, first.start - _LEAD_CHARS), first.start)
    closing = _CLOSING.match(text, last.end)
    says_between = any(match and match["between"] for match in (opening, closing))
    joint = text[first.end : last.start]
    if not (_THROUGH.fullmatch(joint) or (says_between and _AND.fullmatch(joint))):
        return None
    try:
        period, yearless = _join(first, last, today)
    except (ValueError, OverflowError):  # Such as the 31st of a short month.
        return None
    start = opening.start() if opening else first.start
    end = closing.end() if closing else last.end
    return Mention(start, end, period, yearless) if period.first <= period.last else None


def _join(first: _RangeEnd, last: _RangeEnd, today: date) -> tuple[Period, bool]:
    """The range, and whether its year is a guess. An end takes what it leaves unsaid from the other."""
    if first.number is not None:
        closing = last.read(today)
        return Period(_with_number(closing.period, first.number).first, closing.period.last), closing.yearless
    opening = first.read(today)
    if last.number is not None:
        return Period(opening.period.first, _with_number(opening.period, last.number).last), opening.yearless
    closing = last.read(today)
    if closing.yearless:  # Read as of a year later, it is the first such date after the start.
        closing = last.read(opening.period.first + timedelta(364))
    elif opening.yearless:
        opening = first.read(closing.period.last)
    elif _BARE_WEEKDAY.match(last.phrase):
        closing = last.read(opening.period.first + timedelta(6))  # A weekday is the first one after the start.
    return Period(opening.period.first, closing.period.last), opening.yearless and closing.yearless


def _with_number(other: Period, number: int) -> Period:
    """The period that a bare number means beside `other`: a day beside a day, and a month beside a month."""
    if other.first == other.last:
        day = other.first.replace(day=number)
        return Period(day, day)
    if other.first.day != 1 or other.first.month != other.last.month:
        raise ValueError("neither a day nor a month")
    first = other.first.replace(month=number)
    return Period(first, (first + timedelta(31)).replace(day=1) - _ONE_DAY)


def _bounded(text: str, end: _RangeEnd, today: date) -> Mention | None:
    """The open period that a word such as "since" or "before" makes of a date, if one stands beside it."""
    word = _BOUND_AFTER.match(text, end.end) or _BOUND_BEFORE.search(text, max(0, end.start - _LEAD_CHARS), end.start)
    if not word:
        return None
    bound = (word.lastgroup or "").rstrip("_")  # A pattern cannot use a group's name twice, so some end in _.
    try:
        first, last = end.read(today).period
        period = {
            "since": Period(first, date.max),
            "after": Period(last + _ONE_DAY, date.max),
            "before": Period(date.min, first - _ONE_DAY),
            "until": Period(date.min, last),
        }[bound]
    except (ValueError, OverflowError):
        return None
    return Mention(min(word.start(), end.start), max(word.end(), end.end), period, yearless=False)
