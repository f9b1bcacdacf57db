"""What this process counts, for Prometheus. No label holds a user, a key or any text."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

REQUEST_SECONDS = Histogram(
    "quoth_request_seconds", "HTTP requests.", ["method", "route", "status"], buckets=_SECONDS, registry=REGISTRY
)
MODEL_CALL_SECONDS = Histogram(
    "quoth_model_call_seconds", "Calls of a model.", ["kind", "outcome"], buckets=_SECONDS, registry=REGISTRY
)
MODEL_TOKENS = Counter("quoth_model_tokens", "Tokens that chat endpoints reported.", ["direction"], registry=REGISTRY)
DROPPED_CITATIONS = Counter("quoth_dropped_citations", "A model's citations that failed the check.", registry=REGISTRY)
JOB_RUNS = Counter("quoth_job_runs", "Slices of background work.", ["kind", "outcome"], registry=REGISTRY)

# These are read from the database at each scrape, and so are the same on every server.
SHARED = CollectorRegistry()
READY = Gauge("quoth_ready", "Whether /readyz would pass.", registry=SHARED)
JOBS = Gauge("quoth_jobs", "Background jobs.", ["kind", "state"], registry=SHARED)
JOB_AGE_SECONDS = Gauge("quoth_job_age_seconds", "How long the oldest job has been due.", ["kind"], registry=SHARED)


@contextmanager
def model_call(kind: str) -> Iterator[None]:
    began, outcome = time.perf_counter(), "error"
    try:
        yield
        outcome = "ok"
    finally:
        MODEL_CALL_SECONDS.labels(kind, outcome).observe(time.perf_counter() - began)
