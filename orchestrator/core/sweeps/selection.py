"""The one way to choose items, for `items`, `retry`, `cancel` and the page. All that is given must hold."""

import operator
import re
import shlex
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from orchestrator.core.lifecycle.states import NOT_DONE, UNFINISHED, Cause, ItemState
from orchestrator.core.text import is_number

_SIGNS: Mapping[str, Callable[[Any, Any], bool]] = {
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(rf"\s*([^=!<>]*[^=!<>\s])\s*({'|'.join(_SIGNS)})\s*(.*?)\s*", re.DOTALL)
_DIGITS = re.compile(r"\d+", re.ASCII)


@dataclass(frozen=True)
class Condition:
    name: str
    sign: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Condition | None":
        match = _CONDITION.fullmatch(text)
        return cls(*match.groups()) if match else None

    @property
    def telltale(self) -> str:
        """Letters or digits that every matching value has, once its points are taken out."""
        if self.sign not in ("=", "=="):
            return ""
        if is_number(self.value):
            return "".join(map(str, Decimal(self.value).as_tuple().digits)).strip("0")
        return max(re.findall("[A-Za-z0-9]+", self.value), key=len, default="")

    def __str__(self) -> str:
        return f"{self.name}{self.sign}{self.value}"

    def holds(self, params: Mapping[str, str]) -> bool:
        """Names match in any case, as macros do. `3` equals `3.0`, but `007` is text and is not `7`."""
        value = params.get(self.name)
        if value is None:
            value = next((text for name, text in params.items() if name.lower() == self.name.lower()), None)
        if value is None:
            return False
        compare = _SIGNS[self.sign]
        is_order = self.sign[0] in "<>"
        numeric = [is_number(text) or (is_order and _DIGITS.fullmatch(text)) for text in (value, self.value)]
        if all(numeric):
            return compare(Decimal(value), Decimal(self.value))
        return not (is_order and any(numeric)) and compare(value, self.value)


@dataclass(frozen=True, kw_only=True)
class Choice:
    indexes: Sequence[range] = ()
    where: Sequence[Condition] = ()
    states: Sequence[ItemState] = ()
    causes: Sequence[Cause] = ()
    stale: bool = False
    missing: bool = False
    shown_as: str | None = None  # a state as the page shows it, where a stale or dropped item is not `done`
    message: str | None = None  # see messages.matches
    text: str = ""  # a part of the parameters or the reason

    def __bool__(self) -> bool:
        return any(vars(self).values())

    @property
    def needs_a_look(self) -> bool:
        """Whether rows or files must be read, since SQL alone cannot judge the choice."""
        return bool(self.where or self.message or self.text) or self.stale or self.missing

    @property
    def states_to_retry(self) -> list[ItemState]:
        """An item that is done runs again only when it is asked for as such."""
        if self.states:
            return [state for state in self.states if state.is_final]
        if self.stale or self.missing:
            return [ItemState.DONE, ItemState.FAILED]
        return list(NOT_DONE) if self else [ItemState.FAILED]

    @property
    def states_to_cancel(self) -> list[ItemState]:
        return [state for state in UNFINISHED if not self.states or state in self.states]


def readings(text: str, states: Collection[str]) -> Iterator[Choice]:
    """Yield what a search may mean, the likeliest first. `states` are the page's words for those."""
    tests: list[Condition] = []
    shown_as = None
    rest = []
    with suppress(ValueError):
        for word in shlex.split(
            re.sub(r",\s*(?=\w+\s*[=!<>])|,\s", " ", re.sub(r"\s*([=!<>]+)\s*", r"\1", text))
        ):
            if test := Condition.parse(word):
                tests.append(test)
            elif word.lower() in states and shown_as is None:
                shown_as = word.lower()
            else:
                rest.append(word)
    if re.fullmatch(r"#?[0-9]{1,9}", text):
        yield Choice(indexes=[range(number := int(text.lstrip("#")), number + 1)])
    if tests or shown_as:
        yield Choice(where=tests, shown_as=shown_as, text=" ".join(rest))
        if rest:
            yield Choice(where=tests, shown_as=shown_as, message=" ".join(rest))
    if (whole := Condition.parse(text)) and [whole] != tests:  # its value has blanks or commas
        yield Choice(where=[whole])
    yield Choice(text=text)
    yield Choice(message=text)


def as_ranges(indexes: Sequence[int], gap: int = 0) -> list[range]:
    """The indexes must ascend. A range also covers up to `gap` others between two of them."""
    spans: list[range] = []
    for index in indexes:
        if spans and index - spans[-1].stop <= gap:
            spans[-1] = range(spans[-1].start, index + 1)
        else:
            spans.append(range(index, index + 1))
    return spans


def spans_within(spans: Iterable[range], window: range) -> list[range]:
    ascending = (span if span.step > 0 else span[::-1] for span in spans)
    parts = (span[bisect_left(span, window.start) : bisect_left(span, window.stop)] for span in ascending)
    return list(filter(None, parts))


def in_slices(choice: Choice, total: int, size: int) -> Iterator[Choice]:
    """Split a choice into choices that each cover at most `size` of a sweep's `total` items."""
    if total <= size:
        yield choice
        return
    # The states are spelt out, since a choice with indexes would imply other states than one without.
    choice = replace(choice, states=choice.states or [*choice.states_to_retry, *UNFINISHED])
    for first in range(0, total, size):
        if within := spans_within(choice.indexes or [range(total)], range(first, first + size)):
            yield replace(choice, indexes=within)
