"""A user's row: the counters, and the lock that keeps background work and erasure apart."""

from dataclasses import dataclass
from uuid import UUID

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


async def hold_user(connection: Connection, user_id: str) -> UUID | None:
    """Keep erasure out until the transaction ends, though not appends. Returns the user's epoch."""
    epoch: UUID | None = await connection.fetchval(
        "SELECT epoch FROM quoth.users WHERE user_id = $1 FOR KEY SHARE", user_id
    )
    return epoch
