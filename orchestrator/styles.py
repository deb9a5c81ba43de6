"""States in a terminal's colours, for the commands and the progress bar."""

from rich.text import Text

from orchestrator.views import Status

STYLES = {
    "running": "cyan",
    "active": "cyan",
    "done": "green",
    "held": "yellow",
    "paused": "yellow",
    "waiting": "yellow",
    "failed": "red",
    "halted": "red",
    "unknown": "magenta",
}


def counts_text(status: Status) -> Text:
    parts = [
        Text(f"{count:,} {state}", STYLES.get(state, "")) for state, count in status.counts.items() if count
    ]
    return Text(", ").join(parts)
