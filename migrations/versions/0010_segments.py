"""The index of long histories, and which texts are embedded first. A server builds the index when it is needed."""

from alembic import op

revision = "0010"
down_revision = "0009"

SCHEMA = """
CREATE TABLE quoth.segments (
    user_id text COLLATE "C" REFERENCES quoth.users ON DELETE CASCADE,
    first_seq bigint,
    last_seq bigint NOT NULL,
    model text COLLATE "C" NOT NULL,
    is_full boolean NOT NULL,
    stamp uuid NOT NULL,
    arrays bytea NOT NULL,
    PRIMARY KEY (user_id, first_seq)
);

ALTER TABLE quoth.segments ALTER arrays SET STORAGE EXTERNAL, ALTER arrays SET STATISTICS 0;

ALTER TABLE quoth.embedding_gaps ADD by_user boolean NOT NULL DEFAULT false;

UPDATE quoth.embedding_gaps g SET by_user = true FROM quoth.messages m
WHERE m.user_id = g.user_id AND m.seq = g.seq AND m.role = 'user';

CREATE INDEX embedding_gaps_order ON quoth.embedding_gaps (user_id, model, by_user, seq)
"""


def upgrade() -> None:
    # asyncpg prepares what it is sent, and a prepared statement is a single command.
    for statement in SCHEMA.split(";\n\n"):
        op.execute(statement)


def downgrade() -> None:
    op.execute("DROP TABLE quoth.segments")
    op.execute("ALTER TABLE quoth.embedding_gaps DROP by_user")
