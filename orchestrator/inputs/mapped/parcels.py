"""Pack a function with all that a direct call would find: the user's modules, and their state."""

import decimal
import io
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypedDict

from orchestrator.calls import fingerprints, generators, pickling
from orchestrator.calls.modules import Place
from orchestrator.core.records import python_source
from orchestrator.core.records.record import digest
from orchestrator.errors import InputError
from orchestrator.inputs.mapped import outlines, own_modules
from orchestrator.inputs.mapped.exploring import ATOMS, Explorer, GeneratorError, Streams
from orchestrator.inputs.mapped.own_modules import Sources

_MOST_DEFINITIONS = 1000
_READ_ARGUMENTS = {"argv", "parse_args", "parse_known_args"}
SEEDS = (
    "Make it inside the function from its input, as in random.Random(seed), or use "
    "numpy.random.default_rng(), which gives each item a stream of its own."
)


class Coverage(TypedDict):
    names: list[str]  # that the code mentions
    sent: list[str]  # own modules, and their values


@dataclass(frozen=True)
class Parcel:
    data: bytes
    of_code: str  # the fingerprint of the function and of the script's values that it uses
    of_rest: str  # and that of its modules and surroundings
    sources: Sources
    outline: str
    warnings: list[str]
    reach: Coverage

    @property
    def name(self) -> str:
        return f"call-{self.of_code[:16]}{self.of_rest}"


def _is_its_definition(place: Place, value: Any) -> bool:
    """Whether the import makes this, which is no state that a script could have given."""
    if not place[-1].isidentifier():
        return False
    if isinstance(value, ModuleType):
        return sys.modules.get(value.__name__) is not value
    if len(place) > 2 and hasattr(type(value), "__get__"):
        inner = getattr(value, "__func__", value)
        if not isinstance(inner, FunctionType):
            return True
        is_in_its_place = (inner.__module__, *inner.__qualname__.split(".")) == place
        return inner.__module__ != "__main__" and (is_in_its_place or "<locals>" in inner.__qualname__)
    is_definition = isinstance(value, type | FunctionType) or "__wrapped__" in getattr(value, "__dict__", ())
    if not is_definition or value.__module__ == "__main__" or getattr(value, "__name__", "") != place[-1]:
        return False
    # One that comes from another module travels as a reference, since the script may have put it here.
    return (
        value.__module__ == place[0]
        or getattr(sys.modules.get(value.__module__), place[-1], None) is not value
    )


class _Definitions(pickling.Pickler):
    """Gathers the classes and functions that inputs hold, since those may lead to further modules."""

    def __init__(self) -> None:
        super().__init__(SimpleNamespace(write=id))
        self.found: dict[int, Any] = {}
        self.named: dict[str, Any] = {}
        self._named = pickling.ScriptObjects()

    def reducer_override(self, value: Any) -> Any:
        if key := self._named.key_of(value):
            self.named[key] = value
        if isinstance(value, FunctionType) and len(self.found) >= _MOST_DEFINITIONS:
            self.found.setdefault(id(value.__code__), value)  # each input may hold a closure of its own
        elif isinstance(value, type | FunctionType | ModuleType):
            self.found[id(value)] = value
        return super().reducer_override(value)

    def note(self, value: Any) -> None:
        if not isinstance(value, int | float | str):
            with suppress(Exception):  # it is refused as it is stored
                self.dump(value)
            self.clear_memo()


def of(function: Any, inputs: Iterable[Any] = ()) -> Parcel:
    if not callable(function):
        raise InputError(f"map takes a function first, and then its inputs, not a {type(function).__name__}.")
    definitions = _Definitions()
    for value in inputs if isinstance(inputs, Iterable) else ():
        definitions.note(value)
    try:
        return _Packer(function, definitions).parcel()
    except GeneratorError as error:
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


def within(reach: Coverage, inputs: Iterable[Any]) -> Iterator[Any]:
    """Yield inputs that came after their function was packed, and refuse them if they need more of it."""
    definitions = _Definitions()
    for value in inputs:
        definitions.note(value)
        yield value
    if missing := sorted(_Packer(None, definitions).needs(reach["names"]) - set(reach["sent"])):
        raise InputError(
            f"An input needs {missing[0]}, which has not travelled with the function, so a call would miss "
            "what the script has set there. Give map its inputs as a list, with one of that kind among them."
        )


def _culprit(function: Any) -> str:
    if isinstance(function, FunctionType):
        state = fingerprints.function_state(function)
        for name, value in (
            *state.used.items(),
            *zip(function.__code__.co_freevars, state.cells, strict=False),
        ):
            try:
                Streams(io.BytesIO()).dump(value)
            except Exception:
                return f", because of {name}"
    return ""


class _Packer:
    def __init__(self, function: Any, of_inputs: _Definitions) -> None:
        self._function = function
        self._explorer = Explorer()
        self._explorer.inner += of_inputs.found.values()
        self._named = of_inputs.named
        self._subclasses: dict[str, type] = {}  # the script's, if the code asks a class for those
        self._state: dict[Place, Any] = {}
        self._stuck: dict[Place, Exception] = {}  # values that cannot be pickled

    def parcel(self) -> Parcel:
        self._explore()
        sources, left_behind = own_modules.sources_of(sorted(self._explorer.modules))
        self._check(sources)
        alike: dict[object, list[Place]] = defaultdict(list)
        for place, value in sorted(
            self._state.items(), key=lambda pair: (not pair[0][-1].isidentifier(), pair[0])
        ):
            alike[place if isinstance(value, ATOMS) else id(value)].append(place)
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
        pickler = Streams(file := io.BytesIO())
        pickler.dump(surroundings)
        pickler.dump(state)
        pickler.places = self._shared_objects(sources)
        pickler.dump(self._function)
        pickler.dump(self._subclasses | self._shared_with_inputs())
        pickler.dump(list(pickler.definitions))
        facts = [
            *map(fingerprints.of_value, self._subclasses.values()),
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
            Coverage(names=sorted(self._explorer.names), sent=sorted({*sources, *self._found()})),
        )

    def needs(self, names: Iterable[str]) -> set[str]:
        """What code that mentions these names may reach."""
        self._explorer.names.update(names)
        self._explore()
        return self._found()

    def _found(self) -> set[str]:
        values = (place for place in (*self._state, *self._stuck) if place[-1].isidentifier())
        return {*self._explorer.modules, *map(".".join, values)}

    def _explore(self) -> None:
        self._explorer.visit(self._function)
        if "__subclasses__" in self._explorer.names:
            classes = (one for one in vars(sys.modules["__main__"]).values() if isinstance(one, type))
            self._subclasses = {one.__name__: one for one in classes if one.__module__ == "__main__"}
            self._explorer.visit(self._subclasses)
        seen: set[Place] = set()
        while new := {
            place: value for place, value in self._explorer.readable().items() if place not in seen
        }:
            seen |= new.keys()
            for place, value in new.items():
                try:
                    if not _is_its_definition(place, value):
                        Streams(SimpleNamespace(write=len)).dump(value)
                        self._state[place] = value
                except Exception as error:
                    if place[-1].isidentifier():  # the node's import makes a function's own values anyway
                        self._stuck[place] = error
                self._explorer.inner.append(value)
            self._explorer.visit(None)

    def _shared_with_inputs(self) -> dict[str, Any]:
        """One that holds a generator stays a copy, whose numbers are those of a direct call."""
        shared = {}
        for key, value in self._named.items():
            with suppress(Exception):  # it is refused as its input is stored
                is_used = isinstance(value, FunctionType) or id(value) in self._explorer.reached
                if is_used and _fingerprint(value):
                    shared[key] = value
        return shared

    def _check(self, sources: Sources) -> None:
        for name in self._explorer.seeding:
            raise GeneratorError(f"generator, cached by {name}(),")
        if self._explorer.has_seed_sequences and "spawn" in self._explorer.names:
            raise GeneratorError("SeedSequence")
        for place, error in self._stuck.items():
            value = _value_at(place)
            is_remade = place[0] not in sources or own_modules.is_made_at_import(
                sources[place[0]][1], place[1:]
            )
            # A node takes on the generators that are a module's own attributes, and no others.
            if isinstance(error, GeneratorError) and not (
                is_remade and len(place) == 2 and generators.kind_of(value)
            ):
                raise GeneratorError(f"{error}, {'.'.join(place)},")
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
                    raise GeneratorError(f"generator, held by {name}.{function.__qualname__},")

    def _shared_objects(self, sources: Sources) -> dict[int, Place]:
        """What the script has imported from a module must stay one object with the module's."""
        return {
            id(value): place
            for place, value in self._state.items()
            if not isinstance(value, ATOMS) and place[0] in sources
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
    pickler = Streams(SimpleNamespace(write=len))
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
