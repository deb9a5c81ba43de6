"""Tell a bad host from a broken sweep, from how the sweep's latest jobs fared."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.core.lifecycle.states import ItemState

MIN_STREAK = 3
CHANCE = 0.005  # how unlikely a host's run of failures must be, at the rate seen elsewhere


@dataclass(frozen=True, kw_only=True)
class HostRun:
    """How one job has fared."""

    host: str | None
    started_at: float
    ended_at: float | None = None  # None while it runs
    failure: str | None = None  # equal for jobs that failed alike
    item: int | None = None


def bad_hosts(runs: Sequence[HostRun], avoided: Collection[str], now: float) -> dict[str, int]:
    """Hosts where jobs fail that do well on another host, each with its number of failures in a row.

    That other host is never avoided itself, so the whole pool cannot be excluded. `runs` is oldest first.
    """
    bad: dict[str, int] = {}
    for host in sorted({run.host for run in runs if run.failure and run.host} - set(avoided)):
        streak = _streak([run for run in runs if run.host == host and run.ended_at is not None])
        failures = len({run.item for run in streak})
        if failures < MIN_STREAK:
            continue
        # A black hole fails hundreds of jobs before the first good one ends, so outliving them counts too.
        outlived = 10 + 2 * max((run.ended_at or now) - run.started_at for run in streak)
        elsewhere = [
            run
            for run in runs
            if run.host not in (None, host, *avoided, *bad)
            and (run.ended_at is not None or now - run.started_at > outlived)
        ]
        failed = sum(run.failure is not None for run in elsewhere)
        if failed < len(elsewhere) and ((failed + 1) / (len(elsewhere) + 2)) ** failures < CHANCE:
            bad[host] = failures
    return bad


def _streak(ended: Sequence[HostRun]) -> Sequence[HostRun]:
    last_success = max((at for at, run in enumerate(ended) if run.failure is None), default=-1)
    return ended[last_success + 1 :]


def first_jobs_failed_alike(failed: Sequence[HostRun], running: Sequence[HostRun], count: int) -> bool:
    """For a sweep without a success so far; `failed` holds the last runs of its failed items."""
    first = sorted(failed, key=lambda run: run.started_at)[:count]
    if not count or len(first) < count or len({run.failure for run in first}) > 1:
        return False
    # Failures end first. A job that started with them and still runs shows that not all fail.
    if any(run.started_at <= first[-1].started_at for run in running):
        return False
    hosts = {run.host for run in failed}
    return len(hosts) > 1 or all(run.host in hosts for run in running)


def why_halt(
    counts: Mapping[ItemState, int],
    max_failures: int | None,
    halt_after: int,
    showings: Callable[[], tuple[Sequence[HostRun], Sequence[HostRun]]],
    *,
    python_is_unfit: bool = False,
) -> str | None:
    """`showings` gives the failed and the running jobs. It is asked only while no item is done."""
    failures = counts[ItemState.FAILED]
    if not failures or not (counts[ItemState.PENDING] or counts[ItemState.IDLE]):
        return None  # a halt would spare nothing
    if max_failures is not None and failures > max_failures:
        return f"{failures} items have failed, which is more than --max-failures {max_failures}."
    if python_is_unfit and halt_after and not counts[ItemState.DONE]:
        return "The nodes' Python cannot run the function."
    if (
        not counts[ItemState.DONE]
        and failures >= halt_after
        and first_jobs_failed_alike(*showings(), halt_after)
    ):
        return f"Its first {halt_after} items all failed alike."
    return None
