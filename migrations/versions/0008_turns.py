"""What a chat turn needs to tell the messages that are new from those that a caller sends again."""

from alembic import op

revision = "0008"
down_revision = "0007"

SCHEMA = """
ALTER TABLE quoth.messages ADD fingerprint bigint;

CREATE INDEX messages_fingerprint ON quoth.messages (user_id, fingerprint, seq);

ALTER TABLE quoth.retracted ADD by_turn boolean NOT NULL DEFAULT false
"""


def upgrade() -> None:
    # asyncpg prepares what it is sent, and a prepared statement is a single command.
    for statement in SCHEMA.split(";\n\n"):
        op.execute(statement)


def downgrade() -> None:
    op.execute("ALTER TABLE quoth.messages DROP fingerprint")
    op.execute("ALTER TABLE quoth.retracted DROP by_turn")
