"""The group's part of `status`."""

import sys
from urllib.parse import quote

from rich.text import Text

from orchestrator import api
from orchestrator.cli.output import show, table
from orchestrator.core import units
from orchestrator.core.lifecycle.states import QUEUED_JOB_STATES, JobState
from orchestrator.core.text import one_line
from orchestrator.host import access
from orchestrator.host.home import Home
from orchestrator.host.settings import load_settings
from orchestrator.styles import columns, state_text
from orchestrator.views import MemberSweep, Overview, Trouble, WatchedUser, shown_counts

_FINISHED_SECONDS = 86400


def show_group(found: Overview, now: float) -> None:
    _show_users(found.users, now)
    _show_sweeps(
        [sweep for sweep in found.member_sweeps if (sweep.finished_at or now) > now - _FINISHED_SECONDS]
    )
    for quota in found.quotas:
        if quota.quota and quota.used is not None:
            asked = f", and its jobs ask for {quota.requested:,.0f}" if quota.requested else ""
            show(
                one_line(
                    f"{quota.group} has {quota.used:,.0f} of a quota of {quota.quota:,.0f} cores{asked}."
                )
            )


def show_group_page(home: Home) -> None:
    """Only a terminal gets the token, since redirected output often ends up where others can read it."""
    settings = load_settings(home)
    if settings.group_folder and not settings.watches and (page := api.group_page()):
        token = access.token(home, "group")
        key = (
            f"?token={quote(token)}"
            if sys.stdout.isatty()
            else f" (your token is in {access.token_path(home, 'group')})"
        )
        show(f"Your jobs on the group's page, served by {page.user} on {page.host}: {page.url}/{key}")


def _show_sweeps(sweeps: list[MemberSweep]) -> None:
    if not sweeps:
        return
    shown = columns(sweeps)
    rows: list[tuple[Text | str | int | None, ...]] = [
        (
            sweep.user,
            sweep.name,
            Text("silent", "red") if sweep.is_silent else state_text(sweep),
            *(shown_counts(sweep).get(state, 0) for state in shown),
            None if sweep.seconds_left is None else f"about {units.duration(round(sweep.seconds_left) or 1)}",
        )
        for sweep in sweeps
    ]
    show(table(("User", "Sweep", "State", *(state.title() for state in shown), "Time left"), rows), "")
    if lines := [one_line(f"{sweep.user}, {sweep.name}: {sweep.reason}") for sweep in sweeps if sweep.reason]:
        show(*lines, "")


def _show_users(users: list[WatchedUser], now: float) -> None:
    if not users:
        show("No watched job is queued, and none has ended in the last day.")
        return
    ended = [state for state in JobState if state.is_final and any(user.counts[state] for user in users)]
    headers = [*map(str.title, QUEUED_JOB_STATES), *(f"{state.title()} (24 h)" for state in ended)]
    has_shares = any(user.fair_share is not None for user in users)
    rows = [
        (
            user.user,
            *(user.counts[state] for state in (*QUEUED_JOB_STATES, *ended)),
            units.duration(max(1, round(now - user.idle_since))) if user.idle_since else None,
            f"{user.queued:,} of {user.cap:,}" if user.cap else None,
            *([None if user.fair_share is None else f"{user.fair_share:.0%}"] if has_shares else []),
        )
        for user in users
    ]
    show(table(("User", *headers, "Longest wait", "Cap", *["Fair share"] * has_shares), rows), "")
    if lines := [_trouble_line(user.user, trouble) for user in users for trouble in user.troubles]:
        show(*lines, "")


def _trouble_line(user: str, trouble: Trouble) -> str:
    what = f"{trouble.kind} ({trouble.cause})" if trouble.cause else trouble.kind
    return one_line(
        f"{user}: {units.counted(trouble.count, 'job')} {what}. See `htco diagnose {trouble.job}`."
    )
