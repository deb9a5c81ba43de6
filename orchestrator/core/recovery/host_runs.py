"""Tell a bad host from a broken sweep, from how the sweep's latest jobs fared."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from math import prod
from typing import NamedTuple

from orchestrator.core.lifecycle.states import ItemState

_MIN_STREAK = 3
_CHANCE = 0.005  # how unlikely a host's run of failures must be, at the rate seen elsewhere


class HostRun(NamedTuple):
    """How one job has fared on its host."""

    host: str | None
    started_at: float
    ended_at: float | None = None  # None while it runs
    failure: str | None = None  # equal for jobs that failed alike
    item: int | None = None
    siblings: Hashable = None  # equal for jobs that should fare alike


def bad_hosts(runs: Sequence[HostRun], avoided: Collection[str], now: float) -> dict[str, int]:
    """The hosts whose failures in a row are too many for chance, given how their siblings do elsewhere.

    Each comes with its number of failures. Siblings that fail everywhere say nothing about a host, and
    avoided hosts are no witnesses, so the whole pool cannot be excluded. `runs` is ordered by end.
    """
    witnesses = _Witnesses(runs, now)
    for host in avoided:
        witnesses.remove(host)
    bad = {}
    for host, streak in _streaks(runs):
        # One item that keeps failing counts once.
        failures = {at if run.item is None else (run.item,): run for at, run in enumerate(streak)}.values()
        if host in avoided or host in bad or len(failures) < _MIN_STREAK:
            continue
        # A black hole fails hundreds of jobs before the first good one ends, so outliving them counts too.
        outlived = 10 + 2 * max((run.ended_at or now) - run.started_at for run in streak)
        witnesses.remove(host)
        if prod(witnesses.failure_rate(run.siblings, outlived) for run in failures) < _CHANCE:
            bad[host] = len(failures)
        else:
            witnesses.restore(host)
    return bad


def _streaks(runs: Sequence[HostRun]) -> list[tuple[str, list[HostRun]]]:
    """Return each host's failures since its last success, and each batch's since its own last one there.

    A host that lacks what one batch needs may serve all others well.
    """
    of_hosts: dict[str, list[HostRun]] = defaultdict(list)
    of_batches: dict[tuple[str, Hashable], list[HostRun]] = defaultdict(list)
    for run in runs:
        if run.host and run.ended_at is not None:
            if run.failure:
                of_hosts[run.host].append(run)
                of_batches[run.host, run.siblings].append(run)
            else:
                of_hosts.pop(run.host, None)
                of_batches.pop((run.host, run.siblings), None)
    others = [(host, streak) for (host, _), streak in of_batches.items() if streak != of_hosts.get(host)]
    return sorted([*of_hosts.items(), *others], key=lambda pair: (pair[0], -len(pair[1])))


class _Witnesses:
    """The runs that a host is compared with. They are counted, since there may be thousands of hosts."""

    def __init__(self, runs: Sequence[HostRun], now: float) -> None:
        self._now = now
        self._ended: Counter[tuple[Hashable, bool]] = Counter()
        self._running_seconds: dict[Hashable, list[float]] = defaultdict(list)
        self._by_host: dict[str, list[HostRun]] = defaultdict(list)
        for run in runs:
            if run.host:
                self._by_host[run.host].append(run)
        for host in self._by_host:
            self.restore(host)

    def restore(self, host: str) -> None:
        for run in self._by_host[host]:
            if run.ended_at is None:
                insort(self._running_seconds[run.siblings], self._now - run.started_at)
            else:
                self._ended[run.siblings, bool(run.failure)] += 1

    def remove(self, host: str) -> None:
        for run in self._by_host[host]:
            if run.ended_at is None:
                seconds = self._running_seconds[run.siblings]
                del seconds[bisect_left(seconds, self._now - run.started_at)]
            else:
                self._ended[run.siblings, bool(run.failure)] -= 1

    def failure_rate(self, siblings: Hashable, outlived: float) -> float:
        seconds = self._running_seconds[siblings]
        well = self._ended[siblings, False] + len(seconds) - bisect_right(seconds, outlived)
        failed = self._ended[siblings, True]
        return (failed + 1) / (failed + well + 2) if well else 1


def first_jobs_failed_alike(failed: Sequence[HostRun], running: Sequence[HostRun], count: int) -> bool:
    """The sweep has had no success so far, and `failed` holds the last runs of its failed items."""
    first = sorted(failed, key=lambda run: run.started_at)[:count]
    if not count or len(first) < count or len({run.failure for run in first}) > 1:
        return False
    # Failures end first. A job that started with them and still runs shows that not all fail.
    if any(run.started_at <= first[-1].started_at for run in running):
        return False
    hosts = {run.host for run in failed}
    return len(hosts) > 1 or all(run.host in hosts for run in running)


class Halt(NamedTuple):
    reason: str
    lone_host: str | None = None  # all the failures were there, so it may be to blame and not the sweep


def halt_for(
    counts: Mapping[ItemState, int],
    max_failures: int | None,
    halt_after: int,
    failed_and_running: Callable[[], tuple[Sequence[HostRun], Sequence[HostRun]]],
    *,
    python_is_unfit: bool = False,
) -> Halt | None:
    """`failed_and_running` costs a query, so it is called only while no item is done."""
    failures = counts[ItemState.FAILED]
    if not failures or not (counts[ItemState.PENDING] or counts[ItemState.IDLE]):
        return None  # a halt would spare nothing
    if max_failures is not None and failures > max_failures:
        return Halt(f"{failures} items have failed, which is more than --max-failures {max_failures}.")
    if python_is_unfit and halt_after and not counts[ItemState.DONE]:
        return Halt("The nodes' Python cannot run the function.")
    if counts[ItemState.DONE] or not 0 < halt_after <= failures:
        return None
    failed, running = failed_and_running()
    if not first_jobs_failed_alike(failed, running, halt_after):
        return None
    host, *others = {run.host for run in failed}
    return Halt(f"Its first {halt_after} items all failed alike.", None if others else host)
