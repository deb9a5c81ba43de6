"""DAGs, factories and named batches, their share of the ledger, and repairs of jobs submitted by hand."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_AMOUNTS = (
    *("jobs", "failed", "evictions", "seconds", "core_seconds", "used_core_seconds"),
    *("gpu_seconds", "used_gpu_seconds", "measured_gpu_seconds", "gb_seconds", "used_gb_seconds"),
)


def upgrade() -> None:
    op.add_column("job", sa.Column("role", sa.String(32)))
    op.add_column("job", sa.Column("is_suspended", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("job", sa.Column("repair", sa.JSON(none_as_null=True)))
    op.execute("UPDATE job SET role = 'manager' WHERE sweep_id IS NULL AND command LIKE '%condor_dagman'")
    op.execute("UPDATE job SET command = NULL WHERE stamped_sweep IS NOT NULL")
    # The next poll then looks at every watched job again.
    op.execute("UPDATE job SET mark = NULL WHERE sweep_id IS NULL AND next_step != 'closed'")
    op.add_column(
        "review", sa.Column("looks", sa.JSON(none_as_null=True), nullable=False, server_default="{}")
    )
    op.create_table(
        "hand_batch",
        *(sa.Column(name, sa.String(), primary_key=True) for name in ("user", "name")),
        sa.Column("schedd", sa.String(), nullable=False),
        sa.Column("moved_at", sa.Float(), nullable=False),
        sa.Column("is_managed", sa.Boolean(), nullable=False),
        sa.Column("tally", sa.JSON(none_as_null=True), nullable=False),
    )
    _add_batch_to_ledger()


def _add_batch_to_ledger() -> None:
    """SQLite cannot change a primary key."""
    op.execute("CREATE TABLE old_ledger AS SELECT * FROM ledger_line")
    op.drop_table("ledger_line")
    op.create_table(
        "ledger_line",
        sa.Column("start", sa.BigInteger(), primary_key=True, autoincrement=False),
        *(
            sa.Column(name, sa.String(), primary_key=True)
            for name in ("user", "group", "sweep", "batch", "host")
        ),
        *(sa.Column(name, sa.Float(), nullable=False) for name in _AMOUNTS),
    )
    kept = ", ".join(f'"{name}"' for name in ("start", "user", "group", "sweep", "host", *_AMOUNTS))
    op.execute(f"INSERT INTO ledger_line (batch, {kept}) SELECT '', {kept} FROM old_ledger")
    op.drop_table("old_ledger")
