"""A function's inputs, as packs in the sweep's private folder and rows that point there."""

import hashlib
import json
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from orchestrator.calls import fingerprints, pickling
from orchestrator.core.sweeps.description import INPUT_PLACE, Row
from orchestrator.errors import InputError
from orchestrator.inputs.limits import refuse_too_many
from orchestrator.inputs.mapped import folder
from orchestrator.inputs.tables.values import as_text
from orchestrator.probe import packs
from orchestrator.system import atomic

_PACK_BYTES = 2**20  # a call in a job of its own gets its input's whole pack
_PACK_INPUTS = 5000
_KINDS = "kinds.json"
_PLAIN = (str, numbers.Number, os.PathLike)
_MOST_PARAMETERS = 100
_LONGEST_PARAMETER = 500


def keyed(inputs: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """Yield each input with a key. Two keys are equal only if no function could tell their inputs apart."""
    if isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable):
        raise InputError(f"The inputs are a list or other iterable, not one {type(inputs).__name__}.")
    if hasattr(inputs, "itertuples") and hasattr(inputs, "to_dict"):  # pandas would give the column names
        inputs = inputs.to_dict("records")
    holders: dict[int, tuple[int, object]] = {}
    for position, value in enumerate(inputs):
        refuse_too_many(position + 1)
        seen: list[object] = []
        try:
            key = fingerprints.of_input(value, seen)
        except Exception as error:  # an object's own way of pickling may raise anything
            raise InputError(f"Input {position} cannot be pickled: {error}. Pass plain data.") from error
        for generator in seen:
            if (first := holders.setdefault(id(generator), (position, generator))[0]) != position:
                raise InputError(
                    f"Inputs {first} and {position} hold the same random generator, whose copies would give "
                    "the same numbers. Give each input a seed of its own, or one of rng.spawn(n)."
                )
        yield key, value


def rows_of(home: Path, inputs: Iterable[tuple[str, Any]]) -> Iterator[Row]:
    """An input that was stored before keeps its place, so that its row stays the same."""
    store = _Inputs(home)
    waiting: list[tuple[dict[str, str], str]] = []
    kinds = _stored_kinds(home)
    for key, value in inputs:
        params = _parameters(value)
        for name in params or ():
            kind = type(value[name] if isinstance(value, Mapping) else value).__name__
            kinds[name] = kind if kinds.get(name, kind) == kind else "mixed"
        store.add(key, value, is_flat_dict=bool(params) and type(value) is dict)
        waiting.append((params or {"input": f"{type(value).__name__}-{key[:12]}"}, key))
        if len(waiting) >= _PACK_INPUTS or store.unwritten_bytes >= _PACK_BYTES:
            yield from store.rows(waiting)
            waiting = []
    if kinds != _stored_kinds(home):
        with atomic.writing(home / _KINDS) as file:
            file.write(json.dumps(kinds).encode())
    yield from store.rows(waiting)


def kinds_in(home: Path) -> dict[str, str]:
    """The parameters that were "str" or "bool" in every input, which their text alone would not tell."""
    return {name: kind for name, kind in _stored_kinds(home).items() if kind in ("str", "bool")}


def _stored_kinds(home: Path) -> dict[str, str]:
    with suppress(OSError, ValueError):
        return dict(json.loads((home / _KINDS).read_bytes()))
    return {}


def _parameters(value: Any) -> dict[str, str] | None:
    """A dict of plain values shows as it is, one plain value as `input`, and any other input not at all."""
    pairs = value if isinstance(value, Mapping) else {"input": value}
    are_plain = all(
        isinstance(name, str) and name.isprintable() and (one is None or isinstance(one, _PLAIN))
        for name, one in pairs.items()
    )
    if not are_plain or len(pairs) > _MOST_PARAMETERS:
        return None
    params = {name: as_text(one, name) for name, one in pairs.items()}
    fit = all(len(text) <= _LONGEST_PARAMETER and text.isprintable() for text in params.values())
    return params if fit and len({name.lower() for name in params}) == len(params) else None


class _Inputs:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._named = pickling.ScriptObjects()
        self._packs: list[str] = []
        # Each place is one number, made of the pack's and the offset, since there may be millions.
        self._places: dict[int, int] = {}
        self._unwritten: dict[str, bytes] = {}
        self.unwritten_bytes = 0
        for path in sorted(home.glob("inputs-*"), key=lambda path: (path.stat().st_mtime_ns, path)):
            self._read(path)
        self._has_earlier = bool(self._packs)

    def _read(self, path: Path) -> None:
        with path.open("rb") as pack:
            for key, (offset, _) in packs.scan(pack).items():
                self._places.setdefault(int(key, 16), len(self._packs) << 32 | offset)
        self._packs.append(path.name)

    def add(self, key: str, value: Any, *, is_flat_dict: bool) -> None:
        if is_flat_dict and self._has_earlier and int(key, 16) not in self._places:
            self._find_sorted(key, value)
        if int(key, 16) not in self._places and key not in self._unwritten:
            self._unwritten[key] = pickling.dumps(value, self._named)
            self.unwritten_bytes += len(self._unwritten[key])

    def _find_sorted(self, key: str, value: dict[str, Any]) -> None:
        """Release 0.2.0 has stored such a dict under the key of its sorted pairs, whatever its order."""
        place = self._places.get(int(fingerprints.of_value(sorted(value.items())), 16))
        if place is not None:
            with (self._home / self._packs[place >> 32]).open("rb") as pack:
                folder.refuse_unless_private(pack.name, os.fstat(pack.fileno()))
                pack.seek(place % 2**32)
                if fingerprints.of_value(pickling.load(pack)) == key:
                    self._places[int(key, 16)] = place

    def rows(self, waiting: Iterable[tuple[dict[str, str], str]]) -> Iterator[Row]:
        if self._unwritten:
            lines = [f"{key} {len(data)}\n".encode() for key, data in self._unwritten.items()]
            path = self._home / f"inputs-{hashlib.sha256(b''.join(lines)).hexdigest()[:16]}"
            with atomic.writing(path) as pack:
                pack.writelines(chain.from_iterable(zip(lines, self._unwritten.values(), strict=True)))
            self._read(path)
            self._unwritten = {}
            self.unwritten_bytes = 0
        for params, key in waiting:
            pack_number, offset = divmod(self._places[int(key, 16)], 2**32)
            yield Row(
                params=params,
                macros=dict(zip(INPUT_PLACE, (self._packs[pack_number], str(offset)), strict=True)),
            )
