"""Hold what a job says of its items against the files that they have left."""

from collections.abc import Sequence

from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.recovery import results
from orchestrator.core.recovery.results import Results
from orchestrator.core.sweeps.description import Recipe
from orchestrator.files import products
from orchestrator.store.status import attempts
from orchestrator.store.tables import Job, Sweep
from workers.runtime.context import Context
from workers.tasks.outputs import calls
from workers.tasks.outputs.calls import BundlePack


def with_files(
    context: Context,
    sweep: Sweep,
    recipe: Recipe,
    job: Job,
    found: Results,
    ran: Sequence[int],
    pack: BundlePack | None,
) -> Results:
    """`ran` has the items whose streams are to be packed. An OSError proves nothing."""
    description, stamp = sweep.description, attempts.stamp(job.id, job.submitted_at)
    packed: set[int] = set()
    if description.function and pack:
        packed = pack.store(description, stamp, ran)
    elif description.packs_streams:
        packed = calls.pack_loose(description, stamp, ran)
    if recipe.expect:
        found = _with_expected_files(context, sweep, recipe, job, found)
    return calls.judged(description, stamp, found, packed) if description.function else found


def _with_expected_files(context: Context, sweep: Sweep, recipe: Recipe, job: Job, found: Results) -> Results:
    """An item that exits with 0 is done only if it has left the files that --expect names."""
    with context.store.read() as session:
        done = attempts.to_close(session, sweep.id, [job.id], found.done)
    files = products.Products(recipe)
    complaints = {}
    for attempt in done:
        its = files.of(attempt.index, attempt.row or attempt.item_row)
        if complaint := products.complaint(its, attempt.leftovers or {}):
            complaints[attempt.index] = complaint
    return results.with_failures(found, Cause.MISSING_OUTPUT, complaints)
