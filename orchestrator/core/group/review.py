"""What the group's jobs say together: which batches fail, and which hosts are slow."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, NamedTuple

from orchestrator.core.recovery.host_runs import HostRun

RECENT_SECONDS = 3600
LATEST_JOBS = 20  # a batch is judged by its latest jobs, to show how it does now
_MOST_BATCHES = 20  # the most batches that are shown for one user
_MIN_TIMED = 3
_MOST_LOOKS = 50
_LOOK_SECONDS = {False: 1800, True: 600}  # by whether no machine would take the job


class Siblings(NamedTuple):
    """Jobs that should fare alike."""

    user: str
    sweep: str
    name: str

    @classmethod
    def of(cls, user: str, sweep: str | None, batch_name: str | None, command: str | None) -> "Siblings":
        """Jobs are not grouped by cluster, since a loop over condor_submit makes one for each job."""
        name = "" if sweep else batch_name or (command or "").rpartition("/")[2]
        return cls(user, sweep or "", name[:100])


class Failures(NamedTuple):
    batch: Siblings
    failed: int
    done: int


class JobLook(NamedTuple):
    """What the pool has shown of an idle job, which stands for those like it."""

    job: int  # its row
    at: float
    why_never: str | None = None  # set if no machine would take it


def looks_due(waiting: Sequence[int], looks: Sequence[JobLook], now: float) -> list[int]:
    """Those that were never looked at come first. A look costs the schedd a query, so it holds for long."""
    until = {look.job: look.at + _LOOK_SECONDS[look.why_never is not None] for look in looks}
    return sorted((job for job in waiting if until.get(job, 0) <= now), key=lambda job: job in until)[
        :_MOST_LOOKS
    ]


@dataclass(frozen=True)
class Findings:
    failing: list[Failures] = field(default_factory=list)
    bad_hosts: dict[str, int] = field(default_factory=dict)
    troubled_hosts: dict[str, tuple[int, int, int]] = field(default_factory=dict)  # jobs, failures, evictions


def failing_batches(runs: Sequence[HostRun]) -> list[Failures]:
    """Batches with failures among their latest jobs, the worst first. `runs` are ordered by end."""
    outcomes: dict[Any, list[bool]] = defaultdict(list)
    for run in runs:
        if run.ended_at is not None:
            outcomes[run.siblings].append(bool(run.failure))
    latest = ((batch, failed[-LATEST_JOBS:]) for batch, failed in outcomes.items())
    found = [Failures(batch, sum(failed), failed.count(False)) for batch, failed in latest if any(failed)]
    shown: Counter[str] = Counter()
    kept = []
    for failures in sorted(found, key=lambda failures: -failures.failed):
        shown[failures.batch.user] += 1
        if shown[failures.batch.user] <= _MOST_BATCHES:
            kept.append(failures)
    return kept


def speeds(runs: Iterable[HostRun]) -> dict[str, float]:
    """How fast each host is, where 1 is the median host of the same batch. Only successes are compared."""
    seconds: dict[Hashable, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        if run.host and not run.failure and run.ended_at is not None and run.ended_at > run.started_at:
            seconds[run.siblings][run.host].append(run.ended_at - run.started_at)
    ratios: dict[str, list[float]] = defaultdict(list)
    for hosts in seconds.values():
        if len(hosts) > 1:
            usual = median(map(median, hosts.values()))
            for host, times in hosts.items():
                ratios[host] += [usual / time for time in times]
    return {host: median(found) for host, found in ratios.items() if len(found) >= _MIN_TIMED}
