"""The slots of the local pool and of those that jobs flock to, as they are and as they would be if empty."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import classad2
import htcondor2

from orchestrator.condor import ads
from orchestrator.condor.connection import locate
from orchestrator.core.polling.evidence import Requests
from orchestrator.core.status.matching import largest

WHOLE_SLOTS = "DynamicSlot =!= true"
_USUAL = ("Cpus", "GPUs", "Memory", "Disk")  # in the order of `Requests`
_ALWAYS = ("Machine", "PartitionableSlot", "MachineResources", "State", "Start", "WithinResourceLimits")


class SlotNowAndEmpty(NamedTuple):
    machine: tuple[str | None, str | None]  # its pool and its name
    now: Any
    empty: Any
    requirements: str


def named_in(text: str | None) -> list[str]:
    return re.findall(r"[^,\s]+", text or "")


def flocked_to(schedd: str) -> list[str]:
    """The collectors of the pools that any job of this schedd may run in."""
    knobs = htcondor2.RemoteParam(locate(schedd))
    is_for_all = knobs.get("FLOCK_BY_DEFAULT", "true").lower() != "false"
    collectors = knobs.get("FLOCK_COLLECTOR_HOSTS")
    # An empty knob reads as these words.
    return named_in(collectors) if is_for_all and collectors != "Not defined" else []


def resources_of(slot: Any) -> list[str]:
    return named_in(ads.text(slot, "MachineResources"))


def slots_for(jobs: Sequence[Any], resources: Sequence[str], pool: str | None) -> list[SlotNowAndEmpty]:
    """The collector adds to a projection whatever its expressions refer to."""
    wanted = {name.split(".")[-1] for job in jobs for name in job.externalRefs(job.lookup("Requirements"))}
    wanted |= {prefix + name for name in (*_USUAL, *resources) for prefix in ("", "TotalSlot")}
    # The properties of a GPU that is in use have a name of its own, which no expression refers to just then.
    with_properties = " || ".join(
        f"Assigned{name} isnt undefined"
        for name in resources
        if f"available{name}".lower() in map(str.lower, wanted)
    )
    slots = _query(pool, f"!({with_properties or 'false'})", [*wanted, *_ALWAYS, "Requirements"])
    slots += _query(pool, with_properties, []) if with_properties else []
    return [
        SlotNowAndEmpty(
            (pool, ads.text(slot, "Machine")), slot, _emptied(slot), repr(slot.get("Requirements"))
        )
        for slot in slots
    ]


def offers(flocks: Sequence[str]) -> dict[str, Requests]:
    """Each machine, with the most that it can give one job."""
    sizes = [*_ALWAYS[:2], *(prefix + name for name in _USUAL for prefix in ("", "TotalSlot"))]
    found: dict[str, Requests] = {}
    slots = _query(None, "true", sizes)
    for pool in flocks:
        with suppress(htcondor2.HTCondorException):  # one silent pool must not hide the others
            slots += _query(pool, "true", sizes)
    for slot in slots:
        if name := ads.text(slot, "Machine"):
            whole = Requests(*(_whole(slot, resource) for resource in _USUAL))
            found[name] = largest([whole, found.get(name, Requests())])
    return found


def _query(pool: str | None, constraint: str, projection: list[str]) -> list[Any]:
    collector = htcondor2.Collector(pool)
    return list(collector.query(htcondor2.AdType.Startd, f"{WHOLE_SLOTS} && ({constraint})", projection))


def _whole(slot: Any, resource: str) -> int:
    is_partitionable = slot.get("PartitionableSlot") is True
    return (is_partitionable and ads.number(slot, f"TotalSlot{resource}")) or ads.number(slot, resource) or 0


def _emptied(slot: Any) -> Any:
    empty = classad2.ClassAd(repr(slot))
    for name in {*_USUAL, *resources_of(slot)}:
        empty[name] = _whole(slot, name)
        if f"Available{name}" in slot:
            ids = (
                re.sub(r"\W", "_", one, flags=re.ASCII) for one in named_in(ads.text(slot, f"Assigned{name}"))
            )
            known = [f"{name}_{one}" for one in ids if f"{name}_{one}" in slot]
            if known:
                empty[f"Available{name}"] = classad2.ExprTree(f"{{{', '.join(known)}}}")
    return empty
