"""The queue: counts of all jobs by user and sweep, and series of their own for a bounded choice."""

from collections import Counter

from orchestrator.core.states import JobState
from orchestrator.core.units import MIB
from orchestrator.store.snapshot import JobRow, Snapshot
from workers.web.exporter.catalog import METRIC_OF_FIGURE
from workers.web.exporter.series import Labels, Series

_LONGEST_LABEL = 100


def add_queue(series: Series, snapshot: Snapshot) -> None:
    groups = {(sweep.user, sweep.name, sweep.schedd) for sweep in snapshot.sweeps.values()}
    for idle in snapshot.idle:
        groups.add(group := (idle.user, _sweep(snapshot, idle.sweep_id), idle.schedd))
        series.add("htco_jobs", (*group, JobState.IDLE), idle.jobs)
        series.set("htco_oldest_idle_timestamp_seconds", group, idle.oldest_since)
    for job in snapshot.jobs:
        groups.add(group := (job.user, _sweep(snapshot, job.sweep_id), job.schedd))
        series.add("htco_jobs", (*group, job.state), 1)
        if usage := snapshot.usage.get(job.id):
            series.add("htco_running_jobs", (*group, usage.verdict), 1)
            series.add("htco_slow_jobs", group, usage.straggler)
        else:
            series.add("htco_held_jobs", (*group, _hold_cause(job)), 1)
    for group in groups:
        series.add("htco_slow_jobs", group, 0)
        for state in (JobState.IDLE, JobState.RUNNING, JobState.HELD):
            series.add("htco_jobs", (*group, state), 0)


def add_jobs(series: Series, snapshot: Snapshot, limit: int) -> None:
    chosen = _most_telling_first(snapshot)[:limit]
    series.set("htco_jobs_left_out", (), len(snapshot.jobs) - len(chosen))
    for job in chosen:
        _add_job(series, snapshot, job)


def _most_telling_first(snapshot: Snapshot) -> list[JobRow]:
    """Troubled jobs first. Each user, sweep and trouble takes turns, so every alert has a job to name."""
    seen: Counter[object] = Counter()
    ranks = {}
    for job in snapshot.jobs:
        troubles = snapshot.troubles(job)
        seen[kind := (job.user, job.sweep_id, troubles)] += 1
        ranks[job.id] = (not troubles, seen[kind])
    return sorted(snapshot.jobs, key=lambda job: ranks[job.id])


def _add_job(series: Series, snapshot: Snapshot, job: JobRow) -> None:
    key: Labels = (job.schedd, job.job_id)
    whose = (*key, job.user, _sweep(snapshot, job.sweep_id))
    item = str(snapshot.first_items.get(job.id, ""))
    texts = ((text or "")[:_LONGEST_LABEL] for text in (job.batch_name, job.host))
    series.set("htco_job_info", (*whose, item, *texts), 1)
    series.set("htco_job_request_cpus", key, job.request_cpus)
    series.set("htco_job_request_gpus", key, job.request_gpus)
    series.set("htco_job_request_memory_bytes", key, job.request_memory_mib and job.request_memory_mib * MIB)
    usage = snapshot.usage.get(job.id)
    if usage is None:
        series.set("htco_job_held", (*whose, _hold_cause(job)), 1)
        return
    series.set("htco_job_verdict", (*whose, usage.verdict), 1)
    series.set("htco_job_slow", whose, 1 if usage.straggler else None)
    series.set("htco_job_start_timestamp_seconds", key, job.started_at)
    series.set("htco_job_usual_run_seconds", key, usage.usual_seconds)
    series.set("htco_job_sample_timestamp_seconds", (*key, usage.source or ""), usage.sampled_at)
    series.set("htco_job_request_memory_bytes", key, usage.figures.get("granted_memory_bytes"))
    for figure, name in METRIC_OF_FIGURE.items():
        series.set(name, key, usage.figures.get(figure))


def _sweep(snapshot: Snapshot, sweep_id: int | None) -> str:
    return "" if sweep_id is None else snapshot.sweeps[sweep_id].name


def _hold_cause(job: JobRow) -> str:
    return job.cause or "unknown"
