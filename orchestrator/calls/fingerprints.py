"""A digest of a function or a value that is the same in every run of a script.

A pickle's bytes are not: they hold line numbers, a notebook cell's file name, a random id for each class,
and sets in the order of this process's hashes.
"""

import dis
import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import cloudpickle

from . import generators, reducers

# Python adds these to a class as it is used, or they say where it stands in its file.
_INCIDENTAL = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl"}


def of_value(value: Any, *, with_streams: bool = False) -> str:
    """A generator that gives each item a stream counts by its seed, and any other by its state."""
    digest = hashlib.sha256()
    (_WithStreams if with_streams else _Canonical)(SimpleNamespace(write=digest.update)).dump(value)
    return digest.hexdigest()[:32]


def of_input(value: Any, seen: list[object]) -> str:
    """This also appends the random generators that the input holds to `seen`."""
    digest = hashlib.sha256()
    pickler = _Canonical(SimpleNamespace(write=digest.update))
    pickler.generators = seen
    pickler.dump(value)
    return digest.hexdigest()[:32]


def of_function(function: Any) -> str:
    """The function's own code counts even if it is imported, and so pickled by name."""
    inner = function
    while isinstance(inner, partial | MethodType):
        inner = inner.func if isinstance(inner, partial) else inner.__func__
    inner = getattr(inner, "__wrapped__", inner)
    return of_value(
        [function, inner.__code__ if isinstance(inner, FunctionType) else None], with_streams=True
    )


class _Canonical(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes equal bytes for equal values. Its output is for hashing, and cannot be unpickled."""

    generators: list[object] | None = None

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:  # Pickle would otherwise tell whether equal strings are one object.
            return value.encode(errors="surrogatepass")
        if type(value) in (set, frozenset) and all(map(_is_simple, value)):
            return [type(value), *sorted(map(of_value, value))]
        return None

    def reducer_override(self, value: Any) -> Any:
        if special := reducers.reduce(value):
            return special
        if self.generators is not None and generators.kind_of(value):
            self.generators.append(value)
        if parts := _without_padding(value):
            return tuple, (), parts
        if isinstance(value, TypeVar):
            return str, (value.__name__,)
        if isinstance(value, CodeType):
            counts = (value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags)
            names = (value.co_names, value.co_varnames, value.co_freevars)
            return tuple, (), (value.co_code, value.co_exceptiontable, value.co_consts, counts, names)
        usual = super().reducer_override(value)
        if usual is NotImplemented:
            return usual
        if isinstance(value, FunctionType):
            return tuple, (), tuple(function_state(value))
        if isinstance(value, type) and len(usual) > 2:
            own = {name: inner for name, inner in vars(value).items() if not _is_incidental(name)}
            if isinstance(own.get("__doc__"), str):  # a dataclass's shows its defaults
                own["__doc__"] = _as_in_any_process(own["__doc__"])
            return tuple, (), (value.__qualname__, value.__bases__, own)
        return usual


class _WithStreams(_Canonical):
    def reducer_override(self, value: Any) -> Any:
        if generators.kind_of(value) and not generators.as_reference(value):
            return tuple, (), (type(value), generators.seed_of(value))
        return super().reducer_override(value)


def _is_incidental(name: str) -> bool:
    """What pydantic derives from a model's fields holds addresses."""
    is_derived = name.startswith("__pydantic_") and name != "__pydantic_fields__"
    return name in _INCIDENTAL or is_derived or name == "__signature__"


def _without_padding(value: Any) -> tuple[Any, ...]:
    """These objects' pickles have bytes that are never set. Returns what does count, or nothing."""
    kind = type(value)
    if kind.__name__ in ("KDTree", "cKDTree") and kind.__module__.startswith("scipy."):
        return kind, value.data, value.indices, value.leafsize, value.boxsize
    if kind.__name__ not in ("ndarray", "longdouble", "recarray") or not kind.__module__.startswith("numpy"):
        return ()
    if value.dtype.isalignedstruct:
        return value.dtype, *(value[name].copy() for name in value.dtype.names)
    return (value.dtype, value.astype(str)) if value.dtype.char in "gG" else ()


def _as_in_any_process(signature: str) -> str:
    without_addresses = re.sub(" at 0x[0-9a-fA-F]+", "", signature)
    return re.sub(r"(?<=frozenset\(\{)[^{}]*", lambda members: "".join(sorted(members[0])), without_addresses)


def _is_simple(value: Any) -> bool:
    """A member that holds a set may lead back to its own set, and hashing it would never end."""
    return not any(isinstance(inner, set | frozenset) for inner in getattr(value, "__dict__", {}).values())


class FunctionState(NamedTuple):
    code: CodeType
    defaults: Any
    keyword_defaults: Any
    cells: list[Any]
    used: dict[str, Any]  # its globals
    attributes: dict[str, Any]


def function_state(function: FunctionType) -> FunctionState:
    cells = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not filled yet
            cells.append(cell.cell_contents)
    names = sorted(set(global_names(function.__code__)) & function.__globals__.keys())
    used = {name: function.__globals__[name] for name in names}
    return FunctionState(
        function.__code__, function.__defaults__, function.__kwdefaults__, cells, used, vars(function)
    )


def global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_names(constant)
