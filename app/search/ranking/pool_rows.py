"""Reads what ranking needs to know of the candidates. It reads no message's text.

One statement returns it all, as one row with an array for each column. Rows of their own would take Python longer to
unpack than PostgreSQL takes to find them. An array is NULL where it would be empty.
"""

from dataclasses import dataclass
from typing import NamedTuple

from asyncpg import Record
from pgvector import HalfVector

from app.db.pool import Database, Params, among
from app.log.visibility import Visibility
from app.models.embedder import Vector
from app.models.embedding import VectorSpace
from app.search import bm25
from app.search.sentences import SENTENCES_TABLE
from app.text.tsvector import any_of

# So many neighbours are read on each side of a centre, and more for the best few centres:
# a subject often runs on for a dozen messages.
_RADIUS, _WIDE_RADIUS, _WIDE_CENTRES = 2, 8, 6
_SAMPLE = 200


@dataclass(frozen=True)
class Probe:
    """What the candidates are measured against."""

    weights: dict[str, float]
    stats: bm25.Statistics
    vector: Vector | None
    tuned_vector: Vector | None
    space: VectorSpace | None


class Run(NamedTuple):
    """A centre and its neighbours: visible messages that follow one another in a conversation."""

    seqs: list[int]
    opens_conversation: bool


async def read_runs(db: Database, visible: Visibility, centres: list[int]) -> list[Run]:
    """The run around each of the seqs in `centres`, which come best first."""
    params = Params()
    where = visible.on_messages(params)
    wide = params(centres[:_WIDE_CENTRES])
    radius = f"CASE WHEN centre.seq = ANY({wide}::bigint[]) THEN {_WIDE_RADIUS} ELSE {_RADIUS} END"

    def neighbours(comparison: str, order: str) -> str:
        # There are two subqueries because one with `IS NOT DISTINCT FROM` could not use the index.
        in_same, in_none = (
            f"""ARRAY(SELECT seq FROM quoth.messages m
                WHERE {where} AND conversation_id {test} AND (ts, seq) {comparison} (centre.ts, centre.seq)
                ORDER BY conversation_id {order}, ts {order}, seq {order} LIMIT {radius})"""
            for test in ("= centre.conversation_id", "IS NULL")
        )
        return f"CASE WHEN centre.conversation_id IS NULL THEN {in_none} ELSE {in_same} END"

    rows = await db.fetch(
        f"""SELECT {neighbours("<", "DESC")} AS earlier, seq, {neighbours(">", "ASC")} AS later, {radius} AS radius
        FROM quoth.messages centre WHERE user_id = {params(visible.user_id)} AND seq = {among(params(centres))}""",
        *params,
    )
    return [
        Run(
            seqs=[*reversed(row["earlier"]), row["seq"], *row["later"]],
            opens_conversation=len(row["earlier"]) < row["radius"],
        )
        for row in rows
    ]


async def read_columns(db: Database, visible: Visibility, seqs: list[int], probe: Probe) -> Record:
    params = Params()
    chosen = f"user_id = {params(visible.user_id)} AND seq = {among(params(seqs))}"
    parts = [_messages(chosen), _terms(params, chosen, list(probe.weights))]
    if probe.space and probe.vector is not None:
        parts += _vectors(params, chosen, visible, probe.space.fingerprint, probe.vector)
    if probe.space and probe.tuned_vector is not None:
        parts.append(_sentences(params, chosen, probe.space.tuned_fingerprint, probe.tuned_vector))
    sources = ", ".join(f"({part}) part{number}" for number, part in enumerate(parts))
    [columns] = await db.fetch(f"SELECT * FROM {sources}", *params)
    return columns


def _messages(chosen: str) -> str:
    # The empty suffix keeps the planner from the conversations' index, through which it would read all of the user's.
    return f"""
    SELECT array_agg(seq) AS seqs, array_agg(conversation_id) AS conversations,
        array_agg(date_part('epoch', ts)) AS seconds, array_agg(role) AS roles, array_agg(name) AS names
    FROM (
        SELECT seq, conversation_id, ts, role, name FROM quoth.messages WHERE {chosen}
        ORDER BY conversation_id || '', ts, seq
    ) message"""


def _terms(params: Params, chosen: str, terms: list[str]) -> str:
    """SQL for the chunks that match, and for each message's first chunk, which has its traits.

    An occurrence is one of the terms in one of those chunks.
    """
    wanted = f"{params(terms)}::text[]"
    return f"""
    WITH chunk AS MATERIALIZED (
        SELECT row_number() OVER () - 1 AS place, seq, span_start, span_end, length, traits, refers_first, refers_last,
            CASE WHEN matches THEN ts_filter(setweight(terms, 'A', {wanted}), '{{a}}') END AS held
        FROM (
            SELECT *, terms @@ {params(any_of(terms) or None)}::text::tsquery AS matches
            FROM quoth.terms WHERE {chosen} OFFSET 0
        ) tested WHERE span_start = 0 OR matches
    )
    SELECT * FROM (
        SELECT array_agg(seq) AS chunk_seqs, array_agg(span_start) AS chunk_starts, array_agg(span_end) AS chunk_ends,
            array_agg(length) AS chunk_lengths, array_agg(traits) AS chunk_traits,
            array_agg(refers_first) AS chunk_first_days, array_agg(refers_last) AS chunk_last_days
        FROM chunk
    ) chunks, (
        SELECT array_agg(place) AS occurrence_chunks, array_agg(cardinality(positions)) AS occurrence_counts,
            array_agg(array_position({wanted}, lexeme) - 1) AS occurrence_terms
        FROM chunk, unnest(held) WHERE held IS NOT NULL
    ) occurrences"""


def _vectors(params: Params, chosen: str, visible: Visibility, model: str, vector: Vector) -> list[str]:
    """SQL for the candidates' chunks, and for a sample of the newest, which tells what cosine is usual."""
    cosine, of_model = _cosine(params, vector), f"model = {params(model)}"
    candidates = f"""
    SELECT array_agg(seq) AS vector_seqs, array_agg(span_start) AS vector_starts, array_agg(span_end) AS vector_ends,
        array_agg({cosine}) AS vector_cosines
    FROM quoth.vectors WHERE {chosen} AND {of_model}"""
    sample = f"""
    SELECT count(*) AS sampled, coalesce(avg(cosine), 0) AS usual, coalesce(stddev_pop(cosine), 0) AS spread
    FROM (
        SELECT {cosine} AS cosine FROM quoth.vectors v WHERE {visible.on_passages(params, "v")} AND {of_model}
        ORDER BY seq DESC LIMIT {_SAMPLE}
    ) sample"""
    return [candidates, sample]


def _sentences(params: Params, chosen: str, model: str | None, vector: Vector) -> str:
    return f"""
    SELECT array_agg(seq) AS sentence_seqs, array_agg(span_start) AS sentence_starts,
        array_agg(span_end) AS sentence_ends, array_agg({_cosine(params, vector)}) AS sentence_cosines,
        string_agg(kinds, '') AS sentence_kinds
    FROM {SENTENCES_TABLE} WHERE {chosen} AND model = {params(model)}"""


def _cosine(params: Params, vector: Vector) -> str:
    return f"-(embedding <#> {params(HalfVector(vector))}::halfvec)"
