"""Find the job that a person means, with all that is known of it."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.condor.submit import containers
from orchestrator.condor.submit.wrap import why_not
from orchestrator.condor.usage import sample_from_note
from orchestrator.core.group.feed_overlay import CurrentUsage
from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.polling.evidence import JobId
from orchestrator.core.recovery import fallbacks
from orchestrator.core.recovery.fallbacks import WITHOUT_LAUNCHER, Launch
from orchestrator.core.units import KIB, MIB
from orchestrator.core.usage import brevity
from orchestrator.core.usage.diagnosis import Case
from orchestrator.core.usage.figures import NAMES
from orchestrator.core.usage.folding import without_overlaps
from orchestrator.core.usage.samples import Source, Span, Summary
from orchestrator.errors import InputError, UnavailableError
from orchestrator.explain import pool_jobs
from orchestrator.files import streams
from orchestrator.host.settings import Settings
from orchestrator.results import JobFacts
from orchestrator.store.database import Session, Store
from orchestrator.store.group import feeds
from orchestrator.store.polling import schedds
from orchestrator.store.status import lookups
from orchestrator.store.sweeps import sweeps
from orchestrator.store.tables import Item, Job, Sweep
from orchestrator.store.usage.records import UsageRecord, load_records

_JOB_ID = re.compile(r"(\d{1,9})(?:\.(\d{1,9}))?(?:@([^:\0]+)(?::(\d{1,9}))?)?", re.ASCII)
_ITEM = re.compile(r"(.+):(\d{1,9})", re.ASCII)


class UnknownJobError(InputError):
    """The database does not have the job, but the schedd may."""


@dataclass(frozen=True, kw_only=True)
class Subject:
    record: UsageRecord
    periods: list[Span]
    sweep: Sweep | None
    item: Item | None
    run: streams.Run | None  # what the job ran for that item
    attempts: Sequence[Job]  # the item's jobs, oldest first
    first_report_seconds: float = 0
    told: CurrentUsage | None = None  # the usage that its owner's feed reports

    @property
    def is_stored(self) -> bool:
        return self.job.id != 0

    @property
    def job(self) -> Job:
        return self.record.job

    def case(self, now: float) -> Case:
        """A feed's figures are those of the whole run so far."""
        case = self.record.case(now)
        return replace(case, window=self.periods[0]) if self.told and self.record.settled else case

    def no_probe(self) -> str | None:
        """Why the probe has not reported, if it has not."""
        if any(span.source is Source.PROBE for span in self.record.summary.spans):
            return None
        if self.job.stamped_sweep:
            return f"it reports to the service of {self.job.user}, which submitted this job"
        if self.sweep is None:
            return "htco did not submit this job"
        if reason := self._why_unprobed(self.sweep):
            return reason
        if self.job.started_at is None:
            return "the job has not started"
        if not self.job.state.is_final and time.time() - self.job.started_at < self.first_report_seconds:
            return "its first report is not due yet"
        image = containers.image(self.run.commands(containers.IMAGES).get) if self.run else ""
        return fallbacks.why_silent(self.job.launch, image, is_running=not self.job.state.is_final)

    def _why_unprobed(self, sweep: Sweep) -> str | None:
        """Why the job was submitted without the probe, if it was."""
        launch = self.job.launch
        if not sweep.options.probe and (launch in (None, Launch.OFF) or self.job.bundled):
            return "the sweep runs with --no-probe"
        of_commands = why_not(sweep.description) if launch in (None, Launch.UNFIT) else None
        return of_commands or (WITHOUT_LAUNCHER.get(launch) if launch else None) or self._why_spared()

    def _why_spared(self) -> str | None:
        if self.run is None or self.job.bundled or self.job.state is not JobState.DONE:
            return None
        is_spared = brevity.was_spared(self.run.index, self.record.run_seconds or 0)
        return brevity.WHY_SILENT if is_spared else None

    def awaits_probe(self) -> bool:
        """Whether the job has just ended, and the probe's files may not have been collected yet."""
        if self.sweep is None or self._why_unprobed(self.sweep):
            return False
        return self.job.state.is_final and self.record.settled is None

    def describe(self) -> JobFacts:
        job = self.job
        requests = {
            "cpus": job.request_cpus,
            "gpus": job.request_gpus,
            # HTCondor's default request only follows the usage.
            "memory_bytes": self.record.summary.get("granted_memory_bytes")
            or (job.request_memory_mib and job.request_memory_mib * MIB),
            "disk_bytes": job.request_disk_kib and job.request_disk_kib * KIB,
        }
        return {
            "job_id": job.job_id,
            "schedd": job.schedd,
            "sweep": self.sweep.name if self.sweep else None,
            "index": self.item.index if self.item else None,
            "user": job.user,
            "state": job.state,
            "host": job.host,
            "command": self._command(),
            "requests": {name: value for name, value in requests.items() if value},
            "submitted_at": job.submitted_at,
            "started_at": job.started_at,
            "ended_at": job.ended_at,
            "evictions": job.evictions,
            "attempts": [
                {"job_id": one.job_id, "host": one.host, "state": one.state} for one in self.attempts
            ],
        }

    def _command(self) -> str | None:
        return self.run.command_line() if self.run else self.job.command


def records(session: Session, settings: Settings, jobs: Sequence[Job]) -> list[UsageRecord]:
    return load_records(session, jobs, settings.period_seconds, sample_from_note)


def names_a_job(text: str) -> bool:
    return bool(_JOB_ID.fullmatch(text) or _ITEM.fullmatch(text))


def find_subject(session: Session, settings: Settings, text: str) -> Subject:
    """`text` is CLUSTER.PROC[@SCHEDD[:INDEX]], or NAME:INDEX for that item's latest job."""
    item: Item | None
    if match := _JOB_ID.fullmatch(text):
        job = _by_id(session, int(match[1]), int(match[2] or 0), match[3])
        item = lookups.item_of(session, job, int(match[4]) if match[4] else None)
        attempts = lookups.submitted_jobs(session, item) if item else [job]
    elif match := _ITEM.fullmatch(text):
        item = lookups.item_at(session, sweeps.get(session, match[1]), int(match[2]))
        if item is None:
            raise InputError(f"{match[1]} has no item {match[2]}. `htco items {match[1]}` lists them.")
        attempts = lookups.submitted_jobs(session, item)
        if not attempts:
            raise InputError(
                f"{text} is {item.state} and has had no job. `htco status {match[1]}` shows the sweep."
            )
        job = attempts[-1]
    else:
        raise InputError(
            f"{text!r} is not a job. Write CLUSTER.PROC or NAME:INDEX, such as 1234.0 or scan:17."
        )
    (record,) = records(session, settings, [job])
    sweep = lookups.sweep_of(session, job)
    run = streams.run_of(session, sweep, item, job) if sweep and item else None
    periods = record.periods(session)
    fed = feeds.usage_of(session, job, time.time())
    if fed and fed.source and fed.sampled_at and job.started_at:
        figures = {name: value for name in NAMES if (value := fed.figures.get(name)) is not None}
        seconds = max(0, fed.sampled_at - job.started_at)
        periods = [Span(source=Source(fed.source), end=fed.sampled_at, seconds=seconds, figures=figures)]
        record = UsageRecord(job=job, period_seconds=settings.period_seconds, settled=Summary(tuple(periods)))
    return Subject(
        record=record,
        periods=periods,
        sweep=sweep,
        item=item,
        run=run,
        attempts=attempts,
        told=fed,
        first_report_seconds=2 * settings.sample_seconds + settings.poll_seconds,
    )


def find_anywhere(store: Store, settings: Settings, text: str, *, ask_pool: bool = True) -> Subject:
    """Like `find_subject`, but ask the schedd about a job that is not known, or is no longer followed."""
    match = _JOB_ID.fullmatch(text)
    known = None
    with store.read() as session:
        if not ask_pool:
            return find_subject(session, settings, text)
        try:
            known = find_subject(session, settings, text)
        except UnknownJobError as error:
            unknown = error
        else:
            polled_at = schedds.get(session, known.job.schedd).polled_at or 0
            if known.sweep or not known.job.open or time.time() - polled_at < 3 * settings.poll_seconds:
                return known
    assert match
    job_id = JobId(int(match[1]), int(match[2] or 0))
    try:
        record = pool_jobs.look_up(settings, job_id, known.job.schedd if known else match[3])
    except UnavailableError as error:
        if known:
            return known
        raise InputError(f"{unknown} {error}") from None
    if record is None:
        if known:
            return known
        raise InputError(f"{unknown} The schedd has it neither in its queue nor in its history.")
    periods = without_overlaps(record.closed + record.run.open_periods())
    return Subject(record=record, periods=periods, sweep=None, item=None, run=None, attempts=[record.job])


def _by_id(session: Session, cluster: int, proc: int, schedd: str | None) -> Job:
    """Each schedd numbers its jobs by itself, and starts over when it loses its spool."""
    alike = lookups.jobs_with_id(session, cluster, proc)
    latest = {job.schedd: job for job in sorted(alike, key=lambda job: (job.open, job.id))}
    if schedd in latest:
        return latest[schedd]
    if schedd is None and len(latest) == 1:
        return latest.popitem()[1]
    choices = " or ".join(f"{job.job_id}@{name} ({job.user}, {job.state})" for name, job in latest.items())
    if not latest:
        raise UnknownJobError(
            f"htco knows no job {cluster}.{proc}. One of another schedd is {cluster}.{proc}@SCHEDD."
        )
    if schedd:
        raise UnknownJobError(f"htco knows no such job on {schedd}. Write {choices}.")
    raise InputError(f"Several schedds have a job with that id. Write {choices}.")
