"""A whole instance in one file, which any PostgreSQL that Quoth runs on can take.

The file is gzipped text: a JSON header with the schema's revision, and then for each table a JSON line with its
columns and its rows in COPY's text format. It holds no schema. A restore migrates to that revision, loads the
rows, and migrates on, so the migrations are all that a later release needs to read it.
"""

import gzip
import io
import json
import zlib
from collections.abc import AsyncIterator
from typing import IO, Any

import asyncpg
from pydantic import BaseModel

from app.db import citus
from app.db.address import Address, Connection
from app.db.catalog import stored_tables
from app.db.migrate import check_known, current_revision, schema_change, upgrade_to
from app.errors import Conflict, InvalidArgument, SetupError

FORMAT_VERSION = 1

_END_OF_ROWS = b"\\.\n"
_BLOCK_BYTES = 1 << 18
_LONGEST_HEADING = 1 << 16


class BackupSummary(BaseModel):
    revision: str
    rows: dict[str, int]


async def back_up(address: Address, file: IO[bytes]) -> BackupSummary:
    """One snapshot, while writes go on. It does not migrate, so it can come before an upgrade."""
    connection = await address.connect_at_start()
    try:
        await connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL DateStyle = ISO")
        if not (revision := await current_revision(connection)):
            raise SetupError("This database holds no Quoth data. Check QUOTH_DATA_DIR and DATABASE_URL.")
        with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file) as packed:
            packed.write(_heading(quoth_backup=FORMAT_VERSION, revision=revision))
            rows = await _write_tables(connection, packed)
            packed.write(_heading(end=True))
    except (asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise SetupError(f"The database failed during the backup ({type(error).__name__}). Try again.") from None
    finally:
        await connection.close()
    return BackupSummary(revision=revision, rows=rows)


async def restore(address: Address, file: IO[bytes], replace: bool) -> BackupSummary:
    """In one transaction, so a damaged file changes nothing."""
    source = _Source(file)
    revision = source.revision()
    async with schema_change(address) as change:
        shards = await citus.shard_count(change.connection)
        await _clear(change.connection, replace)
        await change.run(upgrade_to(revision))
        if shards:
            await citus.distribute(change.connection, shards)
        rows = await _load_tables(change.connection, source)
        await change.run(upgrade_to("head"))
    return BackupSummary(revision=revision, rows=rows)


async def _write_tables(connection: Connection, packed: gzip.GzipFile) -> dict[str, int]:
    async def write(block: bytes) -> None:
        packed.write(block)

    rows = {}
    for table in await stored_tables(connection):
        packed.write(_heading(table=table.name, columns=table.columns))
        tag = await connection.copy_from_table(table.name, schema_name="quoth", columns=table.columns, output=write)
        packed.write(_END_OF_ROWS)
        rows[table.name] = int(tag.split()[-1])
    return rows


async def _clear(connection: Connection, replace: bool) -> None:
    """Empties the schema, and keeps it: its owner may have no right to make another."""
    if not (names := [each.name for each in await stored_tables(connection)]):
        return
    for name in {"users", "api_keys"} & set(names):
        if not replace and await connection.fetchval(f"SELECT true FROM quoth.{name} LIMIT 1"):
            raise Conflict("This database already holds users or keys. Restore into an empty one, or add --replace.")
    await connection.execute(f"DROP TABLE {', '.join(f'quoth.{name}' for name in names)}, quoth.alembic_version")
    functions = "SELECT oid::regprocedure::text FROM pg_proc WHERE pronamespace = 'quoth'::regnamespace"
    for (function,) in await connection.fetch(functions):
        await connection.execute(f"DROP FUNCTION {function}")


async def _load_tables(connection: Connection, source: "_Source") -> dict[str, int]:
    expected, rows = {each.name: each.columns for each in await stored_tables(connection)}, {}
    while "end" not in (heading := source.heading()):
        name, columns = str(heading.get("table")), heading.get("columns")
        if not isinstance(columns, list) or sorted(map(str, columns)) != sorted(expected.pop(name, ["?"])):
            raise _damaged("it has a table that its schema has not")
        try:
            tag = await connection.copy_to_table(name, schema_name="quoth", columns=columns, source=source.rows())
        except (asyncpg.DataError, asyncpg.IntegrityConstraintViolationError):
            raise _damaged(f"a row of {name} cannot be stored") from None
        await connection.execute(f"ANALYZE quoth.{name}")
        rows[name] = int(tag.split()[-1])
    if expected or source.line(1):  # Reading on to the end also checks the checksum.
        raise _damaged("it does not end where it should")
    return rows


class _Source:
    def __init__(self, file: Any) -> None:
        file = file if hasattr(file, "peek") else io.BufferedReader(file)
        self._file: IO[bytes] | gzip.GzipFile = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file

    def revision(self) -> str:
        header = _parsed(self.line(_LONGEST_HEADING))
        if "quoth_backup" not in header:
            raise InvalidArgument("This is not a file from `quoth backup`. For an export, use `quoth import`.")
        if header["quoth_backup"] != FORMAT_VERSION:
            raise InvalidArgument("This backup has the format of a newer release. Upgrade Quoth.")
        check_known(revision := str(header.get("revision")), "backup")
        return revision

    def heading(self) -> dict[str, Any]:
        if not (heading := _parsed(self.line(_LONGEST_HEADING))):
            raise _damaged("it is cut short")
        return heading

    async def rows(self) -> AsyncIterator[bytes]:
        block = bytearray()
        while (line := self.line()) != _END_OF_ROWS:
            if not line.endswith(b"\n"):
                raise _damaged("it is cut short")
            block += line
            if len(block) > _BLOCK_BYTES:
                yield bytes(block)
                block.clear()
        yield bytes(block)

    def line(self, most: int = -1) -> bytes:
        try:
            line = self._file.readline(most)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise _damaged(str(error)) from None
        # COPY escapes a carriage return in a value, so a bare one came from an editor or a checkout.
        return line[:-2] + b"\n" if line.endswith(b"\r\n") else line


def _heading(**fields: object) -> bytes:
    return json.dumps(fields).encode() + b"\n"


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _damaged(how: str) -> InvalidArgument:
    return InvalidArgument(f"The backup is damaged: {how}. Nothing was changed.")
