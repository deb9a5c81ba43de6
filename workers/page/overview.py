"""The overview: what needs attention, the cap, the sweeps and the watched users."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from flask import url_for
from sqlmodel import col, select

from orchestrator import views
from orchestrator.core.states import Cause, ItemState, SweepState
from orchestrator.core.units import counted
from orchestrator.settings import Settings
from orchestrator.store import group, queries, sweeps
from orchestrator.store.database import Store
from orchestrator.store.snapshot import take_snapshot
from orchestrator.store.tables import Sweep
from workers.page import wording

_FINISHED_SHOWN = 15
_ENDINGS = {
    ItemState.UNKNOWN: ("of unknown outcome", "Nothing tells how they ended. They may have run."),
    ItemState.FAILED: ("failed", None),
}


class Concern(NamedTuple):
    rank: int  # 0: work has stopped; 1: a person may have to act; 2: wasteful
    colour: str
    owner: str
    headline: str
    detail: str | None = None
    link: str | None = None


def gather(store: Store, settings: Settings, now: float) -> dict[str, Any]:
    with store.read() as session:
        snapshot = take_snapshot(session, now=now, period_seconds=settings.period_seconds)
        users = group.users_of(session, snapshot, now)
    with store.read() as session:
        schedds = [schedd for schedd in queries.schedds(session) if schedd.polled_at or schedd.error]
        newest_first = (col(Sweep.finished_at).desc().nulls_first(), col(Sweep.id).desc())
        listed = session.exec(
            select(Sweep.name, Sweep.state, Sweep.id).where(sweeps.VISIBLE).order_by(*newest_first)
        ).all()
        shown = sum(not SweepState(state).is_final for _, state, _ in listed) + _FINISHED_SHOWN
        found = [session.get_one(Sweep, key) for _, _, key in listed[:shown]]
        statuses = [queries.status(session, sweep, now) for sweep in found]

    concerns = [concern for schedd in schedds for concern in _of_schedd(schedd, settings, now)]
    errors = tuple(schedd.error for schedd in schedds if schedd.error)
    troubles = group.troubles_by_owner(snapshot)
    for sweep, status in zip(found, statuses, strict=True):
        if sweep.id in snapshot.sweeps:  # one that ended long ago has had its attention
            concerns += _of_sweep(status, sweep.cause, errors)
            concerns += [_of_jobs(sweep.name, trouble, is_sweep=True) for trouble in troubles[sweep.id]]
    concerns += [_of_jobs(user.user, trouble, is_sweep=False) for user in users for trouble in user.troubles]
    return {
        "concerns": sorted(concerns, key=lambda concern: concern.rank),
        "schedds": schedds,
        "sweeps": statuses,
        "older": [name for name, _, _ in listed[shown:]],
        "users": users,
        "watches": settings.watches,
    }


def _of_schedd(schedd: views.Schedd, settings: Settings, now: float) -> Iterator[Concern]:
    if schedd.error:
        yield Concern(0, "failed", schedd.name, "cannot be polled", f"{schedd.error} Nothing is lost.")
    elif schedd.polled_at and now - schedd.polled_at > settings.overdue_seconds:
        headline = f"was last polled {wording.span(now - schedd.polled_at)} ago"
        yield Concern(0, "failed", schedd.name, headline, "This page is as old. `htco doctor` looks for why.")


def _of_sweep(status: views.Status, cause: Cause | None, errors: tuple[str, ...]) -> Iterator[Concern]:
    name = status.name
    if status.state is SweepState.HALTED or (status.state is SweepState.PAUSED and cause):
        yield Concern(
            0, "failed", name, f"is {status.state}", status.reason, url_for(".show_sweep", name=name)
        )
    elif status.state is SweepState.ACTIVE and status.reason and not status.reason.startswith(errors):
        yield Concern(1, "held", name, "is not moving", status.reason, url_for(".show_sweep", name=name))
    for state, (what, detail) in _ENDINGS.items():
        if count := status.counts[state]:
            link = url_for(".show_sweep", name=name, _anchor="failures")
            yield Concern(1, state, name, f"{counted(count, 'item')} {what}", detail, link)


def _of_jobs(owner: str, trouble: group.Trouble, *, is_sweep: bool) -> Concern:
    link = url_for(".show_job", name=trouble.job)
    if is_sweep and trouble.kind == "held" and trouble.count > 1:
        link = url_for(".show_sweep", name=owner, state="held", cause=trouble.cause, _anchor="items")
    why = f" ({wording.name(trouble.cause)})" if trouble.cause else ""
    is_stuck = trouble.kind in ("held", "stalled")
    headline = f"{counted(trouble.count, 'job')}{' ' if is_stuck else ': '}{wording.name(trouble.kind)}{why}"
    return Concern(1 if is_stuck else 2, "held" if is_stuck else "idle", owner, headline, None, link)
