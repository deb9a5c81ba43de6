"""What needs attention, in words, each with the page that tells more."""

from collections.abc import Iterator
from typing import NamedTuple

from flask import url_for

from orchestrator import views
from orchestrator.core.states import Cause, ItemState, SweepState
from orchestrator.core.units import counted
from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.host.settings import Settings
from orchestrator.views import Trouble
from workers.web.page import wording

_TROUBLES: dict[str, str] = {verdict: verdict.trouble for verdict in Verdict if verdict.trouble}
_TROUBLES["slow"] = "far behind finished siblings"
_HOLDS: dict[Cause | None, str] = {
    Cause.PERSON: "by a person",
    Cause.MEMORY: "for using too much memory",
    Cause.DISK: "for using too much disk",
    Cause.TIMEOUT: "for running too long",
    Cause.CREDENTIAL: "for a credential",
    Cause.SITE_POLICY: "by the site's policy",
    Cause.JOB_POLICY: "by the submit file's policy",
    Cause.TRANSIENT_HOLD: "for a fault that may pass",
    Cause.PERMANENT_HOLD: "for a fault that needs fixing",
}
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


def of_schedd(schedd: views.Schedd, settings: Settings, now: float) -> Iterator[Concern]:
    if schedd.error:
        yield Concern(0, "failed", schedd.name, "cannot be polled", f"{schedd.error} Nothing is lost.")
    elif schedd.polled_at and now - schedd.polled_at > settings.overdue_seconds:
        headline = f"was last polled {wording.span(now - schedd.polled_at)} ago"
        yield Concern(0, "failed", schedd.name, headline, "This page is as old. `htco doctor` looks for why.")


def of_sweep(status: views.Status, cause: Cause | None, errors: tuple[str, ...]) -> Iterator[Concern]:
    name = status.name
    if status.state is SweepState.HALTED or (
        status.state in (SweepState.PAUSED, SweepState.WAITING) and cause
    ):
        yield Concern(
            0, "failed", name, f"is {status.state}", status.reason, url_for(".show_sweep", name=name)
        )
    elif status.state is SweepState.ACTIVE and status.reason and not status.reason.startswith(errors):
        headline = "is held up" if status.counts[ItemState.RUNNING] else "is not moving"
        yield Concern(1, "held", name, headline, status.reason, url_for(".show_sweep", name=name))
    for state, (what, detail) in _ENDINGS.items():
        if count := status.counts[state]:
            link = url_for(".show_sweep", name=name, _anchor="failures")
            yield Concern(1, state, name, f"{counted(count, 'item')} {what}", detail, link)


def of_jobs(owner: str, troubles: list[Trouble], *, is_sweep: bool) -> list[Concern]:
    found = []
    for trouble in troubles:
        link = url_for(".show_job", name=trouble.job)
        what = _TROUBLES.get(trouble.kind, wording.name(trouble.kind))
        if trouble.cause:
            what += " " + _HOLDS.get(trouble.cause, f"({wording.name(trouble.cause)})")
            if is_sweep and trouble.count > 1:
                link = url_for(".show_sweep", name=owner, state="held", cause=trouble.cause, _anchor="items")
        rank, colour = (1, "held") if trouble.kind in ("held", "stalled") else (2, "idle")
        found.append(Concern(rank, colour, owner, f"{counted(trouble.count, 'job')} {what}", None, link))
    return sorted(found, key=lambda concern: concern.rank)
