"""Which kinds of memory a user has at all. Most have only messages, and this one query then saves four."""

from datetime import datetime
from typing import NamedTuple

from app.access.authorised import AuthorisedId
from app.db.pool import Database


class Inventory(NamedTuple):
    read_at: datetime  # By the database's clock, before anything else of the context was read.
    has_notes: bool
    has_observations: bool
    has_working_memory: bool


async def read_inventory(db: Database, user_id: AuthorisedId) -> Inventory:
    # Erasures are timed by the coordinator's clock. On Citus, a statement that names a user would read a worker's.
    read_at = await db.fetchval("SELECT clock_timestamp()")
    [row] = await db.fetch(_INVENTORY, user_id)
    return Inventory(read_at, **row)


_INVENTORY = """
SELECT EXISTS (SELECT FROM quoth.users WHERE user_id = $1 AND note_seq > 0) AS has_notes,
    EXISTS (SELECT FROM quoth.observed_streams WHERE user_id = $1) AS has_observations,
    EXISTS (SELECT FROM quoth.working_memory WHERE user_id = $1) AS has_working_memory
"""
