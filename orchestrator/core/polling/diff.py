"""Turn what a poll saw of one job into its new state and its transitions.

The event log is read after the queue, so either may be ahead of the other. To keep states from
flapping, the ad alone says where a queued job stands. Events add what the ad cannot: evictions and
holds between two polls, and how a job that has left came to its end.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.polling import causes
from orchestrator.core.polling.evidence import Ad, Checkpoint, EventKind, Exit, Hold, LogEvent, Phase
from orchestrator.core.recovery.rules import HoldRule
from orchestrator.core.usage.samples import Source

# A removed job may still be running. Without its event, give it this long to be stopped.
REMOVAL_SECONDS = 900
# A container is started after the event that says "executing". An error this soon after it is a failed start.
_START_SECONDS = 300
# A watched job that is older than this when it is first seen would put its whole past into today's rates.
_RECENT_SECONDS = 1800
_MOST_UNSEEN_EVICTIONS = 100  # in one poll; a job's owner can write any number into its ad
_EVICTIONS = (Cause.EVICTED, Cause.MACHINE_LOST)
_REPORT = "htco1 "  # how the probe's notes begin


@dataclass(kw_only=True)
class Trace:
    """What the diff remembers of an open job from one poll to the next."""

    hold: Hold | None = None  # the hold that the ad last showed
    logged_hold: Hold | None = None  # the hold that the event log last showed
    logged_hold_at: float | None = None
    released: bool = False  # the job was released since its last hold
    hold_is_told: bool = False  # the ad showed the hold first, so its event must not add it again
    lost: bool = False  # its last run ended with its machine, and has been counted
    has_release_policy: bool = False
    raises_requests: bool = False
    checkpoint: Checkpoint | None = None
    judged_checkpoint: Checkpoint | None = None  # as it stood at the last decision about the job
    has_advanced: bool = False  # its checkpoint had moved on before that decision
    resumed_after: int | None = None  # its starts when it was resumed, until a poll has seen its ad
    sliced_seconds: float = 0  # the length of all its runs that ended in a hold or an eviction
    allowed_seconds: int | None = None
    holds: int = 0
    tries: int = 0
    setbacks: int = 0  # how often it has been sent back from a run, by an eviction or an error
    vacated_at: float | None = None
    vacating_at: float | None = None  # an eviction, unless a hold or a removal follows
    executing: bool = False  # the event log shows it running
    error: str | None = None  # what HTCondor reported of the current try
    error_code: tuple[int, int] = (0, 0)  # the hold that the machine asked for with that error
    start_failed: bool = False  # that error came before the program could have got far
    setback: Cause | None = None  # what last sent it back to idle; it may be running again by now
    setback_reason: str | None = None
    last_failure: str | None = None  # the last run's exit, if the job's own policy ran it again
    struck_after: float | None = None  # seconds of running, at its last hold or removal
    sending_at: float | None = None  # when a machine began to get its inputs, which is before it starts
    submit_logged: bool = False
    logged_starts: int = 0
    launch_failure: str | None = None
    has_reported: bool = False  # the launcher has sent a note
    lacks_input: bool = False
    exit: Exit | None = None
    remove_reason: str | None = None
    ending_at: float | None = None  # the time of the event that gave `exit` or `remove_reason`
    troubled_hosts: list[str] = field(default_factory=list)  # one entry for each eviction or hold
    missing_since: float | None = None
    history_asked_at: float | None = None


@dataclass(kw_only=True)
class JobRecord:
    """The part of a stored job that the diff reads and writes."""

    state: JobState
    changed_at: float
    trace: Trace = field(default_factory=Trace)
    cause: Cause | None = None
    reason: str | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    host: str | None = None
    starts: int = 0
    evictions: int = 0
    evicted_seconds: float = 0
    started_at: float | None = None
    ended_at: float | None = None
    is_suspended: bool = False


@dataclass(frozen=True, kw_only=True)
class Change:
    time: float
    old: JobState
    new: JobState
    seconds: float  # spent in the old state
    host: str | None
    cause: Cause | None = None
    reason: str | None = None

    @property
    def is_setback(self) -> bool:
        return self.old is JobState.RUNNING and self.new is JobState.IDLE and self.cause is not None

    @property
    def is_eviction(self) -> bool:
        return self.is_setback and self.cause in _EVICTIONS


class Diff:
    """Follows one job through one poll. Feed it events, then the ad or `left_queue`."""

    def __init__(
        self,
        job: JobRecord,
        *,
        now: float,
        log_intact: bool,
        rules: Sequence[HoldRule] = (),
        success_code: int = 0,
    ) -> None:
        self.job = copy(job)
        self.job.trace = self._trace = copy(job.trace)
        self.changes: list[Change] = []
        self._now = now
        self._log_intact = log_intact
        self._rules = rules
        self._success_code = success_code

    @property
    def _logged(self) -> bool:
        return self._log_intact and self._trace.submit_logged

    def event(self, event: LogEvent) -> None:
        trace = self._trace
        match event.kind:
            case EventKind.SUBMITTED:
                trace.submit_logged = True
            case EventKind.LAUNCH_FAILED:
                trace.launch_failure = event.text
                trace.has_reported = True
            case EventKind.NOTE if (event.text or "").startswith(_REPORT):
                trace.has_reported = True
            case EventKind.SENDING:
                trace.sending_at = event.time
            case EventKind.STARTED:
                self._confirm_eviction()
                trace.exit = trace.ending_at = trace.launch_failure = None
                trace.logged_hold = trace.logged_hold_at = None
                trace.logged_starts, trace.lost = trace.logged_starts + 1, False
                trace.executing = True
                trace.error = None
                self.job.starts = max(self.job.starts, trace.logged_starts)
                self.job.host, self.job.started_at = event.host or self.job.host, event.time
            case EventKind.ERROR:
                self._confirm_eviction()
                self._note_error(event)
            case EventKind.BROKEN_OFF if not trace.lost:
                self._note_error(event)
                trace.vacating_at = event.time
                trace.executing = False
            case EventKind.VACATED if not trace.lost:
                trace.vacating_at = event.time
                trace.executing = False
            case EventKind.MACHINE_LOST:
                trace.vacating_at, trace.lost = None, True
                trace.executing = False
                self._evict(event.time, Cause.MACHINE_LOST, event.text)
            case EventKind.REQUEUED:
                trace.exit = trace.ending_at = None
                trace.executing = False
                trace.last_failure = str(event.exit) if event.exit and not event.exit.is_success else None
            case EventKind.TERMINATED:
                trace.exit, trace.ending_at, trace.vacating_at = event.exit, event.time, None
            case EventKind.HELD:
                trace.logged_hold, trace.vacating_at = event.hold, None
                trace.logged_hold_at = event.time
                trace.exit = trace.ending_at = trace.error = None
                trace.executing = False
            case EventKind.RELEASED:
                self._replay_hold(event.time)
            case EventKind.REMOVED:
                trace.remove_reason, trace.ending_at = event.text or "", trace.ending_at or event.time

    def _note_error(self, event: LogEvent) -> None:
        trace = self._trace
        if trace.error is None:  # the machine's report says more than the shadow's, which follows it
            trace.error = event.text or "HTCondor gives no reason"
            trace.error_code = event.hold[:2] if event.hold else (0, 0)
            ran_seconds = event.time - (self.job.started_at or 0) if trace.executing else 0
            trace.start_failed = ran_seconds < _START_SECONDS
        if not trace.executing:
            self.job.host = event.host or self.job.host

    def ad(self, ad: Ad) -> None:
        """Take in the job's ad from the queue."""
        self._trace.missing_since = self._trace.history_asked_at = None
        self._absorb(ad)
        match ad.phase:
            case Phase.IDLE:
                self._confirm_eviction()
                self._enter(JobState.IDLE, ad.since)
            case Phase.RUNNING:
                self._enter(JobState.RUNNING, ad.since)
            case Phase.HELD:
                self._held(ad)
            case Phase.FINISHED:
                self.record(ad)
            case Phase.REMOVED:
                # leave_in_queue can keep it here for good.
                has_stopped = ad.awaits_fetch or ad.is_kept or self._trace.remove_reason is not None
                if has_stopped or self._now - ad.since > REMOVAL_SECONDS:
                    self.record(ad)
        self._trace.holds, self._trace.tries = ad.holds, ad.tries

    def routed_copy(self, ad: Ad) -> None:
        """Take in the ad of the copy that a job router runs in the job's place."""
        self.job.host = ad.host or self.job.host
        self.job.started_at = ad.started_at or self.job.started_at
        self.job.starts = max(self.job.starts, ad.starts)

    @property
    def lacks_its_run(self) -> bool:
        """Whether it has exited on no known host. A job router's events name none, and may skip its start."""
        return self._trace.exit is not None and self.job.host is None and self._trace.history_asked_at is None

    def left_queue(self) -> None:
        """End the job on the event log's evidence, if there is any. Absence alone proves nothing."""
        trace = self._trace
        if trace.exit is not None and not self.lacks_its_run:
            self._finish(trace.exit, trace.ending_at or self._now)
        elif trace.exit is None and trace.remove_reason is not None and not self._needs_record():
            hold = trace.logged_hold or (None if trace.released else trace.hold)
            self._remove(trace.remove_reason, hold, None, trace.ending_at or self._now)
        elif trace.missing_since is None:
            trace.missing_since = self._now

    def _needs_record(self) -> bool:
        """Only the ad has the exit code for which a job's own policy held it, and no poll saw that ad."""
        hold = self._trace.logged_hold
        if hold is None or self.job.state is JobState.HELD or self._trace.history_asked_at is not None:
            return False
        return causes.of_hold(hold, None) is Cause.JOB_POLICY

    def record(self, ad: Ad) -> None:
        """End the job on the evidence of its final ad."""
        self._absorb(ad)
        if ad.phase is Phase.REMOVED:
            self._remove(ad.remove_reason or "", ad.hold, ad.exit, ad.since)
        elif ad.phase is Phase.FINISHED and ad.exit is not None:
            self._success_code = ad.success_code or self._success_code
            self._finish(ad.exit, ad.since)
        else:
            self.give_up("HTCondor's record of the job does not say how it ended.")

    def whole_life(self, ad: Ad) -> None:
        """Take in the final ad of a job that came and went between two polls."""
        self._enter(JobState.IDLE, ad.submitted_at)
        self.record(ad)

    def give_up(self, reason: str) -> None:
        self._move(JobState.UNKNOWN, self._now, Cause.NO_EVIDENCE, reason)

    def _absorb(self, ad: Ad) -> None:
        job, trace = self.job, self._trace
        is_new = job.state is JobState.SUBMITTING
        job.is_suspended = ad.is_suspended
        if not self._logged and ad.vacated_at and self._shows_eviction(ad):
            job.host = ad.host if ad.error else job.host
            ran_seconds = ad.vacated_at - (ad.started_at or 0)
            self._send_back(ad.vacated_at, ad.error, is_early=ran_seconds < _START_SECONDS)
        elif ad.phase is Phase.RUNNING and ad.starts == job.starts and ad.vacated_at != trace.vacated_at:
            ad = replace(ad, vacated_at=trace.vacated_at)  # it is on its way out: judge that next time
        if ad.watched and not self._logged and not ad.checkpoint:  # a checkpoint counts as a start
            self._add_unseen_evictions(ad, is_old=is_new and ad.submitted_at < self._now - _RECENT_SECONDS)
        trace.vacated_at, trace.has_release_policy = ad.vacated_at, ad.has_release_policy
        # An ad can be older than the last event, and would put the previous run's host back.
        if ad.is_routed or not (self._logged and trace.logged_starts >= max(ad.starts, 1)):
            job.host, job.started_at = ad.host or job.host, ad.started_at or job.started_at
        if not self._logged:
            trace.sending_at = ad.claimed_at or trace.sending_at
        job.starts = max(job.starts, ad.starts)
        trace.lacks_input = ad.lacks_input
        trace.raises_requests, trace.checkpoint = ad.raises_requests, ad.checkpoint
        trace.allowed_seconds = ad.allowed_seconds
        if trace.resumed_after == ad.starts:  # the checkpoint that it came with is no progress
            trace.judged_checkpoint = ad.checkpoint
        trace.resumed_after = None
        trace.has_reported |= ad.sample is not None and ad.sample.source is Source.PROBE

    def _add_unseen_evictions(self, ad: Ad, *, is_old: bool) -> None:
        """Several evictions between two polls look like one, but the ad's starts tell of them all."""
        job, trace = self.job, self._trace
        seen = max(trace.setbacks, job.evictions)
        unseen = min(ad.spent.evictions - seen, _MOST_UNSEEN_EVICTIONS) if ad.spent else 0
        if unseen <= 0 or ad.vacated_at is None:
            return
        trace.setbacks = seen + unseen
        job.evictions += unseen
        host, job.host = job.host, None  # the ad names only the last one
        for _ in range(0 if is_old else unseen):
            self._enter(JobState.RUNNING, ad.vacated_at)
            self._move(JobState.IDLE, ad.vacated_at, Cause.EVICTED)
        job.host = host

    def _shows_eviction(self, ad: Ad) -> bool:
        """Holds and removals set LastVacateTime too."""
        rerun = ad.phase in (Phase.RUNNING, Phase.FINISHED) and ad.starts > self.job.starts
        return (
            ad.vacated_at != self._trace.vacated_at
            and ad.holds == self._trace.holds
            and self.job.state is not JobState.HELD
            and (ad.phase is Phase.IDLE or rerun)
        )

    def _confirm_eviction(self) -> None:
        time, self._trace.vacating_at = self._trace.vacating_at, None
        if time is not None:
            error = Hold(*self._trace.error_code, self._trace.error) if self._trace.error else None
            self._send_back(time, error, is_early=self._trace.start_failed)
            self._trace.error = None

    def _send_back(self, time: float, error: Hold | None, *, is_early: bool) -> None:
        self._evict(time, causes.of_setback(error, is_early=is_early), error and error.reason)

    def _evict(self, time: float, cause: Cause, reason: str | None = None) -> None:
        job = self.job
        self._enter(JobState.RUNNING, job.started_at or time)
        self._trace.setbacks += 1
        if cause in _EVICTIONS:
            job.evictions += 1
            job.evicted_seconds += max(0, time - (job.started_at or time))
        self._trace.sliced_seconds += max(0, time - (job.started_at or time))
        self._trace.setback = cause
        self._trace.setback_reason = reason
        if cause not in (Cause.MEMORY, Cause.DISK):
            self._blame_host()
        self._move(JobState.IDLE, time, cause, reason)

    def _held(self, ad: Ad) -> None:
        trace, hold = self._trace, ad.hold or Hold(0)
        if self.job.state is JobState.HELD and trace.hold is not None:
            # One hold can raise NumHolds several times, so that alone does not show a second one.
            was_released = (
                trace.released
                or ad.tries > trace.tries
                or (not self._logged and ad.watched and ad.since > self.job.changed_at)
            )
            again = ad.holds > trace.holds and was_released
            if not again and hold.code == trace.hold.code:
                return
            self._enter(JobState.IDLE, ad.since)
        self._record_unseen_run()
        self._hold(hold, ad.exit, ad.since)

    def _hold(self, hold: Hold, exit: Exit | None, time: float) -> None:
        ran_seconds = self._note_run_seconds(time)
        self._trace.sliced_seconds += ran_seconds or 0
        cause = causes.of_hold(hold, exit, self._rules, was_running=ran_seconds is not None)
        self.job.exit_code, self.job.exit_signal = causes.failure_behind(hold, exit) or Exit()
        if cause is not Cause.PERSON:
            self._blame_host()
        self._move(JobState.HELD, time, cause, causes.explain_hold(hold, exit, cause, ran_seconds))
        self._trace.hold, self._trace.released, self._trace.hold_is_told = hold, False, True

    def _replay_hold(self, time: float) -> None:
        """A hold that came and went between two polls still belongs in the story."""
        hold, self._trace.logged_hold = self._trace.logged_hold, None
        if hold is not None and self.job.state is not JobState.HELD and not self._trace.hold_is_told:
            self._record_unseen_run()
            self._hold(hold, None, self._trace.logged_hold_at or time)
            self._enter(JobState.IDLE, time)
        self._trace.released, self._trace.hold_is_told = self.job.state is JobState.HELD, False

    def _finish(self, exit: Exit, time: float) -> None:
        self._enter(JobState.RUNNING, self.job.started_at or time)
        self.job.exit_code, self.job.exit_signal = exit
        cause = causes.of_exit(exit, self._success_code)
        self._move(JobState.FAILED if cause else JobState.DONE, time, cause, str(exit) if cause else None)

    def _remove(self, reason: str, hold: Hold | None, exit: Exit | None, time: float) -> None:
        job = self.job
        self._record_unseen_run()
        if hold is not None and (
            job.state is not JobState.HELD or hold.code != (self._trace.hold or hold).code
        ):
            self._hold(hold, exit, self._trace.logged_hold_at or time)
        ran_seconds = self._note_run_seconds(time) if hold is None else None
        hold_cause = job.cause if hold is not None else None
        cause = causes.of_removal(reason, hold_cause, self._rules, was_running=ran_seconds is not None)
        is_ours = reason.startswith(causes.OUR_REMOVAL)  # its cause then names the eviction before
        if cause in (Cause.SITE_POLICY, Cause.EVICTED) and job.state is JobState.RUNNING and not is_ours:
            self._evict(time, Cause.EVICTED, reason)
        if cause is Cause.JOB_POLICY and causes.is_by_own_policy(reason):
            behind = job.reason if hold else self._trace.last_failure or self._trace.setback_reason
            reason = f"{behind.rstrip('.')}. Then its own policy removed it: {reason}" if behind else reason
        elif cause is hold_cause:
            reason = job.reason or reason
        elif cause is Cause.TIMEOUT and not is_ours:
            reason = causes.explain_timeout(reason, ran_seconds, by_site=True)
        self._move(JobState.REMOVED, time, cause, reason or None)

    def _note_run_seconds(self, time: float) -> float | None:
        """For how long the job had run when it was held or removed. None if it was not running."""
        job = self.job
        is_running = job.state is JobState.RUNNING and job.started_at is not None
        self._trace.struck_after = max(0, time - (job.started_at or 0)) if is_running else None
        return self._trace.struck_after

    def _record_unseen_run(self) -> None:
        """Add to the story a run that no poll saw in the queue."""
        job = self.job
        if (
            job.state is JobState.IDLE
            and job.started_at is not None
            and job.started_at >= int(job.changed_at)
        ):
            self._enter(JobState.RUNNING, job.started_at)

    def _blame_host(self) -> None:
        if self.job.host is not None:
            self._trace.troubled_hosts = [*self._trace.troubled_hosts[-19:], self.job.host]

    def _enter(self, state: JobState, time: float) -> None:
        if self.job.state is JobState.HELD and state is JobState.RUNNING:
            self._move(JobState.IDLE, time)
        if self.job.state is not state:
            self._move(state, time)

    def _move(
        self, state: JobState, time: float, cause: Cause | None = None, reason: str | None = None
    ) -> None:
        job = self.job
        # Sources disagree by a second or so. The story never runs backwards.
        time = max(job.changed_at, min(time, self._now))
        if cause is Cause.EXIT_CODE and self._trace.launch_failure:
            reason = self._trace.launch_failure
            cause = causes.of_failed_launch(reason)
        on_a_host = JobState.RUNNING in (job.state, state)
        self.changes.append(
            Change(
                time=time,
                old=job.state,
                new=state,
                seconds=time - job.changed_at,
                host=job.host if on_a_host else None,
                cause=cause,
                reason=reason,
            )
        )
        if job.state is JobState.HELD and not state.is_final:
            self._trace.hold, job.exit_code, job.exit_signal = None, None, None
        job.state, job.changed_at, job.cause, job.reason = state, time, cause, reason
        if state.is_final:
            job.ended_at, job.is_suspended = time, False
