"""Join what feeds tell of jobs to what the queue shows, so that each job counts once.

The queue says which jobs there are and whose they are. A feed only adds figures to its owner's. Where the
service does not see a member's jobs at all, their feed stands in for the queue while it is not silent.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from orchestrator.core.group import feed
from orchestrator.core.lifecycle.states import Cause, JobState, SweepState
from orchestrator.core.polling.evidence import Role
from orchestrator.core.status.standstill import Why
from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.core.usage.samples import Source

_VERDICTS = {str(verdict): verdict for verdict in Verdict if verdict not in (Verdict.HELD, Verdict.WAITING)}
_SOURCES = frozenset(map(str, Source))


class JobRow(NamedTuple):
    """A queued job, with only the columns that a scrape reads."""

    id: int
    schedd: str
    sweep_id: int | None
    user: str
    cluster: int
    proc: int
    state: JobState
    cause: Cause | None
    host: str | None
    batch_name: str | None
    started_at: float | None
    changed_at: float
    request_cpus: int | None
    request_gpus: int | None
    request_memory_mib: int | None
    stamped_sweep: str | None
    stamped_item: int | None
    role: Role | None = None

    @property
    def job_id(self) -> str:
        return f"{self.cluster}.{self.proc}"


class IdleJobs(NamedTuple):
    schedd: str
    sweep_id: int | None
    stamped_sweep: str | None
    user: str
    jobs: int
    oldest_since: float


@dataclass(kw_only=True, slots=True)
class CurrentUsage:
    """This class is not frozen, which would double the cost of making one for each running job."""

    verdict: Verdict
    source: str | None
    sampled_at: float | None
    trusted_until: float | None
    usual_seconds: float | None  # the median run time of its finished siblings
    straggler: bool
    figures: dict[str, float]


class Member(NamedTuple):
    user: str
    head: feed.Head
    heard_at: float
    is_silent: bool

    def why(self, sweep: feed.Sweep) -> Why | None:
        return Why.NOT_POLLED if self.is_silent and sweep.state is SweepState.ACTIVE else sweep.why


@dataclass
class Overlay:
    usage: dict[int, CurrentUsage] = field(default_factory=dict)  # by JobRow.id; they replace our figures
    pace: dict[int, feed.Job] = field(default_factory=dict)  # by JobRow.id; used only to flag slow jobs
    jobs: list[JobRow] = field(default_factory=list)  # jobs that only a feed knows; their ids are negative
    idle: list[IdleJobs] = field(default_factory=list)

    def over(self, usage: dict[int, CurrentUsage]) -> dict[int, CurrentUsage]:
        paced = {
            key: replace(usage[key], straggler=job.get("slow", False), usual_seconds=job.get("usual_seconds"))
            for key, job in self.pace.items()
            if key in usage
        }
        return usage | paced | self.usage


def join(
    members: Iterable[tuple[Member, Sequence[feed.Job]]],
    jobs: list[JobRow],
    sees: Callable[[str, feed.Sweep], bool],
    now: float,
) -> Overlay:
    """`sees` says whether the service's own polls show the jobs of a user's sweep."""
    overlay = Overlay()

    @cache
    def by_id() -> dict[tuple[str, int, int], JobRow]:
        return {(job.schedd, job.cluster, job.proc): job for job in jobs}

    for member, its_jobs in members:
        sweeps = member.head.sweeps
        stands_in = [not member.is_silent and not sees(member.user, sweep) for sweep in sweeps]
        for sweep, is_unseen in zip(sweeps, stands_in, strict=True):
            if is_unseen and sweep.idle and sweep.idle_since:
                overlay.idle.append(
                    IdleJobs(sweep.schedd, None, sweep.name, member.user, sweep.idle, sweep.idle_since)
                )
        for job in its_jobs:
            sweep = sweeps[job["sweep"]]
            row = by_id().get(key := (sweep.schedd, job["cluster"], job["proc"]))
            if row is None and stands_in[job["sweep"]]:
                row = by_id()[key] = _row(-1 - len(overlay.jobs), member.user, sweep, job)
                overlay.jobs.append(row)
            if row is None or row.user != member.user or row.sweep_id or row.state is not JobState.RUNNING:
                continue
            is_of_this_run = job.get("sampled_at", 0) >= (row.started_at or 1)
            if row.id < 0 or (is_of_this_run and now <= job.get("trusted_until", 0)):
                overlay.usage[row.id] = _current(member, job)
            elif not member.is_silent:
                overlay.pace[row.id] = job
    return overlay


def _current(member: Member, job: feed.Job) -> CurrentUsage:
    # What is not known stays in as None, which readers take as absent: filtering would slow a scrape.
    figures: Any = dict(zip(member.head.figures, job.get("values", ()), strict=False))
    source = job.get("source")
    return CurrentUsage(
        verdict=_VERDICTS.get(job.get("verdict", ""), Verdict.NOT_ENOUGH_DATA),
        source=source if source in _SOURCES else None,
        sampled_at=job.get("sampled_at"),
        trusted_until=job.get("trusted_until"),
        usual_seconds=job.get("usual_seconds"),
        straggler=job.get("slow", False),
        figures=figures,
    )


def _row(key: int, user: str, sweep: feed.Sweep, job: feed.Job) -> JobRow:
    return JobRow(
        id=key,
        schedd=sweep.schedd,
        sweep_id=None,
        user=user,
        cluster=job["cluster"],
        proc=job["proc"],
        state=JobState.HELD if "hold" in job else JobState.RUNNING,
        cause=feed.known(Cause, job.get("hold")),
        host=job.get("host"),
        batch_name=None,
        started_at=job.get("started_at"),
        changed_at=job["since"],
        request_cpus=job.get("cpus"),
        request_gpus=job.get("gpus"),
        request_memory_mib=job.get("memory_mib"),
        stamped_sweep=sweep.name,
        stamped_item=job.get("item"),
    )
