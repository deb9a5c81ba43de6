"""Put one job's incident to the recovery policy, and write down what follows from the decision."""

import logging
from dataclasses import dataclass, field

from sqlmodel import Session

from orchestrator.core import causes, matching
from orchestrator.core.bundles import Outcome, Results
from orchestrator.core.evidence import Hold, JobId, Requests
from orchestrator.core.orders import Guard, Order, checkpoints
from orchestrator.core.recovery import Action, Budget, Decision, Incident, decide
from orchestrator.core.states import Cause, ItemState, JobState, SweepState
from orchestrator.store import attempts, counters, items, jobs, sweeps
from orchestrator.store.tables import Item, Job, Sweep

log = logging.getLogger(__name__)

_FATES = {
    Action.RESUBMIT: ItemState.PENDING,
    Action.FAIL: ItemState.FAILED,
    Action.CANCEL: ItemState.CANCELLED,
    Action.GIVE_UP: ItemState.UNKNOWN,
}


@dataclass(frozen=True)
class Outlook:
    releasing: set[JobId]  # held jobs that their own policy will release
    machines: dict[str, Requests]  # each with the most that it can give one job
    results: dict[int, Results] = field(default_factory=dict)  # of bundles that have left the queue, by job


class Decider:
    def __init__(
        self, session: Session, sweep: Sweep, outlook: Outlook, now: float, avoid_seconds: float
    ) -> None:
        self._session, self._sweep, self._outlook, self._now = session, sweep, outlook, now
        self._avoid_until = int(now + avoid_seconds)
        self._policy = sweep.options.policy
        self._checkpoints = checkpoints(sweep.description)
        self._bad_hosts = sweeps.avoided_hosts(session, sweep, now)

    def handle(self, job: Job, its_items: list[Item]) -> None:
        if job.bundled and job.state.is_final:
            if job.id not in self._outlook.results:
                return  # its turn comes in the next pass
            its_items = self._settle_each(job, its_items, self._outlook.results[job.id])
        job.undecided = False
        order = job.order
        if not its_items:
            jobs.close(self._session, job)
        elif job.state is JobState.DONE and job.bundled:
            self._settle(job, its_items, self._give_up(job, its_items))
        elif job.state is JobState.DONE:
            self._succeed(job, its_items)
            jobs.close(self._session, job)
        elif job.state is JobState.REMOVED and order and order.action.ends_job and order.cause is job.cause:
            self._settle(job, its_items, order)
        elif job.state.is_final:
            self._settle(job, its_items, self._decide(job, its_items))
        elif self._sweep.state is not SweepState.CANCELLING and not (
            order and job.state is not JobState.HELD
        ):
            order = self._decide(job, its_items)
            job.order = None if order.action in (Action.RERUN, Action.LEAVE) else order

    def _succeed(self, job: Job, its_items: list[Item]) -> None:
        proved = {Budget.MEMORY: job.request_memory_mib, Budget.DISK: job.request_disk_kib}
        for item in its_items:
            items.move(self._session, item, ItemState.DONE)
            for budget, amount in proved.items():
                if budget in (item.spent or {}) and amount and amount > self._sweep.needs.get(budget, 0):
                    self._sweep.needs = self._sweep.needs | {budget.value: amount}

    def _settle_each(self, job: Job, its_items: list[Item], results: Results) -> list[Item]:
        """Settle the items that a bundle's results speak for. The others share the job's fate."""
        attempts.record(self._session, job, results.outcomes)
        rest = [item for item in its_items if item.index not in results.outcomes]
        for item in its_items:
            if (outcome := results.outcomes.get(item.index)) is None:
                continue
            if outcome.cause is None:
                self._succeed(job, [item])
            else:
                self._fail_in_bundle(job, item, outcome)
        if not results.complete:
            return rest
        attempts.erase(self._session, job, [item.index for item in rest])
        for item in rest:
            items.move(self._session, item, ItemState.PENDING)
        return []

    def _fail_in_bundle(self, job: Job, item: Item, outcome: Outcome) -> None:
        assert outcome.cause is not None
        incident = Incident(
            state=JobState.FAILED,
            cause=outcome.cause,
            reason=outcome.reason or "",
            exit=outcome.exit,
            spent=item.spent or {},
            on_bad_host=job.host in self._bad_hosts,
        )
        decision = decide(incident, self._policy)
        self._charge(job, [item], decision)
        self._note(job, item, decision, decision.reason, only_it=True)
        items.move(self._session, item, _FATES[decision.action], decision.cause, decision.reason)
        item.alone, item.not_before = (
            True,
            self._now + decision.delay_seconds if decision.delay_seconds else None,
        )
        if decision.action is Action.RESUBMIT:
            counters.count(self._session, "htco_resubmissions_total", self._sweep.name, user=job.user)
        if decision.cause is Cause.BAD_HOST and job.state is JobState.FAILED:
            job.cause = decision.cause

    def _give_up(self, job: Job, its_items: list[Item]) -> Order:
        """A bundle's exit code says only that some of its items did well."""
        complaint = self._outlook.results[job.id].complaint
        reason = f"Its bundle ended without telling of this item. {complaint}".strip()
        decision = Decision(action=Action.GIVE_UP, cause=Cause.NO_EVIDENCE, reason=reason)
        self._note(job, its_items[0], decision, reason)
        return Order(action=decision.action, cause=decision.cause, reason=reason)

    def _split(self, job: Job, its_items: list[Item]) -> None:
        """The bundle's troubles say nothing of any one item, so each starts afresh."""
        culprit = self._outlook.results[job.id].interrupted
        suspects = [item for item in its_items if item.index == culprit] or its_items
        for item in its_items:
            item.spent = None
        for item in suspects:
            item.alone = True

    def _settle(self, job: Job, its_items: list[Item], order: Order) -> None:
        """The job is gone for certain, so its items may now have another."""
        if order.split:
            self._split(job, its_items)
        for item in its_items:
            items.move(self._session, item, _FATES[order.action], order.cause, order.reason)
            item.not_before = order.due if order.due > self._now else None
        if order.action is Action.RESUBMIT and order.cause is not Cause.WITHDRAWN:
            counters.count(self._session, "htco_resubmissions_total", self._sweep.name, user=job.user)
        if order.cause in (Cause.BAD_HOST, Cause.TIMEOUT):
            job.cause = order.cause
        jobs.close(self._session, job)

    def _decide(self, job: Job, its_items: list[Item]) -> Order:
        trace = jobs.trace_of(job)
        hosts = trace.troubled_hosts
        incident = Incident(
            state=job.state,
            # A job that is running again has no cause any more.
            cause=job.cause or trace.setback or Cause.EVICTED,
            reason=(job.reason if job.cause else trace.setback_reason) or "",
            exit=jobs.exit_of(job),
            requests=jobs.requests(job),
            spent=its_items[0].spent or {},
            troubles=len(hosts),
            checkpoints=self._checkpoints,
            releases_itself=job.state is JobState.HELD and jobs.job_id(job) in self._outlook.releasing,
            on_bad_host=job.host in self._bad_hosts,
            by_site=job.state is JobState.HELD and (trace.hold or Hold(0)).code in causes.SITE_POLICIES,
            struck_after=trace.struck_after,
            struck_before=its_items[0].struck_after,
            largest=matching.largest(self._outlook.machines.values()),
        )
        decision = decide(incident, self._policy)
        if job.cause is Cause.SITE_POLICY and decision.action is not Action.LEAVE:
            for item in its_items:
                item.struck_after = trace.struck_after
        results = self._outlook.results.get(job.id)
        # No item is failed, or charged a retry, for what happened to its bundle.
        split = job.bundled and (decision.action is Action.FAIL or decision.budget is Budget.RETRIES)
        if split:
            said = " ".join(filter(None, (job.reason, results.complaint if results else None)))
            reason = f"Its bundle failed ({said}). Items that may be to blame go on in jobs of their own."
            decision = Decision(action=Action.RESUBMIT, cause=incident.cause, reason=reason)
        reason = decision.reason
        if decision.steer and (avoid := self._steer(job, its_items, hosts)):
            reason += f" Keeping it off {', '.join(avoid)} for a while."
        self._charge(job, its_items, decision)
        self._note(job, its_items[0], decision, reason)
        return Order(
            action=decision.action,
            cause=decision.cause,
            reason=decision.reason,
            guard=Guard.HELD if job.state is JobState.HELD else Guard.NOT_HELD,
            due=self._now + decision.delay_seconds,
            memory_mib=decision.memory_mib,
            disk_kib=decision.disk_kib,
            split=split,
        )

    def _note(self, job: Job, item: Item, decision: Decision, reason: str, *, only_it: bool = False) -> None:
        index = item.index if only_it else None
        jobs.note_decision(self._session, job, self._now, decision.action, decision.cause, reason, index)
        log.info(
            "sweep=%s item=%d job=%s action=%s cause=%s %r",
            *(self._sweep.name, item.index, job.job_id, decision.action, decision.cause, reason),
        )

    def _charge(self, job: Job, its_items: list[Item], decision: Decision) -> None:
        if decision.budget is None:
            return
        counters.count(
            self._session, "htco_retries_total", self._sweep.name, user=job.user, cause=decision.cause
        )
        raised = {"request_memory": (decision.memory_mib, "M"), "request_disk": (decision.disk_kib, "K")}
        changes = {command: f"{amount}{unit}" for command, (amount, unit) in raised.items() if amount}
        if job.bundled and decision.action is Action.RELEASE:
            changes = {}  # only the job gets more: it may be one item that needs it
        for item in its_items:
            spent = item.spent or {}
            item.spent = spent | {decision.budget.value: spent.get(decision.budget, 0) + 1}
            item.changes = (item.changes or {}) | changes or None

    def _steer(self, job: Job, its_items: list[Item], hosts: list[str]) -> list[str]:
        earlier = [host for host, until in (its_items[0].avoid or {}).items() if until > self._now]
        avoid = list(dict.fromkeys(reversed([*earlier, *hosts])))
        while avoid and not self._outlook.machines.keys() - set(avoid):
            avoid.pop()  # never the whole pool: the host of the oldest trouble gets another chance
        for item in its_items:
            item.avoid = dict.fromkeys(reversed(avoid), self._avoid_until) or None
        job.needs_edit = not job.state.is_final and bool(avoid or earlier)
        return avoid
