"""The parts of notes put together, with their jobs and their status."""

from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import datetime

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.cursors import Cursors
from app.db.pool import Database
from app.jobs.queue import BACKLOG, Queue
from app.jobs.worker import Handler
from app.log.transactions import UserTransactions
from app.models.chat import ChatModel
from app.models.embedding import EmbeddingModel
from app.notes.conflicts.referee import COMPARE_JOB, CONFIRM_JOB, Referee
from app.notes.dreams.dreamer import DREAM_JOB, Dreamer
from app.notes.editing.notebook import Notebook
from app.notes.relations import links
from app.notes.relations.graph import GraphReader
from app.notes.retrieval.recalled import NoteRecaller
from app.notes.retrieval.search import NoteSearcher
from app.notes.retrieval.standing import StandingNotes, read_standing
from app.notes.retrieval.vectors import EMBED_NOTES_JOB, SET_PENDING, NoteBacklog
from app.notes.schemas import NotesStatus
from app.notes.storage import store
from app.notes.storage.selection import NoteSelection, in_conflict
from app.search.pipeline import EmbeddingPipeline
from app.settings import Settings

_ALL_CHUNKS = 2**31  # A note is short enough to embed whole.


class Notes:
    def __init__(
        self,
        db: Database,
        transactions: UserTransactions,
        queue: Queue,
        cursors: Cursors,
        settings: Settings,
        model: EmbeddingModel,
        chat: ChatModel | None,
    ) -> None:
        self._db = db
        self._transactions = transactions
        self._queue = queue
        self.vectors = EmbeddingPipeline(db, queue, model, _ALL_CHUNKS, NoteBacklog(db, transactions, model))
        self.book = Notebook(db, transactions, cursors, settings, self._request_jobs, self._request_comparison)
        self.searcher = NoteSearcher(db, transactions, model, self.vectors)
        self.recaller = NoteRecaller(db, transactions, model, self.searcher)
        self.graph = GraphReader(db, self.book, self.vectors)
        self.dreamer = Dreamer(db, transactions, self.book, self.graph, settings.dream_interval_hours)
        self.handlers: dict[str, Handler] = {}
        if model.embedder:
            self.handlers[EMBED_NOTES_JOB] = self.vectors.run_job
        if chat:
            referee = Referee(db, transactions, chat, self.searcher)
            self.handlers |= {CONFIRM_JOB: referee.confirm, COMPARE_JOB: referee.compare}
        if settings.dream_interval_hours:
            self.handlers[DREAM_JOB] = self.dreamer.run_job

    async def _request_jobs(self, connection: Connection, user_id: AuthorisedId) -> None:
        for kind in sorted(self.handlers.keys() - {COMPARE_JOB}):
            await self._queue.request(connection, kind, [user_id])

    async def _request_comparison(self, connection: Connection, user_id: AuthorisedId, note_id: str) -> None:
        if COMPARE_JOB in self.handlers:
            await self._queue.request(connection, COMPARE_JOB, [user_id], subject=note_id)

    async def resume_jobs(self) -> None:
        """Request dreams and verdicts for all users, since a schedule or a chat model may have been set lately."""
        users_sql = {
            DREAM_JOB: "SELECT user_id FROM quoth.users WHERE note_seq > 0",
            CONFIRM_JOB: """SELECT DISTINCT user_id FROM quoth.note_relations
                WHERE kind = 'contradiction' AND verdict IS NULL""",
        }
        async with self._db.connection() as connection:
            for kind in users_sql.keys() & self.handlers.keys():
                user_ids = [row["user_id"] for row in await connection.fetch(users_sql[kind])]
                await self._queue.request(connection, kind, user_ids, BACKLOG)
        self._queue.bell.ring()

    async def rebuild(self, user_id: AuthorisedId) -> int:
        """Make the terms and relations again now, and the vectors in the background. Returns the number of notes."""
        # Comparing every note again would spend many tokens, so only those that the model found in conflict are.
        confirmed = "SELECT DISTINCT from_id FROM quoth.note_relations WHERE user_id = $1 AND verdict = 'confirmed'"
        to_compare = [row["from_id"] for row in await self._db.fetch(confirmed, user_id)]
        await self._for_each_note(user_id, _unlink, _reindex)
        count = await self._for_each_note(user_id, _relink)
        async with self._transactions.exclusive(user_id) as connection:
            if await connection.fetch(f"{SET_PENDING} WHERE user_id = $1 RETURNING true", user_id):
                await self._request_jobs(connection, user_id)
            for note_id in to_compare:
                await self._request_comparison(connection, user_id, note_id)
        return count

    async def rebuild_terms(self, user_id: AuthorisedId) -> None:
        await self._for_each_note(user_id, _reindex)

    async def _for_each_note(
        self, user_id: AuthorisedId, *steps: Callable[[Connection, AuthorisedId, str], Awaitable[None]]
    ) -> int:
        """Run the steps on each note, and return how many. Each has its own transaction, so that writes go on."""
        rows = await self._db.fetch("SELECT note_id FROM quoth.notes WHERE user_id = $1 ORDER BY seq", user_id)
        for row in rows:
            async with self._transactions.exclusive(user_id) as connection:
                for step in steps:
                    await step(connection, user_id, row["note_id"])
        return len(rows)

    async def standing(self, user_id: AuthorisedId, as_of: datetime | None) -> StandingNotes:
        return await read_standing(self._db, user_id, as_of)

    async def status(self, user_id: AuthorisedId) -> NotesStatus:
        rows = await self._db.fetch(
            f"""SELECT CASE WHEN {in_conflict("$1")} THEN 'conflict' ELSE state END AS status,
                coalesce(type, 'untyped') AS type, tier, count(*) AS notes
            FROM quoth.notes WHERE user_id = $1 GROUP BY 1, 2, 3 ORDER BY 1, 2, 3""",
            user_id,
        )
        by_status, by_type, by_tier = Counter[str](), Counter[str](), Counter[str]()
        for row in rows:
            by_status[row["status"]] += row["notes"]
            if row["status"] in ("active", "conflict"):
                by_type[row["type"]] += row["notes"]
                by_tier[row["tier"]] += row["notes"]
        errors = [await self._queue.last_error(kind, user_id) for kind in self.handlers]
        conflicts = "SELECT count(*) FROM quoth.note_relations WHERE user_id = $1 AND kind = 'contradiction'"
        return NotesStatus(
            total=by_status.total() - by_status["deleted"],
            by_status=by_status,
            by_type=by_type,
            by_tier=by_tier,
            open_conflicts=await self._db.fetchval(conflicts, user_id),
            pending=(await self.vectors.coverage(user_id)).pending,
            dreamed_at=await self._db.fetchval("SELECT dreamed_at FROM quoth.users WHERE user_id = $1", user_id),
            warnings=[f"Background work is held up. {error}" for error in errors if error],
        )


async def _unlink(connection: Connection, user_id: AuthorisedId, note_id: str) -> None:
    await links.unlink(connection, user_id, [note_id])


async def _reindex(connection: Connection, user_id: AuthorisedId, note_id: str) -> None:
    await connection.execute("DELETE FROM quoth.note_terms WHERE user_id = $1 AND note_id = $2", user_id, note_id)
    texts = "SELECT DISTINCT seq, content FROM quoth.note_revisions WHERE user_id = $1 AND note_id = $2"
    for row in await connection.fetch(texts, user_id, note_id):
        await store.index_text(connection, user_id, note_id, row["seq"], row["content"])
    await store.mark_current(connection, user_id, [note_id])


async def _relink(connection: Connection, user_id: AuthorisedId, note_id: str) -> None:
    for note in await store.read_notes(connection, NoteSelection(user_id, note_ids=[note_id])):
        await links.link(connection, user_id, note, is_new_text=False)
