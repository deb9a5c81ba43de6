"""Quotas and fair shares, as the negotiator tells them to the collector."""

from typing import Any

import htcondor2

from orchestrator.condor.ads import text
from orchestrator.condor.connection import asking_collector
from orchestrator.condor.usage import number
from orchestrator.core.group.quotas import Accounting, Quota, Share

_NO_GROUP = "<none>"
_ATTRIBUTES = [
    *("Name", "IsAccountingGroup", "AccountingGroup", "Priority"),
    *("SubtreeQuota", "WeightedResourcesUsed", "Requested"),
]


def read() -> Accounting:
    with asking_collector():
        found = htcondor2.Collector().query(htcondor2.AdType.Accounting, "true", _ATTRIBUTES)
    named = {name: ad for ad in found if (name := text(ad, "Name")) and name != _NO_GROUP}
    groups = {name: ad for name, ad in sorted(named.items()) if ad.get("IsAccountingGroup") is True}
    return Accounting(
        [_quota(name, groups) for name in groups],
        [_share(name, named[name]) for name in sorted(named.keys() - groups.keys())],
    )


def _quota(name: str, groups: dict[str, Any]) -> Quota:
    """Use and requests include the subgroups', which the negotiator reports separately."""

    def total(attribute: str) -> float | None:
        tree = (ad for other, ad in groups.items() if f"{other}.".startswith(f"{name}."))
        values = [value for ad in tree if (value := number(ad, attribute)) is not None]
        return sum(values) if values else None

    return Quota(
        group=name,
        quota=number(groups[name], "SubtreeQuota"),
        used=total("WeightedResourcesUsed"),
        requested=total("Requested"),
    )


def _share(name: str, ad: Any) -> Share:
    """A submitter is named GROUP.USER@DOMAIN, or USER@DOMAIN."""
    group = text(ad, "AccountingGroup")
    group = None if group == _NO_GROUP else group
    user = name.partition("@")[0]
    if group and user.lower().startswith(f"{group.lower()}."):
        user = user[len(group) + 1 :]
    return Share(
        user=user,
        group=group,
        share=None,
        priority=number(ad, "Priority"),
        used=number(ad, "WeightedResourcesUsed") or 0,
    )
