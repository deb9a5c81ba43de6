"""When a sweep goes on in bundles although nobody has asked for them."""

from dataclasses import dataclass

from orchestrator.core import units
from orchestrator.core.submitting.bundles import MAX_ITEMS, Pace

SHORT_SECONDS = 30  # starting a job takes seconds on an idle pool, and up to a minute on a busy one
FEWEST_ITEMS = 50  # that must still be without a job, or bundles would gain little
_TRANSFER_FACTOR = 4
_FIRST_JOBS = 100
_OWN_INPUT_BYTES = 2**30  # that one bundle may have to carry


@dataclass(frozen=True, kw_only=True)
class Shortness:
    """What was found when a sweep's items proved short."""

    since: float
    edition: int  # of the sweep, whose programs are looked at again after an update
    item_seconds: float | None  # None if it is the set-up of each job that has decided
    longest_seconds: float  # items that come to last longer get jobs of their own again
    most_items: int = MAX_ITEMS
    obstacle: str | None = None

    def note(self, sweep: str) -> str:
        why = "Each job has much to set up, so the items run in bundles while they are short."
        if self.item_seconds is not None:
            each = units.duration(self.item_seconds)
            why = f"Each job has taken about {each}, so the other items run in bundles."
        return f"{why} `htco set {sweep} --bundle 1` gives each a job of its own."


def longest_short(transfer_seconds: float, job_seconds: float) -> float:
    """The longest item that is short against the start of its job, and of which a bundle holds two."""
    return min(max(SHORT_SECONDS, _TRANSFER_FACTOR * transfer_seconds), job_seconds / 2)


def most_items(own_input_bytes: int) -> int:
    return max(1, min(MAX_ITEMS, _OWN_INPUT_BYTES // max(1, own_input_bytes)))


def jobs_before_timing(pace: Pace) -> int:
    """How many more plain jobs to queue while the items may yet prove short."""
    window = max(_FIRST_JOBS, 2 * pace.running_jobs)
    return window - pace.idle_jobs if 4 * pace.idle_jobs <= _FIRST_JOBS else 0
