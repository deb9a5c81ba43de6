"""When somebody is told of a sweep, and in which words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orchestrator.core.lifecycle.states import Cause, ItemState, SweepState
from orchestrator.core.lifecycle.sweep_state import ExplainedState

MOST_TRIES = 5


@dataclass(frozen=True, kw_only=True)
class NoticeText:
    title: str
    summary: str
    variables: dict[str, str]  # a command's environment; `htco` would take names with HTCO_ for settings


def is_news(explained: ExplainedState) -> bool:
    return (
        explained.state.is_final
        or explained.state is SweepState.HALTED
        or explained.cause is Cause.CREDENTIAL
    )


def message(name: str, explained: ExplainedState, counts: Mapping[ItemState, int]) -> NoticeText:
    title = (
        f"{name} waits for a credential"
        if explained.cause is Cause.CREDENTIAL
        else f"{name} is {explained.state}"
    )
    listed = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    summary = f"{title}: {listed}. {explained.reason or ''}".strip()
    facts = {
        "SWEEP_NAME": name,
        "SWEEP_STATE": explained.state,
        "SWEEP_SUMMARY": summary.replace("\0", ""),
        "SWEEP_TOTAL": sum(counts.values()),
        "SWEEP_DONE": counts[ItemState.DONE],
        "SWEEP_FAILED": counts[ItemState.FAILED],
    }
    return NoticeText(
        title=title, summary=summary, variables={name: str(fact) for name, fact in facts.items()}
    )


def with_remarks(message: NoticeText, remarks: Sequence[str], not_current: int) -> NoticeText:
    summary = " ".join([message.summary, *remarks])
    variables = {"SWEEP_SUMMARY": summary.replace("\0", ""), "SWEEP_STALE": str(not_current)}
    title = f"{message.title}, but not current" if not_current else message.title
    return NoticeText(title=title, summary=summary, variables=message.variables | variables)


def command_failure(status: int) -> str:
    """`status` is as `subprocess` gives it, where a signal is negative."""
    hints = {
        126: ", as for a file that is not executable",
        127: ", as for a program that is not on the service's PATH",
    }
    how = f"was ended by signal {-status}" if status < 0 else f"exited with {status}{hints.get(status, '')}"
    return f"Its --on-finish command {how}. Its output is in the service's log."


def pause_after(tries: int) -> float:
    """The pauses are 15 s, and then 1, 4 and 16 minutes."""
    return float(15 * 4 ** (tries - 1))


def masked(url: str) -> str:
    """Services keep their secrets in any part of a URL, so only its scheme is shown."""
    scheme, separator, _ = url.partition("://")
    return f"{scheme}://..." if separator and scheme.isalnum() else "..."
