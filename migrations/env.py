"""Alembic's entry point, for Quoth's own start and for the `alembic` command."""

import asyncio

from alembic import context
from sqlalchemy import Connection

from app.db.locate import locate_database
from app.db.migrate import schema_change
from app.db.tables import metadata
from app.errors import SetupError, load_settings


def run(connection: Connection) -> None:
    context.configure(
        connection,
        target_metadata=metadata,
        version_table_schema=metadata.schema,
        include_schemas=True,
        include_name=lambda name, kind, _: kind != "schema" or name == metadata.schema,
    )
    context.run_migrations()


async def run_from_settings() -> None:
    async with locate_database(load_settings()) as address, schema_change(address) as change:
        await change.run(run)


if given := context.config.attributes.get("connection"):
    run(given)
elif context.is_offline_mode():
    raise SystemExit("quoth: migrations need a live database. Run the command without --sql.")
else:
    try:
        asyncio.run(run_from_settings())
    except SetupError as error:
        raise SystemExit(f"quoth: {error}") from None
