"""Upkeep: dreaming promotes the notes that have proved useful, and expiry archives those that have not."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime

from asyncpg import Record

from app.access.authorised import AuthorisedId
from app.db.budget import READ_BYTES, leading_rows
from app.db.pool import Database
from app.errors import Conflict
from app.jobs.queue import Job
from app.log.transactions import UserTransactions
from app.notes.dreams import patterns, promotion
from app.notes.dreams.patterns import ClosePair
from app.notes.dreams.promotion import NoteWithUsage
from app.notes.dreams.schemas import (
    Deep,
    DreamReport,
    DreamRequest,
    Expired,
    ExpireRequest,
    Light,
    Proposal,
    Rem,
    Scored,
)
from app.notes.editing.notebook import Notebook
from app.notes.relations import links
from app.notes.relations.graph import GraphReader
from app.notes.storage import store
from app.notes.storage.selection import in_conflict
from app.offload import in_thread, total_chars

DREAM_JOB = "dream"
_MOST_REPORTED = 100


@dataclass(frozen=True)
class _DreamInput:
    notes: dict[str, NoteWithUsage]
    close: list[ClosePair]
    reflected: list[list[str]]  # The sources of each stored reflection.
    unread: int  # How many of the oldest notes did not fit.


class Dreamer:
    def __init__(
        self,
        db: Database,
        transactions: UserTransactions,
        notebook: Notebook,
        graph: GraphReader,
        interval_hours: float | None,
    ) -> None:
        self._transactions = transactions
        self._db = db
        self._notebook = notebook
        self._graph = graph
        self._interval_seconds = 3600 * (interval_hours or 0)

    async def dream(self, user_id: AuthorisedId, request: DreamRequest) -> DreamReport:
        """Report duplicates and themes, promote useful notes, and store the accepted proposals.

        Promotion goes by a threshold and not by a quota, so a second run finds nothing more to promote.
        """
        warnings = await self._graph.catch_up(user_id)
        dream_input, relations = await asyncio.gather(self._read(user_id), self._graph.count_edges(user_id))
        if dream_input.unread:
            warnings.append(f"The {dream_input.unread} oldest notes were passed over, since there is too much text.")
        chars = total_chars(note.content for note in dream_input.notes.values())
        light, deep, proposals = await in_thread(chars, lambda: _plan(dream_input, request))
        if unknown := set(request.accept) - {proposal.proposal_id for proposal in proposals} - dream_input.notes.keys():
            raise Conflict(
                f"accept: '{min(unknown)[:100]}' is not proposed now. Dream again, and accept from that report."
            )
        accepted = [proposal for proposal in proposals if proposal.proposal_id in request.accept]
        if not request.dry_run:
            await self._promote(user_id, [dream_input.notes[note_id] for note_id in deep.promoted])
            for proposal in accepted:
                await self._notebook.write(user_id, proposal.note)
        rem = Rem(
            relations=relations,
            proposals=[proposal for proposal in proposals if proposal not in accepted],
            accepted=[proposal.proposal_id for proposal in accepted],
        )
        return DreamReport(dry_run=request.dry_run, light=light, deep=deep, rem=rem, warnings=warnings)

    async def run_job(self, job: Job) -> float | None:
        """Dream if the interval has passed. Returns the seconds until the next dream, or None if the user is gone."""
        row = await self._db.fetchrow("SELECT dreamed_at FROM quoth.users WHERE user_id = $1", job.user_id)
        if not row:
            return None
        if dreamed_at := row["dreamed_at"]:
            seconds_left = self._interval_seconds - (datetime.now(UTC) - dreamed_at).total_seconds()
            if seconds_left > 0:
                return float(seconds_left)
        await self.dream(job.user_id, DreamRequest())
        return self._interval_seconds

    async def expire(self, user_id: AuthorisedId, request: ExpireRequest) -> Expired:
        cutoff = (request.now or datetime.now(UTC)).timestamp() - 86_400 * request.max_age_days
        async with self._transactions.exclusive(user_id) as connection:
            note_ids = [row["note_id"] for row in await connection.fetch(_EXPIRED, user_id, cutoff, request.max_hits)]
            if note_ids and not request.dry_run:
                await store.revise(connection, user_id, note_ids, "expire", {"state": "archived"})
                await links.unlink(connection, user_id, note_ids)
        return Expired(dry_run=request.dry_run, count=len(note_ids), note_ids=note_ids)

    async def _read(self, user_id: AuthorisedId) -> _DreamInput:
        note_rows, usage_rows, close_rows, reflection_rows = await asyncio.gather(
            *(self._db.fetch(sql, user_id) for sql in (_NOTES, _USAGE, _CLOSE, _REFLECTED))
        )
        usage = {row["note_id"]: row for row in usage_rows}
        notes = {row["note_id"]: _with_usage(row, usage.get(row["note_id"])) for row in note_rows}
        return _DreamInput(
            notes=notes,
            close=[ClosePair(**row) for row in close_rows if row["from_id"] in notes and row["to_id"] in notes],
            reflected=[row["sources"] for row in reflection_rows],
            unread=note_rows[0]["selected"] - len(note_rows) if note_rows else 0,
        )

    async def _promote(self, user_id: AuthorisedId, notes: list[NoteWithUsage]) -> None:
        """Move the notes to tier L1, and record the dream. A note that changed meanwhile waits for the next one."""
        async with self._transactions.exclusive(user_id) as connection:
            await connection.execute(
                "UPDATE quoth.users SET dreamed_at = $2 WHERE user_id = $1", user_id, datetime.now(UTC)
            )
            sql = "SELECT note_id, updated_at FROM quoth.notes WHERE user_id = $1 AND note_id = ANY($2)"
            rows = await connection.fetch(sql, user_id, [note.note_id for note in notes])
            updated_at = {row["note_id"]: row["updated_at"] for row in rows}
            unchanged = [note.note_id for note in notes if note.updated_at == updated_at.get(note.note_id)]
            await store.revise(connection, user_id, unchanged, "promote", {"tier": "L1"})


def _with_usage(note: Record, usage: Record | None) -> NoteWithUsage:
    columns = {**note, **usage} if usage else dict(note)
    return NoteWithUsage(**{name: columns[name] for name in NoteWithUsage._fields if name in columns})


def _plan(dream_input: _DreamInput, request: DreamRequest) -> tuple[Light, Deep, list[Proposal]]:
    """What the dream would report and do. It looks at the staged notes: those changed or used lately."""
    notes, now = dream_input.notes, request.now or datetime.now(UTC)
    staged = {note_id for note_id, note in notes.items() if note.idle_days(now) <= request.days}
    groups = patterns.duplicates(notes, dream_input.close, staged)
    copies = {note_id for group in groups for note_id in group.note_ids if note_id != group.keep}
    light = Light(staged=len(staged), duplicate_groups=len(groups), duplicates=groups[:_MOST_REPORTED])
    # Themes are drawn only from notes that are not in conflict, duplicates, or reflections themselves.
    sound = {
        note_id: note
        for note_id, note in notes.items()
        if not (note.in_conflict or note.type == "reflection" or note_id in copies)
    }
    candidates = [note for note in notes.values() if note.note_id in staged and note.tier == "L2"]
    return (
        light,
        _deep(candidates, copies, now),
        patterns.proposals(sound, dream_input.close, staged, dream_input.reflected),
    )


def _deep(candidates: list[NoteWithUsage], copies: set[str], now: datetime) -> Deep:
    """Score the candidates, and choose those to promote: all that reach the threshold and are not held back."""
    signals = {note.note_id: promotion.signals(note, now) for note in candidates}
    scores = {note_id: promotion.score(values) for note_id, values in signals.items()}
    ranked = sorted(candidates, key=lambda note: -scores[note.note_id])
    obstacles = {
        note.note_id: _obstacle(note, copies) for note in ranked if scores[note.note_id] >= promotion.THRESHOLD
    }
    promoted = [note_id for note_id, obstacle in obstacles.items() if not obstacle]
    reported = [
        Scored(
            note_id=note.note_id,
            content=note.content,
            score=round(scores[note.note_id], 4),
            signals={name: round(value, 4) for name, value in signals[note.note_id].items()},
            promoted=note.note_id in promoted,
            held_back=obstacles.get(note.note_id),
        )
        for note in ranked[:_MOST_REPORTED]
    ]
    return Deep(weights=promotion.WEIGHTS, threshold=promotion.THRESHOLD, promoted=promoted, candidates=reported)


def _obstacle(note: NoteWithUsage, copies: set[str]) -> str | None:
    if note.in_conflict:
        return "It is in conflict."
    return "It is a duplicate." if note.note_id in copies else None


_ACTIVE = f"""
SELECT note_id, number, content, type, tags, confidence, source, tier, reinforced, updated_at,
    {in_conflict("$1")} AS in_conflict
FROM quoth.notes WHERE user_id = $1 AND state = 'active'
"""
_NOTES = leading_rows(_ACTIVE, "octet_length(content)", "number DESC", 4 * READ_BYTES) + " ORDER BY number"
_USAGE = """
SELECT note_id, hits, relevance, cardinality(queries) AS queries, used_at FROM quoth.note_usage WHERE user_id = $1
"""
_CLOSE = f"""
SELECT from_id, to_id, score AS similarity FROM quoth.note_relations
WHERE user_id = $1 AND basis = 'meaning' AND score >= {patterns.THEME_SIMILARITY} ORDER BY from_id, to_id
"""
_REFLECTED = "SELECT sources FROM quoth.notes WHERE user_id = $1 AND sources <> '{}'"
_EXPIRED = """
SELECT note_id FROM quoth.notes
WHERE user_id = $1 AND state = 'active' AND tier = 'L2' AND reinforced = 0 AND date_part('epoch', updated_at) <= $2
    AND (note_id IN (SELECT note_id FROM quoth.note_usage
        WHERE user_id = $1 AND (hits > $3 OR date_part('epoch', used_at) > $2))) IS NOT TRUE
ORDER BY number
"""
