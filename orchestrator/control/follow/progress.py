"""Show a sweep's progress: a live bar in a terminal, one updated line in a notebook, else plain lines."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from orchestrator.core import units
from orchestrator.core.lifecycle.states import ItemState, SweepState
from orchestrator.core.text import harmless
from orchestrator.styles import counts_text
from orchestrator.views import Status

Show = Callable[[Status], None]


def _outlook(status: Status) -> str:
    if status.state is not SweepState.ACTIVE:
        return status.state
    return (
        "" if status.seconds_left is None else f"about {units.duration(round(status.seconds_left) or 1)} left"
    )


def _line(status: Status) -> str:
    parts = [
        f"{status.name}: {status.finished:,}/{status.total:,}",
        counts_text(status).plain,
        _outlook(status),
    ]
    return "; ".join(filter(None, parts))


@contextmanager
def show_progress(wanted: bool) -> Iterator[Show]:
    console = Console(stderr=True)
    if not wanted:
        yield lambda _: None
    elif console.is_jupyter:
        yield _in_notebook()
    elif console.is_terminal and not console.is_dumb_terminal:
        with Live(console=console, auto_refresh=False, transient=True) as live:
            yield lambda status: live.update(_bar(status), refresh=True)
    else:
        yield _as_lines()


def _bar(status: Status) -> Group:
    row = Table.grid(padding=(0, 1))
    troubled = status.counts[ItemState.DONE] < status.finished
    row.add_row(
        Text(status.name, "bold"),
        ProgressBar(
            status.total, status.finished, width=30, complete_style="yellow" if troubled else "green"
        ),
        f"{status.finished:,}/{status.total:,}",
        _outlook(status),
    )
    return Group(
        row, counts_text(status), *([Text(harmless(status.reason), "yellow")] if status.reason else [])
    )


def _in_notebook() -> Show:
    line = sys.modules["IPython.display"].display({"text/plain": ""}, raw=True, display_id=True)
    return lambda status: line.update(
        {"text/plain": f"{_line(status)}\n{status.reason or ''}".strip()}, raw=True
    )


def _as_lines() -> Show:
    """Print a line for each change, less often as the run goes on, so that a week's log stays short."""
    started_at = time.monotonic()
    printed_at = float("-inf")
    counts: dict[ItemState, int] = {}
    reason: str | None = None

    def show(status: Status) -> None:
        nonlocal printed_at, counts, reason
        now = time.monotonic()
        is_due = now - printed_at >= min(2 + (now - started_at) / 20, 600)
        if status.counts != counts and is_due:
            print(_line(status), file=sys.stderr, flush=True)
            counts = status.counts
            printed_at = now
        if status.reason != reason and status.state is not SweepState.HALTED:  # the summary tells of a halt
            if status.reason:
                print(f"{status.name}: {harmless(status.reason)}", file=sys.stderr, flush=True)
            reason = status.reason

    return show
