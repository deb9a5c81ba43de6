"""cloudpickle, with a script's own classes known by name.

cloudpickle alone makes a new class in each process that did not define it. Then a stored result would not
equal a fresh one when the script runs again, and `except MyError` would miss.
"""

import importlib
import io
import marshal
import pickle
import sys
from types import CodeType, FunctionType
from typing import IO, Any

import cloudpickle

from . import NAMES, fingerprints, modules, reducers


def _is_script_class(value: object) -> bool:
    return isinstance(value, type) and value.__module__ == "__main__" and "." not in value.__qualname__


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle may drop its file's name, which a traceback needs
            return marshal.loads, (marshal.dumps(value),)
        return reducers.reduce(value) or super().reducer_override(value)


def _has_only_identity(kind: Any) -> bool:
    return kind.__eq__ is vars(object)["__eq__"]


class ScriptObjects:
    """The script's functions, and its named objects that are equal only to themselves.

    An input that holds one must get the very object that the function sees, and no copy of it.
    """

    def __init__(self) -> None:
        self._names = {
            id(value): name
            for name, value in reversed(vars(sys.modules["__main__"]).items())
            if (isinstance(value, FunctionType) and value.__module__ == "__main__")
            or (type(value).__module__ == "__main__" and _has_only_identity(type(value)))
            or type(value) is object
        }
        self._keys: dict[int, str] = {}

    def key_of(self, value: object) -> str | None:
        if id(value) in self._names and id(value) not in self._keys:
            self._keys[id(value)] = f"{self._names[id(value)]} {fingerprints.of_value(value)}"
        return self._keys.get(id(value))


_script_objects: dict[str, Any] = {}  # on a node, those that have come with the function


class _ByName(Pickler):
    def __init__(self, file: IO[bytes], named: ScriptObjects | None) -> None:
        super().__init__(file)
        self._named = named
        self._classes: dict[type, tuple[str, bytes]] = {}

    def persistent_id(self, value: Any) -> tuple[str, bytes] | None:
        if self._named and (key := self._named.key_of(value)):
            return key, dumps(value)
        if not _is_script_class(value):
            return None
        if value not in self._classes:
            Pickler(copy := io.BytesIO()).dump(value)
            self._classes[value] = (value.__qualname__, copy.getvalue())
        return self._classes[value]


class _Anywhere(pickle.Unpickler):
    """This package has another name on a node than at home."""

    def find_class(self, module: str, name: str) -> Any:
        package, _, inner = module.rpartition(".")
        return super().find_class(f"{__package__}.{inner}" if package in NAMES else module, name)


class _Unpickler(_Anywhere):
    def persistent_load(self, name_and_copy: tuple[str, bytes]) -> Any:
        name, copy = name_and_copy
        if " " in name:
            return _script_objects[name] if name in _script_objects else load(io.BytesIO(copy))
        known = getattr(sys.modules["__main__"], name, None)
        return known if _is_script_class(known) else _Anywhere(io.BytesIO(copy)).load()


def dumps(value: Any, named: ScriptObjects | None = None) -> bytes:
    """Pickle an input or a result, with the script's classes known by name."""
    file = io.BytesIO()
    _ByName(file, named).dump(value)
    return file.getvalue()


def load(file: IO[bytes]) -> Any:
    return _Unpickler(file).load()


class _FunctionUnpickler(_Anywhere):
    def persistent_load(self, place: modules.Place) -> Any:
        return modules.at(place)


def load_function(file: IO[bytes], main: dict[str, Any]) -> Any:
    """Load the function, and put the script's classes and functions into `main`.

    Loading an input looks for them there, and so does a pool of processes. The file has a few pickles in a
    row: the surroundings, the modules' state, the function, the objects that it shares with inputs, and
    those definitions. Release 0.2.0 wrote only the function and the definitions.
    """
    unpickler = _FunctionUnpickler(file)
    function = unpickler.load()
    if isinstance(function, dict):
        _enter(function)
        modules.restore(unpickler.load())
        function = unpickler.load()
        _script_objects.update(unpickler.load())
    main.update((one.__qualname__, one) for one in unpickler.load())
    return function


def _enter(surroundings: dict[str, Any]) -> None:
    sys.meta_path.insert(0, modules.SentModules(surroundings["sources"]))
    sys.argv = surroundings["argv"]
    sys.setrecursionlimit(max(surroundings["recursion"], sys.getrecursionlimit()))
    for name in surroundings["imported"]:
        importlib.import_module(name)
    for (module, name), arguments, keywords in surroundings["settings"]:
        modules.at((module, name))(*arguments, **keywords)
