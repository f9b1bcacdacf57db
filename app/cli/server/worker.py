"""Run as a module: one worker of `quoth serve --workers`.

It inherits the listening socket, and one end of a channel to its supervisor. On that channel it sends a byte once it is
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
    channel = socket.socket(fileno=options.channel)
    threading.Thread(target=_stop_when_closed, args=[channel], name="supervisor", daemon=True).start()
    from app.cli.server.launcher import Launcher

    settings = load_settings()
    configure_logging(settings)
    with socket.socket(fileno=options.listener) as listener:
        Launcher(settings, listener, lambda: channel.send(b"."), options.tally_file).run(options.demo)


def _stop_when_closed(channel: socket.socket) -> None:
    with suppress(OSError):
        channel.recv(1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("listener", type=int)
    parser.add_argument("channel", type=int)
    parser.add_argument("tally_file", type=Path)
    parser.add_argument("--demo", action="store_true")
    options, supervisor_pid = parser.parse_args(), os.getppid()
    try:
        _serve(options)
    except QuothError as error:
        sys.exit(f"quoth: {error.message}")
    finally:
        if os.getppid() != supervisor_pid:  # The supervisor was killed, and so cannot remove the folder that it made.
            shutil.rmtree(options.tally_file.parent, ignore_errors=True)
