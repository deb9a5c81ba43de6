"""Items that are done, each with what it was run with. There may be millions, so they come in pages."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import or_, select
from sqlmodel import Session, col

from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.sweeps.description import Row
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Item, Job

PAGE = 2000


class DoneItem(NamedTuple):
    number: int  # its index
    row: Row
    earlier_row: Row | None  # the row that it ran with, if an update has changed it since
    revision: int
    changes: dict[str, str] | None
    basis: str | None
    started_at: float | None

    @property
    def ran_row(self) -> Row:
        return self.earlier_row or self.row


def within(
    session: Session, sweep_id: int, span: range, *, suspects: Collection[int] | None = None
) -> list[DoneItem]:
    """Dropped items are left out. `suspects` narrows it to those revisions, and to rows that have changed."""
    started_at = select(col(Job.started_at)).where(col(Job.id) == attempts.last_job(started=True))
    of_item = (getattr(Item, name) for name in DoneItem._fields[1:-1])
    facts: Any = (Item.index, *of_item, started_at.scalar_subquery())
    query = select(*facts).where(
        col(Item.sweep_id) == sweep_id,
        col(Item.index).between(span.start, span.stop - 1),
        # The concatenation hides the index by state, which would have every done item read for each page.
        col(Item.state).concat("") == ItemState.DONE,
        ~items.DROPPED,
    )
    if suspects is not None:
        query = query.where(or_(col(Item.revision).in_(suspects), col(Item.earlier_row).is_not(None)))
    return list(map(DoneItem._make, session.connection().execute(query.order_by(col(Item.index)))))


def pages(span: range) -> list[range]:
    return [span[start : start + PAGE] for start in range(0, len(span), PAGE)]
