"""Scans segments for the messages that are worth scoring exactly."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from app.log.visibility import Visibility
from app.models.embedder import Vector
from app.search import bm25
from app.search.segments.segment import Array, Messages, Segment, Signs, sign_words, term_keys

# For each message that is wanted, so many vectors pass the first and roughest comparison.
_ROUGH_VECTORS = 5
_SAMPLING_STEP = 7  # The bar for that comparison is set from every seventh vector.
# Reducing a vector to its signs shrinks its products by 2/pi on average, when the values are normally distributed.
_SIGN_SHRINKAGE = 2 / np.pi


class VisiblePart(NamedTuple):
    segment: Segment
    shown: Array | None  # Which of its messages the request can see. None if it sees them all.


def visible_parts(segments: Sequence[Segment], visible: Visibility, retracted: Array) -> list[VisiblePart]:
    """The segments that have a visible message. `visible` may filter by time and by role, and by nothing else."""
    if visible.is_whole_history and not len(retracted):
        return [VisiblePart(segment, None) for segment in segments if len(segment.messages.seqs)]
    marked = ((segment, _shown(segment.messages, visible, retracted)) for segment in segments)
    return [VisiblePart(segment, None if shown.all() else shown) for segment, shown in marked if shown.any()]


def count_chunks(parts: Sequence[VisiblePart]) -> tuple[int, int]:
    """How many chunks can be seen, and their tokens."""
    chunks = tokens = 0
    for segment, shown in parts:
        lengths = segment.postings.chunk_lengths
        lengths = lengths if shown is None else lengths[shown[segment.postings.chunk_owners]]
        chunks, tokens = chunks + len(lengths), tokens + int(lengths.sum())
    return chunks, tokens


def count_terms(parts: Sequence[VisiblePart], terms: list[str]) -> list[int]:
    """For each term, the chunks that hold it."""
    keys, counts = term_keys(terms), [0] * len(terms)
    for segment, shown in parts:
        postings = segment.postings
        for place, run in enumerate(postings.runs(keys)):
            chunks = postings.chunks[run]
            counts[place] += len(chunks) if shown is None else int(shown[postings.chunk_owners[chunks]].sum())
    return counts


def best_by_words(parts: Sequence[VisiblePart], terms: list[str], stats: bm25.Statistics, limit: int) -> list[int]:
    """The seqs of the messages with the highest BM25. Of equal ones, the later."""
    keys, weights = term_keys(terms), list(stats.weights(terms).values())
    seqs, scores = [], []
    for segment, shown in parts:
        postings = segment.postings
        runs = postings.runs(keys)
        chunks, counts = (np.concatenate([array[run] for run in runs]) for array in (postings.chunks, postings.counts))
        shares = bm25.saturated(counts.astype(float), postings.chunk_lengths[chunks].astype(float), stats)
        totals = np.bincount(chunks, shares * np.repeat(weights, [len(postings.chunks[run]) for run in runs]))
        matching = np.flatnonzero(totals)
        matching = matching if shown is None else matching[shown[postings.chunk_owners[matching]]]
        seqs.append(segment.messages.seqs[postings.chunk_owners[matching]])
        scores.append(totals[matching])
    return _best_messages(seqs, scores, limit)


def best_by_meaning(parts: Sequence[VisiblePart], vector: Vector, limit: int, *, is_tuned: bool) -> list[int]:
    """The seqs of the messages that seem nearest: first by the query's signs, and then, of the best, by its values."""
    signs = [part.segment.tuned if is_tuned else part.segment.plain for part in parts]
    query_words = sign_words(vector)
    rough = [
        _rough_cosines(part_signs, part.shown, vector, query_words)
        for part_signs, part in zip(signs, parts, strict=True)
    ]
    least = _least_of_best(
        [estimates[::_SAMPLING_STEP] for estimates in rough], _ROUGH_VECTORS * limit // _SAMPLING_STEP
    )
    seqs, cosines = [], []
    for part_signs, part, estimates in zip(signs, parts, rough, strict=True):
        rows = np.flatnonzero(estimates >= least)
        seqs.append(part.segment.messages.seqs[part_signs.owners[rows]])
        cosines.append(_closer_cosines(part_signs, rows, vector))
    return _best_messages(seqs, cosines, limit)


def _rough_cosines(signs: Signs, shown: Array | None, vector: Vector, query_words: Array) -> Array:
    """Estimate each cosine from how many signs differ. The vectors of hidden messages get minus infinity."""
    differing = np.zeros(len(signs.owners), np.uint16)
    for words, query_word in zip(signs.words, query_words, strict=True):  # A row at a time stays in the CPU's cache.
        differing += np.bitwise_count(words ^ query_word)
    cosines: Array = (np.float32(len(vector) / 2) - differing) * signs.scales
    cosines *= 2 * np.abs(vector).sum() / len(vector) / _SIGN_SHRINKAGE**2
    cosines += signs.centre @ vector
    return cosines if shown is None else np.where(shown[signs.owners], cosines, -np.inf)


def _closer_cosines(signs: Signs, rows: Array, vector: Vector) -> Array:
    """Estimate the cosines of the vectors in `rows` more closely, from their signs and the query's own values."""
    packed = np.ascontiguousarray(signs.words[:, rows].T).view(np.uint8)
    positive = np.unpackbits(packed, axis=1, count=len(vector)).astype(np.float32) @ vector
    cosines: Array = (2 * positive - vector.sum()) * signs.scales[rows] / _SIGN_SHRINKAGE + signs.centre @ vector
    return cosines


def _least_of_best(scores: Sequence[Array], count: int) -> float:
    """The score that the best `count` reach. It is finite, so that no hidden message does."""
    together = np.concatenate(scores) if scores else np.empty(0)
    if len(together) <= count:
        return float(np.finfo(np.float32).min)
    together.partition(-count)
    return max(float(together[-count]), float(np.finfo(np.float32).min))


def _best_messages(seqs: Sequence[Array], scores: Sequence[Array], limit: int) -> list[int]:
    """The seqs of the best messages, given a seq and a score for each chunk. A message scores as its best chunk."""
    if not seqs:
        return []
    all_seqs, all_scores = np.concatenate(seqs), np.concatenate(scores)
    chunks = 4 * limit
    while True:
        best = np.flatnonzero(all_scores >= _least_of_best(scores, chunks))
        ranked = all_seqs[best[np.lexsort((all_seqs[best], all_scores[best]))[::-1]]]
        messages = list(dict.fromkeys(ranked.tolist()))
        if len(messages) >= limit or chunks >= len(all_seqs):
            return messages[:limit]
        chunks *= 8


def _shown(messages: Messages, visible: Visibility, retracted: Array) -> Array:
    shown = ~np.isin(messages.seqs, retracted) if len(retracted) else np.ones(len(messages.seqs), bool)
    since, until = visible.time_range
    if since:
        shown &= messages.microseconds >= _microseconds(since)
    if until:
        shown &= messages.microseconds < _microseconds(until)
    if visible.as_of:
        shown &= messages.microseconds <= _microseconds(visible.as_of)
    for role in {wanted.role for wanted in visible.filters if wanted.role}:
        shown &= messages.roles == role.encode()
    return shown


def _microseconds(moment: datetime) -> int:
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)
