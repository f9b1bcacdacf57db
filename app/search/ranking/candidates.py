"""Chooses the messages worth scoring: the best by words and by meaning, those of the days asked about,
and the neighbours of the most promising, since an answer often lacks the words of its question.
"""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone

from app.db.pool import Database, Params
from app.log.users import user_state
from app.log.visibility import Filter, TimeRange, Visibility
from app.models.embedder import EmbedderError, Vector
from app.models.embedding import EmbeddingModel
from app.search import bm25
from app.search.embeddings import Embeddings, gap_warnings
from app.search.query import LexicalQuery
from app.search.ranking.details import Probe, load_pool
from app.search.ranking.pool import Pool
from app.search.ranking.question import Question, read_question
from app.search.schemas import Coverage
from app.search.vectors import nearest
from app.text.tsvector import any_of

_DEPTH = 50  # Taken from each search.
_DATED_DEPTH = 15
_CENTRES = 24
_RECENT = 100  # The latest messages tell who speaks here, and in which time zone.
_MAX_TERMS = 64
_RANK_DAMPING = 10
TOLD_WITHIN_DAYS = 7  # People tell of a day for about this long afterwards.


@dataclass(frozen=True)
class Candidates:
    question: Question
    pool: Pool
    weights: dict[str, float]  # Of all the question's terms, also those that occur nowhere.
    chunks: int
    coverage: Coverage
    warnings: list[str]


@dataclass
class _Meaning:
    coverage: Coverage
    warnings: list[str]
    vector: Vector | None = None
    lists: list[list[int]] = field(default_factory=list)


class Gatherer:
    def __init__(self, db: Database, model: EmbeddingModel, embeddings: Embeddings) -> None:
        self._db = db
        self._model = model
        self._embeddings = embeddings

    async def gather(
        self, visible: Visibility, text: str, now: datetime, limit: int, vectors: bool = True
    ) -> Candidates:
        question, replies_are_long = await self._read(visible, text, now)
        depth = max(_DEPTH, limit)
        dated = [(each, _DATED_DEPTH) for each in _dated(visible, question)]
        # An assistant's long replies match a little of everything, and would crowd out the user's own words.
        own = [(visible.narrowed(Filter(role="user")), _DEPTH // 2)] if replies_are_long else []
        scopes = [(visible, depth), *dated, *own]
        meaning, (by_words, stats), by_time = await asyncio.gather(
            self._by_meaning(scopes if vectors else [], question, visible.user_id),
            self._by_words(scopes, question),
            # A period is read from its start, since its end is the week after.
            self._by_time(dated, "ASC") if dated else self._by_time(scopes[:1] if question.is_open else [], "DESC"),
        )
        ranked = _fuse([*by_words, *meaning.lists, *by_time])
        weights = stats.weights(question.terms)
        known = [term for term, count in zip(weights, stats.frequencies or [], strict=False) if count]
        rarest = {term: weights[term] for term in sorted(known, key=lambda term: -weights[term])[:_MAX_TERMS]}
        probe = Probe(rarest, stats, meaning.vector, self._model.space)
        pool = await load_pool(self._db, visible, ranked[:_CENTRES], ranked, probe)
        return Candidates(question, pool, weights, stats.chunks, meaning.coverage, meaning.warnings)

    async def _read(self, visible: Visibility, text: str, now: datetime) -> tuple[Question, bool]:
        params = Params()
        [(speakers, offset, replies_are_long)] = await self._db.fetch(
            f"""
            SELECT array_agg(DISTINCT name) FILTER (WHERE name IS NOT NULL AND role IN ('user', 'assistant')),
                (array_agg(utc_offset) FILTER (WHERE utc_offset <> 0))[1],
                sum(size) FILTER (WHERE role <> 'user') > 3 * sum(size) FILTER (WHERE role = 'user')
            FROM (SELECT name, role, utc_offset, octet_length(content) AS size
                FROM quoth.messages m WHERE {visible.on_messages(params)}
                ORDER BY ts DESC, seq DESC LIMIT {_RECENT}) recent
            """,
            *params,
        )
        # Plain UTC is what a caller gets by saying nothing. The user's own clock is then the better guess.
        if offset and now.tzinfo is UTC and 1 < now.year < 9999:
            now = now.astimezone(timezone(timedelta(seconds=offset)))
        return read_question(text, now, speakers or []), bool(replies_are_long)

    async def _by_words(
        self, scopes: list[tuple[Visibility, int]], question: Question
    ) -> tuple[list[list[int]], bm25.Statistics]:
        visible = scopes[0][0]
        query = LexicalQuery(question.terms, any_of(question.terms))
        stats = await bm25.statistics(self._db, visible, await user_state(self._db, visible.user_id))
        lists = []
        for scope, depth in scopes:
            found, stats = await bm25.best_matches(self._db, scope, query, stats, depth)
            lists.append([match.seq for match in found])
        return lists, stats

    async def _by_meaning(self, scopes: list[tuple[Visibility, int]], question: Question, user_id: str) -> _Meaning:
        if not scopes:
            return _Meaning(await self._embeddings.coverage(user_id), [])
        vector, coverage = await asyncio.gather(self._embed(question.gist), self._embeddings.coverage(user_id))
        if isinstance(vector, EmbedderError):
            return _Meaning(coverage, [f"Only keywords were searched. {vector.message}"])
        if coverage.pending:
            coverage = await self._embeddings.catch_up(user_id)
        model = self._model.ready()[1].fingerprint
        lists = [[match.seq for match in await nearest(self._db, scope, model, vector, n)] for scope, n in scopes]
        return _Meaning(coverage, gap_warnings(coverage), vector, lists)

    async def _embed(self, text: str) -> Vector | EmbedderError:
        try:
            return await self._model.embed_query(text)
        except EmbedderError as error:
            return error

    async def _by_time(self, scopes: list[tuple[Visibility, int]], order: str) -> list[list[int]]:
        lists = []
        for scope, depth in scopes:
            params = Params()
            where = scope.on_messages(params)
            sql = f"SELECT seq FROM quoth.messages m WHERE {where} ORDER BY ts {order}, seq {order} LIMIT {depth}"
            lists.append([row[0] for row in await self._db.fetch(sql, *params)])
        return lists


def _dated(visible: Visibility, question: Question) -> list[Visibility]:
    ranges = (question.instants(period, TOLD_WITHIN_DAYS) for period in question.periods)
    return [visible.narrowed(Filter(time_range=TimeRange(since=since, until=until))) for since, until in ranges]


def _fuse(lists: list[list[int]]) -> list[int]:
    votes: defaultdict[int, float] = defaultdict(float)
    for seqs in lists:
        for rank, seq in enumerate(seqs):
            votes[seq] += 1 / (_RANK_DAMPING + rank)
    return sorted(votes, key=lambda seq: -votes[seq])
