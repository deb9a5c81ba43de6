"""Keep an eye on records: while their jobs run, when a sweep is to be refreshed, and for the metrics."""

import logging
import time
from collections.abc import Callable, Iterator

from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.records import sealing
from orchestrator.core.records.patterns import Ignored
from orchestrator.core.sweeps.selection import Choice, as_ranges
from orchestrator.errors import UnavailableError
from orchestrator.files.records import census, looks, refreshing
from orchestrator.files.records.census import Census
from orchestrator.files.records.disk import Disk
from orchestrator.files.records.judging import Judge
from orchestrator.store.group.snapshot import FINISHED_SWEEP_SECONDS
from orchestrator.store.polling import jobs
from orchestrator.store.records import records
from orchestrator.store.sweeps import edits, items, parents, selection, sweeps, updates
from orchestrator.store.tables import Sweep
from orchestrator.system.patience import patiently
from workers.runtime import isolation
from workers.runtime.context import Context
from workers.tasks.outputs.closing import circumstances

log = logging.getLogger(__name__)

_SLICE_SECONDS = 0.5  # one sweep gets this long before the next sweep or task has its turn
_LOOK_SECONDS = 60
_REST_FACTOR = 20  # a look that takes long is followed by a rest that is this many times as long


def watch(context: Context) -> None:
    """Look at what running jobs share. That tells a file which was only saved from one that was edited."""
    for sweep in context.unfinished():
        with isolation.alone(context, sweep):
            _watch(context, sweep)


def _watch(context: Context, sweep: Sweep) -> None:
    now = context.clock()
    with context.store.read() as session:
        in_use = records.in_use(session, sweep)
    if not in_use or not isolation.can_reach_folder(context, sweep):
        return
    disk, ignored = Disk(), Ignored(sweep.options.ignore, sweep.description.folder)
    seen = patiently(
        lambda: {
            one.id: sealing.watched(
                one.dependencies, looks.again(one.dependencies, disk, ignored), one.altered
            )
            for one in in_use
        }
    )
    touched = {
        file.path for one in in_use for file in set(seen[one.id][0].files) - set(one.dependencies.files)
    }
    changed_at = patiently(lambda: {path: disk.changed_at(path) for path in touched})
    unasked = next((one for one in in_use if one.checkout is None), None)
    checkout = looks.checkout(sweep.description.folder, unasked.dependencies) if unasked else None
    with context.store.write() as session:
        keeper = records.Keeper(session, sweep.id, now)
        for record in (one for one in records.in_use(session, sweep) if one.id in seen):
            renewed, altered = seen[record.id]
            held_at = record.held_at
            records.note_look(record, altered, checkout, now)
            if renewed != record.dependencies:
                paths = (file.path for file in set(renewed.files) - set(record.dependencies.files))
                saved_at = max(changed_at.get(path) or now for path in paths)
                safe = [
                    job.id
                    for job in jobs.open_jobs(session, context.name, sweep=sweep.id)
                    if (job.starts or job.spooled)
                    and sealing.is_clear_of(saved_at, circumstances(job), held_at, now)
                ]
                records.hand_over(session, safe, record, keeper.record(record.revision, renewed))
                records.stop_vouching(record)  # for the others, some of which started around the write
        records.delete_spent(session, sweep)


def judge(context: Context) -> list[str]:
    """Refresh the sweeps whose turn it is, and count the stale items of those that the metrics show."""
    now = context.clock()
    with context.store.read() as session:
        asked = sweeps.to_refresh(session, context.name)
        turns = {sweep.id: parents.may_refresh(session, sweep) for sweep in asked}
        recent = sweeps.recent(session, context.name, now - FINISHED_SWEEP_SECONDS)
        due = [one for one in recent if _is_due(one, now) and items.counts(session, one.id)[ItemState.DONE]]
    under_way = context.memory.under_way
    wanted: dict[tuple[str, int], tuple[Sweep, Callable[[Context, Sweep], Iterator[object]]]] = {
        ("refresh", sweep.id): (sweep, _refresh if turns[sweep.id] else _give_up)
        for sweep in asked
        if turns[sweep.id] is not None or ("refresh", sweep.id) in under_way
    }
    has_refreshed = bool(wanted)
    wanted |= {("count", sweep.id): (sweep, _count) for sweep in due if sweep.refresh_asked_at is None}
    for key in under_way.keys() - wanted.keys():
        del under_way[key]
    for key, (sweep, begin) in wanted.items():
        steps = under_way.pop(key, None) or begin(context, sweep)
        with isolation.alone(context, sweep):
            if not _advance(steps):
                under_way[key] = steps
    return ["judge", "merge", "top_up"] if has_refreshed else ["judge"] * bool(under_way)


def _advance(steps: Iterator[object]) -> bool:
    """Return whether they have come to their end."""
    deadline = time.monotonic() + _SLICE_SECONDS
    return all(time.monotonic() < deadline for _ in steps)


def _is_due(sweep: Sweep, now: float) -> bool:
    tally = sweep.tally
    if tally is None or (
        sweep.state.is_final and tally.checked_at < max(sweep.finished_at or 0, sweep.edited_at or 0)
    ):
        return True
    return now - tally.checked_at >= max(_LOOK_SECONDS, _REST_FACTOR * tally.seconds)


def _count(context: Context, sweep: Sweep) -> Iterator[object]:
    counted = Census(Judge(context.store, sweep), context.clock())
    while not counted.advance(0):
        yield None
    census.remember(context.store, sweep, counted.tally)


def _give_up(context: Context, known: Sweep) -> Iterator[object]:
    with context.store.write() as session:
        edits.ask_for_refresh(sweeps.by_id(session, known.id), None)
    yield None


def _refresh(context: Context, known: Sweep) -> Iterator[object]:
    """An error ends the refresh too, and the command then finds the sweep stale."""
    try:
        if isolation.can_reach_folder(context, known):
            yield from refreshing.reinstate(context.store, known, context.clock)
            for found in refreshing.outdated(context.store, known):
                if found:
                    _rerun(context, known, list(found))
                yield None
    except UnavailableError:
        raise  # it is tried again
    except Exception:
        log.exception("sweep=%s It cannot be refreshed.", known.name)
    yield from _give_up(context, known)


def _rerun(context: Context, known: Sweep, indexes: list[int]) -> None:
    choice = Choice(indexes=as_ranges(indexes), states=[state for state in ItemState if state.is_final])
    with context.store.write() as session:
        sweep = sweeps.by_id(session, known.id)
        if sweep.refresh_asked_at is not None and selection.rerun(session, sweep, choice, {}):
            updates.after_reruns(session, sweep, context.clock(), indexes)
