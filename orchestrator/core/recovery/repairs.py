"""Mend a job that was submitted by hand, by a sweep's rules and budgets. It is only edited and released."""

import re
from dataclasses import dataclass, field, replace

from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.polling.evidence import Checkpoint
from orchestrator.core.recovery import decisions
from orchestrator.core.recovery.decisions import Decision, Incident, Policy
from orchestrator.core.recovery.orders import Guard, Order
from orchestrator.core.recovery.rules import Action

_BY_ITS_FILE = (3, 5, 46, 47)  # hold codes: periodic_hold and its like, and the file's limits on time
_NO_REMEDY = "It stays held, since no edit would mend that."


@dataclass(frozen=True, kw_only=True)
class Repair:
    """What has been done for one job."""

    held_at: float | None = None  # the hold that was last decided on
    order: Order | None = None
    spent: dict[str, int] = field(default_factory=dict)
    struck_after: float | None = None
    checkpoint: Checkpoint | None = None  # as it stood at that hold
    avoid: tuple[tuple[str, int], ...] = ()  # hosts, each with the time until which it is avoided
    is_steered: bool = True  # its ad has those


def decide(incident: Incident, policy: Policy, *, has_release_policy: bool) -> Decision:
    """Return a decision to release the held job, or to leave it."""

    def leave(reason: str) -> Decision:
        return Decision(action=Action.LEAVE, cause=incident.cause, reason=reason)

    if incident.cause is Cause.PERSON:
        return leave("A person has held it.")
    if has_release_policy or incident.hold_code in _BY_ITS_FILE:
        return leave("Its submit file's own policy comes first.")
    found = decisions.decide(incident, replace(policy, retries=0, timeout_seconds=None))
    if found.action is Action.RELEASE or found.cause is Cause.BAD_HOST:
        return replace(found, action=Action.RELEASE, steer=found.steer or found.cause is Cause.BAD_HOST)
    reason = re.sub(
        r"aise --([a-z-]+)", lambda flag: f"aise {flag[1].replace('-', '_')} under [defaults]", found.reason
    )
    return leave(_NO_REMEDY if reason == incident.reason else f"It stays held. {reason}")


def after(repair: Repair, decision: Decision, incident: Incident, held_at: float, now: float) -> Repair:
    budget = decision.budget
    order = Order(
        action=Action.RELEASE,
        cause=decision.cause,
        reason=decision.reason,
        guard=Guard.HELD,
        due=now + decision.delay_seconds,
        memory_mib=decision.memory_mib,
        disk_kib=decision.disk_kib,
    )
    return replace(
        repair,
        held_at=held_at,
        order=order if decision.action is Action.RELEASE else None,
        spent=repair.spent | ({budget: repair.spent.get(budget, 0) + 1} if budget else {}),
        struck_after=incident.struck_after if incident.cause is Cause.SITE_POLICY else repair.struck_after,
    )


def avoiding(repair: Repair, hosts: set[str], until: int, now: float) -> Repair:
    kept = {host: end for host, end in repair.avoid if end > now}
    if hosts <= kept.keys():
        return repair
    return replace(
        repair, avoid=tuple(sorted((dict.fromkeys(hosts, until) | kept).items())), is_steered=False
    )
