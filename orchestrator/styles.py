"""States in a terminal's colours, for the commands and the progress bar."""

from collections.abc import Iterable

from rich.text import Text

from orchestrator.core.lifecycle.states import ItemState
from orchestrator.views import Item, MemberSweep, Status, shown_counts, shown_state

STYLES = {
    "running": "cyan",
    "active": "cyan",
    "done": "green",
    "held": "yellow",
    "paused": "yellow",
    "waiting": "yellow",
    "failed": "red",
    "halted": "red",
    "silent": "red",
    "stale": "yellow",
    "unchecked": "magenta",
    "unknown": "magenta",
}


def counts_text(status: Status | MemberSweep) -> Text:
    parts = [
        Text(f"{count:,} {state}", STYLES.get(state, "")) for state, count in shown_counts(status).items()
    ]
    return Text(", ").join(parts)


def state_text(thing: Status | MemberSweep | Item) -> Text:
    return Text(shown_state(thing), STYLES.get(shown_state(thing), ""))


def columns(sweeps: Iterable[Status | MemberSweep]) -> list[str]:
    """The states that any of these sweeps shows items in."""
    present = {word for sweep in sweeps for word in shown_counts(sweep)}
    return [word for word in (*ItemState, "stale", "unchecked", "dropped") if word in present]
