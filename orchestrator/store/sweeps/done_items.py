"""Items that are done, each with what it was run with. There may be millions, so they come in pages."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, cast

from sqlalchemy import Text, select
from sqlalchemy import cast as sql_cast
from sqlmodel import Session, col

from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.sweeps.description import Row
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Item

PAGE = 2000
_Sliced = TypeVar("_Sliced", bound=Sequence[Any])


def _row(text: str) -> Row:
    return Row(**json.loads(text))


class DoneItem(NamedTuple):
    number: int  # its index
    row: Row
    earlier_row: Row | None  # the row that it ran with, if an update has changed it since
    revision: int
    outputs: list[str] | None  # the fingerprints of its results

    @property
    def ran_row(self) -> Row:
        return self.earlier_row or self.row


def within(
    session: Session, sweep_id: int, indexes: Sequence[int], *, dropped: bool = False
) -> list[DoneItem]:
    """The indexes must ascend. It gives either the dropped items or the others."""
    # The columns' own parsing would take twice as long.
    row, earlier, outputs = (sql_cast(column, Text) for column in (Item.row, Item.earlier_row, Item.outputs))
    facts: Any = (Item.index, row, earlier, Item.revision, outputs)
    # The concatenation hides the index by state, which would have every done item read for each page.
    is_done = col(Item.state).concat("") == ItemState.DONE
    query = (
        select(*facts)
        .where(col(Item.sweep_id) == sweep_id, is_done, items.DROPPED if dropped else ~items.DROPPED)
        .order_by(col(Item.index))
    )
    return [
        DoneItem(index, _row(text), before and _row(before), revision, prints and json.loads(prints))
        for among in items.among(indexes)
        for index, text, before, revision, prints in session.connection().execute(query.where(among)).all()
    ]


def pages(indexes: _Sliced, size: int | None = None) -> list[_Sliced]:
    size = size or PAGE
    return [cast(_Sliced, indexes[start : start + size]) for start in range(0, len(indexes), size)]
