"""API keys."""

from alembic import op

revision = "0004"
down_revision = "0003"

SCHEMA = """
CREATE TABLE quoth.api_keys (
    key_id text COLLATE "C" PRIMARY KEY,
    hash bytea NOT NULL CONSTRAINT api_keys_hash UNIQUE,
    name text,
    scope text NOT NULL,
    bound_user text COLLATE "C",
    rate_limit integer,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
)
"""


def upgrade() -> None:
    op.execute(SCHEMA)


def downgrade() -> None:
    raise RuntimeError("Going below this migration would destroy the keys. Restore a backup instead.")
