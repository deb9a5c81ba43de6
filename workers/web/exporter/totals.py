"""Schedds, sweeps, and the counters and histograms that SQL keeps across restarts."""

from orchestrator.core.lifecycle.states import Cause, ItemState, JobState, SweepState
from orchestrator.store.group import ledger
from orchestrator.store.group.feeds import TOLD
from orchestrator.store.group.snapshot import Snapshot
from workers.web.exporter.catalog import CATALOG
from workers.web.exporter.series import Labels, Metrics


def add_schedds(series: Metrics, snapshot: Snapshot) -> None:
    for schedd in snapshot.schedds:
        labels = (schedd.name,)
        if schedd.polled_at is None and not schedd.error:
            continue  # not polled yet, or no longer
        series.set("htco_schedd_up", labels, not schedd.error)
        series.set("htco_last_poll_timestamp_seconds", labels, schedd.polled_at)
        series.set("htco_cap_jobs", labels, schedd.cap)
        series.set("htco_cap_used_jobs", labels, schedd.used)


def add_sweeps(series: Metrics, snapshot: Snapshot) -> None:
    for sweep in snapshot.sweeps.values():
        whose = (sweep.user, sweep.name)
        add_state(series, whose, sweep.state)
        for item_state in ItemState:
            series.set("htco_items", (*whose, item_state), snapshot.items.get((sweep.id, item_state), 0))
        if sweep.tally:
            done = snapshot.items.get((sweep.id, ItemState.DONE), 0)
            series.set("htco_stale_items", whose, min(sweep.tally.stale, done))
            series.set("htco_unchecked_items", whose, min(sweep.tally.unchecked, done))
        if not sweep.state.is_final:
            series.set("htco_credential_expiry_timestamp_seconds", whose, sweep.credential_expires_at)
    for sweep_id, host in snapshot.avoided:
        sweep = snapshot.sweeps[sweep_id]
        series.set("htco_avoided_host", (sweep.user, sweep.name, host), 1)


def add_state(series: Metrics, whose: Labels, present: SweepState) -> None:
    for state in SweepState:
        if state != SweepState.LOADING:
            series.raise_to("htco_sweep_state", (*whose, state), state == present)


def add_efficiency(series: Metrics, snapshot: Snapshot) -> None:
    shown = {(sweep.user, sweep.name) for sweep in snapshot.sweeps.values()}
    shown |= {(count.labels["user"], count.labels["sweep"]) for count in snapshot.counts if not count.is_ours}
    for sums in snapshot.efficiency:
        if sums.sweep is None or (sums.user, sums.sweep) in shown:
            series.set("htco_cpu_efficiency_ratio", (sums.user, sums.sweep or ""), sums.cpu_ratio)
            series.set("htco_memory_efficiency_ratio", (sums.user, sums.sweep or ""), sums.memory_ratio)


def add_counters(series: Metrics, snapshot: Snapshot, *, with_ledger: bool) -> None:
    """Our polls and a member's feed count the same events, so the larger count stands, and never their sum.

    Both only grow. So the series goes on smoothly while either side is down, and when it comes back.
    """
    hidden = () if with_ledger else [metric for metric, _ in ledger.COUNTERS.values()]
    for counted, labels, value, _ in sorted(snapshot.counts, key=lambda count: count.name.startswith(TOLD)):
        name = counted.removeprefix(TOLD)
        family = name if name in CATALOG else name.rpartition("_")[0]
        if family in CATALOG and family not in hidden:  # another version of htco may have counted others
            values = tuple(labels.get(label, "") for label in CATALOG[family].labels)
            if name != counted:
                series.raise_to(name, values, value)
            elif family == name:
                series.add(name, values, value)
            else:
                series.histogram(family, values)[labels.get("le", "sum")] = value
    _start_at_zero(series, snapshot)
    if with_ledger:
        _start_ledger_at_zero(series, snapshot)


def _start_ledger_at_zero(series: Metrics, snapshot: Snapshot) -> None:
    """Jobs that used nothing have a ratio of zero, where a missing series would give none."""
    metrics = [metric for metric, _ in ledger.COUNTERS.values()]
    for count in snapshot.counts:
        if count.name in metrics:
            for metric in metrics:
                series.add(metric, tuple(count.labels.get(label, "") for label in CATALOG[metric].labels), 0)


def _start_at_zero(series: Metrics, snapshot: Snapshot) -> None:
    """rate() misses the step with which a series appears."""
    for task in {count.labels["task"] for count in snapshot.counts if "task" in count.labels}:
        series.add("htco_task_errors_total", (task,), 0)
    unfinished = {(sweep.user, sweep.name) for sweep in snapshot.sweeps.values() if not sweep.state.is_final}
    unfinished |= {
        (member.user, sweep.name)
        for member in snapshot.members
        for sweep in member.head.sweeps
        if not sweep.state.is_final
    }
    watched = {(job.user, job.stamped_sweep or "") for job in snapshot.jobs if job.sweep_id is None}
    watched |= {(idle.user, idle.stamped_sweep or "") for idle in snapshot.idle if idle.sweep_id is None}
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
