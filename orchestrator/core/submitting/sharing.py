"""Split the cap between sweeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby


@dataclass(frozen=True, kw_only=True)
class Claim:
    sweep: int
    queued: int  # its jobs in the queue or in flight
    ready: int  # jobs that it could submit now
    idle: int = 0
    withdrawable: int = 0  # idle jobs that never started
    leaving: int = 0  # jobs that we are withdrawing already
    weight: float = 1
    priority: int = 0
    max_queued: int | None = None
    max_idle: int | None = None

    @property
    def staying(self) -> int:
        return self.queued - self.leaving

    @property
    def headroom(self) -> int:
        """How many more jobs its own limits let it submit."""
        limits = [self.ready]
        if self.max_queued is not None:
            limits.append(self.max_queued - self.queued)
        if self.max_idle is not None:
            limits.append(self.max_idle - self.idle)
        return max(0, min(limits))


@dataclass(frozen=True)
class Plan:
    submit: dict[int, int]  # in the order in which to submit
    withdraw: dict[int, int]


def plan(room: int, claims: Sequence[Claim]) -> Plan:
    """`room` is what the cap leaves after all of the account's jobs; below zero when they pass it."""
    claims = sorted(claims, key=lambda claim: (-claim.priority, claim.sweep))
    shares = _shares(max(0, room + sum(claim.queued for claim in claims)), claims)
    wanted = {claim.sweep: max(0, shares[claim.sweep] - claim.staying) for claim in claims}

    submit: dict[int, int] = {}
    free = max(0, room)
    # The furthest behind goes first, so that a small sweep is not starved while room is scarce.
    for claim in sorted(claims, key=lambda claim: (-claim.priority, claim.queued / claim.weight)):
        if count := min(free, wanted[claim.sweep]):
            submit[claim.sweep] = count
            free -= count

    withdraw: dict[int, int] = {}
    short = sum(wanted.values()) - sum(submit.values())
    if short:
        short -= min(0, room) + sum(claim.leaving for claim in claims)
    for claim in reversed(claims):
        count = min(short, claim.staying - shares[claim.sweep], claim.withdrawable)
        if count > 0:
            withdraw[claim.sweep] = count
            short -= count
    return Plan(submit, withdraw)


def _shares(capacity: int, claims: Sequence[Claim]) -> dict[int, int]:
    shares: dict[int, int] = {}
    for _, equals in groupby(claims, key=lambda claim: claim.priority):
        # Those that want least for their weight go first, and what they leave is split among the rest.
        rest = sorted(equals, key=lambda claim: min(claim.staying + claim.headroom, capacity) / claim.weight)
        for position, claim in enumerate(rest):
            fair = round(capacity * claim.weight / sum(other.weight for other in rest[position:]))
            shares[claim.sweep] = min(claim.staying + claim.headroom, max(fair, 1), capacity)
            capacity -= shares[claim.sweep]
    return shares
