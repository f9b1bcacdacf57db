"""What probes and scrapes are told."""

import asyncio

from prometheus_client import generate_latest

from app import metrics
from app.access.grant import Grant
from app.db.migrate import current_revision, known_revisions
from app.errors import Unavailable
from app.service import Service

_PATIENCE_SECONDS = 3  # Whoever polls wants an answer before its own timeout.


async def check_ready(core: Service) -> list[str]:
    """Raise unless requests can be served. Returns what is degraded all the same."""
    # Not a timeout around it, which would wait for the driver to cancel on a server that is silent.
    reading = asyncio.create_task(_revision(core))
    await asyncio.wait([reading], timeout=_PATIENCE_SECONDS)
    if reading.cancel():
        raise Unavailable(f"The database did not answer within {_PATIENCE_SECONDS} seconds.")
    if (revision := reading.result()) != (expected := known_revisions()[-1]):
        raise Unavailable(f"The database has schema {revision}, and this release needs {expected}.")
    return [core.model.problem] if core.model.problem else []


async def scrape(core: Service, grant: Grant) -> bytes:
    """The process's own counts are served while the database is away too, when they matter most."""
    grant.require_all_users()
    try:
        await check_ready(core)
        await _measure_jobs(core)
        metrics.READY.set(1)
    except Unavailable:
        metrics.READY.set(0)
    return generate_latest(metrics.REGISTRY) + generate_latest(metrics.SHARED)


async def _revision(core: Service) -> str | None:
    async with core.db.connection() as connection:
        return await current_revision(connection)


async def _measure_jobs(core: Service) -> None:
    for kind in core.handlers:
        backlog = await core.queue.backlog([kind])
        metrics.JOB_AGE_SECONDS.labels(kind).set(backlog.oldest_seconds)
        for state in ("due", "running", "failing", "parked"):
            metrics.JOBS.labels(kind, state).set(getattr(backlog, state))
