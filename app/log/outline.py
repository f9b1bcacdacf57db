"""When a user's history took place, in a few lines."""

from datetime import datetime
from typing import NamedTuple

from app.db.pool import Fetcher, Params
from app.log.visibility import Visibility

_MOST_PARTS = 16
# For each unit, the SQL that groups messages into parts, and the format of a part's date.
# Messages that have no conversation are grouped by day.
_UNITS = {
    "conversation": ("coalesce(conversation_id, {local}::date::text)", "YYYY-MM-DD"),
    "month": ("date_trunc('month', {local})", "YYYY-MM"),
    "year": ("date_trunc('year', {local})", "YYYY"),
}


class Outline(NamedTuple):
    unit: str
    parts: list[tuple[str, int]]  # The date of each, and its number of messages.


async def read_outline(db: Fetcher, visible: Visibility, now: datetime) -> Outline:
    """The history in parts, by the smallest unit that gives few enough. Dates are in the time zone of `now`."""
    for unit, (group_by, date_format) in _UNITS.items():
        params = Params()
        local = f"(ts AT TIME ZONE 'UTC' + {params(now.utcoffset())}::interval)"
        rows = await db.fetch(
            f"""SELECT to_char(min({local}), '{date_format}') AS label, count(*) AS messages FROM quoth.messages m
            WHERE {visible.on_messages(params)} GROUP BY {group_by.format(local=local)}
            ORDER BY min(ts) DESC LIMIT {_MOST_PARTS + 1}""",
            *params,
        )
        if len(rows) <= _MOST_PARTS or unit == "year":
            break
    return Outline(unit, [(row["label"], row["messages"]) for row in reversed(rows)])
