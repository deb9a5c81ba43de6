"""Follow a function into the user's own modules, to find the state that it may read."""

import sys
from collections import defaultdict
from contextlib import suppress
from enum import Enum
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import IO, Any

from orchestrator.calls import fingerprints, generators, modules, pickling, reducers
from orchestrator.calls.modules import Place
from orchestrator.inputs.mapped import own_modules

ATOMS = (type(None), bool, int, float, complex, str, bytes, tuple, frozenset, range)
_LOOK_UP_ANYTHING = {"getattr", "vars", "globals", "eval", "exec", "__dict__", "dir"}
_HOLDERS = ("__main__", "builtins", "functools", "types", "collections", "argparse")


class GeneratorError(Exception):
    pass


class Streams(pickling.Pickler):
    """Pickles a generator as one that each item gets a stream of, and notes the script's definitions."""

    def __init__(self, file: IO[bytes] | Any) -> None:
        super().__init__(file)
        self.has_generators = False
        self.has_seed_sequences = False
        self.definitions: list[Any] = []
        self.places: dict[int, Place] = {}  # these objects are pickled as references to their modules' own
        self._of_libraries: set[int] = set()

    def persistent_id(self, value: Any) -> Place | None:
        return self.places.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        kind, module = generators.kind_of(value), type(value).__module__ or ""
        if kind and not generators.as_reference(value):
            # Nothing tells whether a plain one was seeded, so a change of its seed would go unnoticed.
            if kind == "plain" and id(value) not in self._of_libraries:
                raise GeneratorError(f"{module.partition('.mt')[0]}.{type(value).__name__}")
            self.has_generators = True
            return generators.stream, (type(value), generators.seed_of(value))
        is_an_engine = module == "scipy.stats._qmc" and hasattr(value, "fast_forward")
        if is_an_engine or (module, type(value).__name__) == ("torch._C", "Generator"):
            raise GeneratorError(type(value).__name__)
        self.has_seed_sequences |= type(value).__name__ == "SeedSequence"
        if module not in _HOLDERS and not own_modules.path_of(module):  # such as a fitted model, with its own
            self._of_libraries.update(map(id, getattr(value, "__dict__", {}).values()))
        is_definition = isinstance(value, type | FunctionType) or hasattr(type(value), "cache_info")
        name = getattr(value, "__qualname__", "") if is_definition and value.__module__ == "__main__" else ""
        if name.isidentifier() and getattr(sys.modules["__main__"], name, value) is value:
            self.definitions.append(value)
        return super().reducer_override(value)


class Explorer(Streams):
    """Goes on into the user's own modules, where a pickle has only names."""

    def __init__(self) -> None:
        super().__init__(SimpleNamespace(write=len))
        self.names: set[str] = set()
        self.modules: set[str] = set()
        self.owners: dict[Place, Any] = {}  # the modules and classes whose attributes may be read
        self.functions: dict[str, list[FunctionType]] = defaultdict(list)  # by module
        self.globals: set[Place] = set()
        self.held: dict[Place, Any] = {}  # what their functions hold, which is no attribute
        self.reached: set[int] = set()
        self.seeding: list[str] = []  # cached functions that would make the same generator in each job
        self.inner: list[Any] = []  # their defaults and closures, which a node's import makes anew

    def reducer_override(self, value: Any) -> Any:
        self.reached.add(id(value))
        if hasattr(type(value), "cache_info"):
            code = getattr(value.__wrapped__, "__code__", None)
            is_ours = value.__module__ == "__main__" or own_modules.path_of(value.__module__)
            if is_ours and code and not code.co_argcount and own_modules.returns_seeded_generator(code):
                self.seeding.append(code.co_name)
        if isinstance(value, CodeType):
            self._note_code(value, "")
        elif isinstance(value, ModuleType):
            self._note_module(value.__name__, value)
        elif own_modules.path_of(module := _module_of(value)):
            self._note_own(value, module)
        return super().reducer_override(value)

    def _note_code(self, code: CodeType, package: str) -> None:
        self.names.update(own_modules.names_in(code))
        for name in (
            one for wanted in own_modules.imports_in(code) for one in own_modules.modules_of(wanted, package)
        ):
            self._note_module(name, sys.modules.get(name))

    def _note_module(self, name: str, module: ModuleType | None) -> None:
        if own_modules.path_of(name):
            is_new = name not in self.modules
            self.modules.add(name)
            if module is not None:
                self.owners[name,] = module
            elif is_new and (code := own_modules.code_of(name)):
                is_package = code.co_filename.endswith("/__init__.py")
                self._note_code(code, name if is_package else name.rpartition(".")[0])

    def _note_own(self, value: Any, module: str) -> None:
        self.modules.add(module)
        if isinstance(value, type) and "<locals>" not in value.__qualname__:
            self.owners[module, *value.__qualname__.split(".")] = value
            methods = (getattr(one, "__func__", one) for one in vars(value).values())
            parts = (getattr(one, name, one) for one in methods for name in ("fget", "fset", "func"))
            self.inner += (
                *value.__bases__,
                *(
                    one
                    for one in parts
                    if isinstance(one, FunctionType | type) or hasattr(type(one), "cache_info")
                ),
            )
        elif isinstance(value, FunctionType):
            home = value.__globals__.get("__name__", module)
            self.functions[home].append(value)
            self._note_code(value.__code__, value.__globals__.get("__package__") or "")
            state = fingerprints.function_state(value)
            self.inner += (
                its := (*(state.defaults or ()), *(state.keyword_defaults or {}).values(), *state.cells)
            )
            if (
                own_modules.path_of(home)
                and getattr(sys.modules.get(home), "__dict__", None) is value.__globals__
            ):
                held = {id(one) for one in its if not isinstance(one, ATOMS)}  # as by a default
                names = (name for name, one in value.__globals__.items() if id(one) in held)
                quoted = value.__globals__.keys() & own_modules.quoted_globals(value.__code__)
                self.globals.update((home, name) for name in (*state.used, *names, *quoted))
        if not isinstance(value, type) and (place := _place_of(value)):
            self._note_held(place, value)
        if not isinstance(value, type) and (wrapped := getattr(value, "__dict__", {}).get("__wrapped__")):
            self.inner.append(wrapped)

    def _note_held(self, place: Place, function: Any) -> None:
        if reducers.is_dispatcher(function):
            own = {kind: one for kind, one in function.registry.items() if one.__module__ == "__main__"}
            self.held |= {(*place, modules.REGISTERED): own} if own else {}
        elif hasattr(type(function), "cache_info"):
            self.held |= {(*place, modules.CACHED): result for result in reducers.cached_result(function)}
        elif modules.innermost(function) is function:
            defaults = modules.defaults_of(function).items()
            self.held |= {(*place, modules.DEFAULT + name): one for name, one in defaults}
            if len(place) == 2 and modules.at(place) is function:
                self.owners[place] = function

    def visit(self, value: Any) -> None:
        self.dump(value)
        while self.inner:
            try:
                self.dump(self.inner.pop())
            except Exception:  # it need not travel, since the node's import makes it
                continue

    def readable(self) -> dict[Place, Any]:
        """The attributes of own modules and classes that the code found so far may read."""
        takes_all = bool(self.names & _LOOK_UP_ANYTHING)
        found = {place: vars(sys.modules[place[0]])[place[1]] for place in self.globals}
        for owner, thing in list(self.owners.items()):
            names = [
                name for name in vars(thing) if name in self.names or (takes_all and not name.startswith("_"))
            ]
            if not (isinstance(thing, type) and issubclass(thing, Enum)):
                found |= {(*owner, name): vars(thing)[name] for name in names}
        return {place: value for place, value in found.items() if not place[-1].startswith("__")} | self.held


def _place_of(function: Any) -> Place | None:
    """Where an import puts this function, or a wrapper of it."""
    if not (isinstance(function, FunctionType) or hasattr(type(function), "cache_info")):
        return None
    place = (_module_of(function), *getattr(function, "__qualname__", "").split("."))
    with suppress(AttributeError, ValueError):
        if place[0] in sys.modules and all(map(str.isidentifier, place[1:])):
            found = modules.at(place)
            return place if function is found or function is modules.innermost(found) else None
    return None


def _module_of(value: Any) -> str:
    if isinstance(value, FunctionType):  # a decorator's wrapper has the name of what it wraps
        home = value.__globals__.get("__name__", "")
        return str(home if own_modules.path_of(home) else value.__module__ or "")
    is_definition = isinstance(value, type) or "__wrapped__" in getattr(value, "__dict__", ())
    return str((value if is_definition else type(value)).__module__ or "")
