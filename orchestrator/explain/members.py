"""A watched user's sweep, DAG or batch, named as USER/NAME, as far as feeds and ads tell of it."""

import shlex
from collections import Counter, defaultdict
from typing import NamedTuple

from orchestrator.core.lifecycle.states import Cause, ItemState, JobState
from orchestrator.errors import InputError
from orchestrator.explain import report as reports
from orchestrator.explain.subject import records
from orchestrator.host.settings import Settings
from orchestrator.results import Report
from orchestrator.store.database import Session, Store
from orchestrator.store.group import batches, feeds, selection
from orchestrator.store.group.selection import Mishap, TheirJobs
from orchestrator.store.group.snapshot import take_snapshot
from orchestrator.store.polling.jobs import by_ids
from orchestrator.views import Failure, MemberSweep

_REPORTED_JOBS = 5000
_CANDIDATES = 500
_REASONS = 3
_STATES = {JobState.UNKNOWN: ItemState.UNKNOWN, JobState.REMOVED: ItemState.CANCELLED}


class Theirs(NamedTuple):
    name: str
    jobs: TheirJobs
    view: MemberSweep | None  # None if only its jobs are known


def find(session: Session, settings: Settings, text: str, now: float) -> Theirs:
    """The name is that of a sweep, else of a batch, else of the program of jobs that have neither."""
    user, _, name = text.partition("/")
    if not (user and name and text.isprintable()):
        raise InputError(f"{text!r} names nothing. Write USER/NAME, such as ada/scan.")
    told = [
        one for member in feeds.members(session, user) for one in feeds.sweeps_of(member) if one.name == name
    ]
    if not told and (batch := selection.batch_named(session, user, name)):
        told = batches.shown(session, now, user, batch)
    if told:
        view = max(told, key=lambda one: one.created_at)
        return Theirs(f"{user}/{view.name}", TheirJobs.of(view), view)
    for jobs in (
        TheirJobs(user, (name,)),
        TheirJobs(user, batch=name),
        TheirJobs(user, program=selection.pattern(name)),
    ):
        if selection.latest(session, jobs, 1):
            return Theirs(text, jobs, None)
    remedy = (
        "`htco status` lists them." if settings.watches else "Only a service that watches knows others' work."
    )
    raise InputError(f"No sweep or batch of {user} named {name!r} is known. {remedy}")


def status(store: Store, settings: Settings, text: str, now: float) -> MemberSweep:
    with store.read() as session:
        found = find(session, settings, text, now)
    if found.view is None:
        name = shlex.quote(text)
        raise InputError(
            f"Only the jobs of {text} are known, since it has no feed or batch name. "
            f"`htco failures {name}` and `htco report {name}` tell of those."
        )
    return found.view


def failures(store: Store, settings: Settings, text: str, now: float) -> list[Failure]:
    """A feed counts items. Without one, jobs are counted, and so is each try of a DAG's node."""
    with store.read() as session:
        found = find(session, settings, text, now)
        alike: dict[tuple[ItemState, Cause], list[Mishap]] = defaultdict(list)
        for mishap in selection.mishaps(session, found.jobs):
            alike[_STATES.get(mishap.state, ItemState.FAILED), mishap.cause].append(mishap)
        counts = {kind: sum(one.jobs for one in its) for kind, its in alike.items()}
        if found.view and found.view.kind == "sweep":
            counts = {
                (ItemState.UNKNOWN if cause is Cause.NO_EVIDENCE else ItemState.FAILED, cause): count
                for cause, count in found.view.causes.items()
            } or (counts if found.view.counts[ItemState.FAILED] else {})  # release 0.2.0 tells no causes
        groups = [_failure(session, found, *kind, count, alike[kind]) for kind, count in counts.items()]
    return sorted(groups, key=lambda group: -group.count)


def _failure(
    session: Session, found: Theirs, state: ItemState, cause: Cause, count: int, mishaps: list[Mishap]
) -> Failure:
    reasons: Counter[str | None] = Counter()
    hosts: Counter[str] = Counter()
    for mishap in mishaps:
        reasons[mishap.reason] += mishap.jobs
        hosts.update({mishap.host: mishap.jobs} if mishap.host else {})
    examples = by_ids(session, [max(mishap.example for mishap in mishaps)]) if mishaps else []
    return Failure(
        cause=cause,
        state=state,
        count=count,
        reason=reasons.most_common(1)[0][0] if reasons else None,
        hosts=dict(hosts.most_common(20)),
        examples=[],
        stderr=None,
        command=next(
            (f"htco diagnose {job.job_id}@{shlex.quote(job.schedd)}" for job in examples),
            f"htco status {shlex.quote(found.name)}",
        ),
        shared=[
            f"{jobs:,} of its jobs: {reason}" for reason, jobs in reasons.most_common(_REASONS) if reason
        ],
    )


def report(store: Store, settings: Settings, text: str, now: float) -> Report:
    with store.read() as session:
        found = find(session, settings, text, now)
        jobs = selection.latest(session, found.jobs, _REPORTED_JOBS + 1, ended=True)
        used = records(session, settings, jobs[:_REPORTED_JOBS])
    is_whole = len(jobs) <= _REPORTED_JOBS and found.jobs.since > now - settings.watched_days * 86400
    summary = reports.summed_up(
        found.name, used, {}, is_complete=is_whole, no_probe="only ads are known here"
    )
    summary["should_bundle"] = False  # its jobs may be bundles already
    return summary


def job_of(store: Store, settings: Settings, text: str, now: float) -> str:
    """`text` is USER/NAME:INDEX for that item's latest job, or USER/NAME for the one that is worst off."""
    name, _, index = text.rpartition(":")
    is_item = bool(name) and index.isdecimal() and len(index) < 10
    with store.read() as session:
        chosen = find(session, settings, name if is_item else text, now).jobs._replace(
            item=int(index) if is_item else None
        )
        queued = selection.latest(session, chosen, _CANDIDATES, ended=False)
        ended = selection.latest(session, chosen, _CANDIDATES, ended=True)
        snapshot = take_snapshot(session, now=now, settings=settings, user=chosen.user)
    troubled = {job.id for job in snapshot.jobs if snapshot.troubles(job) and job.cause is not Cause.PERSON}
    failed = (
        []
        if is_item
        else [job for job in ended if job.cause and job.state in (JobState.FAILED, JobState.DONE)]
    )
    running = [job for job in queued if job.state is JobState.RUNNING]
    for job in (*(job for job in queued if job.id in troubled), *failed, *running, *queued, *ended):
        return f"{job.job_id}@{job.schedd}"
    raise InputError(f"No job of {text} is known. A bundle is known here only by its first item.")
