"""How many more items a running bundle gets, and when it gets no more or has to give some back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

LEAD_SECONDS = 2  # of work that a bundle has in hand, besides what it gets through between two looks
MOST_ITEMS = 20_000  # in one job, which bounds its two files
HEARING_SECONDS = 10  # a bundle that is not heard by then probably runs in a sandbox
DEAF_SECONDS = 30  # a bundle that has not stopped a cancelled item by then is removed
_STUCK_SECONDS = 10
_SHORTEST_REST_SECONDS = 0.5
_LONGEST_REST_SECONDS = 2
_REST_FOR_EACH_SECONDS = 0.004  # each look at a bundle is a request to the file server


@dataclass(frozen=True, kw_only=True)
class OpenBundle:
    parallel: int = 1
    running: int = 0
    waiting: int = 0
    taken: int = 0  # all the items that it has begun
    item_seconds: float | None = None
    age_seconds: float = 0
    silent_seconds: float = 0  # since an item last ended


@dataclass(frozen=True)
class Portion:
    more: int = 0
    back: int = 0  # of its waiting items. A bundle that gives any back is closed, so none comes to it twice
    closes: bool = False


def portions(
    bundles: Sequence[OpenBundle], pending: int, job_seconds: float, cycle_seconds: float
) -> list[Portion]:
    """`cycle_seconds` is the time from one look at the bundles to the next."""
    lead = LEAD_SECONDS + cycle_seconds
    timed = [one.item_seconds for one in bundles if one.item_seconds is not None]
    usual = median(timed) if timed else None
    paces = [usual if one.item_seconds is None else one.item_seconds for one in bundles]
    rates = [one.parallel / max(each or 1, 0.001) for one, each in zip(bundles, paces, strict=True)]
    # Each gets no more than its share of what is left, so that all end together.
    left = pending + sum(one.running + one.waiting for one in bundles)
    share = left / sum(rates) if rates else 0
    found = [Portion()] * len(bundles)
    is_all_given = not pending
    for at in sorted(
        range(len(bundles)), key=lambda at: (bundles[at].running + bundles[at].waiting) / rates[at]
    ):
        one, each = bundles[at], paces[at]
        full = math.ceil(lead * rates[at]) if each is not None else 0
        if one.silent_seconds > max(_STUCK_SECONDS, 4 * (each or 0)) and one.running:
            found[at] = Portion(back=one.waiting, closes=True)
        elif is_all_given and each is not None and one.waiting > 3 * full + 2 * one.parallel:
            found[at] = Portion(back=one.waiting - full, closes=True)
        elif one.age_seconds >= job_seconds - min(2 * lead, job_seconds / 2) or one.taken >= MOST_ITEMS:
            found[at] = Portion(closes=True)
        else:
            enough = min(one.parallel + full, max(one.parallel, math.ceil(share * rates[at])))
            found[at] = Portion(more=max(0, min(pending, enough - one.running - one.waiting)))
            pending -= found[at].more
    return found


def rest_seconds(bundles: int, took_seconds: float, shortest_item_seconds: float) -> float:
    """How long to leave the bundles alone."""
    wanted = max(bundles * _REST_FOR_EACH_SECONDS, took_seconds / 2, min(1, shortest_item_seconds))
    return min(_LONGEST_REST_SECONDS, max(_SHORTEST_REST_SECONDS, wanted))
