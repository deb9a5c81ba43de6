"""Folds the samples of a job's current run into a total, periods and a window of the recent past."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from orchestrator.core.units import KIB
from orchestrator.core.usage.figures import COUNTERS, MEANS, RATES
from orchestrator.core.usage.samples import Picture, Sample, Source, Span, Summary, joined

NEARLY = 0.9  # this share of a period counts as a whole one, since reports come a little early or late
# Beyond these ages a source has gone silent. Job ads may lag by 20 minutes, and slot ads by 5.
SILENT_SECONDS = {Source.PROBE: 120, Source.JOB_AD: 2700, Source.SLOT_AD: 900}
_STEP_BYTES = 256 * KIB  # a smaller change is noise
_RISES = 3  # fewer rises are a jump, and no steady growth


@dataclass(kw_only=True)
class Track:
    """What one source has said about the run."""

    last: Sample
    total: Span
    period: Span  # the period that is still open
    closes_at: float  # when that period ends
    recent: list[Span]  # just enough to cover a period


@dataclass(kw_only=True)
class RunUsage:
    """What all sources have said about one run of a job."""

    id: int | None = None
    tracks: dict[Source, Track] = field(default_factory=dict)

    def add(self, sample: Sample, period_seconds: float) -> list[Span]:
        """Returns the periods that this sample closes. Repeated and late samples change nothing."""
        closed: list[Span] = []
        if self.id is not None and sample.run is not None and sample.run < self.id:
            return closed
        if self._is_over_before(sample):
            closed = self.open_periods()
            self.id = None
            self.tracks = {}
        self.id = sample.run or self.id
        track = self.tracks.get(sample.source)
        step = _step(track.last if track else None, sample)
        if step is None:
            return closed
        if track is None:
            self.tracks[sample.source] = Track(
                last=sample, total=step, period=step, closes_at=step.start + period_seconds, recent=[step]
            )
            return closed
        middle = step.end - step.seconds / 2
        # A run's last moments are too short to be a period of their own.
        if middle >= track.closes_at and not (sample.final and step.seconds < period_seconds / 10):
            if sample.source is self.period_source:
                closed.append(track.period)
            track.period = step
            track.closes_at += ((middle - track.closes_at) // period_seconds + 1) * period_seconds
        else:
            track.period = track.period.then(step)
        track.last = sample
        track.total = track.total.then(step)
        if track.recent[-1].seconds < period_seconds / 5:
            step = track.recent.pop().then(step)
        track.recent.append(step)
        while sum(span.seconds for span in track.recent[1:]) >= NEARLY * period_seconds:
            del track.recent[0]
        return closed

    def _is_over_before(self, sample: Sample) -> bool:
        if sample.run is not None and self.id is not None:
            return sample.run != self.id
        ended = self.tracks.get(Source.EVENT_LOG)
        return ended is not None and (sample.run or sample.time) > ended.last.time

    @property
    def period_source(self) -> Source | None:
        return next((s for s in (Source.PROBE, Source.JOB_AD, Source.SLOT_AD) if s in self.tracks), None)

    def open_periods(self) -> list[Span]:
        return [self.tracks[self.period_source].period] if self.period_source else []

    def is_one_period(self, period_seconds: float) -> bool:
        return all(
            track.period.seconds == track.total.seconds < 2 * period_seconds for track in self.tracks.values()
        )

    @property
    def has_ended(self) -> bool:
        return any(track.last.final for track in self.tracks.values())

    @property
    def picture(self) -> Picture | None:
        return self.tracks[Source.PROBE].last.picture if Source.PROBE in self.tracks else None

    def summary(self, period_seconds: float) -> Summary:
        """Rank a source that saw the run's end first, and one that went silent before the others last."""
        newest = max((track.last.time for track in self.tracks.values()), default=0)
        ranked = sorted(
            self.tracks.values(),
            key=lambda track: (
                not track.last.final,
                newest - track.last.time > silent_after(track.last.source, period_seconds),
                list(Source).index(track.last.source),
            ),
        )
        return Summary(tuple(track.total for track in ranked))

    def window(self, period_seconds: float, now: float) -> Span | None:
        """The last period or so, from the best source that covers one and still speaks."""
        windows = {
            source: joined(track.recent)
            for source, track in self.tracks.items()
            if source is not Source.EVENT_LOG
            and track.total.seconds >= NEARLY * period_seconds
            and (track.last.final or now - track.last.time < silent_after(track.last.source, period_seconds))
        }
        job_ad = windows.get(Source.JOB_AD)
        slot_ad = windows.get(Source.SLOT_AD)
        # A slot ad shows one moment. It counts only if it shows more CPU use than the older job ad.
        if job_ad and slot_ad and slot_ad.end > job_ad.end:
            job_ad = max(job_ad, slot_ad, key=lambda span: span.cpu_cores or 0)
        return windows.get(Source.PROBE) or job_ad or slot_ad

    def trusted_until(self, source: Source, period_seconds: float) -> float:
        track = self.tracks[source]
        return track.last.time + silent_after(track.last.source, period_seconds)

    def latest(self, period_seconds: float) -> tuple[Span, dict[str, float]] | None:
        """The freshest step, and the run's totals with that step's levels and rates."""
        spans = self.summary(period_seconds).spans
        if not spans:
            return None
        tracks = [self.tracks[span.source] for span in spans]
        best = tracks[0] if spans[0].source is Source.PROBE else max(tracks, key=lambda t: t.last.time)
        step = best.recent[-1]
        figures = {
            name: value
            for span in reversed(spans)
            for name, value in span.figures.items()
            if name not in MEANS
        }
        figures |= {name: value for name, value in best.last.figures.items() if name in MEANS}
        if step.cpu_cores is not None:
            figures["cpu_cores"] = step.cpu_cores
        for total, name in RATES.items():
            if (rate := step.rate(total)) is not None:
                figures[name] = rate
        return step, figures


def silent_after(source: Source, period_seconds: float) -> float:
    """Seconds without a sample after which a source no longer speaks for the present."""
    return 2 * period_seconds + SILENT_SECONDS.get(source, 0)


def _step(last: Sample | None, sample: Sample) -> Span | None:
    """What happened between two distinct samples, or between the counters' origin and the first."""
    if last is not None and (sample.time, sample.final) <= (last.time, last.final):
        return None
    if sample.origin is None:  # a slot ad, which has no counters
        start = (last or sample).time
        before = {}
    elif last is not None and last.origin == sample.origin:
        start = last.time
        before = last.figures
    else:
        start = sample.origin
        before = {}
    figures = _growth(before, sample.figures)
    return Span(source=sample.source, end=sample.time, seconds=max(0, sample.time - start), figures=figures)


def _growth(before: dict[str, float], now: dict[str, float]) -> dict[str, float]:
    """The figures of `now`, with each counter less its value in `before`."""
    return {
        name: max(0, value - before.get(name, 0)) if name in COUNTERS else value
        for name, value in now.items()
    }


def without_overlaps(periods: list[Span]) -> list[Span]:
    """Sort the periods, oldest first. Where two sources cover the same time, keep the better source's."""
    kept: list[Span] = []
    for source in Source:
        better = list(kept)
        kept += [
            period
            for period in periods
            if period.source is source
            and period.seconds > 0
            and not any(other.start < period.end - period.seconds / 2 < other.end for other in better)
        ]
    return sorted(kept, key=lambda period: period.end)


def whole_run(summary: Summary, period_seconds: float) -> Span | None:
    """The span to judge a finished run by; None if it is shorter than a period.

    Only the probe can tell why CPU use was low. So its account stands even without its last report,
    unless it had gone silent well before the end.
    """
    span = summary.cpu
    probed = next((one for one in summary.spans if one.source is Source.PROBE), None)
    if span and probed and probed.cpu_cores is not None:
        is_current = span.end - probed.end <= silent_after(Source.PROBE, period_seconds)
        span = probed if is_current else span
    return span if span and span.seconds >= NEARLY * period_seconds else None


def with_late(settled: Summary, late: Summary) -> Summary:
    """Add the final samples that arrived after a run was summed up."""
    spans = {span.source: span for span in settled.spans}
    for span in late.spans:
        known = spans.get(span.source)
        if span.source is Source.PROBE and (known is None or span.end > known.end + 1):
            spans.pop(span.source, None)
            spans = {span.source: _completed(known, span) if known else span} | spans
        elif known is None:
            spans[span.source] = span
    return Summary(tuple(spans.values()))


def _completed(known: Span, last: Span) -> Span:
    """A report's counters cover the whole run, its means and maxima only the time since the last one."""
    rest = _growth(known.figures, last.figures)
    return known.then(replace(last, seconds=last.end - known.end, figures=rest))


def condensed(summary: Summary) -> Summary:
    """Drop each figure that a more trusted source also has. The probe's all stay, for the verdict."""
    spans = (
        span
        if span.source is Source.PROBE
        else replace(span, figures={k: v for k, v in span.figures.items() if summary.holder(k) is span})
        for span in summary.spans
    )
    return Summary(tuple(span for span in spans if span.figures))


def growth_bytes_per_second(spans: Sequence[Span]) -> float | None:
    """`spans` are the probe's latest, oldest first. A span's mean lies halfway to its peak, so both count."""
    known = [span for span in spans if {"memory_bytes", "max_memory_bytes"} <= span.figures.keys()]
    levels = [span.figures[name] for span in known for name in ("memory_bytes", "max_memory_bytes")]
    steps = [later - earlier for earlier, later in pairwise(levels)]
    if sum(step > _STEP_BYTES for step in steps) < _RISES or min(steps) < -_STEP_BYTES:
        return None
    # Only the later half counts, since many programs grow fast while they start.
    middle = known[(len(known) - 1) // 2]
    grown = levels[-1] - middle.figures["max_memory_bytes"]
    return grown / (known[-1].end - middle.end) if grown > _STEP_BYTES else None
