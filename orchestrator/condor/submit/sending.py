"""Send one batch, and tell from the bindings' error whether the schedd is full or objects to the jobs."""

import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

import htcondor2

from orchestrator.condor import spool
from orchestrator.condor.connection import explain
from orchestrator.condor.interface import Accepted, Refused, Rejected
from orchestrator.condor.submit import spooled
from orchestrator.condor.submit.additions import Probe, prepare
from orchestrator.condor.submit.credentials import CredentialError
from orchestrator.condor.submit.dry_run import messages
from orchestrator.condor.submit.environment import adopt
from orchestrator.condor.submit.submission import Submission
from orchestrator.condor.transfers import Transfers
from orchestrator.core.submitting.batches import Batch
from orchestrator.core.sweeps.description import Description, Row
from orchestrator.errors import InputError

# The schedd's codes for MAX_JOBS_SUBMITTED, MAX_JOBS_PER_OWNER and MAX_JOBS_PER_SUBMISSION.
_FULL = re.compile(r"expected next ProcId to be (\d+), but Schedd says -[234]\b")
_NOT_BEGUN = re.compile(r"Failed to connect to schedd|Failed to create new cluster")
# The first two come before the commit. A commit that the schedd answered with a reason was not made.
_REJECTED = re.compile(
    r"Failed to create (job|a cluster) ad|Unable to commit transaction, .*SCHEDD:\d+:", re.S
)
_ORIGIN = re.compile(r"\|?\b(?:Submit|SCHEDD|QMGMT):-?\d+:")
_NO_REASON = "HTCondor refused the job, and gave no reason. `htco check` may find it."


def send(
    schedd: Any, name: str, batch: Batch, service: str, probe: Probe, transfers: Transfers
) -> Accepted | Refused | Rejected:
    """Call it in a child. An error that leaves the outcome unknown passes through."""

    def upload(result: Any) -> None:
        transfers.start(batch.jobs[0].token.partition(".")[0], lambda: spool.upload(schedd, result))

    def submit() -> Accepted:
        submission, launch = prepare(batch, name, service, probe)
        if batch.spool:
            spooled.check_inputs(submission)
            spooled.keep_until_fetched(submission, batch, transfers.folder)
        return Accepted(submission.send(schedd, name, upload=upload if batch.spool else None), launch=launch)

    return answer(name, submit)


def store_credentials(
    name: str, description: Description, row: Row, changes: Mapping[str, str]
) -> str | None:
    """Call it in a child. Returns why the credentials could not be stored, or None."""
    adopt(description)
    submission = Submission(description, [(0, row)], None)
    for command, text in changes.items():
        submission.set(command, text)
    try:
        submission.with_credentials(name)
    except CredentialError as error:
        return str(error)
    return None


def answer(name: str, submit: Callable[[], Accepted]) -> Accepted | Refused | Rejected:
    with _stderr_to_file() as printed, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            accepted = submit()
        except InputError as error:
            return Rejected(str(error), "credd" if isinstance(error, CredentialError) else "submitter")
        except htcondor2.HTCondorException as error:
            if full := _FULL.search(str(error)):
                return Refused(int(full[1]))
            if _NOT_BEGUN.search(str(error)):
                return Refused(0, explain(name, error))
            if _REJECTED.search(str(error)):
                # Some reasons, such as those about file transfer, are only printed.
                printed.seek(0)
                reason = " ".join(_stack_entries(error) or messages(printed.read())[0]) or _NO_REASON
                return Rejected(reason, "schedd" if "Unable to commit" in str(error) else "submitter")
            raise
    said = dict.fromkeys(line for each in caught for line in _stack_entries(each.message))
    return replace(accepted, warnings=tuple(said))


def _stack_entries(problem: Exception | str) -> list[str]:
    """The entries of the error stack that the bindings quote, without their codes."""
    entries = _ORIGIN.split(str(problem))[1:]
    return [" ".join(entry.split()) for entry in entries if entry.strip()]


@contextmanager
def _stderr_to_file() -> Iterator[IO[str]]:
    with tempfile.TemporaryFile("w+", errors="replace") as file, open(os.dup(2), "wb") as original:
        os.dup2(file.fileno(), 2)
        try:
            yield file
        finally:
            os.dup2(original.fileno(), 2)
