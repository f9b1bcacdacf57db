"""What a server counts, for Prometheus. No label holds a user, a key or any text."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

# If it is set when a process starts, prometheus_client keeps that process's counts in a file in this folder.
SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

disable_created_metrics()  # type: ignore[no-untyped-call]

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_BUCKET_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

REQUEST_SECONDS = Histogram(
    "quoth_request_seconds", "HTTP requests.", ["method", "route", "status"], buckets=_BUCKET_SECONDS, registry=REGISTRY
)
MODEL_CALL_SECONDS = Histogram(
    "quoth_model_call_seconds", "Calls of a model.", ["kind", "outcome"], buckets=_BUCKET_SECONDS, registry=REGISTRY
)
MODEL_TOKENS = Counter("quoth_model_tokens", "Tokens that chat endpoints reported.", ["direction"], registry=REGISTRY)
DROPPED_CITATIONS = Counter("quoth_dropped_citations", "A model's citations that failed the check.", registry=REGISTRY)
JOB_RUNS = Counter("quoth_job_runs", "Slices of background work.", ["kind", "outcome"], registry=REGISTRY)


def server_metrics() -> bytes:
    """This process's counts, or with several workers the sums of all of theirs, dead workers included."""
    if not (folder := os.environ.get(SHARED_FOLDER_VARIABLE)):
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    MultiProcessCollector(registry, folder)  # type: ignore[no-untyped-call]
    registry.register(_WorkerProcesses(Path(folder)))
    return generate_latest(registry)


class _WorkerProcesses(Collector):
    """The `process_` metrics of each living worker, under its `pid`."""

    def __init__(self, folder: Path) -> None:
        # prometheus_client names a process's files `<type>_<pid>.db`.
        self._pids = sorted({file.stem.rpartition("_")[2] for file in folder.glob("*_*.db")})

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for pid in self._pids:
            for metric in ProcessCollector(pid=partial(str, pid), registry=None).collect():
                family = families.setdefault(metric.name, Metric(metric.name, metric.documentation, metric.type))
                family.samples += [sample._replace(labels={"pid": pid}) for sample in metric.samples]
        return families.values()


@contextmanager
def model_call(kind: str) -> Iterator[None]:
    """Time the block as one call of a model, and count whether it raised."""
    began, outcome = time.perf_counter(), "error"
    try:
        yield
        outcome = "ok"
    finally:
        MODEL_CALL_SECONDS.labels(kind, outcome).observe(time.perf_counter() - began)
