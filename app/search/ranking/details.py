"""Makes the pool of a question's candidates from what the database knows of them."""

from itertools import pairwise
from typing import Any

import numpy as np
from asyncpg import Record
from numpy.typing import NDArray

from app.db.pool import Database
from app.log.visibility import Visibility
from app.models.embedding import VectorSpace
from app.models.kinds import Kind
from app.search import bm25
from app.search.ranking.pool import Floats, Integers, Meanings, Pieces, Pool, Sentences, Words
from app.search.ranking.pool_rows import Probe, read_columns, read_runs
from app.search.sentences import KIND_LEVELS

# Until the tuned model has read this share of the candidates, as after an upgrade, it would misjudge the others.
_ENOUGH_READ = 0.7
_STATING_KINDS = [Kind.SAID, Kind.UPDATE, Kind.OTHER]
# A short history says little about the usual cosine, so it is blended with this many imagined messages.
_PRIOR_MESSAGES, _PRIOR_USUAL, _PRIOR_SPREAD = 8, 0.12, 0.14


class _Columns:
    """The arrays that `read_columns` returned."""

    def __init__(self, row: Record) -> None:
        self.row = row
        self.seqs: list[int] = row["seqs"] or []
        seqs = self.array("seqs")
        self._by_seq = np.argsort(seqs)
        self._sorted_seqs = seqs[self._by_seq]

    def array(self, name: str, dtype: type = int) -> NDArray[Any]:
        """One column, which is empty if it was not read. In an array of floats, a NULL becomes NaN."""
        return np.array(self.row.get(name) or [], dtype=dtype)

    def owners(self, prefix: str) -> Integers:
        """For each "chunk", "vector" or "sentence", as `prefix` says, the place of its message in the pool."""
        return self._by_seq[self._sorted_seqs.searchsorted(self.array(f"{prefix}_seqs"))]

    def pieces(self, prefix: str, scores: Floats) -> tuple[Pieces, Integers]:
        """The pieces in the columns with this prefix, and the order that sorts those columns in the same way."""
        owners = self.owners(prefix)
        starts, ends = self.array(f"{prefix}_starts"), self.array(f"{prefix}_ends")
        order = np.lexsort((ends, starts, -scores, owners))
        return Pieces(owners[order], starts[order], ends[order], scores[order]), order

    def by_message(self, owners: Integers, values: NDArray[Any], otherwise: float) -> Floats:
        """A value, or a row of values, for each message of the pool. One that owns none gets `otherwise`."""
        filled = np.full((len(self.seqs), *values.shape[1:]), otherwise, dtype=float)
        filled[owners] = values
        return filled


async def load_pool(db: Database, visible: Visibility, centres: list[int], others: list[int], probe: Probe) -> Pool:
    """Load the pool of the messages with the seqs in `others`, and of the `centres` with their neighbours."""
    runs = await read_runs(db, visible, centres)
    wanted = list({*others, *(seq for run in runs for seq in run.seqs)})
    columns = _Columns(await read_columns(db, visible, wanted, probe))
    adjacent = {pair for run in runs for pair in pairwise(run.seqs)}
    opening = {run.seqs[0] for run in runs if run.opens_conversation}
    is_first = columns.array("chunk_starts") == 0
    owners = columns.owners("chunk")[is_first]

    def of_first_chunk(name: str, otherwise: float) -> Floats:
        return columns.by_message(owners, columns.array(name, float)[is_first], otherwise)

    meanings = _meanings(columns, probe.space) if columns.row.get("vector_seqs") and probe.space else None
    return Pool(
        seqs=columns.seqs,
        conversations=columns.array("conversations", object),
        seconds=columns.array("seconds", float),
        names=columns.row["names"] or [],
        roles=columns.array("roles", str),
        follows=np.array([pair in adjacent for pair in pairwise([0, *columns.seqs])], dtype=bool),
        opens=np.array([seq in opening for seq in columns.seqs], dtype=bool),
        length=of_first_chunk("chunk_lengths", 0),
        traits=of_first_chunk("chunk_traits", 0).astype(np.int64),
        refers=np.column_stack([of_first_chunk(f"chunk_{end}_days", np.nan) for end in ("first", "last")]),
        words=_words(columns, probe),
        meanings=meanings,
        sentences=_sentences(columns) if meanings and columns.row.get("sentence_seqs") else None,
    )


def _words(columns: _Columns, probe: Probe) -> Words:
    lengths = columns.array("chunk_lengths", float)
    counts = np.zeros((len(lengths), len(probe.weights)))
    counts[columns.array("occurrence_chunks"), columns.array("occurrence_terms")] = columns.array("occurrence_counts")
    scores = bm25.saturated(counts, lengths[:, None], probe.stats) * np.array(list(probe.weights.values()))
    chunks, order = columns.pieces("chunk", scores.sum(axis=1))
    owners = chunks.owners[chunks.firsts]
    by_term = columns.by_message(owners, np.maximum.reduceat(scores[order], chunks.firsts), 0)
    best = columns.by_message(owners, chunks.scores[chunks.firsts], 0)
    return Words(probe.weights, by_term, best, chunks, counts[order] > 0)


def _meanings(columns: _Columns, space: VectorSpace) -> Meanings:
    chunks, _ = columns.pieces("vector", columns.array("vector_cosines", float))
    owners = chunks.owners[chunks.firsts]
    cosine = columns.by_message(owners, chunks.scores[chunks.firsts], np.nan)
    openings = np.lexsort((chunks.starts, chunks.owners))[chunks.firsts]
    sampled, scale = columns.row["sampled"], 1 - space.unrelated_cosine
    trust = sampled / (sampled + _PRIOR_MESSAGES)
    return Meanings(
        cosine=cosine,
        similarity=(cosine - space.unrelated_cosine) / scale,
        opening_cosine=columns.by_message(owners, chunks.scores[openings], np.nan),
        usual=trust * columns.row["usual"] + (1 - trust) * (space.unrelated_cosine + scale * _PRIOR_USUAL),
        spread=trust * columns.row["spread"] + (1 - trust) * scale * _PRIOR_SPREAD,
        chunks=chunks,
    )


def _sentences(columns: _Columns) -> Sentences | None:
    """What the tuned model made of the candidates, or None if it has read too few of them."""
    pieces, order = columns.pieces("sentence", columns.array("sentence_cosines", float))
    firsts = pieces.firsts
    if len(firsts) < _ENOUGH_READ * len(columns.seqs):
        return None
    kinds = np.frombuffer(columns.row["sentence_kinds"], np.uint8).reshape(len(order), -1)[order] / KIND_LEVELS
    owners, counts = pieces.owners[firsts], np.diff(firsts, append=len(order))
    return Sentences(
        cosine=columns.by_message(owners, pieces.scores[firsts], np.nan),
        best_kinds=columns.by_message(owners, kinds[firsts], 0),
        mean_kinds=columns.by_message(owners, np.add.reduceat(kinds, firsts) / counts[:, None], 0),
        states=columns.by_message(owners, np.maximum.reduceat(kinds[:, _STATING_KINDS].sum(axis=1), firsts), 0),
        pieces=pieces,
    )
