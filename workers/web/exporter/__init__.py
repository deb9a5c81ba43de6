"""Prometheus metrics. Each scrape builds them afresh from SQL, and never touches the schedd."""

from orchestrator import __version__
from orchestrator.host.settings import Settings
from orchestrator.store import standstill
from orchestrator.store.database import Store
from orchestrator.store.snapshot import take_snapshot
from workers.web.exporter import jobs, totals
from workers.web.exporter.series import Series


def scrape(store: Store, settings: Settings, now: float) -> bytes:
    with store.read() as session:
        snapshot = take_snapshot(session, now=now, period_seconds=settings.period_seconds)
        stuck = standstill.of_all(session, now)
    series = Series()
    series.set("htco_build_info", (__version__,), 1)
    series.set("htco_poll_interval_seconds", (), settings.poll_seconds)
    totals.add_schedds(series, snapshot)
    totals.add_sweeps(series, snapshot)
    for (user, name), why in stuck.items():
        series.set("htco_sweep_stuck", (user, name, why), 1)
    totals.add_efficiency(series, snapshot)
    totals.add_counters(series, snapshot)
    jobs.add_queue(series, snapshot)
    jobs.add_jobs(series, snapshot, settings.metrics_job_limit)
    return series.text()
