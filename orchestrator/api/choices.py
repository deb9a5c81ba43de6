"""Turn what a caller says of items into a choice."""

from collections.abc import Iterable, Mapping
from typing import Any

from orchestrator.core.lifecycle.states import Cause, ItemState
from orchestrator.core.sweeps.selection import Choice, Condition
from orchestrator.errors import InputError

Indexes = Iterable[int | range]
Where = str | Iterable[str] | Mapping[str, Any]


def choice(
    indexes: Indexes = (),
    *,
    where: Where = (),
    states: Iterable[ItemState | str] = (),
    causes: Iterable[Cause | str] = (),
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
    return Choice(
        indexes=[span if isinstance(span, range) else range(span, span + 1) for span in indexes],
        where=list(filter(None, conditions.values())),
        states=[_member(ItemState, state) for state in _many(states)],
        causes=[_member(Cause, cause) for cause in _many(causes)],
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
