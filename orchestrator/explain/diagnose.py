"""Why one job is slow: a verdict with its evidence and remedy, and how it differs from others."""

import getpass
import re
import shlex
import time
from statistics import median

from orchestrator.condor import slots
from orchestrator.condor.connection import default_name
from orchestrator.core.group.feed_overlay import CurrentUsage
from orchestrator.core.lifecycle.states import NOT_DONE, Cause, JobState
from orchestrator.core.status import matching, messages
from orchestrator.core.units import counted, duration
from orchestrator.core.usage import explanation
from orchestrator.core.usage.advice import advise, after_memory_hold
from orchestrator.core.usage.comparison import Profile, compare, profile
from orchestrator.core.usage.diagnosis import MIN_SIBLINGS, Verdict, early_case, is_straggler, judge
from orchestrator.errors import InputError, UnavailableError
from orchestrator.explain import failures, pool_jobs
from orchestrator.explain.subject import Subject, find_anywhere, names_a_job, records
from orchestrator.host.settings import Settings
from orchestrator.results import Diagnosis, HowItFailed
from orchestrator.store.database import Store
from orchestrator.store.polling import jobs, schedds
from orchestrator.store.status import attempts, lookups, queries
from orchestrator.store.sweeps import sweeps
from orchestrator.store.tables import Job
from orchestrator.store.usage.records import UsageRecord
from orchestrator.views import shown_job_state

EARLIER_ATTEMPTS = 3
_OWNERS_ONLY = re.compile(r"condor_(qedit|release|continue|vacate_job|ssh_to_job)")
_FAILED = (JobState.FAILED, JobState.REMOVED, JobState.UNKNOWN)
# Only these verdicts can explain a failure. Advice on the others would lead away from the cause.
_CAN_KILL = (Verdict.MEMORY_PRESSURE, Verdict.SWAPPING, Verdict.STALLED)


def diagnose(
    store: Store, settings: Settings, job: str, *, against: str | None = None, ask_pool: bool = True
) -> Diagnosis:
    """`against` is a job or a sweep. The pool is asked only about a job that waits, or is not followed."""
    now = time.time()
    subject = find_anywhere(store, settings, job, ask_pool=ask_pool)
    with store.read() as session:
        siblings = records(session, settings, lookups.done_siblings(session, subject.job))
        earlier = [one for one in subject.attempts if one.id < subject.job.id and one.started_at]
        before = records(session, settings, earlier[-EARLIER_ATTEMPTS:])
    if not subject.is_stored and subject.job.started_at:
        siblings = pool_jobs.done_siblings(settings, subject.job)
    groups = {"finished siblings": siblings} | {f"earlier attempt {one.job.job_id}": [one] for one in before}
    if against is not None:
        groups = {against: _records_named(store, settings, against, subject.job)}

    verdict, evidence, advice = _verdict(subject, settings, now, ask_pool=ask_pool)
    so_far = early_case(subject.record.case(now)) if verdict is Verdict.NOT_ENOUGH_DATA else None
    early = judge(so_far) if so_far else None
    if so_far and early:
        about = _circumstances(subject, now)
        evidence = explanation.evidence(early, so_far, about)
        sure = f"This is early: a verdict needs {duration(settings.period_seconds)} of samples."
        advice = [*advise(early, so_far, about), sure]
    if failure := _how_it_failed(store, subject, follow_link=ask_pool):
        advice = _after_failure(subject) + (advice if verdict in _CAN_KILL else [])
    mine = _profile(subject.record, now)
    seconds = mine.measures.get("run_seconds")
    times = [record.run_seconds for record in siblings if record.run_seconds is not None]
    usual = median(times) if len(times) >= MIN_SIBLINGS else None
    intended = subject.sweep.options.intended_job_seconds if subject.sweep and subject.job.bundled else 0
    straggler = (
        seconds is not None
        and not subject.job.is_suspended
        and is_straggler(seconds, usual, settings.period_seconds, intended)
    )
    if straggler:
        evidence.append(
            f"It is a straggler: {duration(seconds or 0)}, where its siblings take {duration(usual or 0)}."
        )
        if verdict is Verdict.HEALTHY and not failure:
            advice = ["It computes, so it has more work than its siblings or it loops. Look at its output."]
    if subject.job.user != _account(store, subject.job) and any(_OWNERS_ONLY.search(line) for line in advice):
        advice.append(f"The job belongs to {subject.job.user}, and HTCondor lets nobody else change it.")
    return {
        "job": subject.describe(),
        "failure": failure,
        "verdict": verdict,
        "early_verdict": early,
        "evidence": evidence,
        "advice": advice,
        "straggler": straggler,
        "comparisons": [
            compare(mine, [_profile(record, now) for record in group], name)
            for name, group in groups.items()
            if group and seconds is not None
        ],
    }


def _account(store: Store, job: Job) -> str:
    """A site may know this account by another name."""
    with store.read() as session:
        known = schedds.get(session, job.schedd).owner if job.id else None
    return known or getpass.getuser()


def _how_it_failed(store: Store, subject: Subject, *, follow_link: bool) -> HowItFailed | None:
    job, sweep, item = subject.job, subject.sweep, subject.item
    state, reason, stderr = job.state, job.reason or job.cause, None
    if job.stamped_sweep and state is JobState.DONE and job.cause:
        state = JobState.FAILED
    if sweep and item:
        with store.read() as session:
            tried = queries.jobs_of(session, sweep, [item.index])
        number = [its.id for _, its in tried].index(job.id)
        own = attempts.own_facts(tried[number][0], job)
        state = own.get("state", state)
        if own.get("cause"):
            its_exit = (
                jobs.exit_of(tried[number][0]) if own["cause"] in (Cause.EXIT_CODE, Cause.SIGNAL) else None
            )
            is_latest = number == len(tried) - 1 and item.state.is_final
            reason = item.reason if is_latest else str(its_exit or own["cause"])
        if state in _FAILED:
            logs = failures.logs(
                store, sweep.name, item.index, attempt=number + 1, lines=20, follow_link=follow_link
            )
            stderr = logs.stderr
    if state not in _FAILED or job.cause in (Cause.WITHDRAWN, Cause.CANCELLED):
        return None
    message = messages.last_error_line(stderr or "")
    state = shown_job_state(state, job.cause)
    return {"state": state, "reason": reason or "No reason was given.", "message": message, "stderr": stderr}


def _after_failure(subject: Subject) -> list[str]:
    if subject.sweep is None or subject.item is None:
        return ["htco only watches this job. Its `error` file has what the program said."]
    name = shlex.quote(subject.sweep.name)
    index = subject.item.index
    if subject.item.state not in NOT_DONE:
        return [f"Its item has been run again since, and is {subject.item.state}."]
    return [
        f"`htco logs {name} {index}` shows its output, and `htco failures {name}` those that failed alike.",
        f"After the fix, `htco retry {name} --index {index}` runs it again.",
    ]


def _circumstances(subject: Subject, now: float) -> explanation.Circumstances:
    job = subject.job
    return explanation.Circumstances(
        job_id=job.job_id or "",
        host=job.host,
        schedd=None if job.schedd == default_name() else job.schedd,
        sweep=subject.sweep.name if subject.sweep and not subject.sweep.state.is_final else None,
        no_probe=subject.no_probe(),
        periods=subject.periods,
        picture=subject.record.run.picture,
        now=now,
    )


def _verdict(
    subject: Subject, settings: Settings, now: float, *, ask_pool: bool
) -> tuple[Verdict, list[str], list[str]]:
    job = subject.job
    case = subject.case(now)
    about = _circumstances(subject, now)
    since = duration(max(0, now - job.changed_at))
    if job.state is JobState.HELD:
        evidence = [f"Held for {since}: {job.reason or 'HTCondor gives no reason'}"]
        if job.cause is Cause.MEMORY:
            if job.sweep_id is None and not job.stamped_sweep:
                return Verdict.HELD, evidence, after_memory_hold(case, about, job.reason or "")
            return Verdict.HELD, evidence, advise(Verdict.MEMORY_PRESSURE, case, about)
        if subject.sweep and job.cause is not Cause.PERSON:
            name = shlex.quote(subject.sweep.name)
            return (
                Verdict.HELD,
                evidence,
                [f"htco repairs or fails it by itself; `htco failures {name}` tells which."],
            )
        first = "A person held it, so it stays held" if job.cause is Cause.PERSON else "Remove the cause"
        return Verdict.HELD, evidence, [f"{first}. To go on: `condor_release {about.condor_id}`"]
    if job.state in (JobState.IDLE, JobState.SUBMITTING):
        evidence = [
            f"Waiting for {since}"
            + (f", after {counted(job.evictions, 'eviction')}." if job.evictions else ".")
        ]
        if job.cause is Cause.START_FAILED:
            evidence.append(f"It could not start: {job.reason}")
        found, advice = _matches(job, settings) if ask_pool else ([], [])
        if not ask_pool and (look := subject.sweep and subject.sweep.look) and job.id in look.unmatchable:
            found = [look.reason]
        analyze = f"HTCondor's own analysis: `condor_q -better-analyze {about.condor_id}`"
        return Verdict.WAITING, evidence + found, [*advice, analyze]
    if job.is_suspended:
        return (
            Verdict.SUSPENDED,
            ["It is suspended, by a person or by its machine."],
            advise(Verdict.SUSPENDED, case, about),
        )
    if job.role and job.role.takes_no_slot:
        return (
            Verdict.NOT_ENOUGH_DATA,
            ["It runs on the access point, and takes no slot."],
            ["Nothing measures it."],
        )
    if subject.told and (subject.record.settled or subject.told.verdict is not Verdict.NOT_ENOUGH_DATA):
        told = subject.told
        evidence = [_evidence_from_feed(job, told, now), *explanation.evidence(told.verdict, case, about)]
        return told.verdict, evidence, advise(told.verdict, case, about)
    verdict = judge(case)
    evidence = explanation.evidence(verdict, case, about)
    if verdict is Verdict.LOW_CPU and not case.is_probed and subject.awaits_probe():
        return Verdict.NOT_ENOUGH_DATA, evidence, ["It has just ended. Ask again after the next poll."]
    if job.state.is_final and job.state is not JobState.DONE:
        evidence.insert(0, f"It ended as {job.state}: {job.reason or job.cause}")
    # Nothing measures a job before its program starts, or after that has ended.
    unmeasured = verdict is Verdict.NOT_ENOUGH_DATA or subject.record.run.has_ended
    if ask_pool and unmeasured and job.state is JobState.RUNNING and (moving := _transfer(job, settings)):
        seconds = max(0, now - (moving.since or now))
        doing = "waiting for its turn to transfer" if moving.queued else "transferring"
        evidence.append(
            f"It is {doing} its {moving.files}" + (f", for {duration(seconds)} now." if seconds else ".")
        )
        if seconds >= settings.period_seconds:
            verdict = Verdict.TRANSFER_BOUND
    if job.started_at is None:
        return verdict, evidence, ["It never started, so there is nothing to measure."]
    return verdict, evidence, advise(verdict, case, about)


def _evidence_from_feed(job: Job, told: CurrentUsage, now: float) -> str:
    """The job's ad lags behind what its probe has told the owner's service."""
    cores = told.figures.get("cpu_cores")
    use = "" if cores is None else f", with {cores:.2f} cores in use"
    return (
        f"So the service of {job.user} found it {duration(max(1, now - (told.sampled_at or now)))} ago{use}. "
        f"`htco diagnose {job.job_id}` shows {job.user} the probe's evidence."
    )


def _transfer(job: Job, settings: Settings) -> slots.FileTransfer | None:
    try:
        return slots.transfer_under_way(
            job.schedd, job.cluster or 0, job.proc or 0, settings.schedd_timeout_seconds
        )
    except UnavailableError:
        return None


def _matches(job: Job, settings: Settings) -> tuple[list[str], list[str]]:
    try:
        found = slots.matches(job.schedd, job.cluster or 0, job.proc or 0, settings.schedd_timeout_seconds)
    except UnavailableError as error:
        return [f"Whether any machine matches is not known. {error}"], []
    if found is None:
        return ["It has left the queue since the last poll."], []
    finding = matching.judge(found)
    return [finding.evidence], [finding.advice]


def _records_named(store: Store, settings: Settings, name: str, but: Job) -> list[UsageRecord]:
    with store.read() as session:
        is_job = names_a_job(name) and sweeps.find(session, name) is None
        done = [] if is_job else lookups.done_in_sweep(session, sweeps.get(session, name).id, but=but)
        found = records(session, settings, done)
    if is_job:
        found = [find_anywhere(store, settings, name).record]
    if not any(record.job.started_at for record in found):
        raise InputError(
            f"{name} has no run to compare with yet. Name a job that started, or a sweep with done items."
        )
    return found


def _profile(record: UsageRecord, now: float) -> Profile:
    job = record.job
    running = job.state is JobState.RUNNING and job.started_at is not None
    return profile(
        record.summary,
        host=job.host,
        run_seconds=max(0, now - (job.started_at or now)) if running else record.run_seconds,
        queue_seconds=job.started_at and max(0, job.started_at - job.submitted_at - job.evicted_seconds),
        evictions=job.evictions,
    )
