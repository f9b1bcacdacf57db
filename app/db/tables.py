"""The tables as they are today. A test proves that the migrations produce exactly these.

Every per-user table has `user_id` first in each key, so that one user's cost does not depend on the
others and the tables can be distributed by that column.
"""

from typing import Any

from pgvector.sqlalchemy import HALFVEC
from sqlalchemy import (
    BigInteger,
    Column,
    DateTime,
    ForeignKeyConstraint,
    Index,
    Integer,
    MetaData,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    Uuid,
    text,
)
from sqlalchemy.dialects.postgresql import JSON, JSONB, TSVECTOR

metadata = MetaData(schema="quoth")

Id = Text(collation="C")
Time = DateTime(timezone=True)


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any, default: str | None = None) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text(default) if default else None)


def _dies_with_user() -> ForeignKeyConstraint:
    return ForeignKeyConstraint(["user_id"], ["quoth.users.user_id"], ondelete="CASCADE")


def _dies_with_message() -> ForeignKeyConstraint:
    parent = ["quoth.messages.user_id", "quoth.messages.seq"]
    return ForeignKeyConstraint(["user_id", "seq"], parent, ondelete="CASCADE")


def _passage() -> list[Column[Any]]:
    """A span of a message, with copies of the columns that searches filter on, to spare a join."""
    return [
        _required("span_end", Integer),
        _required("ts", Time),
        _required("role", Text),
        Column("conversation_id", Id),
    ]


# Values that all processes on one database share, such as the key that signs cursors.
instance = Table("instance", metadata, _key("name", Id), _required("value", JSONB))

users = Table(
    "users",
    metadata,
    _key("user_id", Id),
    _required("epoch", Uuid),  # Tells this user from an erased one of the same id, whose seqs also began at 1.
    _required("last_seq", BigInteger, "0"),
    _required("message_count", BigInteger, "0"),
    _required("chunk_count", BigInteger, "0"),  # With token_count, BM25's statistics of `terms`.
    _required("token_count", BigInteger, "0"),
    _required("created_at", Time, "now()"),
)

# The record. A trigger refuses UPDATE.
messages = Table(
    "messages",
    metadata,
    _key("user_id", Id),
    _key("seq", BigInteger),
    _required("message_id", Id),
    _required("ts", Time),
    _required("utc_offset", Integer),  # Seconds east of UTC, as the caller wrote `ts`.
    _required("role", Text),
    _required("content", Text),
    Column("conversation_id", Id),
    Column("name", Text),
    Column("meta", JSONB),
    Column("extra", JSON),  # Not JSONB, which rewrites numbers: a retry must compare equal.
    _dies_with_user(),
    UniqueConstraint("user_id", "message_id", name="messages_id"),
    Index("messages_order", "user_id", "ts", "seq"),
    Index("messages_conversation", "user_id", "conversation_id", "ts", "seq"),
)

terms = Table(
    "terms",
    metadata,
    _key("user_id", Id),
    _key("seq", BigInteger),
    _key("span_start", Integer),
    *_passage(),
    _required("analyser", SmallInteger),
    _required("length", SmallInteger),
    # A message's `Traits`, for ranking. Only its first chunk has them.
    _required("traits", SmallInteger),
    Column("refers_first", Integer),
    Column("refers_last", Integer),
    _required("terms", TSVECTOR),
    _dies_with_message(),
    Index("terms_search", "user_id", "terms", postgresql_using="gin"),
)

vectors = Table(
    "vectors",
    metadata,
    _key("user_id", Id),
    _key("seq", BigInteger),
    _key("model", Id),
    _key("span_start", Integer),
    *_passage(),
    _required("embedding", HALFVEC()),
    _dies_with_message(),
)

# Messages up to `planned_seq` have their vectors or a row in `embedding_gaps`. Later ones are pending.
embedding_progress = Table(
    "embedding_progress",
    metadata,
    _key("user_id", Id),
    _key("model", Id),
    _required("planned_seq", BigInteger, "0"),
    Column("embedded_at", Time),
    _dies_with_user(),
)

embedding_gaps = Table(
    "embedding_gaps",
    metadata,
    _key("user_id", Id),
    _key("seq", BigInteger),
    _key("model", Id),
    _required("state", Text, "'pending'"),  # pending, failed or truncated
    _required("attempts", SmallInteger, "0"),
    Column("retry_at", Time),
    Column("error", Text),
    _dies_with_message(),
)

# Claimed across users, so it stays on one node and has no foreign key. Erasure deletes its rows.
jobs = Table(
    "jobs",
    metadata,
    _key("user_id", Id),
    _key("kind", Id),
    _key("subject", Id),
    _required("priority", SmallInteger),
    _required("run_at", Time, "now()"),
    _required("requests", BigInteger, "1"),
    _required("attempts", Integer, "0"),
    Column("lease", Uuid),
    Column("leased_until", Time),
    Column("error", Text),
    Index("jobs_next", "priority", "run_at"),
)
