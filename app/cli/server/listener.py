"""The socket that a server listens on."""

import errno
import socket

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


def start_listening(listener: socket.socket, backlog: int) -> None:
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.listen(backlog)


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def announce(listener: socket.socket, settings: Settings) -> None:
    store = "DATABASE_URL" if settings.database_url else settings.data_dir
    print(f"Quoth is serving on {url_of(listener)} (open it for the inspector; API: /docs; data: {store})", flush=True)
