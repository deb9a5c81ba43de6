"""Look over everybody's jobs for failing batches and bad hosts, charge running jobs, and ask for quotas."""

import logging
import math

from orchestrator.core.group import ledger, review
from orchestrator.core.group.quotas import Accounting
from orchestrator.core.group.review import Findings, JobLook
from orchestrator.core.recovery import host_runs
from orchestrator.core.status import matching
from orchestrator.core.status.matching import Wait
from orchestrator.core.status.standstill import FIRST_LOOK_SECONDS
from orchestrator.errors import UnavailableError
from orchestrator.store.group import batches, feeds, history, member_sweeps
from orchestrator.store.group import ledger as stored_ledger
from orchestrator.store.group import review as stored
from workers.runtime.context import Context

log = logging.getLogger(__name__)

_MOST_RUNS = 20_000
_MOST_HOSTS = 100
_METERS_AT_ONCE = 2000
_SLOW_SECONDS = 120  # between accruals, and between questions to the collector


def review_group(context: Context) -> None:
    now = context.clock()
    with context.store.read() as session:
        runs = stored.runs(session, now - review.RECENT_SECONDS, _MOST_RUNS)
        hosts = stored_ledger.totals(session, now - ledger.DAY, math.inf, of_hosts=True)
        before = stored.current(session).findings
        accrued_at = history.state_of(session, context.name, now).accrued_at
    ranked = sorted(hosts.items(), key=lambda pair: -pair[1].failed - pair[1].evictions)
    findings = Findings(
        review.failing_batches(runs),
        dict(list(host_runs.bad_hosts(runs, (), now).items())[:_MOST_HOSTS]),
        {
            host: (round(amounts.jobs), round(amounts.failed), round(amounts.evictions))
            for (_, host), amounts in ranked[:_MOST_HOSTS]
            if host
        },
    )
    if findings != before:
        with context.store.write() as session:
            stored.note_findings(session, findings)
    with context.store.read() as session:
        uncorrected = feeds.failed_despite_their_exit(session)
    if uncorrected:
        with context.store.write() as session:
            feeds.note_failures(session, uncorrected)
    if now - accrued_at >= min(_SLOW_SECONDS, context.settings.period_seconds):
        _accrue(context, now)
        _ask_for_quotas(context, now)
        _look_at_waiting_jobs(context, now)


def _accrue(context: Context, now: float) -> None:
    """Charge running jobs, so that the counters grow while a job runs and do not leap at its end."""
    with context.store.write() as session:
        state = history.state_of(session, context.name, now)
        history.note_accrual(state, now)
        stored_ledger.tidy(session, context.name, state.read_at or 0, now)
        member_sweeps.expire(session, now)
        batches.expire(session, now - context.settings.watched_days * ledger.DAY)
        # A job may have ended since the last tick, and a counter cannot take back what it was charged.
        until = (context.row(session).polled_at or 0) - 2 * context.settings.poll_seconds
    with context.store.read() as session:
        job_ids = [mark.job_id for mark in stored_ledger.running(session, context.name)]
    for first in range(0, len(job_ids), _METERS_AT_ONCE):
        with context.store.write() as session:
            meters = stored_ledger.meters(session, context.name, job_ids[first : first + _METERS_AT_ONCE])
            readings = {
                mark: meter.reading for mark, meter in meters.items() if meter.reading.spent.running_since
            }
            stored_ledger.charge(session, context.name, meters, readings, until)


def _ask_for_quotas(context: Context, now: float) -> None:
    try:
        accounting = context.schedd.accounting()
    except UnavailableError as error:
        log.info("No quotas or fair shares this time. %s", error)
        accounting = Accounting()
    with context.store.write() as session:
        queued = stored.queued_users(session)
        users = {*queued, *stored_ledger.users_since(session, now - ledger.DAY)}
        stored.note_accounting(session, accounting.of(users, context.settings.watch_groups, queued))


def _look_at_waiting_jobs(context: Context, now: float) -> None:
    """Find the jobs that were submitted by hand, and that no machine would take."""
    with context.store.read() as session:
        waiting = stored.waiting_by_hand(session, context.name, now - FIRST_LOOK_SECONDS)
        before = stored.current(session).looks.get(context.name, [])
    looks = {look.job: look for look in before if look.job in waiting}
    if due := review.looks_due(list(waiting), before, now):
        found = context.schedd.matches([waiting[key] for key in due])
        for key in due:
            why = matching.judge(found[waiting[key]]) if waiting[key] in found else None
            looks[key] = JobLook(key, now, why.evidence if why and why.wait is Wait.UNMATCHABLE else None)
    if list(looks.values()) != before:
        with context.store.write() as session:
            stored.note_looks(session, context.name, list(looks.values()))
