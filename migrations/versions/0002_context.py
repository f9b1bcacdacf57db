"""Working memory and observations."""

from alembic import op

revision = "0002"
down_revision = "0001"

SCHEMA = """
CREATE TABLE quoth.working_memory (
    user_id text COLLATE "C" REFERENCES quoth.users ON DELETE CASCADE,
    subject text COLLATE "C",
    version integer,
    operation text NOT NULL,
    content json,
    template text,
    json_schema json,
    ttl_seconds bigint,
    updated_at timestamptz NOT NULL,
    expires_at timestamptz,
    cited smallint NOT NULL,
    PRIMARY KEY (user_id, subject, version)
);

ALTER TABLE quoth.working_memory ALTER template SET STATISTICS 0;

CREATE TRIGGER append_only BEFORE UPDATE ON quoth.working_memory
FOR EACH ROW EXECUTE FUNCTION quoth.refuse_update();

CREATE TABLE quoth.working_memory_citations (
    user_id text COLLATE "C",
    subject text COLLATE "C",
    version integer,
    place smallint,
    seq bigint NOT NULL,
    span_start integer NOT NULL,
    span_end integer NOT NULL,
    PRIMARY KEY (user_id, subject, version, place),
    FOREIGN KEY (user_id, subject, version) REFERENCES quoth.working_memory ON DELETE CASCADE,
    FOREIGN KEY (user_id, seq) REFERENCES quoth.messages ON DELETE CASCADE
);

CREATE INDEX working_memory_citations_source ON quoth.working_memory_citations (user_id, seq);

CREATE TABLE quoth.observed_streams (
    user_id text COLLATE "C" REFERENCES quoth.users ON DELETE CASCADE,
    subject text COLLATE "C",
    stamp uuid NOT NULL,
    planned_seq bigint NOT NULL DEFAULT 0,
    active_seq bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (user_id, subject)
);

CREATE TABLE quoth.observed_batches (
    user_id text COLLATE "C",
    subject text COLLATE "C",
    first_seq bigint,
    level smallint,
    last_seq bigint NOT NULL,
    last_ts timestamptz NOT NULL,
    source_tokens bigint NOT NULL,
    stamp uuid NOT NULL,
    model text,
    observations json,
    PRIMARY KEY (user_id, subject, first_seq, level),
    FOREIGN KEY (user_id, subject) REFERENCES quoth.observed_streams ON DELETE CASCADE
);
"""


def upgrade() -> None:
    for statement in SCHEMA.split(";\n\n"):
        op.execute(statement)


def downgrade() -> None:
    raise RuntimeError("Going below this migration would destroy working memory. Restore a backup instead.")
