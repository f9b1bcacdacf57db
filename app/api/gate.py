"""What happens around every request: its id, its caller, the last catch for bugs, and its log line and metrics."""

import asyncio
import logging
import re
import secrets
import time
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import process_log
from app.api.access import identify
from app.api.errors import error_response
from app.api.streaming import EVENT_STREAM, error_event
from app.errors import InvalidArgument, QuothError, Unavailable, describe_bug
from app.metrics import REQUEST_SECONDS
from app.service import Service

logger = logging.getLogger(__name__)

_REQUEST_ID = re.compile(r"[!-~][ -~]{0,255}")
_METHODS = frozenset(["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
_UNNAMED_ROUTES = frozenset(["/", "/mcp"])  # For these the framework puts no route in the scope.
_POLLED_ROUTES = frozenset(["/healthz", "/readyz", "/metrics"])
_CALLER_LEFT = 499  # The status that nginx logs for a caller who hung up before the response.
_RESTART_SECONDS = 5


class _TrackedRequest:
    """One request's id, key, status and timing. Its `send` wraps the server's, to see the response go by."""

    def __init__(self, scope: Scope, send: Send) -> None:
        self.headers = Headers(scope=scope)
        callers_id = self.headers.get("x-request-id", "")
        self.id = callers_id if _REQUEST_ID.fullmatch(callers_id) else secrets.token_hex(16)
        self.key_id: str | None = None
        self.status: int | None = None
        self._is_streaming_events = False
        self._scope, self._send, self._began = scope, send, time.perf_counter()

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message.get("headers", ()), (b"x-request-id", self.id.encode())]
            self._is_streaming_events = Headers(raw=message["headers"]).get("content-type", "").startswith(EVENT_STREAM)
        elif not message.get("more_body"):
            self._is_streaming_events = False
        await self._send(message)

    async def fail(self, error: QuothError, receive: Receive) -> None:
        """Send the error as the response, or as a stream's last event. Any other response under way breaks off."""
        if not self.status:
            await error_response(error)(self._scope, receive, self.send)
        elif self._is_streaming_events:
            await self.send({"type": "http.response.body", "body": error_event(error)})

    def report(self) -> None:
        """Count and log the request, under its route's pattern. The path holds ids, and would make endless labels."""
        seconds, status = time.perf_counter() - self._began, self.status or _CALLER_LEFT
        method = self._scope["method"] if self._scope["method"] in _METHODS else "other"
        path = self._scope["path"]
        route = path if path in _UNNAMED_ROUTES else getattr(self._scope.get("route"), "path", "other")
        REQUEST_SECONDS.labels(method, route, status).observe(seconds)
        level = logging.DEBUG if route in _POLLED_ROUTES and status == 200 else logging.INFO
        if process_log.requests.isEnabledFor(level):
            fields = {"method": method, "route": route, "status": status, "ms": round(1000 * seconds, 1)}
            extra = {"fields": fields | {"key_id": self.key_id}}
            process_log.requests.log(level, "%s %s %s", method, route, status, extra=extra)


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = _TrackedRequest(scope, send)
        token = process_log.request_id.set(request.id)
        try:
            if failure := await self._serve(scope, receive, request):
                await request.fail(failure, receive)
        finally:
            request.report()
            process_log.request_id.reset(token)
        return None

    async def _serve(self, scope: Scope, receive: Receive, request: _TrackedRequest) -> QuothError | None:
        """Admit the caller and run the application. Returns the error that the caller is still to be told, if any."""
        core: Service = scope["app"].state.service
        try:
            grant = await identify(core, scope, request.headers)
            request.key_id = grant.key_id
            core.rate_limiter.charge(grant)
            _keep_encoded_slashes(scope)
            scope["grant"] = grant
            await self._app(scope, receive, request.send)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:  # Only a server that is stopping cancels a request.
            return Unavailable(
                "The server is stopping, and this request did not finish. Send it again.", _RESTART_SECONDS
            )
        except QuothError as error:
            return error
        except Exception as error:  # noqa: BLE001 - the request boundary
            logger.error("Request %s failed: %s", request.id, describe_bug(error))
            return QuothError(f"Internal error. The server's log has it under request {request.id}.")
        return None


def _keep_encoded_slashes(scope: Scope) -> None:
    """Route on segments as they were sent. Else `%2F` in an id would select another route.

    In the path that results, `%` and `/` inside a segment stay escaped. `path_id` undoes that.
    """
    raw: bytes = scope.get("raw_path") or b""
    if b"%" not in raw:
        return
    try:
        segments = [unquote(segment, errors="strict") for segment in raw.decode().split("/")]
    except UnicodeDecodeError:
        raise InvalidArgument("The path is not percent-encoded UTF-8.") from None
    scope["path"] = "/".join(segment.replace("%", "%25").replace("/", "%2F") for segment in segments)
