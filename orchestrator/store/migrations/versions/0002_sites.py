"""Recounts, the schedd's clock, and why a sweep stands still."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("held", "ended", "lingering"):
        op.add_column("schedd", sa.Column(name, sa.Integer(), nullable=False, server_default="0"))
    for name in ("poll_took", "recounted_at", "placeholder_not_before"):
        op.add_column("schedd", sa.Column(name, sa.Float(), nullable=False, server_default="0"))
    for name in ("wants_recount", "needs_placeholder", "has_placeholder"):
        op.add_column("schedd", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("schedd", sa.Column("passed_over", sa.Float()))
    op.add_column("event_log", sa.Column("wall_time", sa.Float()))
    op.add_column("event_log", sa.Column("utc_offset", sa.Float()))
    op.add_column("sweep", sa.Column("moved_at", sa.Float()))
    op.add_column("sweep", sa.Column("look", sa.JSON()))
    op.add_column("item", sa.Column("struck_after", sa.Float()))
