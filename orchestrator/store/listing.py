"""The sweeps in the order of the status page."""

from sqlmodel import Session, col, select

from orchestrator.core.states import SweepState
from orchestrator.store import sweeps
from orchestrator.store.tables import Sweep


def newest_first(session: Session, *, finished: int) -> tuple[list[Sweep], list[str]]:
    """All unfinished sweeps and the last `finished` to end; and only the names of the older ones."""
    order = (col(Sweep.finished_at).desc().nulls_first(), col(Sweep.id).desc())
    listed = session.exec(
        select(Sweep.name, Sweep.state, Sweep.id).where(sweeps.VISIBLE).order_by(*order)
    ).all()
    whole = sum(not SweepState(state).is_final for _, state, _ in listed) + finished
    return [session.get_one(Sweep, key) for _, _, key in listed[:whole]], [
        name for name, _, _ in listed[whole:]
    ]
