"""The moves that sweeps, items, attempts and jobs may make. `store.moves` refuses any other."""

from collections.abc import Mapping

from orchestrator.core.lifecycle.states import (
    AttemptState,
    Demand,
    ItemState,
    JobState,
    NextStep,
    PlanState,
    SweepState,
    WorkFolder,
)

State = SweepState | WorkFolder | ItemState | Demand | AttemptState | JobState | NextStep | PlanState

# From each state, the states that it may move to. Staying, with another cause or reason, is always allowed.
_SWEEP = {
    "loading": "active",
    "active": "waiting paused halted cancelling done failed",
    "waiting": "active paused halted cancelling done failed loading",
    "paused": "active halted cancelling done failed loading",
    "halted": "active paused cancelling done failed loading",
    "cancelling": "cancelled done loading",
    "done": "active failed loading",  # It fails if an update lists an item again that a person had cancelled.
    "failed": "active done loading",  # It is done if an update drops all items that were not.
    "cancelled": "active done loading",
}
_WORK_FOLDER = {
    "none": "in_use",
    "in_use": "tidying none",  # A cancelled sweep leaves behind a folder that is out of reach.
    "tidying": "in_use none",  # It is in use again if work has come since the removal was broken off.
}
_ITEM = {
    "pending": "idle done failed cancelled",  # It is done at once if its files are there already.
    "idle": "running held pending done failed cancelled unknown",
    "running": "idle held pending done failed cancelled unknown",
    "held": "idle running pending done failed cancelled unknown",
    "done": "pending",  # Only a person has a done item run again.
    # It is cancelled if an update drops it, and done if it gets back the result that it had before a rerun.
    "failed": "pending cancelled done",
    "cancelled": "pending done",
    "unknown": "pending cancelled done",
}
_DEMAND = {
    "ready": "waiting dropped",
    "waiting": "ready dropped",
    "dropped": "ready waiting",
}
_ATTEMPT = {
    "live": "outdated cancelling done failed stopped",
    "outdated": "cancelling done failed stopped",
    "cancelling": "done failed stopped",
    "done": "",
    "failed": "",
    "stopped": "",
}
_JOB = {
    "submitting": "idle running held unknown",  # a watched job starts in whichever state it is first seen
    "idle": "running held removed unknown",
    "running": "idle held done failed removed unknown",
    "held": "idle removed unknown",
    "done": "",
    "failed": "",
    "removed": "",
    "unknown": "",
}
_NEXT_STEP = {
    "followed": "undecided ordered fetching delivering closed",  # only a watched job is closed at once
    "ordered": "followed undecided fetching delivering",
    "undecided": "followed ordered fetching delivering closed",
    "fetching": "undecided delivering",
    "delivering": "undecided",
    "closed": "",
}
_PLAN = {
    "unheard": "open closed",
    "open": "closed deaf",
    "closed": "deaf",
    "deaf": "",
}
_TABLES: Mapping[type, tuple[str, Mapping[str, str]]] = {
    SweepState: ("sweep", _SWEEP),
    WorkFolder: ("folder", _WORK_FOLDER),
    ItemState: ("item", _ITEM),
    Demand: ("demand", _DEMAND),
    AttemptState: ("attempt", _ATTEMPT),
    JobState: ("job", _JOB),
    NextStep: ("step", _NEXT_STEP),
    PlanState: ("plan", _PLAN),
}
_ALLOWED = {
    (kind, kind(old), kind(new))
    for kind, (_, table) in _TABLES.items()
    for old, targets in table.items()
    for new in (old, *targets.split())
}


class IllegalMoveError(Exception):
    """This signals a bug. The transaction is rolled back, so the stored state stays as it was."""


def allows(old: State, new: State) -> bool:
    return (type(new), old, new) in _ALLOWED


def check(old: State, new: State) -> None:
    if not allows(old, new):
        raise IllegalMoveError(f"{label(new)} cannot follow {old}")


def label(state: State) -> str:
    """A label reads like `item:done`. The kinds share words, and a string alone would not tell them apart."""
    return f"{_TABLES[type(state)][0]}:{state}"
