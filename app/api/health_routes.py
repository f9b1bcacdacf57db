"""Probes. They need no key."""

from typing import Literal

from pydantic import BaseModel

from app import __version__
from app.api.routing import Core, make_router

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
    return Readiness(warnings=await core.check_ready())
