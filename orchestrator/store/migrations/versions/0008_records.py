"""Records of what attempts depended on. Items that are done get none, and are judged by files' times."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "record",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("sweep_id", sa.Integer(), sa.ForeignKey("sweep.id"), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("code", sa.String(), nullable=False),
        sa.Column("dependencies", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.Column("checkout", sa.JSON()),
        *(
            sa.Column(name, sa.Boolean(), nullable=False)
            for name in ("is_lasting", "has_own", "has_succeeded")
        ),
        sa.Column("held_at", sa.Float()),
        sa.Column("altered", sa.JSON(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("record_by_digest", "record", ["sweep_id", "digest"], unique=True)
    op.create_table(
        "written_files",
        sa.Column("sweep_id", sa.Integer(), sa.ForeignKey("sweep.id"), primary_key=True),
        *(sa.Column(name, sa.JSON(), nullable=False) for name in ("sure", "likely", "suspected")),
    )
    op.create_table(
        "kept_job",
        sa.Column("sweep_id", sa.Integer(), sa.ForeignKey("sweep.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("index", sa.Integer(), primary_key=True),
        sa.Column("job", sa.BigInteger(), sa.ForeignKey("job.id", ondelete="CASCADE"), nullable=False),
    )
    new: dict[str, list[sa.Column[Any]]] = {
        "item": [
            sa.Column("record", sa.Integer()),
            *(sa.Column(name, sa.JSON()) for name in ("own", "outputs", "harvests", "accepted")),
            *(sa.Column(name, sa.BigInteger()) for name in ("made", "relabelled")),
            sa.Column("next_basis", sa.String()),
        ],
        "attempt": [sa.Column("record", sa.Integer()), sa.Column("own", sa.JSON())],
        "job": [sa.Column("reruns", sa.Boolean(), nullable=False, server_default=sa.false())],
        "sweep": [
            sa.Column("resumed_at", sa.Float()),
            sa.Column("replaces", sa.Integer()),
            sa.Column("tally", sa.JSON()),
            sa.Column("refresh_asked_at", sa.Float()),
            sa.Column("notice_failure", sa.String()),
        ],
    }
    for table, columns in new.items():
        for column in columns:
            op.add_column(table, column)
    op.execute("UPDATE item SET next_basis = basis WHERE basis IS NOT NULL AND state != 'done'")
    # The reruns of earlier releases have overwritten what such an item had made.
    op.execute(
        "UPDATE item SET revision = NULL, done_by = NULL WHERE revision IS NOT NULL AND state != 'done' "
        "AND EXISTS (SELECT 1 FROM attempt WHERE attempt.sweep_id = item.sweep_id "
        'AND attempt."index" = item."index" AND attempt.job > coalesce(item.done_by, 0))'
    )
    op.execute("UPDATE revision SET programs = '{}' WHERE programs IS NULL")
    for table in ("sweep", "revision"):
        _name_start_scripts_by_login(table)


def _name_start_scripts_by_login(name: str) -> None:
    """The macro is empty for these descriptions, so they keep their files and equal what `map` makes."""
    connection = op.get_bind()
    table = sa.table(name, sa.column("id"), sa.column("description", sa.JSON))
    for key, description in connection.execute(sa.select(table)).all():
        if private := description.get("map_folder"):
            for commands in (block["commands"] for block in description["blocks"]):
                for command, text in commands.items():
                    for file in (f"{private}/htco-start", f"{private}/htco-call"):
                        commands[command] = text = text.replace(file, f"{file}$(htco_login)")
            connection.execute(table.update().where(table.c.id == key).values(description=description))
