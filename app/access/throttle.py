"""Limits on how much is asked at once. They hold for one server, with all its worker processes."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from app.access.grant import Grant
from app.errors import RateLimited

_MINUTE = 60.0


class Tally:
    """The counts behind the limits: in memory, or in a file that a server's workers share.

    They are in SQLite, where a check takes microseconds and goes on working while PostgreSQL is overloaded.
    Each check is one statement, so that two processes cannot both take the last place.
    """

    def __init__(self, file: Path | None = None) -> None:
        self._db = sqlite3.connect(file or ":memory:", isolation_level=None)
        self._db.row_factory = sqlite3.Row
        self._db.executescript(_SCHEMA)

    def spend(self, key_id: str, cost_seconds: float) -> float:
        """Take `cost_seconds` from the key's allowance of one minute.

        Returns 0 if the key could afford it, and otherwise the seconds until it can.
        """
        values = {"key": key_id, "cost": cost_seconds, "now": time.monotonic()}
        if self._db.execute(_SPEND, values).rowcount:
            return 0
        row = self._db.execute(_WAIT, values).fetchone()
        return max(float(row["wait_seconds"]), 0.001)

    def take_slot(self, kind: str, user_id: str, most: int, most_for_one: int) -> int | None:
        """Take one of `most` slots, of which one user may hold `most_for_one`. Returns its number, or None."""
        values = {"kind": kind, "user": user_id, "pid": os.getpid(), "most": most, "most_for_one": most_for_one}
        taken = self._db.execute(_TAKE, values)
        return taken.lastrowid if taken.rowcount else None

    def free_slot(self, number: int) -> None:
        self._db.execute("DELETE FROM slots WHERE rowid = ?", [number])

    def free_slots_of(self, pid: int) -> None:
        self._db.execute("DELETE FROM slots WHERE pid = ?", [pid])

    def close(self) -> None:
        self._db.close()


class RateLimiter:
    """A key may spend a minute's requests at once, and earns them back evenly."""

    def __init__(self, tally: Tally, default: int | None) -> None:
        self._tally = tally
        self._default = default

    def charge(self, grant: Grant) -> None:
        limit = grant.rate_limit or self._default
        if grant.key_id and limit and (wait := self._tally.spend(grant.key_id, _MINUTE / limit)):
            raise RateLimited(f"This key may make {limit} requests a minute.", retry_after=wait)


class Slots:
    """A limit on how many requests of one kind run at once.

    A request is refused at once when all slots are taken. A queue would only turn the refusal into a timeout.
    """

    def __init__(self, tally: Tally, kind: str, count: int, refusal: str, most_for_one: int | None = None) -> None:
        self._tally = tally
        self._kind = kind
        self._count = count
        self._most_for_one = most_for_one or count
        self._refusal = refusal

    @contextmanager
    def taken(self, user_id: str) -> Iterator[None]:
        if (slot := self._tally.take_slot(self._kind, user_id, self._count, self._most_for_one)) is None:
            raise RateLimited(self._refusal, retry_after=1)
        try:
            yield
        finally:
            self._tally.free_slot(slot)


# `repaid_at` is when a key will have its whole allowance again. No count has to outlive the server.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS debts (key_id TEXT PRIMARY KEY, repaid_at REAL);
CREATE TABLE IF NOT EXISTS slots (kind TEXT, user_id TEXT, pid INTEGER);
"""
_SPEND = f"""
INSERT INTO debts VALUES (:key, :now + :cost)
ON CONFLICT (key_id) DO UPDATE SET repaid_at = max(repaid_at, :now) + :cost
WHERE max(repaid_at - :now, 0) + :cost <= {_MINUTE}
"""
_WAIT = f"SELECT repaid_at - :now + :cost - {_MINUTE} AS wait_seconds FROM debts WHERE key_id = :key"
_TAKE = """
INSERT INTO slots SELECT :kind, :user, :pid
WHERE (SELECT count(*) < :most AND total(user_id = :user) < :most_for_one FROM slots WHERE kind = :kind)
"""
