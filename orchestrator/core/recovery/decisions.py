"""The recovery policy: one decision for one incident, by the rules and within their budgets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.polling import causes
from orchestrator.core.polling.evidence import Exit, Requests
from orchestrator.core.recovery.rules import (
    EVICTION,
    HOST_FAULTS,
    JOB_DURATION,
    KEPT_NOTE,
    RESPONSES,
    RETRY,
    SLICE,
    Action,
    Budget,
    Response,
)

MAX_BACKOFF_SECONDS = 1800
OWN_RELEASE_SECONDS = 86400  # how long a job's own periodic_release is given to act
STEER_AFTER = 2  # a job is kept off its hosts after this many evictions or holds
_SHORTEST_LIMIT_SECONDS = 2
_ADVANCED = "Its checkpoint has advanced, so it goes on from there at no cost to its retries."


@dataclass(frozen=True, kw_only=True)
class Policy:
    retries: int = 0
    retry_on: frozenset[Exit] = frozenset()
    no_retry_on: frozenset[Exit] = frozenset()
    eviction_retries: int = 5
    hold_retries: int = 3
    resubmit_evicted: bool = False
    max_memory_mib: int | None = None
    max_disk_kib: int | None = None
    backoff_seconds: float = 15
    timeout_seconds: float | None = None

    def for_items(self, count: int) -> "Policy":
        """The maxima are for one item, and a job may run several at once."""
        memory, disk = self.max_memory_mib, self.max_disk_kib
        return replace(self, max_memory_mib=memory and memory * count, max_disk_kib=disk and disk * count)

    def allowance(self, budget: Budget) -> float:
        unbounded = float("inf")
        return {
            Budget.RETRIES: self.retries,
            Budget.EVICTIONS: self.eviction_retries,
            Budget.HOLDS: self.hold_retries,
            Budget.MEMORY: unbounded if self.max_memory_mib else 3,  # the maximum ends the doubling
            Budget.DISK: unbounded if self.max_disk_kib else 3,
            Budget.BAD_HOSTS: 3,
            Budget.CREDENTIALS: unbounded,
            Budget.STRAGGLERS: 1,
            Budget.TRIALS: 1,
        }[budget]


@dataclass(frozen=True, kw_only=True)
class Incident:
    state: JobState  # idle or running means that it was evicted or could not start, and is back in the queue
    cause: Cause
    reason: str = ""
    exit: Exit | None = None
    requests: Requests = Requests()  # noqa: RUF009 (a tuple)
    spent: Mapping[str, int] = field(default_factory=dict)
    troubles: int = 0  # evictions and holds of this job so far
    checkpoints: bool = False
    has_advanced: bool = False  # its checkpoint has moved on since the last decision
    has_spooled_checkpoint: bool = False  # it goes when the job leaves the queue
    sliced_seconds: float = 0  # the length of all its runs that ended in a hold or an eviction
    allowed_seconds: int | None = None  # for one run, by the job's allowed_job_duration
    raises_requests: bool = False  # its own policy does that after an eviction
    releases_itself: bool = False  # its own periodic_release is going to act
    on_bad_host: bool = False
    hold_code: int | None = None
    struck_after: float | None = None  # seconds of running, at this hold or removal
    struck_before: float | None = None  # seconds of running, when a policy of the site last stopped the item
    largest: Requests = Requests()  # noqa: RUF009 (what the pool's largest machines offer)


@dataclass(frozen=True, kw_only=True)
class Decision:
    action: Action
    cause: Cause
    reason: str
    budget: Budget | None = None  # the budget that a retry is charged to
    delay_seconds: float = 0
    memory_mib: int | None = None
    disk_kib: int | None = None
    steer: bool = False  # keep the item off the hosts where it had trouble


def decide(incident: Incident, policy: Policy) -> Decision:
    is_back = incident.state in (JobState.IDLE, JobState.RUNNING)
    goes_round = is_back and not _is_past_timeout(incident, policy)
    decision = _after_eviction(incident, policy) if goes_round else _after_stop(incident, policy)
    if decision.action is Action.FAIL and incident.has_spooled_checkpoint and not incident.state.is_final:
        reason = f"{decision.reason.rstrip('.')}.{KEPT_NOTE}"
        return replace(decision, action=Action.KEEP, reason=reason)
    return decision


def _after_stop(incident: Incident, policy: Policy) -> Decision:
    """The job is held, has left the queue, or has used up its time."""
    if _is_past_timeout(incident, policy):
        reason = causes.explain_timeout(incident.reason, incident.sliced_seconds, by_site=False)
        incident = replace(
            incident, cause=Cause.TIMEOUT, reason=reason, hold_code=JOB_DURATION, allowed_seconds=None
        )
    elif _strikes_alike(incident):
        reason = causes.explain_timeout(incident.reason, incident.struck_after, by_site=True)
        reason = f"The site stopped it twice after the same time, as a time limit would. {reason}"
        incident = replace(incident, cause=Cause.TIMEOUT, reason=reason)
    cause, reason, held = incident.cause, incident.reason, incident.state is JobState.HELD
    if held and incident.releases_itself and cause is not Cause.PERSON:
        return Decision(
            action=Action.LEAVE, cause=cause, reason="The job's own periodic_release comes first."
        )
    if incident.on_bad_host and cause in HOST_FAULTS and _has_left(incident, policy, Budget.BAD_HOSTS):
        cause = Cause.BAD_HOST
    response = _response(cause, incident, policy)
    action, budget = response.held if held else response.gone, response.budget
    if budget in (Budget.EVICTIONS, Budget.HOLDS) and _goes_on(incident):
        return Decision(action=action, cause=cause, reason=_ADVANCED)
    if budget is None:
        return Decision(action=action, cause=cause, reason=reason)

    used = incident.spent.get(budget, 0)
    if not _has_left(incident, policy, budget) or (
        budget is Budget.RETRIES and _is_final(incident.exit, policy)
    ):
        spent = (
            f" Gave up after {used} {'retry' if used == 1 else 'retries'}. {response.remedy}" if used else ""
        )
        return Decision(
            action=Action.FAIL,
            cause=cause,
            reason=f"{reason.rstrip('.')}.{spent}".strip() if spent else reason,
        )
    if incident.checkpoints and action is Action.RESUBMIT and not incident.state.is_final:
        action = Action.RELEASE if held else Action.RERUN  # a new job would start without the checkpoint
    if budget in (Budget.MEMORY, Budget.DISK):
        return _with_more(incident, policy, action, response)
    delays = budget is not Budget.BAD_HOSTS
    if budget is not Budget.CREDENTIALS:
        reason = f"{reason}; retry {used + 1} of {policy.allowance(budget)}".lstrip("; ")
    return Decision(
        action=action,
        cause=cause,
        reason=reason,
        budget=budget,
        delay_seconds=min(policy.backoff_seconds * 2 ** min(used, 20), MAX_BACKOFF_SECONDS) if delays else 0,
        steer=budget in (Budget.EVICTIONS, Budget.HOLDS) and max(incident.troubles, used + 1) >= STEER_AFTER,
    )


def _strikes_alike(incident: Incident) -> bool:
    """Two stops after the same run time show a time limit, however the site words it.

    A policy looks only once a minute or so, hence the tolerance.
    """
    now, before = incident.struck_after, incident.struck_before
    if incident.cause is not Cause.SITE_POLICY or now is None or before is None:
        return False
    if (incident.checkpoints and incident.state is JobState.HELD) or _goes_on(incident):
        return False
    return min(now, before) >= _SHORTEST_LIMIT_SECONDS and abs(now - before) <= min(max(2, now / 15), 300)


def _goes_on(incident: Incident) -> bool:
    """Whether its next run starts from further on than its last did."""
    return incident.has_advanced and not (incident.state.is_final and incident.has_spooled_checkpoint)


def _is_past_timeout(incident: Incident, policy: Policy) -> bool:
    """HTCondor counts --timeout for each run, which shorter runs would never let a job reach."""
    if not (policy.timeout_seconds and incident.checkpoints) or incident.state.is_final:
        return False
    allowed = policy.timeout_seconds * (incident.spent.get(Budget.RETRIES, 0) + 1)
    is_a_slice = incident.cause in (Cause.TIMEOUT, Cause.SITE_POLICY, Cause.EVICTED)
    return is_a_slice and not _is_our_timeout(incident, policy) and incident.sliced_seconds >= allowed


def _is_our_timeout(incident: Incident, policy: Policy) -> bool:
    """A file that checkpoints keeps its own allowed_job_duration, where that is the shorter."""
    if not policy.timeout_seconds or incident.hold_code != JOB_DURATION:
        return False
    return (incident.allowed_seconds or policy.timeout_seconds) >= policy.timeout_seconds


def _response(cause: Cause, incident: Incident, policy: Policy) -> Response:
    can_resume = (incident.checkpoints and incident.state is JobState.HELD) or _goes_on(incident)
    if cause is Cause.TIMEOUT and can_resume and not _is_our_timeout(incident, policy):
        return SLICE
    if cause is Cause.JOB_POLICY and incident.exit is not None:
        return RETRY  # the policy only reacts to a failed exit
    return RESPONSES[cause]


def _after_failed_start(incident: Incident, policy: Policy) -> Decision:
    """Failed starts need a budget, since HTCondor would try for ever."""
    cause, used = incident.cause, incident.spent.get(Budget.HOLDS, 0)
    reason = f"It could not start. HTCondor says: {incident.reason.rstrip('.')}."
    if incident.on_bad_host and _has_left(incident, policy, Budget.BAD_HOSTS):
        return Decision(action=Action.RERUN, cause=cause, reason=reason, budget=Budget.BAD_HOSTS)
    if _has_left(incident, policy, Budget.HOLDS):
        steer = incident.troubles >= STEER_AFTER
        return Decision(action=Action.RERUN, cause=cause, reason=reason, budget=Budget.HOLDS, steer=steer)
    spent = f" Gave up after {used} {'retry' if used == 1 else 'retries'}." if used else ""
    return Decision(action=Action.FAIL, cause=cause, reason=reason + spent)


def _after_eviction(incident: Incident, policy: Policy) -> Decision:
    is_short = incident.cause in (Cause.MEMORY, Cause.DISK)
    if is_short and incident.raises_requests:
        reason = f"Out of {incident.cause}. The file's own policy raises its request, and it runs again."
        return Decision(action=Action.RERUN, cause=incident.cause, reason=reason)
    if incident.has_advanced:
        return Decision(action=Action.RERUN, cause=incident.cause, reason=_ADVANCED)
    if incident.cause is Cause.START_FAILED:
        return _after_failed_start(incident, policy)
    steer = incident.troubles >= STEER_AFTER
    if policy.resubmit_evicted and not incident.checkpoints and _has_left(incident, policy, Budget.EVICTIONS):
        return Decision(
            action=Action.RESUBMIT,
            cause=incident.cause,
            reason="Replacing the evicted job, as --on-evict asks.",
            budget=Budget.EVICTIONS,
            steer=steer or incident.spent.get(Budget.EVICTIONS, 0) + 1 >= STEER_AFTER,
        )
    reason = "It is back in the queue, and HTCondor runs it again."
    # A job that brings down each starter would go round for ever. So would one that a site
    # sends back for its memory, where it could have held it.
    if incident.cause is not Cause.MACHINE_LOST and not is_short:
        return Decision(action=Action.RERUN, cause=incident.cause, reason=reason, steer=steer)
    if _has_left(incident, policy, Budget.EVICTIONS):
        return Decision(
            action=Action.RERUN, cause=incident.cause, reason=reason, budget=Budget.EVICTIONS, steer=steer
        )
    lead = f"It keeps running out of {incident.cause}" if is_short else "Its machine failed"
    reason = f"{lead}, and it has no rerun left. {EVICTION.remedy} {incident.reason}"
    return Decision(action=Action.FAIL, cause=incident.cause, reason=reason.strip())


def _with_more(incident: Incident, policy: Policy, action: Action, response: Response) -> Decision:
    memory = response.budget is Budget.MEMORY
    name, unit = ("memory", "MiB") if memory else ("disk", "KiB")
    request = incident.requests.memory_mib if memory else incident.requests.disk_kib
    limit = policy.max_memory_mib if memory else policy.max_disk_kib
    if not request:
        reason = f"Out of {name}, and its request is not known. Set request_{name}. {incident.reason}"
        return Decision(action=Action.FAIL, cause=incident.cause, reason=reason)
    largest = incident.largest.memory_mib if memory else incident.largest.disk_kib
    if largest and largest < request:
        largest = None  # it ran on a machine that the collector does not show, as in a flocked pool
    more = min(filter(None, (2 * request, limit, largest)))
    if more <= request:
        remedy = "No machine in the pool has more." if more == largest else response.remedy
        reason = f"Out of {name} with {request} {unit}. {remedy} {incident.reason}"
        return Decision(action=Action.FAIL, cause=incident.cause, reason=reason)
    return Decision(
        action=action,
        cause=incident.cause,
        reason=f"Out of {name}: raising the request from {request} to {more} {unit}.",
        budget=response.budget,
        memory_mib=more if memory else None,
        disk_kib=None if memory else more,
    )


def _has_left(incident: Incident, policy: Policy, budget: Budget) -> bool:
    return incident.spent.get(budget, 0) < policy.allowance(budget)


def _is_final(exit: Exit | None, policy: Policy) -> bool:
    return exit in policy.no_retry_on or (bool(policy.retry_on) and exit not in policy.retry_on)
