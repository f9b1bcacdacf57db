"""Candidates that are chosen by when they were said."""

from datetime import datetime, timedelta

from app.db.pool import Database, Params
from app.log.visibility import Filter, TimeRange, Visibility
from app.search.ranking.question import Question

DATED_DEPTH = 15
TOLD_WITHIN_DAYS = 7  # People tell of a day for about this long afterwards.

_MOST_IN_PERIOD = 5000


def dated_scopes(visible: Visibility, question: Question, days_after: int = TOLD_WITHIN_DAYS) -> list[Visibility]:
    """For each period that the question asks about, the messages of that period and of `days_after` more days."""
    ranges = (question.instants(period, days_after) for period in question.periods)
    return [visible.narrowed(Filter(time_range=TimeRange(since=since, until=until))) for since, until in ranges]


async def by_time(db: Database, visible: Visibility, question: Question, depth: int) -> list[list[int]]:
    """The first messages of each period asked about, or the latest for a question with no topic and no date."""
    if question.is_open and question.periods:
        exact = dated_scopes(visible, question, days_after=0)
        return [await _from_each_day(db, scope, question.now, depth) for scope in exact]
    if question.is_open:
        return [await _in_order(db, visible, "DESC", depth)]
    return [await _in_order(db, scope, "ASC", DATED_DEPTH) for scope in dated_scopes(visible, question)]


async def _in_order(db: Database, visible: Visibility, order: str, depth: int) -> list[int]:
    params = Params()
    where = visible.on_messages(params)
    sql = f"SELECT seq FROM quoth.messages m WHERE {where} ORDER BY ts {order}, seq {order} LIMIT {depth}"
    return [row["seq"] for row in await db.fetch(sql, *params)]


async def _from_each_day(db: Database, visible: Visibility, now: datetime, depth: int) -> list[int]:
    """The seqs of every day's first message, then of its second, and so on, so that one busy day hides no other."""
    params = Params()
    day = f"floor((date_part('epoch', ts) + {params((now.utcoffset() or timedelta()).total_seconds())}) / 86400)"
    rows = await db.fetch(
        f"""
        SELECT seq FROM (
            SELECT seq, ts, role FROM quoth.messages m WHERE {visible.on_messages(params)}
            ORDER BY ts DESC, seq DESC LIMIT {_MOST_IN_PERIOD}
        ) period
        ORDER BY row_number() OVER (PARTITION BY {day} ORDER BY role <> 'user', ts, seq), ts DESC LIMIT {depth}
        """,
        *params,
    )
    return [row["seq"] for row in rows]
