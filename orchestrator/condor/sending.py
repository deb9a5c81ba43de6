"""Send one batch, and tell from the bindings' error whether the schedd is full or objects to the jobs."""

import re
from collections.abc import Callable
from typing import Any

import htcondor2

from orchestrator.condor.amend import Probe, prepare
from orchestrator.condor.connection import explain
from orchestrator.condor.interface import Accepted, Refused, Rejected
from orchestrator.core.orders import Batch
from orchestrator.errors import InputError

# The schedd's codes for MAX_JOBS_SUBMITTED, MAX_JOBS_PER_OWNER and MAX_JOBS_PER_SUBMISSION.
_FULL = re.compile(r"expected next ProcId to be (\d+), but Schedd says -[234]\b")
_NOT_BEGUN = re.compile(r"Failed to connect to schedd|Failed to create new cluster")
# The first two come before the commit. A commit that the schedd answered with a reason was not made.
_REJECTED = re.compile(
    r"Failed to create (job|a cluster) ad|Unable to commit transaction, .*SCHEDD:\d+:", re.S
)


def send(schedd: Any, name: str, batch: Batch, service: str, probe: Probe) -> Accepted | Refused | Rejected:
    """Call it in a child. An error that leaves the outcome unknown passes through."""
    return answer(name, lambda: prepare(batch, service, probe).send(schedd))


def answer(name: str, submit: Callable[[], int]) -> Accepted | Refused | Rejected:
    try:
        return Accepted(submit())
    except InputError as error:
        return Rejected(str(error))
    except htcondor2.HTCondorException as error:
        if full := _FULL.search(str(error)):
            return Refused(int(full[1]))
        if _NOT_BEGUN.search(str(error)):
            return Refused(0, explain(name, error))
        if _REJECTED.search(str(error)):
            said = re.split(r"Submit:-1:|SCHEDD:\d+:", str(error), maxsplit=1)[-1]
            return Rejected(" ".join(said.split()))
        raise
