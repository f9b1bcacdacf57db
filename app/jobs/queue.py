"""Jobs as rows. There is one for each user, kind and subject, however often it is requested."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID, uuid4

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.pool import Database, Params
from app.jobs.bell import JobBell

# Short, because this is how long the work of a killed process waits. A running job renews it.
LEASE_SECONDS = 10.0
# Fresh requests go before backlogs, so that one user's import never delays another's new message.
FRESH, BACKLOG = 0, 1

# A job that meets this many bugs with no success between them is parked: it stays, and is not claimed.
MOST_BUGS = 5


@dataclass(frozen=True)
class Job:
    user_id: AuthorisedId
    kind: str
    subject: str
    lease: UUID
    requests: int  # How often it had been requested when it was claimed.
    attempts: int  # Failed runs since its last success.
    bugs: int  # Those of the failed runs that ended in an internal error.


@dataclass(frozen=True)
class QueueState:
    due: int  # Without those that are failing or wait for their time.
    running: int
    failing: int
    parked: int
    oldest_seconds: float
    errors: list[str]


class Queue:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.bell = JobBell(db)

    async def request(
        self, connection: Connection, kind: str, user_ids: Sequence[str], priority: int = FRESH, subject: str = ""
    ) -> None:
        """Request a job for each user, inside the transaction that causes the work.

        A job that is backing off after a failure keeps its time.
        """
        await connection.execute(
            """
            INSERT INTO quoth.jobs AS j (user_id, kind, subject, priority)
            SELECT unnest($1::text[]), $2, $4, $3
            ON CONFLICT (user_id, kind, subject) DO UPDATE SET
                requests = j.requests + 1,
                priority = least(j.priority, $3),
                run_at = CASE WHEN j.attempts = 0 THEN least(j.run_at, now()) ELSE j.run_at END
            """,
            user_ids,
            kind,
            priority,
            subject,
        )

    async def submit(self, kind: str, user_ids: Sequence[str], priority: int = FRESH) -> None:
        """Request jobs that no transaction caused."""
        async with self._db.connection() as connection:
            await self.request(connection, kind, user_ids, priority)
        self.bell.ring()

    async def ensure(self, kind: str, user_id: AuthorisedId) -> None:
        """Request a job unless there is one, without disturbing it."""
        sql = """INSERT INTO quoth.jobs (user_id, kind, subject, priority) VALUES ($1, $2, '', $3)
            ON CONFLICT DO NOTHING RETURNING true"""
        if await self._db.fetchval(sql, user_id, kind, BACKLOG):
            self.bell.ring()

    async def hurry(self, kind: str, user_id: str | None = None) -> None:
        """End the backoff of jobs whose obstacle may be gone, and try parked ones again."""
        await self._db.fetch(
            """UPDATE quoth.jobs SET run_at = now(), attempts = 0, bugs = 0, error = NULL
            WHERE kind = $1 AND attempts > 0 AND ($2::text IS NULL OR user_id = $2)""",
            kind,
            user_id,
        )
        self.bell.ring()

    async def last_error(self, kind: str, user_id: AuthorisedId, subject: str | None = None) -> str | None:
        error: str | None = await self._db.fetchval(
            "SELECT max(error) FROM quoth.jobs WHERE user_id = $1 AND kind = $2 AND subject = coalesce($3, subject)",
            user_id,
            kind,
            subject,
        )
        return error

    async def backlog(self, kinds: Sequence[str]) -> QueueState:
        # `due` goes by clock_timestamp(). now() is fixed before the statement takes its snapshot, so by now() a job
        # that was put back between the two would not seem due.
        [row] = await self._db.fetch(
            f"""
            SELECT count(*) FILTER (WHERE run_at <= clock_timestamp() AND error IS NULL) AS due,
                count(*) FILTER (WHERE leased_until > now()) AS running,
                count(error) AS failing,
                count(*) FILTER (WHERE bugs >= {MOST_BUGS}) AS parked,
                greatest(date_part('epoch', now() - min(run_at) FILTER (WHERE bugs < {MOST_BUGS})), 0)
                    AS oldest_seconds,
                coalesce(array_agg(DISTINCT error) FILTER (WHERE error IS NOT NULL), '{{}}') AS errors
            FROM quoth.jobs WHERE kind = ANY($1)
            """,
            kinds,
        )
        return QueueState(**row)

    async def forget_user(self, connection: Connection, user_id: AuthorisedId) -> None:
        await connection.execute("DELETE FROM quoth.jobs WHERE user_id = $1", user_id)

    async def claim(self, kinds: Sequence[str]) -> Job | None:
        """Lease the most urgent job of these kinds that is due. None if there is none."""
        row = await self._db.fetchrow(
            f"""
            UPDATE quoth.jobs SET lease = $2, leased_until = now() + make_interval(secs => $3)
            WHERE (user_id, kind, subject) = (
                SELECT user_id, kind, subject FROM quoth.jobs
                WHERE kind = ANY($1) AND run_at <= now() AND (leased_until IS NULL OR leased_until < now())
                    AND bugs < {MOST_BUGS}
                ORDER BY priority, run_at LIMIT 1 FOR UPDATE SKIP LOCKED
            )
            RETURNING user_id, kind, subject, lease, requests, attempts, bugs
            """,
            kinds,
            uuid4(),
            LEASE_SECONDS,
        )
        return Job(**row) if row else None

    async def seconds_until_due(self, kinds: Sequence[str]) -> float | None:
        """The seconds until a job's time comes or its lease runs out. None if there is no job."""
        sql = f"""SELECT date_part('epoch', min(greatest(run_at, leased_until)) - now())
            FROM quoth.jobs WHERE kind = ANY($1) AND bugs < {MOST_BUGS}"""
        seconds: float | None = await self._db.fetchval(sql, kinds)
        return seconds

    async def renew(self, job: Job) -> None:
        params = Params()
        sql = f"""UPDATE quoth.jobs SET leased_until = now() + make_interval(secs => {params(LEASE_SECONDS)})
            WHERE {_still_leased(job, params)}"""
        await self._db.fetch(sql, *params)

    async def finish(self, job: Job) -> None:
        """Remove the job, unless it was requested again while it ran."""
        params = Params()
        sql = f"""DELETE FROM quoth.jobs WHERE {_still_leased(job, params)} AND requests = {params(job.requests)}
            RETURNING true"""
        if not await self._db.fetchval(sql, *params):
            await self.resume(job, 0)

    async def resume(self, job: Job, delay: float) -> None:
        """Put a job that has more to do at the back of the queue.

        If it was requested again while it ran, it keeps its priority and is due at once.
        """
        params = Params()
        no_new_request = f"requests = {params(job.requests)}"
        await self._db.fetch(
            f"""
            UPDATE quoth.jobs SET lease = NULL, leased_until = NULL, attempts = 0, bugs = 0, error = NULL,
                priority = CASE WHEN {no_new_request} THEN {BACKLOG} ELSE priority END,
                run_at = now()
                    + make_interval(secs => CASE WHEN {no_new_request} THEN {params(delay)}::float8 ELSE 0 END)
            WHERE {_still_leased(job, params)}
            """,
            *params,
        )

    async def postpone(self, job: Job, delay: float, error: str, is_bug: bool = False) -> None:
        """Record that the job failed, and let it be tried again after `delay` seconds."""
        params = Params()
        bugs = job.bugs + 1 if is_bug else job.bugs
        await self._db.fetch(
            f"""
            UPDATE quoth.jobs SET lease = NULL, leased_until = NULL, attempts = attempts + 1, error = {params(error)},
                bugs = {params(bugs)}, run_at = now() + make_interval(secs => {params(delay)})
            WHERE {_still_leased(job, params)}
            """,
            *params,
        )


def _still_leased(job: Job, params: Params) -> str:
    """An SQL condition for the job's row. It matches nothing once another worker has claimed the job."""
    return (
        f"user_id = {params(job.user_id)} AND kind = {params(job.kind)} "
        f"AND subject = {params(job.subject)} AND lease = {params(job.lease)}"
    )
