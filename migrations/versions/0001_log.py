"""The message log, its search terms and vectors, and the job queue."""

from alembic import op

revision = "0001"
down_revision = None

SCHEMA = """
CREATE TABLE quoth.instance (
    name text COLLATE "C" PRIMARY KEY,
    value jsonb NOT NULL
);

CREATE TABLE quoth.users (
    user_id text COLLATE "C" PRIMARY KEY,
    epoch uuid NOT NULL,
    last_seq bigint NOT NULL DEFAULT 0,
    message_count bigint NOT NULL DEFAULT 0,
    chunk_count bigint NOT NULL DEFAULT 0,
    token_count bigint NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE quoth.messages (
    user_id text COLLATE "C" REFERENCES quoth.users ON DELETE CASCADE,
    seq bigint,
    message_id text COLLATE "C" NOT NULL,
    ts timestamptz NOT NULL,
    utc_offset integer NOT NULL,
    role text NOT NULL,
    content text NOT NULL,
    conversation_id text COLLATE "C",
    name text,
    meta jsonb,
    extra json,
    PRIMARY KEY (user_id, seq),
    CONSTRAINT messages_id UNIQUE (user_id, message_id)
);

CREATE INDEX messages_order ON quoth.messages (user_id, ts, seq);

CREATE INDEX messages_conversation ON quoth.messages (user_id, conversation_id, ts, seq);

CREATE FUNCTION quoth.refuse_update() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME USING ERRCODE = 'restrict_violation';
END $$;

CREATE TRIGGER append_only BEFORE UPDATE ON quoth.messages
FOR EACH ROW EXECUTE FUNCTION quoth.refuse_update();

-- The wide tuple target keeps a chunk's terms uncompressed in its row, where BM25 reads them.
CREATE TABLE quoth.terms (
    user_id text COLLATE "C",
    seq bigint,
    span_start integer,
    span_end integer NOT NULL,
    ts timestamptz NOT NULL,
    role text NOT NULL,
    conversation_id text COLLATE "C",
    analyser smallint NOT NULL,
    length smallint NOT NULL,
    traits smallint NOT NULL,
    refers_first integer,
    refers_last integer,
    terms tsvector NOT NULL,
    PRIMARY KEY (user_id, seq, span_start),
    FOREIGN KEY (user_id, seq) REFERENCES quoth.messages ON DELETE CASCADE
) WITH (toast_tuple_target = 8160);

-- Every search reads the whole pending list, so it is kept far below the default of 4 MB.
CREATE INDEX terms_search ON quoth.terms USING gin (user_id, terms) WITH (gin_pending_list_limit = 512);

-- Planner statistics would hold samples of erased words until the next ANALYZE.
ALTER TABLE quoth.messages
    ALTER content SET STATISTICS 0, ALTER meta SET STATISTICS 0, ALTER name SET STATISTICS 0;

-- For a user whom it takes to be small, the planner reads all the rows through any index that begins with user_id,
-- in place of a lookup by key. It takes that of a newcomer, and in a prepared statement of everyone. So it is told
-- that users have 5,000 rows each.
ALTER TABLE quoth.messages ALTER user_id SET STATISTICS 1, ALTER user_id SET (n_distinct = -0.0002);

ALTER TABLE quoth.terms ALTER terms SET STATISTICS 0;

CREATE TABLE quoth.vectors (
    user_id text COLLATE "C",
    seq bigint,
    model text COLLATE "C",
    span_start integer,
    span_end integer NOT NULL,
    ts timestamptz NOT NULL,
    role text NOT NULL,
    conversation_id text COLLATE "C",
    embedding halfvec NOT NULL,
    PRIMARY KEY (user_id, seq, model, span_start),
    FOREIGN KEY (user_id, seq) REFERENCES quoth.messages ON DELETE CASCADE
) WITH (toast_tuple_target = 8160);

ALTER TABLE quoth.vectors ALTER embedding SET STATISTICS 0;

CREATE TABLE quoth.embedding_progress (
    user_id text COLLATE "C" REFERENCES quoth.users ON DELETE CASCADE,
    model text COLLATE "C",
    planned_seq bigint NOT NULL DEFAULT 0,
    embedded_at timestamptz,
    PRIMARY KEY (user_id, model)
);

CREATE TABLE quoth.embedding_gaps (
    user_id text COLLATE "C",
    seq bigint,
    model text COLLATE "C",
    state text NOT NULL DEFAULT 'pending',
    attempts smallint NOT NULL DEFAULT 0,
    retry_at timestamptz,
    error text,
    PRIMARY KEY (user_id, seq, model),
    FOREIGN KEY (user_id, seq) REFERENCES quoth.messages ON DELETE CASCADE
);

CREATE TABLE quoth.jobs (
    user_id text COLLATE "C",
    kind text COLLATE "C",
    subject text COLLATE "C",
    priority smallint NOT NULL,
    run_at timestamptz NOT NULL DEFAULT now(),
    requests bigint NOT NULL DEFAULT 1,
    attempts integer NOT NULL DEFAULT 0,
    lease uuid,
    leased_until timestamptz,
    error text,
    PRIMARY KEY (user_id, kind, subject)
);

CREATE INDEX jobs_next ON quoth.jobs (priority, run_at);
"""


def upgrade() -> None:
    # asyncpg prepares what it is sent, and a prepared statement is a single command.
    for statement in SCHEMA.split(";\n\n"):
        op.execute(statement)


def downgrade() -> None:
    raise RuntimeError("Going below the first migration would destroy the record. Drop the schema instead.")
