"""How many items to put in each job, and how an item of a bundle ended."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

T = TypeVar("T")

MAX_ITEMS = 1000
MIN_SLOTS = 8  # guessing too many slots costs a few job starts; too few leaves some of them idle
MIN_SECONDS = 2  # a shorter round costs more to start than it evens out
SHARE = 0.5  # a round takes this much of what is left, so two on one slot still end in time
TRIAL_ITEMS = 50
TRIAL_SECONDS = 10


@dataclass(frozen=True)
class Cut:
    items: int
    seconds: float | None = None  # after this long, the job starts no further item, and hands the rest back


@dataclass(frozen=True, kw_only=True)
class Pace:
    """What a sweep's jobs show of its items and of the pool."""

    item_seconds: float | None = None  # None until some are done
    most_running: int = 0  # the most jobs that have lately run at once
    idle_jobs: int = 0
    idle_items: int = 0
    unsettled_jobs: int = 0  # they have ended, and their items' times are about to be known


def fill(cuts: Sequence[Cut], items: Sequence[T], *, deal: bool) -> list[Sequence[T]]:
    """Return each cut's items, as far as they last. `deal` hands them out in turn among equal cuts.

    Dealing is for items in order of cost, where the first bundle would otherwise get all the longest.
    """
    loads: list[Sequence[T]] = []
    for size, equal in groupby(cut.items for cut in cuts):
        total = size * len(list(equal))
        share, items = items[:total], items[total:]
        hands = math.ceil(len(share) / size)
        loads += [share[hand::hands] if deal else share[hand * size :][:size] for hand in range(hands)]
    return loads


def cut_evenly(pending: int, size: int, limit: int) -> list[Cut]:
    return [Cut(min(size, pending - first)) for first in range(0, min(pending, size * limit), size)]


def cut_to_pace(
    pending: int, pace: Pace, limit: int, *, job_seconds: float, ahead_seconds: float
) -> list[Cut]:
    """Cut rounds of one bundle a slot. Each takes a share of what is left, so the last ones are short.

    Only enough is cut to keep every slot fed for `ahead_seconds`. Later cuts will know more.
    """
    # With no job waiting, the pool may have more to give.
    slots = max(MIN_SLOTS, pace.most_running * (1 if pace.idle_jobs else 2))
    if pace.item_seconds is None and pace.unsettled_jobs:
        return []
    if pace.item_seconds is None:
        size = max(1, min(TRIAL_ITEMS, pending // (8 * slots)))
        wanted = 2 * slots - pace.idle_jobs if 2 * pace.idle_jobs < slots else 0
        return [Cut(trial.items, TRIAL_SECONDS) for trial in cut_evenly(pending, size, min(limit, wanted))]
    each = max(pace.item_seconds, 0.001)
    largest = max(1, min(MAX_ITEMS, int(job_seconds / each)))
    if largest == 1:
        return cut_evenly(pending, 1, limit)
    cuts: list[Cut] = []
    waiting = pace.idle_items
    while pending and len(cuts) < limit:
        if pace.idle_jobs + len(cuts) >= 2 * slots and waiting * each >= slots * ahead_seconds:
            break
        if len(cuts) % slots == 0:
            even = pending / slots
            is_last = (1 - SHARE) * even * each < MIN_SECONDS
            size = min(largest, math.ceil(even if is_last else SHARE * even))
            # A slow machine gives up when the others will have ended, or after twice the time.
            seconds = min(even, 2 * size) * each + MIN_SECONDS
        cuts.append(Cut(min(size, pending), seconds))
        pending, waiting = pending - cuts[-1].items, waiting + cuts[-1].items
    return cuts
