"""Reads what ranking needs to know of the candidates. It reads no message's text."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from asyncpg import Record
from pgvector import HalfVector

from app.access.authorised import AuthorisedId
from app.db.pool import Database, Params, among
from app.log.visibility import Visibility
from app.models.embedder import Vector
from app.models.embedding import Space
from app.models.kinds import Kind
from app.models.tuning import LIKELY_COSINE
from app.search import bm25
from app.search.ranking.pool import Floats, Meanings, Pool, Sentences, Words
from app.search.sentences import KIND_LEVELS, SENTENCES_TABLE
from app.text.chunking import Span
from app.text.tsvector import any_of

# The best few centres are read further out: a subject often runs on for a dozen messages.
_RADIUS, _WIDE_RADIUS, _WIDE_CENTRES = 2, 8, 6
_SAMPLE = 200
# Until the tuned model has read this share of the candidates, as after an upgrade, it would misjudge the others.
_ENOUGH_READ = 0.7
_STATING = [Kind.SAID, Kind.UPDATE, Kind.OTHER]
# A short history says little about the usual cosine, so it is blended with this many imagined messages.
_PRIOR_MESSAGES, _PRIOR_USUAL, _PRIOR_SPREAD = 8, 0.12, 0.14


@dataclass(frozen=True)
class Probe:
    """What the candidates are measured against."""

    weights: dict[str, float]
    stats: bm25.Statistics
    vector: Vector | None
    tuned_vector: Vector | None
    space: Space | None


async def load_pool(db: Database, visible: Visibility, centres: list[int], others: list[int], probe: Probe) -> Pool:
    """The given messages, and the neighbours of the `centres`."""
    runs = await _runs(db, visible, centres)
    wanted = list({*others, *(seq for run, _ in runs for seq in run)})
    rows, chunks, cosines, sentences = await asyncio.gather(
        db.fetch(_MESSAGES, visible.user_id, wanted),
        db.fetch(_TERMS, visible.user_id, wanted, list(probe.weights), any_of(list(probe.weights)) or None),
        _cosines(db, visible, wanted, probe),
        _sentence_cosines(db, visible.user_id, wanted, probe),
    )
    seqs, conversations, seconds, roles, names = zip(*rows, strict=True) if rows else ([],) * 5
    place = {seq: at for at, seq in enumerate(seqs)}
    adjacent = {pair for run, _ in runs for pair in pairwise(run)}
    opening = {run[0] for run, opens in runs if opens}
    chunks = [chunk for chunk in chunks if chunk[0] in place]  # A message may be erased between two statements.
    facts = np.full((len(seqs), 4), [0, 0, np.nan, np.nan])
    if first := [chunk for chunk in chunks if chunk[1] == 0]:
        facts[[place[chunk[0]] for chunk in first]] = np.array([chunk[3:7] for chunk in first], dtype=float)
    meanings = _meanings(cosines, place, probe.space) if cosines and probe.space else None
    return Pool(
        seqs=list(seqs),
        conversations=np.array(conversations, dtype=object),
        seconds=np.array(seconds),
        names=list(names),
        roles=np.array(roles, dtype=object),
        follows=np.array([pair in adjacent for pair in pairwise([0, *seqs])], dtype=bool),
        opens=np.array([seq in opening for seq in seqs], dtype=bool),
        length=facts[:, 0],
        traits=facts[:, 1].astype(np.int64),
        refers=facts[:, 2:],
        words=_words(chunks, place, probe),
        meanings=meanings,
        sentences=_sentences(sentences, place) if meanings else None,
    )


async def _runs(db: Database, visible: Visibility, centres: list[int]) -> list[tuple[list[int], bool]]:
    """Each centre among its neighbours in its conversation, and whether that run opens the conversation."""
    params = Params()
    where = visible.on_messages(params)
    wide = params(centres[:_WIDE_CENTRES])
    radius = f"CASE WHEN centre.seq = ANY({wide}::bigint[]) THEN {_WIDE_RADIUS} ELSE {_RADIUS} END"

    def side(beyond: str, order: str) -> str:
        # `IS NOT DISTINCT FROM` could not use the index.
        same, none = (
            f"""ARRAY(SELECT seq FROM quoth.messages m
                WHERE {where} AND conversation_id {test} AND (ts, seq) {beyond} (centre.ts, centre.seq)
                ORDER BY conversation_id {order}, ts {order}, seq {order} LIMIT {radius})"""
            for test in ("= centre.conversation_id", "IS NULL")
        )
        return f"CASE WHEN centre.conversation_id IS NULL THEN {none} ELSE {same} END"

    rows = await db.fetch(
        f"""SELECT {side("<", "DESC")}, seq, {side(">", "ASC")}, {radius} FROM quoth.messages centre
        WHERE user_id = {params(visible.user_id)} AND seq = {among(params(centres))}""",
        *params,
    )
    return [([*reversed(before), seq, *after], len(before) < reach) for before, seq, after, reach in rows]


async def _cosines(db: Database, visible: Visibility, seqs: list[int], probe: Probe) -> list[Record]:
    """First a sample's (0, size, spread, mean), and then each chunk's (seq, start, end, cosine)."""
    if probe.vector is None or not probe.space:
        return []
    params = Params()
    cosine = f"-(embedding <#> {params(HalfVector(probe.vector))}::halfvec)"
    own = f"FROM quoth.vectors v WHERE {visible.on_passages(params, 'v')} AND model = {params(probe.space.fingerprint)}"
    return await db.fetch(
        f"""
        SELECT 0 AS seq, count(*)::float8 AS span_start, coalesce(stddev_pop(cosine), 0), coalesce(avg(cosine), 0)
        FROM (SELECT {cosine} AS cosine {own} ORDER BY seq DESC LIMIT {_SAMPLE}) sample
        UNION ALL SELECT seq, span_start, span_end, {cosine} {own} AND seq = ANY({params(seqs)}::bigint[])
        ORDER BY seq, span_start
        """,
        *params,
    )


async def _sentence_cosines(db: Database, user_id: AuthorisedId, seqs: list[int], probe: Probe) -> list[Record]:
    if probe.tuned_vector is None or not probe.space:
        return []
    return await db.fetch(_SENTENCES, user_id, seqs, probe.space.tuned_fingerprint, HalfVector(probe.tuned_vector))


def _sentences(rows: Sequence[Record], place: dict[int, int]) -> Sentences | None:
    """The rows come by message, each with its best sentence first."""
    if not (rows := [row for row in rows if row[0] in place]):
        return None
    seqs, starts, ends, packed_kinds, values = zip(*rows, strict=True)
    firsts = np.flatnonzero(np.diff(seqs, prepend=-1))
    if len(firsts) < _ENOUGH_READ * len(place):
        return None
    read, cosines = [place[seqs[first]] for first in firsts.tolist()], np.array(values)
    kinds = np.frombuffer(b"".join(packed_kinds), np.uint8).reshape(len(rows), -1) / KIND_LEVELS
    cosine, states = np.full(len(place), np.nan), np.zeros(len(place))
    best_kinds, mean_kinds = np.zeros((2, len(place), len(Kind)))
    cosine[read], best_kinds[read] = cosines[firsts], kinds[firsts]
    mean_kinds[read] = np.add.reduceat(kinds, firsts) / np.diff(firsts, append=len(rows))[:, None]
    states[read] = np.maximum.reduceat(kinds[:, _STATING].sum(axis=1), firsts)
    spans: dict[int, list[Span]] = {}
    for likely in np.flatnonzero(cosines > LIKELY_COSINE).tolist():
        spans.setdefault(seqs[likely], []).append(Span(starts[likely], ends[likely]))
    return Sentences(cosine, best_kinds, mean_kinds, states, spans)


def _words(chunks: Sequence[Record], place: dict[int, int], probe: Probe) -> Words:
    found = [(at, code >> 8, code & 255) for at, chunk in enumerate(chunks) for code in chunk[7]]
    counts = np.zeros((len(chunks), len(probe.weights)))
    if found:
        at, term, count = np.array(found).T
        counts[at, term - 1] = count
    lengths = np.array([chunk[3] for chunk in chunks], dtype=float)
    scores = bm25.saturated(counts, lengths[:, None], probe.stats) * np.array(list(probe.weights.values()))
    owners = np.array([place[chunk[0]] for chunk in chunks], dtype=int)
    by_term, best, totals = np.zeros((len(place), len(probe.weights))), np.zeros(len(place)), scores.sum(axis=1)
    np.maximum.at(by_term, owners, scores)
    np.maximum.at(best, owners, totals)
    return Words(probe.weights, by_term, best, _telling_chunks(chunks, totals))


def _telling_chunks(chunks: Sequence[Record], totals: Floats) -> dict[int, list[Span]]:
    """Each message's best chunk, and then those that add a term of the question."""
    spans: dict[int, list[Span]] = {}
    seen: dict[int, set[int]] = {}
    for at in np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)].tolist():
        chunk = chunks[at]
        terms, earlier = {code >> 8 for code in chunk["found"]}, seen.setdefault(chunk["seq"], set())
        if not terms <= earlier:
            spans.setdefault(chunk["seq"], []).append(Span(chunk["span_start"], chunk["span_end"]))
            earlier |= terms
    return spans


def _meanings(rows: Sequence[Record], place: dict[int, int], space: Space) -> Meanings | None:
    _, sampled, spread, usual = rows[0]
    best: dict[int, tuple[float, int, int]] = {}
    opening = [math.nan] * len(place)
    for seq, start, end, value in rows[1:]:
        if seq in best:
            best[seq] = max(best[seq], (value, start, end))
        elif seq in place:
            best[seq], opening[place[seq]] = (value, start, end), value
    cosine = np.full(len(place), np.nan)
    cosine[[place[seq] for seq in best]] = [value for value, _, _ in best.values()]
    trust, scale = sampled / (sampled + _PRIOR_MESSAGES), 1 - space.unrelated_cosine
    usual = trust * usual + (1 - trust) * (space.unrelated_cosine + scale * _PRIOR_USUAL)
    spread = trust * spread + (1 - trust) * scale * _PRIOR_SPREAD
    similarity = (cosine - space.unrelated_cosine) / scale
    spans = {seq: Span(int(start), int(end)) for seq, (_, start, end) in best.items()}
    return Meanings(cosine, similarity, np.array(opening), usual, spread, spans) if spans else None


_MESSAGES = f"""
SELECT seq, conversation_id, date_part('epoch', ts), role, name FROM quoth.messages
WHERE user_id = $1 AND seq = {among("$2")} ORDER BY conversation_id || '', ts, seq
"""
_SENTENCES = f"""
SELECT seq, span_start, span_end, kinds, -(embedding <#> $4::halfvec) AS cosine FROM {SENTENCES_TABLE}
WHERE user_id = $1 AND seq = {among("$2")} AND model = $3 ORDER BY seq, cosine DESC
"""
# The chunks that match, and each message's first, which has its traits. A term and its count share an int.
_TERMS = """
SELECT seq, span_start, span_end, length, traits, refers_first, refers_last, ARRAY(
    SELECT array_position($3::text[], lexeme) << 8 | cardinality(positions)
    FROM unnest(ts_filter(setweight(terms, 'A', $3::text[]), '{a}'))
) AS found
FROM quoth.terms WHERE user_id = $1 AND seq = ANY($2::bigint[]) AND (span_start = 0 OR terms @@ $4::text::tsquery)
"""
