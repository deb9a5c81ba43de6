"""A function's outline: Python text with all that it imports and mentions.

The service finds a call's dependencies in that as it would in a script, since it must not unpickle anything.
"""

import dis
import inspect
import os
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from orchestrator.calls import fingerprints, pickling, reducers
from orchestrator.core.records import python_source

_MOST_TEXTS = 2000
_LIKE_A_PATH = re.compile(r"[^\n]{0,500}(/|\.[A-Za-z]\w{0,9}$)[^\n]{0,500}")


def of_function(function: Any) -> str:
    gatherer = _Gatherer()
    gatherer.dump(function)
    texts = (f"mention({text!a})" for text in gatherer.texts if text not in gatherer.named)
    modules = (f"import {name}" for name in gatherer.modules if all(map(str.isidentifier, name.split("."))))
    return "\n".join([*modules, *gatherer.lines, *texts, ""]).replace("__file__", "script_file")


class _Gatherer(pickling.Pickler):
    """Visits all that a pickle of the function holds."""

    def __init__(self) -> None:
        super().__init__(SimpleNamespace(write=len))
        self.modules: dict[str, None] = {}
        self.lines: list[str] = []
        self.texts: dict[str, None] = {}
        self.named: set[str] = set()  # the texts that are variables' values, and show in `lines`

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, str | os.PathLike):
            return None
        text = os.fsdecode(value)
        if len(self.texts) < _MOST_TEXTS and (not isinstance(value, str) or _LIKE_A_PATH.match(text)):
            self.texts[text] = None
        return 0

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return tuple, ()
        usual = super().reducer_override(value)
        if isinstance(value, ModuleType):
            self.modules[value.__name__] = None
            return tuple, ()
        if usual is NotImplemented:  # It is pickled by name, or as an instance of a class that may be.
            module = getattr(value, "__module__", None)
            if isinstance(module, str) and module != "__main__":
                self.modules[module] = None
        if not isinstance(value, FunctionType) or usual is NotImplemented or reducers.reduce(value):
            return usual
        state = fingerprints.function_state(value)
        cells = zip(value.__code__.co_freevars, state.cells, strict=False)
        for name, inner in (*state.used.items(), *cells):
            if isinstance(inner, str | os.PathLike):
                self.lines.append(f"{name} = {os.fsdecode(inner)!a}")
                self.named.add(os.fsdecode(inner))
        self.lines += _lines_of(value)
        return tuple, (), tuple(state)


def _lines_of(function: FunctionType) -> list[str]:
    """A lambda's source would bring the whole line with it, and a prompt keeps none."""
    with suppress(OSError, TypeError):
        source = textwrap.dedent(inspect.getsource(function.__code__))
        if function.__code__.co_name != "<lambda>" and python_source.parse(source):
            return [source]
    return list(_lines_of_code(function.__code__))


def _lines_of_code(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME" and instruction.argval:
            yield f"import {instruction.argval}"
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _lines_of_code(constant)
        elif isinstance(constant, str):
            is_a_start = constant.endswith(("_", "-")) and "/" in constant
            yield f"mention({constant!a}{' + rest' * is_a_start})"
            if constant.isupper() and {"environ", "getenv"} & set(code.co_names):
                yield f"getenv({constant!a})"
