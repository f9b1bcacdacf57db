"""Notes, their search terms and vectors, their relations and their use."""

from alembic import op

revision = "0003"
down_revision = "0002"

FIELDS = """
    operation text NOT NULL,
    number bigint NOT NULL,
    seq bigint NOT NULL,
    content text NOT NULL,
    type text,
    tags text[] NOT NULL,
    confidence text NOT NULL,
    source text NOT NULL,
    tier text NOT NULL,
    state text NOT NULL,
    reinforced integer NOT NULL,
    sources text[] NOT NULL,
    settled text[] NOT NULL,
    cited smallint NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL"""

SCHEMA = f"""
ALTER TABLE quoth.users ADD note_seq bigint NOT NULL DEFAULT 0, ADD dreamed_at timestamptz;

CREATE TABLE quoth.notes (
    user_id text COLLATE "C" REFERENCES quoth.users ON DELETE CASCADE,
    note_id text COLLATE "C",
    version integer NOT NULL,{FIELDS},
    model text COLLATE "C" NOT NULL DEFAULT '',
    failed boolean NOT NULL DEFAULT false,
    PRIMARY KEY (user_id, note_id)
);

CREATE INDEX notes_order ON quoth.notes (user_id, number);

CREATE INDEX notes_text ON quoth.notes (user_id, seq);

CREATE INDEX notes_model ON quoth.notes (user_id, model);

CREATE INDEX notes_standing ON quoth.notes (user_id, tier, number) WHERE state = 'active' AND tier <> 'L2';

CREATE TABLE quoth.note_revisions (
    user_id text COLLATE "C",
    note_id text COLLATE "C",
    version integer,{FIELDS},
    PRIMARY KEY (user_id, note_id, version),
    FOREIGN KEY (user_id, note_id) REFERENCES quoth.notes ON DELETE CASCADE
);

CREATE TRIGGER append_only BEFORE UPDATE ON quoth.note_revisions
FOR EACH ROW EXECUTE FUNCTION quoth.refuse_update();

CREATE TABLE quoth.note_citations (
    user_id text COLLATE "C",
    note_id text COLLATE "C",
    version integer,
    place smallint,
    seq bigint NOT NULL,
    span_start integer NOT NULL,
    span_end integer NOT NULL,
    PRIMARY KEY (user_id, note_id, version, place),
    FOREIGN KEY (user_id, note_id, version) REFERENCES quoth.note_revisions ON DELETE CASCADE,
    FOREIGN KEY (user_id, seq) REFERENCES quoth.messages ON DELETE CASCADE
);

CREATE INDEX note_citations_source ON quoth.note_citations (user_id, seq);

CREATE TABLE quoth.note_terms (
    user_id text COLLATE "C",
    note_id text COLLATE "C",
    seq bigint,
    span_start integer,
    span_end integer NOT NULL,
    is_current boolean NOT NULL,
    analyser smallint NOT NULL,
    length smallint NOT NULL,
    terms tsvector NOT NULL,
    PRIMARY KEY (user_id, note_id, seq, span_start),
    FOREIGN KEY (user_id, note_id) REFERENCES quoth.notes ON DELETE CASCADE
) WITH (toast_tuple_target = 8160);

CREATE INDEX note_terms_search ON quoth.note_terms USING gin (user_id, terms) WITH (gin_pending_list_limit = 128);

CREATE TABLE quoth.note_vectors (
    user_id text COLLATE "C",
    note_id text COLLATE "C",
    seq bigint,
    span_start integer,
    span_end integer NOT NULL,
    is_current boolean NOT NULL,
    model text COLLATE "C" NOT NULL,
    embedding halfvec NOT NULL,
    PRIMARY KEY (user_id, note_id, seq, span_start),
    FOREIGN KEY (user_id, note_id) REFERENCES quoth.notes ON DELETE CASCADE
) WITH (toast_tuple_target = 8160);

CREATE TABLE quoth.note_relations (
    user_id text COLLATE "C",
    from_id text COLLATE "C",
    to_id text COLLATE "C",
    basis text COLLATE "C",
    kind text NOT NULL,
    score real NOT NULL,
    reason text NOT NULL,
    verdict text,
    PRIMARY KEY (user_id, from_id, to_id, basis),
    FOREIGN KEY (user_id, from_id) REFERENCES quoth.notes ON DELETE CASCADE,
    FOREIGN KEY (user_id, to_id) REFERENCES quoth.notes ON DELETE CASCADE
);

CREATE INDEX note_relations_back ON quoth.note_relations (user_id, to_id);

CREATE INDEX note_relations_conflicts ON quoth.note_relations (user_id, verdict) WHERE kind = 'contradiction';

CREATE TABLE quoth.note_usage (
    user_id text COLLATE "C",
    note_id text COLLATE "C",
    hits integer NOT NULL,
    relevance real NOT NULL,
    queries bigint[] NOT NULL,
    used_at timestamptz NOT NULL,
    PRIMARY KEY (user_id, note_id),
    FOREIGN KEY (user_id, note_id) REFERENCES quoth.notes ON DELETE CASCADE
);

ALTER TABLE quoth.notes ALTER content SET STATISTICS 0, ALTER tags SET STATISTICS 0;

-- As for messages, this keeps the planner to lookups by key.
ALTER TABLE quoth.notes ALTER user_id SET STATISTICS 1, ALTER user_id SET (n_distinct = -0.0002);

ALTER TABLE quoth.note_revisions ALTER content SET STATISTICS 0, ALTER tags SET STATISTICS 0;

ALTER TABLE quoth.note_terms ALTER terms SET STATISTICS 0;

ALTER TABLE quoth.note_vectors ALTER embedding SET STATISTICS 0;

ALTER TABLE quoth.note_relations ALTER reason SET STATISTICS 0;
"""


def upgrade() -> None:
    for statement in SCHEMA.split(";\n\n"):
        op.execute(statement)


def downgrade() -> None:
    raise RuntimeError("Going below this migration would destroy the notes. Restore a backup instead.")
