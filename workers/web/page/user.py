"""One watched user: their jobs, the troubled ones first."""

from collections.abc import Mapping
from typing import Any

from orchestrator.core.states import JobState
from orchestrator.errors import InputError
from orchestrator.host.settings import Settings
from orchestrator.store import group
from orchestrator.store.database import Store
from orchestrator.store.snapshot import take_snapshot
from workers.web.page import concerns, sweep

_JOBS = 100


def gather(
    store: Store, settings: Settings, name: str, asked: Mapping[str, str], now: float
) -> dict[str, Any]:
    state = sweep.argument(asked, "state", JobState)
    with store.read() as session:
        snapshot = take_snapshot(session, user=name, now=now, period_seconds=settings.period_seconds)
        user = next((user for user in group.users_of(session, snapshot, now) if user.user == name), None)
        if user is None:
            raise InputError(f"No watched job of {name} is queued, and none has ended in the last day.")
        jobs = group.jobs_of(session, snapshot, name, state, now=now, limit=_JOBS)
    return {
        "user": user,
        "concerns": concerns.of_jobs(name, user.troubles, is_sweep=False),
        "state": state,
        "jobs": jobs,
        "usage": snapshot.usage,
        "total": user.counts.get(state, 0) if state else sum(user.counts.values()),
    }
