"""When a user's history took place, in a few lines."""

from datetime import datetime
from typing import NamedTuple

from app.db.pool import Fetcher, Params
from app.log.visibility import Visibility

_MOST_PARTS = 16
# Each unit with what its messages share, and how its first time is written. A day stands in for a missing conversation.
_UNITS = {
    "conversation": ("coalesce(conversation_id, {local}::date::text)", "YYYY-MM-DD"),
    "month": ("date_trunc('month', {local})", "YYYY-MM"),
    "year": ("date_trunc('year', {local})", "YYYY"),
}


class Outline(NamedTuple):
    unit: str
    parts: list[tuple[str, int]]  # The date of each, and its number of messages.


async def read_outline(db: Fetcher, visible: Visibility, now: datetime) -> Outline:
    """By the smallest unit that gives few parts. Dates are on the clock of `now`."""
    for unit, (key, form) in _UNITS.items():
        params = Params()
        local = f"(ts AT TIME ZONE 'UTC' + {params(now.utcoffset())}::interval)"
        rows = await db.fetch(
            f"""SELECT to_char(min({local}), '{form}'), count(*) FROM quoth.messages m
            WHERE {visible.on_messages(params)} GROUP BY {key.format(local=local)}
            ORDER BY min(ts) DESC LIMIT {_MOST_PARTS + 1}""",
            *params,
        )
        if len(rows) <= _MOST_PARTS or unit == "year":
            break
    return Outline(unit, [(label, count) for label, count in reversed(rows)])
