"""What htco adds to the user's description when it submits a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import htcondor2

from orchestrator.condor import expressions
from orchestrator.condor.eventlog import TOKEN_NOTE
from orchestrator.condor.expressions import HOST_ALLOWED, SERVICE, TOKEN, quote
from orchestrator.condor.language import macros
from orchestrator.condor.language.vocabulary import is_command, main_spelling
from orchestrator.condor.submit import cargo, containers
from orchestrator.condor.submit.bundle import bundle
from orchestrator.condor.submit.environment import adopt
from orchestrator.condor.submit.submission import Submission
from orchestrator.condor.submit.wrap import wrap
from orchestrator.core.polling.causes import HELD_FOR_RETRY
from orchestrator.core.recovery.fallbacks import Launch, Omission
from orchestrator.core.submitting import claims
from orchestrator.core.submitting.batches import Batch
from orchestrator.core.sweeps.description import Description, Row, checkpoints
from orchestrator.errors import InputError
from orchestrator.options import size_in

_NOTES = "submit_event_user_notes"
_OWN_EXIT_POLICY = ("max_retries", "retry_until", "success_exit_code", "on_exit_remove", "on_exit_hold")


@dataclass(frozen=True)
class Probe:
    folder: Path
    sample_seconds: float
    period_seconds: float


def prepare(batch: Batch, schedd: str, service: str, probe: Probe) -> tuple[Submission, Launch]:
    """Changes this process's folder, environment and HTCondor configuration: call it in a child."""
    adopt(batch.description)
    submission = _submission_of(batch, schedd, [(job.index, job.row) for job in batch.jobs])
    _stamp(submission, batch, service)
    _steer(submission, batch)
    for resource, least in batch.needs.items():
        _request_at_least(submission, resource, least)
    if batch.priority is not None:
        submission.set("priority", str(batch.priority))
    if batch.keeps_claims and not claims.has_own_setting(batch.description, batch.changes):
        submission.set("keep_claim_idle", str(claims.KEEP_SECONDS))
    _hold_on_failure(submission, batch)
    _spare_unnamed_outputs(submission, batch)
    if not batch.bundle_folder:
        cargo.for_items(submission, batch, [job.index for job in batch.jobs])
    mode = "yes" if batch.spool else containers.transfer_mode(partial(submission.expand, 0))
    launch = _launch(submission, batch, schedd, probe)
    cargo.for_jobs(submission, batch, schedd, mode)
    return submission, launch


def _hold_on_failure(submission: Submission, batch: Batch) -> None:
    """A job that leaves the queue takes its checkpoint with it. A held one can be retried in place."""
    may_transfer = (submission.get("should_transfer_files") or "").lower() not in ("no", "false")
    has_policy = any(map(submission.get, _OWN_EXIT_POLICY))
    if checkpoints(batch.description, batch.changes) and may_transfer and not has_policy:
        may_have_one = "CheckpointNumber isnt undefined || NumJobStarts > 1"
        submission.set("on_exit_hold", f"(ExitBySignal || ExitCode != 0) && ({may_have_one})")
        submission.set("on_exit_hold_subcode", str(HELD_FOR_RETRY))


def _spare_unnamed_outputs(submission: Submission, batch: Batch) -> None:
    """Such files cannot be set aside. With this attribute, a job that fails sends back only its streams."""
    own = ("transfer_output_files", "MY.JobSuccessExitCode", *_OWN_EXIT_POLICY)
    is_plain = not (
        batch.bundle_folder or checkpoints(batch.description, batch.changes) or any(map(submission.get, own))
    )
    if is_plain and not batch.description.function and any(job.reruns for job in batch.jobs):
        submission.set_each(
            "MY.JobSuccessExitCode", ["0" if job.reruns else "undefined" for job in batch.jobs]
        )


def _launch(submission: Submission, batch: Batch, schedd: str, probe: Probe) -> Launch:
    if batch.bundle_folder:
        items = _submission_of(batch, schedd, [item for job in batch.jobs for item in job.items])
        cargo.for_items(items, batch, [index for job in batch.jobs for index, _ in job.items])
        return bundle(submission, items, batch, **vars(probe))
    if not batch.probe:
        return Launch.OFF
    if Omission.LAUNCHER in batch.omitted:
        return Launch.OMITTED
    if batch.is_trial:
        return Launch.TRIAL
    if batch.launcher_folder:
        probe = replace(probe, folder=Path(batch.launcher_folder))
    return wrap(submission, batch, **vars(probe))


def _submission_of(batch: Batch, schedd: str, items: Sequence[tuple[int, Row]]) -> Submission:
    """Whatever alters an item's own arguments or files belongs here, so that bundled items get it too."""
    submission = Submission(batch.description, items, batch.first_cluster)
    for command, text in batch.changes.items():
        submission.set(command, text)
    submission.leave_executable_in_image(schedd)
    return submission


def check_changes(description: Description, row: Row, changes: Mapping[str, str]) -> None:
    """Raise InputError for what `prepare` could not apply, or would apply to no effect."""
    submission = Submission(description, [(0, row)], None)
    texts = [text for block in description.blocks for text in block.commands.values()]
    used = {name for text in (*texts, *changes.values()) for name in macros.references(text)}
    for command, text in changes.items():
        submission.set(command, text)
        if not (is_command(main_spelling(macros.attribute_form(command))) or command.lower() in used):
            raise InputError(
                f"{command} is neither a submit command nor a macro that the sweep uses. Check its spelling."
            )


def _stamp(submission: Submission, batch: Batch, service: str) -> None:
    submission.set(f"MY.{SERVICE}", quote(service))
    submission.set(f"MY.{expressions.SWEEP}", quote(batch.sweep))
    submission.set_each(f"MY.{TOKEN}", [quote(job.token) for job in batch.jobs])
    submission.set_each("MY.HtcoItem", [str(job.index) for job in batch.jobs])
    # Attributes do not reach the event log, but these notes do. From 25.11, submit_event_notes do not.
    notes = (submission.expand(position, _NOTES) or "" for position in range(len(submission)))
    stamped = [f"{TOKEN_NOTE}{job.token} {note}".strip() for job, note in zip(batch.jobs, notes, strict=True)]
    submission.set_each(_NOTES, stamped)
    if batch.event_log:
        submission.set_each("dagman_log", [batch.event_log] * len(submission))
    if not (submission.get("batch_name") or submission.get("MY.JobBatchName")):
        # One line in condor_q, not hundreds.
        submission.set_each("batch_name", [batch.sweep] * len(submission))


def _steer(submission: Submission, batch: Batch) -> None:
    submission.set_each(f"MY.{HOST_ALLOWED}", [expressions.host_allowed(job.avoid) for job in batch.jobs])
    # As a site appends its own requirements, which leaves the user's text as it is.
    general = htcondor2.param.get("APPEND_REQUIREMENTS")
    vanilla = htcondor2.param.get("APPEND_REQ_VANILLA") or general
    for knob, site in (("APPEND_REQUIREMENTS", general), ("APPEND_REQ_VANILLA", vanilla)):
        htcondor2.param[knob] = f"({site}) && MY.{HOST_ALLOWED}" if site else f"MY.{HOST_ALLOWED}"


def _request_at_least(submission: Submission, resource: str, least: int) -> None:
    command = f"request_{resource}"
    unit = "m" if resource == "memory" else "k"

    def raised(position: int) -> str:
        own = (
            submission.expand(position, f"MY.Request{resource}")
            or submission.expand(position, command)
            or "0"
        )
        size = size_in(unit, own)
        return f"max({{{own}, {least}}})" if size is None else f"{max(size, least)}{unit.upper()}"

    submission.set_each(command, list(map(raised, range(len(submission)))))
