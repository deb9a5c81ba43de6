"""Pack a function with all that a direct call would find: the user's modules, and their state."""

import decimal
import io
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import IO, Any

from orchestrator.calls import fingerprints, generators, pickling
from orchestrator.calls.modules import Place
from orchestrator.core.records import python_source
from orchestrator.core.records.record import digest
from orchestrator.errors import InputError
from orchestrator.inputs.mapped import outlines, own_modules
from orchestrator.inputs.mapped.own_modules import Sources

_MOST_DEFINITIONS = 1000
_ATOMS = (type(None), bool, int, float, complex, str, bytes, tuple, frozenset, range)
_LOOK_UP_ANYTHING = {"getattr", "vars", "globals", "eval", "exec", "__dict__", "dir"}
_READ_ARGUMENTS = {"argv", "parse_args", "parse_known_args"}
_HOLDERS = ("__main__", "builtins", "functools", "types", "collections", "argparse")
SEEDS = (
    "Make it inside the function from its input, as in random.Random(seed), or use "
    "numpy.random.default_rng(), which gives each item a stream of its own."
)


@dataclass(frozen=True)
class Parcel:
    data: bytes
    of_code: str  # the fingerprint of the function and of the script's values that it uses
    of_rest: str  # and that of its modules and surroundings
    sources: Sources
    outline: str
    warnings: list[str]

    @property
    def name(self) -> str:
        return f"call-{self.of_code[:16]}{self.of_rest}"


class _GeneratorError(Exception):
    pass


class _Streams(pickling.Pickler):
    """Pickles a generator as one that each item gets a stream of, and notes the script's definitions."""

    def __init__(self, file: IO[bytes] | Any) -> None:
        super().__init__(file)
        self.has_generators = False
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
                raise _GeneratorError(f"{module.partition('.mt')[0]}.{type(value).__name__}")
            self.has_generators = True
            return generators.stream, (type(value), generators.seed_of(value))
        if (module, type(value).__name__) in (
            ("numpy.random.bit_generator", "SeedSequence"),
            ("torch._C", "Generator"),
        ):
            raise _GeneratorError(type(value).__name__)
        if module not in _HOLDERS and not own_modules.path_of(module):  # such as a fitted model, with its own
            self._of_libraries.update(map(id, getattr(value, "__dict__", {}).values()))
        is_definition = isinstance(value, type | FunctionType) or hasattr(type(value), "cache_info")
        name = getattr(value, "__qualname__", "") if is_definition and value.__module__ == "__main__" else ""
        if name.isidentifier() and getattr(sys.modules["__main__"], name, value) is value:
            self.definitions.append(value)
        return super().reducer_override(value)


class _Explorer(_Streams):
    """Goes on into the user's own modules, where a pickle has only names."""

    def __init__(self) -> None:
        super().__init__(SimpleNamespace(write=len))
        self.names: set[str] = set()
        self.modules: set[str] = set()
        self.owners: dict[Place, Any] = {}  # the modules and classes whose attributes may be read
        self.functions: dict[str, list[FunctionType]] = defaultdict(list)  # by module
        self.globals: set[Place] = set()
        self.inner: list[Any] = []  # their defaults and closures, which a node's import makes anew

    def reducer_override(self, value: Any) -> Any:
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
            self.modules.add(name)
            if module is not None:
                self.owners[name,] = module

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
                held = {id(one) for one in its if not isinstance(one, _ATOMS)}  # as by a default
                names = (name for name, one in value.__globals__.items() if id(one) in held)
                self.globals.update((home, name) for name in (*state.used, *names))
        if not isinstance(value, type) and (wrapped := getattr(value, "__dict__", {}).get("__wrapped__")):
            self.inner.append(wrapped)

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
        return {place: value for place, value in found.items() if not place[-1].startswith("__")}


def _module_of(value: Any) -> str:
    if isinstance(value, FunctionType):  # a decorator's wrapper has the name of what it wraps
        home = value.__globals__.get("__name__", "")
        return str(home if own_modules.path_of(home) else value.__module__ or "")
    is_definition = isinstance(value, type) or "__wrapped__" in getattr(value, "__dict__", ())
    return str((value if is_definition else type(value)).__module__ or "")


def _is_its_definition(place: Place, value: Any) -> bool:
    """Whether the import makes this, which is no state that a script could have given."""
    if isinstance(value, ModuleType):
        return True
    if len(place) > 2 and hasattr(type(value), "__get__"):
        inner = getattr(value, "__func__", value)
        return not isinstance(inner, FunctionType) or inner.__module__ != "__main__"
    is_definition = isinstance(value, type | FunctionType) or "__wrapped__" in getattr(value, "__dict__", ())
    return is_definition and value.__module__ != "__main__" and getattr(value, "__name__", "") == place[-1]


class _Definitions(pickling.Pickler):
    """Gathers the classes and functions that inputs hold, since those may lead to further modules."""

    def __init__(self) -> None:
        super().__init__(SimpleNamespace(write=id))
        self.found: dict[int, Any] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType | ModuleType) and len(self.found) < _MOST_DEFINITIONS:
            self.found[id(value)] = value
        return super().reducer_override(value)


def of(function: Any, inputs: Iterable[Any] = ()) -> Parcel:
    if not callable(function):
        raise InputError(f"map takes a function first, and then its inputs, not a {type(function).__name__}.")
    definitions = _Definitions()
    for value in inputs if isinstance(inputs, Iterable) else ():
        if not isinstance(value, int | float | str):
            with suppress(Exception):  # it is refused as it is stored
                definitions.dump(value)
            definitions.clear_memo()
    try:
        return _Packer(function, list(definitions.found.values())).parcel()
    except _GeneratorError as error:
        raise InputError(
            f"The function uses a {error} from outside, which would repeat its numbers in every job. {SEEDS}"
        ) from None
    except InputError:
        raise
    except Exception as error:  # an object's own way of pickling may raise anything
        raise InputError(
            f"The function cannot be pickled{_culprit(function)}: {error}. "
            "Open files, locks and connections inside it."
        ) from error


def _culprit(function: Any) -> str:
    if isinstance(function, FunctionType):
        state = fingerprints.function_state(function)
        for name, value in (
            *state.used.items(),
            *zip(function.__code__.co_freevars, state.cells, strict=False),
        ):
            try:
                _Streams(io.BytesIO()).dump(value)
            except Exception:
                return f", because of {name}"
    return ""


class _Packer:
    def __init__(self, function: Any, of_inputs: list[Any]) -> None:
        self._function = function
        self._explorer = _Explorer()
        self._explorer.inner += of_inputs
        self._state: dict[Place, Any] = {}
        self._stuck: dict[Place, Exception] = {}  # values that cannot be pickled

    def parcel(self) -> Parcel:
        self._explore()
        sources, left_behind = own_modules.sources_of(sorted(self._explorer.modules))
        self._check(sources)
        alike: dict[object, list[Place]] = defaultdict(list)
        for place, value in sorted(self._state.items(), key=lambda pair: pair[0]):
            alike[place if isinstance(value, _ATOMS) else id(value)].append(place)
        state = [
            (places, _fingerprint(self._state[places[0]]), self._state[places[0]])
            for places in alike.values()
        ]
        surroundings: dict[str, Any] = {
            "sources": sources,
            "imported": [name for name in sys.modules if name in self._explorer.modules and name in sources],
            "argv": sys.argv,
            "recursion": sys.getrecursionlimit(),
            "settings": _settings(),
        }
        pickler = _Streams(file := io.BytesIO())
        pickler.dump(surroundings)
        pickler.dump(state)
        pickler.places = self._shared_objects(sources)
        pickler.dump(self._function)
        pickler.dump(list(pickler.definitions))
        facts = [
            *((name, text and python_source.syntax(text)) for name, (_, text) in sources.items()),
            *((places, fingerprints.of_value(value, with_streams=True)) for places, _, value in state),
            *surroundings["settings"],
            *(
                [sys.argv[1:]]
                if self._explorer.names & _READ_ARGUMENTS and "ipykernel" not in sys.modules
                else []
            ),
        ]
        remarks = [
            f"{path} cannot travel with the function. "
            "The nodes must reach it, or get it by transfer_input_files."
            for path in left_behind
        ]
        return Parcel(
            file.getvalue(),
            fingerprints.of_function(self._function),
            digest(repr(facts)),
            sources,
            outlines.of_function(self._function),
            remarks,
        )

    def _explore(self) -> None:
        self._explorer.visit(self._function)
        seen: set[Place] = set()
        while new := {
            place: value for place, value in self._explorer.readable().items() if place not in seen
        }:
            seen |= new.keys()
            for place, value in new.items():
                try:
                    if not _is_its_definition(place, value):
                        _Streams(SimpleNamespace(write=len)).dump(value)
                        self._state[place] = value
                except Exception as error:
                    self._stuck[place] = error
                self._explorer.inner.append(value)
            self._explorer.visit(None)

    def _check(self, sources: Sources) -> None:
        for place, error in self._stuck.items():
            value = _value_at(place)
            is_remade = place[0] not in sources or own_modules.is_made_at_import(
                sources[place[0]][1], place[1:]
            )
            # A node takes on the generators that are a module's own attributes, and no others.
            if isinstance(error, _GeneratorError) and not (
                is_remade and len(place) == 2 and generators.kind_of(value)
            ):
                raise _GeneratorError(f"{error}, {'.'.join(place)},")
            if not is_remade:
                raise InputError(
                    f"{'.'.join(place)} cannot travel with the function: {error}. "
                    "Set it inside the function, or as its module is imported."
                )
        for name, functions in self._explorer.functions.items():
            if name in sources and (text := sources[name][1]) is not None and name in sys.modules:
                own_modules.refuse_if_edited(sys.modules[name], text, functions)
            for function in functions:
                state = fingerprints.function_state(function)
                inner = (*(state.defaults or ()), *(state.keyword_defaults or {}).values(), *state.cells)
                if any(
                    _is_a_generator(one) and id(one) not in map(id, function.__globals__.values())
                    for one in inner
                ):
                    raise _GeneratorError(f"generator, held by {name}.{function.__qualname__},")

    def _shared_objects(self, sources: Sources) -> dict[int, Place]:
        """What the script has imported from a module must stay one object with the module's."""
        return {
            id(value): place
            for place, value in self._state.items()
            if not isinstance(value, _ATOMS) and place[0] in sources
        }


def _value_at(place: Place) -> Any:
    found: Any = sys.modules[place[0]]
    for name in place[1:]:
        found = vars(found)[name]
    return found


def _is_a_generator(value: Any) -> bool:
    inner = getattr(value, "bit_generator", None) if type(value).__name__ == "Generator" else value
    return bool(generators.kind_of(inner)) and not generators.as_reference(inner)


def _fingerprint(value: Any) -> str | None:
    """A value that holds a generator has none, so that it always replaces what the node's import has made."""
    pickler = _Streams(SimpleNamespace(write=len))
    pickler.dump(value)
    return None if pickler.has_generators else fingerprints.of_value(value)


def _settings() -> list[tuple[tuple[str, str], tuple[Any, ...], dict[str, Any]]]:
    """The calls that repeat what the script has said of arithmetic and errors, unless it is the usual."""
    found: list[tuple[tuple[str, str], tuple[Any, ...], dict[str, Any]]] = []
    context = decimal.getcontext()
    if (context.prec, context.rounding) != (decimal.DefaultContext.prec, decimal.DefaultContext.rounding):
        found.append((("decimal", "setcontext"), (decimal.Context(context.prec, context.rounding),), {}))
    if (numpy := sys.modules.get("numpy")) and "raise" in numpy.geterr().values():
        found.append((("numpy", "seterr"), (), numpy.geterr()))
    usual = [one for one in warnings.filters if one[2].__module__ == "builtins" and one[3] is None]
    if any(action == "error" and message is None for action, message, *_ in usual):
        for action, message, category, *_ in reversed(usual):
            arguments = (action, message.pattern if message else "", category)
            found.append((("warnings", "filterwarnings"), arguments, {}))
    return found
