"""The search terms of messages: stored with each append, and rebuilt from the record on demand."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from app.db.address import Connection
from app.db.pool import Database, among
from app.log.message import Message, read_in_order
from app.log.users import lock_known_user, user_state
from app.text import analysis
from app.text.traits import Traits, traits_of
from app.text.tsvector import TermChunk, term_chunks

# A migration requests it for every user when the analyser has changed.
REINDEX_JOB = "reindex_terms"


class Indexed(NamedTuple):
    shared: tuple[int, datetime, str, str | None]  # Its seq, ts, role and conversation.
    chunks: Sequence[TermChunk]
    traits: Traits


async def insert_terms(connection: Connection, user_id: str, indexed: Sequence[Indexed], new_messages: int) -> None:
    rows = [
        (*each.shared, *chunk, *(Traits() if chunk.start else each.traits)) for each in indexed for chunk in each.chunks
    ]
    if rows:
        await connection.execute(_INSERT_TERMS, user_id, *zip(*rows, strict=True))
    tokens = sum(chunk.length for each in indexed for chunk in each.chunks)
    await connection.execute(_COUNT, user_id, new_messages, len(rows), tokens)


async def rebuild_terms(db: Database, user_id: str) -> int:
    """A page at a time, so that search and writes go on meanwhile. Returns the number of messages."""
    user, done = await user_state(db, user_id), 0
    async for page in read_in_order(db, user_id, user.last_seq):
        indexed = await asyncio.to_thread(_index, page)
        async with db.transaction() as connection:
            if await lock_known_user(connection, user_id) != user.epoch:
                return done
            chosen = (user_id, [message.seq for message in page])
            left = {
                row[0] for row in await connection.fetch(f"SELECT seq FROM quoth.messages WHERE {_CHOSEN}", *chosen)
            }
            await connection.execute(f"DELETE FROM quoth.terms WHERE {_CHOSEN}", *chosen)
            await insert_terms(
                connection, user_id, [each for each in indexed if each.shared[0] in left], new_messages=0
            )
        done += len(left)
    async with db.transaction() as connection:
        await lock_known_user(connection, user_id)
        await connection.execute(_RECOUNT, user_id)
    return done


def _index(messages: list[Message]) -> list[Indexed]:
    return [
        Indexed(
            (each.seq, each.ts, each.role, each.conversation_id),
            list(term_chunks(each.content)),
            traits_of(each.content, each.local_time.date()),
        )
        for each in messages
    ]


_CHOSEN = f"user_id = $1 AND seq = {among('$2')}"
_RECOUNT = """
UPDATE quoth.users SET chunk_count = counted.chunks, token_count = counted.tokens
FROM (SELECT count(*) AS chunks, coalesce(sum(length), 0) AS tokens FROM quoth.terms WHERE user_id = $1) counted
WHERE user_id = $1
"""
_INSERT_TERMS = f"""
INSERT INTO quoth.terms (
    user_id, analyser, seq, ts, role, conversation_id, span_start, span_end, length, terms,
    traits, refers_first, refers_last
)
SELECT $1, {analysis.VERSION}, * FROM unnest(
    $2::bigint[], $3::timestamptz[], $4::text[], $5::text[], $6::int[], $7::int[], $8::smallint[],
    $9::text[]::tsvector[], $10::smallint[], $11::int[], $12::int[]
)
"""
_COUNT = """
UPDATE quoth.users SET last_seq = last_seq + $2, message_count = message_count + $2,
    chunk_count = chunk_count + $3, token_count = token_count + $4
WHERE user_id = $1
"""
