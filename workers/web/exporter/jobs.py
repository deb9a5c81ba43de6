"""The queue: counts of all jobs by user and sweep, and series of their own for a bounded choice."""

from collections import Counter
from collections.abc import Mapping

from orchestrator.core.group.feed_overlay import JobRow
from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.units import MIB
from orchestrator.store.group.snapshot import Snapshot
from workers.web.exporter.catalog import METRIC_OF_FIGURE
from workers.web.exporter.series import LONGEST_LABEL, Labels, Metrics, label


def add_queue(series: Metrics, snapshot: Snapshot) -> None:
    groups = {(sweep.user, sweep.name, sweep.schedd) for sweep in snapshot.sweeps.values()}
    groups |= {
        (member.user, sweep.name, sweep.schedd) for member in snapshot.members for sweep in member.head.sweeps
    }
    for idle in snapshot.idle:
        groups.add(group := (idle.user, snapshot.sweep_of(idle), idle.schedd))
        series.add("htco_jobs", (*group, JobState.IDLE), idle.jobs)
        series.set("htco_oldest_idle_timestamp_seconds", group, idle.oldest_since)
    held: Counter[Labels] = Counter()
    running: Counter[tuple[Labels, str, bool]] = Counter()
    for job in snapshot.jobs:
        group = (job.user, snapshot.sweep_of(job), job.schedd)
        if usage := snapshot.usage.get(job.id):
            running[group, usage.verdict, usage.straggler] += 1
        else:
            held[*group, _hold_cause(job)] += 1
            groups.add(group)
    for labels, jobs in held.items():
        series.add("htco_jobs", (*labels[:3], JobState.HELD), jobs)
        series.set("htco_held_jobs", labels, jobs)
    for (whose, verdict, is_slow), jobs in running.items():
        series.add("htco_jobs", (*whose, JobState.RUNNING), jobs)
        series.add("htco_running_jobs", (*whose, verdict), jobs)
        series.add("htco_slow_jobs", whose, jobs * is_slow)
    for whose in {*groups, *(whose for whose, _, _ in running)}:
        series.add("htco_slow_jobs", whose, 0)
        for state in (JobState.IDLE, JobState.RUNNING, JobState.HELD):
            series.add("htco_jobs", (*whose, state), 0)


def longest_held(snapshot: Snapshot) -> list[JobRow]:
    """One job for each user and cause, as there is one alert. That bounds the series with a hold's reason."""
    held = sorted(
        (job for job in snapshot.jobs if job.state is JobState.HELD), key=lambda job: job.changed_at
    )
    return list({(job.user, job.cause): job for job in reversed(held)}.values())


def add_holds(series: Metrics, longest: list[JobRow], reasons: Mapping[int, str]) -> None:
    for job in longest:
        whose = (job.user, _hold_cause(job))
        reason = label(reasons.get(job.id, ""))
        series.set(
            "htco_oldest_hold_timestamp_seconds", (*whose, job.schedd, job.job_id, reason), job.changed_at
        )


def add_jobs(series: Metrics, snapshot: Snapshot, limit: int) -> None:
    chosen = snapshot.most_telling_first()[:limit]
    series.set("htco_jobs_left_out", (), len(snapshot.jobs) - len(chosen))
    for job in chosen:
        _add_job(series, snapshot, job)


def _add_job(series: Metrics, snapshot: Snapshot, job: JobRow) -> None:
    key: Labels = (job.schedd, job.job_id)
    whose = (*key, job.user, snapshot.sweep_of(job))
    item = snapshot.first_items.get(job.id, job.stamped_item)
    texts = ((text or "")[:LONGEST_LABEL] for text in (job.batch_name, job.host))
    series.set("htco_job_info", (*whose, "" if item is None else str(item), *texts), 1)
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


def _hold_cause(job: JobRow) -> str:
    return job.cause or "unknown"
