"""One watched user: their sweeps, and their jobs, the troubled ones first."""

from collections.abc import Mapping
from typing import Any

from flask import url_for
from werkzeug.exceptions import BadRequest

from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.sweeps import naming
from orchestrator.errors import InputError
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from orchestrator.store.group import watched
from orchestrator.store.group.snapshot import take_snapshot
from orchestrator.views import WatchedUser
from workers.web.page import concerns, sweep

_JOBS = 100


def gather(
    store: Store, settings: Settings, name: str, asked: Mapping[str, str], now: float
) -> dict[str, Any]:
    state = sweep.argument(asked, "state", JobState)
    chosen = asked.get("sweep") or None
    if chosen and not naming.NAME.fullmatch(chosen):
        raise BadRequest("That is no name of a sweep. Take `sweep` out of the address.")
    start = min(max(0, sweep.argument(asked, "from", int) or 0), 2**31)
    with store.read() as session:
        snapshot = take_snapshot(session, user=name, now=now, settings=settings)
        user = next((user for user in watched.users_of(session, snapshot, now) if user.user == name), None)
        if user is None and not snapshot.members:
            raise InputError(f"No watched job of {name} is queued, and none has ended in the last day.")
        user = user or WatchedUser(user=name, counts={})
        jobs = watched.jobs_of(
            session, snapshot, name, state, sweep=chosen, now=now, start=start, limit=_JOBS + 1
        )
    sweeps = [sweep for sweep in watched.member_sweeps(snapshot) if chosen in (None, sweep.name)]
    wrong = [concern for sweep in sweeps for concern in concerns.of_member_sweep(sweep, now)]

    def link(position: int) -> str:
        query: dict[str, Any] = {"state": state, "sweep": chosen, "from": position or None}
        return url_for(".show_user", name=name, _anchor="jobs", **query)

    return {
        "user": user,
        "concerns": wrong + concerns.of_jobs(name, user.troubles, is_sweep=False),
        "sweeps": sweeps,
        "chosen": chosen,
        "state": state,
        "jobs": jobs[:_JOBS],
        "start": start,
        "pages": {
            "First": start and link(0),
            "Previous": start and link(max(0, start - _JOBS)),
            "Next": len(jobs) > _JOBS and link(start + _JOBS),
        },
        "usage": snapshot.usage,
        "total": user.counts.get(state, 0) if state else sum(user.counts.values()),
    }
