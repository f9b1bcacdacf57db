"""Erasure, the only way that a row leaves the record. All derived rows go with it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from app.db.address import Connection
from app.db.pool import BULK_SECONDS, Database, among
from app.jobs.queue import Queue
from app.log.schemas import Erased


@dataclass(frozen=True)
class Erasure:
    user_id: str
    seqs: list[int]
    conversation_id: str | None  # Set when a whole conversation goes.


# Removes what no foreign key can reach. It runs in the erasure's transaction, while the messages are still there.
Forget = Callable[[Connection, Erasure], Awaitable[None]]


class Eraser:
    """Erasing what is not there succeeds with counts of 0, so a retry is safe."""

    def __init__(self, db: Database, queue: Queue, dependents: Sequence[Forget]) -> None:
        self._db = db
        self._queue = queue
        self._dependents = dependents

    async def user(self, user_id: str) -> Erased:
        async with self._db.transaction() as connection:
            messages = await _lock_user(connection, user_id)
            if messages is None:
                return Erased(user_id=user_id, messages=0, vectors=0)
            # In bulk first: the cascade would look these up once for each message.
            vectors = await _delete(connection, "vectors WHERE user_id = $1", user_id)
            await _delete(connection, "sentences WHERE user_id = $1", user_id)
            await _delete(connection, "terms WHERE user_id = $1", user_id)
            await _delete(connection, "users WHERE user_id = $1", user_id)
            await self._queue.forget_user(connection, user_id)
        return Erased(user_id=user_id, messages=messages, vectors=vectors)

    async def conversation(self, user_id: str, conversation_id: str) -> Erased:
        return await self._erase(user_id, "conversation_id", conversation_id)

    async def message(self, user_id: str, message_id: str) -> Erased:
        return await self._erase(user_id, "message_id", message_id)

    async def _erase(self, user_id: str, column: str, value: str) -> Erased:
        async with self._db.transaction() as connection:
            if await _lock_user(connection, user_id) is None:
                return Erased(user_id=user_id, messages=0, vectors=0)
            select = f"SELECT seq FROM quoth.messages WHERE user_id = $1 AND {column} = $2"
            seqs = [row["seq"] for row in await connection.fetch(select, user_id, value)]
            for forget in self._dependents:
                await forget(connection, Erasure(user_id, seqs, value if column == "conversation_id" else None))
            await connection.execute(_UNCOUNT, user_id, seqs)
            vectors = await _delete(connection, f"vectors WHERE {_CHOSEN}", user_id, seqs)
            await _delete(connection, f"messages WHERE {_CHOSEN}", user_id, seqs)
        return Erased(user_id=user_id, messages=len(seqs), vectors=vectors)


async def _lock_user(connection: Connection, user_id: str) -> int | None:
    """Wait for appends, and for jobs that are storing results. Returns the number of messages."""
    messages: int | None = await connection.fetchval(
        "SELECT message_count FROM quoth.users WHERE user_id = $1 FOR UPDATE", user_id
    )
    return messages


async def _delete(connection: Connection, rows: str, *args: object) -> int:
    command_tag = await connection.execute(f"DELETE FROM quoth.{rows}", *args, timeout=BULK_SECONDS)
    return int(command_tag.rpartition(" ")[2])


_CHOSEN = f"user_id = $1 AND seq = {among('$2')}"
_UNCOUNT = f"""
UPDATE quoth.users SET message_count = message_count - cardinality($2::bigint[]),
    chunk_count = chunk_count - gone.chunks, token_count = token_count - gone.tokens
FROM (SELECT count(*) AS chunks, coalesce(sum(length), 0) AS tokens FROM quoth.terms WHERE {_CHOSEN}) gone
WHERE user_id = $1
"""
