"""States in place of flags, attempts that know their own end, parents by id, and a revision for every job.

Release 0.2.0 reads `job.care` before it submits or acts. Without that column, a service that still runs its
code can do neither.
"""

import json
import os
import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_ITS_JOB = "FROM job WHERE job.id = attempt.job"
_ITS_ITEM = 'FROM item WHERE item.sweep_id = attempt.sweep_id AND item."index" = attempt."index"'
_ITS_ATTEMPTS = 'FROM attempt WHERE attempt.sweep_id = item.sweep_id AND attempt."index" = item."index"'
_ENDED = ("done", "failed", "cancelled")
_EXITED = "state IN ('done', 'failed')"


def upgrade() -> None:
    for index in ("job_open", "job_by_token", "one_live_attempt", "item_by_state", "item_by_cause"):
        op.drop_index(index)
    op.drop_table("sweep_move")
    _fill_in_revisions()
    _attempts()
    _items()
    _jobs()
    _sweeps()
    with op.batch_alter_table("schedd") as schedd:
        schedd.alter_column("lessons", new_column_name="fallbacks")
        schedd.add_column(sa.Column("suspicions", sa.JSON()))
    _create_update_tables()
    _index("job_open", "job", ["schedd", "sweep_id"], "next_step != 'closed'")
    _index("job_by_token", "job", ["token"], "next_step != 'closed'", unique=True)
    _index(
        "one_live_attempt",
        "attempt",
        ["sweep_id", "index"],
        "state IN ('live', 'outdated', 'cancelling')",
        unique=True,
    )
    _index("attempt_recalled", "attempt", ["job", "state"], "state IN ('outdated', 'cancelling')")
    _index("item_by_cause", "item", ["sweep_id", "state", "cause", "index"], "cause IS NOT NULL")
    op.create_index("item_by_state", "item", ["sweep_id", "state", "demand", "rank"])


def _fill_in_revisions() -> None:
    """Release 0.1.0 kept none. Its jobs ran the sweep as 0003 found it, with their item's own changes."""
    connection = op.get_bind()
    revisions = _table("revision", "id sweep_id digest created_at", "description changes")
    for first in connection.execute(sa.select(revisions).where(revisions.c.digest == "")).all():
        lacking = f"sweep_id = {first.sweep_id:d} AND revision IS NULL"
        kinds = connection.scalars(
            sa.text(f"SELECT DISTINCT CAST(changes AS TEXT) FROM item WHERE {lacking}")
        )
        for number, own in enumerate(filter(None, kinds.all())):
            digest = f"first {number}"
            values = {**first._mapping, "digest": digest, "changes": first.changes | (json.loads(own) or {})}
            del values["id"]
            connection.execute(revisions.insert().values(values))
            key = f"(SELECT id FROM revision WHERE sweep_id = {first.sweep_id:d} AND digest = '{digest}')"
            alike = "CAST(item.changes AS TEXT) = :own"
            is_its = f"sweep_id = {first.sweep_id:d} AND EXISTS (SELECT 1 {_ITS_ITEM} AND {alike})"
            its_jobs = f"SELECT job FROM attempt WHERE {is_its}"
            for statement in (
                f"UPDATE job SET revision = {key} WHERE {lacking} AND id IN ({its_jobs})",
                f"UPDATE item SET revision = {key} WHERE {lacking} AND state = 'done' AND {alike}",
            ):
                connection.execute(sa.text(statement), {"own": own})
        op.execute(f"UPDATE job SET revision = {first.id:d} WHERE {lacking}")
        op.execute(f"UPDATE item SET revision = {first.id:d} WHERE {lacking} AND state = 'done'")
    op.execute("UPDATE revision SET digest = 'first' WHERE digest = ''")
    op.execute(
        "DELETE FROM revision WHERE digest LIKE 'first%'"
        " AND id NOT IN (SELECT revision FROM job WHERE revision IS NOT NULL)"
        " AND id NOT IN (SELECT revision FROM item WHERE revision IS NOT NULL)"
    )


def _attempts() -> None:
    """Only an item of a bundle had an end of its own."""
    op.add_column("attempt", _word("state", "stopped"))
    is_plain = f"NOT live AND NOT (SELECT bundled {_ITS_JOB})"
    op.execute(
        f"UPDATE attempt SET (started_at, ended_at) ="
        f" (SELECT started_at, ended_at {_ITS_JOB}) WHERE {is_plain}"
    )
    # A job that was replaced for a fault of ours says nothing of its item.
    has_exited = f"EXISTS (SELECT 1 {_ITS_JOB} AND job.{_EXITED} AND COALESCE(job.cause, '') != 'withdrawn')"
    op.execute(
        "UPDATE attempt SET (cause, exit_code, exit_signal) ="
        f" (SELECT COALESCE(attempt.cause, job.cause), job.exit_code, job.exit_signal {_ITS_JOB})"
        f" WHERE {is_plain} AND {has_exited}"
    )
    op.execute(
        f"""UPDATE attempt SET state = CASE
            WHEN live AND (SELECT cancel_asked {_ITS_ITEM}) THEN 'cancelling'
            WHEN live AND (SELECT recall {_ITS_JOB}) = 'never_started' THEN 'outdated'
            WHEN live THEN 'live'
            WHEN {is_plain} AND NOT {has_exited} THEN 'stopped'
            WHEN cause IS NOT NULL THEN 'failed'
            WHEN {is_plain} OR ended_at IS NOT NULL THEN 'done'
            ELSE 'stopped'
        END"""
    )
    _drop_columns("attempt", "live", sqlite_with_rowid=False)


def _items() -> None:
    op.add_column("item", _word("demand", "ready"))
    op.add_column("item", sa.Column("earlier_row", sa.JSON()))
    op.execute(
        "UPDATE item SET demand = CASE WHEN dropped THEN 'dropped' ELSE 'waiting' END WHERE dropped OR waits"
    )
    op.execute(
        f'UPDATE item SET earlier_row = (SELECT "row" {_ITS_ATTEMPTS} ORDER BY job DESC LIMIT 1)'
        " WHERE rewritten"
    )
    # An item that --skip-existing took has no attempt to keep its old row. It had its present parameters.
    connection = op.get_bind()
    items = _table("item", "sweep_id index revision rewritten state", "row earlier_row")
    revisions = _table("revision", "id", "description")
    skipped = (items.c.rewritten == sa.true(), items.c.state == "done", items.c.earlier_row.is_(None))
    found = sa.select(items.c.sweep_id, items.c.index, items.c.row, revisions.c.description)
    for sweep_id, index, row, description in connection.execute(
        found.where(*skipped, revisions.c.id == items.c.revision)
    ).all():
        earlier = row | {"block": min(row.get("block", 0), len(description["blocks"]) - 1)}
        connection.execute(
            items.update()
            .where(items.c.sweep_id == sweep_id, items.c.index == index)
            .values(earlier_row=earlier)
        )
    _drop_columns("item", "waits dropped cancel_asked rewritten", sqlite_with_rowid=False)


def _jobs() -> None:
    op.add_column("job", _word("next_step", "closed"))
    op.add_column("job", sa.Column("ad_edition", sa.Integer()))
    op.execute(
        "UPDATE job SET next_step = care, ad_edition = CASE WHEN needs_edit THEN NULL ELSE 0 END"
        " WHERE care != 'closed'"
    )
    _drop_columns("job", "care recall needs_edit", sqlite_autoincrement=True)


def _sweeps() -> None:
    columns: list[sa.Column[Any]] = [
        sa.Column("stem", sa.String(), nullable=False, server_default=""),
        _word("work_folder", "none"),
        *(
            sa.Column(name, sa.JSON(), nullable=False, server_default="[]")
            for name in ("parent_ids", "parent_folders", "landmarks")
        ),
        sa.Column("ad_edition", sa.Integer(), nullable=False, server_default="0"),
        sa.Column("update_id", sa.Integer()),
        sa.Column("upload_fault", sa.JSON()),
        *(sa.Column(name, sa.Float()) for name in ("folder_back_at", "relocated_at", "replaced_at")),
    ]
    for column in columns:
        op.add_column("sweep", column)
    op.execute("UPDATE sweep SET cause = 'person' WHERE paused AND state IN ('paused', 'halted')")
    op.execute(
        "UPDATE sweep SET work_folder = CASE WHEN is_tidying THEN 'tidying' ELSE 'in_use' END"
        " WHERE has_bundle_folder"
    )
    _link_sweeps()
    _drop_columns("sweep", "paused has_bundle_folder is_tidying", sqlite_autoincrement=True)


def _link_sweeps() -> None:
    connection = op.get_bind()
    table = _table(
        "sweep",
        "id name state cause reason created_at stem replaced_at",
        "description options parent_ids parent_folders",
    )
    known = {sweep.name: sweep for sweep in connection.execute(sa.select(table))}
    for sweep in known.values():
        found = [_parent(sweep, known.get(name), known) for name in _parent_names(sweep)]
        values: dict[str, Any] = {
            "stem": _stem(sweep.name, sweep.description["folder"]),
            "parent_ids": [parent.id if parent else 0 for parent in found],  # no sweep has the id 0
            "parent_folders": [(parent or sweep).description["folder"] for parent in found],
        }
        # Such a name could be the user's own choice. So only a record with parents is marked, which could
        # wake up by itself, and one that has woken up only if its successor has the same parents.
        if found and (successor := _successor(sweep, known)):
            if sweep.state in _ENDED:
                values["replaced_at"] = successor.created_at
            elif _parent_names(sweep) == _parent_names(successor):
                values |= {
                    "replaced_at": successor.created_at,
                    "state": "cancelling",
                    "cause": None,
                    "reason": None,
                }
        connection.execute(table.update().where(table.c.id == sweep.id).values(values))


def _parent_names(sweep: Any) -> list[str]:
    return (
        [sweep.options["after_each"]]
        if sweep.options.get("after_each")
        else list(sweep.options.get("after", []))
    )


def _stem(name: str, folder: str) -> str:
    """A second folder's `job` was named `job-FOLDER`, perhaps with a number."""
    suffix = re.sub(r"[^\w.+@-]+", "-", os.path.basename(folder)).lstrip(".+@-")[:30] or "root"
    found = re.fullmatch(rf"(.+)-{re.escape(suffix)}(?:-\d+)?(\.\d+)?", name)
    return found[1] + (found[2] or "") if found else name


def _successor(sweep: Any, known: dict[str, Any]) -> Any:
    """`--again` kept a sweep as NAME.1, and gave NAME to a younger one in the same folder."""
    name, _, number = sweep.name.rpartition(".")
    other = known.get(name) if number.isdecimal() else None
    return (
        other
        if other and other.id > sweep.id and other.description["folder"] == sweep.description["folder"]
        else None
    )


def _parent(child: Any, parent: Any, known: dict[str, Any]) -> Any:
    """A younger sweep in another folder has only inherited the name, unless the child has gone on with it."""
    if parent is None or parent.id < child.id or child.state not in _ENDED:
        return parent
    has_replaced = any(old.id < child.id and _successor(old, known) is parent for old in known.values())
    is_beside = parent.description["folder"] == child.description["folder"]
    built_on_it = f"SELECT 1 FROM item WHERE sweep_id = {child.id:d} AND ' ' || basis LIKE :mark LIMIT 1"
    has_used_it = op.get_bind().scalar(sa.text(built_on_it), {"mark": f"% {parent.id:d}:%"})
    return parent if is_beside or has_replaced or has_used_it else None


def _create_update_tables() -> None:
    op.create_table(
        "sweep_update",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("author", sa.String(), nullable=False),
        sa.Column("blocks", sa.Integer(), nullable=False),
        sa.Column("left_alone_until", sa.Float(), nullable=False),
    )
    op.create_table(
        "item_change",
        sa.Column("update_id", sa.Integer(), sa.ForeignKey("sweep_update.id"), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("index", sa.Integer(), nullable=False),
        sa.Column("rank", sa.Float(), nullable=False),
        sa.Column("row", sa.String(), nullable=False),
        sqlite_with_rowid=False,
    )


def _table(name: str, plain: str, in_json: str) -> sa.TableClause:
    return sa.table(
        name, *map(sa.column, plain.split()), *(sa.column(one, sa.JSON) for one in in_json.split())
    )


def _word(name: str, default: str) -> sa.Column[str]:
    return sa.Column(name, sa.String(32), nullable=False, server_default=default)


def _index(name: str, table: str, columns: list[str], where: str, *, unique: bool = False) -> None:
    op.create_index(
        name, table, columns, unique=unique, sqlite_where=sa.text(where), postgresql_where=sa.text(where)
    )


def _drop_columns(table: str, names: str, **options: bool) -> None:
    """SQLite before 3.35 cannot drop a column, so the table is copied. That forgets the highest id so far."""
    connection = op.get_bind()
    its = f"FROM sqlite_sequence WHERE name = '{table}'"
    highest = connection.dialect.name == "sqlite" and connection.scalar(sa.text(f"SELECT seq {its}"))
    with op.batch_alter_table(table, table_kwargs=options) as batch:
        for name in names.split():
            batch.drop_column(name)
    if highest:
        op.execute(f"DELETE {its}")
        op.execute(f"INSERT INTO sqlite_sequence (name, seq) VALUES ('{table}', {int(highest)})")
