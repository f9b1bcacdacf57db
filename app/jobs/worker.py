"""Runs jobs. A job may run twice, after a lost lease, so handlers must be safe to repeat."""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from app.errors import ErasedMeanwhile, Unavailable, describe_bug
from app.jobs.bell import wait_for_event
from app.jobs.queue import LEASE_SECONDS, MOST_BUGS, Job, Queue
from app.metrics import JOB_RUNS

logger = logging.getLogger(__name__)

# Does a short slice of the work. Returns the seconds until the next slice is due, or None when done.
Handler = Callable[[Job], Awaitable[float | None]]

# Each kind has its own limit, so that jobs which wait on a slow chat model never hold up embedding.
_JOBS_OF_A_KIND = 4
_POLL_SECONDS = 1.0  # How often to look for jobs while other processes' notifications do not arrive.
_LONGEST_WAIT_SECONDS = 15.0  # A process may be killed between its commit and its notification.
_SHORTEST_WAIT_SECONDS = 0.05  # A job may be due, and locked by the transaction that requests it again.
_MAX_BACKOFF_SECONDS = 30.0


class Worker:
    def __init__(self, queue: Queue, handlers: Mapping[str, Handler]) -> None:
        self._queue = queue
        self._bell = queue.bell
        self._handlers = handlers
        self._running: Counter[str] = Counter()

    async def run(self) -> None:
        """Work until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._bell.listen())
            while True:
                job = await self._next_job()
                self._running[job.kind] += 1
                tasks.create_task(self._run_job(job))

    async def _next_job(self) -> Job:
        while True:
            self._bell.rung.clear()
            kinds = [kind for kind in self._handlers if self._running[kind] < _JOBS_OF_A_KIND]
            wait = _POLL_SECONDS
            try:
                if job := await self._queue.claim(kinds):
                    return job
                wait = await self._seconds_to_wait(kinds)
            except Unavailable:
                pass
            except Exception as error:  # noqa: BLE001 - the worker must outlive any one failure
                logger.error("Cannot claim a job: %s", describe_bug(error))
            await wait_for_event(self._bell.rung, wait)

    async def _seconds_to_wait(self, kinds: list[str]) -> float:
        if not self._bell.hears_others or self._bell.rung.is_set():
            return _POLL_SECONDS
        due = await self._queue.seconds_until_due(kinds)
        return _LONGEST_WAIT_SECONDS if due is None else max(_SHORTEST_WAIT_SECONDS, min(due, _LONGEST_WAIT_SECONDS))

    async def _run_job(self, job: Job) -> None:
        renewing = asyncio.create_task(self._keep_lease(job))
        try:
            await self._attempt(job)
        except asyncio.CancelledError:
            with suppress(Unavailable):
                await self._queue.resume(job, 0)  # The next start need not wait for the lease.
            raise
        except Exception as error:  # noqa: BLE001 - the lease runs out, and the job is claimed again
            logger.warning("Cannot record the outcome of job %s (%s)", job.kind, type(error).__name__)
        finally:
            renewing.cancel()
            self._running[job.kind] -= 1
            self._bell.rung.set()

    async def _attempt(self, job: Job) -> None:
        try:
            delay = await self._handlers[job.kind](job)
        except ErasedMeanwhile:
            await self._queue.finish(job)  # If the user is written to again, that write requests a new job.
        except Unavailable as error:
            JOB_RUNS.labels(job.kind, "postponed").inc()
            if not job.attempts:
                logger.warning("Job %s will be retried: %s", job.kind, error.message)
            await self._queue.postpone(job, max(_backoff(job), error.retry_after), error.message)
        except Exception as error:  # noqa: BLE001 - the job boundary
            JOB_RUNS.labels(job.kind, "error").inc()
            logger.error("Job %s failed: %s", job.kind, describe_bug(error))
            await self._queue.postpone(job, _backoff(job), _bug_report(job, error), is_bug=True)
        else:
            JOB_RUNS.labels(job.kind, "ok").inc()
            await (self._queue.finish(job) if delay is None else self._queue.resume(job, delay))

    async def _keep_lease(self, job: Job) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 3)
            with suppress(Unavailable):
                await self._queue.renew(job)


def _bug_report(job: Job, error: Exception) -> str:
    if job.bugs + 1 < MOST_BUGS:
        return f"Internal error ({type(error).__name__})."
    return f"The job {job.kind} is parked after {MOST_BUGS} internal errors ({type(error).__name__})."


def _backoff(job: Job) -> float:
    return min(_MAX_BACKOFF_SECONDS, 2.0 ** min(job.attempts, 10)) * random.uniform(0.5, 1)
