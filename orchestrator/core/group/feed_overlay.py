"""X"""

from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.usage.diagnosis import Verdict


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


@dataclass(kw_only=True, slots=True)
class CurrentUsage:
    """Not frozen, which would double the cost of making one for each running job."""

    verdict: Verdict
    source: str | None
    sampled_at: float | None
    trusted_until: float | None
    usual_seconds: float | None  # the median run time of its finished siblings
    straggler: bool
    figures: dict[str, float]
