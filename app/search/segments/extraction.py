"""Makes a segment from the rows of a run of messages.

The statements return columns of fixed-width numbers as single strings of bytes, which NumPy reads without a loop.
"""

from collections.abc import Sequence

import numpy as np
from asyncpg import Record

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.models.embedding import VectorSpace
from app.offload import LONG, in_thread
from app.search.segments.segment import TERM_KEY, Array, Messages, Postings, Segment, Signs
from app.search.sentences import SENTENCES_TABLE

_MESSAGES_AT_ONCE = 256  # Their vectors are about a megabyte, which the event loop has to receive.


async def extract(
    connection: Connection, user_id: AuthorisedId, rows: Sequence[Record], space: VectorSpace | None
) -> Segment:
    """Make the segment of the messages in `rows`, which has the `seq`, `microseconds` and `role` of each, by seq."""
    seqs = np.array([row["seq"] for row in rows], np.int64)
    microseconds = np.array([row["microseconds"] for row in rows], np.int64)
    messages = Messages(seqs, microseconds, np.array([row["role"] for row in rows], np.bytes_))
    dimensions = space.dimensions if space else 1
    plain = space.fingerprint if space else None
    tuned = space.tuned_fingerprint if space else None
    return Segment(
        messages,
        await _postings(connection, user_id, seqs),
        plain=await _signs(connection, user_id, seqs, "quoth.vectors", plain, dimensions),
        tuned=await _signs(connection, user_id, seqs, SENTENCES_TABLE, tuned, dimensions),
    )


async def _postings(connection: Connection, user_id: AuthorisedId, seqs: Array) -> Postings:
    [row] = await connection.fetch(_POSTINGS, user_id, *_bounds(seqs))
    chunks = np.frombuffer(row["chunks"] or b"", [("seq", ">i8"), ("length", ">i2")])
    terms = np.frombuffer(row["terms"] or b"", [("key", ">u8"), ("chunks", ">i4")])
    postings = np.frombuffer(row["postings"] or b"", [("chunk", ">i4"), ("count", ">i2")])
    return Postings(
        chunk_owners=_narrowed(seqs.searchsorted(chunks["seq"])),
        chunk_lengths=_narrowed(chunks["length"]),
        term_keys=terms["key"].astype(np.uint64),
        term_ends=_narrowed(terms["chunks"].cumsum()),
        chunks=_narrowed(postings["chunk"]),
        counts=_narrowed(postings["count"]),
    )


async def _signs(
    connection: Connection, user_id: AuthorisedId, seqs: Array, table: str, model: str | None, dimensions: int
) -> Signs:
    """The signs of this model's vectors in `table`. Without a model they are empty."""
    sql = f"""SELECT string_agg(int8send(seq) || halfvec_send(embedding), '') FROM {table}
        WHERE user_id = $1 AND seq BETWEEN $2 AND $3 AND model = $4"""
    packed = bytearray()
    if model:
        for start in range(0, len(seqs), _MESSAGES_AT_ONCE):
            first_seq, last_seq = _bounds(seqs[start : start + _MESSAGES_AT_ONCE])
            packed += await connection.fetchval(sql, user_id, first_seq, last_seq, model) or b""
    rows = np.frombuffer(packed, [("seq", ">i8"), ("header", ">i4"), ("vector", ">f2", (dimensions,))])
    return await in_thread(LONG, lambda: Signs.of(_narrowed(seqs.searchsorted(rows["seq"])), rows["vector"]))


def _bounds(seqs: Array) -> tuple[int, int]:
    return (int(seqs[0]), int(seqs[-1])) if len(seqs) else (0, 0)


def _narrowed(numbers: Array) -> Array:
    """The numbers, in the smallest type that holds them all."""
    return numbers.astype(np.min_scalar_type(int(numbers.max(initial=0))))


_POSTINGS = f"""
WITH chunk AS MATERIALIZED (
    SELECT (row_number() OVER (ORDER BY seq, span_start))::int - 1 AS place, seq, length, terms
    FROM quoth.terms WHERE user_id = $1 AND seq BETWEEN $2 AND $3
), term AS MATERIALIZED (
    SELECT {TERM_KEY} AS key, count(*)::int AS chunks,
        string_agg(int4send(place) || int2send(cardinality(positions)::smallint), '') AS postings
    FROM chunk, unnest(terms) GROUP BY lexeme
)
SELECT (SELECT string_agg(int8send(seq) || int2send(length), '' ORDER BY place) FROM chunk) AS chunks,
    (SELECT string_agg(key || int4send(chunks), '' ORDER BY key) FROM term) AS terms,
    (SELECT string_agg(postings, '' ORDER BY key) FROM term) AS postings
"""
