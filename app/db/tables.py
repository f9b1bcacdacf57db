"""The tables as they are today. A test proves that the migrations produce exactly these.

Every per-user table has `user_id` first in each key, so that one user's cost does not depend on the
others and the tables can be distributed by that column.
"""

from typing import Any

from pgvector.sqlalchemy import HALFVEC
from sqlalchemy import (
    REAL,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    Uuid,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSON, JSONB, TSVECTOR

metadata = MetaData(schema="quoth")

Id = Text(collation="C")
Time = DateTime(timezone=True)


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any, default: str | None = None) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text(default) if default else None)


def _deleted_with(parent: str, *key: str) -> ForeignKeyConstraint:
    """A foreign key on `user_id` and `key`, by which a row is deleted together with its row in `parent`."""
    columns = ["user_id", *key]
    return ForeignKeyConstraint(columns, [f"quoth.{parent}.{name}" for name in columns], ondelete="CASCADE")


def _citations(name: str, parent: str, owner: str) -> Table:
    """Spans of messages that the revisions of `parent` cite. They hold no text, and go with their message."""
    return Table(
        name,
        metadata,
        _key("user_id", Id),
        _key(owner, Id),
        _key("version", Integer),
        _key("place", SmallInteger),
        _required("seq", BigInteger),
        _required("span_start", Integer),
        _required("span_end", Integer),
        _deleted_with(parent, owner, "version"),
        _deleted_with("messages", "seq"),
        Index(f"{name}_source", "user_id", "seq"),
    )


def _note_fields() -> list[Column[Any]]:
    return [
        *(_required(name, Text) for name in ("operation", "content", "confidence", "source", "tier", "state")),
        _required("number", BigInteger),  # The note's place in the order of writing.
        _required("seq", BigInteger),  # Identifies its present text in `note_terms` and `note_vectors`.
        Column("type", Text),
        _required("tags", ARRAY(Text)),
        _required("reinforced", Integer),
        _required("sources", ARRAY(Text)),
        _required("settled", ARRAY(Text)),  # Notes that the caller found to be no contradiction of this text.
        _required("cited", SmallInteger),
        _required("created_at", Time),
        _required("updated_at", Time),
    ]


def _note_passage() -> list[Any]:
    """The columns that a note's terms and vectors share. Earlier texts keep their rows, for searches as of a time."""
    keys = [_key("user_id", Id), _key("note_id", Id), _key("seq", BigInteger), _key("span_start", Integer)]
    return [*keys, _required("span_end", Integer), _required("is_current", Boolean), _deleted_with("notes", "note_id")]


def _filtered_columns() -> list[Column[Any]]:
    """Copies of the columns of a message that searches filter on, to spare a join."""
    return [_required("ts", Time), _required("role", Text), Column("conversation_id", Id)]


# Values that all processes on one database share, such as the key that signs cursors.
instance = Table("instance", metadata, _key("name", Id), _required("value", JSONB))

# Looked up before any user is known, so it stays on one node. A key outlives the erasure of its user.
api_keys = Table(
    "api_keys",
    metadata,
    _key("key_id", Id),
    _required("hash", LargeBinary),
    Column("name", Text),
    _required("scope", Text),
    Column("bound_user", Id),
    Column("rate_limit", Integer),
    _required("created_at", Time, "now()"),
    Column("revoked_at", Time),
    Column("user_prefix", Id),
    UniqueConstraint("hash", name="api_keys_hash"),
)

# That something was erased, and when. A digest is a keyed hash of its ids. Rows outlive their users.
erasures = Table("erasures", metadata, _key("digest", LargeBinary), _required("erased_at", Time))

users = Table(
    "users",
    metadata,
    _key("user_id", Id),
    _required("epoch", Uuid),  # Tells this user from an erased one of the same id, whose seqs also began at 1.
    _required("last_seq", BigInteger, "0"),
    _required("message_count", BigInteger, "0"),
    _required("chunk_count", BigInteger, "0"),  # With token_count, BM25's statistics of `terms`, retracted ones aside.
    _required("token_count", BigInteger, "0"),
    _required("created_at", Time, "now()"),
    _required("note_seq", BigInteger, "0"),
    Column("dreamed_at", Time),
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
    Column("attached_bytes", BigInteger),  # About what meta and extra take in memory. NULL in rows from before 0006.
    Column("import_id", Uuid),
    Column("fingerprint", BigInteger),  # Finds it when a caller sends it again. NULL in rows from before 0008.
    _deleted_with("users"),
    UniqueConstraint("user_id", "message_id", name="messages_id"),
    Index("messages_order", "user_id", "ts", "seq"),
    Index("messages_conversation", "user_id", "conversation_id", "ts", "seq"),
    Index("messages_fingerprint", "user_id", "fingerprint", "seq"),
)

# The record. A trigger refuses UPDATE. A message's operations alternate: retract, reinstate, retract.
retractions = Table(
    "retractions",
    metadata,
    _key("user_id", Id),
    _key("seq", BigInteger),
    _key("version", Integer),
    _required("operation", Text),
    _required("updated_at", Time),
    _deleted_with("messages", "seq"),
)

# The messages whose latest operation is a retraction. Every search reads it.
retracted = Table(
    "retracted",
    metadata,
    _key("user_id", Id),
    _key("seq", BigInteger),
    _required("by_turn", Boolean, "false"),  # An edit or a regenerate replaced it, so a later turn may bring it back.
    _deleted_with("messages", "seq"),
)

terms = Table(
    "terms",
    metadata,
    _key("user_id", Id),
    _key("seq", BigInteger),
    _key("span_start", Integer),
    _required("span_end", Integer),
    *_filtered_columns(),
    _required("analyser", SmallInteger),
    _required("length", SmallInteger),
    # A message's `Traits`, for ranking. Only its first chunk has them.
    _required("traits", SmallInteger),
    Column("refers_first", Integer),
    Column("refers_last", Integer),
    _required("terms", TSVECTOR),
    _deleted_with("messages", "seq"),
    Index("terms_search", "user_id", "terms", postgresql_using="gin"),
)

vectors = Table(
    "vectors",
    metadata,
    _key("user_id", Id),
    _key("seq", BigInteger),
    _key("model", Id),
    _key("span_start", Integer),
    _required("span_end", Integer),
    *_filtered_columns(),
    _required("embedding", HALFVEC()),
    _deleted_with("messages", "seq"),
)

# What the tuned model makes of a message's sentences. Spans may overlap, since a short message is also read whole.
sentences = Table(
    "sentences",
    metadata,
    _key("user_id", Id),
    _key("seq", BigInteger),
    _key("model", Id),
    _key("span_start", Integer),
    _key("span_end", Integer),
    *_filtered_columns(),
    _required("kinds", LargeBinary),  # A byte for each `Kind`: its probability, out of 255.
    _required("embedding", HALFVEC()),
    _deleted_with("messages", "seq"),
)

# The sentences in which a user states something lasting. Each has all that a profile shows, so no message is read.
profile_marks = Table(
    "profile_marks",
    metadata,
    _key("user_id", Id),
    _key("seq", BigInteger),
    _key("span_start", Integer),
    _required("span_end", Integer),
    _required("subject", Id),
    _required("chance", REAL),
    _required("is_update", Boolean),
    _required("quote", Text),
    _required("tokens", SmallInteger),
    _required("message_id", Id),
    *_filtered_columns(),
    _required("utc_offset", Integer),
    Column("name", Text),
    _deleted_with("messages", "seq"),
    Index("profile_marks_order", "user_id", "subject", "ts", "seq"),
    Index("profile_marks_chance", "user_id", "subject", "chance"),
)

profile_progress = Table(
    "profile_progress",
    metadata,
    _key("user_id", Id),
    _required("classifier", Id),
    _required("marked_seq", BigInteger),
    _deleted_with("users"),
)

# Messages up to `planned_seq` have their vectors or a row in `embedding_gaps`. Later ones are pending.
embedding_progress = Table(
    "embedding_progress",
    metadata,
    _key("user_id", Id),
    _key("model", Id),
    _required("planned_seq", BigInteger, "0"),
    Column("embedded_at", Time),
    _deleted_with("users"),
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
    _required("by_user", Boolean, "false"),  # Its message has the role `user`. Those are embedded first.
    _deleted_with("messages", "seq"),
    Index("embedding_gaps_order", "user_id", "model", "by_user", "seq"),
)

# A compact copy of the terms and vectors of a run of messages, from which ranked search shortlists a long history.
segments = Table(
    "segments",
    metadata,
    _key("user_id", Id),
    _key("first_seq", BigInteger),
    _required("last_seq", BigInteger),
    _required("model", Id),
    _required("is_full", Boolean),  # One that is not full is built again when later messages can join it.
    _required("stamp", Uuid),  # New at each build, so a process may keep a segment in memory under it.
    _required("arrays", LargeBinary),
    _deleted_with("users"),
)

# The record. A trigger refuses UPDATE. Here and below, `subject` is a conversation, or '' for the whole user.
working_memory = Table(
    "working_memory",
    metadata,
    _key("user_id", Id),
    _key("subject", Id),
    _key("version", Integer),
    _required("operation", Text),
    Column("content", JSON),  # A string or an object. NULL in a deletion.
    Column("template", Text),
    Column("json_schema", JSON),
    Column("ttl_seconds", BigInteger),
    _required("updated_at", Time),
    Column("expires_at", Time),
    _required("cited", SmallInteger),  # How many citations it began with.
    _deleted_with("users"),
)

working_memory_citations = _citations("working_memory_citations", "working_memory", "subject")

# A row is a caller's request to observe. Messages up to `planned_seq` belong to a row of `observed_batches`.
# In a context, those up to `active_seq` are replaced by their observations.
observed_streams = Table(
    "observed_streams",
    metadata,
    _key("user_id", Id),
    _key("subject", Id),
    _required("stamp", Uuid),  # Changes when what a plan was made from has changed.
    _required("planned_seq", BigInteger, "0"),
    _required("active_seq", BigInteger, "0"),
    _deleted_with("users"),
)

# The observations of a run of messages. A reflection has a level above 0, and condenses the rows in its range.
observed_batches = Table(
    "observed_batches",
    metadata,
    _key("user_id", Id),
    _key("subject", Id),
    _key("first_seq", BigInteger),
    _key("level", SmallInteger),
    _required("last_seq", BigInteger),
    _required("last_ts", Time),
    _required("source_tokens", BigInteger),
    _required("stamp", Uuid),  # Changes when one of its messages is erased.
    Column("model", Text),  # NULL for a digest, which is made without a chat model.
    Column("observations", JSON),  # NULL until they are made.
    _deleted_with("observed_streams", "subject"),
)

# Each note as its latest revision has it.
notes = Table(
    "notes",
    metadata,
    _key("user_id", Id),
    _key("note_id", Id),
    _required("version", Integer),
    *_note_fields(),
    _required("model", Id, "''"),  # The model that embedded and related it. For any other model, it is pending.
    _required("failed", Boolean, "false"),
    _required("attempts", SmallInteger, "0"),
    Column("retry_at", Time),
    _required("quotes_sources", Boolean, "false"),  # It holds its sources' own words, so it is erased with them.
    Column("import_id", Uuid),
    _deleted_with("users"),
    Index("notes_order", "user_id", "number"),
    Index("notes_text", "user_id", "seq"),
    Index("notes_model", "user_id", "model"),
    Index("notes_standing", "user_id", "tier", "number", postgresql_where=text("state = 'active' AND tier <> 'L2'")),
)

# The record. A trigger refuses UPDATE.
note_revisions = Table(
    "note_revisions",
    metadata,
    _key("user_id", Id),
    _key("note_id", Id),
    _key("version", Integer),
    *_note_fields(),
    _deleted_with("notes", "note_id"),
)

note_citations = _citations("note_citations", "note_revisions", "note_id")

note_terms = Table(
    "note_terms",
    metadata,
    *_note_passage(),
    _required("analyser", SmallInteger),
    _required("length", SmallInteger),
    _required("terms", TSVECTOR),
    Index("note_terms_search", "user_id", "terms", postgresql_using="gin"),
)

note_vectors = Table("note_vectors", metadata, *_note_passage(), _key("model", Id), _required("embedding", HALFVEC()))

# Relations between active notes. A row of the kind `contradiction` is an open conflict.
note_relations = Table(
    "note_relations",
    metadata,
    *(_key(name, Id) for name in ("user_id", "from_id", "to_id", "basis")),
    _required("kind", Text),
    _required("score", REAL),
    _required("reason", Text),
    Column("verdict", Text),  # What a chat model made of a contradiction: confirmed or unclear.
    *(
        ForeignKeyConstraint(["user_id", end], ["quoth.notes.user_id", "quoth.notes.note_id"], ondelete="CASCADE")
        for end in ("from_id", "to_id")
    ),
    Index("note_relations_back", "user_id", "to_id"),
    Index("note_relations_conflicts", "user_id", "verdict", postgresql_where=text("kind = 'contradiction'")),
)

note_usage = Table(
    "note_usage",
    metadata,
    _key("user_id", Id),
    _key("note_id", Id),
    _required("hits", Integer),
    _required("relevance", REAL),  # The mean score of the hits.
    _required("queries", ARRAY(BigInteger)),  # Hashes of the queries that found it.
    _required("used_at", Time),
    _deleted_with("notes", "note_id"),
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
    _required("bugs", SmallInteger, "0"),  # Internal errors since its last success. Enough of them park it.
    Index("jobs_next", "priority", "run_at"),
)
