"""Forget the queued watched jobs that no poll will ask for any more."""

import json
from collections.abc import Collection

from orchestrator.host import service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from orchestrator.store.group import batches, feeds, watched

_CHOICE = "watched"


def forget_unwatched(home: Home, settings: Settings, store: Store, polled: Collection[str]) -> None:
    """A queued job that is no longer watched would seem to have vanished, or stay queued for ever.

    Which group or constraint selected a job is not known, so a narrower choice forgets all but the jobs
    of `watch_users`. The next poll finds those that are still watched again.
    """
    users = settings.users_followed(service.account())
    choice = {f"user {user}" for user in users}
    choice |= {f"group {group}" for group in settings.watch_groups}
    choice |= {f"constraint {settings.watch_constraint}"} if settings.watch_constraint else set()
    lines = sorted(map(json.dumps, choice))
    path = home.path / _CHOICE
    before = path.read_text(errors="replace").strip().splitlines() if path.exists() else []

    is_narrower = "*" not in settings.watch_users and not set(before) <= set(lines)
    with store.write() as session:
        watched.forget_queued(session, home.id, schedds=polled, users=users if is_narrower else None)
        if is_narrower:
            batches.forget_all_but(session, polled, users)
        if not settings.reads_feeds:
            feeds.forget_all(session)
    if before != lines:
        home.replace(_CHOICE, "\n".join(lines))
