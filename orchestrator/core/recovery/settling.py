"""What follows from one job's end or trouble, for the job and for each of its items.

An item with an outcome of its own is settled at once, even while its job goes on. The others share its fate.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from orchestrator.core.lifecycle import next_step
from orchestrator.core.lifecycle.states import Cause, ItemState, JobState, NextStep
from orchestrator.core.polling.diff import Trace
from orchestrator.core.polling.evidence import Checkpoint, Exit, Requests
from orchestrator.core.recovery import orders, rules
from orchestrator.core.recovery.decisions import Decision, Incident, Policy, decide
from orchestrator.core.recovery.orders import Guard, Order
from orchestrator.core.recovery.results import Outcome, Results
from orchestrator.core.recovery.rules import Action, Budget
from orchestrator.core.status import matching

_FATES = {
    Action.RESUBMIT: ItemState.PENDING,
    Action.FAIL: ItemState.FAILED,
    Action.KEEP: ItemState.FAILED,
    Action.CANCEL: ItemState.CANCELLED,
    Action.GIVE_UP: ItemState.UNKNOWN,
}


@dataclass(kw_only=True)
class ItemRecord:
    """The part of a stored item that recovery reads and writes."""

    index: int
    state: ItemState
    cause: Cause | None = None
    reason: str | None = None
    not_before: float | None = None
    alone: bool = False
    changes: dict[str, str] | None = None
    spent: dict[str, int] | None = None
    avoid: dict[str, int] | None = None
    struck_after: float | None = None

    def used(self, budget: Budget) -> int:
        return (self.spent or {}).get(budget, 0)

    def charge(self, budget: Budget, amount: int = 1) -> None:
        self.spent = (self.spent or {}) | {budget.value: self.used(budget) + amount}

    def end(self, state: ItemState, cause: Cause | None = None, reason: str | None = None) -> None:
        self.state = state
        self.cause = cause
        self.reason = reason


@dataclass(frozen=True, kw_only=True)
class UndecidedJob:
    state: JobState
    items: Sequence[ItemRecord]
    trace: Trace
    results: Results
    cause: Cause | None = None
    reason: str | None = None
    exit: Exit | None = None
    host: str | None = None
    requests: Requests = Requests()  # noqa: RUF009 (a tuple)
    order: Order | None = None
    bundled: bool = False
    parallel: int = 1
    releases_itself: bool = False


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What holds for all jobs of a sweep just now."""

    now: float
    policy: Policy = Policy()  # noqa: RUF009 (frozen)
    checkpoints: bool = False
    is_cancelling: bool = False
    bad_hosts: Collection[str] = ()
    machines: Mapping[str, Requests] = field(default_factory=dict)  # with the most that each can give a job
    avoid_until: int = 0


@dataclass(frozen=True)
class Note:
    """A line for the job's story."""

    action: Action
    cause: Cause
    reason: str
    item: int | None = None  # if it is about one item of a bundle


@dataclass(kw_only=True)
class Settlement:
    items: list[ItemRecord]  # all of the job's items, as they are to be
    step: NextStep = NextStep.CLOSED
    order: Order | None = None
    cause: Cause | None = None  # the job's own, which a closer look may have corrected
    outcomes: dict[int, Outcome] = field(default_factory=dict)  # by index; they end those items' attempts
    avoids_hosts: bool = False  # the queued job must be told which hosts to avoid
    trace: Trace | None = None  # set if the decision has to be remembered there
    keeps_checkpoint: bool = False  # its job has ended for us, and stays in the queue for that
    notes: list[Note] = field(default_factory=list)
    retries: list[Cause] = field(default_factory=list)
    resubmissions: int = 0
    needs: dict[str, int] = field(default_factory=dict)  # raised requests with which an item got done
    unstarted: list[int] = field(default_factory=list)  # items that a bundle handed back
    stopped: list[int] = field(default_factory=list)  # and those that it had begun


def settle(case: UndecidedJob, terms: Terms) -> Settlement:
    return _Settler(case, terms).settle()


def settle_items(case: UndecidedJob, terms: Terms) -> Settlement:
    """Settle what a running bundle has told of its items. Its job goes on as it is."""
    return _Settler(case, terms).settle_items()


def write_off(case: UndecidedJob) -> Settlement:
    """Settle a cancelled sweep's job on which `settle` has failed, reading as little as possible."""
    items = [replace(item) for item in case.items]
    if not case.state.is_final:
        return Settlement(
            items=items, step=next_step.with_order(case.order), order=case.order, cause=case.cause
        )
    done = set(case.results.done)
    for item in items:
        if item.index in done:
            item.end(ItemState.DONE)
        else:
            item.end(ItemState.CANCELLED, Cause.CANCELLED, "The sweep was cancelled.")
    return Settlement(items=items, cause=case.cause, outcomes=case.results.outcomes)


class _Settler:
    def __init__(self, case: UndecidedJob, terms: Terms) -> None:
        self._case = case
        self._terms = terms
        self._out = Settlement(items=[replace(item) for item in case.items], cause=case.cause)

    def settle(self) -> Settlement:
        case, order = self._case, self._case.order
        rest = self._settle_each()
        if not case.state.is_final:
            self._keep_queued(rest)
        elif not rest:
            pass
        elif case.state is JobState.DONE:
            self._end(rest, self._give_up())
        elif case.state is JobState.REMOVED and order and order.action.ends_job and order.cause is case.cause:
            self._end(rest, order)
            if case.bundled and order.guard is Guard.NEVER_STARTED:
                self._out.unstarted += [item.index for item in rest]
            self._out.keeps_checkpoint = order.action is Action.KEEP
        else:
            self._end(rest, self._decide(rest))
        return self._out

    def settle_items(self) -> Settlement:
        self._settle_each()
        return self._out

    def _keep_queued(self, items: list[ItemRecord]) -> None:
        case, order = self._case, self._case.order
        is_troubled = case.state is JobState.HELD or (order is None and not self._out.outcomes)
        if is_troubled and not self._terms.is_cancelling:
            order = self._decide(items) if items else orders.NOTHING_LEFT
            if order.action in (Action.RERUN, Action.LEAVE):
                order = None
        self._out.order = order
        self._out.step = next_step.with_order(order)

    def _settle_each(self) -> list[ItemRecord]:
        """Settle the items that have an outcome of their own. Returns those that share the job's fate."""
        results = self._case.results
        begun, handed_back = set(results.begun), set(results.handed_back)
        rest = []
        for item in self._out.items:
            if outcome := results.outcomes.get(item.index):
                self._out.outcomes[item.index] = outcome
                if outcome.cause is None:
                    self._succeed(item)
                else:
                    self._fail_on_its_own(item, outcome)
            elif results.complete or item.index in handed_back:
                (self._out.stopped if item.index in begun else self._out.unstarted).append(item.index)
                item.end(ItemState.PENDING)
            else:
                rest.append(item)
        return rest

    def _succeed(self, item: ItemRecord) -> None:
        item.end(ItemState.DONE)
        requests = self._case.requests
        for budget, amount in ((Budget.MEMORY, requests.memory_mib), (Budget.DISK, requests.disk_kib)):
            if item.used(budget) and amount:
                self._out.needs[budget.value] = amount // self._case.parallel

    def _fail_on_its_own(self, item: ItemRecord, outcome: Outcome) -> None:
        assert outcome.cause is not None
        incident = Incident(
            state=JobState.FAILED,
            cause=outcome.cause,
            reason=outcome.reason or "",
            exit=outcome.exit,
            spent=item.spent or {},
            on_bad_host=self._case.host in self._terms.bad_hosts,
        )
        decision = decide(incident, self._terms.policy)
        self._charge([item], decision)
        self._out.notes.append(Note(decision.action, decision.cause, decision.reason, item.index))
        item.end(_FATES[decision.action], decision.cause, decision.reason)
        item.alone |= self._case.bundled
        item.not_before = self._terms.now + decision.delay_seconds if decision.delay_seconds else None
        self._out.resubmissions += decision.action is Action.RESUBMIT
        if decision.cause is Cause.BAD_HOST and self._case.state is JobState.FAILED:
            self._out.cause = decision.cause

    def _give_up(self) -> Order:
        """A good exit is not enough: a bundle's says little of each item, and outputs can be lost."""
        lead = "Its bundle ended without telling of this item." if self._case.bundled else ""
        reason = f"{lead} {self._case.results.complaint}".strip()
        self._out.notes.append(Note(Action.GIVE_UP, Cause.NO_EVIDENCE, reason))
        return Order(action=Action.GIVE_UP, cause=Cause.NO_EVIDENCE, reason=reason)

    def _end(self, items: list[ItemRecord], order: Order) -> None:
        """The job is gone for certain, so its items may now have another."""
        if order.split and self._case.bundled:
            self._split(items)
        for item in items:
            item.end(_FATES[order.action], order.cause, order.reason)
            item.not_before = order.due if order.due > self._terms.now else None
        self._out.resubmissions += order.action is Action.RESUBMIT and order.cause is not Cause.WITHDRAWN
        if order.cause in (Cause.BAD_HOST, Cause.TIMEOUT):
            self._out.cause = order.cause

    def _split(self, items: list[ItemRecord]) -> None:
        """The bundle's troubles say nothing of any one item, so each starts afresh."""
        for item in items:
            item.spent = None
        for item in [item for item in items if item.index in self._case.results.begun] or items:
            item.alone = True

    def _incident(self, first: ItemRecord) -> Incident:
        case, terms, trace = self._case, self._terms, self._case.trace
        is_held = case.state is JobState.HELD
        checkpoint = trace.checkpoint or Checkpoint()
        return Incident(
            state=case.state,
            # A job that is running again has no cause any more.
            cause=case.cause or trace.setback or Cause.EVICTED,
            reason=(case.reason if case.cause else trace.setback_reason) or "",
            exit=case.exit,
            requests=case.requests,
            spent=first.spent or {},
            troubles=len(trace.troubled_hosts),
            checkpoints=terms.checkpoints or trace.checkpoint is not None,
            releases_itself=is_held and case.releases_itself,
            on_bad_host=case.host in terms.bad_hosts,
            hold_code=trace.hold.code if is_held and trace.hold else None,
            has_advanced=checkpoint.is_beyond(
                trace.judged_checkpoint or Checkpoint(), trace.struck_after or 0
            ),
            has_spooled_checkpoint=checkpoint.is_spooled,
            sliced_seconds=trace.sliced_seconds,
            allowed_seconds=trace.allowed_seconds,
            raises_requests=trace.raises_requests,
            struck_after=trace.struck_after,
            struck_before=first.struck_after,
            largest=matching.largest(terms.machines.values()),
        )

    def _decide(self, items: list[ItemRecord]) -> Order:
        case = self._case
        incident = self._incident(items[0])
        decision = decide(incident, self._terms.policy.for_items(case.parallel))
        if case.cause is Cause.SITE_POLICY and decision.action is not Action.LEAVE:
            for item in items:
                item.struck_after = case.trace.struck_after
        if case.trace.checkpoint and decision.action is not Action.LEAVE:
            self._out.trace = replace(
                case.trace,
                judged_checkpoint=case.trace.checkpoint,
                has_advanced=incident.has_advanced,
                troubled_hosts=[] if incident.has_advanced else case.trace.troubled_hosts,
            )
        # No item is failed, or charged a retry, for what happened to its bundle.
        split = case.bundled and (decision.action is Action.FAIL or decision.budget is Budget.RETRIES)
        if split:
            said = " ".join(filter(None, (case.reason, case.results.complaint)))
            reason = f"Its bundle failed ({said}). Items that may be to blame go on in jobs of their own."
            decision = Decision(action=Action.RESUBMIT, cause=incident.cause, reason=reason)
        reason = decision.reason
        if decision.steer and (avoid := self._steer(items)):
            reason += f" Keeping it off {', '.join(avoid)} for a while."
        self._charge(items, decision)
        self._out.notes.append(Note(decision.action, decision.cause, reason))
        return Order(
            action=decision.action,
            cause=decision.cause,
            reason=decision.reason,
            guard=Guard.HELD if case.state is JobState.HELD else Guard.NOT_HELD,
            due=self._terms.now + decision.delay_seconds,
            memory_mib=decision.memory_mib,
            disk_kib=decision.disk_kib,
            split=split,
        )

    def _charge(self, items: list[ItemRecord], decision: Decision) -> None:
        if decision.budget is None:
            return
        self._out.retries.append(decision.cause)
        raised = {"request_memory": (decision.memory_mib, "M"), "request_disk": (decision.disk_kib, "K")}
        lanes = self._case.parallel
        changes = {
            command: f"{amount // lanes}{unit}" for command, (amount, unit) in raised.items() if amount
        }
        if self._case.bundled and decision.action is Action.RELEASE:
            changes = {}  # only the job gets more: it may be one item that needs it
        for item in items:
            item.charge(decision.budget)
            item.changes = (item.changes or {}) | changes or None

    def _steer(self, items: list[ItemRecord]) -> list[str]:
        earlier = [host for host, until in (items[0].avoid or {}).items() if until > self._terms.now]
        avoid = list(dict.fromkeys(reversed([*earlier, *self._case.trace.troubled_hosts])))
        while avoid and not self._terms.machines.keys() - set(avoid):
            avoid.pop()  # never the whole pool: the host of the oldest trouble gets another chance
        for item in items:
            item.avoid = dict.fromkeys(reversed(avoid), self._terms.avoid_until) or None
        self._out.avoids_hosts = not self._case.state.is_final and bool(avoid or earlier)
        return avoid


def excused(
    case: UndecidedJob, reason: str, terms: Terms, *, guard: Guard, wants_trial: bool = False
) -> Settlement:
    """Replace a job whose trouble is of our own making. It costs its items nothing."""
    order = Order(action=Action.RESUBMIT, cause=Cause.WITHDRAWN, reason=reason, guard=guard)
    out = Settlement(items=[replace(item) for item in case.items], step=NextStep.ORDERED, order=order)
    if case.state.is_final:
        kept = Results(outcomes={index: case.results.outcomes[index] for index in case.results.done})
        out = settle(
            replace(case, state=JobState.REMOVED, cause=order.cause, order=order, results=kept), terms
        )
    out.cause = order.cause  # The job must count against neither its host nor its sweep.
    out.notes.append(Note(order.action, order.cause, reason))
    for item in out.items if wants_trial else ():
        item.charge(Budget.TRIALS)
        item.alone = True
    return out


def after_bad_host(item: ItemRecord, host_reason: str, policy: Policy) -> Settlement:
    """Make amends to an item whose job failed on a host that has since proved bad."""
    item = replace(item)
    out = Settlement(items=[item], cause=Cause.BAD_HOST)
    if item.state is ItemState.DONE or item.used(Budget.BAD_HOSTS) >= policy.allowance(Budget.BAD_HOSTS):
        return out
    if item.state is ItemState.FAILED and item.cause in rules.HOST_FAULTS:
        item.end(ItemState.PENDING, Cause.BAD_HOST, host_reason)
        item.charge(Budget.BAD_HOSTS)
        out.notes.append(Note(Action.RESUBMIT, Cause.BAD_HOST, host_reason))
        out.retries.append(Cause.BAD_HOST)
        out.resubmissions = 1
    elif item.used(Budget.RETRIES):
        item.charge(Budget.RETRIES, -1)
    item.not_before = None
    return out


def for_straggler(case: UndecidedJob, blame: str, terms: Terms) -> Settlement | None:
    """Move a job that is far behind to another host, if there is one. No item is moved twice."""
    has_alternative = case.host is not None and bool(terms.machines.keys() - {case.host})
    if not has_alternative or any(item.used(Budget.STRAGGLERS) for item in case.items):
        return None
    items = [replace(item, avoid={str(case.host): terms.avoid_until}) for item in case.items]
    for item in items:
        item.charge(Budget.STRAGGLERS)
    checkpoints = terms.checkpoints or case.trace.checkpoint is not None
    order = Order(
        action=Action.VACATE if checkpoints else Action.RESUBMIT,
        cause=Cause.STRAGGLER,
        reason=f"It is far behind its siblings, and {blame}. Moving it off {case.host}.",
        guard=Guard.NOT_HELD,
    )
    return Settlement(
        items=items,
        step=NextStep.ORDERED,
        order=order,
        cause=case.cause,
        avoids_hosts=checkpoints,
        notes=[Note(order.action, order.cause, order.reason)],
        retries=[order.cause],
    )
