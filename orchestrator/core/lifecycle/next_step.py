"""What a poll's news of a job leaves for htco to do."""

from collections.abc import Sequence

from orchestrator.core.lifecycle.states import JobState, NextStep
from orchestrator.core.polling.diff import Change, JobRecord
from orchestrator.core.recovery.orders import Order


def with_order(order: Order | None) -> NextStep:
    return NextStep.FOLLOWED if order is None else NextStep.ORDERED


def with_outputs_here(state: JobState, *, tells_in_files: bool, expects_files: bool) -> NextStep:
    """The job has ended. A bundle or a call tells in files how it went, and any other job by its exit."""
    has_files = tells_in_files or (expects_files and state is JobState.DONE)
    return NextStep.DELIVERING if has_files else NextStep.UNDECIDED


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
