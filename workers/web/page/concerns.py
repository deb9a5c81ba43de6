"""What needs attention, in words, each with the page that tells more."""

from collections.abc import Iterator
from typing import NamedTuple

from flask import url_for

from orchestrator import views
from orchestrator.core.lifecycle.states import Cause, ItemState, SweepState
from orchestrator.core.units import counted
from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.host.settings import Settings
from orchestrator.store.database import Session
from orchestrator.store.status import queries
from orchestrator.store.tables import HistoryState, Review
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
_RUNBOOKS = {
    "held": "JobsHeld",
    "slow": "JobsSlow",
    "stalled": "JobsStalled",
    "swapping": "JobsSwapping",
    "memory_pressure": "JobsNearMemoryLimit",
    "gpu_idle": "GpusIdle",
    **dict.fromkeys(("low_cpu", "starved", "unused_cpus"), "JobsLowCpu"),
}
_RECENT_SECONDS = 86400
_FAILING_JOBS = 10  # as in the alert HtcoBatchFailing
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
    runbook: str | None = None  # the name of its alert, without "Htco"


def of_schedd(schedd: views.Schedd, settings: Settings, now: float) -> Iterator[Concern]:
    if schedd.error:
        yield Concern(
            0,
            "failed",
            schedd.name,
            "cannot be polled",
            f"{schedd.error} Nothing is lost.",
            None,
            "ScheddUnreachable",
        )
    elif schedd.polled_at and now - schedd.polled_at > settings.overdue_seconds:
        headline = f"was last polled {wording.span(now - schedd.polled_at)} ago"
        yield Concern(
            0,
            "failed",
            schedd.name,
            headline,
            "This page is as old. `htco doctor` looks for why.",
            None,
            "NotPolling",
        )


def of_named_schedd(session: Session, name: str, settings: Settings, now: float) -> list[Concern]:
    """The headlines name the schedd, since they are for a page that shows no owners."""
    its = (schedd for schedd in queries.schedds(session) if schedd.name == name)
    found = (concern for schedd in its for concern in of_schedd(schedd, settings, now))
    return [concern._replace(headline=f"The schedd {name} {concern.headline}") for concern in found]


def of_removals(name: str, count: int) -> Iterator[Concern]:
    if count:
        link = url_for(".show_sweep", name=name, _anchor="failures")
        detail = "Somebody removed their jobs, as with condor_rm, so htco does not run them again by itself."
        yield Concern(1, "held", name, f"{counted(count, 'item')} removed by a person", detail, link)


def of_sweep(status: views.Status, cause: Cause | None, errors: tuple[str, ...]) -> Iterator[Concern]:
    name = status.name
    if status.state is SweepState.HALTED or (
        status.state in (SweepState.PAUSED, SweepState.WAITING) and cause
    ):
        yield Concern(
            0,
            "failed",
            name,
            f"is {status.state}",
            status.reason,
            url_for(".show_sweep", name=name),
            "SweepHalted" if status.state is SweepState.HALTED else None,
        )
    elif status.state is SweepState.ACTIVE and status.reason and not status.reason.startswith(errors):
        headline = "is held up" if status.counts[ItemState.RUNNING] else "is not moving"
        yield Concern(1, "held", name, headline, status.reason, url_for(".show_sweep", name=name))
    for state, (what, detail) in _ENDINGS.items():
        if count := status.counts[state]:
            link = url_for(".show_sweep", name=name, _anchor="failures")
            yield Concern(1, state, name, f"{counted(count, 'item')} {what}", detail, link)


def of_results(status: views.Status) -> Iterator[Concern]:
    name = status.name
    for word, count, because in (
        ("stale", status.stale, status.stale_because),
        ("unchecked", status.unchecked, status.unchecked_because),
    ):
        if count:
            ways_on = f" `htco refresh {name}` runs them again, and `htco accept {name}` keeps them." * (
                word == "stale"
            )
            link = url_for(".show_sweep", name=name, state=word, _anchor="items")
            yield Concern(
                1,
                word,
                name,
                f"{counted(count, 'item')} {word}",
                f"{'; '.join(list(because)[:3])}.{ways_on}",
                link,
            )
    if status.not_followed:
        detail = f"{'; '.join(status.not_followed)}. Use `--depends` or `--ignore`."
        yield Concern(2, "idle", name, "mentions files whose changes are not seen", detail)


def of_member_sweep(sweep: views.MemberSweep, now: float) -> Iterator[Concern]:
    link = url_for(".show_user", name=sweep.user, sweep=sweep.name)
    failed = sweep.counts[ItemState.FAILED]

    def concern(rank: int, colour: str, what: str, runbook: str | None = None) -> Concern:
        headline = f"{views.KINDS[sweep.kind]} {sweep.name} {what}"
        return Concern(rank, colour, sweep.user, headline, views.told_reason(sweep), link, runbook)

    if sweep.is_silent:
        yield concern(
            0, "failed", f"has not been heard of for {wording.span(now - sweep.heard_at)}", "FeedSilent"
        )
    elif sweep.has_stopped:
        yield concern(0, "failed", "has stopped", "BatchStopped")
    elif sweep.state is SweepState.HALTED:
        yield concern(0, "failed", "is halted", "SweepHalted")
    elif sweep.state is SweepState.ACTIVE and sweep.reason:
        yield concern(
            1, "held", "is held up" if sweep.counts[ItemState.RUNNING] else "is not moving", "SweepNoProgress"
        )
    elif sweep.state is SweepState.FAILED and failed and (sweep.finished_at or now) > now - _RECENT_SECONDS:
        yield concern(1, "failed", f"has ended with {failed:,} of {sweep.total:,} failed", "BatchFailing")
    elif sweep.state is SweepState.DONE and sweep.stale:
        yield concern(2, "stale", f"has {counted(sweep.stale, 'stale item')}")
    elif not sweep.state.is_final and (sweep.credential_expires_at or now) < now:
        yield concern(0, "failed", "lacks its credential", "CredentialExpiring")


def of_unmatchable(job: views.Unmatchable) -> Concern:
    link = url_for(".show_job", name=f"{job.job_id}@{job.schedd}")
    return Concern(1, "held", job.user, f"job {job.job_id} cannot start", job.reason, link, "JobsUnmatchable")


def of_review(review: Review, settings: Settings, sweeps: list[views.MemberSweep]) -> Iterator[Concern]:
    if settings.reads_feeds:
        if review.folder_error:
            yield Concern(
                0,
                "failed",
                "group_folder",
                "cannot be read",
                review.folder_error,
                None,
                "GroupFolderUnreadable",
            )
        for user, sentence in dict(review.refusals).items():
            yield Concern(1, "held", user, "has a feed that is refused", sentence, None, "FeedRefused")
    told = {
        (sweep.user, sweep.name) for sweep in sweeps if sweep.state in (SweepState.HALTED, SweepState.FAILED)
    }
    for batch, failed, done in review.findings.failing:
        if (
            failed >= _FAILING_JOBS
            and failed >= 3 * done
            and (batch.user, batch.sweep or batch.name) not in told
        ):
            headline = f"{failed} of the last {failed + done} jobs of {batch.sweep or batch.name} have failed"
            link = url_for(".show_user", name=batch.user, state="failed")
            yield Concern(1, "failed", batch.user, headline, None, link, "BatchFailing")
    for host, failures in review.findings.bad_hosts.items():
        detail = "Their siblings do well elsewhere. `htco hosts` compares it with the others."
        yield Concern(
            1, "failed", host, f"has failed {counted(failures, 'job')} in a row", detail, None, "HostFailing"
        )


def of_history(state: HistoryState, now: float) -> Iterator[Concern]:
    """A gap from before the first reading is no concern here, since `htco usage` reports it."""
    if state.error or state.is_disabled:
        detail = state.error or "It is turned off."
        yield Concern(1, "held", state.schedd, "has no history to read, so figures are incomplete", detail)
    elif state.complete_since > max(state.started_at, now - 86400):
        detail = f"Some jobs that ended before {wording.moment(state.complete_since)} were never counted."
        yield Concern(2, "idle", state.schedd, "has rolled its history, so figures are incomplete", detail)


def of_jobs(owner: str, troubles: list[Trouble], *, is_sweep: bool) -> list[Concern]:
    """A watched job that a person has held or suspended needs nobody else."""
    found = []
    for trouble in troubles:
        if not is_sweep and (trouble.cause is Cause.PERSON or trouble.kind == Verdict.SUSPENDED):
            continue
        link = url_for(".show_job", name=trouble.job)
        what = _TROUBLES.get(trouble.kind, wording.name(trouble.kind))
        if trouble.cause:
            what += " " + _HOLDS.get(trouble.cause, f"({wording.name(trouble.cause)})")
            if is_sweep and trouble.count > 1:
                link = url_for(".show_sweep", name=owner, state="held", cause=trouble.cause, _anchor="items")
        if not is_sweep and trouble.count > 1:
            link = url_for(
                ".show_user",
                name=owner,
                state="held" if trouble.kind == "held" else "running",
                _anchor="jobs",
            )
        rank, colour = (1, "held") if trouble.kind in ("held", "stalled") else (2, "idle")
        headline = f"{counted(trouble.count, 'job')} {what}"
        found.append(Concern(rank, colour, owner, headline, None, link, _RUNBOOKS.get(trouble.kind)))
    return sorted(found, key=lambda concern: concern.rank)
