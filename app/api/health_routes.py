"""Probes, which need no key, and metrics."""

from typing import Literal

from fastapi import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from app import __version__, monitoring
from app.api.routing import Caller, Core, make_router

router = make_router("Health")


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    version: str = __version__


class Readiness(Health):
    warnings: list[str]


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def healthz() -> Health:
    """The process is alive."""
    return Health()


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz")
async def readyz(core: Core) -> Readiness:
    """The database answers and has this release's schema. A missing embedder is only a warning."""
    return Readiness(warnings=await monitoring.check_ready(core))


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(core: Core, grant: Caller) -> Response:
    """For Prometheus. It needs a key that is not bound to a user or a prefix."""
    return Response(await monitoring.scrape(core, grant), media_type=CONTENT_TYPE_PLAIN_0_0_4)
