"""What the calls of a function left: their stdout, stderr and results, in one pack for a thousand items.

Records are named after their job, so one attempt's cannot pass for another's. Nothing here unpickles.
"""

import os
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import IO, NamedTuple

from orchestrator.core.sweeps.description import Description
from orchestrator.files.streams import last_lines
from orchestrator.probe import packs
from orchestrator.store.tables import Sweep
from orchestrator.system import atomic

_ITEMS_IN_A_PACK = 1000
_TAIL_BYTES = 2**20


class Piece(NamedTuple):
    """Part of an open file."""

    descriptor: int
    offset: int
    length: int


def pack_of(description: Description, index: int) -> str:
    return f"{description.private_folder}/results/{index // _ITEMS_IN_A_PACK}"


def store(description: Description, stamp: str, pieces: Mapping[tuple[int, str], Piece]) -> set[int]:
    """Pack `pieces`, keyed by index and kind, and return the indexes that got a result. Safe to repeat."""
    with_result = set()
    for path, keys in groupby(sorted(pieces), key=lambda key: pack_of(description, key[0])):
        pack, known = packs.open_to_add(path)
        with pack:
            for index, kind in keys:
                piece = pieces[index, kind]
                if piece.length and f"{index} {stamp} {kind}" not in known:
                    packs.add(pack, f"{index} {stamp} {kind}", *piece)
                if kind == "result" and piece.length:
                    with_result.add(index)
            pack.flush()
            os.fsync(pack.fileno())
    return with_result


class Packs:
    """Reads records from the packs, fastest in the order of the indexes."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self._path = ""
        self._known: dict[str, tuple[int, int]] = {}

    @contextmanager
    def opened(self, index: int, stamp: str, kind: str) -> Iterator[tuple[IO[bytes], int] | None]:
        """Yield the open pack at the start of the record and the record's length, or None if it has none."""
        path = pack_of(self._description, index)
        key = f"{index} {stamp} {kind}"
        if not os.path.isfile(path):
            yield None
            return
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as pack:
            if path != self._path or key not in self._known:
                self._path = path
                self._known = packs.scan(pack)
            if key in self._known:
                pack.seek(self._known[key][0])
            yield (pack, self._known[key][1]) if key in self._known else None

    def has(self, index: int, stamp: str, kind: str) -> bool:
        with self.opened(index, stamp, kind) as found:
            return found is not None

    def text(self, index: int, stamp: str, kind: str, lines: int | None) -> str:
        """Return a record's last lines, from at most its last MiB, or all of it without `lines`."""
        with self.opened(index, stamp, kind) as found:
            if found is None:
                return ""
            pack, length = found
            skipped = 0 if lines is None else max(0, length - _TAIL_BYTES)
            pack.seek(skipped, os.SEEK_CUR)
            return last_lines(pack.read(length - skipped), lines)


def _order_path(sweep: Sweep) -> Path:
    """The name has the sweep's time in it, since earlier sweeps of the same name share the folder."""
    return Path(sweep.description.private_folder, f"order-{sweep.created_at:.6f}")


def remember_order(sweep: Sweep, indexes: Sequence[int]) -> None:
    with atomic.writing(_order_path(sweep)) as file:
        file.write(array("i", indexes).tobytes())


def given_order(sweep: Sweep) -> Sequence[int]:
    """The order is empty for a sweep that was given its inputs only once."""
    return array("i", _order_path(sweep).read_bytes() if _order_path(sweep).exists() else b"")
