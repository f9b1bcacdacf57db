"""Times as files spell them, which is more ways than the API takes."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from app.errors import InvalidArgument
from app.text.dates import MONTH, MONTHS
from app.text.times import parse_time
from app.transfer.schemas import DateOrder, ImportOptions

_YEAR = r"(?P<year>\d{4}|\d\d)(?![\d:])"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\.?"
_NUMERIC = re.compile(rf"(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?{_YEAR}")
_NAMED = [
    re.compile(rf"\b{_DAY}[ -](?:of )?{MONTH},?[ -]{_YEAR}"),
    re.compile(rf"\b{MONTH}[ -]{_DAY},?[ -]{_YEAR}"),
    re.compile(r"(?P<year>\d{4}) ?[-/.年] ?(?P<month>\d\d?) ?[-/.月] ?(?P<day>\d\d?) ?[日号]?"),
]
_CLOCK = re.compile(
    r"(?P<early>上午|早上|清晨|凌晨|半夜|下午|傍晚|晚上|中午)? ?(?P<hour>\d\d?)"
    r"(?:[:时点.](?P<minute>\d\d)分?(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?)秒?)?)?"
    r" ?(?:(?P<late>[ap])\.? ?m\b\.?)? ?(?:utc|gmt|z)? ?(?P<offset>[-+]\d\d?(?::?\d\d)?)?"
)
_FILLER = re.compile(
    r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|\bat\b|\bon\b|(?:星期|周)[一二三四五六日天]|,(?!\d)|^t(?=\d)|^\. "
)
_ZONE_NAME = re.compile(r"(?<=[-+]\d{4}) \(.{0,100}\)")  # It only repeats the offset.
_UTC = re.compile(r"utc|gmt|z$")
# Spreadsheets count days from here. These bounds are the years 1982 and 2064.
_SERIAL_START, _MIN_SERIAL, _MAX_SERIAL = datetime(1899, 12, 30), 30_000, 60_000  # noqa: DTZ001
_SERIAL = re.compile(r"\d{5}([.,]\d+)?")
_EPOCH_NUMBER = re.compile(r"1\d{9}(\d{3}){0,3}(\.\d+)?")
_WHOLE_TIME = re.compile(r"[-\d/. ,年月日t]{8,16}\d:\d\d[-+:.\d apmzutc]*")
_ROUNDED = re.compile(r"\d[.,]\d+e\+?\d+")


class FileTimes:
    """Parses the times of one file, and remembers in which order it writes day, month and year."""

    def __init__(
        self,
        order: DateOrder | None,
        zone: tzinfo | None,
        all_times: Callable[[], Iterable[Any]],
        is_chronological: bool = False,
    ) -> None:
        """`all_times` reads the file again, to see whether another date settles the order of day and month."""
        self._order = order
        self._zone = zone
        self._all_times = all_times
        self._is_chronological = is_chronological

    @classmethod
    def of(cls, options: ImportOptions, all_times: Callable[[], Iterable[Any]], is_chronological: bool) -> "FileTimes":
        return cls(
            options.date_order, ZoneInfo(options.timezone) if options.timezone else None, all_times, is_chronological
        )

    def read(self, value: Any, where: str) -> datetime:
        """Parses a time. `where` names its place in the file, for the error.

        Raises ValueError for a bad time, and InvalidArgument if the whole file is ambiguous. A time in UTC says nothing
        of the speaker's clock, so it is converted to the zone that the caller gave, if any.
        """
        moment = self._read(value, where)
        with suppress(OverflowError):
            return moment.astimezone(self._zone) if self._zone and not moment.utcoffset() else moment
        return moment

    def _read(self, value: Any, where: str) -> datetime:
        text = _normalised(value)
        if _SERIAL.fullmatch(text) and _MIN_SERIAL < (days := float(text.replace(",", "."))) < _MAX_SERIAL:
            return parse_time(_SERIAL_START + timedelta(seconds=round(86_400 * days)), self._zone)
        if isinstance(value, str) and _ROUNDED.fullmatch(text):
            raise ValueError("was rounded by a spreadsheet. Save that column as text.")
        try:
            return parse_time(value, self._zone)
        except ValueError:
            if not (isinstance(value, str) and (spelt := self._as_iso(text, where))):
                raise
        return parse_time(spelt, self._zone)

    def _as_iso(self, text: str, where: str) -> str | None:
        """Respells a date and its time of day as ISO 8601, or returns None if the text is not understood."""
        if match := next(filter(None, (form.search(text) for form in _NAMED)), None):
            name = match["month"][:3]
            month = 1 + MONTHS.index(name) if name in MONTHS else int(name)
            year, day = match["year"], int(match["day"])
        elif match := _NUMERIC.match(text):
            parts = dict(zip(self._order_of(match, where), match.groups(), strict=True))
            year, month, day = parts["y"], int(parts["m"]), int(parts["d"])
        else:
            return None
        clock = _as_clock(_FILLER.sub(" ", text[: match.start()] + text[match.end() :]).strip())
        return None if clock is None else f"{_full_year(year):04}-{month:02}-{day:02}{clock}"

    def _order_of(self, date: re.Match[str], where: str) -> DateOrder:
        """Returns the order of a numeric date's parts. If the date alone does not settle it, the whole file must."""
        if self._order:
            return self._order
        candidates = _possible_orders(date)
        if len({_year_month_day(date, order) for order in candidates}) <= 1:
            return candidates[0] if candidates else "dmy"  # They agree, or the date is impossible in any order.
        possible = self._orders_that_fit(candidates)
        if len(possible) != 1:
            raise InvalidArgument(
                f"{where}: the date {date[0]} is ambiguous, since its day and month could stand in more than one "
                f"order. Say which with --date-order {' or '.join(candidates)} (date_order over HTTP)."
            )
        self._order = possible.pop()
        return self._order

    def _orders_that_fit(self, orders: list[DateOrder]) -> set[DateOrder]:
        """Returns the orders in which all of the file's dates exist.

        For a chronological file, only those are kept in which the dates step back the fewest times.
        """
        possible, steps_back = set(orders), dict.fromkeys(orders, 0)
        dates = filter(None, (_NUMERIC.match(_normalised(time)) for time in self._all_times()))
        previous = None
        for date in dates:
            if previous and previous[0] == date[0]:
                continue
            possible &= set(_possible_orders(date) or possible)
            for order in possible:
                steps_back[order] += bool(previous and _year_month_day(date, order) < _year_month_day(previous, order))
            previous = date
        if not (self._is_chronological and possible):
            return possible
        fewest = min(steps_back[order] for order in possible)
        possible = {order for order in possible if steps_back[order] == fewest}
        # Phones seldom put a two-digit year first, so that order counts only if no other fits.
        return (possible - {"ymd"}) or possible


def _full_year(year: str) -> int:
    if len(year) == 4:
        return int(year)
    return int(year) + (1900 if int(year) >= 70 else 2000)


def _possible_orders(date: re.Match[str]) -> list[DateOrder]:
    orders: list[DateOrder] = ["dmy", "mdy", "ymd"]
    interpretations = ((order, dict(zip(order, map(int, date.groups()), strict=True))) for order in orders)
    return [order for order, parts in interpretations if 1 <= parts["m"] <= 12 and 1 <= parts["d"] <= 31]


def _year_month_day(date: re.Match[str], order: DateOrder) -> tuple[int, ...]:
    parts = dict(zip(order, map(int, date.groups()), strict=True))
    return parts["y"], parts["m"], parts["d"]


def on_local_clock(epoch: Any, local: Any) -> Any:
    """Returns the time with the speaker's UTC offset, for a file that has it both as an epoch and as local time.

    The offset is their difference, and says what day it was for the speaker. If the epoch cannot be parsed, the local
    time is returned as the file has it.
    """
    with suppress(ValueError, OverflowError):
        moment = parse_time(epoch)
        with suppress(ValueError):
            quarters = round((parse_time(local) - moment) / timedelta(minutes=15))
            return moment.astimezone(timezone(quarters * timedelta(minutes=15)))
        return moment
    return local or epoch


def looks_like_a_time(value: Any, has_time_name: bool = False) -> bool:
    """Whether a value seems to be a time. A number or a bare date counts only if its field's name suggests a time."""
    if isinstance(value, bool) or not isinstance(value, str | int | float) or len(text := str(value)) > 60:
        return False
    text = _normalised(text)
    has_date = any(form.search(text) for form in _NAMED) or _NUMERIC.match(text)
    if has_time_name:
        return bool(has_date or _EPOCH_NUMBER.fullmatch(text))
    return bool(has_date and _WHOLE_TIME.fullmatch(text))


def _normalised(value: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(value)[:100]).lower().split())


def _as_clock(text: str) -> str | None:
    """Respells a time of day as ISO 8601, such as "T20:05:00+08". Returns None if it is unclear."""
    if not text:
        return ""
    text = " ".join(_ZONE_NAME.sub("", text).replace("(", " ").replace(")", "").split())
    # "12 at night" can mean the start of the date or its end.
    if not (match := _CLOCK.fullmatch(text)) or (match["early"], match["hour"]) == ("晚上", "12"):
        return None
    hour, half = int(match["hour"]), match["late"] or match["early"]
    if half and hour <= 12:
        is_after_noon = half in ("p", "下午", "傍晚", "晚上") or (half == "中午" and hour != 11)
        hour = hour % 12 + (12 if is_after_noon else 0)
    offset = match["offset"] or ("Z" if _UTC.search(text) else "")
    if len(offset.replace(":", "")) in (2, 4):  # Its hour has one digit, as in +8 or +5:30.
        offset = f"{offset[0]}0{offset[1:]}"
    return f"T{hour:02}:{match['minute'] or '00'}:{(match['second'] or '00').replace(',', '.')}{offset}"
