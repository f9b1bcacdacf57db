"""The table of segments: which messages it covers, and dropping the segments that a change has outdated."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID, uuid4

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.pool import Fetcher
from app.models.embedding import VectorSpace

SEGMENT_JOB = "segments"
# A shorter history is searched as quickly without segments.
LONG_HISTORY = 2000
# The newest messages are left uncovered until there are this many.
MOST_UNCOVERED = 256


class SegmentEntry(NamedTuple):
    first_seq: int
    last_seq: int
    is_full: bool
    stamp: UUID


def model_of(space: VectorSpace | None) -> str:
    """Names the vectors that a segment holds. A segment of other vectors is passed over, and then replaced."""
    return (space.tuned_fingerprint or space.fingerprint) if space else ""


async def list_segments(db: Fetcher, user_id: AuthorisedId, model: str) -> list[SegmentEntry]:
    sql = """SELECT first_seq, last_seq, is_full, stamp FROM quoth.segments
        WHERE user_id = $1 AND model = $2 ORDER BY first_seq"""
    return [SegmentEntry(**row) for row in await db.fetch(sql, user_id, model)]


def uncovered(listed: Sequence[SegmentEntry], last_seq: int) -> list[range]:
    """The runs of seqs, up to `last_seq`, that lie in no segment."""
    starts = [1, *(segment.last_seq + 1 for segment in listed)]
    stops = [*(segment.first_seq for segment in listed), last_seq + 1]
    return [run for start, stop in zip(starts, stops, strict=True) if (run := range(start, min(stop, last_seq + 1)))]


async def replace_segments(
    connection: Connection, user_id: AuthorisedId, model: str, seqs: range, is_full: bool, arrays: bytes
) -> None:
    """Stores one segment, in place of any that overlap it."""
    await connection.execute(_DELETE_OVERLAPPING, user_id, seqs[0], seqs[-1])
    await connection.execute(_INSERT, user_id, seqs[0], seqs[-1], model, is_full, uuid4(), arrays)


async def drop_segments(connection: Connection, user_id: AuthorisedId, seqs: Sequence[int]) -> list[UUID]:
    """Drop the segments that cover these messages, and return their stamps.

    Call it in the transaction that changes the terms or vectors of the messages.
    """
    return [row["stamp"] for row in await connection.fetch(_DROP, user_id, seqs)] if seqs else []


_DELETE_OVERLAPPING = "DELETE FROM quoth.segments WHERE user_id = $1 AND first_seq <= $3 AND last_seq >= $2"
_INSERT = """
INSERT INTO quoth.segments (user_id, first_seq, last_seq, model, is_full, stamp, arrays)
VALUES ($1, $2, $3, $4, $5, $6, $7)
"""
_DROP = """
DELETE FROM quoth.segments
WHERE user_id = $1 AND EXISTS (SELECT FROM unnest($2::bigint[]) seq WHERE seq BETWEEN first_seq AND last_seq)
RETURNING stamp
"""
