"""Whether the pool has a machine for a job, and what keeps the job from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from orchestrator.core.polling.evidence import Requests
from orchestrator.core.units import counted

# What a clause about one of these attributes asks of a machine.
_CAPABILITIES = {
    "hascontainer": "a container runtime",
    "hassingularity": "Apptainer",
    "hassif": "a container runtime for SIF images",
    "hassandboximage": "a container runtime for unpacked images",
    "hasdocker": "a runtime for Docker images",
    "filesystemdomain": "your file system; set should_transfer_files = YES",
    "hasfiletransferpluginmethods": "a transfer plugin for its URLs",
}


class Wait(StrEnum):
    """What an idle job waits for."""

    UNMATCHABLE = "unmatchable"
    LIMIT = "limit"
    BUSY_POOL = "busy_pool"
    NEGOTIATOR = "negotiator"


@dataclass(frozen=True, kw_only=True)
class Matches:
    """How many machines could run a job, and why the others could not."""

    machines: int
    suitable: int  # meet the job's requirements, once they are empty
    willing: int  # of those, the ones whose own policy takes the job
    free: int  # of those, the ones with room now
    too_large: list[str]  # each request that exceeds every slot, in words
    unmet: list[str]  # each other clause of its requirements that no machine meets
    limits: str | None = None  # its concurrency limits
    flocked: Sequence[str] = ()  # the other pools whose machines are counted
    unanswered: Sequence[str] = ()  # those that it may flock to, and that could not be asked
    rejection: str | None = None  # the negotiator's words, if it had more to say than "no match"
    routed_to: str | None = None  # the copy that a job router runs in its place

    @property
    def why_none(self) -> str:
        """Why no machine is suitable."""
        parts = [*self.too_large, *map(_in_words, self.unmet)]
        return "; ".join(parts) or "each requirement is met somewhere, but not all on one machine"


@dataclass(frozen=True)
class WhyIdle:
    wait: Wait
    evidence: str
    advice: str


def judge(found: Matches) -> WhyIdle:
    if found.routed_to:
        advice = f"`condor_q -better-analyze {found.routed_to}` shows what that one waits for."
        return WhyIdle(Wait.NEGOTIATOR, f"A job router has passed it on, as job {found.routed_to}.", advice)
    why = _judge_known_machines(found)
    if found.flocked:
        why = replace(
            why, evidence=f"{why.evidence} That includes {', '.join(found.flocked)}, where it may flock."
        )
    if not found.unanswered:
        return why
    advice = f"It may start in {', '.join(found.unanswered)}, where it may flock. That pool gives no answer."
    return WhyIdle(Wait.NEGOTIATOR if why.wait is Wait.UNMATCHABLE else why.wait, why.evidence, advice)


def _judge_known_machines(found: Matches) -> WhyIdle:
    if not found.machines:
        advice = "Check `condor_status`. If this pool adds machines on demand, they may yet come."
        return WhyIdle(Wait.UNMATCHABLE, "The pool shows no machines.", advice)
    if not found.suitable:
        return WhyIdle(
            Wait.UNMATCHABLE,
            f"No machine matches, of {found.machines} in the pool: {found.why_none}.",
            "Lower its requests or loosen its requirements, unless this pool adds machines on demand.",
        )
    counts = (
        f"Of {counted(found.machines, 'machine')}, {found.suitable} could run it, {found.willing} would by"
        f" their own policy, and {found.free} of those have room now."
    )
    if not found.willing:
        advice = "The machines' START policy refuses it. Ask the pool's admin what jobs must declare."
        return WhyIdle(Wait.UNMATCHABLE, counts, advice)
    if found.rejection:
        advice = "It starts only once that allows it. `condor_userprio -all` shows limits and quotas."
        return WhyIdle(Wait.LIMIT, f"{counts} The negotiator holds it back: {found.rejection}.", advice)
    if not found.free:
        advice = "The pool is busy. Smaller requests start sooner; `condor_userprio` shows your turn."
        return WhyIdle(Wait.BUSY_POOL, counts, advice)
    if found.limits:
        advice = f"It starts only when its concurrency limit ({found.limits}) has room for it."
        return WhyIdle(Wait.LIMIT, counts, advice)
    advice = "Nothing that can be seen from here holds it back. A quota or a slow negotiator may."
    return WhyIdle(Wait.NEGOTIATOR, counts, advice)


def largest(machines: Iterable[Requests]) -> Requests:
    """The most of each resource that any of them offers."""
    return Requests(*(max(filter(None, sizes), default=None) for sizes in zip(*machines, strict=True)))


def _in_words(clause: str) -> str:
    lacking = next((what for name, what in _CAPABILITIES.items() if name in clause.lower()), None)
    return f"none meets {clause}" + (f", which asks for {lacking}" if lacking else "")
