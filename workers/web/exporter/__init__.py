"""Prometheus metrics. Each scrape builds them afresh from SQL, and never touches the schedd."""

from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from orchestrator.store.group import batches, history, review, watched
from orchestrator.store.group.snapshot import hold_reasons, take_snapshot
from orchestrator.store.status import standstill
from orchestrator.version import VERSION
from workers.web.exporter import group, jobs, totals, use
from workers.web.exporter.series import Metrics


def scrape(store: Store, settings: Settings, now: float, service_id: str = "") -> bytes:
    with store.read() as session:
        snapshot = take_snapshot(session, now=now, settings=settings)
        stuck = standstill.of_all(session, now)
        holds = jobs.longest_held(snapshot)
        reasons = hold_reasons(session, [job.id for job in holds])
        reviewed = review.current(session)
        followed = history.followed(session)
        by_hand = batches.shown(session, now) if settings.watches else []
        unmatchable = review.unmatchable(session)
    series = Metrics()
    series.set("htco_build_info", (VERSION,), 1)
    series.set("htco_service_info", (service_id, str(settings.watches).lower()), 1)
    polls = (schedd.polled_at for schedd in snapshot.schedds if schedd.polled_at)
    series.set("htco_up_to_date", (service_id,), any(now - at <= settings.overdue_seconds for at in polls))
    series.set("htco_poll_interval_seconds", (), settings.poll_seconds)
    totals.add_schedds(series, snapshot)
    totals.add_sweeps(series, snapshot)
    for (user, name), why in stuck.items():
        series.set("htco_sweep_stuck", (user, name, why), 1)
    totals.add_efficiency(series, snapshot)
    # Counters that the backfill is still raising would look like a burst of use.
    totals.add_counters(
        series, snapshot, with_ledger=bool(followed) and all(state.read_at for state, _ in followed)
    )
    jobs.add_queue(series, snapshot)
    jobs.add_holds(series, holds, reasons)
    jobs.add_jobs(series, snapshot, settings.metrics_job_limit)
    use.add_use(series, snapshot)
    group.add_caps(series, snapshot)
    group.add_members(series, snapshot)
    group.add_endings(series, snapshot, [*watched.member_sweeps(snapshot), *by_hand], now)
    if settings.watches:
        group.add_by_hand(series, by_hand, unmatchable)
        group.add_history(series, followed)
        group.add_review(series, reviewed)
    if settings.reads_feeds:
        group.add_folder(series, reviewed)
    return series.text()
