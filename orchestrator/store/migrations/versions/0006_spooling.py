"""Spooled jobs, how a job was launched, what a schedd does without, and credentials that fail."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("job", sa.Column("spooled", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("job", sa.Column("launch", sa.String(32)))
    op.add_column("sweep", sa.Column("credential_fault", sa.JSON()))
    op.add_column("schedd", sa.Column("lessons", sa.JSON()))
    schedd = sa.table("schedd", sa.column("lessons", sa.JSON()), sa.column("forbids_event_log", sa.Boolean()))
    op.execute(schedd.update().where(schedd.c.forbids_event_log).values(lessons={"event_log": time.time()}))
    with op.batch_alter_table("schedd") as table:  # SQLite before 3.35 cannot drop a column
        table.drop_column("forbids_event_log")
