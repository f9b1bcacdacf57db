"""Which import made a note, so that undoing the import takes its notes too."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.execute("ALTER TABLE quoth.notes ADD import_id uuid")


def downgrade() -> None:
    op.execute("ALTER TABLE quoth.notes DROP import_id")
