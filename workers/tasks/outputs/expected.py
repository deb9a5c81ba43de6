"""An item that exits with 0 is done only if it has left the files that --expect names."""

from dataclasses import replace

from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.submitting.bundles import Results
from orchestrator.files import products
from orchestrator.store.polling import jobs
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import items, revisions
from orchestrator.store.tables import Job, Sweep
from workers.runtime.context import Context


def checked(context: Context, sweep: Sweep, job: Job, results: Results | None) -> Results:
    """Without `results`, it is a plain job that has exited."""
    with context.store.read() as session:
        its_attempts = attempts.of_job(session, job)
        rows = {item.index: item.row for item in items.of_jobs(session, [job.id])[job.id]}
        recipe = revisions.recipe_at(session, sweep, job.revision, None)
    if results is None:
        cause = None if job.state is JobState.DONE else job.cause
        own = jobs.outcome_of(job, cause, cause and job.reason)
        results = Results(outcomes=dict.fromkeys(rows, own), complete=True)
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
