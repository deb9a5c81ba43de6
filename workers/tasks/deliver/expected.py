"""An item that exits with 0 is done only if it has left the files that --expect names."""

from dataclasses import replace

from orchestrator.control import products
from orchestrator.core.bundles import Outcome, Results
from orchestrator.core.evidence import Exit
from orchestrator.core.states import Cause
from orchestrator.store import attempts, items, revisions
from orchestrator.store.tables import Job, Sweep
from workers.runtime.context import Context


def checked(context: Context, sweep: Sweep, job: Job, results: Results | None) -> Results:
    """Without `results`, it is a plain job that is done."""
    with context.store.read() as session:
        its_attempts = attempts.of_job(session, job)
        rows = {item.index: item.row for item in items.of_jobs(session, [job.id])[job.id]}
        recipe = revisions.recipe_at(session, sweep, job.revision, None)
    if results is None:
        success = Outcome(
            cause=None,
            reason=None,
            exit=Exit(job.exit_code),
            started_at=job.started_at or 0,
            ended_at=job.ended_at or 0,
        )
        results = Results(outcomes=dict.fromkeys(rows, success), complete=True)
    if not recipe.expect:
        return results
    files = products.Products(recipe)
    outcomes = dict(results.outcomes)
    for attempt in its_attempts:
        if (outcome := outcomes.get(attempt.index)) and outcome.cause is None:
            its = files.of(attempt.index, attempt.row or rows[attempt.index])
            if complaint := products.complaint(its, attempt.leftovers or {}):
                outcomes[attempt.index] = replace(outcome, cause=Cause.MISSING_OUTPUT, reason=complaint)
    return replace(results, outcomes=outcomes)
