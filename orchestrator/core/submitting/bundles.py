"""How many jobs a sweep's items need, and how many items each job gets at its submit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

from orchestrator.core.submitting.cargo import HEAVY_SECONDS
from orchestrator.core.submitting.feeding import LEAD_SECONDS

T = TypeVar("T")

MAX_ITEMS = 1000
MIN_SLOTS = 8  # guessing too many slots costs a few job starts; too few leaves some of them idle
MIN_SECONDS = 2  # a shorter job costs more to start than it evens out
SHARE = 0.5  # a round takes this much of what is left, so two on one slot still end in time
_FIRST_ITEMS = 100  # in a bundle, before any item has been timed
_FIRST_SECONDS = 10
_SPARE_JOBS = 8  # these wait, in case the pool has more slots to give
_WORTH_SECONDS = 15  # of work for each job, without which we ask for no slot that we have not had
_SETUP_FACTOR = 4  # a job works this many times as long as it takes to set up, where there is enough to do
_SMALL_POOL = 64  # slots
_ENDGAME_SECONDS = 8  # of work for each running bundle, at which idle ones are taken back


@dataclass(frozen=True)
class Cut:
    items: int
    seconds: float | None = None  # after this long, the job starts no further item, and hands the rest back
    open_seconds: float | None = None  # where it can be fed, it takes more items for this long instead

    def is_bundle(self, items: int) -> bool:
        return items > 1 or self.open_seconds is not None


@dataclass(frozen=True, kw_only=True)
class Pace:
    """What a sweep's jobs show of its items and of the pool."""

    item_seconds: float | None = None  # None until some are done, and infinite if they are only known to last
    most_running: int = 0  # the most jobs that have lately run at once
    running_jobs: int = 0
    open_bundles: int = 0  # they are running, and take more items
    idle_jobs: int = 0
    idle_bundles: int = 0
    idle_items: int = 0  # those that wait in a running bundle too
    unsettled_jobs: int = 0  # they have ended, and their items' times are about to be known
    are_heard: bool = True  # most of the last bundles could be read while they ran


@dataclass(frozen=True, kw_only=True)
class Sizing:
    job_seconds: float
    longest_item_seconds: float  # longer items get no further ones behind them
    ahead_seconds: float  # of work to keep queued for each slot, where bundles cannot be fed
    most_jobs: int
    most_items: int = MAX_ITEMS
    parallel: int = 1
    may_feed: bool = True
    setup_seconds: float = 0  # for its staged inputs and its environment
    pool_slots: int | None = None

    @property
    def least_seconds(self) -> float:
        return max(MIN_SECONDS, _SETUP_FACTOR * self.setup_seconds)

    @property
    def open_seconds(self) -> float | None:
        return self.job_seconds if self.may_feed else None


def job_seconds(asked: float, setup_seconds: float) -> float:
    return max(asked, 2 * _SETUP_FACTOR * setup_seconds)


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


def cut_evenly(
    pending: int, size: int, limit: int, seconds: float | None = None, open_seconds: float | None = None
) -> list[Cut]:
    firsts = range(0, min(pending, size * limit), size)
    return [Cut(min(size, pending - first), seconds, open_seconds) for first in firsts]


def cut_to_pace(pending: int, pace: Pace, sizing: Sizing, limit: int) -> list[Cut]:
    if pace.item_seconds is None:
        return [] if pace.unsettled_jobs else _by_guess(pending, pace, sizing, limit)
    if pace.item_seconds > sizing.longest_item_seconds:
        return cut_evenly(pending, sizing.parallel, limit)
    if sizing.may_feed and pace.are_heard:
        return _to_be_fed(pending, pace, sizing, limit)
    return _in_rounds(pending, pace, sizing, limit)


def are_idle_bundles_spare(pending: int, pace: Pace, sizing: Sizing) -> bool:
    """Whether the running bundles would be through with those items before new jobs could be."""
    if pace.item_seconds is None or not pace.idle_bundles:
        return False
    is_little = _work_seconds(pending, pace, sizing) < pace.open_bundles * _ENDGAME_SECONDS
    return is_little and _jobs_wanted(pending, pace, sizing) <= pace.open_bundles


def _slots(pace: Pace, sizing: Sizing) -> int:
    """With no job waiting, the pool may have more to give."""
    return min(sizing.most_jobs, max(MIN_SLOTS, pace.most_running * (1 if pace.idle_jobs else 2)))


def _seconds_each(pace: Pace, sizing: Sizing) -> float:
    return max(pace.item_seconds or 0, 0.001) / sizing.parallel


def _work_seconds(pending: int, pace: Pace, sizing: Sizing) -> float:
    return (pending + pace.idle_items) * _seconds_each(pace, sizing)


def _by_guess(pending: int, pace: Pace, sizing: Sizing, limit: int) -> list[Cut]:
    """Few enough items are given away that it does no harm if they prove long."""
    slots = min(sizing.most_jobs, sizing.pool_slots or sizing.most_jobs)
    if sizing.setup_seconds >= HEAVY_SECONDS and slots <= _SMALL_POOL and not sizing.may_feed:
        # Every slot is going to be set up anyway, and this way only once. Long items are handed back.
        count = min(limit, slots - pace.running_jobs - pace.idle_jobs)
        size = max(sizing.parallel, min(sizing.most_items, math.ceil(pending / max(1, count))))
        return cut_evenly(pending, size, count, sizing.job_seconds)
    slots = _slots(pace, sizing)
    turns = min(_FIRST_ITEMS, sizing.most_items, pending // (8 * slots)) // sizing.parallel
    size = max(1, turns) * sizing.parallel
    wanted = min(limit, 2 * slots - pace.idle_jobs if 2 * pace.idle_jobs < slots else 0)
    return cut_evenly(pending, size, wanted, _FIRST_SECONDS, sizing.open_seconds if size > 1 else None)


def _jobs_wanted(pending: int, pace: Pace, sizing: Sizing) -> int:
    work, slots = _work_seconds(pending, pace, sizing), _slots(pace, sizing)
    had = pace.most_running if pace.open_bundles else max(MIN_SLOTS, pace.most_running)
    known = min(had, math.ceil(work / sizing.least_seconds))
    hoped = min(slots + _SPARE_JOBS, int(work / max(_WORTH_SECONDS, sizing.least_seconds)))
    return min(sizing.most_jobs, max(known, hoped, int(work / sizing.job_seconds)))


def _to_be_fed(pending: int, pace: Pace, sizing: Sizing, limit: int) -> list[Cut]:
    """Each job gets enough to last until the service has heard from it."""
    count = min(limit, _jobs_wanted(pending, pace, sizing) - pace.open_bundles - pace.idle_bundles)
    if count <= 0:
        return []
    if pending <= count * sizing.parallel:
        return cut_evenly(pending, sizing.parallel, count)
    lead = math.ceil(LEAD_SECONDS / _seconds_each(pace, sizing))
    size = max(sizing.parallel, min(sizing.most_items, lead, math.ceil(pending / count)))
    return cut_evenly(pending, size, count, sizing.job_seconds, sizing.job_seconds)


def _in_rounds(pending: int, pace: Pace, sizing: Sizing, limit: int) -> list[Cut]:
    """Cut rounds of one bundle a slot. Each takes a share of what is left, so the last ones are short.

    Only enough is cut to keep every slot busy for a while. Later cuts will know more.
    """
    slots, each, lanes = _slots(pace, sizing), _seconds_each(pace, sizing), sizing.parallel
    largest = min(sizing.most_items, int(sizing.job_seconds / each))
    if largest <= lanes:
        return cut_evenly(pending, lanes, limit)
    if sizing.setup_seconds >= HEAVY_SECONDS:
        slots = max(1, min(slots, sizing.pool_slots or slots, int(pending * each / sizing.least_seconds)))
    cuts: list[Cut] = []
    waiting = pace.idle_items
    while pending and len(cuts) < limit:
        if pace.idle_jobs + len(cuts) >= 2 * slots and waiting * each >= slots * sizing.ahead_seconds:
            break
        if len(cuts) % slots == 0:
            even = pending / slots
            is_last = (1 - SHARE) * even * each < sizing.least_seconds
            turns = math.ceil((even if is_last else SHARE * even) / lanes)
            size = lanes * min(largest // lanes, turns)
            # A slow machine gives up when the others will have ended, or after twice the time.
            seconds = min(even, 2 * size) * each + sizing.least_seconds
        cuts.append(Cut(min(size, pending), seconds, sizing.open_seconds if min(size, pending) > 1 else None))
        pending, waiting = pending - cuts[-1].items, waiting + cuts[-1].items
    return cuts
