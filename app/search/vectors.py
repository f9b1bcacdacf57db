"""Nearest vectors within one user. The scan is exact: a shared HNSW index would starve small users."""

from itertools import islice
from typing import NamedTuple

from asyncpg import Record
from pgvector import HalfVector

from app.db.pool import Database, Params, only_seqs
from app.log.visibility import Passages
from app.models.embedder import Vector
from app.text.chunking import Span


class SemanticMatch(NamedTuple):
    seq: int
    cosine: float
    span: Span


async def nearest(
    db: Database,
    visible: Passages,
    model: str,
    vector: Vector,
    limit: int,
    table: str | None = None,
    seqs: list[int] | None = None,
) -> list[SemanticMatch]:
    """Messages by their nearest chunk, out of all or out of `seqs`. `table` has the vectors, if not the plain ones."""
    # Asking again when long messages fill the list is cheaper than grouping every chunk each time.
    chunks = 2 * limit
    while True:
        rows = await _nearest_chunks(db, table or visible.vectors_table, visible, model, vector, chunks, seqs)
        best: dict[int, Record] = {}
        for row in rows:
            best.setdefault(row["seq"], row)
        if len(best) >= limit or len(rows) < chunks:
            return [_match(row) for row in islice(best.values(), limit)]
        chunks *= 8


def _match(row: Record) -> SemanticMatch:
    # The distance is the negated inner product. Half precision can take that of two unit vectors a little past 1.
    cosine = max(-1, min(1, -row["distance"]))
    return SemanticMatch(row["seq"], cosine, Span(row["span_start"], row["span_end"]))


async def _nearest_chunks(
    db: Database, table: str, visible: Passages, model: str, vector: Vector, limit: int, seqs: list[int] | None
) -> list[Record]:
    params = Params()
    return await db.fetch(
        f"""
        SELECT seq, embedding <#> {params(HalfVector(vector))}::halfvec AS distance, span_start, span_end
        FROM {table} v WHERE {visible.on_passages(params, "v")} AND model = {params(model)}
            AND {only_seqs(params, seqs)}
        ORDER BY distance, seq DESC, span_start LIMIT {params(limit)}
        """,
        *params,
    )
