"""What a batch needs in order to go through the schedd's spool."""

import os
from pathlib import Path

from orchestrator.condor import transfers
from orchestrator.condor.expressions import AWAITS_FETCH
from orchestrator.condor.language import paths
from orchestrator.condor.submit.submission import Submission
from orchestrator.core.submitting.batches import Batch
from orchestrator.errors import InputError

# HTCondor's own expression lets a job go with the first fetch, even if we are killed before we can note
# that, and lets a removed job go at once with its stderr and its log. Ours keeps an unfetched job for ten
# days, and a removed or fetched one for an hour, so that it soon frees the cap even while we are away.
_STAYS = (
    f"{AWAITS_FETCH} && member(JobStatus, {{3, 4}}) && time() - (StageOutFinish ?: EnteredCurrentStatus)"
    " < (JobStatus == 4 && StageOutFinish is undefined ? 864000 : 3600)"
)
_INPUTS = (
    "executable",
    "transfer_executable",
    "initialdir",
    "input",
    "transfer_input",
    "transfer_input_files",
)


def keep_until_fetched(submission: Submission, batch: Batch, folder: Path) -> None:
    """Call last. `folder` is where the jobs' event logs are to arrive."""
    jobs = list(submission.expand_all(("MY.LeaveJobInQueue", "leave_in_queue", "log")))
    wishes = (job.get("MY.LeaveJobInQueue") or job.get("leave_in_queue") for job in jobs)
    submission.set(f"MY.{AWAITS_FETCH}", "true")
    submission.set_each("MY.LeaveJobInQueue", [f"({_STAYS}) || ({own})" if own else _STAYS for own in wishes])
    if all(job.get("log") and paths.is_local(job["log"]) for job in jobs):
        submission.create_folders()
        submission.set_each("log", [str(transfers.log_of(folder, job.token)) for job in batch.jobs])


def check_inputs(submission: Submission) -> None:
    """One file that cannot be sent would take the whole batch down with it."""
    needed: dict[str, None] = {}
    for job in submission.expand_all(_INPUTS):
        for name in job.get("transfer_input_files", "").split(","):
            if len(name.split()) > 1:  # the upload would take it for two files
                raise InputError(f"HTCondor cannot spool {name.strip()!r}, since it has a blank. Rename it.")
        needed |= dict.fromkeys(paths.input_files(job, os.getcwd()))
        if job.get("executable") and paths.sends_executable(job.get("transfer_executable")):
            needed[os.path.abspath(job["executable"])] = None
    for path in filter(paths.is_local, needed):
        if not os.access(path, os.R_OK):
            why = "may not be read" if os.path.exists(path) else "is missing"
            raise InputError(f"The input file {path} {why}, so it cannot be spooled.")
