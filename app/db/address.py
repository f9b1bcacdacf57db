"""Where a database is, and how to open one connection to it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from ssl import get_default_verify_paths
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import parse_qsl, urlencode, urlsplit

import asyncpg
import certifi

from app.errors import SetupError

if TYPE_CHECKING:
    Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record] | asyncpg.pool.PoolConnectionProxy[Any]"
else:
    Connection = asyncpg.Connection

_CONNECT_TIMEOUT_SECONDS = 10
_KEPT_STATEMENTS = 200
# Options that providers print for other drivers. asyncpg would send them on as server settings.
_FOREIGN_OPTIONS = frozenset(
    "channel_binding connect_timeout connection_limit fallback_application_name gssencmode keepalives "
    "keepalives_count keepalives_idle keepalives_interval load_balance_hosts pgbouncer pool_timeout "
    "prepared_statement_cache_size schema socket_timeout sslaccept sslcompression sslsni statement_cache_size supa "
    "uselibpqcompat".split()
)
# Each of these options says that a pooler, such as PgBouncer, stands before the database.
_POOLER_OPTIONS = frozenset(
    [("pgbouncer", "true"), ("pgbouncer", "1"), ("prepared_statement_cache_size", "0"), ("statement_cache_size", "0")]
)
_REMEDY = "Check DATABASE_URL, or unset it to use the embedded database."


@dataclass
class Address:
    dsn: str = field(repr=False)
    # PgBouncer before 1.21 cannot keep a named statement from one transaction to the next.
    names_statements: bool = True
    # Starts the server again and returns its new DSN. Only the embedded server can do that.
    revive: Callable[[], Awaitable[str]] | None = None
    # Raises SetupError if the DSN no longer leads to the database that this process began with.
    check: Callable[[], None] = lambda: None

    @classmethod
    def from_url(cls, url: str) -> "Address":
        """Accept a URL as providers and other drivers print it."""
        scheme, _, rest = url.strip().removeprefix("jdbc:").partition("://")
        if scheme.partition("+")[0].lower() not in ("postgres", "postgresql"):
            raise SetupError("DATABASE_URL is not a PostgreSQL URL. Write postgresql://user:password@host/db.")
        location, _, query = rest.partition("?")
        options = {key: value for key, value in parse_qsl(query) if key not in _FOREIGN_OPTIONS}
        if ssl := options.pop("ssl", None):
            options.setdefault("sslmode", {"true": "require", "false": "disable"}.get(ssl, ssl))
        if options.get("sslrootcert") == "system":  # asyncpg would look for a file of that name.
            options["sslrootcert"] = get_default_verify_paths().cafile or certifi.where()
            options.setdefault("sslmode", "verify-full")
        dsn = f"postgresql://{location}" + (f"?{urlencode(options)}" if options else "")
        return cls(dsn, names_statements=_POOLER_OPTIONS.isdisjoint(parse_qsl(query.lower())))

    async def connect(self, **options: Any) -> "asyncpg.Connection[asyncpg.Record]":
        self.check()
        options["timeout"] = _CONNECT_TIMEOUT_SECONDS
        options["statement_cache_size"] = _KEPT_STATEMENTS if self.names_statements else 0
        try:
            connection: asyncpg.Connection[asyncpg.Record] = await asyncpg.connect(self.dsn, **options)
        except (ConnectionRefusedError, FileNotFoundError):
            if not self.revive:
                raise
            self.dsn = await self.revive()
            connection = await asyncpg.connect(self.dsn, **options)
        return connection

    async def connect_at_start(self) -> "asyncpg.Connection[asyncpg.Record]":
        """Connect, or say in one line why not."""
        try:
            return await self.connect()
        except ValueError:
            # The parser's own message may quote a part of the password.
            raise SetupError(
                "DATABASE_URL cannot be read. Check its port and options, and percent-encode any "
                "of @ : / ? # in the password."
            ) from None
        except asyncpg.UndefinedObjectError as error:  # An option that asyncpg does not know goes to the server.
            raise SetupError(f"DATABASE_URL has an option that cannot be used ({error}). Remove it.") from None
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            cause = " ".join(str(error).split()) or "no answer in time"
            raise SetupError(f"Cannot connect to the database at {self._host()}: {cause}. {_REMEDY}") from None

    def _host(self) -> str:
        return urlsplit(self.dsn).netloc.rpartition("@")[2] or "the local socket"
