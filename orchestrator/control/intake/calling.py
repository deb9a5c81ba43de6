"""Take in a function and its inputs. Calls of `map` without a name each get a sweep of their own."""

import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from orchestrator.control.intake import intake, mapping
from orchestrator.core.sweeps import naming
from orchestrator.files.records import repeated_numbers
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.inputs.mapped import call_inputs, folder, functions, parcels
from orchestrator.inputs.mapped.description import Mapped
from orchestrator.inputs.mapped.parcels import Parcel
from orchestrator.inputs.statements import Assignments
from orchestrator.store.database import Store
from orchestrator.store.sweeps import sweeps
from orchestrator.system import atomic

_GIVEN = "given"  # a file in the private folder, with a digest of the function and of the set of its inputs
_SAMPLE = 1000


@dataclass
class _Given:
    parcel: Parcel
    sample: set[str] = field(default_factory=set)
    _sum: int = 0

    def noting(self, inputs: Iterable[Any]) -> Iterator[tuple[str, Any]]:
        for key, value in call_inputs.keyed(inputs):
            self._sum += int(key, 16)
            if len(self.sample) < _SAMPLE:
                self.sample.add(key)
            yield key, value

    @property
    def digest(self) -> str:
        return f"{self.parcel.name} {self._sum:x}"


@dataclass(frozen=True)
class _Taken:
    """A call of this program that has taken a name."""

    function: str
    sample: set[str]  # of its inputs' keys
    statement: object  # the top-level code that made it


_taken: dict[tuple[str, str], dict[str, _Taken]] = {}  # by folder and stem, and then by name


def _statement() -> object:
    """A script is one piece of code. A notebook or a prompt has a new one each time that a cell is run."""
    main = vars(sys.modules["__main__"])
    codes = [frame.f_code for frame, _ in traceback.walk_stack(None) if frame.f_globals is main]
    return codes[-1] if codes and "__file__" not in main else None


def take_in(
    home: Home,
    settings: Settings,
    store: Store,
    function: Callable[[Any], Any],
    inputs: Iterable[Any],
    python: str | None,
    assignments: Assignments,
    request: intake.Request,
) -> str:
    first = None
    if isinstance(inputs, Iterable) and not isinstance(inputs, Sized):  # it can be read only once
        first = list(islice(inputs := iter(inputs), 1))
        inputs = chain(first, inputs)
    given = _Given(parcels.of(function, inputs if first is None else first))
    if first is not None:
        inputs = parcels.within(given.parcel.reach, inputs)
    stem = naming.made_safe(functions.stem(function))
    taken = _taken.setdefault((os.getcwd(), stem), {})
    own = stem if request.name else _unnamed(store, stem, taken, given.parcel, inputs, request)

    def describe(name: str) -> Mapped:
        stored_as = None if request.again else _stored_as(store, name, given.parcel)
        site = settings.defaults.assignments
        return functions.describe(
            name, given.parcel, given.noting(inputs), python, site, assignments, stored_as
        )

    name = mapping.take_in(home, settings, store, own, describe, request)
    if not request.name:
        taken.pop(own, None)
        taken[own] = _Taken(given.parcel.name, given.sample, _statement())
        with atomic.writing(Path(folder.relative(name), _GIVEN)) as file:
            file.write(given.digest.encode())
    return name


def _unnamed(
    store: Store,
    stem: str,
    taken: dict[str, _Taken],
    parcel: Parcel,
    inputs: Iterable[Any],
    request: intake.Request,
) -> str:
    """Choose the sweep that had the same function and inputs, or else this program's next: f, f-2, f-3."""
    with store.read() as session:
        known = sweeps.names(session)
    stems = (stem if number == 1 else f"{stem[:90]}-{number}" for number in count(1))
    names = {}
    for one in stems:
        if not (name := naming.own_name(one, os.getcwd(), known)):
            break
        names[one] = name
    unused = next((other for other in names if other not in taken), None)
    if not taken and len(names) < 2:
        return stem
    given = _Given(parcel)
    for _ in given.noting(inputs) if isinstance(inputs, Sized) else ():  # an iterator can be read only once
        pass
    for other, name in names.items():
        with suppress(OSError):
            if Path(folder.relative(name), _GIVEN).read_text() == given.digest:
                return other
    # In a notebook, a cell is edited and run again. In a script, more inputs may follow the first.
    statement = _statement()
    shared = {
        other: (call.function == parcel.name, len(call.sample & given.sample))
        for other, call in taken.items()
        if (call.statement is not statement and (request.update or request.again))
        or (request.update and not unused and call.function == parcel.name and call.sample & given.sample)
    }
    if not shared:
        return unused or one
    # One cell may make several calls, which then take their earlier names in turn.
    alike = [other for other in shared if shared[other] == max(shared.values())]
    return next(other for other in alike if taken[other].statement is taken[alike[-1]].statement)


def _stored_as(store: Store, name: str, parcel: Parcel) -> str | None:
    """Release 0.2.0 knew a function without its modules. It is the same until they change."""
    with store.read() as session:
        sweep = sweeps.find(session, name)
    earlier = f"function-{parcel.of_code}"
    if not sweep or sweep.description.function != earlier or repeated_numbers.are_in(sweep.description):
        return None
    if not (path := Path(sweep.description.private_folder, f"{earlier}.same")).exists():
        with atomic.writing(path) as file:
            file.write(parcel.name.encode())
    return earlier if path.read_text() == parcel.name else None
