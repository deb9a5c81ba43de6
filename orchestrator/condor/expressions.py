"""ClassAd expressions built from values. Text goes in through `quote`, so it stays text."""

from collections import defaultdict
from collections.abc import Iterable

import classad2

from orchestrator.core.polling.evidence import JobId
from orchestrator.core.recovery.orders import Guard
from orchestrator.errors import InputError

TOKEN = "HtcoToken"
SERVICE = "HtcoService"
SWEEP = "HtcoSweep"
PLACEHOLDER = "HtcoPlaceholder"
AWAITS_FETCH = "HtcoAwaitsFetch"  # only spooled jobs have it; it turns false once their outputs are back
KEPT = "HtcoKept"  # a job that stays only for its checkpoint has the reason for its removal here
SHARES = "HtcoSharesFiles"  # while it is true, the job gets its staged files as common files
HOST_ALLOWED = "HtcoHostAllowed"  # part of every job's requirements, so that steering edits only this

GUARDS = {
    Guard.ANY: "JobStatus != 3 && JobStatus != 4",
    Guard.HELD: "JobStatus == 5 && !member(HoldReasonCode, {1, 15, 16})",
    Guard.NOT_HELD: "member(JobStatus, {1, 2})",
    Guard.IDLE: "JobStatus == 1",
    Guard.NEVER_STARTED: "JobStatus == 1 && (NumJobStarts ?: 0) == 0",
    Guard.LACKS_INPUT: "JobStatus == 5 && HoldReasonCode == 16",
}


def quote(text: str) -> str:
    return str(classad2.quote(text))


def any_of(expressions: Iterable[str]) -> str:
    return " || ".join(f"({expression})" for expression in expressions) or "false"


def jobs(job_ids: Iterable[JobId]) -> str:
    procs = defaultdict(list)
    for job_id in job_ids:
        procs[job_id.cluster].append(str(job_id.proc))
    return any_of(
        f"ClusterId == {cluster} && member(ProcId, {{{','.join(ids)}}})" for cluster, ids in procs.items()
    )


def one_of(attribute: str, texts: Iterable[str]) -> str:
    return f"identicalMember({attribute}, {{{', '.join(map(quote, texts))}}})"


def watched(users: Iterable[str], groups: Iterable[str], constraint: str | None) -> str | None:
    """The constraint for watched jobs, or None if nothing is watched. A group includes its subgroups."""
    users = list(users)
    parts = [] if not users else ["true"] if "*" in users else [one_of("Owner", users)]
    for group in groups:
        prefix = f"{group}."
        # AccountingGroup is "group.user"; a job that sets it directly has no AcctGroup.
        parts.append(
            f"(AcctGroup == {quote(group)}) =?= true"
            f" || (substr(AccountingGroup, 0, {len(prefix.encode())}) == {quote(prefix)}) =?= true"
        )
    if constraint:
        try:
            parts.append(f"({classad2.ExprTree(constraint)!r}) ?: false")
        except (classad2.ClassAdException, ValueError) as error:
            raise InputError(
                f"watch_constraint is not a ClassAd expression: {constraint!r}. "
                "Try it with `condor_q -allusers -constraint`."
            ) from error
    return any_of(parts) if parts else None


def host_allowed(avoid: Iterable[tuple[str, int]]) -> str:
    """Each exclusion expires by itself, so a job cannot be stranded if the service is gone."""
    return (
        " && ".join(f"(TARGET.Machine =!= {quote(host)} || time() > {until})" for host, until in avoid)
        or "true"
    )
