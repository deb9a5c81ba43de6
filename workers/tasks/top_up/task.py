"""Fill the room under the cap: commit attempts, submit them, confirm them."""

import logging
from dataclasses import replace

from sqlmodel import Session, col

from orchestrator.condor.interface import Accepted, Refused, Rejected
from orchestrator.control import outputs
from orchestrator.core import recounts, sharing
from orchestrator.core.orders import Guard, Order
from orchestrator.core.recovery import Action
from orchestrator.core.sharing import Claim
from orchestrator.core.states import LIVE_JOB_STATES, Cause, ItemState, JobState, SweepState
from orchestrator.errors import UnavailableError
from orchestrator.store import items, jobs, pace, sweeps
from orchestrator.store.tables import Item, Job, Schedd, Sweep
from workers.runtime import dispatch, receipt
from workers.runtime import recounts as recounting
from workers.runtime.context import Context
from workers.tasks.recover import sweep_health
from workers.tasks.top_up import batches, bundling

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
            deadline = context.clock() + FRESH_SECONDS + schedd.poll_took
            plan, hungry, is_crowded = _plan(context, session, schedd)
            is_pausing = _is_pausing(context, schedd)
        if plan.withdraw:
            dispatch.send_orders(context)
        if is_crowded and schedd.lingering:
            context.schedd.let_ended_jobs_leave()
        if is_pausing or not plan.submit:
            return
        if isinstance(answer := recounting.prepare_for(context, sum(plan.submit.values())), Refused):
            with context.store.write() as session:
                _pause(context, context.row(session), answer.reason)
            return
        for sweep_id, count in plan.submit.items():
            if not _submit(context, sweep_id, count, deadline, runs_dry=sweep_id in hungry):
                break
            if context.clock() > deadline:
                context.wake()
                break


def _is_fresh(context: Context, schedd: Schedd) -> bool:
    """An old count is passed over for the next poll's. If that is old too, everything is slow: it must do."""
    if schedd.error or schedd.stray or schedd.polled_at is None:
        return False
    age = context.clock() - schedd.polled_at - schedd.poll_took
    if age <= FRESH_SECONDS or schedd.polled_at > (schedd.passed_over or schedd.polled_at):
        schedd.passed_over = None
        return True
    log.info("The last poll of %s ended %.0f s ago. Topping up after the next.", schedd.name, age)
    schedd.passed_over = schedd.polled_at
    context.wake()
    return False


def _plan(context: Context, session: Session, schedd: Schedd) -> tuple[sharing.Plan, set[int], bool]:
    """Also gives the sweeps whose slots are about to stand empty, and whether any lacks room."""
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
    ended = pace.ended_since(session, schedd.name, now - recounts.LEAD_SECONDS)
    hungry = {
        claim.sweep for claim in claims if recounts.would_run_dry(claim.idle, ended.get(claim.sweep, 0))
    }
    refused_ago = now - schedd.refused_until if schedd.refusals_in_a_row and not schedd.refusal else None
    submit = {
        sweep_id: count
        for sweep_id, count in plan.submit.items()
        if recounts.is_worth_a_try(runs_dry=sweep_id in hungry, refused_seconds_ago=refused_ago)
    }
    is_crowded = sum(claim.headroom for claim in claims) > sum(plan.submit.values())
    return replace(plan, submit=submit), hungry, is_crowded


def _claim(context: Context, session: Session, sweep: Sweep, queued: list[jobs.Tally], cap: int) -> Claim:
    options, description = sweep.options, sweep.description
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


def _submit(context: Context, sweep_id: int, count: int, deadline: float, *, runs_dry: bool) -> bool:
    """Returns whether the schedd would take more. However slow it is, one batch gets through."""
    size, rejections, refused, has_submitted = BATCH_JOBS, 0, False, False
    while count > 0:
        with context.store.write() as session:
            schedd = context.row(session)
            if has_submitted and context.clock() > deadline:
                context.wake()
                return False
            # The placeholder may have taken a place since the plan was made.
            size = min(size, count, (schedd.cap or 0) - schedd.reserve - (schedd.used or 0))
            if size <= 0:
                return False
            begun = batches.begin(context, session, session.get_one(Sweep, sweep_id), size)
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
                    has_submitted = True
                    # After a batch that was cut to fit, the schedd's count is full again.
                    schedd.refusal, schedd.refusals_in_a_row = None, int(refused)
                case Refused():
                    if not runs_dry and not answer.reason:
                        schedd.refusals_in_a_row = 0  # no recount was asked for, so it is no surprise
                    _pause(context, schedd, answer.reason)
                case Rejected() if len(begun.jobs) == 1 and begun.batch.bundle_folder:
                    _unbundle(session, sweep, begun, answer.reason)
                case Rejected() if len(begun.jobs) > 1:
                    size = len(begun.jobs) // 2  # close in on the item that it objects to
                case Rejected():
                    size, rejections, has_submitted = 1, rejections + 1, True
                    _reject(session, sweep, begun, answer.reason, halt=rejections >= _REJECTIONS_TO_HALT)
                    sweeps.conclude(session, sweep, context.clock())
        if isinstance(answer, Refused):
            if refused or answer.reason:
                return False
            # The schedd checks its last recount plus all jobs added since, so the queue overstates its room.
            took_a_place = answer.room > 0 and isinstance(recounting.ensure_placeholder(context), Accepted)
            if runs_dry:
                recounting.ask(context)
            count, refused = min(count, answer.room - took_a_place), True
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
    schedd.refused_until = context.clock() + recounts.pause_after_refusal(schedd.refusals_in_a_row)
    if schedd.refusals_in_a_row == 4:
        schedd.limit_read_at = None  # more than a lagging count: the limit may have been lowered


def _is_pausing(context: Context, schedd: Schedd) -> bool:
    left = schedd.refused_until - context.clock()
    if 0 < left <= recounts.REFUSAL_PAUSE_SECONDS:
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
