"""What becomes of an item that an update has dropped, or that a person has cancelled."""

from typing import NamedTuple

from orchestrator.core.lifecycle.states import NOT_DONE, Cause, Demand, ItemState

# A dropped item keeps these causes, so that it stays cancelled when it is listed again.
BY_A_PERSON = (Cause.PERSON, Cause.CANCELLED)
# A drop ends the items in these states at once. The others are done, or end with their job.
ENDED_BY_A_DROP = (ItemState.PENDING, ItemState.FAILED, ItemState.UNKNOWN)


class Fate(NamedTuple):
    state: ItemState
    cause: Cause | None = None
    reason: str | None = None


def unless_unwanted(fate: Fate, demand: Demand, *, is_cancelled: bool) -> Fate:
    """An item that is no longer wanted gets no further job, but a success stands."""
    if fate.state not in (ItemState.PENDING, *NOT_DONE):
        return fate
    if is_cancelled:
        return Fate(ItemState.CANCELLED, Cause.CANCELLED)
    if demand is Demand.DROPPED and not (fate.state is ItemState.CANCELLED and fate.cause in BY_A_PERSON):
        return Fate(ItemState.CANCELLED, Cause.DROPPED)
    return fate


def fresh_demand(*, has_parents: bool) -> Demand:
    """A merge that is to run again waits again, to get what its parents have now."""
    return Demand.WAITING if has_parents else Demand.READY
