"""MCP over streamable HTTP, for the user that `X-User-Id` names."""

import asyncio
from importlib import import_module

from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from app.api.bodies import json_bytes
from app.api.routing import user_from_header


class McpEndpoint:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, core = Request(scope, receive), scope["app"].state.service
        user_id = user_from_header(scope["grant"], request.headers.get("x-user-id"))
        # The body is read here to apply Quoth's limits, and then handed to the SDK as if it were just arriving.
        unread = [bytes(await json_bytes(request, core.settings))]

        async def receive_again() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        # The SDK takes a second to import, which neither a start nor other requests should wait for.
        await asyncio.to_thread(import_module, "app.mcp.server")
        from app.mcp.server import UserServer

        await UserServer(core, user_id, scope["grant"]).serve_request(scope, receive_again, send)
