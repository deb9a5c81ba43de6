"""What users ask about sweeps and items. Each query is bounded, however large the sweep."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import func
from sqlmodel import Session, col, select

from orchestrator import views
from orchestrator.core.lifecycle.states import HEARD, ItemState, JobState, SweepState
from orchestrator.core.records.staleness import Standing
from orchestrator.core.status import forecast
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import fallbacks
from orchestrator.store.status import attempts, standstill
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Attempt, Counter, Item, Job, Schedd, Sweep

NOT_LOOKED_AT = "this look was too brief for them, and `htco wait` takes a whole one"
_OF_JOB = [name for name in views.Attempt.__dataclass_fields__ if name != "command"]


def schedds(session: Session) -> list[views.Schedd]:
    return [
        views.Schedd(**{name: getattr(row, name) for name in views.Schedd.__dataclass_fields__})
        for row in session.exec(select(Schedd).order_by(col(Schedd.name)))
    ]


def status(session: Session, sweep: Sweep, now: float) -> views.Status:
    """Its stale items are those of the last look, since no file is read here."""
    counts = items.counts(session, sweep.id)
    names = ("htco_evictions_total", "htco_resubmissions_total")
    totals = dict(
        session.exec(
            select(Counter.name, func.sum(Counter.value))
            .where(col(Counter.name).in_(names), Counter.sweep == sweep.name)
            .group_by(col(Counter.name))
        ).all()
    )
    avoided = sweeps.why_avoided(session, sweep, now)
    stuck = standstill.of_sweep(session, sweep, now)
    found = views.Status(
        name=sweep.name,
        state=sweep.state,
        counts=counts,
        reason=" ".join(
            filter(None, (sweep.reason or (stuck.reason if stuck else None), sweep.notice_failure))
        )
        or None,
        schedd=sweep.schedd,
        folder=sweep.description.folder,
        created_at=sweep.created_at,
        finished_at=sweep.finished_at,
        seconds_left=None if stuck else _seconds_left(session, sweep, counts, now),
        evictions=int(totals.get(names[0], 0)),
        resubmissions=int(totals.get(names[1], 0)),
        avoided_hosts=list(avoided),
        avoided_because=avoided,
        options=sweep.options.shown(),
        fallbacks=[one.note for one in fallbacks.in_force(session.get_one(Schedd, sweep.schedd), now)],
        resumed_at=sweep.resumed_at,
        dropped=items.dropped(session, sweep.id, counts) if sweep.edition else {},
    )
    tally = sweep.tally or Standing(checked_at=0)
    is_outdated = sweep.state.is_final and tally.checked_at < max(
        sweep.finished_at or 0, sweep.edited_at or 0
    )
    return with_tally(found, tally, is_complete=not is_outdated)


def done_in(status: views.Status) -> int:
    return status.counts[ItemState.DONE] - status.dropped.get(ItemState.DONE, 0)


def with_tally(status: views.Status, tally: Standing, *, is_complete: bool = True) -> views.Status:
    done = done_in(status)
    stale = min(tally.stale, done)
    unchecked = min(tally.unchecked, done - stale) if is_complete else done - stale
    return replace(
        status,
        stale=stale,
        stale_because=tally.stale_because if stale else {},
        unchecked=unchecked,
        unchecked_because={}
        if not unchecked
        else tally.unchecked_because
        if is_complete
        else {NOT_LOOKED_AT: unchecked},
        not_followed=tally.not_followed,
        checked_at=tally.checked_at or None,
    )


def _seconds_left(session: Session, sweep: Sweep, counts: dict[ItemState, int], now: float) -> float | None:
    if sweep.state is not SweepState.ACTIVE:
        return None
    left = sum(count for state, count in counts.items() if not state.is_final)
    its = (Job.schedd == sweep.schedd, jobs.OPEN, Job.sweep_id == sweep.id)
    heard = select(Job.id, Job.started_at).where(
        *its, col(Job.plan).in_(HEARD), Job.state == JobState.RUNNING
    )
    if starts := dict(session.exec(heard).all()):
        ended = attempts.ended_in(session, list(starts))
        paces = [(count, now - (starts[key] or now)) for key, count in ended.items()]
        if (seconds := forecast.of_running_bundles(paces, left)) is not None:
            return seconds
    facts: Any = (Job.id, Job.state, Job.submitted_at, Job.started_at, Job.ended_at)
    recent = session.exec(
        select(*facts)
        .where(Job.sweep_id == sweep.id, col(Job.ended_at).is_not(None))
        .order_by(col(Job.ended_at).desc())
        .limit(2 * forecast.RECENT_JOBS)  # some were removed, and say nothing of the pace
    ).all()
    ran = [row for row in recent if row[1] in (JobState.DONE, JobState.FAILED)][: forecast.RECENT_JOBS]
    items_ran = session.exec(select(func.count()).where(col(Attempt.job).in_([row[0] for row in ran]))).one()
    last_start: float | None = now
    if not (counts[ItemState.PENDING] or counts[ItemState.IDLE]):
        running = jobs.open_jobs(
            session, sweep.schedd, col(Job.sweep_id) == sweep.id, col(Job.state) == JobState.RUNNING
        )
        last_start = max((job.started_at or now for job in running), default=None)
    oldest = select(func.min(Job.submitted_at)).where(*its)
    return forecast.seconds_left(
        [(start or end or now, end or now) for _, _, _, start, end in ran],
        items_ran,
        left,
        last_start,
        now,
        queued=[*((row[2], row[4]) for row in recent), (session.exec(oldest).one() or now, now)],
    )


def with_attempts(session: Session, sweep: Sweep, found: Sequence[Item]) -> list[views.Item]:
    shown = defaultdict(list)
    for attempt, job in jobs_of(session, sweep, [item.index for item in found]):
        facts = {name: getattr(job, name) for name in _OF_JOB} | attempts.own_facts(attempt, job)
        shown[attempt.index].append(views.Attempt(**facts))
    return [
        views.Item(
            index=item.index,
            params=item.row.params,
            state=item.state,
            cause=item.cause,
            reason=item.reason,
            attempts=shown[item.index],
            dropped=item.dropped,
        )
        for item in found
    ]


def jobs_of(session: Session, sweep: Sweep, indexes: Sequence[int]) -> Sequence[tuple[Attempt, Job]]:
    return session.exec(
        select(Attempt, Job)
        .join(Job, col(Job.id) == Attempt.job)
        .where(Attempt.sweep_id == sweep.id, col(Attempt.index).in_(indexes))
        .order_by(col(Attempt.index), col(Attempt.job))
    ).all()
