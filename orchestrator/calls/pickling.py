"""cloudpickle, with a script's own classes known by name.

cloudpickle alone makes a new class in each process that did not define it. Then a stored result would not
equal a fresh one when the script runs again, and `except MyError` would miss.
"""

import io
import marshal
import pickle
import sys
from types import CodeType
from typing import IO, Any

import cloudpickle


def _is_script_class(value: object) -> bool:
    return isinstance(value, type) and value.__module__ == "__main__" and "." not in value.__qualname__


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle may drop its file's name, which a traceback needs
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


class _ByName(_Pickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._classes: dict[type, tuple[str, bytes]] = {}

    def persistent_id(self, value: Any) -> tuple[str, bytes] | None:
        if not _is_script_class(value):
            return None
        if value not in self._classes:
            self._classes[value] = (value.__qualname__, cloudpickle.dumps(value))
        return self._classes[value]


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name_and_copy: tuple[str, bytes]) -> Any:
        name, copy = name_and_copy
        known = getattr(sys.modules["__main__"], name, None)
        return known if _is_script_class(known) else pickle.loads(copy)


def dumps(value: Any) -> bytes:
    """Pickle an input or a result, with the script's classes known by name."""
    file = io.BytesIO()
    _ByName(file).dump(value)
    return file.getvalue()


def load(file: IO[bytes]) -> Any:
    return _Unpickler(file).load()


class _ClassCollector(_Pickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.classes: list[type] = []

    def reducer_override(self, value: Any) -> Any:
        if _is_script_class(value):
            self.classes.append(value)
        return super().reducer_override(value)


def dumps_function(function: Any) -> bytes:
    file = io.BytesIO()
    pickler = _ClassCollector(file)
    pickler.dump(function)
    pickler.dump(list(pickler.classes))
    return file.getvalue()


def load_function(file: IO[bytes]) -> Any:
    """Load the function, and put its classes into `__main__`, where loading an input looks for them."""
    unpickler = pickle.Unpickler(file)
    function = unpickler.load()
    for its_class in unpickler.load():
        setattr(sys.modules["__main__"], its_class.__qualname__, its_class)
    return function
