"""MCP over streamable HTTP, for the user that `X-User-Id` names."""

import asyncio
from importlib import import_module

from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from app.api.routing import user_from_header


class McpEndpoint:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        user_id = user_from_header(Headers(scope=scope).get("x-user-id"))
        # The SDK takes a second to import, which neither a start nor other requests should wait for.
        await asyncio.to_thread(import_module, "app.mcp.server")
        from app.mcp.server import UserServer

        await UserServer(scope["app"].state.service, user_id).serve_request(scope, receive, send)
