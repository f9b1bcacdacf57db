"""Chooses between the operator's database and the embedded one."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from app.db.address import Address
from app.errors import SetupError
from app.settings import Settings


@asynccontextmanager
async def locate_database(settings: Settings) -> AsyncIterator[Address]:
    if settings.database_url:
        yield Address.from_url(settings.database_url.get_secret_value())
        return
    try:
        from app.db.embedded.server import EmbeddedServer  # It needs POSIX, and DATABASE_URL does not.
    except ModuleNotFoundError:
        raise SetupError("The embedded database needs Linux or macOS. Use WSL, or set DATABASE_URL.") from None
    async with EmbeddedServer(settings.data_dir, settings.cache_dir).running() as address:
        yield address
