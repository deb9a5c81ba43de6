"""The moves that a sweep, an item and a job may make. `store.moves` refuses any other."""

from collections.abc import Mapping

from orchestrator.core.lifecycle.states import ItemState, JobState, NextStep, SweepState

State = SweepState | ItemState | JobState | NextStep

# From each state, the states that it may move to. Staying, with another cause or reason, is always allowed.
_SWEEP = {
    "loading": "active",
    "active": "waiting paused halted cancelling done failed",
    "waiting": "active paused halted cancelling done failed loading",
    "paused": "active halted cancelling done failed loading",
    "halted": "active paused cancelling done failed loading",
    "cancelling": "cancelled done loading",
    "done": "active loading",
    "failed": "active done loading",  # done, if an update drops the items that were not
    "cancelled": "active done loading",
}
_ITEM = {
    "pending": "idle done failed cancelled",  # done, if its files are there already
    "idle": "running held pending done failed cancelled unknown",
    "running": "idle held pending done failed cancelled unknown",
    "held": "idle running pending done failed cancelled unknown",
    "done": "pending",  # only when a person asks
    "failed": "pending cancelled",  # cancelled, if an update drops it
    "cancelled": "pending",
    "unknown": "pending cancelled",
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
_CARE = {
    "followed": "undecided ordered fetching delivering closed",  # only a watched job is closed at once
    "ordered": "followed undecided fetching delivering",
    "undecided": "followed ordered fetching delivering closed",
    "fetching": "undecided delivering",
    "delivering": "undecided",
    "closed": "",
}
_TABLES: Mapping[type, tuple[str, Mapping[str, str]]] = {
    SweepState: ("sweep", _SWEEP),
    ItemState: ("item", _ITEM),
    JobState: ("job", _JOB),
    NextStep: ("care", _CARE),
}
_ALLOWED = {
    (kind, kind(old), kind(new))
    for kind, (_, table) in _TABLES.items()
    for old, targets in table.items()
    for new in (old, *targets.split())
}


class IllegalMoveError(Exception):
    """A bug. The transaction is rolled back, so the stored state stays as it was."""


def allows(old: State, new: State) -> bool:
    return (type(new), old, new) in _ALLOWED


def check(old: State, new: State) -> None:
    if not allows(old, new):
        raise IllegalMoveError(f"{label(new)} cannot follow {old}")


def label(state: State) -> str:
    """Such as `item:done`. The kinds share words, and a string alone would not tell them apart."""
    return f"{_TABLES[type(state)][0]}:{state}"
