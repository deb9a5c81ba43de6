"""A job's care in place of its flags, revisions, and a sweep's own story.

The first release reads `job.open` before it submits or acts. Without that column, a service that still
runs its code can do neither.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_CARE = """
    UPDATE job SET care = CASE
        WHEN undecided AND bundled AND state IN ('done', 'failed', 'removed', 'unknown') THEN 'delivering'
        WHEN undecided THEN 'undecided'
        WHEN "order" IS NOT NULL THEN 'ordered'
        ELSE 'followed'
    END WHERE open
"""


def upgrade() -> None:
    _give_jobs_a_care()
    op.add_column("item", sa.Column("revision", sa.Integer()))
    for name in ("paused", "has_bundle_folder", "is_tidying"):
        op.add_column("sweep", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("sweep", sa.Column("unreachable", sa.String()))
    op.add_column("sweep", sa.Column("edition", sa.Integer(), nullable=False, server_default="0"))
    op.execute("UPDATE sweep SET paused = (state = 'paused' AND cause IS NULL)")
    op.execute(
        "UPDATE sweep SET has_bundle_folder = (finished_at IS NULL"
        " AND EXISTS (SELECT 1 FROM job WHERE job.sweep_id = sweep.id AND bundled))"
    )
    op.create_table(
        "sweep_move",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("sweep_id", sa.Integer(), sa.ForeignKey("sweep.id"), nullable=False, index=True),
        sa.Column("time", sa.Float(), nullable=False),
        sa.Column("old", sa.String(32), nullable=False),
        sa.Column("new", sa.String(32), nullable=False),
        sa.Column("cause", sa.String(32)),
        sa.Column("reason", sa.String()),
    )
    _keep_first_revisions()


def _give_jobs_a_care() -> None:
    op.add_column("job", sa.Column("care", sa.String(32), nullable=False, server_default="closed"))
    op.add_column("job", sa.Column("revision", sa.Integer()))
    op.add_column("job", sa.Column("results", sa.JSON()))
    op.execute(_CARE)
    op.drop_index("job_open")
    op.drop_index("job_by_token")
    connection = op.get_bind()
    is_sqlite = connection.dialect.name == "sqlite"
    # SQLite before 3.35 cannot drop a column, so the table is copied. That forgets the highest id so far.
    highest = (
        connection.scalar(sa.text("SELECT seq FROM sqlite_sequence WHERE name = 'job'")) if is_sqlite else 0
    )
    with op.batch_alter_table("job", table_kwargs={"sqlite_autoincrement": True}) as job:
        job.drop_column("open")
        job.drop_column("undecided")
    if highest:
        op.execute("DELETE FROM sqlite_sequence WHERE name = 'job'")
        op.execute(f"INSERT INTO sqlite_sequence (name, seq) VALUES ('job', {int(highest)})")
    where: dict[str, Any] = dict.fromkeys(("sqlite_where", "postgresql_where"), sa.text("care != 'closed'"))
    op.create_index("job_open", "job", ["schedd", "sweep_id"], **where)
    op.create_index("job_by_token", "job", ["token"], unique=True, **where)


def _keep_first_revisions() -> None:
    """What the jobs so far were submitted with was not kept. The sweep as it stands is the best account."""
    revisions = op.create_table(
        "revision",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("sweep_id", sa.Integer(), sa.ForeignKey("sweep.id"), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("description", sa.JSON(), nullable=False),
        sa.Column("changes", sa.JSON(), nullable=False),
    )
    op.create_index("revision_by_digest", "revision", ["sweep_id", "digest"], unique=True)
    sweeps = sa.table(
        "sweep", sa.column("id"), sa.column("description", sa.JSON), sa.column("changes", sa.JSON)
    )
    connection = op.get_bind()
    for sweep_id, description, changes in connection.execute(sa.select(sweeps)).all():
        for block in description["blocks"]:
            block["may_empty"] = block.pop("decisive", [])
        connection.execute(sweeps.update().where(sweeps.c.id == sweep_id).values(description=description))
        first = {"sweep_id": sweep_id, "digest": "", "description": description, "changes": changes}
        connection.execute(revisions.insert().values(first))
