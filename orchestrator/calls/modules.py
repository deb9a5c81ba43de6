"""On a node: import the user's own modules as they were when `map` was called, and give them their state."""

import importlib
import inspect
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType, FunctionType, ModuleType
from typing import Any

from . import fingerprints, generators, reducers

# A place is a module's name, followed by the attributes that lead from it to a value. Its last step may
# also be one of these, since a function holds state that is no attribute.
Place = tuple[str, ...]
DEFAULT = "="  # followed by a parameter's name
CACHED = "()"  # the result of a cached function without parameters
REGISTERED = "@"  # what the script has registered with a singledispatch function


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
        before = generators.global_states()
        super().exec_module(module)
        generators.adopt(list(vars(module).values()), before)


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
        found = getattr(found, name) if name.isidentifier() else _own(found, name)
    return found


def innermost(function: Any) -> Any:
    return inspect.unwrap(getattr(function, "__func__", function))


def defaults_of(function: FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    positional = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return dict(reversed(list(positional))) | (function.__kwdefaults__ or {})


def _own(owner: Any, name: str) -> Any:
    """Returns `sys` for what is not there, since None may be a value."""
    if name.startswith(DEFAULT):
        return defaults_of(innermost(owner)).get(name[1:], sys)
    return owner() if name == CACHED else vars(owner).get(name, sys)


def _put(place: Place, value: Any) -> None:
    owner, name = at(place[:-1]), place[-1]
    if name == CACHED:
        _put(place[:-1], reducers.filled_cache(owner.__wrapped__, value))
    elif name == REGISTERED:
        for kind, function in value.items():
            owner.register(kind, function)
    elif not name.startswith(DEFAULT):
        setattr(owner, name, value)
    elif name[1:] in ((function := innermost(owner)).__kwdefaults__ or {}):
        function.__kwdefaults__[name[1:]] = value
    else:
        defaults = defaults_of(function) | {name[1:]: value}
        function.__defaults__ = tuple(defaults.values())[: len(function.__defaults__ or ())]


def restore(state: Iterable[tuple[Sequence[Place], str | None, Any]]) -> None:
    """Each entry has the places of one object, its fingerprint, and a copy.

    What the import has made stays if it is equal, and is changed in place where it can be, since default
    arguments and other objects may refer to it.
    """
    for places, fingerprint, value in state:
        made = _own(at(places[0][:-1]), places[0][-1])
        # A default may be an object that another place holds too, and that the script has left alone.
        may_change = fingerprint and not places[0][-1].startswith(DEFAULT)
        if _is_equal(made, fingerprint) or (may_change and _has_taken_on(made, value)):
            value = made
        for place in places:
            if _own(at(place[:-1]), place[-1]) is not value:
                _put(place, value)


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
