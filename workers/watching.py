"""Forget queued watched jobs when the choice of what to watch changes."""

import json
from collections.abc import Sequence

from sqlmodel import col, select

from orchestrator.home import Home
from orchestrator.store import jobs
from orchestrator.store.database import Store
from orchestrator.store.tables import Job, Schedd

_CHOICE = "watched"
_CHUNK = 2000


def start_over_if_changed(home: Home, store: Store, schedds: Sequence[str], expression: str | None) -> None:
    """A job that is no longer asked for would seem to have vanished, or stay queued for ever.

    The next poll finds those that are still watched again.
    """
    choice, path = json.dumps([sorted(set(schedds)), expression]), home.path / _CHOICE
    if path.exists() and path.read_text().strip() == choice:
        return
    ours = select(Schedd.name).where(Schedd.home == home.id)
    queued = select(Job.id).where(jobs.OPEN, col(Job.sweep_id).is_(None), col(Job.schedd).in_(ours))
    with store.write() as session:
        while ids := session.exec(queued.limit(_CHUNK)).all():
            jobs.erase(session, ids)
    home.replace(_CHOICE, choice)
