"""Keeps the profile's index: the marks on a user's sentences that state something lasting.

A job goes through the log in order of `seq`. It does not wait for the tuned model: a message that has no readings yet
is marked by its words alone. When the tuned model has read it, which may be much later, it is marked again, and better.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from asyncpg import Record

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.budget import leading
from app.db.pool import Database, Params, among
from app.errors import ErasedMeanwhile
from app.jobs.queue import BACKLOG, Job, Queue
from app.log.loading import by_seq
from app.log.message import THIRD_PARTY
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

# A slice is the run of messages that one transaction marks.
_SLICE_MESSAGES, _SLICE_BYTES = 100, 30_000
# A request marks this many slices itself, so that its profile has what was just said.
_CATCH_UP_SLICES = 5
_USERS_AT_ONCE = 1000
_MARKING_COST = 4  # Marking takes about this many times as long as finding terms.


class _SplitMessage(NamedTuple):
    seq: int
    content: str
    spans: list[Span]


class _MarkRow(NamedTuple):
    """A new row of `profile_marks`. The fields are in the order of the arrays of `_INSERT_MARKS`."""

    span_start: int
    span_end: int
    subject: str
    chance: float
    is_update: bool
    quote: str
    tokens: int
    seq: int
    message_id: str
    ts: datetime
    utc_offset: int
    role: str
    conversation_id: str | None
    name: str | None


class ProfileMarker:
    def __init__(self, db: Database, transactions: UserTransactions, queue: Queue, model: EmbeddingModel) -> None:
        self._db = db
        self._transactions = transactions
        self._queue = queue
        self._model = model
        self._classifier = shipped_classifier()

    async def follow(self, connection: Connection, change: LogChange) -> None:
        """Queues the job after an append.

        No other change needs work: marks are erased with their messages, and those of a retracted message are hidden.
        """
        if change.kind == "append":
            await self._queue.request(connection, PROFILE_JOB, [change.user_id])

    async def follow_readings(self, connection: Connection, user_id: AuthorisedId, done: Sequence[PendingText]) -> None:
        """Marks again the user's messages that the tuned model has just read."""
        with_readings = [text for text in done if text.role == "user" and text.readings]
        messages = [
            _SplitMessage(text.seq, text.content, [span for span, _ in text.readings]) for text in with_readings
        ]
        await self._store(connection, user_id, messages)

    async def run_job(self, job: Job) -> float | None:
        """Marks one slice. Returns 0 to be run again at once, or None if nothing is left."""
        await self._mark_slice(job.user_id)
        return 0 if await self._count_unmarked(job.user_id) else None

    async def catch_up(self, user_id: AuthorisedId) -> int:
        """Marks the newest messages if they are few. Returns about how many are left."""
        unmarked = await self._count_unmarked(user_id)
        for _ in range(_CATCH_UP_SLICES):
            if not 0 < unmarked <= _CATCH_UP_SLICES * _SLICE_MESSAGES:
                break
            with suppress(ErasedMeanwhile):
                await self._mark_slice(user_id, is_urgent=True)
            unmarked = await self._count_unmarked(user_id)
        return unmarked

    async def mark_for(self, user_id: AuthorisedId, seconds: float) -> None:
        """Work on a user's messages for a while, in a process that runs no worker."""
        deadline = time.monotonic() + seconds
        with suppress(ErasedMeanwhile):
            while time.monotonic() < deadline and await self._count_unmarked(user_id):
                await self._mark_slice(user_id)

    async def backfill(self) -> None:
        """Queue every user who is not marked by this classifier, as after an upgrade."""
        after = ""
        while rows := await self._db.fetch(_USERS_BEHIND, self._classifier.version, after, _USERS_AT_ONCE):
            await self._queue.submit(PROFILE_JOB, [row["user_id"] for row in rows], BACKLOG)
            after = rows[-1]["user_id"]

    async def rebuild(self, user_id: AuthorisedId) -> None:
        """Queues the marking of all the user's messages anew. The old marks serve until each is replaced."""
        async with self._transactions.deriving(user_id) as connection:
            await connection.execute("DELETE FROM quoth.profile_progress WHERE user_id = $1", user_id)
            await self._queue.request(connection, PROFILE_JOB, [user_id], BACKLOG)
        self._queue.bell.ring()

    async def _count_unmarked(self, user_id: AuthorisedId) -> int:
        params = Params()
        marked_seq = self._marked_seq_sql(params, user_id)
        sql = f"SELECT last_seq - {marked_seq} FROM quoth.users WHERE user_id = {params(user_id)}"
        return await self._db.fetchval(sql, *params) or 0

    async def _marked_seq(self, db: Database | Connection, user_id: AuthorisedId) -> int:
        params = Params()
        marked_seq: int = await db.fetchval(f"SELECT {self._marked_seq_sql(params, user_id)}", *params)
        return marked_seq

    def _marked_seq_sql(self, params: Params, user_id: AuthorisedId) -> str:
        """SQL for the last `seq` that this classifier has marked, or 0."""
        return f"""coalesce((SELECT marked_seq FROM quoth.profile_progress
            WHERE user_id = {params(user_id)} AND classifier = {params(self._classifier.version)}), 0)"""

    async def _mark_slice(self, user_id: AuthorisedId, is_urgent: bool = False) -> None:
        """Marks the next slice of the log. `is_urgent` means that a request is waiting for it."""
        user = await user_state(self._db, user_id)
        if not user.epoch:
            return
        marked_seq = await self._marked_seq(self._db, user_id)
        rows = await self._db.fetch(_NEXT_MESSAGES, user_id, marked_seq, user.last_seq)
        in_slice = leading(rows, lambda row: row["size"], _SLICE_BYTES)
        if is_urgent and in_slice and in_slice[0]["size"] > _SLICE_BYTES:  # A very long message is left to the job.
            return
        reaches_end = len(in_slice) == len(rows) < _SLICE_MESSAGES
        last_seq = user.last_seq if reaches_end else in_slice[-1]["seq"]
        loaded = await by_seq(self._db, user_id, [row["seq"] for row in in_slice if row["size"]])
        messages = [
            _SplitMessage(seq, message.content, await in_process(len(message.content), sentence_spans, message.content))
            for seq, message in loaded.items()
        ]
        async with self._transactions.deriving(user_id, user.epoch) as connection:
            # A job or another request may have marked this slice meanwhile.
            if await self._marked_seq(connection, user_id) == marked_seq:
                await self._store(connection, user_id, messages)
                await connection.execute(_ADVANCE, user_id, self._classifier.version, last_seq)

    async def _store(self, connection: Connection, user_id: AuthorisedId, messages: list[_SplitMessage]) -> None:
        """Replaces the marks of these messages.

        Call it in a `deriving` transaction, whose lock keeps marks by words alone from replacing those by vectors.
        """
        if not messages:
            return
        seqs = [message.seq for message in messages]
        vectors = await self._stored_vectors(connection, user_id, seqs)
        chars = total_chars(span.of(message.content) for message in messages for span in message.spans)
        verdicts = await in_thread(_MARKING_COST * chars, lambda: self._statements(messages, vectors))
        # No row comes back for a message that was erased meanwhile, or that a third party wrote.
        details = await connection.fetch(_MESSAGE_DETAILS, user_id, list(verdicts)) if verdicts else []
        contents = {message.seq: message.content for message in messages}
        marks = [mark for row in details for mark in _mark_rows(contents[row["seq"]], verdicts[row["seq"]], row)]
        await connection.execute(_DELETE_MARKS, user_id, seqs)
        if marks:
            columns = zip(*marks, strict=True)
            await connection.execute(_INSERT_MARKS, user_id, *columns)

    def _statements(
        self, messages: list[_SplitMessage], vectors: dict[int, dict[Span, SentenceVector]]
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
            for row in await connection.fetch(_VECTORS, user_id, seqs, model):
                span = Span(row["span_start"], row["span_end"])
                vectors[row["seq"]][span] = SentenceVector(row["embedding"].to_numpy(), unpack_kinds(row["kinds"]))
        return vectors


def _mark_rows(content: str, verdicts: list[SentenceVerdict], message: Record) -> Iterator[_MarkRow]:
    """A row for each verdict that is still worth marking in the light of the user's earlier messages."""
    doubt = doubt_after(message["earlier_messages"])
    for verdict in filter(is_worth_marking, (verdict.with_doubt(doubt) for verdict in verdicts)):
        quote = verdict.span.of(content)
        yield _MarkRow(
            span_start=verdict.span.start,
            span_end=verdict.span.end,
            subject=verdict.subject,
            chance=verdict.chance,
            is_update=verdict.is_update,
            quote=quote,
            tokens=count_tokens(quote),
            seq=message["seq"],
            message_id=message["message_id"],
            ts=message["ts"],
            utc_offset=message["utc_offset"],
            role=message["role"],
            conversation_id=message["conversation_id"],
            name=message["name"],
        )


# Only messages with the role `user` are marked, so the others are given a size of 0.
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
# `earlier_messages` has the openings of the user's own among the six messages before, if they are of the same
# conversation and less than an hour older.
_MESSAGE_DETAILS = f"""
SELECT seq, message_id, ts, utc_offset, role, conversation_id, name, ARRAY(
    SELECT left(content, {END_CHARS}) FROM (
        SELECT content, role, ts, conversation_id FROM quoth.messages earlier
        WHERE user_id = $1 AND (earlier.ts, earlier.seq) < (m.ts, m.seq) ORDER BY ts DESC, seq DESC LIMIT 6
    ) turn WHERE role = 'user' AND conversation_id = m.conversation_id AND m.ts - ts < interval '1 hour'
) AS earlier_messages FROM quoth.messages m
WHERE user_id = $1 AND seq = {among("$2")} AND meta -> '{THIRD_PARTY}' IS DISTINCT FROM 'true'
"""
_DELETE_MARKS = f"DELETE FROM quoth.profile_marks WHERE user_id = $1 AND seq = {among('$2')}"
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
