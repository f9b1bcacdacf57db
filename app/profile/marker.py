"""Keeps the profile's index: the marks on a user's sentences that state something lasting.

A job follows `seq` and marks each message by what is at hand, which is quick. When the tuned model has read a message,
which may be much later, it is marked again, and better.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from asyncpg import Record

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.budget import leading
from app.db.pool import Database, among
from app.errors import ErasedMeanwhile
from app.jobs.queue import BACKLOG, Job, Queue
from app.log.loading import by_seq
from app.log.message import THIRD_PARTY
from app.log.terms import CHOSEN
from app.log.transactions import LogChange, UserTransactions
from app.log.users import user_state
from app.models.embedding import EmbeddingModel
from app.offload import in_process, in_thread, total_chars
from app.profile.classifier import SentenceVerdict, shipped_classifier
from app.profile.cues import END_CHARS, doubt_after
from app.profile.features import SentenceVector
from app.profile.statements import is_worth_marking, lasting_statements
from app.search.pipeline import PendingText
from app.search.sentences import SENTENCES_TABLE, unpack_kinds
from app.text.chunking import Span
from app.text.embedded_spans import sentence_spans
from app.text.tokens import count_tokens

PROFILE_JOB = "profile"

_SLICE_MESSAGES, _SLICE_BYTES = 100, 30_000
# A request marks this many slices itself, so that its profile has what was just said.
_CATCH_UP_SLICES = 5
_USERS_AT_ONCE = 1000
_EFFORT = 4  # Marking takes about this many times as long as finding terms.


class _Sentences(NamedTuple):
    seq: int
    content: str
    spans: list[Span]


class ProfileMarker:
    def __init__(self, db: Database, transactions: UserTransactions, queue: Queue, model: EmbeddingModel) -> None:
        self._db = db
        self._transactions = transactions
        self._queue = queue
        self._model = model
        self._classifier = shipped_classifier()

    async def follow(self, connection: Connection, change: LogChange) -> None:
        """Marks die with their messages, and a retracted message's are hidden, so only an append needs work."""
        if change.kind == "append":
            await self._queue.request(connection, PROFILE_JOB, [change.user_id])

    async def follow_readings(self, connection: Connection, user_id: AuthorisedId, done: Sequence[PendingText]) -> None:
        read = [work for work in done if work.role == "user" and work.readings]
        messages = [_Sentences(work.seq, work.content, [span for span, _ in work.readings]) for work in read]
        await self._store(connection, user_id, messages)

    async def run_job(self, job: Job) -> float | None:
        await self._mark_slice(job.user_id)
        return 0 if await self._unmarked(job.user_id) else None

    async def catch_up(self, user_id: AuthorisedId) -> int:
        """Marks the newest messages if they are few. Returns about how many are left."""
        unmarked = await self._unmarked(user_id)
        for _ in range(_CATCH_UP_SLICES):
            if not 0 < unmarked <= _CATCH_UP_SLICES * _SLICE_MESSAGES:
                break
            with suppress(ErasedMeanwhile):
                await self._mark_slice(user_id, is_urgent=True)
            unmarked = await self._unmarked(user_id)
        return unmarked

    async def mark_for(self, user_id: AuthorisedId, seconds: float) -> None:
        """Work on a user's messages for a while, in a process that runs no worker."""
        deadline = time.monotonic() + seconds
        with suppress(ErasedMeanwhile):
            while time.monotonic() < deadline and await self._unmarked(user_id):
                await self._mark_slice(user_id)

    async def backfill(self) -> None:
        """Queue every user who is not marked by this classifier, as after an upgrade."""
        after = ""
        while rows := await self._db.fetch(_USERS_BEHIND, self._classifier.version, after, _USERS_AT_ONCE):
            await self._queue.submit(PROFILE_JOB, [row["user_id"] for row in rows], BACKLOG)
            after = rows[-1]["user_id"]

    async def rebuild(self, user_id: AuthorisedId) -> None:
        """The old marks serve until each is replaced."""
        async with self._transactions.deriving(user_id) as connection:
            await connection.execute("DELETE FROM quoth.profile_progress WHERE user_id = $1", user_id)
            await self._queue.request(connection, PROFILE_JOB, [user_id], BACKLOG)
        self._queue.bell.ring()

    async def _unmarked(self, user_id: AuthorisedId) -> int:
        sql = f"SELECT last_seq - {_MARKED_SEQ} FROM quoth.users WHERE user_id = $1"
        return await self._db.fetchval(sql, user_id, self._classifier.version) or 0

    async def _mark_slice(self, user_id: AuthorisedId, is_urgent: bool = False) -> None:
        user, version = await user_state(self._db, user_id), self._classifier.version
        if not user.epoch:
            return
        after = await self._db.fetchval(f"SELECT {_MARKED_SEQ}", user_id, version)
        rows = await self._db.fetch(_NEXT_MESSAGES, user_id, after, user.last_seq)
        step = leading(rows, lambda row: row["size"], _SLICE_BYTES)
        if is_urgent and step and step[0]["size"] > _SLICE_BYTES:  # One very long text is the job's work.
            return
        until = user.last_seq if len(step) == len(rows) < _SLICE_MESSAGES else step[-1]["seq"]
        loaded = await by_seq(self._db, user_id, [row["seq"] for row in step if row["size"]])
        messages = [
            _Sentences(seq, message.content, await in_process(len(message.content), sentence_spans, message.content))
            for seq, message in loaded.items()
        ]
        async with self._transactions.deriving(user_id, user.epoch) as connection:
            if await connection.fetchval(f"SELECT {_MARKED_SEQ}", user_id, version) == after:
                await self._store(connection, user_id, messages)
                await connection.execute(_ADVANCE, user_id, version, until)

    async def _store(self, connection: Connection, user_id: AuthorisedId, messages: list[_Sentences]) -> None:
        """Call this while deriving, so that no marks by words alone replace those by vectors."""
        if not messages:
            return
        seqs = [message.seq for message in messages]
        vectors = await self._stored_vectors(connection, user_id, seqs)
        chars = total_chars(span.of(message.content) for message in messages for span in message.spans)
        found = await in_thread(_EFFORT * chars, lambda: self._statements(messages, vectors))
        # A message that was erased meanwhile has no row, and nor has another person's.
        owners = await connection.fetch(_OWNERS, user_id, list(found)) if found else []
        contents = {message.seq: message.content for message in messages}
        rows = [row for owner in owners for row in _marks(contents[owner["seq"]], found[owner["seq"]], owner)]
        await connection.execute(f"DELETE FROM quoth.profile_marks WHERE {CHOSEN}", user_id, seqs)
        if rows:
            await connection.execute(_INSERT_MARKS, user_id, *zip(*rows, strict=True))

    def _statements(
        self, messages: list[_Sentences], vectors: dict[int, dict[Span, SentenceVector]]
    ) -> dict[int, list[SentenceVerdict]]:
        return {
            seq: verdicts
            for seq, content, spans in messages
            if (verdicts := lasting_statements(self._classifier, content, spans, vectors[seq]))
        }

    async def _stored_vectors(
        self, connection: Connection, user_id: AuthorisedId, seqs: list[int]
    ) -> dict[int, dict[Span, SentenceVector]]:
        vectors: dict[int, dict[Span, SentenceVector]] = defaultdict(dict)
        if model := self._model.space and self._model.space.tuned_fingerprint:
            for seq, start, end, embedding, kinds in await connection.fetch(_VECTORS, user_id, seqs, model):
                vectors[seq][Span(start, end)] = SentenceVector(embedding.to_numpy(), unpack_kinds(kinds))
        return vectors


def _marks(content: str, verdicts: list[SentenceVerdict], owner: Record) -> Iterator[tuple[object, ...]]:
    *columns, earlier_turns = owner
    doubt = doubt_after(earlier_turns)
    for span, chance, subject, is_update in filter(is_worth_marking, (verdict.doubted(doubt) for verdict in verdicts)):
        yield *span, subject, chance, is_update, span.of(content), count_tokens(span.of(content)), *columns


_MARKED_SEQ = "coalesce((SELECT marked_seq FROM quoth.profile_progress WHERE user_id = $1 AND classifier = $2), 0)"
_NEXT_MESSAGES = f"""
SELECT seq, CASE WHEN role = 'user' THEN octet_length(content) ELSE 0 END AS size FROM quoth.messages
WHERE user_id = $1 AND seq > $2 AND seq <= $3 ORDER BY seq LIMIT {_SLICE_MESSAGES}
"""
_VECTORS = f"""
SELECT seq, span_start, span_end, embedding, kinds FROM {SENTENCES_TABLE}
WHERE user_id = $1 AND seq = {among("$2")} AND model = $3
"""
_ADVANCE = """
INSERT INTO quoth.profile_progress (user_id, classifier, marked_seq) VALUES ($1, $2, $3)
ON CONFLICT (user_id) DO UPDATE SET classifier = $2, marked_seq = $3
"""
# With the user's own turns among the last few of the same sitting.
_OWNERS = f"""
SELECT seq, message_id, ts, utc_offset, role, conversation_id, name, ARRAY(
    SELECT left(content, {END_CHARS}) FROM (
        SELECT content, role, ts, conversation_id FROM quoth.messages earlier
        WHERE user_id = $1 AND (earlier.ts, earlier.seq) < (m.ts, m.seq) ORDER BY ts DESC, seq DESC LIMIT 6
    ) turn WHERE role = 'user' AND conversation_id = m.conversation_id AND m.ts - ts < interval '1 hour'
) FROM quoth.messages m WHERE {CHOSEN} AND meta -> '{THIRD_PARTY}' IS DISTINCT FROM 'true'
"""
_INSERT_MARKS = """
INSERT INTO quoth.profile_marks (user_id, span_start, span_end, subject, chance, is_update, quote, tokens,
    seq, message_id, ts, utc_offset, role, conversation_id, name)
SELECT $1, * FROM unnest(
    $2::int[], $3::int[], $4::text[], $5::real[], $6::bool[], $7::text[], $8::smallint[],
    $9::bigint[], $10::text[], $11::timestamptz[], $12::int[], $13::text[], $14::text[], $15::text[]
)
"""
_USERS_BEHIND = """
SELECT u.user_id FROM quoth.users u
LEFT JOIN quoth.profile_progress p ON p.user_id = u.user_id AND p.classifier = $1
WHERE u.user_id > $2 AND u.last_seq > coalesce(p.marked_seq, 0) ORDER BY u.user_id LIMIT $3
"""
