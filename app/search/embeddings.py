"""Keeps every message embedded: the background job, the catch-up before a query, and their status."""

import asyncio
import time
from contextlib import suppress

from app.db.address import Connection
from app.db.pool import Database
from app.errors import Unavailable
from app.jobs.queue import BACKLOG, Job, Queue
from app.log.message import Message
from app.log.users import lock_known_user
from app.models.embedder import EmbeddingFailed
from app.models.embedding import EmbeddingModel
from app.search.backlog import Backlog, Outcome, count_coverage, forget_vectors, least_coverage, users_behind
from app.search.schemas import Coverage, EmbeddingStatus, EnqueueRequest, EnqueueResult, ModelChoice
from app.search.sentences import spans_to_read
from app.text.chunking import Span, both_ends, chunks

EMBED_JOB = "embed"

# A slice is about half a second of the local model. Then the job goes to the back of the queue.
_SLICE_MESSAGES = 64
_SLICE_BYTES = 12_000
# A query embeds this many pending messages itself, so that it finds what was just said.
_CATCH_UP_MESSAGES = 32
_CATCH_UP_SECONDS = 5
_USERS_AT_ONCE = 1000


class Embeddings:
    def __init__(self, db: Database, queue: Queue, model: EmbeddingModel, max_chunks: int) -> None:
        self._db = db
        self._queue = queue
        self._model = model
        self._max_chunks = max_chunks

    async def follow_append(self, connection: Connection, user_id: str, _: list[str]) -> None:
        if self._model.embedder:
            await self._queue.request(connection, EMBED_JOB, [user_id])

    async def run_job(self, job: Job) -> float | None:
        self._model.ready()
        models = self._models()
        delays = []
        for model in models:
            await self._embed_slice(job.user_id, model, urgent=False)
            delays.append(await Backlog(self._db, job.user_id, model).seconds_until_due())
        if (delay := min((each for each in delays if each is not None), default=None)) is None:
            await self._backlog(job.user_id).drop_retired_models(models)
        return delay

    async def backfill(self) -> None:
        """Queue every user whom the model has not covered, as after a change of model or of its tuning."""
        self._model.ready()
        for model in self._models():
            await self._queue_users_behind(model)
        await self._queue.hurry(EMBED_JOB)

    async def rebuild(self, user_id: str) -> None:
        async with self._db.transaction() as connection:
            if await lock_known_user(connection, user_id):
                await forget_vectors(connection, user_id)
                await self.follow_append(connection, user_id, [])

    async def embed_for(self, user_id: str, seconds: float) -> None:
        """Work on a user's backlog for a while, in a process that runs no worker."""
        deadline = time.monotonic() + seconds
        with suppress(Unavailable):  # Searches report what is still pending.
            while not self._model.problem and time.monotonic() < deadline and (await self.coverage(user_id)).pending:
                for model in self._models():
                    await self._embed_slice(user_id, model, urgent=False)

    async def catch_up(self, user_id: str, tuned: bool = True) -> Coverage:
        """Embed the pending messages if they are few, and report what a search can then cover.

        A search that uses only the plain vectors passes `tuned=False`.
        """
        by_model = await count_coverage(self._db, user_id, self._models(tuned))
        coverage = least_coverage(by_model.values())
        if not coverage.pending or self._model.problem:
            return coverage
        # A process with another model, or with none, may have written these and left no job.
        await self._queue.ensure(EMBED_JOB, user_id)
        if not (behind := [model for model, own in by_model.items() if 0 < own.pending <= _CATCH_UP_MESSAGES]):
            return coverage
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                await asyncio.gather(*(self._embed_slice(user_id, model, urgent=True) for model in behind))
        return await self.coverage(user_id, tuned)

    async def coverage(self, user_id: str, tuned: bool = True) -> Coverage:
        return await self._coverage_of(user_id, self._models(tuned))

    async def status(self, user_id: str, choice: ModelChoice) -> EmbeddingStatus:
        provider, model, enabled = self.resolve(choice)
        backlog = self._backlog(user_id, enabled)
        coverage = await self._coverage_of(user_id, self._models() if enabled else [""])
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
            latest_embedding_at=await backlog.embedded_at(),
            error=self._model.problem or await self._queue.last_error(EMBED_JOB, user_id) or await backlog.last_error(),
        )

    async def enqueue(self, user_id: str, request: EnqueueRequest) -> EnqueueResult:
        provider, model, enabled = self.resolve(request)
        backlog = self._backlog(user_id, enabled)
        coverage = await self._coverage_of(user_id, self._models() if enabled else [""])
        scheduled = coverage.pending + await backlog.retry_failed(request.limit) if enabled else 0
        if scheduled:
            async with self._db.connection() as connection:
                await self._queue.request(connection, EMBED_JOB, [user_id])
            await self._queue.hurry(EMBED_JOB, user_id)
        missing = coverage.pending + coverage.failed
        return EnqueueResult(
            user_id=user_id,
            provider=provider,
            model=model,
            enabled=enabled,
            missing=missing,
            scheduled=scheduled,
        )

    def resolve(self, choice: ModelChoice) -> tuple[str | None, str | None, bool]:
        """The provider and model that a request means, and whether they are the configured ones."""
        if not (embedder := self._model.embedder):
            return choice.provider, choice.model, False
        chosen = (choice.provider or embedder.provider, choice.model or embedder.name)
        return *chosen, chosen == (embedder.provider, embedder.name)

    async def _coverage_of(self, user_id: str, models: list[str]) -> Coverage:
        return least_coverage((await count_coverage(self._db, user_id, models)).values())

    def _models(self, tuned: bool = True) -> list[str]:
        """The fingerprints under which every message is to have vectors."""
        if not (space := self._model.space):
            return [""]
        return (
            [space.tuned_fingerprint, space.fingerprint] if tuned and space.tuned_fingerprint else [space.fingerprint]
        )

    def _backlog(self, user_id: str, enabled: bool = True) -> Backlog:
        space = self._model.space
        return Backlog(self._db, user_id, space.fingerprint if space and enabled else "")

    async def _queue_users_behind(self, model: str) -> None:
        after = ""
        while user_ids := await users_behind(self._db, model, after, _USERS_AT_ONCE):
            async with self._db.connection() as connection:
                await self._queue.request(connection, EMBED_JOB, user_ids, BACKLOG)
            after = user_ids[-1]

    async def _embed_slice(self, user_id: str, model: str, urgent: bool) -> None:
        backlog = Backlog(self._db, user_id, model)
        epoch, messages = await backlog.take(_SLICE_MESSAGES, _SLICE_BYTES)
        if urgent:  # One very long message is the job's work, not a waiting caller's.
            messages = [each for each in messages if len(each.content) <= _SLICE_BYTES]
        if messages:
            embed = self._embed_chunks if model == self._model.ready()[1].fingerprint else self._read_sentences
            await backlog.store(epoch, await embed(messages, urgent))

    async def _read_sentences(self, messages: list[Message], urgent: bool) -> list[Outcome]:
        plans = await asyncio.to_thread(lambda: [spans_to_read(message) for message in messages])
        outcomes = []
        for message, spans in zip(messages, plans, strict=True):
            readings = await self._model.read([span.of(message.content) for span in spans], urgent=urgent)
            outcomes.append(Outcome(message, readings=list(zip(spans, readings, strict=True))))
        return outcomes

    async def _embed_chunks(self, messages: list[Message], urgent: bool) -> list[Outcome]:
        plans = await asyncio.to_thread(lambda: [self._spans(message) for message in messages])
        texts = [span.of(each.content) for each, (spans, _) in zip(messages, plans, strict=True) for span in spans]
        results = iter(await self._model.embed_texts(texts, urgent=urgent))
        outcomes = []
        for message, (spans, truncated) in zip(messages, plans, strict=True):
            own = [(span, next(results)) for span in spans]
            vectors = [(span, each) for span, each in own if not isinstance(each, EmbeddingFailed)]
            errors = [each.message for _, each in own if isinstance(each, EmbeddingFailed)]
            outcomes.append(Outcome(message, error=errors[0]) if errors else Outcome(message, vectors, truncated))
        return outcomes

    def _spans(self, message: Message) -> tuple[list[Span], bool]:
        """The chunks to embed, and whether some were left out. A long text keeps both its ends."""
        spans = list(chunks(message.content, self._model.ready()[0].chunk_tokens))
        return both_ends(spans, self._max_chunks), len(spans) > self._max_chunks


def gap_warnings(coverage: Coverage, things: str = "messages") -> list[str]:
    counts = (
        (coverage.pending, "are still waiting to be embedded"),
        (coverage.failed, "could not be embedded"),
        (coverage.truncated, "are too long to embed whole"),
    )
    return [
        f"{count} of {coverage.messages} {things} {state}, so search by meaning may miss them."
        for count, state in counts
        if count
    ]
