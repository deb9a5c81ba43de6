"""What a poll's news of a job leaves for htco to do."""

from collections.abc import Sequence

from orchestrator.core.lifecycle.states import JobState, NextStep
from orchestrator.core.polling.diff import Change, JobRecord
from orchestrator.core.recovery.orders import Order


def with_order(order: Order | None) -> NextStep:
    return NextStep.FOLLOWED if order is None else NextStep.ORDERED


def with_outputs_here(state: JobState, *, has_started: bool, has_files: bool) -> NextStep:
    """The job has ended. Even one that never started `has_files` if it is a bundle, a call or a rerun."""
    has_run = has_started or state in (JobState.DONE, JobState.FAILED)
    return NextStep.DELIVERING if has_run or has_files else NextStep.UNDECIDED


def after_news(
    step: NextStep, order: Order | None, job: JobRecord, changes: Sequence[Change], *, at_end: NextStep
) -> tuple[NextStep, Order | None]:
    """`job` is a sweep's job, as the changes have left it. `at_end` is its next step once it has ended."""
    if not changes:
        return step, order
    if job.state.is_final:
        # The order stays, since it says what is to become of the items of a job that we removed.
        return at_end, order
    is_newly_held = job.state is JobState.HELD
    if order and (is_newly_held or not order.guard.admits(job.state, job.starts, job.cause)):
        order = None
    # An undecided hold that is over needs no decision any more. An undecided eviction still does.
    is_still_undecided = step is NextStep.UNDECIDED and changes[0].old is not JobState.HELD
    if is_newly_held or is_still_undecided or any(change.is_setback for change in changes):
        return NextStep.UNDECIDED, order
    return with_order(order), order
