"""Bundles that are fed or run several items at once, and slots that are kept."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("job", sa.Column("parallel", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("job", sa.Column("plan", sa.String(32), nullable=False, server_default="unheard"))
    op.drop_index("attempt_by_job", "attempt")
    op.create_index("attempt_by_job", "attempt", ["job", "state"])
    op.add_column("sweep", sa.Column("shortness", sa.JSON(none_as_null=True)))
    for name in ("is_added_to", "is_awaited", "keeps_claims"):
        op.add_column("sweep", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
