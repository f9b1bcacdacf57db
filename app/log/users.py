"""A user's row: its counters, and the epoch that tells it from an erased user of the same id."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import UUID

from app.access.authorised import AuthorisedId
from app.db.pool import Fetcher


@dataclass(frozen=True)
class UserState:
    epoch: UUID | None = None
    last_seq: int = 0
    messages: int = 0
    chunks: int = 0
    tokens: int = 0


async def user_state(db: Fetcher, user_id: AuthorisedId) -> UserState:
    """The user's epoch and counters. An unknown user has no epoch, and an empty history."""
    sql = """SELECT epoch, last_seq, message_count AS messages, chunk_count AS chunks, token_count AS tokens
        FROM quoth.users WHERE user_id = $1"""
    rows = await db.fetch(sql, user_id)
    return UserState(**rows[0]) if rows else UserState()


def next_moment(previous: datetime | None) -> datetime:
    """The time of a new revision. It follows the one before, even if the servers' clocks differ."""
    now = datetime.now(UTC)
    return max(now, previous + timedelta(microseconds=1)) if previous else now
