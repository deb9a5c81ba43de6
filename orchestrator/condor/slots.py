"""Questions to the pool beyond the poll: claimed slots' usage, matching machines, transfers under way."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import classad2
import htcondor2

from orchestrator.condor import ads, matching, pools
from orchestrator.condor.connection import asking_collector, asking_schedd, locate
from orchestrator.condor.expressions import quote
from orchestrator.condor.usage import figures_in, number
from orchestrator.core.status.matching import Matches
from orchestrator.core.submitting.placement import Slot
from orchestrator.core.units import KIB
from orchestrator.core.usage.samples import Sample, Source
from orchestrator.errors import UnavailableError
from orchestrator.system.processes import call_in_child

SLOT_FIGURES = (("CPUsUsage", "cpu_cores", 1), ("ResidentSetSize", "peak_memory_bytes", KIB))


@dataclass(frozen=True, kw_only=True)
class FileTransfer:
    files: str  # "input" or "output"
    since: float | None
    queued: bool  # behind other transfers of the access point


def slot_samples(schedd: str, users: Collection[str], seconds: float) -> dict[str, Sample]:
    """One query for the slots that run these users' jobs, by job id."""
    theirs = f"member(splitUserName(RemoteUser)[0], {{{', '.join(map(quote, sorted(users)))}}})"
    projection = ["JobId", "MyCurrentTime", *(attribute for attribute, _, _ in SLOT_FIGURES)]

    def query() -> dict[str, Sample]:
        with asking_schedd(schedd):
            name = locate(schedd).get("Name", schedd)  # a personal schedd puts its user before its host
        samples = {}
        for slot in _slots(f'split(GlobalJobId, "#")[0] == {quote(name)} && {theirs}', projection):
            time = number(slot, "MyCurrentTime")
            figures = figures_in(slot, SLOT_FIGURES)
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
                startd=ads.text(slot, "MyAddress") or "",
                cpus=ads.number(slot, "TotalSlotCpus") or 0,
                machine_cpus=ads.number(slot, "TotalCpus") or 0,
            )
            for slot in _slots(pools.WHOLE_SLOTS, ["Machine", "MyAddress", "TotalSlotCpus", "TotalCpus"])
        ]

    return call_in_child(query, seconds=seconds, what="The collector")


@dataclass(frozen=True)
class Capacity:
    jobs: int  # of one size, that the pool could run at once
    shares_files: bool  # all machines that could run them take common files


def capacity(requests: Mapping[str, int], requirements: str, seconds: float) -> Capacity:
    """`requests` are by resource, such as Cpus. `requirements` may speak only of the machine."""
    sizes = {f"TotalSlot{name}": size for name, size in requests.items() if size > 0}

    def query() -> Capacity:
        suits = f"{pools.WHOLE_SLOTS} && {requirements.replace('TARGET.', '')}"
        machines = _slots(suits, [*sizes, "HasCommonFilesTransfer", "PartitionableSlot"])
        jobs, shares = 0, True
        for slot in machines:
            fit = min((ads.number(slot, name) or 0) // size for name, size in sizes.items())
            can_be_cut = slot.get("PartitionableSlot") is True
            jobs += fit if can_be_cut else min(1, fit)
            shares &= not fit or (can_be_cut and (ads.number(slot, "HasCommonFilesTransfer") or 0) >= 2)
        return Capacity(int(jobs), shares)

    return call_in_child(query, seconds=seconds, what="The collector")


def is_unmet(requirements: str, seconds: float, schedd: str | None = None) -> bool:
    """Whether the pool has machines, and none meets these requirements. One that does not answer has some."""
    with suppress(UnavailableError):
        (found,) = matches_for([{"Requirements": requirements}], seconds, schedd)
        return bool(found.machines) and not found.suitable and not found.unanswered
    return False


def matches(schedd: str, cluster: int, proc: int, seconds: float) -> Matches | None:
    """Count the machines for a queued job. None if it has left the queue."""

    def query() -> Matches | None:
        jobs = _queued(schedd, cluster, proc, [])
        return _match([jobs[0]], schedd)[0] if jobs else None

    return call_in_child(query, seconds=seconds, what="The pool")


def matches_for(
    jobs: Sequence[Mapping[str, str]], seconds: float, schedd: str | None = None
) -> list[Matches]:
    """Count the machines for jobs that are not submitted yet, each given as its attributes' expressions.

    With a `schedd`, the pools that it flocks to count too.
    """

    def query() -> list[Matches]:
        texts = ("\n".join(f"{name} = {text}" for name, text in job.items()) for job in jobs)
        return _match([classad2.parseOne(text, classad2.ParserType.Old) for text in texts], schedd)

    return call_in_child(query, seconds=seconds, what="The collector")


def _match(jobs: list[Any], schedd: str | None) -> list[Matches]:
    with asking_schedd(schedd or ""):
        flocks = pools.flocked_to(schedd) if schedd else []
    with asking_collector():
        return matching.count(jobs, flocks)


def transfer_under_way(schedd: str, cluster: int, proc: int, seconds: float) -> FileTransfer | None:
    """A job's ad shows a transfer within seconds, although its usage lags by minutes."""
    starts = {"input": "JobCurrentStartDate", "output": "JobCurrentStartTransferOutputDate"}

    def query() -> FileTransfer | None:
        projection = ["TransferringInput", "TransferringOutput", "TransferQueued", *starts.values()]
        for job in _queued(schedd, cluster, proc, projection):
            for files, start in starts.items():
                if job.get(f"Transferring{files.title()}") is True:
                    since = number(job, start)
                    since = since if (since or 0) >= (number(job, starts["input"]) or 0) else None
                    return FileTransfer(files=files, since=since, queued=job.get("TransferQueued") is True)
        return None

    return call_in_child(query, seconds=seconds, what=f"The schedd {schedd}")


def _queued(schedd: str, cluster: int, proc: int, projection: list[str]) -> list[Any]:
    with asking_schedd(schedd):
        constraint = f"ClusterId == {cluster} && ProcId == {proc}"
        return list(htcondor2.Schedd(locate(schedd)).query(constraint, projection))


def _slots(constraint: str, projection: list[str]) -> list[Any]:
    with asking_collector():
        return list(htcondor2.Collector().query(htcondor2.AdType.Startd, constraint, projection))
