"""Questions to the pool beyond the poll: claimed slots' usage, matching machines, transfers under way."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import classad2
import htcondor2

from orchestrator.condor import ads
from orchestrator.condor.connection import explain, locate
from orchestrator.condor.expressions import quote
from orchestrator.condor.usage import figures_in, number
from orchestrator.core.placement import Slot
from orchestrator.core.units import KIB, MIB, size
from orchestrator.core.usage import Sample, Source
from orchestrator.errors import UnavailableError
from orchestrator.processes import call_in_child

SLOT_FIGURES = (("CPUsUsage", "cpu_cores", 1), ("ResidentSetSize", "peak_memory_bytes", KIB))
RESOURCES = {"Cpus": None, "GPUs": None, "Memory": MIB, "Disk": KIB}  # with the unit of a size


@dataclass(frozen=True, kw_only=True)
class Matches:
    """Counts of machines."""

    machines: int
    suitable: int  # meet the job's requirements, once they are empty
    willing: int  # of those, the ones whose own policy takes the job
    free: int  # of those, the ones with room now
    too_large: list[str]  # each request that exceeds every slot, in words


@dataclass(frozen=True, kw_only=True)
class Transfer:
    files: str  # "input" or "output"
    since: float | None
    queued: bool  # behind other transfers of the access point


def slot_samples(schedd: str, users: Collection[str], seconds: float) -> dict[str, Sample]:
    """One query for the slots that run these users' jobs, by job id."""
    theirs = f"member(splitUserName(RemoteUser)[0], {{{', '.join(map(quote, sorted(users)))}}})"
    projection = ["JobId", "MyCurrentTime", *(attribute for attribute, _, _ in SLOT_FIGURES)]

    def query() -> dict[str, Sample]:
        try:
            name = locate(schedd).get("Name", schedd)  # a personal schedd puts its user before its host
        except htcondor2.HTCondorException as error:
            raise UnavailableError(explain(schedd, error)) from None
        samples = {}
        for slot in _slots(f'split(GlobalJobId, "#")[0] == {quote(name)} && {theirs}', projection):
            time, figures = number(slot, "MyCurrentTime"), figures_in(slot, SLOT_FIGURES)
            if time and "cpu_cores" in figures:
                samples[ads.text(slot, "JobId") or ""] = Sample(
                    source=Source.SLOT_AD, time=time, origin=None, run=None, figures=figures
                )
        return samples

    return call_in_child(query, seconds=seconds, what="The collector")


def layout(seconds: float) -> list[Slot]:
    """How the pool's machines are cut up."""

    def query() -> list[Slot]:
        return [
            Slot(
                machine=ads.text(slot, "Machine") or "",
                startd=(ads.text(slot, "MyAddress") or ""),
                cpus=ads.number(slot, "TotalSlotCpus") or 0,
                machine_cpus=ads.number(slot, "TotalCpus") or 0,
            )
            for slot in _slots("DynamicSlot =!= true", ["Machine", "MyAddress", "TotalSlotCpus", "TotalCpus"])
        ]

    return call_in_child(query, seconds=seconds, what="The collector")


def matches(schedd: str, cluster: int, proc: int, seconds: float) -> Matches | None:
    """None if the job has left the queue."""

    def query() -> Matches | None:
        jobs = _queued(schedd, cluster, proc, [])
        return _match([jobs[0]])[0] if jobs else None

    return call_in_child(query, seconds=seconds, what="The pool")


def matches_for(jobs: Sequence[Mapping[str, str]], seconds: float) -> list[Matches]:
    """For jobs that are not submitted yet, each given as attributes with their expressions' text."""

    def query() -> list[Matches]:
        texts = ("\n".join(f"{name} = {text}" for name, text in job.items()) for job in jobs)
        return _match([classad2.parseOne(text, classad2.ParserType.Old) for text in texts])

    return call_in_child(query, seconds=seconds, what="The collector")


def _match(jobs: list[Any]) -> list[Matches]:
    """One query for all. A projection brings along whatever its expressions refer to."""
    wanted = {name.split(".")[-1] for job in jobs for name in job.externalRefs(job.lookup("Requirements"))}
    sizes = [f"{prefix}{name}" for name in RESOURCES for prefix in ("", "TotalSlot")]
    slots = _slots(
        "DynamicSlot =!= true", [*wanted, *sizes, "Machine", "State", "Start", "PartitionableSlot"]
    )
    return [_count(job, [classad2.ClassAd(repr(slot)) for slot in slots]) for job in jobs]


def _count(job: Any, slots: list[Any]) -> Matches:
    """Alters the slots."""
    machines, suitable, willing, free = set(), set(), set(), set()
    largest = dict.fromkeys(RESOURCES, 0)
    for slot in slots:
        machine = ads.text(slot, "Machine")
        machines.add(machine)
        slot["Requirements"] = classad2.ExprTree("Start =!= false")
        if ads.text(slot, "State") == "Unclaimed" and job.symmetricMatch(slot):
            free.add(machine)
        for name in RESOURCES:
            total = ads.number(slot, f"TotalSlot{name}") if slot.get("PartitionableSlot") is True else None
            slot[name] = (ads.number(slot, name) or 0) if total is None else total
            largest[name] = max(largest[name], slot[name])
        if job.symmetricMatch(slot):
            willing.add(machine)
        slot["Requirements"] = True
        if job.symmetricMatch(slot):
            suitable.add(machine)
    requests = {name: ads.number(job, f"Request{name}") or 0 for name in RESOURCES}
    return Matches(
        machines=len(machines),
        suitable=len(suitable),
        willing=len(willing),
        free=len(free),
        too_large=[
            _too_large(name, asked, largest[name])
            for name, asked in requests.items()
            if slots and asked > largest[name]
        ],
    )


def _too_large(resource: str, asked: int, most: int) -> str:
    unit_bytes = RESOURCES[resource]
    shown = [size(amount * unit_bytes) if unit_bytes else amount for amount in (asked, most)]
    return f"request_{resource.lower()} is {shown[0]}, and the largest has {shown[1]}"


def transfer_under_way(schedd: str, cluster: int, proc: int, seconds: float) -> Transfer | None:
    """Unlike its usage, a job's ad shows this within seconds."""
    starts = {"input": "JobCurrentStartDate", "output": "JobCurrentStartTransferOutputDate"}

    def query() -> Transfer | None:
        projection = ["TransferringInput", "TransferringOutput", "TransferQueued", *starts.values()]
        for job in _queued(schedd, cluster, proc, projection):
            for files, start in starts.items():
                if job.get(f"Transferring{files.title()}") is True:
                    since = number(job, start)
                    since = since if (since or 0) >= (number(job, starts["input"]) or 0) else None
                    return Transfer(files=files, since=since, queued=job.get("TransferQueued") is True)
        return None

    return call_in_child(query, seconds=seconds, what=f"The schedd {schedd}")


def _queued(schedd: str, cluster: int, proc: int, projection: list[str]) -> list[Any]:
    try:
        constraint = f"ClusterId == {cluster} && ProcId == {proc}"
        return list(htcondor2.Schedd(locate(schedd)).query(constraint, projection))
    except htcondor2.HTCondorException as error:
        raise UnavailableError(explain(schedd, error)) from None


def _slots(constraint: str, projection: list[str]) -> list[Any]:
    try:
        return list(htcondor2.Collector().query(htcondor2.AdType.Startd, constraint, projection))
    except htcondor2.HTCondorException as error:
        raise UnavailableError(
            f"The collector cannot be reached; check with `condor_status`. {error}"
        ) from None
