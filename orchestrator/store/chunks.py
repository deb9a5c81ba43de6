"""Long lists of keys, in parts that one statement takes."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

_Key = TypeVar("_Key")

_AT_ONCE = 900  # databases limit a statement's length and values, and a long read holds up the writers


def of(keys: Sequence[_Key]) -> Iterator[Sequence[_Key]]:
    return (keys[start : start + _AT_ONCE] for start in range(0, len(keys), _AT_ONCE))
