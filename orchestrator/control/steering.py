"""Change a sweep's course. These only write SQL: the service does what needs the schedd."""

from collections import deque
from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import ColumnElement, func, or_
from sqlmodel import Session, col, select

from orchestrator.condor.language.vocabulary import main_spelling
from orchestrator.core.states import Cause, ItemState, SweepState
from orchestrator.errors import InputError
from orchestrator.options import FIXED
from orchestrator.store import items, jobs, loading, parents, sweeps
from orchestrator.store.tables import Item, Job, Sweep

_ITEMS_CHECKED = 5000  # in the transaction; top-up runs any later ones singly if they do not fit


def pause(sweep: Sweep) -> None:
    if sweep.state not in (SweepState.ACTIVE, SweepState.WAITING, SweepState.PAUSED):
        raise InputError(f"{sweep.name} is {sweep.state}, so there is nothing to pause.")
    sweep.state, sweep.cause = SweepState.PAUSED, None
    sweep.reason = f"Its queued jobs go on, and no more are submitted until `htco resume {sweep.name}`."


def resume(session: Session, sweep: Sweep) -> int:
    """Returns how many failed items get another try."""
    if sweep.state.is_final or sweep.state is SweepState.CANCELLING:
        raise InputError(f"{sweep.name} is {sweep.state}. `htco retry {sweep.name}` runs items again.")
    rerun = 0
    if sweep.state is SweepState.HALTED:
        # They go last: if they are beyond repair, they must not halt the rest again.
        last = session.exec(
            select(func.max(Item.rank)).where(Item.sweep_id == sweep.id, Item.state == ItemState.PENDING)
        )
        behind = (last.one() or 0) + 1
        rerun = items.move_all(
            session, sweep.id, ItemState.FAILED, ItemState.PENDING, rank=behind, **_fresh_start(sweep)
        )
    _activate(sweep)
    return rerun


def cancel(session: Session, sweep: Sweep) -> None:
    if not sweep.state.is_final:
        sweep.state, sweep.cause, sweep.reason = SweepState.CANCELLING, None, None
        sweeps.cancel_pending(session, sweep)


def retry(
    session: Session,
    sweep: Sweep,
    indexes: Collection[range],
    causes: Collection[Cause],
    changes: Mapping[str, str],
) -> int:
    """Without a choice, the failed items. An item that is done is never run again."""
    if sweep.state is SweepState.CANCELLING:
        raise InputError(f"{sweep.name} is still being cancelled. `htco wait {sweep.name}` waits for that.")
    changes = _checked(session, sweep, changes)
    chosen: list[ColumnElement[bool]] = [col(Item.cause).in_(causes)] if causes else []
    if indexes:
        chosen.append(_among(session, sweep, indexes))
    moved = 0
    for state in (
        (ItemState.FAILED, ItemState.CANCELLED, ItemState.UNKNOWN) if chosen else (ItemState.FAILED,)
    ):
        if changes:
            changed = select(Item).where(
                Item.sweep_id == sweep.id, Item.state == state, col(Item.changes).is_not(None)
            )
            for item in session.exec(changed.where(*chosen)).all():
                item.changes = (item.changes or {}) | changes
            unchanged = col(Item.changes).is_(None)
            moved += items.move_all(
                session,
                sweep.id,
                state,
                ItemState.PENDING,
                *chosen,
                unchanged,
                changes=changes,
                **_fresh_start(sweep),
            )
        moved += items.move_all(session, sweep.id, state, ItemState.PENDING, *chosen, **_fresh_start(sweep))
    if moved and sweep.state is not SweepState.PAUSED:
        _activate(sweep)
    return moved


def _among(session: Session, sweep: Sweep, indexes: Collection[range]) -> ColumnElement[bool]:
    singles, spans = [], []
    for span in filter(None, indexes):
        first, last = (sweeps.item(session, sweep, index).index for index in sorted((span[0], span[-1])))
        if first == last:
            singles.append(first)
        else:
            spans.append(
                col(Item.index).between(first, last) & ((col(Item.index) - first) % abs(span.step) == 0)
            )
    return or_(col(Item.index).in_(singles), *spans)


def set_options(
    session: Session, sweep: Sweep, options: Mapping[str, Any], changes: Mapping[str, str]
) -> None:
    old = sweep.options
    new = old.updated(options)
    if fixed := [name for name in FIXED if getattr(old, name) != getattr(new, name)]:
        raise InputError(
            f"{fixed[0]} cannot change once a sweep is submitted. Submit it anew, under another name or "
            f"after `htco cancel {sweep.name}` and `htco forget {sweep.name}`."
        )
    if sweep.state is SweepState.WAITING and new.allow_partial != old.allow_partial:
        _activate(sweep)
    sweep.options = new
    changes = _checked(session, sweep, changes)
    sweep.changes = sweep.changes | changes
    commands = set(map(main_spelling, changes))
    if commands:
        _drop_item_changes(session, sweep, commands)
    if new.bundle != 1 and (old.bundle == 1 or changes):
        _check_bundles(session, sweep)
    sweep.needs = {name: need for name, need in sweep.needs.items() if f"request_{name}" not in commands}
    if new.priority != old.priority:
        for job in jobs.open_jobs(session, sweep.schedd, col(Job.sweep_id) == sweep.id):
            job.needs_edit = True


def _drop_item_changes(session: Session, sweep: Sweep, commands: Collection[str]) -> None:
    """What recovery or `retry` gave an item earlier would outrank the newer value."""
    changed = select(Item).where(
        Item.sweep_id == sweep.id, Item.state != ItemState.DONE, col(Item.changes).is_not(None)
    )
    for item in session.exec(changed).all():
        own = (item.changes or {}).items()
        item.changes = {name: text for name, text in own if main_spelling(name) not in commands} or None


def hide(session: Session, sweep: Sweep) -> None:
    """The first half of forgetting: the name is free again, and `loading.erase` can take its time."""
    if (
        jobs.open_jobs(session, sweep.schedd, col(Job.sweep_id) == sweep.id)
        or sweep.state is SweepState.ACTIVE
    ):
        raise InputError(f"{sweep.name} is still at work. Run `htco cancel {sweep.name}` first.")
    if needing := [
        child.name for child in parents.children(session, sweep.name) if child.state is not SweepState.DONE
    ]:
        raise InputError(f"{needing[0]} comes after {sweep.name} and is not done. Forget {needing[0]} first.")
    loading.forget_counters(session, sweep.name)
    loading.hide(sweep)


def _fresh_start(sweep: Sweep) -> dict[str, Any]:
    """A merge waits for its parents again, and so gets a manifest that is up to date."""
    return {"spent": None, "not_before": None, "avoid": None, "waits": bool(sweep.options.after)}


def _activate(sweep: Sweep) -> None:
    sweep.state, sweep.cause, sweep.reason, sweep.finished_at = SweepState.ACTIVE, None, None, None
    sweep.moved_at = sweep.look = None


def _check_bundles(session: Session, sweep: Sweep) -> None:
    from orchestrator.condor.submit import bundle_rules  # the bindings are slow to import

    pending = select(Item).where(Item.sweep_id == sweep.id, Item.state == ItemState.PENDING)
    some = session.exec(pending.order_by(col(Item.waits), col(Item.rank)).limit(_ITEMS_CHECKED)).all()
    rows = ((item.index, item.row) for item in some)
    deque(bundle_rules.checked(sweep.description, rows, sweep.changes), maxlen=0)


def _checked(session: Session, sweep: Sweep, changes: Mapping[str, str]) -> dict[str, str]:
    # The case of an attribute's name is the user's; that of a command does not matter.
    changes = {
        name if name[:1] == "+" or "." in name else name.lower(): str(text) for name, text in changes.items()
    }
    if changes:
        from orchestrator.condor.submit.additions import check_changes  # the bindings are slow to import

        description, row = sweep.description, sweeps.item(session, sweep, 0).row
        check_changes(description, row, sweep.changes | changes)
    return changes
