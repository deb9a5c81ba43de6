"""Fill the room under the cap: commit attempts, submit them, confirm them."""

import logging
from dataclasses import replace

from sqlmodel import Session, col

from orchestrator import outputs
from orchestrator.condor.interface import Accepted, Refused, Rejected
from orchestrator.core import sharing
from orchestrator.core.orders import Guard, Order
from orchestrator.core.recovery import Action
from orchestrator.core.sharing import Claim
from orchestrator.core.states import LIVE_JOB_STATES, Cause, ItemState, JobState, SweepState
from orchestrator.errors import UnavailableError
from orchestrator.store import items, jobs, sweeps
from orchestrator.store.tables import Item, Job, Schedd, Sweep
from workers import batches, bundling, dispatch, receipt, sweep_health
from workers.context import Context

log = logging.getLogger(__name__)

BATCH_JOBS = 100  # the schedd serves nobody else during a submit
FRESH_SECONDS = 10  # older counts may miss jobs that were submitted by hand
_REJECTIONS_TO_HALT = 3


def top_up(context: Context) -> None:
    with context.lock():
        with context.store.write() as session:
            schedd = context.row(session)
            if not _is_fresh(context, schedd):
                return
            plan = _plan(context, session, schedd)
        if plan.withdraw:
            dispatch.send_orders(context)
        for sweep_id, count in plan.submit.items():
            if not _submit(context, sweep_id, count):
                break


def _is_fresh(context: Context, schedd: Schedd) -> bool:
    if schedd.error or schedd.stray or schedd.polled_at is None:
        return False
    if context.clock() - schedd.polled_at > FRESH_SECONDS:
        context.wake()
        return False
    return True


def _plan(context: Context, session: Session, schedd: Schedd) -> sharing.Plan:
    assert schedd.cap is not None
    assert schedd.used is not None
    now, cap = context.clock(), schedd.cap
    queued = jobs.tally(session, schedd.name)
    claims = [
        _claim(context, session, sweep, queued[sweep.id], cap)
        for sweep in sweeps.unfinished(session, schedd.name)
    ]
    # A poll leaves jobs unconfirmed only after it has found that they are not in the queue.
    plan = sharing.plan(cap - schedd.reserve - schedd.used, claims)
    for sweep_id, count in plan.withdraw.items():
        order = Order(
            action=Action.RESUBMIT,
            cause=Cause.WITHDRAWN,
            reason="Making room for another sweep.",
            guard=Guard.NEVER_STARTED,
        )
        never_started = (col(Job.state) == JobState.IDLE, col(Job.starts) == 0, col(Job.order).is_(None))
        for job in jobs.open_jobs(session, schedd.name, col(Job.sweep_id) == sweep_id, *never_started)[
            -count:
        ]:
            jobs.give_order(session, job, order, now)
    return plan


def _claim(context: Context, session: Session, sweep: Sweep, queued: list[jobs.Tally], cap: int) -> Claim:
    options, description = sweeps.options_of(sweep), sweeps.description_of(sweep)
    ready = 0
    # $(Cluster) is the id of the first cluster, so nothing may follow a submit whose id is not known.
    if sweep.state is SweepState.ACTIVE and all(group.state is not JobState.SUBMITTING for group in queued):
        ready = bundling.jobs_ready(context, session, sweep, cap)
    live = [group for group in queued if group.state in LIVE_JOB_STATES]
    idle = [group for group in live if group.state is JobState.IDLE]
    return Claim(
        sweep=sweep.id,
        queued=sum(group.jobs for group in live),
        ready=ready,
        idle=sum(group.jobs for group in idle),
        withdrawable=sum(group.jobs for group in idle if not group.started and not group.ordered),
        leaving=sum(group.jobs for group in idle if group.ordered),
        weight=options.weight,
        priority=options.priority or 0,
        max_queued=min(filter(None, (options.most_queued, description.max_queued)), default=None),
        max_idle=description.max_idle,
    )


def _submit(context: Context, sweep_id: int, count: int) -> bool:
    """Returns whether the schedd would take more."""
    size, rejections, refused = BATCH_JOBS, 0, False
    while count > 0:
        with context.store.write() as session:
            schedd = context.row(session)
            if not _is_fresh(context, schedd) or (not refused and _is_pausing(context, schedd)):
                return False
            begun = batches.begin(context, session, session.get_one(Sweep, sweep_id), min(size, count))
        if begun is None:
            return True
        outputs.keep_stderr(begun.retried)
        receipt.make_room(context.folder)
        try:
            answer = _send(context, begun)
        except UnavailableError as error:
            log.warning(
                "sweep=%s A submit has an unknown outcome, which a poll will settle. %s",
                begun.batch.sweep,
                error,
            )
            with context.store.write() as session:
                _pause(context, context.row(session), str(error))
            context.wake()
            return False
        if isinstance(answer, Accepted):
            receipt.write(context.folder, {jobs.batch_of(begun.batch.jobs[0].token): answer.cluster})
        elif isinstance(answer, Rejected) and _pause_if_expired(context, sweep_id, begun, answer):
            return True

        with context.store.write() as session:
            batches.finish(context, session, begun, answer)
            schedd, sweep = context.row(session), session.get_one(Sweep, sweep_id)
            match answer:
                case Accepted():
                    count, size, rejections = count - len(begun.jobs), min(2 * size, BATCH_JOBS), 0
                    schedd.refusal, schedd.refusals_in_a_row = None, 0
                case Refused():
                    _pause(context, schedd, answer.reason)
                case Rejected() if len(begun.jobs) == 1 and begun.batch.bundle_folder:
                    _unbundle(session, sweep, begun, answer.reason)
                case Rejected() if len(begun.jobs) > 1:
                    size = len(begun.jobs) // 2  # close in on the item that it objects to
                case Rejected():
                    size, rejections = 1, rejections + 1
                    _reject(session, sweep, begun, answer.reason, halt=rejections >= _REJECTIONS_TO_HALT)
                    sweeps.conclude(session, sweep, context.clock())
        if isinstance(answer, Refused):
            if refused or answer.reason:
                return False
            # The schedd checks its last recount plus all jobs added since, so the queue overstates its room.
            context.schedd.recount()
            count, refused = min(count, answer.room), True
    if refused:
        context.wake()
    return not refused


def _send(context: Context, begun: batches.Begun) -> Accepted | Refused | Rejected:
    answer = context.schedd.submit(begun.batch)
    if isinstance(answer, Rejected) and len(begun.jobs) == 1 and begun.batch.event_log:
        # Some sites allow event logs only in certain folders. The queue and history are enough.
        with context.store.write() as session:
            session.get_one(Job, begun.jobs[0]).event_log_id = None
        answer = context.schedd.submit(replace(begun.batch, event_log=None))
        if isinstance(answer, Accepted):
            log.warning(
                "The schedd %s rejects jobs that name our event log. Going on without it.", context.name
            )
            with context.store.write() as session:
                context.row(session).forbids_event_log = True
    return answer


def _pause_if_expired(context: Context, sweep_id: int, begun: batches.Begun, answer: Rejected) -> bool:
    """No item is to blame for a credential that has run out since `recover` last looked."""
    with context.store.read() as session:
        sweep = session.get_one(Sweep, sweep_id)
    expires_at, now = sweep_health.credential_expiry(sweep), context.clock()
    if expires_at is None or expires_at > now:
        return False
    with context.store.write() as session:
        batches.finish(context, session, begun, answer)
        sweep_health.follow_credential(session, session.get_one(Sweep, sweep_id), expires_at, now)
    return True


def _pause(context: Context, schedd: Schedd, reason: str | None) -> None:
    schedd.refusal, schedd.refusals_in_a_row = reason, schedd.refusals_in_a_row + 1
    schedd.refused_until = context.clock() + sharing.pause_after_refusal(schedd.refusals_in_a_row)
    if schedd.refusals_in_a_row == 4:
        schedd.limit_read_at = None  # more than a lagging count: the limit may have been lowered


def _is_pausing(context: Context, schedd: Schedd) -> bool:
    left = schedd.refused_until - context.clock()
    if 0 < left <= sharing.REFUSAL_PAUSE_SECONDS:
        context.wake()  # with an empty queue, no event would
    return left > 0


def _unbundle(session: Session, sweep: Sweep, begun: batches.Begun, reason: str) -> None:
    """In jobs of their own, only the items that HTCondor objects to are lost."""
    log.warning("sweep=%s A bundle was rejected, so its items run singly. %s", sweep.name, reason)
    for index, _ in begun.batch.jobs[0].items:
        session.get_one(Item, (sweep.id, index)).alone = True


def _reject(session: Session, sweep: Sweep, begun: batches.Begun, reason: str, *, halt: bool) -> None:
    reason = f"HTCondor would not take the job: {reason}"
    for job in begun.batch.jobs:
        log.warning("sweep=%s item=%d %s", sweep.name, job.index, reason)
        items.move(
            session, session.get_one(Item, (sweep.id, job.index)), ItemState.FAILED, Cause.REJECTED, reason
        )
    if halt and sweep.state is SweepState.ACTIVE:
        sweeps.halt(sweep, f"{_REJECTIONS_TO_HALT} items in a row were rejected. {reason}")
