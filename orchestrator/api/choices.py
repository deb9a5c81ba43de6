"""Turn what a caller says of items into a choice."""

from collections.abc import Iterable, Mapping
from typing import Any

from orchestrator.core.lifecycle.states import Cause, ItemState
from orchestrator.core.sweeps.selection import Choice, Condition
from orchestrator.errors import InputError

Indexes = Iterable[int | range]
Where = str | Iterable[str] | Mapping[str, Any]


def choice(
    indexes: Indexes | None = None,
    *,
    where: Where = (),
    states: Iterable[ItemState | str] | None = None,
    causes: Iterable[Cause | str] | None = None,
    stale: bool = False,
    missing: bool = False,
    message: str | None = None,
) -> Choice:
    tests = (
        [f"{name}={value}" for name, value in where.items()] if isinstance(where, Mapping) else _many(where)
    )
    conditions = {test: Condition.parse(test) for test in tests}
    if bad := [test for test, condition in conditions.items() if condition is None]:
        raise InputError(
            f"{bad[0]!r} is no test of a parameter. Write it as in mass=3, 'mass!=3' or 'seed<10'."
        )
    if message is not None and not message.strip():  # an unset shell variable must not choose every item
        raise InputError("The message to look for is empty. Give some of its words, or leave it out.")
    lists = [None if values is None else _many(values) for values in (indexes, states, causes)]
    spans, of_states, of_causes = (values or [] for values in lists)
    if [] in lists:  # a list that a program has computed must not stand for all items when it comes out empty
        spans = [range(0)]
    return Choice(
        indexes=[span if isinstance(span, range) else range(span, span + 1) for span in spans],
        where=list(filter(None, conditions.values())),
        states=[_member(ItemState, state) for state in of_states],
        causes=[_member(Cause, cause) for cause in of_causes],
        stale=stale,
        missing=missing,
        message=message,
    )


def _many(values: Iterable[Any]) -> list[Any]:
    return [values] if isinstance(values, str) else list(values)


def _member(kind: Any, value: str) -> Any:
    if value not in set(kind):
        raise InputError(f"{value!r} is none of {', '.join(kind)}.")
    return kind(value)
