"""The least that a call could take: its own statements on a bare connection, and the embedder."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

from app.db.address import Connection
from app.models.local import LocalEmbedder
from app.service import Service


@dataclass
class Recording:
    statements: list[tuple[str, tuple[object, ...]]] = field(default_factory=list)
    embedded: list[str] = field(default_factory=list)


class Floors:
    def __init__(self, core: Service, connection: Connection) -> None:
        self._core = core
        self.connection = connection

    async def record(self, call: Callable[[], Awaitable[object]]) -> Recording:
        """What the core asks of the database and the embedder for one call."""
        recording, embedder = Recording(), self._core.model.ready()[0]
        fetch, embed = self._core.db.fetch, embedder.embed

        async def recorded_fetch(sql: str, *args: object) -> Any:
            recording.statements.append((sql, args))
            return await fetch(sql, *args)

        async def recorded_embed(texts: list[str], *, urgent: bool) -> Any:
            recording.embedded += texts
            return await embed(texts, urgent=urgent)

        with patch.object(self._core.db, "fetch", recorded_fetch), patch.object(embedder, "embed", recorded_embed):
            await call()
        return recording

    async def replay(self, recording: Recording) -> float:
        """One after another, in milliseconds."""
        began = time.perf_counter()
        for sql, args in recording.statements:
            await self.connection.fetch(sql, *args)
        if recording.embedded:
            embedder = self._core.model.ready()[0]
            await embedder.embed(recording.embedded, urgent=True)
            if isinstance(embedder, LocalEmbedder) and embedder.tuning:
                await embedder.read(recording.embedded, urgent=True)
        return 1000 * (time.perf_counter() - began)
