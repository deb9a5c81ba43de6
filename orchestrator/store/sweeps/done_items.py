"""Items that are done, each with what it was run with. There may be millions, so they come in pages."""

from typing import Any, NamedTuple

from sqlalchemy import select
from sqlmodel import Session, col

from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.sweeps.description import Row
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Item

PAGE = 2000


class DoneItem(NamedTuple):
    number: int  # its index
    row: Row
    earlier_row: Row | None  # the row that it ran with, if an update has changed it since
    revision: int
    outputs: list[str] | None  # the fingerprints of its results

    @property
    def ran_row(self) -> Row:
        return self.earlier_row or self.row


def within(session: Session, sweep_id: int, span: range) -> list[DoneItem]:
    """Dropped items are left out."""
    facts: Any = (Item.index, *(getattr(Item, name) for name in DoneItem._fields[1:]))
    query = select(*facts).where(
        col(Item.sweep_id) == sweep_id,
        col(Item.index).between(span.start, span.stop - 1),
        # The concatenation hides the index by state, which would have every done item read for each page.
        col(Item.state).concat("") == ItemState.DONE,
        ~items.DROPPED,
    )
    return list(map(DoneItem._make, session.connection().execute(query.order_by(col(Item.index)))))


def pages(span: range, size: int | None = None) -> list[range]:
    size = size or PAGE
    return [span[start : start + size] for start in range(0, len(span), size)]
