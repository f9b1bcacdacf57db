"""The answers to a readiness probe and to a Prometheus scrape."""

import asyncio
from dataclasses import dataclass

from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from app import metrics
from app.access.grant import Grant
from app.db.migrate import current_revision, known_revisions
from app.errors import Unavailable
from app.service import Service

_PATIENCE_SECONDS = 3  # Whoever polls wants an answer before its own timeout.


async def check_ready(core: Service) -> list[str]:
    """Raise Unavailable unless requests can be served. Returns warnings about parts that are degraded."""
    # `asyncio.timeout` would wait for the driver to cancel the query, which hangs if the server is silent.
    query = asyncio.create_task(_revision(core))
    await asyncio.wait([query], timeout=_PATIENCE_SECONDS)
    if not query.done():
        query.cancel()
        raise Unavailable(f"The database did not answer within {_PATIENCE_SECONDS} seconds.")
    revision, expected = query.result(), known_revisions()[-1]
    if revision != expected:
        raise Unavailable(f"The database has schema {revision}, and this release needs {expected}.")
    return [core.model.problem] if core.model.problem else []


async def scrape(core: Service, grant: Grant) -> bytes:
    """All metrics, in Prometheus's text format. While the database is away, only those of jobs are left out."""
    grant.require_all_users()
    try:
        await check_ready(core)
        is_ready, jobs = True, await _measure_jobs(core)
    except Unavailable:
        is_ready, jobs = False, []
    ready = GaugeMetricFamily("quoth_ready", "Whether /readyz would pass.", value=is_ready)
    return metrics.server_metrics() + generate_latest(_DatabaseMetrics([ready, *jobs]))


@dataclass
class _DatabaseMetrics(Collector):
    """Figures that were read from the database for one scrape, and so are the same on every server."""

    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


async def _revision(core: Service) -> str | None:
    async with core.db.connection() as connection:
        return await current_revision(connection)


async def _measure_jobs(core: Service) -> list[Metric]:
    counts = GaugeMetricFamily("quoth_jobs", "Background jobs.", labels=["kind", "state"])
    ages = GaugeMetricFamily("quoth_job_age_seconds", "How long the oldest job has been due.", labels=["kind"])
    for kind in core.handlers:
        backlog = await core.queue.backlog([kind])
        ages.add_metric([kind], backlog.oldest_seconds)
        for state in ("due", "running", "failing", "parked"):
            counts.add_metric([kind, state], getattr(backlog, state))
    return [counts, ages]
