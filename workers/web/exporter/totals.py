"""Schedds, sweeps, and the counters and histograms that SQL keeps across restarts."""

from orchestrator.core.states import Cause, ItemState, JobState, SweepState
from orchestrator.store.snapshot import Snapshot
from workers.web.exporter.catalog import CATALOG
from workers.web.exporter.series import Series


def add_schedds(series: Series, snapshot: Snapshot) -> None:
    for schedd in snapshot.schedds:
        labels = (schedd.name,)
        if schedd.polled_at is None and not schedd.error:
            continue  # not polled yet, or no longer
        series.set("htco_schedd_up", labels, not schedd.error)
        series.set("htco_last_poll_timestamp_seconds", labels, schedd.polled_at)
        series.set("htco_cap_jobs", labels, schedd.cap)
        series.set("htco_cap_used_jobs", labels, schedd.used)


def add_sweeps(series: Series, snapshot: Snapshot) -> None:
    for sweep in snapshot.sweeps.values():
        whose = (sweep.user, sweep.name)
        for state in SweepState:
            if state != SweepState.LOADING:
                series.set("htco_sweep_state", (*whose, state), state == sweep.state)
        for item_state in ItemState:
            series.set("htco_items", (*whose, item_state), snapshot.items.get((sweep.id, item_state), 0))
        if not sweep.state.is_final:
            series.set("htco_credential_expiry_timestamp_seconds", whose, sweep.credential_expires_at)
    for sweep_id, host in snapshot.avoided:
        sweep = snapshot.sweeps[sweep_id]
        series.set("htco_avoided_host", (sweep.user, sweep.name, host), 1)


def add_efficiency(series: Series, snapshot: Snapshot) -> None:
    shown = {None, *(sweep.name for sweep in snapshot.sweeps.values())}
    for sums in snapshot.efficiency:
        for name, used, requested in (
            ("htco_cpu_efficiency_ratio", sums.cpu_seconds, sums.requested_cpu_seconds),
            ("htco_memory_efficiency_ratio", sums.memory_bytes, sums.requested_memory_bytes),
        ):
            if sums.sweep in shown and requested:
                series.set(name, (sums.user, sums.sweep or ""), used / requested)


def add_counters(series: Series, snapshot: Snapshot) -> None:
    for name, labels, value in snapshot.counts:
        family = name if name in CATALOG else name.rpartition("_")[0]
        if family in CATALOG:  # else another version of htco counted it
            values = tuple(labels.get(label, "") for label in CATALOG[family].labels)
            if family == name:
                series.add(name, values, value)
            else:
                series.histogram(family, values)[labels.get("le", "sum")] = value
    _start_at_zero(series, snapshot)


def _start_at_zero(series: Series, snapshot: Snapshot) -> None:
    """rate() misses the step with which a series appears."""
    for task in {labels["task"] for _, labels, _ in snapshot.counts if "task" in labels}:
        series.add("htco_task_errors_total", (task,), 0)
    unfinished = {(sweep.user, sweep.name) for sweep in snapshot.sweeps.values() if not sweep.state.is_final}
    watched = {(job.user, "") for job in snapshot.jobs if job.sweep_id is None}
    watched |= {(idle.user, "") for idle in snapshot.idle if idle.sweep_id is None}
    for whose in unfinished | watched:
        series.add("htco_evictions_total", whose, 0)
        series.histogram("htco_wait_seconds", whose)
        series.histogram("htco_run_seconds", whose)
        for state in JobState:
            if state != JobState.SUBMITTING:
                series.add("htco_transitions_total", (*whose, state), 0)
            if state.is_final:
                series.add("htco_outcomes_total", (*whose, state), 0)
    for whose in unfinished:
        series.add("htco_resubmissions_total", whose, 0)
        for cause in Cause:
            series.add("htco_retries_total", (*whose, cause), 0)
