"""Note the files as they are before a submit: the programs, and leftovers of the expected files."""

from contextlib import suppress

from orchestrator.core.submitting.batches import Batch
from orchestrator.core.sweeps.description import Recipe
from orchestrator.errors import InputError
from orchestrator.files import products
from orchestrator.files.dependencies import Programs
from orchestrator.store.submitting import submits
from orchestrator.store.sweeps import revisions, sweeps
from orchestrator.store.tables import Sweep
from workers.runtime.context import Context


def likely_programs(context: Context, sweep: Sweep) -> dict[str, str]:
    """No file may be read in the commit that begins a batch. As a rule this guess spares a second commit."""
    return context.memory.programs.get(sweep.id, {})


def take(context: Context, sweep: Sweep, batch: Batch, recipe: Recipe, job_keys: list[int]) -> None:
    rows = [item for job in batch.jobs for item in job.items]
    programs: dict[str, str] = {}
    leftovers: dict[int, dict[str, str]] = {}
    with suppress(InputError, OSError):  # the submit or the job will say what is wrong
        programs = Programs(recipe).fingerprints(rows)
        files = products.Products(recipe)
        for index, row in rows if recipe.expect else ():
            there = {
                path: mark for path in files.of(index, row).outputs if (mark := products.signature(path))
            }
            if there:
                leftovers[index] = there
    if programs == likely_programs(context, sweep) and not leftovers:
        return
    with context.store.write() as session:
        revision = revisions.keep(session, sweeps.by_id(session, sweep.id), recipe, programs, context.clock())
        submits.note_revision(session, job_keys, revision)
        if leftovers:
            submits.note_leftovers(session, sweep.id, leftovers)
    context.memory.programs[sweep.id] = programs
