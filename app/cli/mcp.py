"""`quoth mcp`."""

import asyncio
import os

from app.access.authorised import AuthorisedId
from app.access.grant import OPERATOR
from app.cli.running import run_until_stopped
from app.errors import load_settings
from app.log.fields import check_id_length
from app.mcp.server import UserServer
from app.service import open_service


def run_mcp(user_id: AuthorisedId) -> None:
    settings = load_settings()
    check_id_length(user_id, "user_id", settings)

    async def serve() -> None:
        serving = None
        try:
            async with open_service(settings) as core:
                serving = asyncio.create_task(UserServer(core, user_id, OPERATOR).serve_stdio())
                await asyncio.shield(serving)
        finally:
            # After a signal a thread is still waiting for standard input, and nothing can wake it.
            if serving and not serving.done():
                os._exit(0)

    run_until_stopped(settings, serve())
