"""Retractions, the memory of erasures, tenants' keys, parked jobs, and what bounded reads need to know."""

from alembic import op

revision = "0006"
down_revision = "0005"

SCHEMA = """
ALTER TABLE quoth.api_keys ADD user_prefix text COLLATE "C";

ALTER TABLE quoth.messages ADD attached_bytes bigint, ADD import_id uuid;

ALTER TABLE quoth.jobs ADD bugs smallint NOT NULL DEFAULT 0;

CREATE TABLE quoth.erasures (
    digest bytea PRIMARY KEY,
    erased_at timestamptz NOT NULL
);

CREATE TABLE quoth.retractions (
    user_id text COLLATE "C",
    seq bigint,
    version integer,
    operation text NOT NULL,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (user_id, seq, version),
    FOREIGN KEY (user_id, seq) REFERENCES quoth.messages ON DELETE CASCADE
);

CREATE TRIGGER append_only BEFORE UPDATE ON quoth.retractions
FOR EACH ROW EXECUTE FUNCTION quoth.refuse_update();

CREATE TABLE quoth.retracted (
    user_id text COLLATE "C",
    seq bigint,
    PRIMARY KEY (user_id, seq),
    FOREIGN KEY (user_id, seq) REFERENCES quoth.messages ON DELETE CASCADE
);

ALTER TABLE quoth.notes
    ADD attempts smallint NOT NULL DEFAULT 0,
    ADD retry_at timestamptz,
    ADD quotes_sources boolean NOT NULL DEFAULT false;

UPDATE quoth.notes SET model = '', failed = false WHERE failed;

-- Until now, a dream's proposal was known only by its opening words.
UPDATE quoth.notes n SET quotes_sources = true WHERE sources <> '{}' AND EXISTS (
    SELECT FROM quoth.note_revisions r WHERE r.user_id = n.user_id AND r.note_id = n.note_id
        AND (starts_with(r.content, 'A recurring theme') OR starts_with(r.content, '反复出现的主题')))
"""


def upgrade() -> None:
    # asyncpg prepares what it is sent, and a prepared statement is a single command.
    for statement in SCHEMA.split(";\n\n"):
        op.execute(statement)


def downgrade() -> None:
    raise RuntimeError(
        "Going below this migration would destroy retractions, and widen keys. Restore a backup instead."
    )
