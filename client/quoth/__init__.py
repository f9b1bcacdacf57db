"""The Python client of Quoth, a memory service for LLM agents."""

from quoth import models
from quoth._client import AsyncQuoth, Quoth
from quoth._memory import with_memory
from quoth.errors import (
    Conflict,
    ConnectionFailed,
    InvalidArgument,
    ModelError,
    NotFound,
    PermissionDenied,
    QuothError,
    RateLimited,
    TooLarge,
    Unauthenticated,
    Unavailable,
)

__all__ = [
    "AsyncQuoth",
    "Conflict",
    "ConnectionFailed",
    "InvalidArgument",
    "ModelError",
    "NotFound",
    "PermissionDenied",
    "Quoth",
    "QuothError",
    "RateLimited",
    "TooLarge",
    "Unauthenticated",
    "Unavailable",
    "models",
    "with_memory",
]
