"""Erases every user's messages past an age, on demand or on a schedule."""

import logging
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from app.access.authorised import AuthorisedId
from app.db.pool import Database
from app.jobs.queue import Job
from app.log.erase import Eraser
from app.log.fields import UtcTime
from app.log.schemas import ErasureQuery
from app.log.summaries import Summaries

logger = logging.getLogger(__name__)

RETENTION_JOB = "retention"
# A job belongs to a user, but this one is about all of them. So it is filed under an id that no user can have.
EVERYONE = AuthorisedId("")

_LONGEST_INTERVAL = timedelta(hours=1)
_SHORTEST_INTERVAL = timedelta(seconds=1)


class Retained(BaseModel):
    dry_run: bool
    until: UtcTime
    users: int = 0
    messages: int = 0


class Retention:
    def __init__(self, db: Database, summaries: Summaries, eraser: Eraser, days: float | None) -> None:
        self._db = db
        self._summaries = summaries
        self._eraser = eraser
        self.days = days

    async def apply(self, days: float, dry_run: bool) -> Retained:
        """Erase the messages that are older than `days`.

        A message's age is that of its `ts`, so old history that was imported today is old.
        """
        done = Retained(dry_run=dry_run, until=datetime.now(UTC) - timedelta(days=days))
        query = ErasureQuery(until=done.until, dry_run=dry_run)
        async for user_id in self._summaries.all_users():
            oldest = await self._db.fetchval("SELECT min(ts) FROM quoth.messages WHERE user_id = $1", user_id)
            if oldest and oldest < done.until:
                done.users += 1
                done.messages += (await self._eraser.messages(user_id, query)).messages
        return done

    async def run_job(self, _: Job) -> float:
        """Apply the configured age, and return the seconds until the next run."""
        assert self.days
        if (done := await self.apply(self.days, dry_run=False)).messages:
            logger.info("Retention erased %d messages of %d users", done.messages, done.users)
        interval = timedelta(days=self.days / 10)
        return max(_SHORTEST_INTERVAL, min(_LONGEST_INTERVAL, interval)).total_seconds()
