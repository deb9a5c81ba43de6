"""A job router runs a copy in a job's place. It passes the copy's state and times on, but not its host."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.core.polling.evidence import Ad


def with_hosts(ads: Sequence[Ad]) -> list[Ad]:
    """Give each routed job the host of its copy, if that is among these ads."""
    hosts = {(ad.owner, ad.routed_from): ad.host for ad in ads if ad.routed_from and ad.host}
    if not hosts:
        return list(ads)
    return [replace(ad, host=host) if (host := hosts.get((ad.owner, ad.job_id))) else ad for ad in ads]
