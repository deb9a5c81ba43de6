"""Keep a job in the queue for its checkpoint, and set it going again. Call these in a child."""

from pathlib import Path
from typing import Any

import htcondor2

from orchestrator.condor import ads, site, transfers
from orchestrator.condor.expressions import AWAITS_FETCH, HOST_ALLOWED, KEPT, TOKEN, quote
from orchestrator.condor.interface import Accepted, Rejected
from orchestrator.condor.submit import cargo, dry_run
from orchestrator.condor.submit.environment import adopt
from orchestrator.condor.submit.submission import Submission
from orchestrator.core.submitting.batches import Batch, Resumption
from orchestrator.core.sweeps.description import Recipe, Row
from orchestrator.errors import InputError, UnavailableError

# These differ between any two submits, or name files that the launcher or the spool has put elsewhere.
_LEFT_AS_THEY_ARE = {"qdate", "enteredcurrentstatus", "cmd", "executablesize", "imagesize", "diskusage"}
_OF_CARGO = ("Cmd", "TransferInput", "ShouldTransferFiles")


def keep(schedd: Any, constraint: str, reason: str) -> bool:
    """Return False if the schedd refuses. A kept job matches no machine, whoever releases it."""
    try:
        schedd.edit(constraint, HOST_ALLOWED, f"MY.{KEPT} is undefined")
        schedd.edit(constraint, KEPT, quote(reason))
    except htcondor2.HTCondorException:
        return not schedd.query(constraint, ["ProcId"], limit=1)
    schedd.act(htcondor2.JobAction.Hold, f"{constraint} && JobStatus != 5", (reason, 1))
    return True


def resume(
    schedd: Any, name: str, ours: str, batch: Batch, kept: Resumption, folder: Path, seconds: float
) -> Accepted | Rejected | None:
    """Make the kept job into the batch's only one. Returns None if it has left the queue."""
    constraint = f"{ours} && {KEPT} isnt undefined && member(JobStatus, {{1, 5}})"
    if not (found := schedd.query(constraint, [KEPT, TOKEN, "SUBMIT_UserLog", *_OF_CARGO])):
        return None
    (job,) = batch.jobs
    recipe = Recipe(batch.description, dict(batch.changes), batch.first_cluster)
    values = {}
    if (recipe.description, recipe.changes) != (kept.recipe.description, kept.recipe.changes):
        try:
            before = _attributes(name, kept.recipe, job.index, kept.row, seconds)
            after = _attributes(name, recipe, job.index, job.row, seconds)
        except UnavailableError as error:
            return Rejected(f"Its kept job cannot be given the new commands. {error}", "submitter")
        changed = (key for key in after | before if before.get(key) != after.get(key))
        values = {key: after.get(key, "undefined") for key in changed if key.lower() not in _LEFT_AS_THEY_ARE}
    try:
        adopt(batch.description)
        values |= cargo.for_kept_job(
            batch, {key: text for key in _OF_CARGO if (text := ads.text(found[0], key))}
        )
    except InputError as error:
        return Rejected(str(error), "submitter")
    if "Requirements" in values:
        values["Requirements"] = f"({values['Requirements']}) && MY.{HOST_ALLOWED}"
    if batch.event_log:
        values["DAGManNodesLog"] = quote(batch.event_log)
    if batch.spool:
        values |= {AWAITS_FETCH: "true", "StageOutFinish": "undefined"}
    if (ads.text(found[0], "SUBMIT_UserLog") or "").startswith(f"{folder}/"):
        # The log so far has been fetched already. A new one goes where the new attempt's is looked for.
        log = transfers.log_of(folder, job.token)
        values |= {"UserLog": quote(log.name), "SUBMIT_UserLog": quote(str(log))}
    # One edit, that of the token, then both frees the job and makes it the new attempt's.
    reason = quote(ads.text(found[0], KEPT) or "")
    values[KEPT] = f"MY.{TOKEN} =?= {quote(job.token)} ? undefined : {reason}"
    for attribute, value in values.items():
        try:
            schedd.edit(constraint, attribute, value)
        except htcondor2.HTCondorException:
            if not schedd.query(constraint, ["ProcId"]):
                return None
            reason = f"The schedd does not let {attribute} of the kept job {kept.job_id} be changed."
            return Rejected(f"{reason} `condor_rm {kept.job_id}` lets the item start afresh.", "submitter")
    schedd.act(htcondor2.JobAction.Release, constraint, ("htco: retry", 1))
    schedd.edit(constraint, TOKEN, quote(job.token))
    return Accepted(kept.job_id.cluster)


def _attributes(schedd: str, recipe: Recipe, index: int, row: Row, seconds: float) -> dict[str, str]:
    """condor_submit says what the commands come to."""
    adopt(recipe.description)
    submission = Submission(recipe.description, [(index, row)], recipe.first_cluster)
    for command, text in recipe.changes.items():
        submission.set(command, text)
    policy = site.submit_policy(schedd, seconds)
    verdict = dry_run.of_first_job(submission, recipe.description.folder, policy, seconds)
    if verdict.refusal:
        raise UnavailableError(verdict.refusal)
    return dict(line.split("=", 1) for line in verdict.job_ad.splitlines())
