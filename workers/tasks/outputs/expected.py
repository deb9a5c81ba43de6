"""An item that exits with 0 is done only if it has left the files that --expect names."""

from collections.abc import Sequence

from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.recovery import results
from orchestrator.core.recovery.results import Results
from orchestrator.files import products
from orchestrator.store.sweeps import items, revisions
from orchestrator.store.tables import Job, Sweep
from orchestrator.store.tables.jobs import Attempt
from workers.runtime.context import Context


def checked(
    context: Context, sweep: Sweep, job: Job, its_attempts: Sequence[Attempt], told: Results
) -> Results:
    with context.store.read() as session:
        recipe = revisions.recipe_at(session, sweep, job.revision)
        if not recipe.expect:
            return told
        rows = {item.index: item.row for item in items.of_jobs(session, [job.id])[job.id]}
    files = products.Products(recipe)
    done = set(told.done)
    complaints = {}
    for attempt in (attempt for attempt in its_attempts if attempt.index in done):
        its = files.of(attempt.index, attempt.row or rows[attempt.index])
        if complaint := products.complaint(its, attempt.leftovers or {}):
            complaints[attempt.index] = complaint
    return results.with_failures(told, Cause.MISSING_OUTPUT, complaints)
