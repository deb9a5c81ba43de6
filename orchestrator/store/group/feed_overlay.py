"""Join what feeds tell of jobs to what the queue shows, so that each job counts once.

The queue says which jobs there are and whose they are. A feed only adds figures to its owner's. Where the
service does not see a member's jobs at all, their feed stands in for the queue while it is not silent.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from sqlmodel import Session

from orchestrator.core.group import feed
from orchestrator.core.group.feed_overlay import CurrentUsage, IdleJobs, JobRow
from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.core.usage.samples import Source
from orchestrator.store.group import feeds
from orchestrator.store.group.feeds import Member
from orchestrator.store.tables import Job

_VERDICTS = {str(verdict): verdict for verdict in Verdict if verdict not in (Verdict.HELD, Verdict.WAITING)}
_SOURCES = frozenset(map(str, Source))


@dataclass
class Overlay:
    usage: dict[int, CurrentUsage] = field(default_factory=dict)  # by JobRow.id, in place of our own
    pace: dict[int, feed.Job] = field(default_factory=dict)  # likewise, but only for being slow
    jobs: list[JobRow] = field(default_factory=list)  # that only a feed knows; their ids are negative
    idle: list[IdleJobs] = field(default_factory=list)

    def over(self, usage: dict[int, CurrentUsage]) -> dict[int, CurrentUsage]:
        paced = {
            key: replace(usage[key], straggler=job.get("slow", False), usual_seconds=job.get("usual_seconds"))
            for key, job in self.pace.items()
            if key in usage
        }
        return usage | paced | self.usage


def join(
    session: Session,
    members: Iterable[Member],
    jobs: list[JobRow],
    sees: Callable[[str, feed.Sweep], bool],
    now: float,
) -> Overlay:
    """`sees` says whether the service's own polls show the jobs of a user's sweep."""
    told = Overlay()

    @cache
    def by_id() -> dict[tuple[str, int, int], JobRow]:
        return {(job.schedd, job.cluster, job.proc): job for job in jobs}

    for member in members:
        sweeps = member.head.sweeps
        stands_in = [not member.is_silent and not sees(member.user, sweep) for sweep in sweeps]
        for sweep, is_unseen in zip(sweeps, stands_in, strict=True):
            if is_unseen and sweep.idle and sweep.idle_since:
                told.idle.append(
                    IdleJobs(sweep.schedd, None, sweep.name, member.user, sweep.idle, sweep.idle_since)
                )
        for job in feeds.jobs_of(session, member):
            sweep = sweeps[job["sweep"]]
            row = by_id().get(key := (sweep.schedd, job["cluster"], job["proc"]))
            if row is None and stands_in[job["sweep"]]:
                row = by_id()[key] = _row(-1 - len(told.jobs), member.user, sweep, job)
                told.jobs.append(row)
            if row is None or row.user != member.user or row.sweep_id or row.state is not JobState.RUNNING:
                continue
            is_of_this_run = job.get("sampled_at", 0) >= (row.started_at or 1)
            if row.id < 0 or (is_of_this_run and now <= job.get("trusted_until", 0)):
                told.usage[row.id] = _current(member, job)
            elif not member.is_silent:
                told.pace[row.id] = job
    return told


def of_job(session: Session, job: Job, now: float) -> CurrentUsage | None:
    if job.sweep_id is not None or job.state is not JobState.RUNNING:
        return None
    row = JobRow._make(getattr(job, name) for name in JobRow._fields)
    return join(session, feeds.members(session, job.user), [row], lambda *_: True, now).usage.get(job.id)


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
