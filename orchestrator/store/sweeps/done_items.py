"""Items that are done, each with what it was run with. There may be millions, so they come in pages."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import case, or_, select, type_coerce
from sqlmodel import Session, col

from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.sweeps.description import Row
from orchestrator.store.tables import Attempt, Item, Job

PAGE = 2000


class DoneItem(NamedTuple):
    number: int  # its index
    row: Row
    earlier_row: Row | None  # the one that it ran with, if an update has changed it since
    revision: int | None
    changes: dict[str, str] | None
    basis: str | None
    started_at: float | None

    @property
    def ran_row(self) -> Row:
        return self.earlier_row or self.row


def within(
    session: Session, sweep_id: int, span: range, *, suspects: Collection[int] | None = None
) -> list[DoneItem]:
    """Without dropped ones. With `suspects`, only those that ran with such a revision, or another row."""
    its = (col(Attempt.sweep_id) == Item.sweep_id, col(Attempt.index) == Item.index)
    last_row = (
        select(col(Attempt.row)).where(*its).order_by(col(Attempt.job).desc()).limit(1).scalar_subquery()
    )
    earlier_row = type_coerce(case((col(Item.rewritten), last_row)), col(Item.row).type)  # type: ignore[attr-defined]
    started_at = select(col(Job.started_at)).where(col(Job.id) == Item.done_by).scalar_subquery()
    facts: Any = (Item.index, Item.row, earlier_row, Item.revision, Item.changes, Item.basis, started_at)
    query = select(*facts).where(
        col(Item.sweep_id) == sweep_id,
        col(Item.index).between(span.start, span.stop - 1),
        # The concatenation hides the index by state, which would have every done item read for each page.
        col(Item.state).concat("") == ItemState.DONE,
        ~col(Item.dropped),
    )
    if suspects is not None:
        query = query.where(or_(col(Item.revision).in_(suspects), col(Item.rewritten)))
    return list(map(DoneItem._make, session.connection().execute(query.order_by(col(Item.index)))))


def pages(span: range) -> list[range]:
    return [span[start : start + PAGE] for start in range(0, len(span), PAGE)]
