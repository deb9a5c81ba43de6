"""Folds the samples of a job's current run into a total, periods and a window of the recent past."""

from dataclasses import dataclass, field, replace

from orchestrator.core.usage.samples import COUNTERS, MEANS, Picture, Sample, Source, Span, Summary, joined

NEARLY = 0.9  # of a period counts as one, since reports come a little early or late
# Beyond these ages a source has gone silent. Job ads may lag by 20 minutes, and slot ads by 5.
SILENT_SECONDS = {Source.PROBE: 120, Source.JOB_AD: 2700, Source.SLOT_AD: 900}


@dataclass(kw_only=True)
class Track:
    """What one source has said about the run."""

    last: Sample
    total: Span
    period: Span  # the open one
    closes_at: float  # when that period does
    recent: list[Span]  # just enough to cover a period


@dataclass(kw_only=True)
class Run:
    id: int | None = None
    tracks: dict[Source, Track] = field(default_factory=dict)

    def add(self, sample: Sample, period_seconds: float) -> list[Span]:
        """Returns the periods that this sample closes. Repeated and late samples change nothing."""
        closed: list[Span] = []
        if self.id is not None and sample.run is not None and sample.run < self.id:
            return closed
        if self._is_over_before(sample):
            closed = self.open_periods()
            self.id, self.tracks = None, {}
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
        track.last, track.total = sample, track.total.then(step)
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
        """A source that saw the end outranks one that did not, and so does one that outlasted it."""
        newest = max((track.last.time for track in self.tracks.values()), default=0)
        ranked = sorted(
            self.tracks.values(),
            key=lambda track: (
                not track.last.final,
                newest - track.last.time > _patience(track, period_seconds),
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
            and (track.last.final or now - track.last.time < _patience(track, period_seconds))
        }
        job_ad, slot_ad = windows.get(Source.JOB_AD), windows.get(Source.SLOT_AD)
        # A slot ad is a glimpse: it may clear a job whose ad is behind, but not accuse it.
        if job_ad and slot_ad and slot_ad.end > job_ad.end:
            job_ad = max(job_ad, slot_ad, key=lambda span: span.cpu_cores or 0)
        return windows.get(Source.PROBE) or job_ad or slot_ad

    def trusted_until(self, source: Source, period_seconds: float) -> float:
        track = self.tracks[source]
        return track.last.time + _patience(track, period_seconds)

    def latest(self, period_seconds: float) -> tuple[Span, dict[str, float]] | None:
        """The freshest step, and the run's totals with that step's levels and CPU rate."""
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
        return step, figures


def _patience(track: Track, period_seconds: float) -> float:
    return 2 * period_seconds + SILENT_SECONDS.get(track.last.source, 0)


def _step(last: Sample | None, sample: Sample) -> Span | None:
    """What happened between two distinct samples, or between the counters' origin and the first."""
    if last is not None and (sample.time, sample.final) <= (last.time, last.final):
        return None
    if sample.origin is None:  # a glimpse, without counters
        start, before = (last or sample).time, {}
    elif last is not None and last.origin == sample.origin:
        start, before = last.time, last.figures
    else:
        start, before = sample.origin, {}
    figures = {
        name: max(0, value - before.get(name, 0)) if name in COUNTERS else value
        for name, value in sample.figures.items()
    }
    return Span(source=sample.source, end=sample.time, seconds=max(0, sample.time - start), figures=figures)


def without_overlaps(periods: list[Span]) -> list[Span]:
    """Oldest first. Where a better source spoke up later, its account of the same time stands."""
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


def condensed(summary: Summary) -> Summary:
    """Keep each figure only where it is read from."""
    spans = (
        replace(span, figures={k: v for k, v in span.figures.items() if summary.holder(k) is span})
        for span in summary.spans
    )
    return Summary(tuple(span for span in spans if span.figures))
