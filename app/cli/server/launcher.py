"""Opens the service in this process, and serves it until told to stop."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from pathlib import Path

import uvicorn

from app.api.protocol import BoundedHead
from app.cli.demo import show_demo
from app.cli.running import cancel_once, on_stop_signal
from app.cli.server.listener import start_listening, url_of
from app.interpreter import tune_allocator, tune_interpreter
from app.service import Service, open_service
from app.settings import Settings

_GRACE_SECONDS = 5
# Longer than clients keep an idle connection, or one may send on it just as the server closes it.
_KEEP_ALIVE_SECONDS = 75


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the launcher. uvicorn would raise one again on stopping, before the database has stopped."""
        yield


class Launcher:
    def __init__(
        self,
        settings: Settings,
        listener: socket.socket,
        on_ready: Callable[[], object],
        tally_file: Path | None = None,
    ) -> None:
        self._settings = settings
        self._listener = listener
        self._on_ready = on_ready
        self._tally_file = tally_file
        self._server: _Server | None = None

    def run(self, demo: bool) -> None:
        tune_allocator()
        loop_factory = uvicorn.Config("", log_config=None).get_loop_factory()
        with asyncio.Runner(loop_factory=loop_factory) as runner, suppress(asyncio.CancelledError):
            runner.run(self._open_and_serve(demo))

    async def _open_and_serve(self, demo: bool) -> None:
        task = asyncio.current_task()
        assert task
        on_stop_signal(lambda: self._stop(task))
        # Building the routes and loading the embedder each take a second. The latter releases the GIL, so they overlap.
        importing = asyncio.create_task(asyncio.to_thread(import_module, "app.api.application"))
        async with open_service(self._settings, tally_file=self._tally_file) as service:
            await importing
            tune_interpreter()
            if demo:
                await show_demo(service, url_of(self._listener))
            await self._serve(service)

    def _stop(self, task: asyncio.Task[None]) -> None:
        """Cancel a start, or have the server finish its requests and stop. A second signal stops it without waiting."""
        if self._server:
            self._server.force_exit = self._server.should_exit
            self._server.should_exit = True
        else:
            cancel_once(task)

    async def _serve(self, service: Service) -> None:
        from app.api.application import create_app

        config = uvicorn.Config(
            create_app(lambda: nullcontext(service)),
            http=BoundedHead,
            ws="none",
            log_config=None,
            access_log=False,  # The gate writes its own, without the ids in paths.
            timeout_graceful_shutdown=_GRACE_SECONDS,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        self._server = _Server(config)
        start_listening(self._listener, config.backlog)
        self._on_ready()
        await self._server.serve([self._listener])
