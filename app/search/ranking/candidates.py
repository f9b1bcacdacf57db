"""Chooses the messages worth scoring: the best by words and by meaning, those of the days asked about,
and the neighbours of the most promising, since an answer often lacks the words of its question.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, timezone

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

_DEPTH = 50  # Taken from each search.
_TUNED_DEPTH = 20
_CENTRES = 24
_RECENT = 100  # The latest messages tell who speaks here, and in which time zone.
_RANK_DAMPING = 10


@dataclass(frozen=True)
class Candidates:
    question: Question
    pool: Pool
    weights: dict[str, float]  # Of all the question's terms, also those that occur nowhere.
    chunks: int
    coverage: Coverage
    warnings: list[str]
    is_by_meaning: bool  # False if the question could not be embedded.

    @property
    def means(self) -> RankingMode:
        return (
            RankingMode.TUNED
            if self.pool.sentences
            else RankingMode.VECTORS
            if self.pool.meanings
            else RankingMode.KEYWORDS
        )


@dataclass
class _Meaning:
    coverage: Coverage
    warnings: list[str]
    vector: Vector | None = None
    reading: Reading | None = None
    lists: list[list[int]] = field(default_factory=list)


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
        means: RankingMode = RankingMode.TUNED,
    ) -> Candidates:
        """`earlier` has the turns before the question, oldest first. `means` is the most that may be used."""
        if means is RankingMode.TUNED and not self._model.is_tuned:
            means = RankingMode.VECTORS
        question, replies_are_long, user = await self._read(visible, text, now)
        if earlier:
            question = await with_conversation(question, earlier, self._model if means is RankingMode.TUNED else None)
        depth = max(_DEPTH, limit)
        dated = [(each, DATED_DEPTH) for each in dated_scopes(visible, question)]
        # An assistant's long replies match a little of everything, and would crowd out the user's own words.
        own = [(visible.narrowed(Filter(role="user")), _DEPTH // 2)] if replies_are_long else []
        scopes = [(visible, depth), *dated, *own]
        # The two local models fill two cores, and statements beside them would only slow both. Any other embedder
        # leaves room for the search by words.
        early = await self._understand(question, visible.user_id, means) if means is RankingMode.TUNED else None
        retriever = await self._retrievers.choose(visible, user, self._model.space)
        meaning, (by_words, stats), in_periods = await asyncio.gather(
            self._by_meaning(retriever, scopes, question, means, early),
            _by_words(retriever, scopes, question.terms),
            by_time(self._db, visible, question, depth),
        )
        ranked = _fuse([*by_words, *meaning.lists, *in_periods])
        weights = stats.weights(question.terms)
        known = [term for term, count in zip(weights, stats.frequencies or [], strict=False) if count]
        rarest = {term: weights[term] for term in sorted(known, key=lambda term: -weights[term])[:MOST_TERMS]}
        reading = meaning.reading
        probe = Probe(rarest, stats, meaning.vector, reading.as_question if reading else None, self._model.space)
        pool = await load_pool(self._db, visible, ranked[:_CENTRES], ranked, probe)
        question = replace(question, reading=reading)
        return Candidates(
            question,
            pool,
            weights,
            stats.chunks,
            meaning.coverage,
            visible.warnings + meaning.warnings,
            meaning.vector is not None,
        )

    async def _read(self, visible: Visibility, text: str, now: datetime) -> tuple[Question, bool, UserState]:
        params = Params()
        [(speakers, offset, replies_are_long, counters)] = await self._db.fetch(
            f"""
            SELECT array_agg(DISTINCT name) FILTER (WHERE name IS NOT NULL AND role IN ('user', 'assistant')),
                (array_agg(utc_offset) FILTER (WHERE utc_offset <> 0))[1],
                sum(size) FILTER (WHERE role <> 'user') > 3 * sum(size) FILTER (WHERE role = 'user'),
                (SELECT ARRAY[last_seq, message_count, chunk_count, token_count] FROM quoth.users
                    WHERE user_id = {params(visible.user_id)})
            FROM (SELECT name, role, utc_offset, octet_length(content) AS size
                FROM quoth.messages m WHERE {visible.on_messages(params)}
                ORDER BY ts DESC, seq DESC LIMIT {_RECENT}) recent
            """,
            *params,
        )
        # Plain UTC is what a caller gets by saying nothing. The user's own clock is then the better guess.
        if offset and now.tzinfo is UTC and 1 < now.year < 9999:
            now = now.astimezone(timezone(timedelta(seconds=offset)))
        question = await in_thread(len(text), lambda: read_question(text, now, speakers or []))
        return question, bool(replies_are_long), UserState(None, *counters or ())

    async def _understand(self, question: Question, user_id: AuthorisedId, means: RankingMode) -> _Meaning:
        """The question's vectors. What was just said is embedded too, so that it can be found."""
        if means is RankingMode.KEYWORDS:
            return _Meaning(await self._embeddings.coverage(user_id), [])
        vector, reading, coverage = await asyncio.gather(
            self._embed(user_id, question.gist),
            self._model.read_query(user_id, question.gist) if means is RankingMode.TUNED else asyncio.sleep(0),
            self._embeddings.coverage(user_id),
        )
        if isinstance(vector, EmbedderError):
            return _Meaning(coverage, [f"Only keywords were searched. {vector.message}"])
        if coverage.pending:
            coverage = await self._embeddings.catch_up(user_id)
        return _Meaning(coverage, gap_warnings(coverage), vector, reading)

    async def _by_meaning(
        self,
        retriever: ExactRetriever,
        scopes: list[tuple[Visibility, int]],
        question: Question,
        means: RankingMode,
        understood: _Meaning | None,
    ) -> _Meaning:
        visible = scopes[0][0]
        meaning = understood or await self._understand(question, visible.user_id, means)
        if meaning.vector is None:
            return meaning
        space, searches = self._model.ready()[1], []
        if meaning.reading:
            searches.append(retriever.by_meaning(visible, space, meaning.reading.as_question, True, _TUNED_DEPTH))
            # The tuned search takes the place of the plain one's tail, so that the pool stays about as large.
            scopes = [(scope, depth - _TUNED_DEPTH if depth == _DEPTH else depth) for scope, depth in scopes]
        searches += [retriever.by_meaning(scope, space, meaning.vector, False, depth) for scope, depth in scopes]
        return replace(meaning, lists=await asyncio.gather(*searches))

    async def _embed(self, user_id: AuthorisedId, text: str) -> Vector | EmbedderError:
        try:
            return await self._model.embed_query(user_id, text)
        except EmbedderError as error:
            return error


async def _by_words(
    retriever: ExactRetriever, scopes: list[tuple[Visibility, int]], terms: list[str]
) -> tuple[list[list[int]], bm25.Statistics]:
    """All scopes are scored by the statistics of the first, which is the widest."""
    stats, lists = await retriever.statistics(scopes[0][0], terms), []
    for scope, depth in scopes:
        seqs, stats = await retriever.by_words(scope, terms, stats, depth)
        lists.append(seqs)
    return lists, stats


def _fuse(lists: list[list[int]]) -> list[int]:
    votes: defaultdict[int, float] = defaultdict(float)
    for seqs in lists:
        for rank, seq in enumerate(seqs):
            votes[seq] += 1 / (_RANK_DAMPING + rank)
    return sorted(votes, key=lambda seq: -votes[seq])
