"""What a poll's news of a job leaves for htco to do."""

from collections.abc import Sequence

from orchestrator.core.diff import Change, JobRecord
from orchestrator.core.orders import Order
from orchestrator.core.states import Care, JobState


def with_order(order: Order | None) -> Care:
    return Care.FOLLOWED if order is None else Care.ORDERED


def after_news(
    care: Care, order: Order | None, job: JobRecord, changes: Sequence[Change], *, delivers: bool
) -> tuple[Care, Order | None]:
    """For a job of ours. `job` is as the changes have left it; one that `delivers` has files to see to."""
    if not changes:
        return care, order
    if job.state.is_final:
        # The order stays, since it says what is to become of the items of a job that we removed.
        return Care.DELIVERING if delivers else Care.UNDECIDED, order
    is_newly_held = job.state is JobState.HELD
    if order and (is_newly_held or not order.guard.admits(job.state, job.starts, job.cause)):
        order = None
    # An undecided hold that is over needs no decision any more. An undecided eviction still does.
    is_still_undecided = care is Care.UNDECIDED and changes[0].old is not JobState.HELD
    if is_newly_held or is_still_undecided or any(change.is_setback for change in changes):
        return Care.UNDECIDED, order
    return with_order(order), order
