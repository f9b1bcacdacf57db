"""Requests, their retries, and the reading of answers."""

from __future__ import annotations

import json
import random
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from enum import Enum
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from quoth._flows import END, Emit, Flow, Items, next_of
from quoth.errors import ConnectionFailed, InvalidArgument, QuothError, from_body

Result = TypeVar("Result", bound=BaseModel)


class Omit(Enum):
    """An argument that was not given. None is sent, as null."""

    OMIT = "OMIT"


OMIT = Omit.OMIT
Fields = Mapping[str, Any] | BaseModel
Time = datetime | date | str | float

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.25, 30
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    repeatable: bool  # Whether sending it twice does no more than sending it once.
    ids: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, Any] = field(default_factory=dict)
    headers: Mapping[str, Any] = field(default_factory=dict)
    body: Mapping[str, Any] | None = None
    content: Callable[[], Any] | None = None  # Gives a raw body anew for each attempt.


def new_key(given: str | Omit | None) -> str:
    """The caller's idempotency key, or else a new one, so that the server can tell a retry from a new write."""
    return given if isinstance(given, str) else uuid.uuid4().hex


class Transport:
    _http: Any
    _retries: int
    _sleep: Callable[[float], Any]

    def _call(self, result: type[Result], call: Call) -> Flow[Result]:
        response = yield from self._send(call)
        try:
            return result.model_validate_json(response.content)
        except ValueError as error:
            raise QuothError(f"{response.url} did not answer as a Quoth server does.", response.status_code) from error

    def _pages(self, page_model: type[Any], call: Call) -> Items[Any]:
        """Emits the items of every page."""
        while True:
            page = yield from self._call(page_model, call)
            for item in page.items:
                yield Emit(item)
            if not page.next_cursor:
                return
            if call.body is None:
                call = replace(call, query={**call.query, "cursor": page.next_cursor})
            else:
                call = replace(call, body={**call.body, "cursor": page.next_cursor})

    def _stream(self, call: Call, take: Callable[[bytes], list[Any]]) -> Items[Any]:
        """Emits what `take` makes of each block of the answer."""
        response = yield from self._send(call, stream=True)
        is_async = isinstance(self._http, httpx.AsyncClient)
        blocks = response.aiter_bytes() if is_async else response.iter_bytes()
        try:
            while (block := (yield next_of(blocks))) is not END:
                for item in take(block):
                    yield Emit(item)
        except httpx.TransportError as error:
            raise ConnectionFailed(f"The answer broke off ({type(error).__name__}).") from error
        finally:
            yield response.aclose if is_async else response.close

    def _send(self, call: Call, stream: bool = False) -> Flow[Any]:
        """Returns the successful response. A failure is retried where that is safe, after ever longer waits."""
        attempt = 0
        while True:
            wait = _FIRST_WAIT_SECONDS * 2**attempt * random.uniform(0.5, 1)
            try:
                response = yield lambda: self._http.send(self._request(call), stream=stream)
            except httpx.TransportError as error:
                if attempt >= self._retries or not (call.repeatable or isinstance(error, _NEVER_SENT)):
                    raise ConnectionFailed(f"No answer from {self._http.base_url} ({type(error).__name__}).") from error
            else:
                if response.is_success:
                    return response
                yield response.aread if isinstance(self._http, httpx.AsyncClient) else response.read
                with suppress(ValueError):
                    wait = max(wait, float(response.headers.get("retry-after", 0)))
                if attempt >= self._retries or wait > _LONGEST_WAIT_SECONDS or not _may_retry(call, response):
                    raise _failure(response)
            attempt += 1
            yield partial(self._sleep, wait)

    def _request(self, call: Call) -> Any:
        path = call.path.format(**{name: _path_segment(name, value) for name, value in call.ids.items()})
        query = {
            name: _query_value(value) for name, value in call.query.items() if value is not OMIT and value is not None
        }
        headers = {name: quote(value, safe="/") if name != "Accept" else value for name, value in call.headers.items()}
        content = call.content() if call.content else None
        if call.body is not None:
            content = json.dumps(
                {name: value for name, value in call.body.items() if value is not OMIT}, default=_json_value
            )
            headers["Content-Type"] = "application/json"
        return self._http.build_request(call.method, path, params=query, headers=headers, content=content)


def _may_retry(call: Call, response: httpx.Response) -> bool:
    """A 429 comes before any work. A 503 may come after the commit, so only a repeatable call is sent again."""
    by_proxy = response.status_code in (502, 504) and "x-request-id" not in response.headers
    return response.status_code == 429 or (call.repeatable and (response.status_code == 503 or by_proxy))


def _failure(response: httpx.Response) -> QuothError:
    body = None
    with suppress(ValueError):
        body = response.json()
    return from_body(response.status_code, body, response.headers.get("x-request-id"))


def _path_segment(name: str, value: str) -> str:
    """An id, escaped for a path.

    A blank id or dots are refused: they would make the path another route's, such as that which erases the whole user.
    """
    if value is None or str(value).strip() in ("", ".", ".."):
        raise InvalidArgument(f"{name}: may not be blank, '.' or '..'")
    return quote(str(value), safe="")


def _query_value(value: Any) -> Any:
    return value.isoformat() if isinstance(value, date) else value


def _json_value(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"{type(value).__name__} cannot be sent as JSON")
