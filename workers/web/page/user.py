"""One watched user: their sweeps, and their jobs, the troubled ones first."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from flask import url_for
from werkzeug.exceptions import BadRequest

from orchestrator.core.lifecycle.states import JobState
from orchestrator.errors import InputError
from orchestrator.explain.subject import find_subject
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from orchestrator.store.group import batches, review, watched
from orchestrator.store.group.selection import TheirJobs
from orchestrator.store.group.snapshot import take_snapshot
from orchestrator.views import WatchedUser
from workers.web.page import concerns, sweep

_JOBS = 100


def gather(
    store: Store, settings: Settings, name: str, asked: Mapping[str, str], now: float, *, is_own: bool
) -> dict[str, Any]:
    state = sweep.argument(asked, "state", JobState)
    chosen = asked.get("sweep") or None
    if chosen and not chosen.isprintable():
        raise BadRequest("That is no name of a sweep. Take `sweep` out of the address.")
    start = min(max(0, sweep.argument(asked, "from", int) or 0), 2**31)
    with store.read() as session:
        snapshot = take_snapshot(session, user=name, now=now, settings=settings)
        user = next((user for user in watched.users_of(session, snapshot, now) if user.user == name), None)
        everything = watched.member_sweeps(snapshot) + batches.shown(session, now, name, chosen)
        if user is None and not (snapshot.members or everything or is_own):
            raise InputError(f"No watched job of {name} is queued, and none has ended in the last day.")
        user = user or WatchedUser(user=name, counts={})
        sweeps = sorted(
            (one for one in everything if chosen in (None, one.name)),
            key=lambda one: -(one.finished_at or now),
        )
        its = chosen and (TheirJobs.of(sweeps[0]) if sweeps else TheirJobs(name, (chosen,)))
        jobs = watched.jobs_of(
            session, snapshot, name, state, of=its or None, now=now, start=start, limit=_JOBS + 1
        )
        schedds = {one.schedd for one in sweeps} | {job.schedd for job in jobs}
        wrong = [
            one
            for schedd in sorted(schedds)
            for one in concerns.of_named_schedd(session, schedd, settings, now)
        ]
        wrong += map(concerns.of_unmatchable, review.unmatchable(session, name))
    wrong += (concern for sweep in sweeps for concern in concerns.of_member_sweep(sweep, now))
    # This service does not watch these. Only their owner's feed tells of them.
    told = [
        job
        for job in snapshot.most_telling_first()
        if job.id < 0 and state in (None, job.state) and chosen in (None, job.stamped_sweep)
    ]

    def link(position: int) -> str:
        query: dict[str, Any] = {"state": state, "sweep": chosen, "from": position or None}
        return url_for(".show_user", name=name, _anchor="jobs", **query)

    return {
        "user": user,
        "concerns": wrong + concerns.of_jobs(name, user.troubles, is_sweep=False),
        "sweeps": sweeps,
        "chosen": chosen,
        "state": state,
        "jobs": ([] if start else told[:_JOBS]) + jobs[:_JOBS],
        "start": start,
        "pages": {
            "First": start and link(0),
            "Previous": start and link(max(0, start - _JOBS)),
            "Next": len(jobs) > _JOBS and link(start + _JOBS),
        },
        "usage": snapshot.usage,
        "total": user.counts.get(state, 0) if state else sum(user.counts.values()),
    }


def page_for_unwatched(
    store: Store, settings: Settings, job: str, member: str | None, now: float
) -> str | None:
    """A job that only a feed tells of has no page of its own, but a row on its owner's."""
    if not settings.reads_feeds or "*" in settings.watch_users:
        return None
    with store.read() as session:
        with suppress(InputError):
            find_subject(session, settings, job)
            return None
        snapshot = take_snapshot(session, user=member, now=now, settings=settings)
    its = (one for one in snapshot.jobs if one.id < 0 and job in (one.job_id, f"{one.job_id}@{one.schedd}"))
    return next(
        (url_for(".show_user", name=one.user, sweep=one.stamped_sweep, _anchor="jobs") for one in its), None
    )
