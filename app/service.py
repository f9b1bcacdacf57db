"""Puts the parts together. Every door calls this one core."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from app.access.authorised import AuthorisedId
from app.access.grant import Grant
from app.access.keys import Keys
from app.access.throttle import RateLimiter, Slots, Tally
from app.citations.claims import Submission
from app.context.assembler import ContextAssembler
from app.context.continuation import Continuation
from app.context.finding import EvidenceFinder
from app.context.schemas import Context, ContextRequest
from app.db.cursors import Cursors
from app.db.instance import secret_key
from app.db.locate import locate_database
from app.db.migrate import migrate
from app.db.pool import Database, open_database
from app.errors import Unavailable
from app.jobs.queue import Job, Queue
from app.jobs.worker import Handler, Worker
from app.log.append import Appender
from app.log.erase import Eraser
from app.log.erasures import Erasures
from app.log.fields import check_id_length, check_query_length
from app.log.loading import attach
from app.log.read import MessageReader
from app.log.retention import EVERYONE, RETENTION_JOB, Retention
from app.log.retraction import Retractor
from app.log.schemas import ErasedMessages, ErasureQuery
from app.log.summaries import Summaries
from app.log.terms import REINDEX_JOB, rebuild_terms
from app.log.transactions import UserTransactions
from app.log.visibility import Visibility
from app.models.chat import ChatModel
from app.models.embedding import EmbeddingModel
from app.notes.notes import Notes
from app.notes.schemas import NoteHits, NoteSearch
from app.observations.condenser import Condenser
from app.observations.observations import Observations
from app.observations.observer import Observer
from app.observations.store import OBSERVE_JOB
from app.profile.marker import PROFILE_JOB, ProfileMarker
from app.profile.profiles import Profiles
from app.recall.agent.budget import Budget
from app.recall.agent.submission import check_from_outside
from app.recall.judge import Case, Verdict, judge
from app.recall.recaller import Recaller
from app.recall.schemas import RecallRequest, RecallResult
from app.recall.skills.library import SkillLibrary
from app.recall.sources import Matches, SearchKind, Sources
from app.recall.task import OnStep
from app.recall.view import View
from app.search.backlog import EMBED_JOB
from app.search.embeddings import Embeddings
from app.search.lexical import LexicalSearch
from app.search.ranking.candidates import CandidateGatherer
from app.search.ranking.ranker import Ranker
from app.search.ranking.scorer import Scorers
from app.search.schemas import (
    EnqueueRequest,
    EnqueueResult,
    LexicalRequest,
    LexicalResult,
    RankedRequest,
    RankedResult,
    SemanticRequest,
    SemanticResult,
)
from app.search.segments.builder import SegmentBuilder
from app.search.segments.cache import SegmentCache
from app.search.segments.retrievers import Retrievers
from app.search.segments.store import SEGMENT_JOB
from app.search.semantic import SemanticSearch
from app.settings import MIB, Settings
from app.text.fences import Fences
from app.transfer.export import export
from app.transfer.importer import Importer
from app.transfer.restore import Stores
from app.turn.chatting import TurnChat
from app.turn.committer import TurnCommitter
from app.turn.placing import ConversationFinder
from app.turn.preparer import TurnPreparer
from app.working_memory.keeper import WorkingMemory

if TYPE_CHECKING:
    from app.proxy.proxy import Proxy

_RETRY_SECONDS = 5


class _Secrets(NamedTuple):
    """Keys that all processes on one database share."""

    cursor: bytes
    fence: bytes
    erasure: bytes

    @classmethod
    async def load(cls, db: Database) -> "_Secrets":
        return cls(
            cursor=await secret_key(db, "cursor_key"),
            fence=await secret_key(db, "fence_key"),
            erasure=await secret_key(db, "erasure_key"),
        )


class Service:
    """Holds every part of the core. A door calls a part directly, or a method here where several parts are needed."""

    def __init__(self, settings: Settings, db: Database, secrets: _Secrets, tally: Tally) -> None:
        self.settings = settings
        self.db = db
        self.keys = Keys(db, settings)
        self.rate_limiter = RateLimiter(tally, settings.rate_limit)
        max_recalls = settings.max_concurrent_recalls
        refusal = f"{max_recalls} recalls are running, which is the limit (QUOTH_MAX_CONCURRENT_RECALLS)."
        self._recalls = Slots(tally, "recall", max_recalls, refusal)
        self.queue = queue = Queue(db)
        self.model = EmbeddingModel(db, settings)
        self.chat_model = _chat_model(settings)
        self.judge_model = _chat_model(settings.for_role("judge")) if settings.bench_routes else None
        cursors, fences, erasures = Cursors(secrets.cursor), Fences(secrets.fence), Erasures(secrets.erasure)

        self.transactions = transactions = UserTransactions(db, queue, erasures, settings)
        self.reader = MessageReader(db, cursors)
        self.summaries = Summaries(db, cursors, erasures)
        self.appender = Appender(db, transactions, settings, fences)
        self.retractor = Retractor(transactions, settings)
        self.eraser = Eraser(db, transactions, queue, erasures)
        self.retention = Retention(db, self.summaries, self.eraser, settings.retention_days)

        segment_cache = SegmentCache(db, settings.search_cache_mib * MIB)
        self.segments = SegmentBuilder(db, transactions, queue, self.model, segment_cache)
        self.embeddings = Embeddings(db, transactions, queue, self.model, settings.embedding_max_chunks, self.segments)
        gatherer = CandidateGatherer(db, self.model, self.embeddings, Retrievers(db, queue, segment_cache))
        self.ranker = Ranker(db, self.model, gatherer, Scorers.load(settings.ranking_weights))
        self._lexical = LexicalSearch(db, cursors)
        self._semantic = SemanticSearch(db, self.model, self.embeddings)
        self.marker = ProfileMarker(db, transactions, queue, self.model)
        self.profiles = Profiles(db, self.marker, self.embeddings)
        self.embeddings.followers.append(self.marker.follow_readings)
        self._sources = Sources(self.reader, self.summaries, self.ranker, self._lexical, self._semantic, self.profiles)

        self.working_memory = WorkingMemory(db, transactions, cursors, settings)
        self._condenser = _condenser(settings.for_role("observer"), self.reader)
        self._observer = Observer(db, transactions, queue, settings, self._condenser)
        self.observations = Observations(db, transactions, queue, cursors, settings, self._observer)
        self.notes = Notes(db, transactions, queue, cursors, settings, self.model, self.chat_model)
        transactions.dependants += [
            part.follow
            for part in (self.embeddings, self.segments, self.marker, self.working_memory, self.observations)
        ]

        self.skills = SkillLibrary(settings.skills_dir)
        self._recaller = Recaller(
            self._sources, self.notes.recaller.bearing_on, self.skills, self.chat_model, Budget.from_settings(settings)
        )
        self._assembler = ContextAssembler(
            settings,
            db,
            self.reader,
            EvidenceFinder(self.reader, self.ranker),
            self.profiles,
            self.working_memory,
            self.observations,
            self.notes,
            fences,
        )
        self.turn_preparer = TurnPreparer(
            db, settings, cursors, self.appender, ConversationFinder(db, erasures), self._assembler
        )
        self.turn_committer = TurnCommitter(cursors, transactions, self.appender, self.retractor)
        self.chatter = TurnChat(self.reader, self.turn_preparer, self.turn_committer, self.chat_model)
        self.proxy = _proxy(settings, self.turn_preparer, self.turn_committer)
        stores = Stores(db, transactions, self.appender, self.retractor, self.notes.book)
        self.importer = Importer(stores, settings, tally)

    async def lexical_search(self, user_id: AuthorisedId, request: LexicalRequest) -> LexicalResult:
        self._check_query("query_text", request.query_text)
        return await self._lexical.search(request.visibility(user_id), request)

    async def semantic_search(self, user_id: AuthorisedId, request: SemanticRequest) -> SemanticResult:
        self._check_query("query_text", request.query_text or "")
        result = await self._semantic.search(request.visibility(user_id), request)
        if request.wants_attachments:
            result.warnings += await attach(self.db, result.items)
        return result

    async def search(self, user_id: AuthorisedId, request: RankedRequest) -> RankedResult:
        self._check_query("query_text", request.query_text)
        result = await self.ranker.search(request.visibility(user_id), request)
        if request.wants_attachments:
            result.warnings += await attach(self.db, result.items)
        return result

    async def recall(
        self, user_id: AuthorisedId, request: RecallRequest, on_step: OnStep | None = None
    ) -> RecallResult:
        self._check_query("question", request.question)
        check_id_length(request.conversation_id, "conversation_id", self.settings)
        with self._recalls.taken(user_id):
            result = await self._recaller.recall(user_id, request, on_step)
        result.warnings += await attach(self.db, result.evidence)
        return result

    async def enqueue_embeddings(self, user_id: AuthorisedId, request: EnqueueRequest) -> EnqueueResult:
        """Queue messages for embedding, and retry the notes that failed. The result counts only the messages."""
        result = await self.embeddings.enqueue(user_id, request)
        if result.enabled:
            await self.notes.vectors.retry_failed(user_id, request.limit)
        return result

    async def find(self, visible: Visibility, query: str, by: SearchKind, limit: int) -> Matches:
        """Any of the three searches, with what is needed to cut each hit to its passage."""
        self._check_query("query", query)
        return await self._sources.find(visible, query, by, limit, datetime.now(UTC))

    async def check_citations(self, user_id: AuthorisedId, submission: Submission) -> tuple[View, list[str]]:
        return await check_from_outside(self.reader, Visibility(user_id), submission)

    async def context(self, user_id: AuthorisedId, request: ContextRequest, grant: Grant) -> Context:
        return (await self._assembler.assemble(user_id, grant, request, Continuation())).context

    async def search_notes(self, user_id: AuthorisedId, request: NoteSearch) -> NoteHits:
        self._check_query("query_text", request.query_text)
        return await self.notes.searcher.search(user_id, request)

    async def erase_messages(self, user_id: AuthorisedId, query: ErasureQuery) -> ErasedMessages:
        """Erase the messages that the query selects. If that is a whole import, its notes are erased too."""
        erased = await self.eraser.messages(user_id, query)
        if query.import_id and not (query.since or query.until or query.conversation_id):
            erased.notes = await self.notes.book.erase_imported(user_id, query.import_id, query.dry_run)
        return erased

    async def export(self, user_id: AuthorisedId) -> AsyncIterator[bytes]:
        return await export(self.db, self.transactions, user_id)

    async def judge(self, case: Case) -> Verdict:
        for field in ("question", "gold_answer", "pred_answer"):
            self._check_query(field, getattr(case, field) or "")
        if not self.judge_model:
            raise Unavailable("No model is set to judge with. Set QUOTH_JUDGE_MODEL and QUOTH_JUDGE_BASE_URL.")
        return await judge(self.judge_model, case)

    @property
    def handlers(self) -> dict[str, Handler]:
        """The function that runs each kind of job. Kinds that the settings turn off are left out."""
        embedding = {EMBED_JOB: self.embeddings.run_job} if self.model.embedder else {}
        always = {
            OBSERVE_JOB: self._observer.run_job,
            PROFILE_JOB: self.marker.run_job,
            REINDEX_JOB: self._rebuild_terms,
            SEGMENT_JOB: self.segments.run_job,
        }
        retention = {RETENTION_JOB: self.retention.run_job} if self.retention.days else {}
        return {**always, **self.notes.handlers, **embedding, **retention}

    async def work(self) -> None:
        """Run background jobs until cancelled."""
        await Worker(self.queue, self.handlers).run()

    async def resume_jobs(self) -> None:
        """Queue what the present settings call for and earlier ones did not, such as vectors from a new model."""
        for kind in self.handlers:  # Whatever held a job up, or parked it, may have been mended.
            await self.queue.hurry(kind)
        if self.retention.days:
            await self.queue.submit(RETENTION_JOB, [EVERYONE])
        await self.notes.resume_jobs()
        await self.marker.backfill()
        if not self.model.problem:
            await self.embeddings.backfill()
            await self.notes.vectors.backfill()

    async def resume_jobs_when_able(self) -> None:
        """Resume jobs as soon as the database answers, and again when an embedder that had failed has loaded."""
        while True:
            try:
                await self.resume_jobs()
                if not (self.model.embedder and self.model.problem):
                    return
                await self.model.wait_until_loaded()
            except Unavailable:
                await asyncio.sleep(_RETRY_SECONDS)

    async def close(self) -> None:
        await self.queue.bell.close()
        observer_model = self._condenser.model if self._condenser else None
        for client in (self.model.embedder, self.chat_model, self.judge_model, observer_model, self.proxy):
            if client:
                await client.close()

    async def _rebuild_terms(self, job: Job) -> None:
        await rebuild_terms(self.db, self.transactions, job.user_id)
        await self.notes.rebuild_terms(job.user_id)

    def _check_query(self, field: str, text: str) -> None:
        check_query_length(text, field, self.settings)


def _chat_model(settings: Settings | None) -> ChatModel | None:
    if not (settings and settings.llm_base_url):
        return None
    from app.models.chat_client import ChatClient  # The SDK is slow to import.

    return ChatClient(settings)


def _proxy(settings: Settings, preparer: TurnPreparer, committer: TurnCommitter) -> "Proxy | None":
    if not settings.proxy:
        return None
    from app.proxy.proxy import Proxy  # httpx is slow to import.

    return Proxy(settings, preparer, committer)


def _condenser(settings: Settings | None, reader: MessageReader) -> Condenser | None:
    model = _chat_model(settings)
    return Condenser(model, settings, reader) if model and settings else None


@asynccontextmanager
async def open_service(
    settings: Settings, embedder: bool = True, background: bool = True, tally_file: Path | None = None
) -> AsyncIterator[Service]:
    """Start what the service needs, and stop it all again on the way out, however that comes.

    A short command can do without loading the `embedder`, and without `background` work. The workers of one
    server share a `tally_file`.
    """
    async with locate_database(settings) as address:
        await migrate(address)
        async with open_database(address, settings) as db:
            secrets = await _Secrets.load(db)
            tally = Tally(tally_file)
            service = Service(settings, db, secrets, tally)
            tasks: list[asyncio.Task[None]] = []
            try:
                service.skills.catalogue()  # Reports broken skills now, not at the first recall.
                if embedder:
                    await service.model.load()
                else:
                    await service.model.read_space()
                if background:
                    tasks.append(asyncio.create_task(service.resume_jobs_when_able()))
                if background and settings.run_worker:
                    tasks.append(asyncio.create_task(service.work()))
                yield service
            finally:
                await _stop(tasks)
                await service.close()
                tally.close()


async def _stop(tasks: list[asyncio.Task[None]]) -> None:
    """Cancel the tasks until they end. Once may not do: a database error in a clean-up can replace a cancellation."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=_RETRY_SECONDS)
    await asyncio.gather(*tasks, return_exceptions=True)
