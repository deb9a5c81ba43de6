"""Let go the items whose parents are ready, each with its manifest, and say why the others wait."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from sqlmodel import Session, col, select

from orchestrator.control import manifests
from orchestrator.core import units
from orchestrator.core.states import Cause, ItemState, SweepState
from orchestrator.errors import InputError
from orchestrator.store import items, parents, sweeps
from orchestrator.store.database import Store
from orchestrator.store.parents import Parent
from orchestrator.store.tables import Item, Sweep
from workers.runtime.context import Context

_PAGE = 1000
_GOING = (SweepState.ACTIVE, SweepState.WAITING)


def merge(context: Context) -> None:
    """Never calls the schedd, so it needs no lock."""
    with context.store.read() as session:
        unfinished = sweeps.unfinished(session, context.name)
    for child in unfinished:
        if child.state in _GOING and child.options.after:
            try:
                _release(context, child)
            except (OSError, InputError) as error:
                with context.store.write() as session:
                    if (child := session.get_one(Sweep, child.id)).state in _GOING:
                        lead = "Its manifest cannot be written: " if isinstance(error, OSError) else ""
                        sweeps.halt(child, f"{lead}{error}")


def _release(context: Context, child: Sweep) -> None:
    options, description = child.options, child.description
    with context.store.read() as session:
        its_parents = parents.of(session, options.after)
        # A few more than top-up can use, so that a large sweep costs no more than a small one.
        wanted = 2 * context.settings.cap - items.count_ready(
            session, child.id, context.clock(), 2 * context.settings.cap
        )
        ready = parents.releasable(session, child, its_parents, wanted)
    paths = {
        item.index: manifests.path_for(description, item.index, item.row, sweeps.changes_of(child, item))
        for item in ready
    }
    outputs: dict[str, str] = {}
    for path, index in {path: index for index, path in paths.items()}.items():
        if not manifests.is_newer(
            path, [child.created_at, *(parent.sweep.finished_at for parent in its_parents)]
        ):
            manifests.write(path, _entries(context.store, its_parents, options.fan_in, index))
        if manifests.uses_outputs(description):
            outputs[path] = manifests.outputs_macro(path, description)

    with context.store.write() as session:
        for index, path in paths.items():
            item = session.get_one(Item, (child.id, index))
            item.waits = False
            if path in outputs:
                item.row = replace(item.row, macros=item.row.macros | {manifests.OUTPUTS: outputs[path]})
        if (child := session.get_one(Sweep, child.id)).state in _GOING:
            _say_why(session, child, parents.of(session, options.after))


def _entries(
    store: Store, its_parents: Sequence[Parent], fan_in: int | None, index: int
) -> Iterator[dict[str, Any]]:
    for parent, span in parents.shares(its_parents, fan_in, index):
        sweep, description = parent.sweep, parent.sweep.description
        for first in span[::_PAGE]:
            with store.read() as session:
                within = col(Item.index).between(first, min(first + _PAGE, span.stop) - 1)
                page = session.exec(
                    select(Item).where(Item.sweep_id == sweep.id, within).order_by(col(Item.index))
                ).all()
            for item in page:
                if item.state is ItemState.DONE:
                    expansion = {
                        "first_cluster": sweep.first_cluster,
                        "changes": sweeps.changes_of(sweep, item),
                    }
                    yield manifests.entry(sweep.name, description, item.index, item.row, **expansion)


def _say_why(session: Session, child: Sweep, its_parents: Sequence[Parent]) -> None:
    counts = items.counts(session, child.id)
    is_queued = any(counts[state] for state in (ItemState.IDLE, ItemState.RUNNING, ItemState.HELD))
    can_go = (
        session.exec(select(Item.index).where(items.pending(child.id, waits=False)).limit(1)).first()
        is not None
    )
    child.state, child.cause, child.reason = SweepState.ACTIVE, None, None
    if is_queued or can_go or not counts[ItemState.PENDING]:
        return
    child.state = SweepState.WAITING
    lost = [] if child.options.allow_partial else [parent for parent in its_parents if parent.lost]
    behind = [parent.sweep.name for parent in its_parents if not parent.sweep.state.is_final]
    if lost:
        name = lost[0].sweep.name
        child.cause = Cause.PARENT
        child.reason = (
            f"{units.counted(lost[0].lost, 'item')} of {name} ended without being done. See "
            f"`htco failures {name}`, and repair with `htco retry {name}`. "
            f"To go on without them, run `htco set {child.name} --allow-partial`."
        )
    elif behind:
        child.reason = f"Waiting for {', '.join(behind)}."
