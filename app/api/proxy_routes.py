"""The proxy's two routes. Their shapes are OpenAI's, so they are not in Quoth's own OpenAPI document."""

from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any

from fastapi import Request, Response
from pydantic import BaseModel, ConfigDict
from starlette.types import Receive, Scope, Send

from app.api.routing import Caller, Core, make_router, needs
from app.api.streaming import UNBUFFERED, while_connected
from app.errors import NotFound
from app.service import Service

if TYPE_CHECKING:
    from app.proxy.proxy import Proxy

router = make_router("Proxy", "/v1")


class ChatRequest(BaseModel):
    model_config = ConfigDict(extra="allow")

    messages: list[dict[str, Any]]


@router.post("/chat/completions", include_in_schema=False)
async def chat_completions(core: Core, grant: Caller, request: Request, body: ChatRequest) -> Response:
    proxy, fields = _proxy(core), {**(body.model_extra or {}), "messages": body.messages}
    return _RelayedResponse(
        lambda output: while_connected(request, proxy.complete(grant, request.headers, fields, output))
    )


@router.get("/models", include_in_schema=False, openapi_extra=needs("write"))
async def list_models(core: Core) -> dict[str, Any]:
    return await _proxy(core).models()


def _proxy(core: Service) -> "Proxy":
    if not core.proxy:
        raise NotFound("The proxy is off. Set QUOTH_PROXY=true to turn it on.")
    return core.proxy


class _RelayedResponse(Response):
    """A response whose status and headers are not known until the upstream has answered."""

    def __init__(self, relay: Callable[["_RelayedResponse"], Coroutine[Any, Any, None]]) -> None:
        super().__init__()
        self._relay = relay

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        await self._relay(self)

    async def whole(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        await self._start(status, {**headers, "Content-Length": str(len(body))})
        await self._send({"type": "http.response.body", "body": body})

    async def stream(self, headers: Mapping[str, str], events: AsyncIterator[bytes]) -> None:
        await self._start(200, {**headers, **UNBUFFERED})
        async for event in events:
            await self._send({"type": "http.response.body", "body": event, "more_body": True})
        await self._send({"type": "http.response.body"})

    async def _start(self, status: int, headers: Mapping[str, str]) -> None:
        raw = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": raw})
