"""Chooses the messages worth scoring: the best by words and by meaning, those of the days asked about,
and the neighbours of the most promising, since an answer often lacks the words of its question.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone
from typing import NamedTuple

from app.access.authorised import AuthorisedId
from app.db.pool import Database, Params
from app.log.message import Message
from app.log.users import UserState
from app.log.visibility import Filter, Visibility
from app.models.embedder import EmbedderError, Vector
from app.models.embedding import EmbeddingModel
from app.models.tuning import Reading
from app.offload import in_thread
from app.search import bm25
from app.search.embeddings import Embeddings
from app.search.pipeline import gap_warnings
from app.search.ranking.details import load_pool
from app.search.ranking.followups import with_conversation
from app.search.ranking.periods import DATED_DEPTH, by_time, dated_scopes
from app.search.ranking.pool import Pool
from app.search.ranking.pool_rows import Probe
from app.search.ranking.question import MOST_TERMS, Question, read_question
from app.search.ranking.scorer import RankingMode
from app.search.schemas import Coverage
from app.search.segments.retrievers import ExactRetriever, Retrievers

_DEPTH = 50  # How many messages are taken from each search.
_TUNED_DEPTH = 20
_CENTRES = 24  # The neighbours of this many of the best candidates become candidates too.
_RECENT_MESSAGES = 100  # The latest messages tell who speaks here, and in which time zone.
_RANK_DAMPING = 10


@dataclass(frozen=True)
class Candidates:
    question: Question
    pool: Pool
    weights: dict[str, float]  # The IDF of all the question's terms, also those that occur nowhere.
    chunks: int  # How many chunks the visible history has.
    coverage: Coverage
    warnings: list[str]
    is_by_meaning: bool  # False if the question could not be embedded.

    @property
    def mode(self) -> RankingMode:
        """The richest mode that the pool has the data for."""
        if self.pool.sentences:
            return RankingMode.TUNED
        return RankingMode.VECTORS if self.pool.meanings else RankingMode.KEYWORDS


class _Scope(NamedTuple):
    """A part of the history to search, and how many messages to take from it."""

    visible: Visibility
    depth: int


@dataclass(frozen=True)
class _History:
    """What must be known of a user's history before a question is searched for in it."""

    user: UserState
    speakers: list[str]
    utc_offset: int | None  # In seconds.
    replies_are_long: bool

    def on_users_clock(self, now: datetime) -> datetime:
        """Move a time in plain UTC, which is what a caller gets by naming no zone, to the user's own offset."""
        if self.utc_offset and now.tzinfo is UTC and 1 < now.year < 9999:
            return now.astimezone(timezone(timedelta(seconds=self.utc_offset)))
        return now


@dataclass(frozen=True)
class _EmbeddedQuestion:
    """What the models made of a question, and how much of the history it can be compared with."""

    coverage: Coverage
    warnings: list[str]
    vector: Vector | None = None  # None if only keywords can be searched.
    reading: Reading | None = None  # None without the tuned model.


class _MeaningMatches(NamedTuple):
    embedded: _EmbeddedQuestion
    seq_lists: list[list[int]]  # One list for each search, best first.


class _Matches(NamedTuple):
    """The outcome of all the searches for one question."""

    seqs: list[int]  # The most promising first.
    stats: bm25.Statistics
    embedded: _EmbeddedQuestion


class CandidateGatherer:
    def __init__(self, db: Database, model: EmbeddingModel, embeddings: Embeddings, retrievers: Retrievers) -> None:
        self._retrievers = retrievers
        self._db = db
        self._model = model
        self._embeddings = embeddings

    async def gather(
        self,
        visible: Visibility,
        text: str,
        now: datetime,
        limit: int,
        earlier: Sequence[Message] = (),
        mode: RankingMode = RankingMode.TUNED,
    ) -> Candidates:
        """Read the question in `text`, search for it, and load what ranking needs to know of the matches.

        `earlier` has the messages before the question, oldest first. `mode` is the richest mode that may be used.
        """
        if mode is RankingMode.TUNED and not self._model.is_tuned:
            mode = RankingMode.VECTORS
        history = await _read_history(self._db, visible)
        now = history.on_users_clock(now)
        question = await in_thread(len(text), lambda: read_question(text, now, history.speakers))
        if earlier:
            question = await with_conversation(question, earlier, self._model if mode is RankingMode.TUNED else None)

        seqs, stats, embedded = await self._search(visible, question, history, max(_DEPTH, limit), mode)

        weights = stats.weights(question.terms)
        probe = Probe(
            weights=_rarest_known_terms(weights, stats),
            stats=stats,
            vector=embedded.vector,
            tuned_vector=embedded.reading.as_question if embedded.reading else None,
            space=self._model.space,
        )
        return Candidates(
            question=replace(question, reading=embedded.reading),
            pool=await load_pool(self._db, visible, seqs[:_CENTRES], seqs, probe),
            weights=weights,
            chunks=stats.chunks,
            coverage=embedded.coverage,
            warnings=visible.warnings + embedded.warnings,
            is_by_meaning=embedded.vector is not None,
        )

    async def _search(
        self, visible: Visibility, question: Question, history: _History, depth: int, mode: RankingMode
    ) -> _Matches:
        """Search by meaning, by words and by time, side by side, and merge the results."""
        scopes = _scopes(visible, question, history, depth)
        if mode is RankingMode.TUNED:
            # The two local models fill two cores, and statements beside them would only slow both. So they run first.
            embedded = await self._embed_question(visible.user_id, question, mode)
            retriever = await self._retrievers.choose(visible, history.user, self._model.space)
            meaning_search = self._search_by_meaning(retriever, visible, scopes, embedded)
        else:
            # Any other embedder leaves room for the other searches, which run while it works.
            retriever = await self._retrievers.choose(visible, history.user, self._model.space)
            meaning_search = self._embed_and_search(retriever, visible, scopes, question, mode)
        by_meaning, (by_words, stats), in_periods = await asyncio.gather(
            meaning_search,
            _search_by_words(retriever, visible, scopes, question.terms),
            by_time(self._db, visible, question, depth),
        )
        return _Matches(_fuse([*by_words, *by_meaning.seq_lists, *in_periods]), stats, by_meaning.embedded)

    async def _embed_and_search(
        self,
        retriever: ExactRetriever,
        visible: Visibility,
        scopes: list[_Scope],
        question: Question,
        mode: RankingMode,
    ) -> _MeaningMatches:
        embedded = await self._embed_question(visible.user_id, question, mode)
        return await self._search_by_meaning(retriever, visible, scopes, embedded)

    async def _embed_question(self, user_id: AuthorisedId, question: Question, mode: RankingMode) -> _EmbeddedQuestion:
        """Make the question's vectors. What was just said is embedded too, so that it can be found."""
        if mode is RankingMode.KEYWORDS:
            return _EmbeddedQuestion(await self._embeddings.coverage(user_id), warnings=[])
        vector, reading, coverage = await asyncio.gather(
            self._vector_or_error(user_id, question.gist),
            self._reading_if_tuned(user_id, question.gist, mode),
            self._embeddings.coverage(user_id),
        )
        if isinstance(vector, EmbedderError):
            return _EmbeddedQuestion(coverage, warnings=[f"Only keywords were searched. {vector.message}"])
        if coverage.pending:
            coverage = await self._embeddings.catch_up(user_id)
        return _EmbeddedQuestion(coverage, gap_warnings(coverage), vector, reading)

    async def _vector_or_error(self, user_id: AuthorisedId, text: str) -> Vector | EmbedderError:
        try:
            return await self._model.embed_query(user_id, text)
        except EmbedderError as error:
            return error

    async def _reading_if_tuned(self, user_id: AuthorisedId, text: str, mode: RankingMode) -> Reading | None:
        return await self._model.read_query(user_id, text) if mode is RankingMode.TUNED else None

    async def _search_by_meaning(
        self, retriever: ExactRetriever, visible: Visibility, scopes: list[_Scope], embedded: _EmbeddedQuestion
    ) -> _MeaningMatches:
        """Search each scope with the plain vector, and all that is visible with the tuned one."""
        if embedded.vector is None:
            return _MeaningMatches(embedded, [])
        _, space = self._model.ready()
        searches = []
        if reading := embedded.reading:
            searches.append(retriever.by_meaning(visible, space, reading.as_question, _TUNED_DEPTH, is_tuned=True))
        for scope in scopes:
            depth = scope.depth
            if reading and depth == _DEPTH:
                # The tuned search takes the place of the plain one's tail, so that the pool stays about as large.
                depth -= _TUNED_DEPTH
            searches.append(retriever.by_meaning(scope.visible, space, embedded.vector, depth, is_tuned=False))
        return _MeaningMatches(embedded, await asyncio.gather(*searches))


async def _read_history(db: Database, visible: Visibility) -> _History:
    params = Params()
    [row] = await db.fetch(
        f"""
        SELECT array_agg(DISTINCT name) FILTER (WHERE name IS NOT NULL AND role IN ('user', 'assistant')) AS speakers,
            (array_agg(utc_offset) FILTER (WHERE utc_offset <> 0))[1] AS utc_offset,
            sum(size) FILTER (WHERE role <> 'user') > 3 * sum(size) FILTER (WHERE role = 'user') AS replies_are_long,
            (SELECT ARRAY[last_seq, message_count, chunk_count, token_count] FROM quoth.users
                WHERE user_id = {params(visible.user_id)}) AS counters
        FROM (SELECT name, role, utc_offset, octet_length(content) AS size
            FROM quoth.messages m WHERE {visible.on_messages(params)}
            ORDER BY ts DESC, seq DESC LIMIT {_RECENT_MESSAGES}) recent
        """,
        *params,
    )
    last_seq, messages, chunks, tokens = row["counters"] or (0, 0, 0, 0)
    return _History(
        user=UserState(last_seq=last_seq, messages=messages, chunks=chunks, tokens=tokens),
        speakers=row["speakers"] or [],
        utc_offset=row["utc_offset"],
        replies_are_long=bool(row["replies_are_long"]),
    )


def _scopes(visible: Visibility, question: Question, history: _History, depth: int) -> list[_Scope]:
    """All that is visible, and then the narrower parts that get a search of their own."""
    scopes = [_Scope(visible, depth)]
    scopes += [_Scope(dated, DATED_DEPTH) for dated in dated_scopes(visible, question)]
    if history.replies_are_long:
        # An assistant's long replies match a little of everything, and would crowd out the user's own words.
        scopes.append(_Scope(visible.narrowed(Filter(role="user")), _DEPTH // 2))
    return scopes


async def _search_by_words(
    retriever: ExactRetriever, visible: Visibility, scopes: list[_Scope], terms: list[str]
) -> tuple[list[list[int]], bm25.Statistics]:
    """The best seqs of each scope, and the statistics of `visible`, by which they were all scored.

    The first scope must be all of `visible`, because its search may be the one that counts the terms' frequencies.
    """
    stats = await retriever.statistics(visible, terms)
    seq_lists = []
    for scope in scopes:
        seqs, stats = await retriever.by_words(scope.visible, terms, stats, scope.depth)
        seq_lists.append(seqs)
    return seq_lists, stats


def _rarest_known_terms(weights: dict[str, float], stats: bm25.Statistics) -> dict[str, float]:
    """The weights of the rarest terms that occur in the history, up to `MOST_TERMS`."""
    known = [term for term, count in zip(weights, stats.frequencies or [], strict=False) if count]
    return {term: weights[term] for term in sorted(known, key=lambda term: -weights[term])[:MOST_TERMS]}


def _fuse(seq_lists: list[list[int]]) -> list[int]:
    """Merge ranked lists into one, by reciprocal rank fusion."""
    votes: defaultdict[int, float] = defaultdict(float)
    for seqs in seq_lists:
        for rank, seq in enumerate(seqs):
            votes[seq] += 1 / (_RANK_DAMPING + rank)
    return sorted(votes, key=lambda seq: -votes[seq])
