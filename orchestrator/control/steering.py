"""Change a sweep's course. These only write SQL: the service does what needs the schedd."""

import time
from collections import deque
from collections.abc import Collection, Mapping
from typing import Any

from orchestrator.condor.language.vocabulary import main_spelling
from orchestrator.core import course
from orchestrator.core.states import Cause, ItemState, SweepState
from orchestrator.errors import InputError
from orchestrator.options import FIXED
from orchestrator.store import items, jobs, loading, moves, parents, reruns, sweeps
from orchestrator.store.database import Session
from orchestrator.store.tables import Sweep

_ITEMS_CHECKED = 5000  # in the transaction; top-up runs any later ones singly if they do not fit
_NOT_DONE = (ItemState.FAILED, ItemState.CANCELLED, ItemState.UNKNOWN)


def pause(session: Session, sweep: Sweep) -> None:
    if sweep.state not in course.STOPPABLE:
        raise InputError(f"{sweep.name} is {sweep.state}, so there is nothing to pause.")
    sweep.paused = True
    moves.sweep(session, sweep, course.paused_by_a_person(sweep.name), time.time())


def resume(session: Session, sweep: Sweep) -> int:
    """Returns how many failed items get another try."""
    if sweep.state.is_final or sweep.state is SweepState.CANCELLING:
        raise InputError(f"{sweep.name} is {sweep.state}. `htco retry {sweep.name}` runs items again.")
    rerun = reruns.after_halt(session, sweep) if sweep.state is SweepState.HALTED else 0
    sweep.paused = False
    moves.sweep(session, sweep, course.ACTIVE, time.time())
    return rerun


def cancel(session: Session, sweep: Sweep) -> None:
    if not sweep.state.is_final:
        moves.sweep(session, sweep, course.CANCELLING, time.time())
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
    states = _NOT_DONE if indexes or causes else (ItemState.FAILED,)
    moved = reruns.chosen(session, sweep, states, indexes, causes, _checked(session, sweep, changes))
    if moved:
        onward = course.with_new_work(sweep.course, sweep.name, is_paused=sweep.paused)
        moves.sweep(session, sweep, onward, time.time())
    return moved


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
        moves.sweep(session, sweep, course.ACTIVE, time.time())
    sweep.options = new
    changes = _checked(session, sweep, changes)
    sweep.changes = sweep.changes | changes
    commands = set(map(main_spelling, changes))
    if commands:  # what recovery or `retry` gave an item earlier would outrank the newer value
        reruns.drop_own_changes(session, sweep, lambda name: main_spelling(name) in commands)
    if new.bundle != 1 and (old.bundle == 1 or changes):
        _check_bundles(session, sweep)
    sweep.needs = {name: need for name, need in sweep.needs.items() if f"request_{name}" not in commands}
    if new.priority != old.priority:
        for job in jobs.open_jobs(session, sweep.schedd, sweep=sweep.id):
            job.needs_edit = True


def hide(session: Session, sweep: Sweep) -> None:
    """The first half of forgetting: the name is free again, and `loading.erase` can take its time."""
    if sweep.state is SweepState.ACTIVE or jobs.open_jobs(session, sweep.schedd, sweep=sweep.id):
        raise InputError(f"{sweep.name} is still at work. Run `htco cancel {sweep.name}` first.")
    if needing := [
        child.name for child in parents.children(session, sweep.name) if child.state is not SweepState.DONE
    ]:
        raise InputError(f"{needing[0]} comes after {sweep.name} and is not done. Forget {needing[0]} first.")
    loading.hide(session, sweep, time.time())


def _check_bundles(session: Session, sweep: Sweep) -> None:
    from orchestrator.condor.submit import bundle_rules  # the bindings are slow to import

    some = items.first_in(session, sweep.id, ItemState.PENDING, _ITEMS_CHECKED)
    rows = ((item.index, item.row) for item in some)
    deque(bundle_rules.checked(sweep.description, rows, sweep.changes), maxlen=0)


def _checked(session: Session, sweep: Sweep, changes: Mapping[str, str]) -> dict[str, str]:
    # The case of an attribute's name is the user's; that of a command does not matter.
    changes = {
        name if name[:1] == "+" or "." in name else name.lower(): str(text) for name, text in changes.items()
    }
    if changes:
        from orchestrator.condor.submit.additions import check_changes  # the bindings are slow to import

        check_changes(sweep.description, sweeps.item(session, sweep, 0).row, sweep.changes | changes)
    return changes
