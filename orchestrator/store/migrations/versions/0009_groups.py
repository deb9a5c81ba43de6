"""Merges by key, and manifests and bundles in the hidden folder."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "group_member",
        *(sa.Column(name, sa.Integer(), primary_key=True) for name in ("sweep_id", "place", "index")),
        sa.Column("owner", sa.Integer(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("member_by_group", "group_member", ["sweep_id", "owner", "place", "index"])
    op.add_column(
        "sweep", sa.Column("has_old_bundles", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.execute("UPDATE sweep SET has_old_bundles = (work_folder != 'none')")
    _move_manifests("revision")
    # Queued jobs keep the manifests that they have. Any further job gets one in the new place.
    for key in _move_manifests("sweep"):
        op.execute(
            f"UPDATE item SET demand = 'waiting' WHERE sweep_id = {key:d} AND demand = 'ready' "
            "AND state IN ('pending', 'idle', 'running', 'held')"
        )


def _move_manifests(name: str) -> list[int]:
    """The descriptions then equal what the same commands make today, so no result turns stale."""
    connection = op.get_bind()
    table = sa.table(name, sa.column("id"), sa.column("description", sa.JSON))
    changed = []
    for key, description in connection.execute(sa.select(table)).all():
        merging = [
            block["commands"] for block in description["blocks"] if "htco_manifest" in block["commands"]
        ]
        for commands in merging:
            commands["htco_manifest"] = f".htco/{commands['htco_manifest']}"
            for command, text in commands.items():
                if command.lower().replace("_", "") == "transferinputfiles":
                    commands[command] = text.replace("$(htco_manifest)", "$(htco_manifest).sent/.htco")
        if merging:
            connection.execute(table.update().where(table.c.id == key).values(description=description))
            changed.append(key)
    return changed
