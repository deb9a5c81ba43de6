"""Submit one sweep's share, batch by batch: commit attempts, send them, confirm them."""

import logging
from dataclasses import replace

from orchestrator.condor.interface import Accepted, Refused, Rejected
from orchestrator.core.lifecycle import sweep_state
from orchestrator.core.lifecycle.item_state import Fate
from orchestrator.core.lifecycle.states import Cause, ItemState, SweepState
from orchestrator.core.lifecycle.sweep_state import Fault
from orchestrator.core.submitting import spooling, strides
from orchestrator.core.submitting.strides import Remedy, Stride
from orchestrator.core.text import one_line
from orchestrator.errors import UnavailableError
from orchestrator.files import streams
from orchestrator.files.records import sending
from orchestrator.store import moves
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.submitting import room
from orchestrator.store.sweeps import conditions, items, sweeps
from orchestrator.store.tables import Sweep
from workers.runtime import isolation, receipt
from workers.runtime import recounts as recounting
from workers.runtime.context import Context
from workers.tasks.recover import sweep_health
from workers.tasks.top_up import batches, rejections, snapshots
from workers.tasks.top_up.batches import Begun

log = logging.getLogger(__name__)


def submit(
    context: Context, sweep: Sweep, count: int, deadline: float, *, runs_dry: bool, keeps_claims: bool
) -> bool:
    """Return whether the schedd would take more. However slow it is, one batch gets through."""
    stride = Stride(count)
    while stride.left > 0:
        if stride.has_advanced and context.clock() > deadline:
            context.wake()
            return False
        if sweep.options.spool and not spooling.may_upload(context.schedd.transfers()):
            return True  # the next upload that ends asks for a poll
        with context.store.write() as session:
            # The placeholder may have taken a place since the plan was made.
            size = min(stride.size, stride.left, room.free(context.row(session)))
            if size <= 0:
                return False
            current = sweeps.if_unfinished(session, sweep.id)
            begun = (
                batches.begin(context, session, current, size, keeps_claims=keeps_claims) if current else None
            )
        if current is None or begun is None or not (begun := prepare(context, current, begun)):
            return True
        answer = _send(context, begun)
        if isinstance(answer, Refused | Rejected):
            snapshots.put_back(begun.recipe, begun.rows, begun.reruns)
        match answer:
            case None:
                return False
            case Accepted():
                _note_acceptance(context, begun, answer, stride)
                stride = strides.after_acceptance(stride, len(begun.jobs))
            case Rejected() if _is_blameless(context, sweep, begun, answer):
                return True
            case Rejected():
                stride, remedy = strides.after_rejection(
                    stride, len(begun.jobs), is_bundle=begun.batch.bundle_folder is not None
                )
                _note_rejection(context, sweep, begun, answer, remedy)
            case Refused():
                _note_refusal(context, begun, answer, runs_dry=runs_dry)
                if stride.was_refused or answer.reason:
                    return False
                # The schedd goes by its last recount plus all jobs added since, not by its queue.
                took_a_place = answer.room > 0 and isinstance(
                    recounting.ensure_placeholder(context), Accepted
                )
                if runs_dry:
                    recounting.ask(context)
                stride = strides.after_refusal(stride, answer.room - took_a_place)
    if stride.was_refused:
        context.wake()
    return not stride.was_refused


def prepare(context: Context, known: Sweep, begun: Begun) -> Begun | None:
    """Returns None if the batch has had to be taken back."""
    try:
        look = snapshots.take(context, known, begun.recipe, begun.revision, begun.rows, begun.reruns)
    except OSError as error:
        snapshots.put_back(begun.recipe, begun.rows, begun.reruns)
        reason = (
            f"A result cannot be kept while its item runs again: {error}. Check its folder's permissions."
        )
        with context.store.write() as session:
            batches.finish(context, session, begun, Rejected(reason))
            if (sweep := sweeps.by_id(session, known.id)).state is SweepState.ACTIVE:
                moves.sweep(
                    session,
                    sweep,
                    sweep_state.halted(sweep.explained_state, one_line(reason)),
                    context.clock(),
                )
        return None
    if not begun.recipe.description.cargo.has_dependencies:
        return begun
    return replace(begun, batch=replace(begun.batch, sent=sending.of_batch(begun.recipe, begun.rows, look)))


def _send(context: Context, begun: Begun) -> Accepted | Refused | Rejected | None:
    """Return None if the submit's outcome is not known."""
    streams.keep_stderr(begun.retried)
    receipt.make_room(context.folder)
    try:
        answer = first_answer = context.schedd.submit(begun.batch)
        if isinstance(answer, Rejected) and answer.by == "schedd" and len(begun.jobs) == 1:
            answer = rejections.after_rejection(context, begun, answer)
    except UnavailableError as error:
        name = begun.batch.sweep
        log.warning("sweep=%s A submit has an unknown outcome, which a poll will settle. %s", name, error)
        with context.store.write() as session:
            room.note_refusal(context.row(session), str(error), context.clock())
        context.wake()
        return None
    if isinstance(answer, Accepted):
        receipt.write(context.folder, {jobs.batch_of(begun.batch.jobs[0].token): answer.cluster})
    if isinstance(first_answer, Accepted):
        rejections.note_plain_acceptance(context)
    return answer


def _note_acceptance(context: Context, begun: Begun, answer: Accepted, stride: Stride) -> None:
    with context.store.write() as session:
        batches.finish(context, session, begun, answer)
        room.note_acceptance(context.row(session), was_cut_to_fit=stride.was_refused)


def _note_refusal(context: Context, begun: Begun, answer: Refused, *, runs_dry: bool) -> None:
    with context.store.write() as session:
        batches.finish(context, session, begun, answer)
        is_expected = not runs_dry and not answer.reason
        room.note_refusal(context.row(session), answer.reason, context.clock(), is_expected=is_expected)


def _is_blameless(context: Context, sweep: Sweep, begun: Begun, answer: Rejected) -> bool:
    """No item is to blame for a folder or a credential that has gone, or for a credd that fails."""
    is_reachable = isolation.can_reach_folder(context, sweep)
    with context.store.read() as session:
        first = items.at(session, sweep.id, begun.batch.jobs[0].index)
    expires_at = sweep_health.credential_expiry(context, sweep, first) if is_reachable else None
    has_expired = expires_at is not None and expires_at <= context.clock()
    if is_reachable and not has_expired and answer.by != "credd":
        return False
    with context.store.write() as session:
        batches.finish(context, session, begun, answer)
        if is_reachable:
            current = sweeps.by_id(session, sweep.id)
            if answer.by == "credd":
                conditions.note_credential_fault(current, Fault.after(None, answer.reason, context.clock()))
            sweep_health.follow_credential(session, current, expires_at, context.clock())
    return True


def _note_rejection(context: Context, known: Sweep, begun: Begun, answer: Rejected, remedy: Remedy) -> None:
    with context.store.write() as session:
        batches.finish(context, session, begun, answer)
        sweep = sweeps.by_id(session, known.id)
        if remedy is Remedy.UNBUNDLE:
            log.warning(
                "sweep=%s A bundle was rejected, so its items run singly. %s", sweep.name, answer.reason
            )
            items.keep_out_of_bundles(session, sweep.id, [index for index, _ in begun.batch.jobs[0].items])
        elif remedy is not Remedy.NARROW:
            fail(session, sweep, begun.batch.jobs[0].index, answer.reason, remedy, context.clock())


def fail(session: Session, sweep: Sweep, index: int, said: str, remedy: Remedy, now: float) -> None:
    reason = f"HTCondor would not take the job: {said}"
    log.warning("sweep=%s item=%d %s", sweep.name, index, reason)
    if (item := items.at(session, sweep.id, index)).state is ItemState.PENDING:  # it may be cancelled by now
        moves.item(session, item, Fate(ItemState.FAILED, Cause.REJECTED, reason))
    if remedy is Remedy.HALT and sweep.state is SweepState.ACTIVE:
        lead = f"{strides.REJECTIONS_TO_HALT} items in a row were rejected."
        moves.sweep(session, sweep, sweep_state.halted(sweep.explained_state, f"{lead} {reason}"), now)
    sweeps.conclude(session, sweep, now)
