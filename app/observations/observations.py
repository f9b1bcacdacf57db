"""What the rest of Quoth asks of observations: their state for a context, their list, and their removal."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from app.access.authorised import AuthorisedId
from app.citations.schemas import Citation
from app.citations.stored import CitedSpan, read_citations
from app.db.address import Connection
from app.db.cursors import Cursors
from app.db.pool import Database
from app.jobs.queue import Queue
from app.log.transactions import LogChange, UserTransactions
from app.observations.observation import Observation
from app.observations.observer import Observer
from app.observations.schemas import Dropped, ObservationItem, ObservationPage, ObservationQuery
from app.observations.store import OBSERVE_JOB, StreamStore, drop_streams, invalidate_observations, observed_subjects
from app.observations.stream import STEP, ObservationBatch, Stream
from app.settings import Settings

_OVERDUE = 1.2  # Observations are overdue once the unobserved tokens are this many times the threshold.
_POLL_SECONDS = 0.03


@dataclass(frozen=True)
class _ListEntry:
    subject: str
    batch: ObservationBatch
    index: int
    observation: Observation
    active: bool

    @property
    def position(self) -> tuple[str, int, int, int]:
        return self.subject, self.batch.first_seq, self.batch.level, self.index


@dataclass(frozen=True)
class CurrentObservations:
    stream: Stream
    least_raw: int  # The tokens of the newest messages that are sent raw, even if they were observed.
    most_raw: int  # The most tokens of messages that are sent raw. Older ones are trimmed.
    warnings: list[str]


class Observations:
    def __init__(
        self,
        db: Database,
        transactions: UserTransactions,
        queue: Queue,
        cursors: Cursors,
        settings: Settings,
        observer: Observer,
    ) -> None:
        self._db = db
        self._transactions = transactions
        self._queue = queue
        self._cursors = cursors
        self._settings = settings
        self._observer = observer

    async def current(
        self, user_id: AuthorisedId, subject: str, enrol: bool, as_of: datetime | None, wait_ms: int
    ) -> CurrentObservations | None:
        """The observations of `subject` for a context, or None if it is not observed and `enrol` is false.

        It waits up to `wait_ms` for overdue observations. A model that fails gives a warning, and never an error.
        """
        store, threshold = self._observer.store(user_id, subject), self._settings.observe_tokens
        deadline = time.monotonic() + wait_ms / 1000
        if not (stream := await store.load()) and enrol:
            await store.enrol()
            stream = await store.load()
        stream = await self._observer.advance(store, stream)
        while stream and stream.unobserved_tokens > _OVERDUE * threshold and (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _POLL_SECONDS))
            stream = await self._observer.advance(store, await store.load())
        if not stream:
            return None
        overdue = stream.unobserved_tokens > _OVERDUE * threshold
        warnings = await self._warnings(store, stream, overdue)
        stream = await store.load(as_of) if as_of else stream
        most_raw = threshold if overdue else int(_OVERDUE * threshold)
        return CurrentObservations(stream, int(STEP * threshold), most_raw, warnings) if stream else None

    async def page(self, user_id: AuthorisedId, query: ObservationQuery) -> ObservationPage:
        scope = ["observations", user_id, query.conversation_id]
        after = tuple(self._cursors.open(scope, query.cursor)) if query.cursor else ()
        async with self._db.connection() as connection:
            wanted = await observed_subjects(
                connection, user_id, ["", query.conversation_id] if query.conversation_id else None
            )
        listed: list[_ListEntry] = []
        pending = 0
        for subject in wanted:
            if stream := await self._observer.store(user_id, subject).load():
                pending += len(stream.pending(self._settings.observe_buffering))
                entries = [
                    entry for entry in _entries(subject, stream, query.conversation_id) if entry.position > after
                ]
                listed += entries[: query.page_size + 1 - len(listed)]  # An extra one tells of a next page.
        page = listed[: query.page_size]
        cited = await read_citations(
            self._db, user_id, [source for entry in page for source in entry.observation.sources]
        )
        return ObservationPage(
            items=[_item(entry, cited) for entry in page if cited.keys() >= set(entry.observation.sources)],
            next_cursor=self._cursors.seal(scope, page[-1].position) if len(listed) > len(page) else None,
            pending=pending,
            error=await self._queue.last_error(OBSERVE_JOB, user_id) if pending else None,
        )

    async def drop(self, user_id: AuthorisedId, conversation_id: str | None) -> Dropped:
        async with self._transactions.deriving(user_id) as connection:
            return Dropped(user_id=user_id, streams=await drop_streams(connection, user_id, conversation_id))

    async def rebuild(self, user_id: AuthorisedId) -> None:
        async with self._db.connection() as connection:
            subjects = await observed_subjects(connection, user_id)
        for subject in subjects:
            store = self._observer.store(user_id, subject)
            await self.drop(user_id, subject)
            await store.enrol()
            await self._observer.advance(store, await store.load())

    async def follow(self, connection: Connection, change: LogChange) -> None:
        """Keep up with a change to the log: remove what it invalidates, and request the jobs that it calls for."""
        if change.kind == "reanalysis":
            return
        user_id = change.user_id
        if whole := change.erased_whole:
            await drop_streams(connection, user_id, whole.id or None)
        if change.kind == "append":
            due: Iterable[str] = await observed_subjects(connection, user_id, ["", *change.conversations])
        else:
            due = await invalidate_observations(connection, change) if change.seqs else []
        for subject in due:
            await self._queue.request(connection, OBSERVE_JOB, [user_id], subject=subject)

    async def _warnings(self, store: StreamStore, stream: Stream, overdue: bool) -> list[str]:
        warnings = []
        if overdue:
            warnings.append(
                f"Observations are behind by {stream.unobserved_tokens} tokens, so older messages were trimmed."
            )
        elif stream.pending(buffering=False):
            warnings.append("Some observations are still being made.")
        is_busy = stream.pending(buffering=True) or stream.due_for_reflection(self._settings.reflect_tokens, 0)
        if is_busy and (error := await self._queue.last_error(OBSERVE_JOB, store.user_id, store.subject)):
            warnings.append(f"The observer is failing, and will try again. {error}")
        if self._observer.condenser and any(batch.observations and not batch.model for batch in stream.batches):
            warnings.append("Some observations are an extractive digest, not the model's. Drop them to rebuild them.")
        return warnings


def _entries(subject: str, stream: Stream, conversation_id: str | None) -> list[_ListEntry]:
    return [
        _ListEntry(subject, batch, index, observation, stream.is_settled(batch))
        for batch in stream.batches
        for index, observation in enumerate(batch.observations or [])
        if conversation_id in (None, observation.conversation_id)
    ]


def _item(entry: _ListEntry, cited: Mapping[CitedSpan, Citation]) -> ObservationItem:
    batch, observation = entry.batch, entry.observation
    return ObservationItem(
        observation_id=batch.observation_id(entry.index),
        kind="reflection" if batch.level else "observation",
        mode="model" if batch.model else "extractive",
        model=batch.model,
        scope="conversation" if entry.subject else "user",
        conversation_id=observation.conversation_id,
        ts=datetime.fromisoformat(observation.ts),
        text=observation.text,
        citations=[cited[source] for source in observation.sources],
        active=entry.active,
    )
