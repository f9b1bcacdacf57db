"""Timestamps as callers write them."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta, tzinfo
from email.utils import parsedate_to_datetime

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# As seconds this is the year 5138, and as milliseconds 1973, so larger numbers are milliseconds.
_FIRST_MILLISECONDS = 10**11
_NUMBER = re.compile(r"-?\d{9,}(\.\d+)?")
_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d")
_COMPACT_TIME = re.compile(r"(?P<date>(?:19|20)\d\d[01]\d[0-3]\d)(?P<time>[0-2]\d[0-5]\d(?:[0-5]\d)?)")
_YEAR_LAST = re.compile(r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年](\d{1,2})[-/.月](\d{1,2})日?(?:[Tt ]*(\d{1,2})(:.*))?")
# A `+` that was not percent-encoded arrives from a query string as a space.
_LOST_PLUS = re.compile(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$")
_UTC_NAME = re.compile(r" ?(utc|gmt|z)$", re.IGNORECASE)
_HTTP_DATE = re.compile(r"[A-Z][a-z]{2}, \d{1,2} [A-Z][a-z]{2} \d{4} [\d:]{5,8} (GMT|UTC|[-+]\d{4})")
_HINT = "write it as 2026-03-02T08:00:00Z, 2026-03-02, or epoch seconds or milliseconds"


def parse_time(value: object, zone: tzinfo | None = None) -> datetime:
    """Read a time and keep its offset. One without a zone is in `zone`, or else UTC. Raises ValueError."""
    try:
        moment = _read(value)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=zone or UTC)
        moment.astimezone(UTC)  # Only to see whether it overflows.
    except OverflowError:
        raise ValueError("lies outside the years 1 to 9999 in UTC") from None
    return moment


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _read(value: object) -> datetime:
    if isinstance(value, datetime):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _from_epoch(value)
    if not isinstance(value, str):
        raise ValueError(f"is not a time: {_HINT}")
    text = unicodedata.normalize("NFKC", value).strip()
    if _NUMBER.fullmatch(text):
        return _from_epoch(float(text))
    if _YEAR_LAST.match(text):
        raise ValueError(f"is ambiguous, since day and month could be either way round: {_HINT}")
    try:
        if _HTTP_DATE.fullmatch(text):
            return parsedate_to_datetime(text)
        return datetime.fromisoformat(_as_iso(text))
    except ValueError:
        raise ValueError(f"is not a valid time: {_HINT}") from None


def _from_epoch(number: float) -> datetime:
    if _COMPACT_DATE.fullmatch(str(number)):
        raise ValueError(f"is ambiguous, since it could be a date or seconds in 1970: {_HINT}")
    # A number such as 202603020800 is a date and a time. As milliseconds it would lie in the 1970s or the 2600s.
    if match := _COMPACT_TIME.fullmatch(f"{number:.0f}"):
        return datetime.fromisoformat(f"{match['date']}T{match['time']}")
    if abs(number) >= _FIRST_MILLISECONDS:
        return _EPOCH + timedelta(milliseconds=number)
    return _EPOCH + timedelta(seconds=number)


def _as_iso(text: str) -> str:
    text = _UTC_NAME.sub("Z", _LOST_PLUS.sub(r"\1+\2", text))
    match = _YEAR_FIRST.fullmatch(text)
    if not match:
        return text
    year, month, day, hour, rest = match.groups()
    clock = f"T{hour:0>2}{rest.replace(' ', '')}" if hour else ""
    return f"{year}-{month:0>2}-{day:0>2}{clock}"
