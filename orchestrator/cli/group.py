"""The watched users' part of `status`."""

from orchestrator.cli.output import show, table
from orchestrator.core import units
from orchestrator.core.states import QUEUED_JOB_STATES, JobState
from orchestrator.core.text import one_line
from orchestrator.views import Trouble, WatchedUser


def show_group(users: list[WatchedUser], now: float) -> None:
    if not users:
        show("No watched job is queued, and none has ended in the last day.")
        return
    ended = [state for state in JobState if state.is_final and any(user.counts[state] for user in users)]
    headers = [*map(str.title, QUEUED_JOB_STATES), *(f"{state.title()} (24 h)" for state in ended)]
    rows = [
        (
            user.user,
            *(user.counts[state] for state in (*QUEUED_JOB_STATES, *ended)),
            units.duration(max(1, round(now - user.idle_since))) if user.idle_since else None,
        )
        for user in users
    ]
    show(table(("User", *headers, "Longest wait"), rows), "")
    if lines := [_told(user.user, trouble) for user in users for trouble in user.troubles]:
        show(*lines, "")


def _told(user: str, trouble: Trouble) -> str:
    what = f"{trouble.kind} ({trouble.cause})" if trouble.cause else trouble.kind
    return one_line(
        f"{user}: {units.counted(trouble.count, 'job')} {what}. See `htco diagnose {trouble.job}`."
    )
