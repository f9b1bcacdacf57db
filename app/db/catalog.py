"""The tables that a database has, whichever release made them."""

from dataclasses import dataclass
from graphlib import TopologicalSorter

from app.db.address import Connection


@dataclass(frozen=True)
class StoredTable:
    name: str
    columns: list[str]

    @property
    def is_per_user(self) -> bool:
        """Whether its rows are kept apart by user. Jobs name a user too, but are claimed across users."""
        return "user_id" in self.columns and self.name != "jobs"


async def stored_tables(connection: Connection) -> list[StoredTable]:
    """Quoth's tables, each after those that it refers to."""
    rows = {row["name"]: row for row in await connection.fetch(_TABLES)}
    order = TopologicalSorter({name: row["parents"] for name, row in rows.items()}).static_order()
    return [StoredTable(name, rows[name]["columns"]) for name in order]


_TABLES = """
SELECT relname::text AS name,
    ARRAY(SELECT attname::text FROM pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum) AS columns,
    ARRAY(SELECT parent.relname::text FROM pg_constraint JOIN pg_class parent ON parent.oid = confrelid
        WHERE conrelid = c.oid ORDER BY 1) AS parents
FROM pg_class c WHERE relnamespace = to_regnamespace('quoth') AND relkind = 'r' AND relname <> 'alembic_version'
ORDER BY relname
"""
