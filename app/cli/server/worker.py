"""Run as a module: one worker of `quoth serve --workers`.

It inherits the listening socket, and one end of a line to its supervisor. On that line it sends a byte once it is
ready. When the other end closes, it stops: so it also stops if the supervisor is killed.
"""

import argparse
import gc
import os
import shutil
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

from app.errors import QuothError, load_settings
from app.process_log import configure_logging


def _serve(options: argparse.Namespace) -> None:
    gc.disable()  # Until the start is over: imports make many objects and no garbage.
    line = socket.socket(fileno=options.line)
    threading.Thread(target=_stop_when_closed, args=[line], name="supervisor", daemon=True).start()
    from app.cli.server.launcher import Launcher

    configure_logging(settings := load_settings())
    with socket.socket(fileno=options.listener) as listener:
        Launcher(settings, listener, lambda: line.send(b"."), options.tally_file).run(options.demo)


def _stop_when_closed(line: socket.socket) -> None:
    with suppress(OSError):
        line.recv(1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("listener", type=int)
    parser.add_argument("line", type=int)
    parser.add_argument("tally_file", type=Path)
    parser.add_argument("--demo", action="store_true")
    options, supervisor = parser.parse_args(), os.getppid()
    try:
        _serve(options)
    except QuothError as error:
        sys.exit(f"quoth: {error.message}")
    finally:
        if os.getppid() != supervisor:  # It was killed, and so cannot remove the folder that it made.
            shutil.rmtree(options.tally_file.parent, ignore_errors=True)
