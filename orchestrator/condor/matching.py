"""Hold jobs' requirements against the pool's machines. One collector query serves any number of jobs."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import classad2
import htcondor2

from orchestrator.condor import ads
from orchestrator.core.polling.evidence import JobId, Requests
from orchestrator.core.status.matching import Matches
from orchestrator.core.units import KIB, MIB, size

RESOURCES = {"Cpus": None, "GPUs": None, "Memory": MIB, "Disk": KIB}  # with the unit of a size
WHOLE_SLOTS = "DynamicSlot =!= true"
SIZES = [
    *("Machine", "PartitionableSlot"),
    *(f"{prefix}{name}" for name in RESOURCES for prefix in ("", "TotalSlot")),
]

_MOST_KINDS = 12  # the kinds of job in one look, each of which is held against every machine
_TOKEN = re.compile(r""" "(?:[^"\\]|\\.)*" | && | \|\| | =\?= | [][(){}?] """, re.VERBOSE)


def offered(slot: Any) -> Requests:
    """What the slot can give one job, once it is empty."""
    prefix = "TotalSlot" if slot.get("PartitionableSlot") is True else ""
    return Requests(*(ads.number(slot, prefix + name) or ads.number(slot, name) or 0 for name in RESOURCES))


def of_queued(jobs: Sequence[Any]) -> dict[JobId, Matches]:
    """`jobs` are whole ads, the most urgent first. Jobs that ask for the same are judged once."""
    kinds: dict[str, list[Any]] = {}
    for job in jobs:
        kinds.setdefault(_kind(job), []).append(job)
    chosen = list(kinds.values())[:_MOST_KINDS]
    # The negotiator tells only the first job of a kind why it passed over them all.
    judged = count([next(filter(_rejection, alike), alike[0]) for alike in chosen])
    return {ads.job_id(job): found for alike, found in zip(chosen, judged, strict=True) for job in alike}


def _kind(job: Any) -> str:
    names = sorted({"ConcurrencyLimits", "Requirements", *job.internalRefs(job.lookup("Requirements"))})
    return repr([job.get(name) for name in names])


def count(jobs: Sequence[Any]) -> list[Matches]:
    """Count each job's machines. The collector adds to a projection whatever its expressions refer to."""
    if not jobs:
        return []
    wanted = {name.split(".")[-1] for job in jobs for name in job.externalRefs(job.lookup("Requirements"))}
    slots = htcondor2.Collector().query(
        htcondor2.AdType.Startd, WHOLE_SLOTS, [*wanted, *SIZES, "State", "Start"]
    )
    emptied = [classad2.ClassAd(repr(slot)) for slot in slots]
    for slot, empty in zip(slots, emptied, strict=True):
        slot["Requirements"] = classad2.ExprTree("Start =!= false")
        empty.update(dict(zip(RESOURCES, offered(slot), strict=True)))
    return [_count(job, slots, emptied) for job in jobs]


def _count(job: Any, slots: Sequence[Any], emptied: Sequence[Any]) -> Matches:
    machines = set()
    suitable = set()
    willing = set()
    free = set()
    for slot, empty in zip(slots, emptied, strict=True):
        machine = ads.text(slot, "Machine")
        machines.add(machine)
        empty["Requirements"] = True
        if not job.symmetricMatch(empty):
            continue
        suitable.add(machine)
        empty["Requirements"] = slot.lookup("Requirements")
        if job.symmetricMatch(empty):
            willing.add(machine)
        if ads.text(slot, "State") == "Unclaimed" and job.symmetricMatch(slot):
            free.add(machine)
    too_large = {}
    for name in RESOURCES:
        asked = ads.number(job, f"Request{name}") or 0
        most = max((slot[name] for slot in emptied), default=0)
        if slots and asked > most:
            too_large[f"request{name}".lower()] = _too_large(name, asked, most)
    unmet = [] if suitable or not slots else _unmet(job, emptied)
    return Matches(
        machines=len(machines),
        suitable=len(suitable),
        willing=len(willing),
        free=len(free),
        too_large=list(too_large.values()),
        unmet=[clause for clause in unmet if not any(name in clause.lower() for name in too_large)],
        limits=ads.text(job, "ConcurrencyLimits"),
        rejection=_rejection(job),
    )


def _rejection(job: Any) -> str | None:
    said = (ads.text(job, "LastRejMatchReason") or "").strip()
    is_current = (ads.number(job, "LastRejMatchTime") or 0) >= (ads.number(job, "LastMatchTime") or 0)
    return said if is_current and re.search("limit|quota|ceiling", said) else None


def _unmet(job: Any, slots: Sequence[Any]) -> list[str]:
    whole = repr(job.lookup("Requirements"))
    unmet = []
    for clause in clauses(whole):
        job["Requirements"] = classad2.ExprTree(clause)
        if not any(job.symmetricMatch(slot) for slot in slots):
            unmet.append(clause)
    job["Requirements"] = classad2.ExprTree(whole)
    return unmet


def clauses(expression: str) -> Iterator[str]:
    """The parts that `&&` joins, which must all hold. The bindings give no access to an expression's tree."""
    expression = expression.strip()
    depth = 0
    outer = []
    for token in _TOKEN.finditer(expression):
        depth -= token[0] in ")]}"
        if depth == 0:
            outer.append(token)
        depth += token[0] in "([{"
    words = [token[0] for token in outer]
    if words == ["(", ")"] and (outer[0].start(), outer[1].end()) == (0, len(expression)):
        yield from clauses(expression[1:-1])
    elif "&&" in words and not {"||", "?"} & set(words):
        cuts = [token for token in outer if token[0] == "&&"]
        starts = [0, *(cut.end() for cut in cuts)]
        ends = [*(cut.start() for cut in cuts), len(expression)]
        for start, end in zip(starts, ends, strict=True):
            yield from clauses(expression[start:end])
    else:
        yield expression


def _too_large(resource: str, asked: int, most: int) -> str:
    unit_bytes = RESOURCES[resource]
    shown = [size(amount * unit_bytes) if unit_bytes else amount for amount in (asked, most)]
    return f"request_{resource.lower()} is {shown[0]}, and the largest has {shown[1]}"
