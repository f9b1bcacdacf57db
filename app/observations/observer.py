"""The background job. It plans observation batches, has each observed, and reflects when observations pile up."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace

from app.access.authorised import AuthorisedId
from app.db.pool import Database
from app.errors import Unavailable
from app.jobs.queue import Job, Queue
from app.log.loading import by_seq
from app.log.transactions import UserTransactions
from app.models.chat import ModelError, ModelTimeout
from app.observations.condenser import TIMEOUT_SECONDS, Condenser
from app.observations.digest import digest, keep_best
from app.observations.observation import Observation
from app.observations.store import StreamStore
from app.observations.stream import ObservationBatch, Stream
from app.offload import in_thread, total_chars
from app.settings import Settings

logger = logging.getLogger(__name__)

# The most that is kept, as a part of what was read. Longer observations are thinned, so that condensing always shrinks.
_DIGEST_SHARE, _OBSERVED_SHARE, _REFLECTED_SHARE = 0.2, 0.5, 0.5
_LEAST_TOKENS = 100
# After this many useless answers a digest stands in, or else the model would be asked and paid for ever.
_TRIES = 3
_PLANNING_STEPS = 8


class Observer:
    def __init__(
        self,
        db: Database,
        transactions: UserTransactions,
        queue: Queue,
        settings: Settings,
        condenser: Condenser | None,
    ) -> None:
        self._transactions = transactions
        self._db = db
        self._queue = queue
        self._settings = settings
        self.condenser = condenser

    def store(self, user_id: AuthorisedId, subject: str) -> StreamStore:
        return StreamStore(self._db, self._transactions, self._queue, user_id, subject)

    async def advance(self, store: StreamStore, stream: Stream | None) -> Stream | None:
        """Put new messages in batches, and activate those that are due. It needs no model.

        After a large import it stops early, and has requested the job that goes on.
        """
        threshold = self._settings.observe_tokens
        for _ in range(_PLANNING_STEPS):
            if not stream:
                break
            arrivals, more = await store.arrivals(stream.planned_seq)
            planned = stream.extended(arrivals, threshold)
            if not more:
                planned = planned.activated(threshold)
            if (planned.planned_seq, planned.active_seq) == (stream.planned_seq, stream.active_seq):
                return planned
            stream = await store.save_plan(stream, planned)
            if not more:
                break
        return stream

    async def run_job(self, job: Job) -> float | None:
        """Make one reflection, or observe one batch. Returns 0, to run again at once, until nothing is due."""
        store, settings = self.store(job.user_id, job.subject), self._settings
        if not (stream := await self.advance(store, await store.load())):
            return None
        if run := stream.due_for_reflection(settings.reflect_tokens, settings.reflect_tokens // 2):
            await store.save_reflection(await self._reflect(job, store, run), run)
        elif pending := stream.pending(settings.observe_buffering):
            await store.save_observations(await self._observe(job, store, pending[0]))
        else:
            return None
        return 0

    async def _observe(self, job: Job, store: StreamStore, batch: ObservationBatch) -> ObservationBatch:
        messages = await store.messages(batch)
        size = min(batch.source_tokens, self._settings.observe_tokens)
        model, observations = await self._by_model(job, lambda condenser: condenser.observe(store.visible, messages))
        if observations:
            observations = await _keep_best(observations, max(_LEAST_TOKENS, int(_OBSERVED_SHARE * size)))
        else:  # A digest also stands in if the model kept nothing, which would hide all the batch's messages.
            chars = total_chars(message.content for message in messages)
            model, observations = None, await in_thread(chars, lambda: digest(messages, int(_DIGEST_SHARE * size)))
        return replace(batch, model=model, observations=observations)

    async def _reflect(self, job: Job, store: StreamStore, run: list[ObservationBatch]) -> ObservationBatch:
        earlier = [observation for batch in run for observation in batch.observations or []]

        async def reflect(condenser: Condenser) -> list[Observation]:
            seqs = [source.seq for observation in earlier for source in observation.sources]
            cited = await by_seq(self._db, job.user_id, seqs)
            if observations := await condenser.reflect(store.visible, earlier, cited):
                return observations
            raise ModelError("The reflector's model kept nothing.")

        model, observations = await self._by_model(job, reflect)
        room = int(_REFLECTED_SHARE * sum(batch.tokens for batch in run))
        return replace(
            ObservationBatch.covering(run), model=model, observations=await _keep_best(observations or earlier, room)
        )

    async def _by_model(
        self, job: Job, ask: Callable[[Condenser], Awaitable[list[Observation]]]
    ) -> tuple[str | None, list[Observation]]:
        """The model's name and its observations.

        With no model, or a useless one, it returns None and no observations.
        """
        if not self.condenser:
            return None, []
        try:
            return self.condenser.name, await ask(self.condenser)
        except ModelTimeout:
            raise Unavailable(f"The observer's model did not answer within {TIMEOUT_SECONDS} seconds.") from None
        except ModelError as error:
            if not error.is_final or job.attempts + 1 < _TRIES:
                raise Unavailable(error.message, error.retry_after) from None
            logger.warning("A digest stands in for an observation: %s", error.message)
            return None, []


async def _keep_best(observations: list[Observation], max_tokens: int) -> list[Observation]:
    chars = total_chars(observation.text for observation in observations)
    return await in_thread(chars, lambda: keep_best(observations, max_tokens))
