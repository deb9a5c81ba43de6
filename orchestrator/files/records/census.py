"""Count a sweep's stale items, for its status."""

import time
from collections import Counter
from collections.abc import Callable, Sequence

from orchestrator.core.lifecycle.states import ItemState, SweepState
from orchestrator.core.records.staleness import Reason, Standing
from orchestrator.files.records.judging import Judge
from orchestrator.store.database import Store
from orchestrator.store.status import queries
from orchestrator.store.sweeps import conditions, items, parents, sweeps
from orchestrator.store.tables import Sweep
from orchestrator.views import Status

GLANCE_SECONDS = 0.05  # for `htco status` and the page
_ALWAYS_GLANCED_AT = 10
_FEW_ITEMS = 200  # a look at so few is finished once it is begun


class Census:
    """A look at all of a sweep's records, which can be made in several goes."""

    def __init__(self, judge: Judge, now: float) -> None:
        self._judge = judge
        self._rulings = judge.rulings()
        self._counts = Counter[Reason]()
        self._began_at = now
        self._seconds = 0.0

    def advance(self, seconds: float | None = None) -> bool:
        """Return whether it is complete."""
        began = time.monotonic()
        is_complete = True
        for indexes, reason in self._rulings:
            if indexes:
                # Where each item has a reason of its own, a few show that as well as all would.
                is_rare = len(self._counts) > 1000 and reason not in self._counts
                self._counts[Reason("further files", reason.is_certain) if is_rare else reason] += len(
                    indexes
                )
            elif seconds is not None and time.monotonic() - began > seconds:
                is_complete = False
                break
        self._seconds += time.monotonic() - began
        return is_complete

    @property
    def tally(self) -> Standing:
        return Standing.of(self._counts, list(self._judge.not_followed), self._began_at, self._seconds)


def whole(judge: Judge, now: float) -> Standing:
    census = Census(judge, now)
    census.advance()
    return census.tally


def steadily(store: Store, sweep: Sweep, look: Callable[[Sweep], Status]) -> Status:
    """A look takes many reads, and misses a stale result that a refresh takes up or replaces between two.

    So it may say that all is current only if no stage's results have changed while it lasted.
    """
    if sweep.state is not SweepState.DONE:
        return look(sweep)
    sweep, before = _with_progress(store, sweep)
    while (found := look(sweep)).ok:
        sweep, after = _with_progress(store, sweep)
        if after == before:
            break
        before = after
    return found


def _with_progress(store: Store, known: Sweep) -> tuple[Sweep, list[tuple[int, int, int]]]:
    with store.read() as session:
        sweep = sweeps.if_present(session, known.id) or known
        stages = parents.upstream(session, sweep)
        return sweep, [(one.id, one.edition, items.counts(session, one.id)[ItemState.DONE]) for one in stages]


def status(store: Store, sweep: Sweep, now: float, seconds: float | None = None) -> Status:
    """With its records checked. If that takes longer than `seconds`, the last whole look stands in."""
    if seconds is not None and seconds <= 0:
        return _status(store, sweep, now, seconds)
    return steadily(store, sweep, lambda current: _status(store, current, now, seconds))


def _status(store: Store, sweep: Sweep, now: float, seconds: float | None) -> Status:
    with store.read() as session:
        found = queries.status(session, sweep, now)
    if not queries.done_in(found) or (seconds is not None and seconds <= 0):
        return found
    census = Census(Judge(store, sweep), now)
    if census.advance(seconds if found.total > _FEW_ITEMS else None):
        return queries.with_tally(found, census.tally)
    return (
        found
        if found.stale >= census.tally.stale
        else queries.with_tally(found, census.tally, is_complete=False)
    )


def at_a_glance(store: Store, some: Sequence[Sweep], now: float) -> list[Status]:
    """The newest few get a glance however slow the machine is. The others share the time that is left."""
    deadline = time.monotonic() + _ALWAYS_GLANCED_AT * GLANCE_SECONDS
    by_age = sorted(some, key=lambda sweep: -(sweep.finished_at or now))
    found = {
        sweep.id: status(
            store,
            sweep,
            now,
            GLANCE_SECONDS
            if place < _ALWAYS_GLANCED_AT
            else min(GLANCE_SECONDS, deadline - time.monotonic()),
        )
        for place, sweep in enumerate(by_age)
    }
    return [found[sweep.id] for sweep in some]


def remember(store: Store, sweep: Sweep, tally: Standing) -> None:
    """The metrics and the feed show the last look, since they may not touch a sweep's files."""
    with store.write() as session:
        current = sweeps.find(session, sweep.name)
        if current and (current.id, current.edition) == (sweep.id, sweep.edition):
            conditions.note_tally(current, tally)
