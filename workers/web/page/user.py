"""One watched user: their sweeps, and their jobs, the troubled ones first."""

from collections.abc import Mapping
from typing import Any

from werkzeug.exceptions import BadRequest

from orchestrator.core import naming
from orchestrator.core.states import JobState
from orchestrator.errors import InputError
from orchestrator.host.settings import Settings
from orchestrator.store import group
from orchestrator.store.database import Store
from orchestrator.store.snapshot import take_snapshot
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
    with store.read() as session:
        snapshot = take_snapshot(session, user=name, now=now, settings=settings)
        user = next((user for user in group.users_of(session, snapshot, now) if user.user == name), None)
        if user is None and not snapshot.members:
            raise InputError(f"No watched job of {name} is queued, and none has ended in the last day.")
        user = user or WatchedUser(user=name, counts={})
        jobs = group.jobs_of(session, snapshot, name, state, sweep=chosen, now=now, limit=_JOBS)
    sweeps = [sweep for sweep in group.member_sweeps(snapshot) if chosen in (None, sweep.name)]
    wrong = [concern for sweep in sweeps for concern in concerns.of_member_sweep(sweep, now)]
    return {
        "user": user,
        "concerns": wrong + concerns.of_jobs(name, user.troubles, is_sweep=False),
        "sweeps": sweeps,
        "chosen": chosen,
        "state": state,
        "jobs": jobs,
        "usage": snapshot.usage,
        "total": user.counts.get(state, 0) if state else sum(user.counts.values()),
    }
