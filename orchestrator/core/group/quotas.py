"""What the negotiator says of groups and users. Its unit is the slot's weight, which by default is cores."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from orchestrator.core.units import counted

_MOST = 500
_MOST_HOLDERS = 4


@dataclass(frozen=True, kw_only=True)
class Quota:
    group: str
    quota: float | None
    used: float | None
    requested: float | None


@dataclass(frozen=True, kw_only=True)
class Share:
    user: str
    group: str | None
    share: float | None  # of the group's slots, from 0 to 1; None for a user without jobs
    priority: float | None  # lower is better
    used: float = 0


@dataclass(frozen=True, kw_only=True)
class Holder:
    """An accounting group with its subgroups, or a user who is in none."""

    name: str
    used: float
    quota: float | None = None


@dataclass(frozen=True)
class Accounting:
    quotas: list[Quota] = field(default_factory=list)
    shares: list[Share] = field(default_factory=list)
    holders: list[Holder] = field(default_factory=list)

    def of(self, users: Collection[str], groups: Collection[str], queued: Collection[str]) -> "Accounting":
        """Keep only these users, their groups, and the named groups with their subgroups."""
        shares = [share for share in self._shares_now(queued) if share.user in users]
        theirs = {share.group for share in shares}
        named = tuple(f"{group.lower()}." for group in groups)
        quotas = [
            quota
            for quota in self.quotas
            if quota.group in theirs or f"{quota.group.lower()}.".startswith(named)
        ]
        return Accounting(quotas[:_MOST], shares[:_MOST], self.largest_holders())

    def _shares_now(self, queued: Collection[str]) -> list[Share]:
        """The negotiator leaves a user's last share standing once they have no idle job.

        So its rule is applied here: among those with jobs, shares go by the inverse of their priorities.
        """
        busy = {share.user for share in self.shares if share.used}
        weights = {
            share: 1 / share.priority
            for share in self.shares
            if share.priority and (share.used or (share.user in queued and share.user not in busy))
        }
        totals: dict[str | None, float] = defaultdict(float)
        for share, weight in weights.items():
            totals[share.group] += weight
        return [
            replace(share, share=weights[share] / totals[share.group] if share in weights else None)
            for share in self.shares
        ]

    def largest_holders(self) -> list[Holder]:
        """Return the largest few, and then the rest as one."""
        groups = [
            Holder(name=one.group, used=one.used, quota=one.quota)
            for one in self.quotas
            if one.used and "." not in one.group
        ]
        users = [Holder(name=one.user, used=one.used) for one in self.shares if one.used and not one.group]
        ranked = sorted(groups + users, key=lambda holder: (-holder.used, holder.name))
        rest = sum(holder.used for holder in ranked[_MOST_HOLDERS:])
        return ranked[:_MOST_HOLDERS] + [Holder(name="others", used=rest)] * bool(rest)


def who_holds(holders: Sequence[Holder]) -> str | None:
    parts = (
        f"{one.name} {one.used:,.0f}" + (f" (quota {one.quota:,.0f})" if one.quota else "") for one in holders
    )
    total = sum(holder.used for holder in holders)
    return (
        f"The pool's {counted(round(total), 'busy core')} went to: {', '.join(parts)}." if holders else None
    )
