"""`quoth serve`, as one process or as a supervisor with several workers."""

import logging
from functools import partial

from app.cli.server.listener import announce, bind
from app.errors import load_settings
from app.models.endpoint import is_loopback
from app.process_log import configure_logging

logger = logging.getLogger(__name__)


def run_server(host: str | None, port: int | None, demo: bool, workers: int | None) -> None:
    settings = load_settings()
    configure_logging(settings)
    host, workers = host or settings.host, workers or settings.workers
    if not (settings.api_key or is_loopback(host)):
        logger.warning("With no QUOTH_API_KEY set, callers from other machines will be refused")
    # Bound first, so that a port in use is reported before any download.
    with bind(host, settings.port if port is None else port) as listener:
        if workers > 1:
            from app.cli.server.supervisor import supervise

            supervise(settings, listener, workers, demo)
        else:
            # Imported only here, since it brings in the whole core, which would waste a supervisor's memory.
            from app.cli.server.launcher import Launcher

            Launcher(settings, listener, on_ready=partial(announce, listener, settings)).run(demo)
