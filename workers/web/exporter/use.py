"""What running jobs request, use and leave unused, by user and sweep. The series limit does not cut these."""

from collections import defaultdict
from collections.abc import Sequence

from orchestrator.core.group.feed_overlay import JobRow
from orchestrator.core.units import MIB
from orchestrator.store.group.snapshot import Snapshot
from workers.web.exporter.series import Labels, Metrics


def add_use(series: Metrics, snapshot: Snapshot) -> None:
    running: dict[Labels, list[tuple[JobRow, dict[str, float]]]] = defaultdict(list)
    for job in snapshot.jobs:
        if (usage := snapshot.usage.get(job.id)) and not (job.role and job.role.takes_no_slot):
            running[job.user, snapshot.sweep_of(job)].append((job, usage.figures))
    for whose, jobs in running.items():
        cores = [
            (job.request_cpus or used.get("granted_cpus") or 1, used.get("cpu_cores")) for job, used in jobs
        ]
        memory = [
            (
                used.get("granted_memory_bytes") or (job.request_memory_mib or 0) * MIB,
                used.get("memory_bytes") or used.get("peak_memory_bytes"),
            )
            for job, used in jobs
        ]
        gpus = [(job.request_gpus, _gpus_busy(used)) for job, used in jobs if job.request_gpus]
        for resource, pairs in (("cores", cores), ("memory_bytes", memory), ("gpus", gpus)):
            _add(series, whose, resource, pairs)
        for rate in ("read_bytes_per_second", "write_bytes_per_second"):
            if rates := [value for _, used in jobs if (value := used.get(rate)) is not None]:
                series.set(f"htco_{rate}", whose, sum(rates))


def _gpus_busy(used: dict[str, float]) -> float | None:
    busy = used.get("gpus_busy")
    return used.get("lifetime_gpus_busy") if busy is None else busy


def _add(series: Metrics, whose: Labels, resource: str, pairs: Sequence[tuple[float, float | None]]) -> None:
    """Each pair is a job's request and its use. One that is not measured yet neither uses nor wastes."""
    series.set(f"htco_requested_{resource}", whose, sum(asked for asked, _ in pairs) if pairs else None)
    if measured := [(asked, used) for asked, used in pairs if used is not None]:
        series.set(f"htco_used_{resource}", whose, sum(used for _, used in measured))
        series.set(
            f"htco_unused_{resource}", whose, sum(asked - used for asked, used in measured if asked > used)
        )
