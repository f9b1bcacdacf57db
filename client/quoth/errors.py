"""What a call raises. The message names the cause."""

from typing import Any


class QuothError(Exception):
    def __init__(
        self,
        message: str,
        status: int | None = None,
        code: str | None = None,
        details: Any = None,
        request_id: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.code = code
        self.details = details
        self.request_id = request_id


class InvalidArgument(QuothError):
    pass


class Unauthenticated(QuothError):
    pass


class PermissionDenied(QuothError):
    pass


class NotFound(QuothError):
    pass


class Conflict(QuothError):
    pass


class TooLarge(QuothError):
    pass


class RateLimited(QuothError):
    pass


class ModelError(QuothError):
    """The service's chat model failed, or did not answer in time."""


class Unavailable(QuothError):
    pass


class ConnectionFailed(Unavailable):
    """No answer came. A write that is not safe to repeat may or may not have happened."""


_BY_STATUS: dict[int, type[QuothError]] = {
    400: InvalidArgument, 401: Unauthenticated, 403: PermissionDenied, 404: NotFound, 409: Conflict, 413: TooLarge,
    422: InvalidArgument, 429: RateLimited, 502: ModelError, 503: Unavailable, 504: ModelError,
}  # fmt: skip


def from_body(status: int, body: Any, request_id: str | None) -> QuothError:
    error = body.get("error") if isinstance(body, dict) else None
    if not isinstance(error, dict):  # The answer is not Quoth's own, but that of a proxy in front of it.
        error_class = Unavailable if status in (502, 504) else _BY_STATUS.get(status, QuothError)
        return error_class(f"The server answered {status}.", status, request_id=request_id)
    error_class = _BY_STATUS.get(status, QuothError)
    return error_class(str(error.get("message")), status, error.get("code"), error.get("details"), request_id)
