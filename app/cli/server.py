"""`quoth serve`."""

import asyncio
import errno
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module

import uvicorn

from app.api.protocol import BoundedHead
from app.cli.demo import show_demo
from app.cli.running import on_stop_signal
from app.errors import SetupError, load_settings
from app.interpreter import tune_interpreter
from app.logs import configure_logging
from app.models.endpoint import is_loopback
from app.service import Service, open_service
from app.settings import Settings

logger = logging.getLogger(__name__)

_GRACE_SECONDS = 5
# Longer than clients keep an idle connection, or one may send on it just as the server closes it.
_KEEP_ALIVE_SECONDS = 75


def run_server(host: str | None, port: int | None, demo: bool) -> None:
    settings = load_settings()
    configure_logging(settings)
    host = host or settings.host
    if not (settings.api_key or is_loopback(host)):
        logger.warning("With no QUOTH_API_KEY set, callers from other machines will be refused")
    # Bound first, so that a port in use is reported before any download.
    with (
        _bind(host, settings.port if port is None else port) as listener,
        asyncio.Runner(loop_factory=uvicorn.Config("", log_config=None).get_loop_factory()) as runner,
        suppress(asyncio.CancelledError),
    ):
        runner.run(_Launcher(settings, listener).run(demo))


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again once it has stopped, before the database has."""
        yield


class _Launcher:
    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings = settings
        self._listener = listener
        self._server: _Server | None = None

    async def run(self, demo: bool) -> None:
        task = asyncio.current_task()
        assert task
        on_stop_signal(lambda: self._stop(task))
        # Building the routes and loading the embedder each take a second, and the latter leaves Python free.
        importing = asyncio.create_task(asyncio.to_thread(import_module, "app.api.application"))
        async with open_service(self._settings) as service:
            await importing
            tune_interpreter()
            if demo:
                await show_demo(service, self._url)
            await self._serve(service)

    def _stop(self, task: asyncio.Task[None]) -> None:
        if self._server:
            self._server.force_exit = self._server.should_exit
            self._server.should_exit = True
        elif not task.cancelling():  # A second signal must not interrupt the cleaning up.
            task.cancel()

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
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._listener.listen(config.backlog)
        store = "DATABASE_URL" if self._settings.database_url else self._settings.data_dir
        print(f"Quoth is serving on {self._url} (open it for the inspector; API: /docs; data: {store})", flush=True)
        await self._server.serve([self._listener])

    @property
    def _url(self) -> str:
        host, port = self._listener.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _bind(host: str, port: int) -> socket.socket:
    # With the protocol named, asyncio turns off Nagle's delay on the connections that it accepts.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Stop what is using it, or set PORT to another.") from None
        raise SetupError(f"Cannot listen on {host}:{port} ({error.strerror}). Check --host and PORT.") from None
    # Until it listens, a socket with this option on would let a second Quoth bind the same port.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    return listener
