"""What failed items share, where that is unlikely to be chance."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from math import prod

CHANCE = 0.005  # that a sweep whose failures strike at random gets any such sentence
_MOST_VALUES = 60

Params = Mapping[str, str]


def is_telling(failed: int, having: int, ended: int, guesses: int) -> bool:
    """All `failed` are among the `having` of `ended`. It would have struck us for any of `guesses` traits."""
    by_chance = prod((having - drawn) / (ended - drawn) for drawn in range(failed))
    return failed > 1 and by_chance * guesses < CHANCE


def by_parameter(failed: Sequence[Params], others: Sequence[Params], *, is_all: bool) -> Iterator[str]:
    """`others` are items that ran to their end otherwise. With `is_all`, none of those has failed."""
    for name, value in failed[0].items():
        if all(params.get(name) == value for params in failed):
            counts = Counter(params.get(name) for params in (*failed, *others))
            if is_telling(len(failed), counts[value], counts.total(), len(counts) * len(failed[0])):
                shown = value if len(value) <= _MOST_VALUES else f"…{value[-_MOST_VALUES:]}"
                yield f"All {len(failed):,} have {name}={shown}{'; no other item failed' if is_all else ''}."


def by_host(
    failed: Mapping[Hashable, str | None], others: Mapping[Hashable, str | None], items: int
) -> Iterator[str]:
    """Both give the host by job: the items of one bundle share it by no coincidence."""
    host, *more = set(failed.values())
    counts = Counter({**others, **failed}.values())
    if host and not more and is_telling(len(failed), counts[host], counts.total(), len(counts)):
        yield f"All {items:,} ran on {host}, which had {counts[host] / counts.total():.0%} of the jobs."
