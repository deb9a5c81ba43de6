"""Members' feeds and sweeps, the cursor in history, and the ledger."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_AMOUNTS = (
    *("jobs", "failed", "evictions", "seconds", "core_seconds", "used_core_seconds"),
    *("gpu_seconds", "used_gpu_seconds", "measured_gpu_seconds", "gb_seconds", "used_gb_seconds"),
)


def _keys(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, primary_key=True, autoincrement=False) for name in names]


def _needed(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.add_column("job", sa.Column("stamped_sweep", sa.String()))
    op.add_column("job", sa.Column("stamped_item", sa.BigInteger()))
    op.add_column("usage_group", sa.Column("stamped_sweep", sa.String()))
    op.create_table(
        "feed",
        *_keys(sa.String, "user", "service"),
        *_needed(sa.String, "version"),
        *_needed(sa.Float, "modified_at", "heard_at"),
        *_needed(sa.Boolean, "is_silent"),
        *_needed(sa.JSON, "counted"),
        sa.Column("head", sa.JSON()),
        sa.Column("jobs", sa.String()),
    )
    op.create_table("member_sweep", *_keys(sa.String, "user", "name"), *_needed(sa.Float, "seen_at"))
    op.create_table(
        "history_state",
        sa.Column("schedd", sa.String(), sa.ForeignKey("schedd.name"), primary_key=True),
        sa.Column("cursor", sa.JSON()),
        sa.Column("read_at", sa.Float()),
        sa.Column("error", sa.String()),
        *_needed(sa.Float, "started_at", "complete_since", "not_before", "accrued_at"),
        *_needed(sa.Boolean, "is_disabled"),
        *_needed(sa.Integer, "most_records"),
    )
    op.create_table(
        "meter",
        *_keys(sa.String, "schedd"),
        *_keys(sa.Integer, "cluster", "proc"),
        *_keys(sa.BigInteger, "submitted_at"),
        *_needed(sa.Float, "updated_at"),
        *_needed(sa.JSON, "meter"),
    )
    op.create_table(
        "ledger_line",
        *_keys(sa.BigInteger, "start"),
        *_keys(sa.String, "user", "group", "sweep", "host"),
        *_needed(sa.Float, *_AMOUNTS),
    )
    op.create_table(
        "review",
        *_keys(sa.Integer, "id"),
        *_needed(sa.JSON, "findings", "accounting", "refusals"),
        sa.Column("folder_error", sa.String()),
    )
