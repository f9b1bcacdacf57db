"""The socket that a server listens on."""

import errno
import socket
import sys

from app.errors import SetupError
from app.settings import Settings


def bind(host: str, port: int) -> socket.socket:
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


def for_workers(listener: socket.socket, count: int) -> list[socket.socket]:
    """A socket on the same port for each worker. Linux spreads new connections over them.

    From one socket, the first worker to wake takes all the connections that a client's pool opens together. Other
    systems do not spread them, so there the workers share one.
    """
    if sys.platform != "linux":
        return [listener] * count
    sockets = [listener, *(socket.socket(listener.family, proto=listener.proto) for _ in range(count - 1))]
    for worker_socket in sockets:
        worker_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        if worker_socket is not listener:
            worker_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            worker_socket.bind(listener.getsockname())
    return sockets


def start_listening(listener: socket.socket, backlog: int) -> None:
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.listen(backlog)


def url_of(listener: socket.socket) -> str:
    """The URL at which a program on this machine reaches the socket."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def announce(listener: socket.socket, settings: Settings) -> None:
    store = "DATABASE_URL" if settings.database_url else settings.data_dir
    print(f"Quoth is serving on {url_of(listener)} (open it for the inspector; API: /docs; data: {store})", flush=True)
