"""The user's own modules that a function reaches: their source, and the state that it may read."""

import ast
import dis
import os
import re
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from types import CodeType, FunctionType, ModuleType
from typing import Any

import psutil

from orchestrator.calls import fingerprints
from orchestrator.core.records import python_source
from orchestrator.core.records.python_source import Import
from orchestrator.errors import InputError

_OURS = ("__main__", "__mp_main__", "orchestrator", "workers")
_MAKERS = ("default_rng", "RandomState", "Random")
Sources = dict[str, tuple[str, bytes | None]]  # by module, its path and its text; a mere folder has none


def is_own(path: str) -> bool:
    """Whatever an installer has put in place, the nodes must have themselves."""
    return not (
        f"{path}/".startswith(_installed())
        or "/site-packages/" in f"{path}/"
        or "/dist-packages/" in f"{path}/"
    )


@cache
def _installed() -> tuple[str, ...]:
    libraries = (
        f"{prefix}/{lib}" for prefix in (sys.prefix, sys.base_prefix) for lib in ("lib", "lib64", "bin")
    )
    return tuple(f"{folder}/" for folder in (*libraries, site.getusersitepackages(), "/cvmfs"))


def path_of(name: str) -> str | None:
    """The file or folder of one of the user's own modules. It is not imported for that."""
    if name.partition(".")[0] in _OURS:
        return None
    if (module := sys.modules.get(name)) is not None:
        path = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
    else:
        package = name.rpartition(".")[0]
        above = path_of(package) if package else None
        if package and (above is None or not (os.path.isdir(above) or above.endswith("/__init__.py"))):
            return None
        folders = [above.removesuffix("/__init__.py")] if above else None
        spec = (
            None
            if name in sys.builtin_module_names
            else PathFinder.find_spec(name.rpartition(".")[2], folders)
        )
        path = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    return os.path.abspath(path) if isinstance(path, str) and is_own(os.path.abspath(path)) else None


def imports_in(code: CodeType) -> Iterator[Import]:
    earlier: list[Any] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield Import(instruction.argval, earlier[-2], earlier[-1] or ())
        if instruction.opname != "EXTENDED_ARG":
            earlier = [*earlier[-1:], instruction.argval]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from imports_in(constant)
        elif isinstance(constant, str) and "import_module" in code.co_names:
            yield Import(constant + "*" * constant.endswith((".", "_")))  # it starts a computed name


def names_in(code: CodeType) -> Iterator[str]:
    """All that the code may look up, as a global, as an attribute or with `getattr`."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)
        elif isinstance(constant, str):
            yield constant


def quoted_globals(code: CodeType) -> Iterator[str]:
    """pandas looks these up, as in `query("energy > @CUT")`."""
    return (name for text in names_in(code) for name in re.findall(r"@(\w+)", text))


def returns_seeded_generator(code: CodeType) -> bool:
    """Whether the last thing that the code calls makes one, as in `return default_rng(42)`."""
    steps = list(dis.get_instructions(code))
    makers = [
        at for at, step in enumerate(steps) if step.opname.startswith("LOAD_") and step.argval in _MAKERS
    ]
    calls = [step for step in steps[makers[-1] :] if step.opname.startswith("CALL")] if makers else []
    return len(calls) == 1 and bool(calls[0].arg)


def code_of(name: str) -> CodeType | None:
    """That of a module which has not been imported yet."""
    with suppress(OSError, SyntaxError, ValueError), open(path_of(name) or "", "rb") as file:
        return compile(file.read(), file.name, "exec", dont_inherit=True)
    return None


def modules_of(wanted: Import, package: str) -> list[str]:
    """The own modules that an import may run, if it stands in this package."""
    base = package.split(".")[: len(package.split(".")) - wanted.level + 1] if wanted.level else []
    parts = [part for part in (*base, *wanted.module.split(".")) if part]
    if not all(map(str.isidentifier, parts)):  # its last part is computed, so it may be any of the package
        folder = (path_of(".".join(parts[:-1])) or "").removesuffix("/__init__.py") if parts[:-1] else ""
        members = (
            tuple(name[:-3] for name in sorted(os.listdir(folder)) if name.endswith(".py"))
            if os.path.isdir(folder)
            else ()
        )
        return modules_of(Import(".".join(parts[:-1]), 0, members), "") if members else []
    names = [".".join(parts[: length + 1]) for length in range(len(parts))]
    names += [f"{names[-1]}.{member}" for member in wanted.members if names and member != "__init__"]
    return list(filter(path_of, names))


def sources_of(first: list[str]) -> tuple[Sources, list[str]]:
    """Return these modules with all own ones that they import, and the files of those that cannot travel."""
    sources: Sources = {}
    left_behind = {}
    waiting = [one for name in first for one in modules_of(Import(name), "")]
    while waiting:
        name = waiting.pop()
        if name in sources or name in left_behind or (path := path_of(name)) is None:
            continue
        if os.path.isdir(path):
            sources[name] = (path, None)
        elif not (path.endswith(".py") and os.access(path, os.R_OK)):
            left_behind[name] = path
        else:
            with open(path, "rb") as file:
                sources[name] = (path, text := file.read())
            outline = python_source.outline(text, path, is_main=False)
            package = name if path.endswith("/__init__.py") else name.rpartition(".")[0]
            waiting += (
                one for wanted in (outline.imports if outline else ()) for one in modules_of(wanted, package)
            )
    return dict(sorted(sources.items())), sorted(left_behind.values())


def is_made_at_import(source: bytes | None, names: tuple[str, ...]) -> bool:
    """Whether the module, or a class of it, computes this value itself, so that a node gets its like."""
    tree = python_source.parse(source or b"")
    if tree is None or any(
        isinstance(node, ast.Global) and names[-1] in node.names for node in ast.walk(tree)
    ):
        return False
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant()) if name == names[-1]:
                return False
    return any(
        (getattr(node, "id", None) == names[-1] and isinstance(getattr(node, "ctx", None), ast.Store))
        or names[-1] in (getattr(node, "name", None), getattr(node, "asname", None))
        for node in ast.walk(tree)
    )


def refuse_if_edited(module: ModuleType, source: bytes, functions: list[FunctionType]) -> None:
    """The file must hold the code that a direct call would run."""
    path = str(module.__file__)
    if os.path.getmtime(path) < psutil.Process().create_time():
        return
    known: set[str] = set()
    with suppress(SyntaxError, ValueError):
        known = set(map(fingerprints.of_value, _codes(compile(source, path, "exec", dont_inherit=True))))
    its = (
        function.__code__
        for function in functions
        if os.path.abspath(function.__code__.co_filename) == os.path.abspath(path)
    )
    if any(fingerprints.of_value(code) not in known for code in its):
        raise InputError(
            f"{path} has changed since it was imported. "
            f"Run importlib.reload({module.__name__}), or start Python anew."
        )


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)
