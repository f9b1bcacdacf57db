"""Small values that every process on one database shares."""

import secrets
from typing import Any

from app.db.pool import Database


async def read_value(db: Database, name: str) -> Any:
    return await db.fetchval("SELECT value FROM quoth.instance WHERE name = $1", name)


async def settle_value(db: Database, name: str, proposed: object) -> Any:
    """Store `proposed` unless the name has a value already. Returns the one that holds."""
    await db.fetch("INSERT INTO quoth.instance VALUES ($1, $2) ON CONFLICT DO NOTHING", name, proposed)
    return await read_value(db, name)


async def secret_key(db: Database, name: str) -> bytes:
    """A random key, made when it is first asked for."""
    return bytes.fromhex(await settle_value(db, name, secrets.token_hex(32)))


async def write_value(db: Database, name: str, value: object) -> None:
    await db.fetch(
        "INSERT INTO quoth.instance VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2", name, value
    )
