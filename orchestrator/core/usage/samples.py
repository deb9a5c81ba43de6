"""What a job uses: samples, and spans of time with their figures. Unknown ones are absent."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import reduce

from orchestrator.core.usage.figures import COUNTERS, MEANS


class Source(StrEnum):
    """Where a sample comes from. The members are in order of trust, the best first."""

    PROBE = "probe"
    EVENT_LOG = "event_log"
    JOB_AD = "job_ad"
    SLOT_AD = "slot_ad"


@dataclass(frozen=True, slots=True)
class Picture:
    """The job's processes as the probe last saw them."""

    processes: tuple[tuple[int, str, str, int], ...]  # id, name, state, threads
    waits: tuple[tuple[str, str, int], ...]  # state, kernel wait reason, threads


@dataclass(frozen=True, kw_only=True, slots=True)
class Sample:
    source: Source
    time: float  # when it was measured, not when we heard of it
    origin: float | None  # when its counters were zero; a checkpoint restart moves it within one run
    run: int | None  # the run's JobCurrentStartDate, which events do not carry
    final: bool = False
    figures: dict[str, float]
    picture: Picture | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Span:
    source: Source
    end: float
    seconds: float
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def start(self) -> float:
        return self.end - self.seconds

    def total(self, *names: str) -> float | None:
        if not all(name in self.figures for name in names):
            return None
        return sum(self.figures[name] for name in names)

    def rate(self, *names: str) -> float | None:
        total = self.total(*names)
        return None if total is None or self.seconds <= 0 else total / self.seconds

    @property
    def cpu_seconds(self) -> float | None:
        return self.total("cpu_user_seconds", "cpu_system_seconds")

    @property
    def cpu_cores(self) -> float | None:
        counted = self.rate("cpu_user_seconds", "cpu_system_seconds")
        return self.figures.get("cpu_cores") if counted is None else counted

    def then(self, later: "Span") -> "Span":
        figures = self.figures | later.figures
        seconds = self.seconds + later.seconds
        for name in self.figures.keys() & later.figures.keys():
            old = self.figures[name]
            new = later.figures[name]
            if name in COUNTERS:
                figures[name] = old + new
            elif name not in MEANS:
                figures[name] = max(old, new)
            elif seconds > 0:
                figures[name] = (old * self.seconds + new * later.seconds) / seconds
        return Span(source=later.source, end=later.end, seconds=seconds, figures=figures)


def joined(spans: Iterable[Span]) -> Span:
    return reduce(Span.then, spans)


@dataclass(frozen=True, slots=True)
class Summary:
    """A whole run as each source saw it, most trusted first."""

    spans: tuple[Span, ...] = ()

    def holder(self, name: str) -> Span | None:
        return next((span for span in self.spans if name in span.figures), None)

    def get(self, name: str) -> float | None:
        span = self.holder(name)
        return None if span is None else span.figures[name]

    @property
    def cpu(self) -> Span | None:
        """The span to take CPU use from."""
        return self.holder("cpu_user_seconds") or self.holder("cpu_cores")
