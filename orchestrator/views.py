"""What the Python API returns and `--json` prints. Times are seconds since the epoch; None is not known."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from orchestrator.core.group.quotas import Holder, Quota
from orchestrator.core.lifecycle.states import Cause, ItemState, JobState, SweepState

KINDS = {"sweep": "sweep", "dag": "DAG", "factory": "factory", "batch": "batch"}  # as they are written


@dataclass(frozen=True, kw_only=True)
class Status:
    name: str
    state: SweepState
    counts: dict[ItemState, int]  # every state is there
    reason: str | None  # why it is paused, halted or not moving, and how its --on-finish has failed
    schedd: str
    folder: str = ""  # from which it was submitted
    created_at: float
    finished_at: float | None
    seconds_left: float | None
    evictions: int
    resubmissions: int
    avoided_hosts: list[str]
    avoided_because: dict[str, str] = field(default_factory=dict)  # by host
    options: dict[str, Any]
    fallbacks: list[str] = field(default_factory=list)  # what its schedd's jobs do without, in sentences
    resumed_at: float | None = None  # when it last got work again after it had ended
    dropped: dict[ItemState, int] = field(
        default_factory=dict
    )  # those of `counts` that an update has dropped
    stale: int = 0  # this and `unchecked` count done items
    stale_because: dict[str, int] = field(default_factory=dict)  # the commonest reasons
    unchecked: int = 0  # neither current nor stale, as for a file that cannot be reached
    unchecked_because: dict[str, int] = field(default_factory=dict)
    not_followed: list[str] = field(default_factory=list)  # what is mentioned, but cannot make an item stale
    checked_at: float | None = None

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def finished(self) -> int:
        return sum(count for state, count in self.counts.items() if state.is_final)

    @property
    def ok(self) -> bool:
        """Whether every item is done and current."""
        return self.state is SweepState.DONE and not self.stale and not self.unchecked

    def __repr__(self) -> str:
        """The text is short, since a notebook shows it after each `wait`."""
        counts = ", ".join(f"{count:,} {state}" for state, count in shown_counts(self).items())
        return f"<Status of {self.name}: {self.state}; {counts}>"


@dataclass(frozen=True, kw_only=True)
class Schedd:
    name: str
    host: str  # of the service that polls it
    cap: int | None
    used: int | None
    polled_at: float | None  # the last good poll
    error: str | None


@dataclass(frozen=True, kw_only=True)
class Attempt:
    job_id: str | None
    state: JobState
    cause: Cause | None
    host: str | None
    exit_code: int | None
    exit_signal: int | None
    evictions: int
    submitted_at: float
    started_at: float | None
    ended_at: float | None
    command: str | None = None  # the command line that it ran


@dataclass(frozen=True, kw_only=True)
class Item:
    index: int
    params: dict[str, str]
    state: ItemState
    cause: Cause | None
    reason: str | None
    attempts: list[Attempt]
    dropped: bool = False  # an update no longer lists it
    stale: bool | None = False  # None if that could not be checked; `reason` says why


class Call(Item):
    """An ended item of a function's sweep."""

    _read: Callable[[int], Any]

    @classmethod
    def of(cls, item: Item, read: Callable[[int], Any]) -> "Call":
        call = cls(**vars(item))
        object.__setattr__(call, "_read", read)
        return call

    def result(self) -> Any:
        """Return what the call returned, or raise what it raised."""
        return self._read(self.index)


@dataclass(frozen=True, kw_only=True)
class Event:
    """A transition of a job or, with an `action`, what htco decided about it."""

    id: int
    time: float
    schedd: str
    job_id: str | None
    user: str
    sweep: str | None  # None for a watched job
    indexes: list[int]  # the items that the job runs
    old: JobState
    new: JobState
    action: str | None
    cause: Cause | None
    reason: str | None
    host: str | None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Event":
        typed: dict[str, Any] = {"old": JobState(data["old"]), "new": JobState(data["new"])}
        typed["cause"] = data["cause"] and Cause(data["cause"])
        return cls(**data | typed)


@dataclass(frozen=True, kw_only=True)
class Message:
    """Those items of a `Failure` whose programs said the same."""

    text: str  # their last error line, with numbers and paths masked; empty if they said nothing
    count: int
    is_estimate: bool = False  # the count is scaled up from a sample
    shared: list[str]  # sentences on what they have in common
    index: int  # the index of the first item
    stderr: str | None  # the end of the first item's stderr
    command: str  # the command that reruns them


@dataclass(frozen=True, kw_only=True)
class Failure:
    """Items that ended alike, and one of them as an example."""

    cause: Cause
    state: ItemState
    count: int
    reason: str | None
    hosts: dict[str, int]  # of the first 2,000 items
    examples: list[Item]
    stderr: str | None  # the end of the first example's stderr
    command: str  # the command that reruns them
    shared: list[str] = field(default_factory=list)  # sentences on what they have in common
    messages: list[Message] = field(default_factory=list)  # the commonest


@dataclass(frozen=True, kw_only=True)
class Logs:
    """A path is None if the description names no such file, and a text if the file is not there."""

    job_id: str | None
    stdout_path: str | None
    stdout: str | None
    stderr_path: str | None
    stderr: str | None
    overwritten: bool = False  # the sweep that `--again` started has written these files since


@dataclass(frozen=True, kw_only=True)
class Trouble:
    """Jobs that are in trouble alike, and the oldest of them."""

    kind: str  # "held", "slow" or a verdict
    cause: Cause | None  # of a hold
    count: int
    schedd: str
    job_id: str

    @property
    def job(self) -> str:
        """Name the job in the form that commands take."""
        return f"{self.job_id}@{self.schedd}"


@dataclass(frozen=True, kw_only=True)
class Unmatchable:
    """A watched job that no machine would take. Others like it may wait too."""

    user: str
    schedd: str
    job_id: str
    reason: str


@dataclass(kw_only=True)
class WatchedUser:
    user: str
    counts: dict[JobState, int]  # jobs in the queue, and those that ended in the last day
    idle_since: float | None = None  # of the job that has waited longest
    troubles: list[Trouble] = field(default_factory=list)
    queued: int = 0  # this and `cap` are for the schedd where the user is nearest to the cap
    cap: int | None = None
    fair_share: float | None = None  # of their accounting group's slots, or of the pool's
    has_autostart: bool | None = None  # None without a feed


@dataclass(frozen=True, kw_only=True)
class MemberSweep:
    """A sweep of another service, as its feed tells it; or work that was submitted by hand."""

    user: str
    name: str
    kind: Literal["sweep", "dag", "factory", "batch"] = "sweep"
    state: SweepState
    counts: dict[ItemState, int]
    reason: str | None
    schedd: str
    created_at: float
    finished_at: float | None
    seconds_left: float | None = None
    evictions: int
    resubmissions: int = 0
    avoided_hosts: list[str] = field(default_factory=list)
    credential_expires_at: float | None = None
    heard_at: float
    is_silent: bool = False
    has_stopped: bool = False  # a DAG or factory has, with work left and at nobody's wish
    causes: dict[Cause, int] = field(default_factory=dict)  # of a sweep's items that ended badly
    dropped: dict[ItemState, int] = field(default_factory=dict)
    stale: int = 0
    unchecked: int = 0

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def finished(self) -> int:
        return sum(count for state, count in self.counts.items() if state.is_final)


@dataclass(frozen=True, kw_only=True)
class Overview:
    """`htco status` without a name."""

    sweeps: list[Status]
    users: list[WatchedUser]
    schedds: list[Schedd]
    url: str | None  # of the service, while it runs
    member_sweeps: list[MemberSweep] = field(default_factory=list)
    batches: list[MemberSweep] = field(default_factory=list)
    quotas: list[Quota] = field(default_factory=list)
    holders: list[Holder] = field(default_factory=list)  # of the pool, the largest first
    unmatchable: list[Unmatchable] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Trial:
    """How `htco try` ended."""

    state: ItemState
    cause: Cause | None
    reason: str | None
    job_id: str | None
    host: str | None
    exit_code: int | None
    exit_signal: int | None
    attempts: int
    stdout: str | None
    stderr: str | None
    usage: dict[str, float]  # as in the summary of `htco resources`


def shown_counts(sweep: Status | MemberSweep) -> dict[str, int]:
    """The counts as people are shown them, without the zeros. Only a current result counts as done."""
    counts: dict[str, int] = {}
    for state, count in sweep.counts.items():
        counts[state] = count - sweep.dropped.get(state, 0)
        if state is ItemState.DONE:
            counts[state] -= sweep.stale + sweep.unchecked
            counts |= {"stale": sweep.stale, "unchecked": sweep.unchecked}
    counts["dropped"] = sum(sweep.dropped.values())
    return {word: count for word, count in counts.items() if count > 0}


def shown_state(thing: Status | MemberSweep | Item) -> str:
    if isinstance(thing, Item):
        return (
            "dropped"
            if thing.dropped
            else {True: "stale", None: "unchecked", False: thing.state}[thing.stale]
        )
    if isinstance(thing, MemberSweep) and thing.is_silent:
        return "silent"
    if thing.state is SweepState.DONE and (thing.stale or thing.unchecked):
        return "stale" if thing.stale else "unchecked"
    return thing.state


def told_reason(sweep: MemberSweep) -> str | None:
    """A member's own reason, with the causes that their feed counts."""
    causes = ", ".join(
        f"{count:,} {cause}" for cause, count in sorted(sweep.causes.items(), key=lambda pair: -pair[1])
    )
    return " ".join(filter(None, (sweep.reason, causes and f"Failed items by cause: {causes}."))) or None


def shown_job_state(state: JobState, cause: Cause | None) -> JobState:
    """A job that htco or a policy has removed for a fault has failed, whatever the queue calls it."""
    is_a_fault = cause is not None and cause not in (
        Cause.PERSON,
        Cause.WITHDRAWN,
        Cause.CANCELLED,
        Cause.DROPPED,
        Cause.STRAGGLER,
    )
    return JobState.FAILED if is_a_fault and state in (JobState.REMOVED, JobState.DONE) else state
