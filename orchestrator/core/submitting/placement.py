"""Keep a sweep's jobs apart, without the pool's admin: each claims so many cores that no more can fit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Slot:
    machine: str
    startd: str
    cpus: int  # when it is empty
    machine_cpus: int


def request_cpus(own: str, per_host: int | None) -> str:
    """Request more than 1/(N+1) of the machine, or all of it. `own` is what the job asks for itself."""
    share = "int(TARGET.TotalCpus)" if per_host is None else f"int(TARGET.TotalCpus / {per_host + 1}) + 1"
    return f"max({{{own}, {share}}})"


def obstacle(slots: Sequence[Slot], per_host: int | None) -> str | None:
    """Return why this pool cannot keep the jobs apart, or None if it can."""
    startds = Counter(machine for machine, _ in {(slot.machine, slot.startd) for slot in slots})
    if shared := sorted(machine for machine, count in startds.items() if count > 1):
        return (
            f"several startds, as of pilot jobs, share the machine {shared[0]}, and none knows of the others"
        )
    if not slots:
        return "the pool shows no machines"

    def fits(slot: Slot) -> bool:
        return slot.cpus >= (
            slot.machine_cpus if per_host is None else slot.machine_cpus // (per_host + 1) + 1
        )

    return None if any(map(fits, slots)) else "the pool's machines are cut into slots that are too small"
