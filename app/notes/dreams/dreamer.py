"""Upkeep: dreaming promotes the notes that have proved useful, and expiry archives those that have not."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime

from app.access.authorised import AuthorisedId
from app.db.budget import READ_BYTES, leading_rows
from app.db.pool import Database
from app.errors import Conflict
from app.jobs.queue import Job
from app.log.transactions import UserTransactions
from app.notes.dreams import patterns, promotion
from app.notes.dreams.promotion import Dreamt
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
class _Material:
    notes: dict[str, Dreamt]
    close: list[tuple[str, str, float]]
    reflected: list[list[str]]
    unread: int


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
        """It goes by a threshold and not by a quota, so a second run finds nothing more to promote."""
        warnings = await self._graph.catch_up(user_id)
        material, relations = await asyncio.gather(self._read(user_id), self._graph.count_edges(user_id))
        if material.unread:
            warnings.append(f"The {material.unread} oldest notes were passed over, since there is too much text.")
        chars = total_chars(note.content for note in material.notes.values())
        light, deep, proposals = await in_thread(chars, lambda: _plan(material, request))
        if unknown := set(request.accept) - {each.proposal_id for each in proposals} - material.notes.keys():
            raise Conflict(
                f"accept: '{min(unknown)[:100]}' is not proposed now. Dream again, and accept from that report."
            )
        accepted = [each for each in proposals if each.proposal_id in request.accept]
        if not request.dry_run:
            await self._promote(user_id, [material.notes[each] for each in deep.promoted])
            for each in accepted:
                await self._notebook.write(user_id, each.note)
        rem = Rem(
            relations=relations,
            proposals=[each for each in proposals if each not in accepted],
            accepted=[each.proposal_id for each in accepted],
        )
        return DreamReport(dry_run=request.dry_run, light=light, deep=deep, rem=rem, warnings=warnings)

    async def run_job(self, job: Job) -> float | None:
        row = await self._db.fetchrow("SELECT dreamed_at FROM quoth.users WHERE user_id = $1", job.user_id)
        if not row:
            return None
        if row[0] and (left := self._interval_seconds - (datetime.now(UTC) - row[0]).total_seconds()) > 0:
            return float(left)
        await self.dream(job.user_id, DreamRequest())
        return self._interval_seconds

    async def expire(self, user_id: AuthorisedId, request: ExpireRequest) -> Expired:
        cutoff = (request.now or datetime.now(UTC)).timestamp() - 86_400 * request.max_age_days
        async with self._transactions.exclusive(user_id) as connection:
            note_ids = [row[0] for row in await connection.fetch(_EXPIRED, user_id, cutoff, request.max_hits)]
            if note_ids and not request.dry_run:
                await store.revise(connection, user_id, note_ids, "expire", {"state": "archived"})
                await links.unlink(connection, user_id, note_ids)
        return Expired(dry_run=request.dry_run, count=len(note_ids), note_ids=note_ids)

    async def _read(self, user_id: AuthorisedId) -> _Material:
        rows, usage, close, reflected = await asyncio.gather(
            *(self._db.fetch(sql, user_id) for sql in (_NOTES, _USAGE, _CLOSE, _REFLECTED))
        )
        used = {row[0]: row[1:] for row in usage}
        notes = {row[0]: Dreamt(*row[:-2], *used.get(row[0], ())) for row in rows}
        pairs = [(first, second, score) for first, second, score in close if first in notes and second in notes]
        unread = rows[0]["selected"] - len(rows) if rows else 0
        return _Material(notes, pairs, [row[0] for row in reflected], unread)

    async def _promote(self, user_id: AuthorisedId, notes: list[Dreamt]) -> None:
        """A note that changed during the dream waits for the next."""
        async with self._transactions.exclusive(user_id) as connection:
            await connection.execute(
                "UPDATE quoth.users SET dreamed_at = $2 WHERE user_id = $1", user_id, datetime.now(UTC)
            )
            sql = "SELECT note_id, updated_at FROM quoth.notes WHERE user_id = $1 AND note_id = ANY($2)"
            current = {tuple(row) for row in await connection.fetch(sql, user_id, [note.note_id for note in notes])}
            unchanged = [note.note_id for note in notes if (note.note_id, note.updated_at) in current]
            await store.revise(connection, user_id, unchanged, "promote", {"tier": "L1"})


def _plan(material: _Material, request: DreamRequest) -> tuple[Light, Deep, list[Proposal]]:
    notes, now = material.notes, request.now or datetime.now(UTC)
    staged = {note_id for note_id, note in notes.items() if note.idle_days(now) <= request.days}
    groups = patterns.duplicates(notes, material.close, staged)
    copies = {note_id for group in groups for note_id in group.note_ids if note_id != group.keep}
    light = Light(staged=len(staged), duplicate_groups=len(groups), duplicates=groups[:_MOST_REPORTED])
    # What is in doubt, or is itself a reflection, is nothing to reflect on.
    sound = {
        note_id: note
        for note_id, note in notes.items()
        if not (note.in_conflict or note.type == "reflection" or note_id in copies)
    }
    candidates = [note for note in notes.values() if note.note_id in staged and note.tier == "L2"]
    return light, _deep(candidates, copies, now), patterns.proposals(sound, material.close, staged, material.reflected)


def _deep(candidates: list[Dreamt], copies: set[str], now: datetime) -> Deep:
    measured = [
        (note, values, promotion.score(values)) for note in candidates for values in [promotion.signals(note, now)]
    ]
    measured.sort(key=lambda each: -each[2])
    held_back = {note.note_id: _obstacle(note, copies) for note, _, score in measured if score >= promotion.THRESHOLD}
    reported = [
        Scored(
            note_id=note.note_id,
            content=note.content,
            score=round(score, 4),
            signals={name: round(value, 4) for name, value in values.items()},
            promoted=held_back.get(note.note_id, "") is None,
            held_back=held_back.get(note.note_id),
        )
        for note, values, score in measured[:_MOST_REPORTED]
    ]
    promoted = [note_id for note_id, obstacle in held_back.items() if not obstacle]
    return Deep(weights=promotion.WEIGHTS, threshold=promotion.THRESHOLD, promoted=promoted, candidates=reported)


def _obstacle(note: Dreamt, copies: set[str]) -> str | None:
    if note.in_conflict:
        return "It is in conflict."
    return "It is a duplicate." if note.note_id in copies else None


_ACTIVE = f"""
SELECT note_id, number, content, type, tags, confidence, source, tier, reinforced, {in_conflict("$1")}, updated_at
FROM quoth.notes WHERE user_id = $1 AND state = 'active'
"""
_NOTES = leading_rows(_ACTIVE, "octet_length(content)", "number DESC", 4 * READ_BYTES) + " ORDER BY number"
_USAGE = "SELECT note_id, hits, relevance, cardinality(queries), used_at FROM quoth.note_usage WHERE user_id = $1"
_CLOSE = f"""
SELECT from_id, to_id, score FROM quoth.note_relations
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
