"""Items that are done, each with what it was run with. There may be millions, so they come in pages."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, cast

from sqlalchemy import select
from sqlmodel import Session, col

from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.sweeps.description import Row
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Item

PAGE = 2000
_Sliced = TypeVar("_Sliced", bound=Sequence[Any])


class DoneItem(NamedTuple):
    number: int  # its index
    row: Row
    earlier_row: Row | None  # the row that it ran with, if an update has changed it since
    revision: int
    outputs: list[str] | None  # the fingerprints of its results

    @property
    def ran_row(self) -> Row:
        return self.earlier_row or self.row


def within(session: Session, sweep_id: int, indexes: Sequence[int]) -> list[DoneItem]:
    """The indexes must ascend. Dropped items are left out."""
    facts: Any = (Item.index, *(getattr(Item, name) for name in DoneItem._fields[1:]))
    # The concatenation hides the index by state, which would have every done item read for each page.
    is_done = col(Item.state).concat("") == ItemState.DONE
    query = (
        select(*facts)
        .where(col(Item.sweep_id) == sweep_id, is_done, ~items.DROPPED)
        .order_by(col(Item.index))
    )
    found = (session.connection().execute(query.where(among)) for among in items.among(indexes))
    return [DoneItem._make(row) for some in found for row in some]


def pages(indexes: _Sliced, size: int | None = None) -> list[_Sliced]:
    size = size or PAGE
    return [cast(_Sliced, indexes[start : start + size]) for start in range(0, len(indexes), size)]
