"""Pause, resume, cancel, retry and forget."""

import time
from collections.abc import Iterator, Mapping

from orchestrator.control.steer.settings import checked_changes
from orchestrator.core.lifecycle import sweep_state
from orchestrator.core.lifecycle.states import UNFINISHED, SweepState
from orchestrator.core.sweeps import selection as choices
from orchestrator.core.sweeps.selection import Choice
from orchestrator.errors import InputError
from orchestrator.store import moves
from orchestrator.store.database import Session, Store
from orchestrator.store.polling import jobs
from orchestrator.store.sweeps import edits, items, loading, parents, selection, sweeps, updates
from orchestrator.store.tables import Sweep


def pause(session: Session, sweep: Sweep) -> None:
    if sweep.state not in sweep_state.STOPPABLE:
        raise InputError(f"{sweep.name} is {sweep.state}, so there is nothing to pause.")
    moves.sweep(session, sweep, sweep_state.paused_by_a_person(sweep.name), time.time())


def resume(session: Session, sweep: Sweep) -> int:
    """Returns how many failed items get another try."""
    if sweep.state.is_final or sweep.state is SweepState.CANCELLING:
        raise InputError(f"{sweep.name} is {sweep.state}. `htco retry {sweep.name}` runs items again.")
    rerun = selection.rerun_after_halt(session, sweep) if sweep.state is SweepState.HALTED else 0
    moves.sweep(session, sweep, sweep_state.ACTIVE, time.time())
    if rerun:
        updates.after_reruns(session, sweep, time.time())
    return rerun


def cancel(session: Session, sweep: Sweep) -> int:
    """Returns how many items were unfinished."""
    counts = items.counts(session, sweep.id)
    edits.ask_for_refresh(sweep, None)
    if not sweep.state.is_final:
        moves.sweep(session, sweep, sweep_state.CANCELLING, time.time())
        sweeps.cancel_pending(session, sweep)
    return sum(counts[state] for state in UNFINISHED)


def cancel_the_rest(store: Store, sweep_id: int) -> None:
    """A large sweep takes several transactions. If this is interrupted, `recover` goes on with it."""
    while True:
        with store.write() as session:
            sweep = sweeps.if_unfinished(session, sweep_id)
            if not (sweep and sweep.state is SweepState.CANCELLING and sweeps.cancel_pending(session, sweep)):
                return
        store.give_way()


def in_slices(store: Store, name: str, choice: Choice) -> Iterator[Choice]:
    """Each slice is meant for a transaction of its own, so that a large sweep does not hold up the poll."""
    with store.read() as session:
        sweep = sweeps.get(session, name)
        selection.check_indexes(session, sweep, choice.indexes)
        total = items.total(session, sweep.id)
    for number, part in enumerate(choices.in_slices(choice, total, items.AT_ONCE)):
        if number:
            store.give_way()
        yield part


def cancel_chosen(session: Session, sweep: Sweep, choice: Choice) -> int:
    """The rest of the sweep goes on. Here and in `retry`, SQL must be able to judge the choice."""
    count = selection.cancel(session, sweep, choice)
    if count and not sweep.state.is_final:
        sweeps.conclude(session, sweep, time.time())
    return count


def retry(session: Session, sweep: Sweep, choice: Choice, changes: Mapping[str, str]) -> int:
    refuse_new_work(sweep)
    moved = selection.rerun(session, sweep, choice, checked_changes(session, sweep, changes))
    if moved:
        updates.after_reruns(session, sweep, time.time())
    return moved


def refuse_new_work(sweep: Sweep) -> None:
    if sweep.replaced_at:
        raise InputError(
            f"{sweep.name} is the record that --again has kept. It runs nothing, since it would overwrite "
            f"newer results. Use {sweep.name.rpartition('.')[0]}, or give the old commands another --name."
        )
    if sweep.state is SweepState.CANCELLING:
        raise InputError(f"{sweep.name} is still being cancelled. `htco wait {sweep.name}` waits for that.")


def refresh(session: Session, last: Sweep, now: float) -> list[Sweep]:
    """Ask the service to refresh a sweep and all that it comes after. Returns those, in their order."""
    stages = parents.upstream(session, last)
    for sweep in stages:
        refuse_new_work(sweep)
        parents.all_of(sweep, parents.linked(session, sweep))
        if sweep.explained_state.is_paused_by_a_person:
            raise InputError(f"{sweep.name} is paused. Run `htco resume {sweep.name}` first.")
        if sweep.state is SweepState.HALTED:
            resume(session, sweep)
        edits.ask_for_refresh(sweep, now)
    updates.catch_up(session, last, now)
    return stages


def hide(session: Session, sweep: Sweep) -> None:
    """Free the sweep's name as the first half of forgetting it, so `loading.erase` can take its time."""
    if sweep.state is SweepState.ACTIVE or jobs.open_jobs(session, sweep.schedd, sweep=sweep.id):
        raise InputError(f"{sweep.name} is still at work. Run `htco cancel {sweep.name}` first.")
    if needing := [
        child.name for child in parents.children(session, sweep) if child.state is not SweepState.DONE
    ]:
        raise InputError(f"{needing[0]} comes after {sweep.name} and is not done. Forget {needing[0]} first.")
    loading.hide(session, sweep, time.time())
