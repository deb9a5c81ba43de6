"""Give a sweep the new place of its project."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import JSON, ColumnElement, Text, bindparam, cast, select, update
from sqlmodel import Session, col

from orchestrator.core.lifecycle.states import Demand
from orchestrator.core.sweeps.relocation import Move
from orchestrator.store import moves
from orchestrator.store.database import Store
from orchestrator.store.sweeps import conditions, edits, items, revisions
from orchestrator.store.tables import Record, WrittenFiles
from orchestrator.store.tables.jobs import Attempt
from orchestrator.store.tables.sweeps import Item, Revision, Sweep

_AT_ONCE = 10_000  # items


def move_items(store: Store, sweep: Sweep, move: Move) -> None:
    """Items move before their sweep, in slices. This can be repeated if it is broken off."""
    with store.read() as session:
        total = items.total(session, sweep.id)
    of_item = ["own", "accepted", *["row", "earlier_row", "changes"] * move.reaches_texts]
    for first in range(0, total, _AT_ONCE):
        with store.write() as session:
            for table, names in ((Item, of_item), (Attempt, ["own", *["row"] * move.reaches_texts])):
                within = col(table.index).between(first, first + _AT_ONCE - 1)
                _rewrite(session, table, names, move, col(table.sweep_id) == sweep.id, within)
        store.give_way()


def move_sweep(session: Session, sweep: Sweep, move: Move, now: float) -> None:
    session.flush()
    _rewrite(session, Record, ("dependencies",), move, col(Record.sweep_id) == sweep.id)
    _rewrite(
        session, WrittenFiles, ("sure", "likely", "suspected"), move, col(WrittenFiles.sweep_id) == sweep.id
    )
    if move.reaches_texts:
        _rewrite(session, Sweep, ("description", "options", "changes"), move, col(Sweep.id) == sweep.id)
        _rewrite(
            session, Revision, ("description", "changes", "expect"), move, col(Revision.sweep_id) == sweep.id
        )
        session.expire_all()
    for revision in revisions.of_sweep(session, sweep):
        revision.description = replace(revision.description, folder=move.path(revision.description.folder))
        revision.programs = revision.programs and {
            move.path(path): mark for path, mark in revision.programs.items()
        }
    sweep.description = replace(sweep.description, folder=move.path(sweep.description.folder))
    sweep.parent_folders = list(map(move.path, sweep.parent_folders))
    sweep.relocated_at = now
    conditions.note_folder(sweep, None, now)
    edits.note_edit(sweep, now)
    if sweep.parent_ids:  # the items' manifests have the old paths
        moves.demands(session, sweep.id, Demand.WAITING, items.pending(sweep.id, Demand.READY))


def _rewrite(
    session: Session, table: Any, names: Sequence[str], move: Move, *where: ColumnElement[bool]
) -> None:
    keys = {f"its_{key.name}": key for key in table.__table__.primary_key}
    its_row = [key == bindparam(name) for name, key in keys.items()]
    # Stored JSON may have other letters escaped, so the search is for the longest plain part of the path.
    telltale = max(re.findall(r"[\w/.-]+", move.old, re.ASCII), key=len)
    for column in (table.__table__.c[name] for name in names):
        text = cast(column, Text)
        found = session.connection().execute(
            select(text, *keys.values()).where(*where, text.contains(telltale))
        )
        rows = [dict(zip(keys, its, strict=True), new=move.within(json.loads(old))) for old, *its in found]
        if rows:
            statement = update(table).where(*its_row).values({column: bindparam("new", type_=JSON)})
            session.connection().execute(statement, rows)
