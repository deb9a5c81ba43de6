"""What `doctor` finds in `group_folder`, for a member and for the group's service."""

import os
import stat
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from orchestrator.core import units
from orchestrator.core.group import feed
from orchestrator.errors import HtcoError
from orchestrator.host import group_folder, service
from orchestrator.host.group_folder import FEED, Refusal
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings

Finding = tuple[str, bool, str]  # the check, whether all is well, and what there is to say


def examine(home: Home, settings: Settings, folder: Path, schedds: Collection[str]) -> Iterator[Finding]:
    """No finding here keeps a sweep from running. `schedds` are those that the service polls."""
    try:
        group_folder.entries(folder, FEED)
        yield "group folder", *_folder(folder)
        yield "feed", *_own_feed(home, folder, is_group=settings.watches)
        if settings.watches:
            yield from _others(home, settings, folder, schedds)
    except (HtcoError, OSError) as error:
        yield "group folder", False, str(error)


def _folder(folder: Path) -> tuple[bool, str]:
    mode = folder.stat().st_mode
    if not os.access(folder, os.W_OK):
        return False, f"You cannot write to {folder}. Ask to join its Unix group, and log in again."
    if not mode & stat.S_ISVTX:
        return False, f"Members can delete each other's feeds in {folder}. Its owner should `chmod 3770` it."
    return True, str(folder)


def _own_feed(home: Home, folder: Path, *, is_group: bool) -> tuple[bool, str]:
    name = group_folder.own_name(home, FEED)
    entry = next((entry for entry in group_folder.entries(folder, FEED) if entry.name == name), None)
    if entry is None:
        return True, "none yet; the service writes it within a poll of its start"
    if entry.user != service.account():
        return False, f"{entry.user} has taken its name. Delete {home.path / 'feed-name'} to get another."
    try:
        found = feed.parse(group_folder.read(folder, entry))
    except feed.BadFeedError as error:
        return False, f"{Refusal(entry.user, name, str(error))} Your service writes it anew when it runs."
    notices = group_folder.notices(home, folder)
    for user, notice in notices[:1]:
        if name in notice.refused:
            return (
                False,
                f"The service of {user} refuses it. {Refusal(entry.user, name, notice.refused[name])}",
            )
    age = time.time() - entry.status.st_mtime
    if found.is_silent(age, found.poll_seconds):
        return False, f"It has been silent for {units.duration(age)}. `htco wait NAME` starts your service."
    if not notices and not is_group:
        return (
            False,
            f"No group's service reads {folder} yet. Its admin sets group_folder and runs `htco serve`.",
        )
    return True, f"{folder / name}, with {units.counted(len(found.sweeps), 'sweep')}"


def _others(home: Home, settings: Settings, folder: Path, schedds: Collection[str]) -> Iterator[Finding]:
    now = time.time()
    users = []
    for found in group_folder.feeds(home, folder, {}, now):
        if isinstance(found, Refusal):
            yield "feeds", False, str(found)
            continue
        assert found.feed
        user = found.entry.user
        users.append(user)
        if found.feed.is_silent(age := now - found.entry.status.st_mtime, settings.poll_seconds):
            where = folder / found.entry.name
            yield (
                "feeds",
                False,
                f"{where} of {user} has been silent for {units.duration(age)}, with work to do.",
            )
        theirs = {sweep.schedd for sweep in found.feed.sweeps if not sweep.state.is_final}
        may_be_chosen = (
            {"*", user} & set(settings.watch_users) or settings.watch_groups or settings.watch_constraint
        )
        if theirs and not may_be_chosen:
            yield (
                "feeds",
                False,
                f"`usage` and `hosts` lack the jobs of {user}. Add that name to watch_users.",
            )
        for schedd in sorted(theirs - set(schedds))[:3]:
            yield (
                "feeds",
                False,
                f"`usage` and `hosts` lack {user}'s jobs on {schedd}. Add it to watch_schedds.",
            )
    yield "feeds", True, f"{units.counted(len(users), 'feed')} of {units.counted(len(set(users)), 'member')}"
