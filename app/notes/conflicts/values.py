"""The dates, times and amounts in a statement, in a form in which two can be compared."""

import re
from collections.abc import Callable
from typing import NamedTuple

from app.text.dates import MONTH, MONTHS, WEEKDAYS
from app.text.numbers import ENGLISH_NUMBER, HAN_NUMBER, read_number


class Value(NamedTuple):
    kind: str
    value: str | float
    start: int


DATE_KINDS = frozenset(["year", "month", "day", "weekday", "step", "relative", "time", "daypart"])

_NUMERAL = rf"(?:\d+(?:[,.]\d+)*|{HAN_NUMBER})"
_SECONDS = {
    "second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800, "month": 2_628_000, "year": 31_536_000,
    "秒": 1, "分钟": 60, "小时": 3600, "天": 86_400, "周": 604_800, "星期": 604_800, "月": 2_628_000, "年": 31_536_000,
}  # fmt: skip
_PARTS_OF_DAY = {"早上": "morning", "上午": "morning", "凌晨": "morning", "中午": "noon", "下午": "afternoon"}
_MINUTES = {"半": 30, "一刻": 15, "三刻": 45}

KindsAndValues = list[tuple[str, str | float]]


def _clock(match: re.Match[str]) -> KindsAndValues:
    """The time on a 12-hour clock, and which half of the day if that is stated, so that 15:00 agrees with 3 pm."""
    minutes = match["minute"] or "0"
    time = read_number(match["hour"]) % 12 + (_MINUTES.get(minutes) or read_number(minutes)) / 60
    half = match.groupdict().get("half")
    return [("time", time), *([("half", half[0])] if half else [])]


def _iso_date(match: re.Match[str]) -> KindsAndValues:
    return list(zip(("year", "month", "day"), map(int, match.groups()), strict=True))


def _duration(match: re.Match[str]) -> KindsAndValues:
    return [("duration", read_number(match[1]) * _SECONDS[match[2]])]


def _month_and_day(match: re.Match[str]) -> KindsAndValues:
    day = match.groupdict().get("day")
    return [("month", 1 + MONTHS.index(match["month"][:3])), *([("day", int(day))] if day else [])]


def _as(kind: str, read: Callable[[str], str | float] = read_number) -> Callable[[re.Match[str]], KindsAndValues]:
    """A reader that makes the pattern's first group into one value of this kind."""
    return lambda match: [(kind, read(match[1]))]


# Each pattern has the function that reads its match. What an earlier pattern takes, a later one does not see.
_RULES: list[tuple[str, Callable[[re.Match[str]], KindsAndValues]]] = [
    (r"(?<![\w.+-])([a-z0-9._+-]+@[a-z0-9.-]*[a-z]|https?://[!-~]*[a-z0-9/])", _as("address", str)),
    (r"(?<!\d)(\d{4})[-/](\d\d?)[-/](\d\d?)\b", _iso_date),
    (r"\b(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d))? ?(?P<half>[ap])\.?m\b\.?", _clock),
    (r"(?<![\d:])(?P<hour>\d\d?):(?P<minute>\d\d)(?![\d:])", _clock),
    (rf"(?<![有快慢好多少早晚])(?P<hour>{_NUMERAL}) ?点"
     r"(?:(?P<minute>半|[一三]刻|\d\d|[一二三四五]?十\w?(?=分))分?|钟)?", _clock),
    (rf"\b(?P<day>\d\d?)(?:st|nd|rd|th)? (?:of )?{MONTH}", _month_and_day),
    (rf"\b{MONTH} (?:the )?(?P<day>\d\d?)(?:st|nd|rd|th)?\b", _month_and_day),
    (rf"\b(?!may (?!\d)[a-z]){MONTH}", _month_and_day),
    (r"\bthe (\d\d?)(?:st|nd|rd|th)\b(?! (?!of|at|and)[a-z])", _as("day")),
    (r"(?<!\d)((?:19|20)\d\d) ?年", _as("year")),
    (r"(?:(?<=\b(?:in|by|of) )|(?<=since )|(?<=until )|(?<=[ ,] ))((?:19|20)\d\d)\b", _as("year")),
    (rf"({_NUMERAL}) ?月(?:份|[初底中])?", _as("month")),
    (rf"(?:初|(?=[\d一二三四五六七八九十]+ ?[日号]))({_NUMERAL}) ?[日号]?", _as("day")),
    (rf"\b(next|this|last)(?= (?:{'|'.join(WEEKDAYS)}))", _as("step", str)),
    (r"(下下|[下本这上])个?(?=(?:周|星期|礼拜)[一二三四五六日天])", _as("step", lambda step: step.replace("本", "这"))),
    (rf"\b({'|'.join(WEEKDAYS)})s?\b", _as("weekday", WEEKDAYS.index)),
    (r"(?:周|星期|礼拜)([一二三四五六日天])(?![次场])",
     _as("weekday", lambda day: min(6, "一二三四五六日天".index(day)))),
    (r"(\b(?:today|tomorrow|(?:next|this) (?:week|month|year))\b|[今明后][天年晚]|[下本这]个?(?:周|月))",
     _as("relative", str)),
    (r"(\b(?:morning|noon|afternoon|evening|night)s?\b|早上|[上中下]午|凌晨|晚上)",
     _as("daypart", lambda part: _PARTS_OF_DAY.get(part, part.rstrip("s").replace("night", "evening")))),
    (r"(?<![a-z0-9])((?:[a-z]{1,6}-?\d+[a-z]?|\d+[a-f]|[a-z]{1,2}(?=[型级区座])|\+?\d+(?:[.-]\d+){2,})(?:\.\d+)*)(?![a-z0-9])",
     _as("code", str)),
    (rf"({_NUMERAL}|\b{ENGLISH_NUMBER})[ -]?个?((?:second|minute|hour|day|week|month|year)(?=s?\b(?! old))"
     r"|秒|分钟|小时|天|周|星期|(?<=个)月|年(?!级))s?",
     _duration),
    # 一 before a measure word is more often "a" than "one".
    (rf"(\d+(?:[,.]\d+)*(?:k\b|[万千])?|\b{ENGLISH_NUMBER}\b|(?<=[只共][有])一|(?<=米){HAN_NUMBER}"
     rf"|(?!一[^百千万]){HAN_NUMBER}"
     r"(?=[个只台位名口套辆岁元块斤米度人次倍层楼年级室片杯本件条家间张瓶粒兆季公,.。 ]|$))(?:st|nd|rd|th)?",
     _as("number")),
]  # fmt: skip
_COMPILED = [(re.compile(pattern, re.ASCII), read) for pattern, read in _RULES]


def take_values(text: str) -> tuple[list[Value], str]:
    """The values of a lower-case text, and that text with spaces in their place."""
    values = []
    for pattern, read in _COMPILED:
        for match in pattern.finditer(text):
            values += [Value(kind, value, match.start()) for kind, value in read(match)]
            text = text[: match.start()] + " " * len(match[0]) + text[match.end() :]
    return sorted(values, key=lambda value: value.start), text
