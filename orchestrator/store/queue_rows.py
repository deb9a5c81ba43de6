"""Queued jobs, with only the columns that a scrape reads."""

from typing import NamedTuple

from orchestrator.core.states import Cause, JobState


class JobRow(NamedTuple):
    id: int
    schedd: str
    sweep_id: int | None
    user: str
    cluster: int
    proc: int
    state: JobState
    cause: Cause | None
    host: str | None
    batch_name: str | None
    started_at: float | None
    changed_at: float
    request_cpus: int | None
    request_gpus: int | None
    request_memory_mib: int | None
    stamped_sweep: str | None
    stamped_item: int | None

    @property
    def job_id(self) -> str:
        return f"{self.cluster}.{self.proc}"


class IdleJobs(NamedTuple):
    schedd: str
    sweep_id: int | None
    stamped_sweep: str | None
    user: str
    jobs: int
    oldest_since: float
