"""What the negotiator says of groups and users. Its unit is the slot's weight, which by default is cores."""

from collections.abc import Collection
from dataclasses import dataclass, field

_MOST = 500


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
    share: float | None  # of the group's slots, from 0 to 1, when the negotiator last divided them
    priority: float | None  # lower is better


@dataclass(frozen=True)
class Accounting:
    quotas: list[Quota] = field(default_factory=list)
    shares: list[Share] = field(default_factory=list)

    def of(self, users: Collection[str], groups: Collection[str]) -> "Accounting":
        """Keep only these users, their groups, and the named groups with their subgroups."""
        shares = [share for share in self.shares if share.user in users]
        theirs = {share.group for share in shares}
        named = tuple(f"{group.lower()}." for group in groups)
        quotas = [
            quota
            for quota in self.quotas
            if quota.group in theirs or f"{quota.group.lower()}.".startswith(named)
        ]
        return Accounting(quotas[:_MOST], shares[:_MOST])
