"""Hold jobs' requirements against the pool's machines. One collector query serves any number of jobs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import classad2
import htcondor2

from orchestrator.condor import ads, pools
from orchestrator.core.polling.evidence import JobId
from orchestrator.core.status.matching import Matches
from orchestrator.core.units import KIB, MIB, size

RESOURCES = {"Cpus": None, "GPUs": None, "Memory": MIB, "Disk": KIB}  # with the unit of a size

# A job's own requirements have no clause for a single core. The machine's expression has one for everything.
_FITS = "WithinResourceLimits =!= false"
_MOST_KINDS = 12  # the kinds of job in one look, each of which is held against every machine
_TOKEN = re.compile(r""" "(?:[^"\\]|\\.)*" | && | \|\| | =\?= | [][(){}?] """, re.VERBOSE)


def of_queued(jobs: Sequence[Any], flocks: Sequence[str]) -> dict[JobId, Matches]:
    """`jobs` are whole ads, the most urgent first. Jobs that ask for the same are judged once."""
    kinds: dict[str, list[Any]] = {}
    for job in jobs:
        kinds.setdefault(_kind(job), []).append(job)
    chosen = list(kinds.values())[:_MOST_KINDS]
    # The negotiator tells only the first job of a kind why it passed over them all.
    judged = count([next(filter(_rejection, alike), alike[0]) for alike in chosen], flocks)
    return {ads.job_id(job): found for alike, found in zip(chosen, judged, strict=True) for job in alike}


def _kind(job: Any) -> str:
    """The schedd lists in AutoClusterAttrs what the machines' own policies look at."""
    names = {
        "ConcurrencyLimits",
        "Requirements",
        "RoutedToJobId",
        *job.internalRefs(job.lookup("Requirements")),
    }
    names |= {*(ads.text(job, "AutoClusterAttrs") or "").split(","), *map("Request{}".format, _asked(job))}
    return repr([(name, job.get(name)) for name in sorted(filter(None, names))])


def _asked(job: Any) -> list[str]:
    """The resources that the job requests some of."""
    names = (name[len("Request") :] for name in job if name.lower().startswith("request"))
    return [name for name in names if name.isidentifier() and ads.number(job, f"Request{name}")]


def count(jobs: Sequence[Any], flocks: Sequence[str] = ()) -> list[Matches]:
    """Count each job's machines. Other pools are asked only if this one has no room for some job."""
    if not jobs:
        return []
    here = pools.slots_for(jobs, _wanted(jobs), None)
    found = [_count(job, here) for job in jobs]
    theirs = [list(dict.fromkeys([*flocks, *pools.named_in(ads.text(job, "FlockTo"))])) for job in jobs]
    others: dict[str, list[pools.SlotNowAndEmpty] | None] = {}
    for at, job in enumerate(jobs):
        if found[at].free or not theirs[at]:
            continue
        for pool in theirs[at]:
            if pool not in others:
                others[pool] = None
                with suppress(htcondor2.HTCondorException):
                    others[pool] = pools.slots_for(jobs, _wanted(jobs), pool)
        found[at] = replace(
            _count(job, [*here, *(slot for pool in theirs[at] for slot in others[pool] or ())]),
            flocked=[pool for pool in theirs[at] if others[pool] is not None],
            unanswered=[pool for pool in theirs[at] if others[pool] is None],
        )
    return found


def _wanted(jobs: Sequence[Any]) -> list[str]:
    return sorted({name for job in jobs for name in _asked(job)})


def _count(job: Any, slots: Sequence[pools.SlotNowAndEmpty]) -> Matches:
    machines = set()
    suitable = set()
    willing = set()
    free = set()
    for machine, now, empty, requirements in slots:
        machines.add(machine)
        if not _match(job, empty, _FITS):
            continue
        suitable.add(machine)
        # START may be undefined only for want of what the schedd or the negotiator has yet to add.
        is_incomplete = "User" not in job or re.search("(?i)submitter|remote", repr(empty.get("Start")))
        starts = "Start =!= false" if is_incomplete else "Start"
        starts = " && ".join([starts, *_further_clauses(requirements)])
        if _match(job, empty, starts):
            willing.add(machine)
            if ads.text(now, "State") in ("Unclaimed", "Backfill") and _match(
                job, now, f"{starts} && {_FITS}"
            ):
                free.add(machine)
    emptied = [slot.empty for slot in slots]
    known = {name.lower(): name for name in RESOURCES} | {
        name.lower(): name for slot in emptied for name in pools.resources_of(slot)
    }
    too_large = {}
    for name in filter(None, (known.get(asked.lower()) for asked in _asked(job))):
        asked = ads.number(job, f"Request{name}") or 0
        most = max((ads.number(slot, name) or 0 for slot in emptied), default=0)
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
        routed_to=ads.text(job, "RoutedToJobId"),
    )


@cache
def _further_clauses(requirements: str) -> list[str]:
    """A site can add attributes to a slot's Requirements. While a slot drains, they are false."""
    judged_apart = ("start", "withinresourcelimits", "false", "runningcodjob")
    return [one for one in clauses(requirements) if one.isidentifier() and one.lower() not in judged_apart]


def _match(job: Any, slot: Any, its_requirements: str) -> bool:
    slot["Requirements"] = _parsed(its_requirements)
    return bool(job.symmetricMatch(slot))


@cache
def _parsed(expression: str) -> classad2.ExprTree:
    return classad2.ExprTree(expression)


def _rejection(job: Any) -> str | None:
    said = (ads.text(job, "LastRejMatchReason") or "").strip()
    is_current = (ads.number(job, "LastRejMatchTime") or 0) >= (ads.number(job, "LastMatchTime") or 0)
    return said if is_current and re.search("limit|quota|ceiling", said) else None


def _unmet(job: Any, slots: Sequence[Any]) -> list[str]:
    whole = repr(job.lookup("Requirements"))
    unmet = []
    for clause in clauses(whole):
        job["Requirements"] = classad2.ExprTree(clause)
        if not any(_match(job, slot, "true") for slot in slots):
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
    unit_bytes = RESOURCES.get(resource)
    shown = [size(amount * unit_bytes) if unit_bytes else amount for amount in (asked, most)]
    return f"request_{resource.lower()} is {shown[0]}, and the largest has {shown[1]}"
