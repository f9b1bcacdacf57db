"""The index of what users have said about themselves. A server fills it in the background when it starts."""

from alembic import op

revision = "0007"
down_revision = "0006"

SCHEMA = """
CREATE TABLE quoth.profile_marks (
    user_id text COLLATE "C",
    seq bigint,
    span_start integer,
    span_end integer NOT NULL,
    subject text COLLATE "C" NOT NULL,
    chance real NOT NULL,
    is_update boolean NOT NULL,
    quote text NOT NULL,
    tokens smallint NOT NULL,
    message_id text COLLATE "C" NOT NULL,
    ts timestamptz NOT NULL,
    role text NOT NULL,
    conversation_id text COLLATE "C",
    utc_offset integer NOT NULL,
    name text,
    PRIMARY KEY (user_id, seq, span_start),
    FOREIGN KEY (user_id, seq) REFERENCES quoth.messages ON DELETE CASCADE
);

CREATE INDEX profile_marks_order ON quoth.profile_marks (user_id, subject, ts, seq);

CREATE INDEX profile_marks_chance ON quoth.profile_marks (user_id, subject, chance);

ALTER TABLE quoth.profile_marks ALTER quote SET STATISTICS 0, ALTER name SET STATISTICS 0;

CREATE TABLE quoth.profile_progress (
    user_id text COLLATE "C" PRIMARY KEY REFERENCES quoth.users ON DELETE CASCADE,
    classifier text COLLATE "C" NOT NULL,
    marked_seq bigint NOT NULL
)
"""


def upgrade() -> None:
    # asyncpg prepares what it is sent, and a prepared statement is a single command.
    for statement in SCHEMA.split(";\n\n"):
        op.execute(statement)


def downgrade() -> None:
    op.execute("DROP TABLE quoth.profile_marks, quoth.profile_progress")
