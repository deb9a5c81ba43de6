"""Cut a range, or files of unequal sizes, into parts that take about equally long."""

import heapq
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import pairwise

_MOST_TRADES = 1000
_PARTNERS = 50  # the lightest parts, with which the heaviest tries to trade
_GOOD_ENOUGH = 1.005


def of_range(whole: range, parts: int) -> list[range]:
    """Their lengths differ by one at most, and none is empty."""
    size = whole.stop - whole.start
    parts = min(parts, size)
    return [
        range(*ends) for ends in pairwise(whole.start + size * part // parts for part in range(parts + 1))
    ]


def of_files(sizes: Mapping[str, int], parts: int, earlier: Sequence[Sequence[str]] = ()) -> list[list[str]]:
    """The `earlier` parts keep those of their files that are left. New files make parts of a like size."""
    kept = [left for part in earlier if (left := [name for name in part if name in sizes])]
    taken = {name for part in kept for name in part}
    # An empty file takes some time too.
    new = {name: size + 1 for name, size in sizes.items() if name not in taken}
    if kept:
        usual = sum(sizes[name] + 1 for name in taken) / len(kept)
        parts = max(1, parts - len(kept), round(sum(new.values()) / usual))
    return kept + _balanced(new, min(parts, len(new)))


def _balanced(sizes: Mapping[str, int], count: int) -> list[list[str]]:
    """Each file goes to the lightest part, the largest first. That can be a third off, so trades follow."""
    if not sizes:
        return []
    parts: list[list[str]] = [[] for _ in range(count)]
    lightest = [(0, at) for at in range(count)]
    for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
        load, at = lightest[0]
        parts[at].append(name)
        heapq.heapreplace(lightest, (load + sizes[name], at))
    loads = {at: load for load, at in sorted(lightest)}
    least = max(max(sizes.values()), sum(sizes.values()) / count)
    for _ in range(_MOST_TRADES):
        if max(loads.values()) <= least * _GOOD_ENOUGH or not _trade(parts, loads, sizes):
            break
    return sorted(map(sorted, parts))


def _trade(parts: list[list[str]], loads: dict[int, int], sizes: Mapping[str, int]) -> bool:
    """Let the heaviest part give a file for a smaller one or none. Returns whether that gains anything."""
    heavy = max(loads, key=loads.__getitem__)
    best = (loads[heavy], heavy, "", "")
    for light in heapq.nsmallest(_PARTNERS, loads, key=loads.__getitem__):
        offers = sorted([(0, ""), *((sizes[name], name) for name in parts[light])])
        for given in parts[heavy]:
            ideal = bisect_left(offers, (sizes[given] - (loads[heavy] - loads[light]) // 2, ""))
            for size, taken in offers[max(0, ideal - 1) : ideal + 1]:
                moved = sizes[given] - size
                best = min(best, (max(loads[heavy] - moved, loads[light] + moved), light, given, taken))
    peak, light, given, taken = best
    if peak >= loads[heavy]:
        return False
    for name, source, target in ((given, heavy, light), (taken, light, heavy)):
        if name:
            parts[source].remove(name)
            parts[target].append(name)
            loads[source] -= sizes[name]
            loads[target] += sizes[name]
    return True
