"""What cloudpickle does not pickle, or not so that it comes out the same."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import cloudpickle

from . import generators

_LRU_CACHE = type(functools.lru_cache(len))
_DISPATCHER = vars(functools)["singledispatch"](len).__code__


def reduce(value: Any) -> Any:
    """Return None for a value that needs nothing special."""
    if isinstance(value, _LRU_CACHE):
        is_importable = value.__module__ != "__main__" and "<locals>" not in getattr(
            value, "__qualname__", "<locals>"
        )
        if is_importable:
            return None
        if cached := cached_result(value):
            return filled_cache, (value.__wrapped__, *cached)
        return _cached, (value.__wrapped__, value.cache_parameters())
    if is_dispatcher(value) and value.__module__ == "__main__":
        return _dispatcher, (dict(vars(value)["registry"]),)
    if isinstance(value, functools.cached_property):
        return functools.cached_property, (value.func,), {"attrname": value.attrname}
    if isinstance(value, BaseException):
        return _of_exception(value)
    return generators.as_reference(value)


def cached_result(function: Any) -> list[Any]:
    """What a cached function without parameters has returned, if that can travel."""
    inner = function.__wrapped__
    is_filled = function.cache_info().currsize and isinstance(inner, FunctionType)
    if not is_filled or inspect.signature(inner).parameters:
        return []
    try:
        cloudpickle.Pickler(SimpleNamespace(write=id)).dump(function())
    except Exception:  # as for a connection, which each job then opens for itself
        return []
    return [function()]


def filled_cache(function: Callable[[], Any], result: Any) -> Any:
    results = [result]
    cached = functools.cache(functools.wraps(function)(lambda: results.pop() if results else function()))
    cached()
    return cached


def is_dispatcher(value: object) -> bool:
    return isinstance(value, FunctionType) and value.__code__ is _DISPATCHER


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _dispatcher(registry: dict[type, Callable[..., Any]]) -> Any:
    dispatcher = functools.singledispatch(registry[object])
    for kind, function in registry.items():
        dispatcher.register(kind, function)
    return dispatcher


def _of_exception(error: BaseException) -> Any:
    """Pickle would call the class with the exception's `args`, which its own `__init__` may not take."""
    kind = type(error)
    if isinstance(kind.__reduce__, FunctionType) or not isinstance(kind.__init__, FunctionType):
        return None
    base: Any = next(one for one in kind.__mro__ if one.__module__ == "builtins")
    slots = {name: getattr(error, name) for name in getattr(kind, "__slots__", ()) if hasattr(error, name)}
    return _exception, (kind, base, base.__reduce__(error)[1], vars(error) | slots)


def _exception(kind: Any, base: Any, arguments: tuple[Any, ...], fields: dict[str, Any]) -> Any:
    error = base.__new__(kind, *arguments)
    base.__init__(error, *arguments)
    for name, value in fields.items():
        object.__setattr__(error, name, value)  # its class may be frozen
    return error
