"""What the items of `map` left: their stdout, stderr and results, in one pack for a thousand items.

Records are named after their job, so one attempt's cannot pass for another's. Nothing here unpickles.
"""

import os
from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import IO, NamedTuple

from orchestrator.calls import LOOSE, RESULT
from orchestrator.core.sweeps.description import LOGS, Description
from orchestrator.files.streams import last_lines
from orchestrator.probe import packs
from orchestrator.store.tables import Sweep
from orchestrator.system import atomic

UNPACKED = "stdout"  # the folder with copies of records, for readers who need a path
_ITEMS_IN_A_PACK = 1000
_TAIL_BYTES = 2**20


class Piece(NamedTuple):
    """Part of an open file."""

    descriptor: int
    offset: int
    length: int


def pack_of(description: Description, index: int) -> str:
    return f"{description.private_folder}/results/{index // _ITEMS_IN_A_PACK}"


def loose(description: Description, index: int) -> dict[str, str]:
    """Where an item's files lie until they are packed, by their kinds."""
    folder = f"{description.private_folder}/{LOOSE if description.function else LOGS}"
    paths = (f"{folder}/{index}.out", f"{folder}/{index}.err", f"{folder}/{RESULT}{index}")
    return dict(zip(packs.KINDS, paths[: 3 if description.function else 2], strict=False))


def unpacked(description: Description, index: int, stamp: str) -> str:
    return f"{description.private_folder}/{UNPACKED}/{index}.{stamp}.out"


def store(description: Description, stamp: str, pieces: Mapping[tuple[int, str], Piece]) -> set[int]:
    """Pack `pieces`, keyed by index and kind, and return the indexes that got a result. Safe to repeat."""
    with_result = set()
    for path, keys in groupby(sorted(pieces), key=lambda key: pack_of(description, key[0])):
        pack, known = packs.open_to_add(path)
        with pack:
            for index, kind in keys:
                piece = pieces[index, kind]
                # A command's stdout may be its result, so an empty one must not look like a lost one.
                is_telling = piece.length or (kind == "output" and not description.function)
                if is_telling and f"{index} {stamp} {kind}" not in known:
                    packs.add(pack, f"{index} {stamp} {kind}", *piece)
                if kind == "result" and piece.length:
                    with_result.add(index)
            pack.flush()
            os.fsync(pack.fileno())
    return with_result


def all_in(private_folder: Path) -> list[tuple[Path, range]]:
    """Each pack, with the indexes of the items that it is for."""
    found = (path for path in (private_folder / "results").glob("*") if path.name.isdecimal())
    return [
        (path, range(first := int(path.name) * _ITEMS_IN_A_PACK, first + _ITEMS_IN_A_PACK)) for path in found
    ]


def _wanted_in(pack: IO[bytes], attempts: Collection[str]) -> dict[str, tuple[int, int]]:
    return {key: place for key, place in packs.scan(pack).items() if key.rpartition(" ")[0] in attempts}


def superseded_bytes(path: Path, attempts: Collection[str]) -> int:
    """`attempts` has an index and a stamp, with a blank between, for each one whose records are to stay."""
    with path.open("rb") as pack:
        kept = sum(
            len(f"{key} {length}\n") + length for key, (_, length) in _wanted_in(pack, attempts).items()
        )
    return path.stat().st_size - kept


def copy_wanted(path: Path, draft: Path, attempts: Collection[str]) -> None:
    with path.open("rb") as pack, packs.open_to_add(str(draft))[0] as copy:
        for key, place in _wanted_in(pack, attempts).items():
            packs.add(copy, key, pack.fileno(), *place)
        copy.flush()
        os.fsync(copy.fileno())


class Packs:
    """Reads records from the packs, fastest in the order of the indexes."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self.unpacked = 0  # files that it has made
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
            if path != self._path or not self._is_in_place(pack, key):
                self._path = path
                self._known = packs.scan(pack)
            if key in self._known:
                pack.seek(self._known[key][0])
            yield (pack, self._known[key][1]) if key in self._known else None

    def _is_in_place(self, pack: IO[bytes], key: str) -> bool:
        """`clean` may have rewritten the pack since it was scanned."""
        if key not in self._known:
            return False
        offset, length = self._known[key]
        line = f"{key} {length}\n".encode()
        start = offset - len(line)
        return os.pread(pack.fileno(), len(line), start) == line

    def has_stdout(self, index: int, stamp: str) -> bool:
        return self.has(index, stamp, "output") or os.path.exists(loose(self._description, index)["output"])

    def as_file(self, index: int, stamp: str, *, is_result: bool) -> str:
        """Copy a command's stdout out of its pack. An empty one that is no result is not worth a file."""
        if os.path.exists(path := unpacked(self._description, index, stamp)):
            return path
        with self.opened(index, stamp, "output") as found:
            if found is None:  # it arrived too late to be packed, or is lost
                return loose(self._description, index)["output"]
            pack, length = found
            if not (length or is_result):
                return os.devnull
            Path(path).parent.mkdir(exist_ok=True)
            with atomic.writing(Path(path), 0o644, sync=False) as file:
                while length and (data := pack.read(min(length, _TAIL_BYTES))):
                    length -= file.write(data)
        self.unpacked += 1
        return path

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
