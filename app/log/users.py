"""A user's row: the counters, and the lock that keeps background work and erasure apart."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import UUID, uuid4

from app.db.address import Connection
from app.db.pool import Database


@dataclass(frozen=True)
class UserState:
    epoch: UUID | None = None
    last_seq: int = 0
    messages: int = 0
    chunks: int = 0
    tokens: int = 0


async def user_state(db: Database, user_id: str) -> UserState:
    """An unknown user has an empty history."""
    row = await db.fetchrow(
        "SELECT epoch, last_seq, message_count, chunk_count, token_count FROM quoth.users WHERE user_id = $1",
        user_id,
    )
    return UserState(*row) if row else UserState()


async def lock_user(connection: Connection, user_id: str) -> int:
    """One user's writers queue here until commit, so `seq` follows commit order and has no holes. Returns the last."""
    last_seq: int = await connection.fetchval(
        """INSERT INTO quoth.users AS u (user_id, epoch) VALUES ($1, $2)
        ON CONFLICT (user_id) DO UPDATE SET last_seq = u.last_seq RETURNING last_seq""",
        user_id,
        uuid4(),
    )
    return last_seq


async def lock_known_user(connection: Connection, user_id: str) -> UUID | None:
    """The same lock, for work that must not bring an erased user back. Returns the epoch."""
    epoch: UUID | None = await connection.fetchval(
        "SELECT epoch FROM quoth.users WHERE user_id = $1 FOR NO KEY UPDATE", user_id
    )
    return epoch


def next_moment(previous: datetime | None) -> datetime:
    """The time of a new revision. It follows the one before, even if the servers' clocks differ."""
    now = datetime.now(UTC)
    return max(now, previous + timedelta(microseconds=1)) if previous else now


async def hold_user(connection: Connection, user_id: str) -> UUID | None:
    """Keep erasure out until the transaction ends, though not appends. Returns the user's epoch."""
    epoch: UUID | None = await connection.fetchval(
        "SELECT epoch FROM quoth.users WHERE user_id = $1 FOR KEY SHARE", user_id
    )
    return epoch
