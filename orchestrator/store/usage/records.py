"""One job's usage in memory, the inbox included, so that readers never wait for `record_usage`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.units import MIB
from orchestrator.core.usage import folding
from orchestrator.core.usage.diagnosis import Case
from orchestrator.core.usage.figures import NAMES
from orchestrator.core.usage.folding import RunUsage, whole_run, with_late, without_overlaps
from orchestrator.core.usage.samples import Sample, Source, Span, Summary
from orchestrator.store import bulk
from orchestrator.store.polling.jobs import by_ids
from orchestrator.store.tables import Job, JobUsage, UsageInbox, UsagePeriod
from orchestrator.store.usage.inbox import SAMPLE

NoteReader = Callable[[str], Sample | None]

RUN = TypeAdapter(RunUsage)
REAL_REQUEST_MIB = 16  # less is HTCondor's default, the size of the executable
CLOCK_SLACK_SECONDS = 3600  # between the access point and an execute node
SOURCES = {source.value[0]: source for source in Source}


@dataclass(kw_only=True)
class UsageRecord:
    job: Job
    period_seconds: float
    run: RunUsage = field(default_factory=RunUsage)
    settled: Summary | None = None
    closed: list[Span] = field(default_factory=list)  # periods that are not stored yet

    @classmethod
    def of(cls, job: Job, usage: JobUsage | None, period_seconds: float) -> "UsageRecord":
        record = cls(job=job, period_seconds=period_seconds)
        if usage and usage.run:
            record.run = RUN.validate_json(usage.run)
        elif usage and usage.summary is not None:
            record.settled = Summary(tuple(unpack(usage.summary)))
        return record

    def take(self, entries: Iterable[UsageInbox], read_note: NoteReader) -> None:
        samples = []
        for entry in entries:
            sample = SAMPLE.validate_json(entry.sample) if entry.sample else read_note(entry.note or "")
            if sample is None:
                continue
            if sample.source is Source.EVENT_LOG and sample.origin is None:  # older schedds do not say
                sample = replace(sample, origin=min(self.job.started_at or sample.time, sample.time))
            earliest = self.job.submitted_at - CLOCK_SLACK_SECONDS
            times = [time for time in (sample.origin, sample.run, sample.time) if time is not None]
            if earliest <= min(times) and max(times) <= entry.received_at + CLOCK_SLACK_SECONDS:
                samples.append(sample)
        for sample in sorted(samples, key=lambda sample: (sample.time, sample.final)):
            if self.settled is None or sample.final:
                self.closed += self.run.add(sample, self.period_seconds)

    @property
    def summary(self) -> Summary:
        fresh = self.run.summary(self.period_seconds)
        if self.settled is None:
            return fresh if self.is_of_this_run else Summary()
        return with_late(self.settled, fresh)

    @property
    def is_of_this_run(self) -> bool:
        started_at = self.job.started_at if self.job.state is JobState.RUNNING else None
        return any(track.last.time >= (started_at or 0) for track in self.run.tracks.values())

    @property
    def cpus(self) -> int:
        """A request such as `TARGET.Cpus` has no value until the job runs."""
        return max(1, self.job.request_cpus or int(self.summary.get("granted_cpus") or 1))

    @property
    def memory_limit_bytes(self) -> float | None:
        requested = self.job.request_memory_mib or 0
        return self.summary.get("granted_memory_bytes") or (
            requested * MIB if requested >= REAL_REQUEST_MIB else None
        )

    @property
    def run_seconds(self) -> float | None:
        """The run time is None until the job has finished."""
        job = self.job
        return (
            None if job.started_at is None or job.ended_at is None else max(0, job.ended_at - job.started_at)
        )

    def case(self, now: float) -> Case:
        job = self.job
        summary = self.summary
        finished = job.state is not JobState.RUNNING
        if finished:
            window = whole_run(summary, self.period_seconds)
        else:
            window = self.run.window(self.period_seconds, now) if self.is_of_this_run else None
        probed = None if finished or not self.is_of_this_run else self.run.tracks.get(Source.PROBE)
        return Case(
            window=window,
            summary=summary,
            cpus=self.cpus,
            gpus=job.request_gpus or 0,
            memory_bytes=self.memory_limit_bytes,
            finished=finished,
            killed_for_memory=finished and job.cause is Cause.MEMORY,
            period_seconds=self.period_seconds,
            growth_bytes_per_second=folding.growth_bytes_per_second(probed.recent) if probed else None,
        )

    def periods(self, session: Session) -> list[Span]:
        """Return the periods of all the job's runs, as far as they have not expired."""
        stored = session.exec(select(UsagePeriod).where(UsagePeriod.job == self.job.id))
        periods = [replace(span, end=row.ended_at) for row in stored for span in unpack(row.span)]
        periods += self.closed + self.run.open_periods()
        whole = self.summary.cpu  # stands in for a run of one period, which is not stored twice
        if (
            whole
            and whole.seconds < 2 * self.period_seconds
            and not any(period.end > whole.start + 1 for period in periods)
        ):
            periods.append(whole)
        return without_overlaps(periods)


def load_records(
    session: Session, jobs: Sequence[Job], period_seconds: float, read_note: NoteReader
) -> list[UsageRecord]:
    records = []
    for chunk in bulk.of(jobs):
        ids = [job.id for job in chunk]
        usages = {
            usage.job: usage for usage in session.exec(select(JobUsage).where(col(JobUsage.job).in_(ids)))
        }
        entries = _by_job(session.exec(select(UsageInbox).where(col(UsageInbox.job).in_(ids))))
        for job in chunk:
            records.append(UsageRecord.of(job, usages.get(job.id), period_seconds))
            records[-1].take(entries.get(job.id, ()), read_note)
    return records


def summaries(
    session: Session, ids: Sequence[int], period_seconds: float, read_note: NoteReader
) -> dict[int, Summary]:
    """Return the summaries of the jobs that have figures. Settled ones are not loaded whole, for speed."""
    is_dense = bool(ids) and max(ids) - min(ids) < 2 * len(ids)  # a range is much quicker than a list
    wanted = set(ids)

    def among(job: Any) -> Any:
        return col(job).between(min(ids), max(ids)) if is_dense else col(job).in_(ids)

    found = session.exec(select(JobUsage.job, JobUsage.summary, JobUsage.run).where(among(JobUsage.job)))
    stored = [row for row in found if row[0] in wanted]
    unsettled = {job for job, _, run in stored if run}
    unsettled |= wanted & set(session.exec(select(UsageInbox.job).where(among(UsageInbox.job))))
    records = load_records(session, by_ids(session, list(unsettled)), period_seconds, read_note)
    settled = {job: Summary(tuple(unpack(summary))) for job, summary, _ in stored if summary}
    return settled | {record.job.id: record.summary for record in records}


def _by_job(entries: Iterable[UsageInbox]) -> dict[int, list[UsageInbox]]:
    grouped: dict[int, list[UsageInbox]] = {}
    for entry in entries:
        grouped.setdefault(entry.job, []).append(entry)
    return grouped


def pack(spans: Iterable[Span]) -> str:
    return ";".join(
        ",".join(
            [
                span.source.value[0],
                _short(span.end),
                _short(span.seconds),
                *(_short(span.figures[name]) if name in span.figures else "" for name in NAMES),
            ]
        ).rstrip(",")
        for span in spans
    )


def unpack(text: str) -> list[Span]:
    spans = []
    for packed in filter(None, text.split(";")):
        source, end, seconds, *cells = packed.split(",")
        figures = {name: float(cell) for name, cell in zip(NAMES, cells, strict=False) if cell}
        spans.append(Span(source=SOURCES[source], end=float(end), seconds=float(seconds), figures=figures))
    return spans


def _short(value: float) -> str:
    return f"{value:.0f}" if value >= 1000 else f"{value:.3f}".rstrip("0").rstrip(".")
