"""What the group's jobs say together: which batches fail, and which hosts are bad or slow."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from orchestrator.core.recovery.host_runs import CHANCE, MIN_STREAK

RECENT_SECONDS = 3600
LATEST_JOBS = 20  # of a batch, so that it is judged by how it does now
_MOST_BATCHES = 20  # of one user
_MIN_TIMED = 3


class Siblings(NamedTuple):
    """Jobs that should fare alike."""

    user: str
    sweep: str
    name: str

    @classmethod
    def of(cls, user: str, sweep: str | None, batch_name: str | None, command: str | None) -> "Siblings":
        """Not by cluster, since a loop over condor_submit makes one for each job."""
        name = "" if sweep else batch_name or (command or "").rpartition("/")[2]
        return cls(user, sweep or "", name[:100])


class SiblingRun(NamedTuple):
    batch: Siblings
    host: str
    started_at: float
    ended_at: float | None  # None while it runs
    failed: bool


class Failures(NamedTuple):
    batch: Siblings
    failed: int
    done: int


@dataclass(frozen=True)
class Findings:
    failing: list[Failures] = field(default_factory=list)
    bad_hosts: dict[str, int] = field(default_factory=dict)
    troubled_hosts: dict[str, tuple[int, int, int]] = field(default_factory=dict)  # jobs, failures, evictions


def failing_batches(runs: Sequence[SiblingRun]) -> list[Failures]:
    """Batches with failures among their latest jobs, the worst first. `runs` are ordered by end."""
    outcomes: dict[Siblings, list[bool]] = defaultdict(list)
    for run in runs:
        if run.ended_at is not None:
            outcomes[run.batch].append(run.failed)
    latest = ((batch, failed[-LATEST_JOBS:]) for batch, failed in outcomes.items())
    found = [Failures(batch, sum(failed), failed.count(False)) for batch, failed in latest if any(failed)]
    shown: Counter[str] = Counter()
    kept = []
    for failures in sorted(found, key=lambda failures: -failures.failed):
        shown[failures.batch.user] += 1
        if shown[failures.batch.user] <= _MOST_BATCHES:
            kept.append(failures)
    return kept


def bad_hosts(runs: Sequence[SiblingRun], now: float) -> dict[str, int]:
    """Hosts whose failures in a row are too many for chance, given how the same batches do elsewhere.

    A batch that fails everywhere says nothing about a host. `runs` is in the order of their ends.
    """
    streaks: dict[str, list[SiblingRun]] = defaultdict(list)
    longest: dict[Siblings, float] = {}
    for run in runs:
        if run.failed and run.ended_at is not None:
            streaks[run.host].append(run)
            longest[run.batch] = max(longest.get(run.batch, 0), run.ended_at - run.started_at)
        elif run.ended_at is not None:
            streaks.pop(run.host, None)
    everywhere: Counter[tuple[Siblings, bool]] = Counter()
    on_host: Counter[tuple[Siblings, bool, str]] = Counter()
    for run in runs:
        # A black hole fails hundreds of jobs before the first good one ends, so outliving them counts too.
        if run.batch in longest and (run.ended_at or now - run.started_at > 10 + 2 * longest[run.batch]):
            everywhere[run.batch, run.failed] += 1
            on_host[run.batch, run.failed, run.host] += 1
    bad = {}
    for host, streak in streaks.items():
        chance = 1.0
        for run in streak:
            failed = everywhere[run.batch, True] - on_host[run.batch, True, host]
            well = everywhere[run.batch, False] - on_host[run.batch, False, host]
            chance *= (failed + 1) / (failed + well + 2) if well > failed else 1
        if host and len(streak) >= MIN_STREAK and chance < CHANCE:
            bad[host] = len(streak)
    return bad


def speeds(runs: Iterable[SiblingRun]) -> dict[str, float]:
    """How fast each host is, where 1 is the median host of the same batch. Only successes are compared."""
    seconds: dict[Siblings, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        if run.host and not run.failed and run.ended_at is not None and run.ended_at > run.started_at:
            seconds[run.batch][run.host].append(run.ended_at - run.started_at)
    ratios: dict[str, list[float]] = defaultdict(list)
    for hosts in seconds.values():
        if len(hosts) > 1:
            usual = median(map(median, hosts.values()))
            for host, times in hosts.items():
                ratios[host] += [usual / time for time in times]
    return {host: median(found) for host, found in ratios.items() if len(found) >= _MIN_TIMED}
