"""The first step of a ranked search: the best messages by words and by meaning, with or without segments."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np

from app.db.pool import Database
from app.jobs.queue import Queue
from app.log.users import UserState
from app.log.visibility import Visibility
from app.models.embedder import Vector
from app.models.embedding import VectorSpace
from app.offload import in_thread
from app.search import bm25
from app.search.query import LexicalQuery
from app.search.segments import scan, store
from app.search.segments.cache import SegmentCache
from app.search.segments.segment import Array, Segment
from app.search.sentences import SENTENCES_TABLE
from app.search.vectors import nearest
from app.text.tsvector import any_of

Result = TypeVar("Result")

# Signs only estimate a cosine, so many more messages are shortlisted than are wanted: more still in a longer history,
# where more of them are nearly as good.
_SPARE_BY_MEANING, _LEAST_BY_MEANING, _SHARE_BY_MEANING = 4, 250, 1 / 800
# A scan's BM25 is exact but for rounding, which can reorder messages that are all but equal.
_SPARE_BY_WORDS = 2


class ExactRetriever:
    """Reads every visible row. Its results are seqs, the best first."""

    def __init__(self, db: Database, user: UserState) -> None:
        self._db = db
        self._user = user

    async def statistics(self, visible: Visibility, terms: list[str]) -> bm25.Statistics:
        """The statistics for BM25. It may leave the terms' frequencies for the first `by_words` to count."""
        return await bm25.statistics(self._db, visible, self._user)

    async def by_words(
        self, scope: Visibility, terms: list[str], stats: bm25.Statistics, limit: int
    ) -> tuple[list[int], bm25.Statistics]:
        shortlist = await self._shortlist_by_words(scope, terms, stats, limit)
        query = LexicalQuery(terms, any_of(terms))
        matches, stats = await bm25.best_matches(self._db, scope, query, stats, limit, seqs=shortlist)
        return [match.seq for match in matches], stats

    async def by_meaning(
        self, scope: Visibility, space: VectorSpace, vector: Vector, limit: int, *, is_tuned: bool
    ) -> list[int]:
        shortlist = await self._shortlist_by_meaning(scope, vector, limit, is_tuned=is_tuned)
        model, table = (space.tuned_fingerprint or "", SENTENCES_TABLE) if is_tuned else (space.fingerprint, None)
        return [match.seq for match in await nearest(self._db, scope, model, vector, limit, table, shortlist)]

    async def _shortlist_by_words(
        self, scope: Visibility, terms: list[str], stats: bm25.Statistics, limit: int
    ) -> list[int] | None:
        """The seqs that are worth scoring, or None for all of them."""
        return None

    async def _shortlist_by_meaning(
        self, scope: Visibility, vector: Vector, limit: int, *, is_tuned: bool
    ) -> list[int] | None:
        """The seqs that are worth scoring, or None for all of them."""
        return None


class ShortlistRetriever(ExactRetriever):
    """Reads the rows of the messages that a scan of the segments picks, and of those that no segment covers."""

    def __init__(
        self, db: Database, user: UserState, segments: list[Segment], uncovered: list[int], retracted: Array
    ) -> None:
        super().__init__(db, user)
        self._segments = segments
        self._uncovered = uncovered
        self._retracted = retracted

    async def statistics(self, visible: Visibility, terms: list[str]) -> bm25.Statistics:
        user = self._user
        covered = await self._scan(visible, partial(scan.count_terms, terms=terms))
        others = await bm25.count_frequencies(self._db, visible, terms, self._uncovered)
        frequencies = [sum(counts) for counts in zip(covered, others, strict=True)]
        if visible.is_whole_history:
            return bm25.Statistics(user.last_seq, user.chunks, user.tokens, frequencies)
        chunks, tokens = await self._scan(visible, scan.count_chunks)
        rest = await bm25.count_statistics(self._db, visible, user.last_seq, self._uncovered)
        return bm25.Statistics(user.last_seq, chunks + rest.chunks, tokens + rest.tokens, frequencies)

    async def _shortlist_by_words(
        self, scope: Visibility, terms: list[str], stats: bm25.Statistics, limit: int
    ) -> list[int]:
        if not terms:
            return []
        best = partial(scan.best_by_words, terms=terms, stats=stats, limit=_SPARE_BY_WORDS * limit)
        return await self._scan(scope, best) + self._uncovered

    async def _shortlist_by_meaning(
        self, scope: Visibility, vector: Vector, limit: int, *, is_tuned: bool
    ) -> list[int]:
        limit = max(_LEAST_BY_MEANING, _SPARE_BY_MEANING * limit) + int(_SHARE_BY_MEANING * self._user.messages)
        best = partial(scan.best_by_meaning, vector=vector, is_tuned=is_tuned, limit=limit)
        return await self._scan(scope, best) + self._uncovered

    async def _scan(self, scope: Visibility, work: Callable[[Sequence[scan.VisiblePart]], Result]) -> Result:
        # Scanning four messages takes about as long as analysing one character of text.
        effort = self._user.messages // 4
        return await in_thread(effort, lambda: work(scan.visible_parts(self._segments, scope, self._retracted)))


class Retrievers:
    def __init__(self, db: Database, queue: Queue, cache: SegmentCache) -> None:
        self._db = db
        self._queue = queue
        self._cache = cache

    async def choose(self, visible: Visibility, user: UserState, space: VectorSpace | None) -> ExactRetriever:
        """A retriever that uses segments if the history is long and at least half covered, or else the exact one."""
        exact = ExactRetriever(self._db, user)
        if user.messages < store.LONG_HISTORY or not _can_be_scanned(visible):
            return exact
        listed = await store.list_segments(self._db, visible.user_id, store.model_of(space))
        segments = await self._cache.load(visible.user_id, listed)
        runs = store.uncovered(list(segments), user.last_seq)
        uncovered_count = sum(map(len, runs))
        if uncovered_count >= store.MOST_UNCOVERED:  # As after an upgrade, or a change of model.
            await self._queue.ensure(store.SEGMENT_JOB, visible.user_id)
        if uncovered_count > user.messages // 2:
            return exact
        retracted = await self._db.fetchval(_RETRACTED, visible.user_id)
        return ShortlistRetriever(self._db, user, list(segments.values()), list(chain(*runs)), np.array(retracted))


def _can_be_scanned(visible: Visibility) -> bool:
    """Whether segments can apply the request's filters. They know only the time and the role of a message."""
    others = (wanted.conversation_id or wanted.name is not None or wanted.meta for wanted in visible.filters)
    return not (visible.include_retracted or any(others))


_RETRACTED = "SELECT ARRAY(SELECT seq FROM quoth.retracted WHERE user_id = $1)"
