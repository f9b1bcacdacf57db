"""Embeds a backlog of texts: in the background job, or at once before a query. Messages and notes both use it."""

import asyncio
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol
from uuid import UUID

from app.access.authorised import AuthorisedId
from app.db.pool import Database
from app.errors import ErasedMeanwhile, Unavailable
from app.jobs.queue import BACKLOG, FRESH, Job, Queue
from app.log.users import user_state
from app.models.embedder import EmbeddingFailed, Vector
from app.models.embedding import EmbeddingModel, VectorSpace
from app.models.tuning import Reading
from app.offload import in_process
from app.search.schemas import Coverage
from app.text.chunking import Span
from app.text.embedded_spans import spans_to_embed, spans_to_read

# After one slice, which takes the local model a second or two, a job goes to the back of the queue.
SLICE_TEXTS, _SLICE_BYTES = 128, 36_000
_CATCH_UP_BYTES = 12_000
NO_MODEL = "none"
# A query embeds this many pending texts itself, so that it finds what was just said.
_CATCH_UP_TEXTS = 32
_CATCH_UP_SECONDS = 5
_USERS_AT_ONCE = 1000
# A failure can be the endpoint's bad moment, so a text is tried again. This is the wait, by its earlier failures.
_RETRY_SECONDS = {0: 60, 1: 240, 2: 960}


class Stage(NamedTuple):
    """One pass over a backlog, whose progress is kept under `fingerprint`. It runs one model or both."""

    fingerprint: str
    plain: bool = False
    tuned: bool = False


@dataclass
class PendingText:
    """A text that is due, and then what the models made of it."""

    seq: int
    content: str
    role: str
    attempts: int
    vectors: list[tuple[Span, Vector]] = field(default_factory=list)
    readings: list[tuple[Span, Reading]] = field(default_factory=list)
    truncated: bool = False
    error: str | None = None

    @property
    def retry_seconds(self) -> int | None:
        return _RETRY_SECONDS.get(self.attempts) if self.error else None


class Backlog(Protocol):
    """Where one kind of text keeps its vectors, and its account of what is left to do."""

    job: str

    def stages(self, space: VectorSpace) -> list[Stage]: ...

    async def stages_due(self, user_id: AuthorisedId, stages: list[Stage]) -> list[Stage]:
        """Those of `stages` that should each do a slice now."""

    async def coverage(self, user_id: AuthorisedId, fingerprints: list[str]) -> dict[str, Coverage]: ...

    async def take(self, user_id: AuthorisedId, epoch: UUID, fingerprint: str, most_bytes: int) -> list[PendingText]:
        """One slice of the texts that are due, the most urgent first."""

    async def store(
        self, user_id: AuthorisedId, epoch: UUID, fingerprint: str, done: Sequence[PendingText]
    ) -> None: ...

    async def seconds_until_due(self, user_id: AuthorisedId, fingerprint: str) -> float | None:
        """How long until the next text is due, or None if none is left that will be tried without being asked."""

    async def retry_failed(self, user_id: AuthorisedId, fingerprint: str, limit: int | None) -> int: ...

    async def users_behind(self, fingerprint: str, after: str, limit: int) -> list[AuthorisedId]: ...


class EmbeddingPipeline:
    def __init__(self, db: Database, queue: Queue, model: EmbeddingModel, max_chunks: int, backlog: Backlog) -> None:
        self._db = db
        self._queue = queue
        self._model = model
        self._max_chunks = max_chunks
        self._backlog = backlog

    async def run_job(self, job: Job) -> float | None:
        self._model.ready()
        await self._embed_most_urgent(job.user_id)
        delays = [await self._backlog.seconds_until_due(job.user_id, stage.fingerprint) for stage in self.stages()]
        return min((delay for delay in delays if delay is not None), default=None)

    async def backfill(self) -> None:
        """Queue every user whom the model has not covered, as after a change of model or of its tuning."""
        self._model.ready()
        for stage in self.stages():
            after = ""
            while user_ids := await self._backlog.users_behind(stage.fingerprint, after, _USERS_AT_ONCE):
                await self._queue.submit(self._backlog.job, user_ids, BACKLOG)
                after = user_ids[-1]

    async def retry_failed(self, user_id: AuthorisedId, limit: int | None) -> int:
        """Try texts that failed again, and whatever is pending, without waiting. Returns how many had failed."""
        retried = [await self._backlog.retry_failed(user_id, stage.fingerprint, limit) for stage in self.stages()]
        await self.hurry(user_id)
        return max(retried)

    async def hurry(self, user_id: AuthorisedId) -> None:
        """Have the job run now if anything is pending, even if it is backing off or parked."""
        if (await self.coverage(user_id)).pending:
            await self._queue.submit(self._backlog.job, [user_id], FRESH)
            await self._queue.hurry(self._backlog.job, user_id)

    async def embed_for(self, user_id: AuthorisedId, seconds: float) -> None:
        """Work on a user's backlog for a while, in a process that runs no worker."""
        deadline = time.monotonic() + seconds
        with suppress(Unavailable, ErasedMeanwhile):  # Searches report what is still pending.
            while not self._model.problem and time.monotonic() < deadline and (await self.coverage(user_id)).pending:
                await self._embed_most_urgent(user_id)

    async def catch_up(self, user_id: AuthorisedId, tuned: bool = True) -> Coverage:
        """Embed the pending texts if they are few, and report what a search can then cover.

        A search that uses only the plain vectors passes `tuned=False`.
        """
        return await self._catch_up(user_id, self.stages(tuned))

    async def catch_up_tuned(self, user_id: AuthorisedId) -> None:
        """Like `catch_up`, for a caller that uses no plain vectors."""
        if stages := [stage for stage in self.stages() if stage.tuned]:
            await self._catch_up(user_id, stages)

    async def _catch_up(self, user_id: AuthorisedId, stages: list[Stage]) -> Coverage:
        fingerprints = [stage.fingerprint for stage in stages]
        by_stage = await self._backlog.coverage(user_id, fingerprints)
        coverage = _joint_coverage(by_stage.values())
        if not coverage.pending or self._model.problem:
            return coverage
        # A process with another model, or with none, may have written these and left no job.
        await self._queue.ensure(self._backlog.job, user_id)
        behind = [stage for stage in stages if 0 < by_stage[stage.fingerprint].pending <= _CATCH_UP_TEXTS]
        if not behind:
            return coverage
        with suppress(Unavailable, ErasedMeanwhile, TimeoutError):
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                await asyncio.gather(*(self._embed_slice(user_id, stage, urgent=True) for stage in behind))
        return _joint_coverage((await self._backlog.coverage(user_id, fingerprints)).values())

    async def coverage(self, user_id: AuthorisedId) -> Coverage:
        fingerprints = [stage.fingerprint for stage in self.stages()]
        return _joint_coverage((await self._backlog.coverage(user_id, fingerprints)).values())

    def stages(self, tuned: bool = True) -> list[Stage]:
        """The passes that each text goes through. `tuned=False` leaves out those that make no plain vectors.

        Without a model there is one stage that nothing has passed, so that all texts count as pending.
        """
        stages = self._backlog.stages(self._model.space) if self._model.space else [Stage(NO_MODEL, plain=True)]
        return [stage for stage in stages if tuned or stage.plain]

    async def _embed_most_urgent(self, user_id: AuthorisedId) -> None:
        for stage in await self._backlog.stages_due(user_id, self.stages()):
            await self._embed_slice(user_id, stage, urgent=False)

    async def _embed_slice(self, user_id: AuthorisedId, stage: Stage, urgent: bool) -> None:
        if not (epoch := (await user_state(self._db, user_id)).epoch):
            return
        texts = await self._backlog.take(user_id, epoch, stage.fingerprint, _CATCH_UP_BYTES if urgent else _SLICE_BYTES)
        if urgent:  # One very long text is the job's work, not a waiting caller's.
            texts = [text for text in texts if len(text.content) <= _CATCH_UP_BYTES]
        if not texts:
            return
        if stage.plain:
            await self._embed_chunks(user_id, texts, urgent)
        if stage.tuned:
            await self._read_sentences(user_id, texts, urgent)
        await self._backlog.store(user_id, epoch, stage.fingerprint, texts)

    async def _embed_chunks(self, user_id: AuthorisedId, texts: list[PendingText], urgent: bool) -> None:
        pieces: list[tuple[PendingText, Span]] = []
        embedder, _ = self._model.ready()
        for text in texts:
            spans, text.truncated = await in_process(
                len(text.content), spans_to_embed, text.content, embedder.chunk_tokens, self._max_chunks
            )
            pieces += [(text, span) for span in spans]
        results = await self._model.embed_texts(user_id, _contents(pieces), urgent=urgent)
        for (text, span), result in zip(pieces, results, strict=True):
            if isinstance(result, EmbeddingFailed):
                # One failed chunk fails the whole text.
                text.error = text.error or result.message
                text.vectors = []
                text.truncated = False
            elif not text.error:
                text.vectors.append((span, result))

    async def _read_sentences(self, user_id: AuthorisedId, texts: list[PendingText], urgent: bool) -> None:
        pieces = [
            (text, span)
            for text in texts
            for span in await in_process(len(text.content), spans_to_read, text.content, text.role)
        ]
        readings = await self._model.read_texts(user_id, _contents(pieces), urgent=urgent)
        for (text, span), reading in zip(pieces, readings, strict=True):
            text.readings.append((span, reading))


def _contents(pieces: Sequence[tuple[PendingText, Span]]) -> list[str]:
    return [span.of(text.content) for text, span in pieces]


def _joint_coverage(coverages: Collection[Coverage]) -> Coverage:
    """What can be searched with all the models. Each takes the texts in the same order, so their gaps overlap."""
    return Coverage.of(
        messages=max(coverage.messages for coverage in coverages),
        pending=max(coverage.pending for coverage in coverages),
        failed=max(coverage.failed for coverage in coverages),
        truncated=max(coverage.truncated for coverage in coverages),
    )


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
