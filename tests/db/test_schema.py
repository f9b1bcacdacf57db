import asyncio
import ssl
import uuid
from urllib.parse import parse_qsl, urlsplit

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from app.db.address import Address
from app.db.migrate import migrate, schema_change
from app.db.tables import metadata
from app.errors import SetupError
from tests.support.databases import run_sql
from tests.support.processes import ROOT, run


async def test_the_migrations_produce_the_declared_tables(databases):
    url = await databases.create()
    await asyncio.gather(migrate(Address(url)), migrate(Address(url)))
    migrated = {}

    def compare(connection):
        connection.exec_driver_sql("SET LOCAL search_path = public")
        connection.dialect.default_schema_name = "public"
        options = {
            "include_schemas": True,
            "version_table_schema": "quoth",
            "compare_server_default": True,
            "include_name": lambda name, kind, _: kind != "schema" or name == "quoth",
        }
        migrated["differences"] = compare_metadata(MigrationContext.configure(connection, opts=options), metadata)
        keys = inspect(connection).get_multi_pk_constraint(schema="quoth")
        migrated["keys"] = {name: key["constrained_columns"] for (_, name), key in keys.items()}

    async with schema_change(Address(url)) as change:
        await change.run(compare)
    assert migrated["differences"] == []
    declared = {table.name: table.primary_key.columns.keys() for table in metadata.tables.values()}
    assert migrated["keys"] == {**declared, "alembic_version": ["version_num"]}
    assert await run_sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []


async def test_the_alembic_command_migrates(databases, tmp_path):
    url = await databases.create()
    result = run("alembic", "-c", ROOT / "alembic.ini", "upgrade", "head", cwd=tmp_path, DATABASE_URL=url)
    assert result.returncode == 0, result.stderr
    assert await run_sql(url, "SELECT * FROM quoth.messages") == []


async def test_a_newer_schema_is_refused(databases):
    url = await databases.create()
    await migrate(Address(url))
    await run_sql(url, "UPDATE quoth.alembic_version SET version_num = '9999'")
    with pytest.raises(SetupError, match="newer release"):
        await migrate(Address(url))


async def test_another_encoding_is_refused(databases):
    url = await databases.create("TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE_PROVIDER libc LOCALE 'C'")
    with pytest.raises(SetupError, match="UTF8"):
        await migrate(Address(url))


async def test_a_role_that_cannot_create_the_extension_is_told_what_to_ask_for(databases):
    url, role = await databases.create(), f"quoth_test_{uuid.uuid4().hex[:8]}"
    await run_sql(url, f"CREATE ROLE {role} LOGIN PASSWORD 'secret'")
    netloc = urlsplit(url).netloc
    try:
        with pytest.raises(SetupError, match="CREATE EXTENSION vector;"):
            await migrate(Address(url.replace(netloc, f"{role}:secret@{netloc.rpartition('@')[2]}", 1)))
    finally:
        await run_sql(url, f"DROP ROLE {role}")


@pytest.mark.parametrize(
    ("printed", "used"),
    [
        ("postgres://u:p@h/db", "postgresql://u:p@h/db"),
        ("postgresql+psycopg://u:p%40@h:5/db", "postgresql://u:p%40@h:5/db"),
        ("postgresql://h/db?sslmode=require&channel_binding=require", "postgresql://h/db?sslmode=require"),
        ("postgresql+asyncpg://h/db?ssl=true", "postgresql://h/db?sslmode=require"),
    ],
)
def test_urls_are_taken_as_providers_print_them(printed, used):
    assert Address.from_url(printed).dsn == used


async def test_other_drivers_options_connect_and_an_unknown_one_is_named(spare_database):
    options = "&keepalives_interval=10&keepalives_count=3&prepared_statement_cache_size=0"
    address = Address.from_url(spare_database + options)
    await (await address.connect_at_start()).close()
    assert not address.names_statements
    with pytest.raises(SetupError, match=r"option.*made_up"):
        await Address.from_url(f"{spare_database}&made_up=1").connect_at_start()


def test_the_systems_root_certificates_are_a_file_that_loads():
    options = dict(parse_qsl(urlsplit(Address.from_url("postgresql://h/db?sslrootcert=system").dsn).query))
    assert options["sslmode"] == "verify-full"
    assert ssl.create_default_context(cafile=options["sslrootcert"]).get_ca_certs()
