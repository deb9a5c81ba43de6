"""Which jobs run without the probe, since starting it would cost them more than it could tell."""

BRIEF_SECONDS = 5
_FIRST_ITEMS = 20
_EVERY = 100

WHY_SILENT = (
    f"it spares jobs that succeed within {BRIEF_SECONDS} s and 100 MiB, except for a sweep's first"
    f" {_FIRST_ITEMS} items and every {_EVERY}th"
)


def is_always_measured(index: int) -> bool:
    """Some items are always measured, so that `report` has figures for a sweep of nothing but brief jobs."""
    return index < _FIRST_ITEMS or index % _EVERY == 0


def was_spared(index: int, run_seconds: float) -> bool:
    """Whether brevity explains a job that succeeded without a report. HTCondor's times are whole seconds."""
    return not is_always_measured(index) and run_seconds <= BRIEF_SECONDS + 2
