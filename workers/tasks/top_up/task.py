"""Fill the room under the cap: share it out between the sweeps, and submit for each."""

import logging
from dataclasses import replace

from orchestrator.condor.interface import Refused
from orchestrator.core.lifecycle.states import LIVE_JOB_STATES, JobState, NextStep, SweepState
from orchestrator.core.recovery import orders
from orchestrator.core.submitting import recounts, sharing, strides
from orchestrator.core.submitting.sharing import Claim
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import kept_jobs
from orchestrator.store.recovery import orders as stored_orders
from orchestrator.store.submitting import pace, room
from orchestrator.store.tables import Schedd, Sweep
from workers.runtime import dispatch, isolation
from workers.runtime import recounts as recounting
from workers.runtime.context import Context
from workers.tasks.top_up import batches, bundling, claiming, resuming, short_items, submitter

log = logging.getLogger(__name__)


def top_up(context: Context) -> None:
    with context.lock():
        unfinished = {sweep.id: sweep for sweep in context.unfinished()}
        ready = {sweep.id: _jobs_ready(context, sweep) for sweep in unfinished.values()}
        with context.store.write() as session:
            schedd = context.row(session)
            if not _is_fresh(context, schedd):
                return
            deadline = context.clock() + strides.FRESH_SECONDS + schedd.poll_took
            queued = jobs.tally(session, schedd.name)
            claims = [_claim(sweep, queued[sweep.id], ready[sweep.id]) for sweep in unfinished.values()]
            resuming_now = [
                claim
                for claim in claims
                if claim.headroom and kept_jobs.next_to_resume(session, claim.sweep, context.clock())
            ]
            others = [replace(claim, ready=0) if claim in resuming_now else claim for claim in claims]
            plan, hungry, is_crowded = _plan(context, session, schedd, others)
            is_pausing = _is_pausing(context, schedd)
            has_withdrawn = _withdraw_spare(context, session, unfinished, claims) or plan.withdraw
            foreseen = claiming.foreseen(session, schedd, unfinished, others, plan.submit)
            has_kept_slot = bool(plan.submit) and claiming.has_kept_slot(session, schedd, context.clock())
        for claim in resuming_now:
            with isolation.alone(context, unfinished[claim.sweep]):
                resuming.resume(context, unfinished[claim.sweep], claim.headroom, deadline)
            context.wake()
        if has_withdrawn:
            dispatch.send_orders(context)
        if is_crowded and schedd.lingering:
            context.schedd.let_ended_jobs_leave()
        if is_pausing or not (plan.submit or foreseen):
            return
        answer = recounting.prepare_for(context, sum(plan.submit.values()), keeps_claims=bool(foreseen))
        if isinstance(answer, Refused):
            with context.store.write() as session:
                room.note_refusal(context.row(session), answer.reason, context.clock())
            return
        keeping = claiming.settle(context, unfinished, foreseen)
        if any(foreseen[key] > unfinished[key].is_awaited for key in keeping):
            dispatch.send_orders(context)
        for sweep_id, count in plan.submit.items():
            sweep = unfinished[sweep_id]
            with isolation.alone(context, sweep):
                if not submitter.submit(
                    context,
                    sweep,
                    count,
                    deadline,
                    runs_dry=sweep_id in hungry,
                    keeps_claims=sweep_id in keeping,
                ):
                    break
            if context.clock() > deadline:
                context.wake()
                break
        if has_kept_slot and schedd.needs_placeholder:  # an older schedd takes the submit for a prompt
            recounting.prompt(context)


def _jobs_ready(context: Context, sweep: Sweep) -> int:
    with isolation.alone(context, sweep):
        if (
            sweep.state is SweepState.ACTIVE
            and isolation.can_reach_folder(context, sweep)
            and batches.may_submit(sweep, context.clock())
        ):
            most = short_items.review(context, sweep)
            with context.store.read() as session:
                ready = bundling.jobs_ready(context, session, sweep, context.row(session).cap or 1)
            return ready if most is None else min(ready, most)
    return 0


def _withdraw_spare(
    context: Context, session: Session, unfinished: dict[int, Sweep], claims: list[Claim]
) -> bool:
    spare = [
        job
        for claim in claims
        if claim.withdrawable and bundling.has_spare_bundles(context, session, unfinished[claim.sweep])
        for job in jobs.open_jobs(
            session, context.name, sweep=claim.sweep, step=NextStep.FOLLOWED, states=[JobState.IDLE]
        )
        if job.bundled and not job.starts
    ]
    for job in spare:
        stored_orders.give(session, job, orders.SPARE, context.clock())
    return bool(spare)


def _is_fresh(context: Context, schedd: Schedd) -> bool:
    if schedd.error or schedd.stray or schedd.polled_at is None:
        return False
    is_usable = strides.is_count_usable(
        schedd.polled_at, schedd.poll_took, schedd.passed_over, context.clock()
    )
    room.note_use_of_count(schedd, is_usable=is_usable)
    if not is_usable:
        log.info("The last poll of %s is too old to count on. Topping up after the next.", schedd.name)
        context.wake()
    return is_usable


def _claim(sweep: Sweep, queued: list[jobs.JobCount], ready: int) -> Claim:
    options, description = sweep.options, sweep.description
    live = [group for group in queued if group.state in LIVE_JOB_STATES]
    idle = [group for group in live if group.state is JobState.IDLE]
    # $(Cluster) is the id of the first cluster, so nothing may follow a submit whose id is not known.
    is_submitting = any(group.state is JobState.SUBMITTING for group in queued)
    # A job's end may raise the next one's requests. While others are queued, waiting would gain little.
    is_judging = not live and any(
        group.step is NextStep.UNDECIDED or (group.step is NextStep.DELIVERING and not group.has_results)
        for group in queued
    )
    return Claim(
        sweep=sweep.id,
        queued=sum(group.jobs for group in live),
        ready=0 if is_submitting or is_judging else ready,
        idle=sum(group.jobs for group in idle),
        withdrawable=sum(
            group.jobs for group in idle if not group.started and group.step is NextStep.FOLLOWED
        ),
        leaving=sum(group.jobs for group in idle if group.step is NextStep.ORDERED),
        weight=options.weight,
        priority=options.priority or 0,
        max_queued=min(filter(None, (options.most_queued, description.max_queued)), default=None),
        max_idle=description.max_idle,
    )


def _plan(
    context: Context, session: Session, schedd: Schedd, claims: list[Claim]
) -> tuple[sharing.Plan, set[int], bool]:
    """Return the plan, the sweeps whose slots are about to stand empty, and whether any sweep lacks room."""
    now = context.clock()
    # A poll leaves jobs unconfirmed only after it has found that they are not in the queue.
    plan = sharing.plan(room.free(schedd), claims)
    for sweep_id, count in plan.withdraw.items():
        idle = jobs.open_jobs(
            session, schedd.name, sweep=sweep_id, step=NextStep.FOLLOWED, states=[JobState.IDLE]
        )
        for job in [job for job in idle if not job.starts][-count:]:
            stored_orders.give(session, job, orders.MAKE_ROOM, now)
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


def _is_pausing(context: Context, schedd: Schedd) -> bool:
    left = schedd.refused_until - context.clock()
    if 0 < left <= recounts.REFUSAL_PAUSE_SECONDS:
        context.wake()  # With an empty queue, no event would wake the poll.
    return left > 0
