"""What happens around every request: its id, the access check, and the last catch for bugs."""

import logging
import re
import uuid
from urllib.parse import unquote

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.access import check_access
from app.api.errors import error_response
from app.errors import InvalidArgument, QuothError, describe_bug

logger = logging.getLogger(__name__)

_REQUEST_ID = re.compile(r"[!-~][ -~]{0,255}")


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        given = headers.get("x-request-id", "")
        request_id = given if _REQUEST_ID.fullmatch(given) else uuid.uuid4().hex
        started = False

        async def send_with_id(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                MutableHeaders(scope=message)["X-Request-Id"] = request_id
            await send(message)

        try:
            check_access(scope, headers, scope["app"].state.service.settings)
            _keep_encoded_slashes(scope)
            return await self._app(scope, receive, send_with_id)
        except ClientDisconnect:
            return None
        except QuothError as error:
            failure = error
        except Exception as error:  # noqa: BLE001 - the request boundary
            logger.error("Request %s failed: %s", request_id, describe_bug(error))
            failure = QuothError(f"Internal error. The server's log has it under request {request_id}.")
        if not started:
            await error_response(failure)(scope, receive, send_with_id)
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
