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
_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK_BYTES = 256 * 1024
_LONGEST_HEADING = 64 * 1024


class BackupSummary(BaseModel):
    revision: str
    rows: dict[str, int]


async def back_up(address: Address, file: IO[bytes]) -> BackupSummary:
    """Write one snapshot of the database to `file`, while writes go on.

    It does not migrate, so it can come before an upgrade.
    """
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
    """Load a backup and migrate it to this release. It is one transaction, so a damaged file changes nothing."""
    reader = _BackupReader(file)
    revision = reader.revision()
    async with schema_change(address) as change:
        shards = await citus.shard_count(change.connection)
        await _empty_schema(change.connection, replace)
        await change.run(upgrade_to(revision))
        if shards:
            await citus.distribute(change.connection, shards)
        rows = await _load_tables(change.connection, reader)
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
        rows[table.name] = int(tag.removeprefix("COPY "))
    return rows


async def _empty_schema(connection: Connection, replace: bool) -> None:
    """Empties the schema, and keeps it: its owner may have no right to make another."""
    if not (names := [table.name for table in await stored_tables(connection)]):
        return
    for name in {"users", "api_keys"} & set(names):
        if not replace and await connection.fetchval(f"SELECT true FROM quoth.{name} LIMIT 1"):
            raise Conflict("This database already holds users or keys. Restore into an empty one, or add --replace.")
    await connection.execute(f"DROP TABLE {', '.join(f'quoth.{name}' for name in names)}, quoth.alembic_version")
    functions = "SELECT oid::regprocedure::text AS name FROM pg_proc WHERE pronamespace = 'quoth'::regnamespace"
    for function in await connection.fetch(functions):
        await connection.execute(f"DROP FUNCTION {function['name']}")


async def _load_tables(connection: Connection, reader: "_BackupReader") -> dict[str, int]:
    """Copy in every table of the file, and return the number of rows of each."""
    expected = {table.name: table.columns for table in await stored_tables(connection)}
    rows = {}
    while "end" not in (heading := reader.heading()):
        name, columns = str(heading.get("table")), heading.get("columns")
        expected_columns = expected.pop(name, None)
        if not (
            expected_columns and isinstance(columns, list) and sorted(map(str, columns)) == sorted(expected_columns)
        ):
            raise _damaged("it has a table that its schema has not")
        try:
            tag = await connection.copy_to_table(name, schema_name="quoth", columns=columns, source=reader.rows())
        except (asyncpg.DataError, asyncpg.IntegrityConstraintViolationError):
            raise _damaged(f"a row of {name} cannot be stored") from None
        await connection.execute(f"ANALYZE quoth.{name}")
        rows[name] = int(tag.removeprefix("COPY "))
    if expected or reader.line(1):  # Reading on to the end also checks the checksum.
        raise _damaged("it does not end where it should")
    return rows


class _BackupReader:
    """Reads the parts of a backup in order. The file may have been unzipped."""

    def __init__(self, file: Any) -> None:
        file = file if hasattr(file, "peek") else io.BufferedReader(file)
        is_gzipped = file.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC)
        self._file: IO[bytes] | gzip.GzipFile = gzip.GzipFile(fileobj=file) if is_gzipped else file

    def revision(self) -> str:
        header = _parsed_heading(self.line(_LONGEST_HEADING))
        if "quoth_backup" not in header:
            raise InvalidArgument("This is not a file from `quoth backup`. For an export, use `quoth import`.")
        if header["quoth_backup"] != FORMAT_VERSION:
            raise InvalidArgument("This backup has the format of a newer release. Upgrade Quoth.")
        revision = str(header.get("revision"))
        check_known(revision, "backup")
        return revision

    def heading(self) -> dict[str, Any]:
        if not (heading := _parsed_heading(self.line(_LONGEST_HEADING))):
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


def _parsed_heading(line: bytes) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _damaged(how: str) -> InvalidArgument:
    return InvalidArgument(f"The backup is damaged: {how}. Nothing was changed.")
