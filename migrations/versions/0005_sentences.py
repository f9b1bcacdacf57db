"""Tuned vectors of sentences and notes, and the job that renews search terms for the second analyser."""

from alembic import op

revision = "0005"
down_revision = "0004"

SCHEMA = """
CREATE TABLE quoth.sentences (
    user_id text COLLATE "C",
    seq bigint,
    model text COLLATE "C",
    span_start integer,
    span_end integer,
    ts timestamptz NOT NULL,
    role text NOT NULL,
    conversation_id text COLLATE "C",
    kinds bytea NOT NULL,
    embedding halfvec NOT NULL,
    PRIMARY KEY (user_id, seq, model, span_start, span_end),
    FOREIGN KEY (user_id, seq) REFERENCES quoth.messages ON DELETE CASCADE
) WITH (toast_tuple_target = 8160);

ALTER TABLE quoth.sentences ALTER embedding SET STATISTICS 0, ALTER kinds SET STATISTICS 0;

ALTER TABLE quoth.note_vectors DROP CONSTRAINT note_vectors_pkey;

ALTER TABLE quoth.note_vectors ADD CONSTRAINT note_vectors_pkey PRIMARY KEY (user_id, note_id, seq, span_start, model);

INSERT INTO quoth.jobs (user_id, kind, subject, priority) SELECT user_id, 'reindex_terms', '', 1 FROM quoth.users
"""


def upgrade() -> None:
    # asyncpg prepares what it is sent, and a prepared statement is a single command.
    for statement in SCHEMA.split(";\n\n"):
        op.execute(statement)


def downgrade() -> None:
    raise RuntimeError("The release before this one cannot use the renewed search terms. Restore a backup instead.")
