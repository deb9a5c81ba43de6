"""Poll the schedd, commit what changed, and name the tasks that have work to do."""

import logging
from collections import Counter
from itertools import chain
from pathlib import Path

from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.polling.evidence import Phase
from orchestrator.core.polling.polls import SiteLimit
from orchestrator.core.status.standstill import SLOW_POLL_SECONDS
from orchestrator.core.submitting import recounts
from orchestrator.errors import UnavailableError
from orchestrator.store.database import Session
from orchestrator.store.group import batches, ledger
from orchestrator.store.polling import event_logs, jobs, schedds, sightings
from orchestrator.store.polling.sightings import Sighting
from orchestrator.store.submitting import pace, room
from orchestrator.store.tables import Schedd
from workers.runtime import reactions, wakeups
from workers.runtime.context import Context
from workers.tasks.poll import strays
from workers.tasks.poll.survey import Survey, Surveyor

log = logging.getLogger(__name__)

_LIMIT_SECONDS = 300  # MAX_JOBS_PER_OWNER is read again after this long
_ENDING_SECONDS = 10  # how long after its last event a job is expected to leave the queue


def poll(context: Context, *, early: bool = False, scan: bool = True) -> list[str]:
    """An early poll leaves watched jobs to the next tick. Without `scan`, only its own moves bring tasks."""
    with context.lock():
        with context.store.read() as session:
            schedd = context.row(session)
        started_at = context.clock()
        if started_at < schedd.retry_at:
            return []
        try:
            surveyor = Surveyor(context, schedd, watch=not early)
        except UnavailableError as error:
            with context.store.write() as session:
                schedds.note_failed_poll(context.row(session), str(error), context.settings, context.clock())
            raise
        wakeups.keep_quiet(
            context.redis, context.home, context.name, query_seconds=context.clock() - started_at
        )
        limit = _owner_limit(context, schedd)
        surveyor.resolve_submits()
        survey = surveyor.survey()
        strays.free_checkpoints(context, survey.kept)
        stray = strays.clear(context, survey.strays)
        with context.store.write() as session:
            is_requeued = any(map(_is_requeued, survey.sightings))
            sightings.commit(session, survey.sightings, survey.now, with_batches=context.settings.watches)
            if context.settings.watches:
                ledger.take_sightings(session, context.name, survey.sightings, survey.now)
                if not early:
                    batches.take_factories(session, context.name, survey.factories, survey.now)
            schedd = context.row(session)
            schedds.note_queue(schedd, survey.count, stray, limit, context.settings)
            spent_logs = _commit_poll(context, session, schedd, survey)
            # While a job waits for its first start, the negotiator keeps asking the schedd.
            if is_requeued and not jobs.any_awaits_first_start(session, schedd.name):
                room.want_recount(schedd)
            elif schedd.needs_placeholder and not early:
                times = pace.idle_since_and_last_start(session, schedd.name)
                if recounts.may_be_unoffered(*times, schedd.recounted_at, survey.now):
                    room.want_recount(schedd)
            tasks = reactions.outstanding(session, schedd, survey.now, is_tick=not early) if scan else []
            is_unhurried = _is_unhurried(session, schedd, survey.now)
            if not early:
                jobs.expire_watched(session, survey.now - context.settings.watched_days * 86400)
    if is_unhurried and survey.exhausted:
        wakeups.let_news_wait(context.redis, context.home, context.name, recounts.MIN_GAP_SECONDS)
    for path in spent_logs:
        Path(path).unlink(missing_ok=True)
    if not survey.exhausted or any(_is_about_to_move(seen, survey.now) for seen in survey.sightings):
        context.wake()
    if not early:
        tasks += ["repair"] * context.settings.repair_my_jobs
        tasks += ["follow_history", "review_group"] * context.settings.watches
    return tasks


def _owner_limit(context: Context, schedd: Schedd) -> SiteLimit:
    now = context.clock()
    # After an outage the schedd may have been restarted with another limit.
    if schedd.error is None and now - (schedd.limit_read_at or 0) < _LIMIT_SECONDS:
        return SiteLimit(schedd.owner_limit, schedd.limit_read_at, schedd.needs_placeholder)
    needs_placeholder = schedd.needs_placeholder
    try:
        needs_placeholder = context.schedd.needs_placeholder()
        return SiteLimit(context.schedd.owner_limit(), now, needs_placeholder)
    except UnavailableError as error:
        log.info("MAX_JOBS_PER_OWNER cannot be read, so only refusals will show it. %s", error)
        return SiteLimit(schedd.owner_limit, now, needs_placeholder)


def _commit_poll(context: Context, session: Session, schedd: Schedd, survey: Survey) -> list[str]:
    """Returns the files of the event logs that no job writes to any more."""
    took_before = schedd.poll_took
    schedds.note_poll(schedd, survey.now, context.settings, context.clock())
    if schedd.poll_took > SLOW_POLL_SECONDS >= took_before:
        log.warning("A poll of %s took %.0f s. Sweeps go on, but more slowly.", schedd.name, schedd.poll_took)
    gone = [seen.job for seen in survey.sightings if not seen.in_queue and seen.job.state.is_final]
    schedds.move_anchor(session, schedd, gone)
    for key, tail in survey.tails.items():
        event_logs.advance(session, key, tail.cursor, is_intact=tail.intact)
    return event_logs.drop_spent(session, schedd.name, survey.tails)


def _is_requeued(seen: Sighting) -> bool:
    """Whether a job is idle again without a release, which would have made the schedd recount by itself."""
    if (
        not seen.job.token
        or seen.ad is None
        or seen.ad.phase is not Phase.IDLE
        or seen.job.state is JobState.HELD
    ):
        return False
    return seen.job.state is JobState.RUNNING or seen.ad.tries > jobs.trace_of(seen.job).tries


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
    return recounts.can_wait_for_recount(
        idle=queued[JobState.IDLE],
        running=queued[JobState.RUNNING],
        has_pending=pace.has_pending_items(session, schedd.name),
        refused_seconds_ago=now - schedd.refused_until,
    )
