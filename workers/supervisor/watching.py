"""Forget the queued watched jobs that no poll will ask for any more."""

import json
from collections.abc import Collection

from sqlalchemy import or_
from sqlmodel import col, select

from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store import jobs
from orchestrator.store.database import Store
from orchestrator.store.tables import Job, Schedd

_CHOICE = "watched"
_CHUNK = 2000


def forget_unwatched(home: Home, settings: Settings, store: Store, polled: Collection[str]) -> None:
    """Such a job would seem to have vanished, or stay queued for ever.

    Which group or constraint selected a job is not known, so a narrower choice forgets all but the jobs
    of `watch_users`. The next poll finds those that are still watched again.
    """
    choice = {f"user {user}" for user in settings.watch_users}
    choice |= {f"group {group}" for group in settings.watch_groups}
    choice |= {f"constraint {settings.watch_constraint}"} if settings.watch_constraint else set()
    lines, path = sorted(map(json.dumps, choice)), home.path / _CHOICE
    before = path.read_text(errors="replace").strip().splitlines() if path.exists() else []

    unwatched = [col(Job.schedd).not_in(polled)]
    if "*" not in settings.watch_users and not set(before) <= set(lines):
        unwatched.append(col(Job.user).not_in(settings.watch_users))
    ours = select(Schedd.name).where(Schedd.home == home.id)
    queued = select(Job.id).where(jobs.OPEN, col(Job.sweep_id).is_(None), col(Job.schedd).in_(ours))
    with store.write() as session:
        while ids := session.exec(queued.where(or_(*unwatched)).limit(_CHUNK)).all():
            jobs.erase(session, ids)
    if before != lines:
        home.replace(_CHOICE, "\n".join(lines))
