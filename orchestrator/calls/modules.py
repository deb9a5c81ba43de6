"""On a node: import the user's own modules as they were when `map` was called, and give them their state."""

import importlib
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType, ModuleType
from typing import Any

from . import fingerprints, generators

# A place is a module's name, followed by the attributes that lead from it to a value.
Place = tuple[str, ...]


class _Loader(SourceFileLoader):
    """The module keeps its path, so that tracebacks show it and files beside it are found."""

    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_data(self, path: str) -> bytes:
        return self._source if path == self.path else super().get_data(path)

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self._source, self.path)

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        generators.adopt(list(vars(module).values()))


class SentModules:
    """A finder for `sys.meta_path`. A package without `__init__.py` has its folder as its path."""

    def __init__(self, sources: Mapping[str, tuple[str, bytes | None]]) -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        path, source = self._sources[name]
        if source is None:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [path]
            return spec
        inside = [os.path.dirname(path)] if os.path.basename(path) == "__init__.py" else None
        return spec_from_file_location(
            name, path, loader=_Loader(name, path, source), submodule_search_locations=inside
        )


def at(place: Place) -> Any:
    found = importlib.import_module(place[0])
    for name in place[1:]:
        found = getattr(found, name)
    return found


def restore(state: Iterable[tuple[Sequence[Place], str | None, Any]]) -> None:
    """Each entry has the places of one object, its fingerprint, and a copy.

    What the import has made stays if it is equal, and is changed in place where it can be, since default
    arguments and other objects may refer to it.
    """
    for places, fingerprint, value in state:
        made = vars(at(places[0][:-1])).get(places[0][-1], sys)
        if _is_equal(made, fingerprint) or (fingerprint and _has_taken_on(made, value)):
            value = made
        for place in places:
            if vars(owner := at(place[:-1])).get(place[-1], sys) is not value:
                setattr(owner, place[-1], value)


def _is_equal(made: object, fingerprint: str | None) -> bool:
    try:
        return fingerprint is not None and fingerprints.of_value(made) == fingerprint
    except Exception:  # an object's own way of pickling may raise anything
        return False


def _has_taken_on(made: Any, value: Any) -> bool:
    if type(made) is not type(value):
        return False
    if type(made) is list:
        made[:] = value
    elif type(made) in (dict, set):
        made.clear()
        made.update(value)
    elif (
        type(made).__basicsize__ <= _Plain.__basicsize__
        and hasattr(made, "__dict__")
        and not callable(made)
        and not isinstance(made, Enum)
    ):
        vars(made).clear()
        vars(made).update(vars(value))
    else:
        return False
    return True


class _Plain:
    """An instance that is no larger than these keeps all its state in its attributes."""
