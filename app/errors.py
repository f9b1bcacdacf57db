"""Every error that Quoth raises on purpose. Messages name the cause and never hold message text."""

import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from app.settings import Settings

_FIELDS_IN_DETAILS = 20
_FIELDS_IN_MESSAGE = 3


class QuothError(Exception):
    code = "INTERNAL"
    status = 500
    retry_after: float = 0  # Seconds to wait before a retry, where it is known how long the cause lasts.

    def __init__(self, message: str, details: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.details = details


class SetupError(QuothError):
    """Quoth cannot start. The message is one line: the cause, then the remedy."""


class InvalidArgument(QuothError):
    code = "INVALID_ARGUMENT"
    status = 422


class BadCursor(InvalidArgument):
    status = 400


class Unauthenticated(QuothError):
    code = "UNAUTHENTICATED"
    status = 401


class PermissionDenied(QuothError):
    code = "PERMISSION_DENIED"
    status = 403


class NotFound(QuothError):
    code = "NOT_FOUND"
    status = 404


class Conflict(QuothError):
    code = "CONFLICT"
    status = 409


class ErasedMeanwhile(Conflict):
    """The data that some work was based on was erased before the work could store its result."""


class TooLarge(QuothError):
    code = "TOO_LARGE"
    status = 413


class RateLimited(QuothError):
    code = "RESOURCE_EXHAUSTED"
    status = 429

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unavailable(QuothError):
    """Something that Quoth depends on is away. The same request may succeed later."""

    code = "UNAVAILABLE"
    status = 503

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def check_version(expected: int | None, actual: int) -> None:
    """Raise Conflict if the caller expected a version, and it is not the current one."""
    if expected not in (None, actual):
        raise Conflict(
            f"expected_version: {expected}, but the current version is {actual}. Read it again, and retry.",
            {"expected_version": expected, "version": actual},
        )


def describe_bug(error: BaseException) -> str:
    """An unexpected error's type and stack, for the log. Its message is left out: it may quote a user."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"


def invalid_fields(problems: Sequence[Mapping[str, Any]]) -> InvalidArgument:
    """Turn pydantic's error list into one error that names the fields and omits their values."""
    fields = [
        {"field": _field_path(problem["loc"]), "problem": _problem_text(problem)}
        for problem in problems[:_FIELDS_IN_DETAILS]
    ]
    summary = "; ".join(
        f"{field['field']}: {field['problem']}".removeprefix(": ") for field in fields[:_FIELDS_IN_MESSAGE]
    )
    left_out = len(problems) - _FIELDS_IN_MESSAGE
    more = f" (and {left_out} more)" if left_out > 0 else ""
    return InvalidArgument(summary + more, {"fields": fields})


def load_settings() -> Settings:
    """The operator's settings, or a one-line error that names the variable at fault."""
    try:
        return Settings.from_environment()
    except ValidationError as error:
        problem = error.errors()[0]
        variable = f"{Settings.variable(str(problem['loc'][0]))}: " if problem["loc"] else ""
        raise SetupError(f"{variable}{_problem_text(problem)}. Correct it in the environment or .env.") from None
    except (OSError, UnicodeError) as error:
        raise SetupError(f".env cannot be read ({error}). Save it as UTF-8, readable by you.") from None


def _field_path(location: Sequence[str | int]) -> str:
    """Pydantic's location as a caller would write it, such as `items[0].role`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in location)
    return "".join(steps).removeprefix(".")


def _problem_text(problem: Mapping[str, Any]) -> str:
    if problem["type"] == "extra_forbidden":
        return "unknown key"
    return str(problem["msg"]).removeprefix("Value error, ")
