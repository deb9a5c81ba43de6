"""The group's part of `status`."""

import shlex
import sys
from urllib.parse import quote

from rich.text import Text

from orchestrator import api
from orchestrator.cli.output import moment, show, table
from orchestrator.core import units
from orchestrator.core.group import quotas
from orchestrator.core.lifecycle.states import QUEUED_JOB_STATES, ItemState, JobState
from orchestrator.core.text import one_line
from orchestrator.host import group_folder
from orchestrator.host.home import Home
from orchestrator.host.settings import load_settings
from orchestrator.styles import columns, counts_text, state_text
from orchestrator.views import KINDS, MemberSweep, Overview, Trouble, WatchedUser, shown_counts, told_reason

_FINISHED_SECONDS = 86400


def show_group(found: Overview, now: float) -> None:
    _show_users(found.users, now)
    recent = [sweep for sweep in found.member_sweeps if (sweep.finished_at or now) > now - _FINISHED_SECONDS]
    _show_sweeps(sorted(recent + found.batches, key=lambda sweep: -(sweep.finished_at or now)))
    show(*(one_line(f"{job.user}: job {job.job_id} cannot start. {job.reason}") for job in found.unmatchable))
    if any(user.idle_since for user in found.users) and (holders := quotas.who_holds(found.holders)):
        show(one_line(holders))
    for quota in found.quotas:
        if quota.quota and quota.used is not None:
            asked = f", and its jobs ask for {quota.requested:,.0f}" if quota.requested else ""
            show(
                one_line(
                    f"{quota.group} has {quota.used:,.0f} of a quota of {quota.quota:,.0f} cores{asked}."
                )
            )


def show_watched(sweep: MemberSweep) -> None:
    facts: dict[str, Text | str | None] = {
        {"sweep": "Items", "dag": "Nodes"}.get(sweep.kind, "Jobs"): Text.assemble(
            f"{sweep.total:,}: ", counts_text(sweep)
        ),
        "Schedd": sweep.schedd,
        "Started": moment(sweep.created_at),
        "Ended": moment(sweep.finished_at) if sweep.finished_at else None,
        "Evictions": f"{sweep.evictions:,}" if sweep.evictions else None,
        "Avoiding": ", ".join(sweep.avoided_hosts),
        "Credential until": moment(sweep.credential_expires_at) if sweep.credential_expires_at else None,
    }
    details = table(("", ""), [(label, fact) for label, fact in facts.items() if fact])
    details.show_header = False
    name = one_line(f"{sweep.user}/{sweep.name}")
    show(Text.assemble(f"The {KINDS[sweep.kind]} ", (name, "bold"), " is ", state_text(sweep)), details)
    if why := told_reason(sweep):
        show(one_line(why))
    if sweep.counts[ItemState.FAILED] or sweep.counts[ItemState.UNKNOWN]:
        show(f"`htco failures {shlex.quote(name)}` says what went wrong.")


def show_group_page(home: Home) -> None:
    """Only a terminal gets the token, since redirected output often ends up where others can read it."""
    settings = load_settings(home)
    if settings.group_folder and not settings.watches and (page := api.group_page()):
        try:
            token, path = group_folder.own_token(settings.group_folder)
            key = f"?token={quote(token)}" if sys.stdout.isatty() else f" (your token is in {path})"
        except OSError as error:
            key = f" (no token can be kept in {settings.group_folder}: {error.strerror})"
        show(f"Your jobs on the group's page, served by {page.user} on {page.host}: {page.url}/{key}")


def _show_sweeps(sweeps: list[MemberSweep]) -> None:
    if not sweeps:
        return
    shown = columns(sweeps)
    rows: list[tuple[Text | str | int | None, ...]] = [
        (
            sweep.user,
            one_line(sweep.name),
            sweep.kind,
            state_text(sweep),
            *(shown_counts(sweep).get(state, 0) for state in shown),
            None if sweep.seconds_left is None else f"about {units.duration(round(sweep.seconds_left) or 1)}",
        )
        for sweep in sweeps
    ]
    show(table(("User", "Name", "Kind", "State", *(state.title() for state in shown), "Time left"), rows), "")
    if lines := [
        one_line(f"{sweep.user}/{sweep.name}: {why}") for sweep in sweeps if (why := told_reason(sweep))
    ]:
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
