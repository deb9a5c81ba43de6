"""A held job that never runs. Releasing it makes a schedd recount, which from 25.14 no command does.

JobStatusOnRelease keeps it held through a release, so it is never idle and its NumHolds never grows.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import htcondor2

from orchestrator.condor.expressions import PLACEHOLDER, quote
from orchestrator.condor.language import macros
from orchestrator.condor.language.expansion import expand_item
from orchestrator.condor.language.vocabulary import is_command, main_spelling
from orchestrator.condor.submit.environment import adopt
from orchestrator.condor.submit.submission import Submission
from orchestrator.core.sweeps.description import Block, Description, Row

NEEDED_FROM = (25, 14)

_HOLD_REASON = "htco releases this job to make the schedd recount. It leaves with the last sweep."
_OWN_COMMANDS = {
    "transfer_executable": "false",
    "hold": "true",
    "requirements": "false",
    "notification": "never",
    "batch_name": "htco-placeholder",
    "periodic_remove": "time() - EnteredCurrentStatus > 86400",  # in case the service never comes back
    "MY.JobStatusOnRelease": "5",
}
# A site may demand these commands and attributes of every job, and also commands of its own.
_DEMANDED = re.compile(r"accounting_group|request_|(use_)?x509userproxy|initialdir|my\.")
_NOT_TAKEN_OVER = re.compile(r"my\.(.*log|periodic|onexit|leavejob|requirements|cmd|job(status|batch|notif))")


def modelled_on(
    description: Description, row: Row, changes: Mapping[str, str], service: str, *, spool: bool
) -> Submission:
    """Model the placeholder on a sweep's job, so that the site's rules accept it. Call it in a child."""
    adopt(description)
    written = map(macros.attribute_form, (*description.blocks[row.block].commands, *changes))
    job = expand_item(
        description, 0, row, filter(_may_be_demanded, written), first_cluster=0, changes=changes
    )
    commands = {name: macros.escape(text) for name, text in job.items()}
    commands |= _OWN_COMMANDS | {f"MY.{PLACEHOLDER}": quote(service)}
    # The executable need not exist, but a site may insist that it lies among the user's files.
    commands["executable"] = macros.escape(f"{description.folder}/htco-placeholder")
    if spool:  # a spooled job is held for its inputs instead, and stays held when they have come
        del commands["hold"]
        commands["leave_in_queue"] = "false"
    return Submission(replace(description, blocks=(Block(commands=commands),)), [(0, Row())], 0)


def _may_be_demanded(name: str) -> bool:
    name = main_spelling(name)
    return not is_command(name) or bool(_DEMANDED.match(name) and not _NOT_TAKEN_OVER.match(name))


def release(schedd: Any, service: str) -> None:
    ours = _constraint(service)
    # A release clears both attributes. Editing raises if the placeholder has left.
    with suppress(htcondor2.HTCondorException):
        schedd.edit(ours, "JobStatusOnRelease", "5")
    if not schedd.act(htcondor2.JobAction.Release, ours).get("TotalSuccess"):
        schedd.act(htcondor2.JobAction.Hold, ours)  # a `condor_release -all` has left it idle
        schedd.act(htcondor2.JobAction.Release, ours)
    with suppress(htcondor2.HTCondorException):
        schedd.edit(ours, "HoldReason", quote(_HOLD_REASON))


def remove(schedd: Any, service: str) -> None:
    """Recount once more first, or the next sweep would find a stale count and no room for a placeholder."""
    schedd.act(htcondor2.JobAction.Release, _constraint(service))
    schedd.act(htcondor2.JobAction.Remove, _constraint(service), ("htco: no sweep needs it", 1))


def _constraint(service: str) -> str:
    return f"{PLACEHOLDER} =?= {quote(service)}"
