"""Poll the schedd, commit what changed, and name the tasks that have work to do."""

import logging
from collections import Counter
from itertools import chain
from pathlib import Path

from sqlalchemy import or_
from sqlmodel import Session, col, select

from orchestrator.core import recounts
from orchestrator.core.evidence import Phase
from orchestrator.core.standstill import SLOW_POLL_SECONDS
from orchestrator.core.states import ItemState, JobState, SweepState
from orchestrator.errors import UnavailableError
from orchestrator.store import items, jobs, sweeps, usage
from orchestrator.store.tables import EventLog, ItemCount, Job, Schedd, Sweep
from workers.runtime import wakeups
from workers.runtime.context import Context
from workers.tasks.poll import strays
from workers.tasks.poll.survey import Sighting, Survey, Surveyor

log = logging.getLogger(__name__)

_LIMIT_SECONDS = 300  # how long MAX_JOBS_PER_OWNER is taken as read
_MAX_BACKOFF_SECONDS = 120
_ENDING_SECONDS = 10  # how long after its last event a job is expected to leave the queue


def poll(context: Context, *, early: bool = False) -> list[str]:
    """An early poll leaves watched jobs to the next tick."""
    with context.lock():
        with context.store.read() as session:
            schedd = context.row(session)
        started_at = context.clock()
        if started_at < schedd.retry_at:
            return []
        try:
            surveyor = Surveyor(context, schedd, watch=not early)
        except UnavailableError as error:
            _note_failure(context, str(error))
            raise
        wakeups.keep_quiet(
            context.redis, context.home, context.name, query_seconds=context.clock() - started_at
        )
        limit = _owner_limit(context, schedd)
        surveyor.resolve_submits()
        survey = surveyor.survey()
        stray = strays.clear(context, survey.strays)
        with context.store.write() as session:
            is_requeued = any(map(_is_requeued, survey.sightings))
            _commit_jobs(session, survey)
            _commit_schedd(context, session, survey, limit)
            context.row(session).stray = stray
            context.row(session).wants_recount |= is_requeued and not _has_waiting_jobs(session, schedd.name)
            spent_logs = _commit_logs(session, context.name, survey)
            tasks = _outstanding(context, session, early=early)
            is_unhurried = _is_unhurried(session, schedd, survey.now)
            if not early:
                jobs.expire_watched(session, survey.now - context.settings.watched_days * 86400)
    if is_unhurried and survey.exhausted:
        wakeups.let_news_wait(context.redis, context.home, context.name, recounts.MIN_GAP_SECONDS)
    for path in spent_logs:
        Path(path).unlink(missing_ok=True)
    if not survey.exhausted or any(_is_about_to_move(seen, survey.now) for seen in survey.sightings):
        context.wake()
    return tasks


def _note_failure(context: Context, error: str) -> None:
    with context.store.write() as session:
        schedd = context.row(session)
        schedd.error, schedd.errors_in_a_row = error, schedd.errors_in_a_row + 1
        pause = min(
            2 ** min(schedd.errors_in_a_row, 10), 8 * context.settings.poll_seconds, _MAX_BACKOFF_SECONDS
        )
        schedd.retry_at = context.clock() + pause


def _owner_limit(context: Context, schedd: Schedd) -> tuple[int | None, float | None, bool]:
    now = context.clock()
    # After an outage the schedd may have been restarted with another limit.
    if schedd.error is None and now - (schedd.limit_read_at or 0) < _LIMIT_SECONDS:
        return schedd.owner_limit, schedd.limit_read_at, schedd.needs_placeholder
    needs_placeholder = schedd.needs_placeholder
    try:
        needs_placeholder = context.schedd.needs_placeholder()
        return context.schedd.owner_limit(), now, needs_placeholder
    except UnavailableError as error:
        log.info("MAX_JOBS_PER_OWNER cannot be read, so only refusals will show it. %s", error)
        return schedd.owner_limit, now, needs_placeholder


def _commit_schedd(
    context: Context, session: Session, survey: Survey, limit: tuple[int | None, float | None, bool]
) -> None:
    schedd = context.row(session)
    schedd.owner_limit, schedd.limit_read_at, schedd.needs_placeholder = limit
    schedd.cap, schedd.reserve = context.settings.cap_and_reserve(schedd.owner_limit)
    schedd.owner, schedd.used, schedd.polled_at = survey.owner, survey.used, survey.now
    schedd.error, schedd.errors_in_a_row = None, 0
    schedd.held, schedd.ended, schedd.lingering = survey.held, survey.ended, survey.lingering
    schedd.has_placeholder = survey.has_placeholder
    now = context.clock()
    took = now - survey.now
    if took > SLOW_POLL_SECONDS >= schedd.poll_took:
        log.warning("A poll of %s took %.0f s. Sweeps go on, but more slowly.", schedd.name, took)
    schedd.poll_took = took
    # A slow schedd gets as long a rest as it took to answer, so ticks cannot keep it busy.
    schedd.retry_at = now + took if took > SLOW_POLL_SECONDS else 0
    schedd.overdue_at = now + 3 * took + context.settings.overdue_seconds
    gone = [seen.job for seen in survey.sightings if not seen.in_queue and seen.job.state.is_final]
    # The anchor must stay older than any submit that is still to be explained.
    if gone and not jobs.open_jobs(session, schedd.name, col(Job.state) == JobState.SUBMITTING):
        schedd.anchor = gone[-1].job_id


def _commit_jobs(session: Session, survey: Survey) -> None:
    names = dict(session.exec(select(Sweep.id, Sweep.name)).all())
    for seen in survey.sightings:
        if seen.job.id is not None:
            session.add(seen.job)
        _update(seen)
    jobs.insert_drafts(session, [seen.job for seen in survey.sightings if seen.job.id is None])
    session.flush()
    items_of = items.of_jobs(
        session, (seen.job.id for seen in survey.sightings if seen.job.token and seen.diff.changes)
    )
    for seen in survey.sightings:
        job = seen.job
        for change in seen.diff.changes:
            jobs.note_change(session, job, names.get(job.sweep_id or 0, ""), change)
        if not job.state.is_final:  # an item's end is for `recover` to decide
            for item in items_of[job.id]:
                items.move(session, item, ItemState(job.state), job.cause, job.reason)
        elif job.sweep_id is None:
            jobs.close(session, job)
    for sweep_id in {seen.job.sweep_id for seen in survey.sightings if seen.job.state.is_final} - {None}:
        session.get_one(Sweep, sweep_id).moved_at = survey.now
    samples = [(seen.job.id, sample) for seen in survey.sightings for sample in seen.samples]
    notes = [(seen.job.id, note) for seen in survey.sightings for note in seen.notes]
    usage.deposit(session, samples, notes, survey.now)


def _update(seen: Sighting) -> None:
    job, record, changes = seen.job, seen.diff.job, seen.diff.changes
    if job.state is JobState.HELD and changes:
        job.undecided = False  # that hold is over
    jobs.save_record(job, record)
    requests = (
        seen.ad.requests
        if seen.ad
        else next((event.requests for event in seen.events if event.requests), None)
    )
    if requests and any(requests) and (seen.ad or job.request_memory_mib is None):
        job.request_cpus, job.request_gpus, job.request_memory_mib, job.request_disk_kib = requests
    # An event that the ad has not caught up with keeps the job among those that the next poll looks at.
    in_between = record.trace.vacating_at or record.trace.ending_at
    job.mark = seen.ad.mark if seen.ad and not in_between else None
    if job.sweep_id is None or not changes:
        return
    newly_held = job.state is JobState.HELD
    job.undecided |= job.state.is_final or newly_held or any(change.is_setback for change in changes)
    order = job.order
    if (
        order
        and not job.state.is_final
        and (newly_held or not order.guard.admits(job.state, job.starts, job.cause))
    ):
        job.order = None


def _is_requeued(seen: Sighting) -> bool:
    """Back to idle without a release, which would have made the schedd recount by itself."""
    if (
        not seen.job.token
        or seen.ad is None
        or seen.ad.phase is not Phase.IDLE
        or seen.job.state is JobState.HELD
    ):
        return False
    return seen.job.state is JobState.RUNNING or seen.ad.tries > jobs.trace_of(seen.job).tries


def _has_waiting_jobs(session: Session, schedd: str) -> bool:
    """While a job waits for its first start, the negotiator keeps asking the schedd."""
    waiting = (col(Job.state) == JobState.IDLE, col(Job.host).is_(None), col(Job.sweep_id).is_not(None))
    return session.exec(select(Job.id).where(Job.schedd == schedd, jobs.OPEN, *waiting)).first() is not None


def _is_about_to_move(seen: Sighting, now: float) -> bool:
    """An event comes a moment before the queue shows it, and no later event may come to wake us."""
    trace = seen.diff.job.trace
    latest = max(
        [trace.vacating_at or 0, trace.ending_at or 0, *(event.time for event in seen.events if event.hold)]
    )
    return seen.job.state in (JobState.IDLE, JobState.RUNNING) and abs(now - latest) < _ENDING_SECONDS


def _is_unhurried(session: Session, schedd: Schedd, now: float) -> bool:
    queued: Counter[JobState] = Counter()
    for group in chain.from_iterable(jobs.tally(session, schedd.name).values()):
        queued[group.state] += group.jobs
    pending = (
        select(ItemCount.count)
        .join(Sweep)
        .where(Sweep.schedd == schedd.name, Sweep.state == SweepState.ACTIVE)
    )
    return recounts.can_wait_for_recount(
        idle=queued[JobState.IDLE],
        running=queued[JobState.RUNNING],
        has_pending=any(session.exec(pending.where(ItemCount.state == ItemState.PENDING))),
        refused_seconds_ago=now - schedd.refused_until,
    )


def _commit_logs(session: Session, schedd: str, survey: Survey) -> list[str]:
    """Returns the files of logs that no job writes to any more."""
    in_use = set(session.exec(select(Job.event_log_id).where(Job.schedd == schedd, jobs.OPEN).distinct()))
    spent = []
    for log_id, tail in survey.tails.items():
        row = session.get_one(EventLog, log_id)
        row.offset, row.fingerprint = tail.cursor.offset, tail.cursor.fingerprint
        if clock := tail.cursor.clock:
            row.wall_time, row.utc_offset = clock.wall, clock.offset
        row.intact = row.intact and tail.intact
        if log_id not in in_use and log_id != max(survey.tails):
            spent.append(row.path)
            session.delete(row)
    return spent


def _outstanding(context: Context, session: Session, *, early: bool) -> list[str]:
    """Read from SQL, not from this poll's news, so that a task lost with Redis is sent again."""
    unfinished = sweeps.unfinished(session, context.name)
    open_jobs = select(Job.id).where(Job.schedd == context.name, jobs.OPEN).limit(1)
    troubled = or_(col(Job.undecided), col(Job.needs_edit), col(Job.order).is_not(None))
    schedd = context.row(session)
    wanted = {
        "recover": session.exec(open_jobs.where(col(Job.sweep_id).is_not(None), troubled)).first()
        or schedd.wants_recount
        or (schedd.has_placeholder and not (early and unfinished))
        or any(not early or sweep.state is SweepState.CANCELLING for sweep in unfinished),
        "merge": any(sweep.options.after for sweep in unfinished),
        "top_up": any(sweep.state in (SweepState.ACTIVE, SweepState.WAITING) for sweep in unfinished),
        "look_at_pool": not early and any(sweep.state is SweepState.ACTIVE for sweep in unfinished),
        "record_usage": not early,  # until then, what was deposited is read from its inbox
    }
    return [task for task, is_wanted in wanted.items() if is_wanted]
