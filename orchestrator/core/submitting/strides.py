"""The pace of one sweep's submits: how large the next batch is, and what a rejection leads to."""

from dataclasses import dataclass, replace
from enum import Enum, auto

BATCH_JOBS = 100  # the schedd serves nobody else during a submit
FRESH_SECONDS = 10  # older counts may miss jobs that were submitted by hand
REJECTIONS_TO_HALT = 3


def is_count_usable(polled_at: float, poll_took: float, passed_over: float | None, now: float) -> bool:
    """A count that is too old is passed over once. If the next is old too, all is slow, and it must do."""
    return now - polled_at - poll_took <= FRESH_SECONDS or polled_at > (passed_over or polled_at)


@dataclass(frozen=True)
class Stride:
    left: int  # jobs that are still to be submitted
    size: int = BATCH_JOBS
    rejections: int = 0  # single jobs that were rejected in a row
    was_refused: bool = False
    has_advanced: bool = False


class Remedy(Enum):
    NARROW = auto()  # try a smaller batch, to close in on the item that HTCondor objects to
    UNBUNDLE = auto()  # in jobs of their own, only the items that it objects to are lost
    FAIL = auto()
    HALT = auto()  # fail the item, and halt the sweep


def after_acceptance(stride: Stride, jobs: int) -> Stride:
    size = min(2 * stride.size, BATCH_JOBS)
    return replace(stride, left=stride.left - jobs, size=size, rejections=0, has_advanced=True)


def after_refusal(stride: Stride, room: int) -> Stride:
    return replace(stride, left=min(stride.left, room), was_refused=True)


def after_rejection(stride: Stride, jobs: int, *, is_bundle: bool) -> tuple[Stride, Remedy]:
    if jobs > 1:
        return replace(stride, size=jobs // 2), Remedy.NARROW
    if is_bundle:
        return stride, Remedy.UNBUNDLE
    stride = replace(stride, size=1, rejections=stride.rejections + 1, has_advanced=True)
    return stride, Remedy.HALT if stride.rejections >= REJECTIONS_TO_HALT else Remedy.FAIL
