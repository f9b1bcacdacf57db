"""The days that a text refers to, in English and Chinese: "7 May 2023", "last Friday", "去年三月"."""

import calendar
import re
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from typing import NamedTuple

from app.text.numbers import read_number


class Period(NamedTuple):
    first: date
    last: date


class Mention(NamedTuple):
    start: int
    end: int
    period: Period
    yearless: bool  # The year is a guess: the latest in which the period has begun.


MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12, "春": 3, "夏": 6, "秋": 9, "冬": 12}
_VAGUE_NUMBERS = {"a": 1, "an": 1, "a couple of": 2, "a few": 3, "several": 3, "几": 3}
_DAYS = {
    "day before yesterday": -2, "day after tomorrow": 2, "yesterday": -1, "last night": -1, "tomorrow": 1,
    "today": 0, "tonight": 0, "this morning": 0, "this afternoon": 0, "this evening": 0,
    "大前天": -3, "前天": -2, "昨天": -1, "昨日": -1, "昨晚": -1, "今天": 0, "今日": 0, "今晚": 0, "今早": 0,
    "明天": 1, "明晚": 1, "大后天": 3, "后天": 2,
}  # fmt: skip
_STEPS = {
    "last": -1, "previous": -1, "this past": -1, "this": 0, "next": 1,
    "上上": -2, "上": -1, "这": 0, "本": 0, "下": 1, "下下": 2, "前": -2, "去": -1, "今": 0, "明": 1,
}  # fmt: skip
_UNITS = {"天": "day", "周": "week", "星期": "week", "礼拜": "week", "月": "month", "年": "year"}
# The first and last day that each name covers, counted from Monday. 末 is the weekend.
_HAN_WEEKDAYS = {name: (day, day) for day, name in enumerate("一二三四五六日")} | {"天": (6, 6), "末": (5, 6)}

MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)\b"
_COUNT = r"(?P<count>\d{1,3}|a couple of|a few|several|an?|one|two|three|four|five|six|seven|eight|nine|ten)"
_UNIT = r"(?P<unit>day|weekend|week|month|year)s?\b"
_STEP = r"(?P<step>this past|last|previous|this|next)"
_WEEKDAY = rf"(?P<weekday>{'|'.join(WEEKDAYS)})\b"
_SEASON = r"(?P<season>spring|summer|autumn|fall|winter)\b"
_HAN_COUNT = r"(?P<count>\d{1,3}|[一二两三四五六七八九十几]{1,3})个?(?P<unit>天|周|星期|礼拜|月|年)"
_NOT_A_MONTH = r"(?![\d一二三四五六七八九十]{1,2}月)"  # 3个月前 is three months ago, but 3月前 is before March.
_HAN_YEAR = r"(?:(?P<year>(?:19|20)\d\d|[一二][九〇零][〇零一二三四五六七八九]{2}) ?年|(?P<step>[前去今明])年)"
# The first day of a range, as in 7月4到15号, goes without its 日 or 号.
_HAN_DAY = r"(?:(?P<day>\d{1,2}|[一二三四五六七八九十]{1,3}) ?(?:[日号]|(?=[-~～到至]\w{1,3}[日号])))"
_HAN_MONTH = rf"(?P<month>\d{{1,2}}|十[一二]?|[一二三四五六七八九]) ?月份? ?{_HAN_DAY}?"
_HAN_STEP = r"(?<![早晚马以之])(?P<step>上上|下下|[上下这本])个?"
_HAN_WEEKDAY = r"(?:周|星期|礼拜)(?P<weekday>[一二三四五六日天末])"

_Groups = dict[str, str]  # The named groups of a match that are not empty.
_Reader = Callable[[_Groups, date], Period]
_Rule = tuple[re.Pattern[str], _Reader]


def mentions(text: str, today: date) -> Iterator[Mention]:
    """Each place where the text names some days. Where two overlap, the pattern that is listed first wins."""
    lowered = lowered_in_place(text)
    taken: list[tuple[int, int]] = []
    for pattern, read in _rules_for(lowered):
        for match in pattern.finditer(lowered):
            if any(match.start() < end and start < match.end() for start, end in taken):
                continue
            groups = {name: value for name, value in match.groupdict().items() if value}
            try:
                period = read(groups, today)
            except (ValueError, OverflowError, KeyError):  # 30 February, or beyond the calendar's ends.
                continue
            taken.append(match.span())
            yearless = read is _calendar and "year" not in groups and "step" not in groups
            yield Mention(*match.span(), period, yearless)


def lowered_in_place(text: str) -> str:
    """The text in lower case, unless that would change its length, as İ does, and so move the spans in it."""
    lowered = text.lower()
    return lowered if len(lowered) == len(text) else text


def _rules_for(text: str) -> Iterator[_Rule]:
    """The rules whose cues the text holds. Looking for a cue is far quicker, and most messages have none."""
    for cues, rules in _ENGLISH if text.isascii() else _ENGLISH + _CHINESE:
        if any(map(text.__contains__, cues)):
            yield from rules


def _number(text: str) -> int:
    return _VAGUE_NUMBERS.get(text) or int(read_number(text))


def _months(year: int, month: int, count: int = 1) -> Period:
    """`count` whole months from this one. `month` may lie outside 1 to 12, and then counts on into other years."""
    first_year, first_month = _carried(year, month)
    last_year, last_month = _carried(year, month + count - 1)
    _, last_day = calendar.monthrange(last_year, last_month)
    return Period(date(first_year, first_month, 1), date(last_year, last_month, last_day))


def _carried(year: int, month: int) -> tuple[int, int]:
    """The same month with a number from 1 to 12: month 13 of 2025 is month 1 of 2026."""
    years, index = divmod(month - 1, 12)
    return year + years, index + 1


def _days(day: date, first: int, last: int) -> Period:
    """The period from `first` to `last` days after `day`."""
    return Period(day + timedelta(first), day + timedelta(last))


def _calendar(groups: _Groups, today: date) -> Period:
    """A day, month, season or year that is named. Without a year, it is the latest that has begun."""

    def within(year: int) -> Period:
        if "season" in groups:
            return _months(year, _SEASONS[groups["season"]], 3)
        if "month" not in groups:
            return _months(year, 1, 12)
        name = groups["month"][:3]
        month = MONTHS.index(name) + 1 if name in MONTHS else _number(groups["month"])
        day = date(year, month, _number(groups.get("day", "1")))
        return Period(day, day) if "day" in groups else _months(year, month)

    if "year" in groups:
        return within(_number(groups["year"]))
    if "step" in groups:
        return within(today.year + _STEPS[groups["step"]])
    return within(today.year) if within(today.year).first <= today else within(today.year - 1)


def _adjacent(groups: _Groups, today: date) -> Period:
    """A month or season with a step: "last summer" is the latest that is over, "next May" the first not begun."""
    by_offset = {offset: _calendar(groups | {"year": str(today.year + offset)}, today) for offset in (-2, -1, 0, 1)}
    periods = by_offset.values()
    step = _STEPS[groups["step"]]
    if step < 0:
        return max(period for period in periods if period.last < today)
    if step > 0:
        return min(period for period in periods if period.first > today)
    return next((period for period in periods if period.first <= today <= period.last), by_offset[0])


def _named_day(groups: _Groups, today: date) -> Period:
    return _days(today, _DAYS[groups["name"]], _DAYS[groups["name"]])


def _shifted(unit: str, steps: int, today: date) -> Period:
    """The calendar unit that lies `steps` away. Weeks begin on Monday."""
    unit = _UNITS.get(unit, unit)
    if unit == "day":
        return _days(today, steps, steps)
    if unit in ("week", "weekend"):
        monday = today - timedelta(today.weekday())
        first = calendar.SATURDAY if unit == "weekend" else calendar.MONDAY
        return _days(monday, 7 * steps + first, 7 * steps + calendar.SUNDAY)
    return _months(today.year, today.month + steps) if unit == "month" else _months(today.year + steps, 1, 12)


def _stepped(groups: _Groups, today: date) -> Period:
    """A unit with a step, such as "last week" or 上个月21号."""
    period = _shifted(groups.get("unit", "month"), _STEPS[groups["step"]], today)
    if "day" not in groups:
        return period
    day = period.first.replace(day=_number(groups["day"]))
    return Period(day, day)


def _ago(groups: _Groups, today: date) -> Period:
    return _shifted(groups["unit"], -_number(groups["count"]), today)


def _recent(groups: _Groups, today: date) -> Period:
    """A stretch that ends today, such as "the past three days"."""
    days = {"day": 1, "week": 7, "weekend": 7, "month": 31, "year": 366}[_UNITS.get(groups["unit"], groups["unit"])]
    return _days(today, -days * _number(groups.get("count", "1")), 0)


def _weekday(groups: _Groups, today: date) -> Period:
    """An English weekday: "last Friday" is the latest Friday before today, and "on Friday" may be today."""
    ahead = WEEKDAYS.index(groups["weekday"]) - today.weekday()
    days_since, days_until = -ahead % 7, ahead % 7  # Both are 0 on that weekday itself.
    step = _STEPS.get(groups.get("step", ""))
    if step is None:
        days = -days_since
    elif step < 0:
        days = -(days_since or 7)
    elif step > 0:
        days = days_until or 7
    else:
        days = ahead
    return _days(today, days, days)


def _han_weekday(groups: _Groups, today: date) -> Period:
    """上周五 is the Friday of the week before this one, unlike "last Friday"."""
    first, last = _HAN_WEEKDAYS[groups["weekday"]]
    latest_begun = -1 if first > today.weekday() else 0
    steps = _STEPS[groups["step"]] if "step" in groups else latest_begun
    return _days(_shifted("week", steps, today).first, first, last)


def _cued(cues: str, *rules: tuple[str, _Reader]) -> tuple[list[str], list[_Rule]]:
    """Compile a group of rules. `cues` are words, and no rule can match a text that holds none of them."""
    return cues.split(), [(re.compile(pattern), read) for pattern, read in rules]


_ISO = r"(?<!\d)(?P<year>(?:19|20)\d\d)[-/.](?P<month>\d\d?)(?:[-/.](?P<day>\d\d?))?(?!\d)"
_ENGLISH = [
    _cued(
        f"19 20 {' '.join(MONTHS)} spring summer autumn fall winter",
        (_ISO, _calendar),
        (rf"\b{_DAY} (?:of )?{MONTH}(?:,? ?{_YEAR})?", _calendar),
        (rf"\b{MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?", _calendar),
        (rf"\b(?:{MONTH}|{_SEASON}),? (?:of )?(?:{_YEAR}|{_STEP} year)", _calendar),
        (rf"\b{_STEP} (?:{MONTH}|{_SEASON})(?<!this may)", _adjacent),
        # Alone, "may", "march" and "fall" are more often verbs, and 2000 is more often a number.
        (rf"\b(?:in|during|of|since|until|early|late|mid|over)[ -](?:the )?(?:{MONTH}|{_SEASON}|{_YEAR})", _calendar),
    ),
    _cued(
        "day night morning noon evening tomorrow",
        (rf"\b(?P<name>{'|'.join(name for name in _DAYS if name.isascii())})\b", _named_day),
    ),
    _cued("ago", (rf"\b{_COUNT} {_UNIT} ago", _ago)),
    _cued(
        "past last",
        (rf"\b(?:the past|(?:in|over|during) the last) (?:{_COUNT} )?{_UNIT}", _recent),
        (rf"\b(?:last|past) {_COUNT} {_UNIT}", _recent),
    ),
    _cued(
        "day week month year",
        (rf"(?<!the )\b{_STEP} {_UNIT}(?! of)", _stepped),
        (rf"\b(?:{_STEP}|on) {_WEEKDAY}", _weekday),
    ),
]
_CHINESE = [
    _cued("近 过去", (rf"(?:最近|过去|近)的?{_HAN_COUNT}", _recent)),
    _cued("前", (rf"(?<![\d十]){_NOT_A_MONTH}{_HAN_COUNT}[之以]?前", _ago)),
    _cued("年", (rf"{_HAN_YEAR}的? ?(?:{_HAN_MONTH}|(?P<season>[春夏秋冬])[天季])?", _calendar)),
    _cued("月", (rf"{_HAN_STEP}月{_HAN_DAY}?", _stepped), (rf"(?<!\d){_HAN_MONTH}", _calendar)),
    _cued(
        "周 星期 礼拜",
        (rf"(?<!每)(?:{_HAN_STEP})?{_HAN_WEEKDAY}(?!次)", _han_weekday),
        (rf"{_HAN_STEP}(?P<unit>周|星期|礼拜)", _stepped),
    ),
    _cued("天 日 晚 早", (rf"(?P<name>{'|'.join(name for name in _DAYS if not name.isascii())})", _named_day)),
]
