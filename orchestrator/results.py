"""The dicts that `resources`, `diagnose`, `report`, `provenance`, `usage`, `hosts` and dry runs return."""

from typing import Any, Literal, NotRequired, TypedDict

from orchestrator.core.lifecycle.states import ItemState, JobState
from orchestrator.core.usage.comparison import Comparison
from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.core.usage.report import CrowdedHost, Distribution, SlowHost
from orchestrator.core.usage.samples import Source

# The keys are the names in core/usage/figures.py, and a few derived ones. What is not known is absent.
Figures = dict[str, float]
# The keys are `start`, `end`, `source` and the period's figures. A TypedDict cannot leave keys open.
Period = dict[str, Any]


class JobAttempt(TypedDict):
    job_id: str | None
    host: str | None
    state: JobState


class JobFacts(TypedDict):
    job_id: str | None
    schedd: str
    sweep: str | None  # None for a watched job, as is the index
    index: int | None
    user: str
    state: JobState
    host: str | None
    command: str | None
    requests: dict[str, float]  # cpus, gpus, memory_bytes and disk_bytes, as far as they are known
    submitted_at: float
    started_at: float | None
    ended_at: float | None
    evictions: int
    attempts: list[JobAttempt]


class Measured(TypedDict):
    source: Source
    time: float


class Resources(TypedDict):
    job: JobFacts
    summary: Figures
    sources: dict[str, Measured]  # by figure
    no_probe: str | None  # why the probe has not reported
    periods: list[Period]


class HowItFailed(TypedDict):
    state: JobState  # in a bundle, the item's own
    reason: str
    message: str  # the last error line; empty if there is none, or the job is only watched
    stderr: str | None  # the end of its stderr


class Diagnosis(TypedDict):
    job: JobFacts
    failure: HowItFailed | None
    verdict: Verdict
    early_verdict: Verdict | None  # what the samples so far show, while `verdict` waits for a whole period
    evidence: list[str]
    advice: list[str]
    straggler: bool
    comparisons: list[Comparison]


class LostSeconds(TypedDict):
    evictions: float
    failures: float
    transfer: NotRequired[float]


class RepeatedInput(TypedDict):
    path: str
    bytes: int
    times: int


class Report(TypedDict):
    name: str
    jobs: int
    complete: bool  # false if only the latest jobs were read
    no_probe: str | None
    run_seconds: Distribution | None
    peak_memory_bytes: Distribution | None
    efficiency: dict[str, float]  # used over requested, for cpu, memory and gpu as far as they are known
    verdicts: dict[Verdict, int]
    useful_seconds: float
    lost_seconds: LostSeconds
    slow_hosts: list[SlowHost]
    crowded_hosts: list[CrowdedHost]
    repeated_inputs: list[RepeatedInput]
    requests: dict[str, str]  # submit commands for next time
    should_bundle: bool


class RunPlan(TypedDict):
    """What a command would run of one sweep."""

    name: str
    items: int
    because: dict[str, int]  # the commonest reasons
    core_hours: float | None  # from the run times so far; None if there are none
    dropped: NotRequired[int]  # only an update has this and `stale`
    stale: NotRequired[int]  # done items, which it would not run


class FileFacts(TypedDict):
    path: str
    fingerprint: str | None  # the start of its SHA-256 or, for a large file, SIZE:NANOSECONDS; None if absent
    use: NotRequired[str]  # code, declared, read or mentioned


class ParentItems(TypedDict):
    sweep: str
    first: int
    last: int
    count: int  # a group has only some of those in between


class AcceptanceFacts(TypedDict):
    time: float
    despite: str


class Provenance(TypedDict):
    sweep: str
    index: int
    params: dict[str, str]
    state: ItemState
    command: str | None
    folder: str
    job_id: str | None  # None, like the host and the times, for an item that --skip-existing took
    host: str | None
    submitted_at: float | None
    started_at: float | None
    ended_at: float | None
    recorded: bool  # false for an item from before there were records
    dependencies: list[FileFacts]
    packages: dict[str, str]
    variables: list[str]
    commit: str | None
    dirty: bool | None
    parents: list[ParentItems]
    outputs: list[FileFacts]
    not_followed: list[str]
    written: list[str]  # patterns that were taken for the sweep's own output
    accepted: AcceptanceFacts | None
    stale: bool | None  # None if it could not be checked
    changes: list[str]


UsageKey = Literal["user", "group", "sweep", "batch", "host"]


class Usage(TypedDict):
    """A row of `htco usage`. It has the key that was asked for; a sweep or batch comes with its user."""

    user: NotRequired[str]
    group: NotRequired[str | None]
    sweep: NotRequired[str | None]
    batch: NotRequired[str | None]
    host: NotRequired[str | None]
    jobs: int  # jobs that ended in the period, or are running
    failed: int
    evictions: int
    core_hours: float
    used_core_hours: float
    gpu_hours: float
    used_gpu_hours: float | None
    gb_hours: float
    used_gb_hours: float
    complete: bool  # false if history lacks some of the period's jobs
    wasted_core_hours: float  # requested and not used
    previous_core_hours: float | None  # in the period before; None if history lacks some of that


class Host(TypedDict):
    host: str | None
    jobs: int
    failed: int
    evictions: int
    speed: float | None  # 1 is the median host of the same batches
    bad: bool  # its latest jobs have failed, and their siblings do well elsewhere
    complete: bool


class Holding(TypedDict):
    """Some of htco's own files in a project, as `clean` has found them. Folders count as files."""

    name: str
    what: str
    files: int
    bytes: int
    freed_files: int
    freed_bytes: int
    kept_because: str | None
