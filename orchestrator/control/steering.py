"""Change a sweep's course. These only write SQL: the service does what needs the schedd."""

import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from orchestrator.condor.language.vocabulary import main_spelling
from orchestrator.core import choice as choices
from orchestrator.core import course
from orchestrator.core.choice import UNFINISHED, Choice
from orchestrator.core.states import ItemState, SweepState
from orchestrator.errors import InputError
from orchestrator.host.messaging import check_urls
from orchestrator.options import FIXED
from orchestrator.store import chosen, items, jobs, loading, moves, parents, revisions, sweeps, updates
from orchestrator.store.database import Session, Store
from orchestrator.store.tables import Sweep

_ITEMS_CHECKED = 5000  # in the transaction; top-up runs any later ones singly if they do not fit


def pause(session: Session, sweep: Sweep) -> None:
    if sweep.state not in course.STOPPABLE:
        raise InputError(f"{sweep.name} is {sweep.state}, so there is nothing to pause.")
    sweep.paused = True
    moves.sweep(session, sweep, course.paused_by_a_person(sweep.name), time.time())


def resume(session: Session, sweep: Sweep) -> int:
    """Returns how many failed items get another try."""
    if sweep.state.is_final or sweep.state is SweepState.CANCELLING:
        raise InputError(f"{sweep.name} is {sweep.state}. `htco retry {sweep.name}` runs items again.")
    rerun = chosen.rerun_after_halt(session, sweep) if sweep.state is SweepState.HALTED else 0
    sweep.paused = False
    moves.sweep(session, sweep, course.ACTIVE, time.time())
    if rerun:
        _note_reruns(session, sweep)
    return rerun


def cancel(session: Session, sweep: Sweep) -> int:
    """Returns how many items were unfinished."""
    counts = items.counts(session, sweep.id)
    if not sweep.state.is_final:
        moves.sweep(session, sweep, course.CANCELLING, time.time())
        sweeps.cancel_pending(session, sweep)
    return sum(counts[state] for state in UNFINISHED)


def cancel_the_rest(store: Store, sweep_id: int) -> None:
    """Of a large sweep. If this is interrupted, `recover` goes on with it."""
    while True:
        with store.write() as session:
            sweep = sweeps.if_unfinished(session, sweep_id)
            if not (sweep and sweep.state is SweepState.CANCELLING and sweeps.cancel_pending(session, sweep)):
                return
        store.give_way()


def in_slices(store: Store, name: str, choice: Choice) -> Iterator[Choice]:
    """Give each a transaction of its own, so that a large sweep does not hold up the poll."""
    with store.read() as session:
        sweep = sweeps.get(session, name)
        chosen.check_indexes(session, sweep, choice.indexes)
        total = items.total(session, sweep.id)
    for number, part in enumerate(choices.in_slices(choice, total, items.AT_ONCE)):
        if number:
            store.give_way()
        yield part


def cancel_chosen(session: Session, sweep: Sweep, choice: Choice) -> int:
    """The rest of the sweep goes on. Here and in `retry`, SQL must be able to judge the choice."""
    count = chosen.cancel(session, sweep, choice)
    if count and not sweep.state.is_final:
        sweeps.conclude(session, sweep, time.time())
    return count


def retry(session: Session, sweep: Sweep, choice: Choice, changes: Mapping[str, str]) -> int:
    refuse_if_cancelling(sweep)
    moved = chosen.rerun(session, sweep, choice, _checked(session, sweep, changes))
    if moved:
        sweeps.take_up(session, sweep, time.time())
        _note_reruns(session, sweep)
    return moved


def refuse_if_cancelling(sweep: Sweep) -> None:
    if sweep.state is SweepState.CANCELLING:
        raise InputError(f"{sweep.name} is still being cancelled. `htco wait {sweep.name}` waits for that.")


def _note_reruns(session: Session, sweep: Sweep) -> None:
    sweeps.note_edit(sweep, time.time())
    updates.pass_on(session, sweep, time.time())


def set_options(
    session: Session, sweep: Sweep, options: Mapping[str, Any], changes: Mapping[str, str]
) -> None:
    old = sweep.options
    new = old.updated(options)
    if fixed := [name for name in FIXED if getattr(old, name) != getattr(new, name)]:
        raise InputError(
            f"{fixed[0]} cannot change once a sweep is submitted. Start it afresh with --again, or under "
            "another name with --name."
        )
    if sweep.state is SweepState.WAITING and new.allow_partial != old.allow_partial:
        moves.sweep(session, sweep, course.ACTIVE, time.time())
    sweep.options = new
    if new.notify != old.notify:
        check_urls(new.notify)
    if new.expect != old.expect:
        _check_patterns(session, sweep)
    changes = _checked(session, sweep, changes)
    _forget_earlier(session, sweep, changes, range(items.AT_ONCE))
    sweep.changes = sweep.changes | changes
    if new.bundle != 1 and (old.bundle == 1 or changes):
        _check_bundles(session, sweep)
    if new.priority != old.priority:
        for job in jobs.open_jobs(session, sweep.schedd, sweep=sweep.id):
            job.needs_edit = True


def set_the_rest(store: Store, name: str, changes: Mapping[str, str]) -> None:
    """Call after `set_options`, which reaches only a large sweep's first items."""
    with store.read() as session:
        total = items.total(session, sweeps.get(session, name).id)
    for first in range(items.AT_ONCE, total, items.AT_ONCE):
        store.give_way()
        with store.write() as session:
            _forget_earlier(session, sweeps.get(session, name), changes, range(first, first + items.AT_ONCE))


def forget_changes(session: Session, sweep: Sweep, names: Collection[str]) -> None:
    """What recovery, `retry` or `set` gave these commands earlier would outrank the file's newer values."""
    _forget_earlier(session, sweep, names, range(items.total(session, sweep.id)))
    commands = set(map(main_spelling, names))
    sweep.changes = {
        name: text for name, text in sweep.changes.items() if main_spelling(name) not in commands
    }


def _forget_earlier(session: Session, sweep: Sweep, names: Collection[str], span: range) -> None:
    if commands := set(map(main_spelling, names)):
        chosen.drop_own_changes(session, sweep, lambda name: main_spelling(name) in commands, span)
        sweep.needs = {name: need for name, need in sweep.needs.items() if f"request_{name}" not in commands}


def _check_patterns(session: Session, sweep: Sweep) -> None:
    from orchestrator.control.expecting import check_patterns  # the bindings are slow to import

    total = items.total(session, sweep.id)
    check_patterns(revisions.next_recipe(sweep), total - 1, sweeps.item(session, sweep, total - 1).row)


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
        from orchestrator.inputs import rehearsal

        row = sweeps.item(session, sweep, 0).row
        rehearsal.with_changes(sweep.description, row, sweep.changes | changes)
        check_changes(sweep.description, row, sweep.changes | changes)
    return changes
