"""Keeps every message embedded, and reports how far that has come."""

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.pool import Database
from app.jobs.queue import Job, Queue
from app.log.transactions import LogChange, UserTransactions
from app.models.embedding import EmbeddingModel
from app.search.backlog import EMBED_JOB, MessageBacklog
from app.search.pipeline import NO_MODEL, EmbeddingPipeline
from app.search.schemas import Coverage, EmbeddingStatus, EnqueueRequest, EnqueueResult, ModelChoice
from app.search.segments.builder import SegmentBuilder


class Embeddings(EmbeddingPipeline):
    def __init__(
        self,
        db: Database,
        transactions: UserTransactions,
        queue: Queue,
        model: EmbeddingModel,
        max_chunks: int,
        segments: SegmentBuilder,
    ) -> None:
        self._segments = segments
        self._messages = MessageBacklog(db, transactions)
        self.followers = self._messages.followers
        super().__init__(db, queue, model, max_chunks, self._messages)

    async def follow(self, connection: Connection, change: LogChange) -> None:
        if change.kind == "append" and self._model.embedder:
            await self._queue.request(connection, EMBED_JOB, [change.user_id])

    async def run_job(self, job: Job) -> float | None:
        if (delay := await super().run_job(job)) is None:
            await self._messages.drop_retired_models(job.user_id, [stage.fingerprint for stage in self.stages()])
            await self._segments.request_if_behind(job.user_id)
        return delay

    async def rebuild(self, user_id: AuthorisedId) -> None:
        await self._messages.reopen(user_id)
        if self._model.embedder:
            await self.hurry(user_id)

    async def status(self, user_id: AuthorisedId, choice: ModelChoice) -> EmbeddingStatus:
        provider, model, enabled = self.resolve(choice)
        fingerprint = self._model.space.fingerprint if enabled and self._model.space else NO_MODEL
        coverage = await self._coverage_if(enabled, user_id)
        held_up = self._model.problem or await self._queue.last_error(EMBED_JOB, user_id)
        return EmbeddingStatus(
            user_id=user_id,
            provider=provider,
            model=model,
            enabled=enabled,
            messages=coverage.messages,
            embeddings=coverage.embedded,
            candidates=coverage.embedded,
            pending=coverage.pending,
            failed=coverage.failed,
            truncated=coverage.truncated,
            latest_embedding_at=await self._messages.embedded_at(user_id, fingerprint),
            error=held_up or await self._messages.last_error(user_id, fingerprint),
        )

    async def enqueue(self, user_id: AuthorisedId, request: EnqueueRequest) -> EnqueueResult:
        provider, model, enabled = self.resolve(request)
        coverage = await self._coverage_if(enabled, user_id)
        scheduled = 0
        if enabled:
            scheduled = coverage.pending + await self.retry_failed(user_id, request.limit)
        return EnqueueResult(
            user_id=user_id,
            provider=provider,
            model=model,
            enabled=enabled,
            missing=coverage.pending + coverage.failed,
            scheduled=scheduled,
        )

    def resolve(self, choice: ModelChoice) -> tuple[str | None, str | None, bool]:
        """The provider and model that a request means, and whether they are the configured ones."""
        if not (embedder := self._model.embedder):
            return choice.provider, choice.model, False
        provider, model = choice.provider or embedder.provider, choice.model or embedder.name
        return provider, model, (provider, model) == (embedder.provider, embedder.name)

    async def _coverage_if(self, enabled: bool, user_id: AuthorisedId) -> Coverage:
        """The user's coverage. Under a model that is not the configured one, every message is pending."""
        if enabled:
            return await self.coverage(user_id)
        by_model = await self._messages.coverage(user_id, [NO_MODEL])
        return by_model[NO_MODEL]
