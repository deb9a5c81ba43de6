"""What one job uses: its whole run, and each period."""

import time

from orchestrator.core.usage.samples import Span
from orchestrator.explain.subject import find_anywhere
from orchestrator.host.settings import Settings
from orchestrator.results import Figures, Measured, Resources
from orchestrator.store.database import Store


def resources(store: Store, settings: Settings, job: str, *, ask_pool: bool = True) -> Resources:
    """A figure that is not known is left out."""
    subject = find_anywhere(store, settings, job, ask_pool=ask_pool)
    case = subject.record.case(time.time())
    summary: Figures = {}
    sources: dict[str, Measured] = {}
    for span in reversed(case.summary.spans):
        figures = figures_of(span)
        if span is not case.summary.cpu:
            figures = {name: value for name, value in figures.items() if name not in ("cpu_cores", "seconds")}
        summary |= figures
        sources |= {name: {"source": span.source, "time": span.end} for name in figures}
    if case.out_of_memory or "oom_kills" in summary or subject.job.exit_code == 0:
        summary["out_of_memory"] = case.out_of_memory
    return {
        "job": subject.describe(),
        "summary": summary,
        "sources": sources,
        "no_probe": subject.no_probe(),
        "periods": [
            {"start": period.start, "end": period.end, "source": period.source, **figures_of(period)}
            for period in subject.periods
        ],
    }


def figures_of(span: Span) -> Figures:
    """The span's own figures, and those that follow from them."""
    samples = span.figures.get("samples")
    derived = {
        "seconds": span.seconds,
        "cpu_seconds": span.cpu_seconds,
        "cpu_cores": span.cpu_cores,
        "cpu_user_cores": span.rate("cpu_user_seconds"),
        "cpu_system_cores": span.rate("cpu_system_seconds"),
        "cpu_wait_cores": span.rate("cpu_wait_seconds"),
        "low_cpu_ratio": span.figures.get("low_samples", 0) / samples if samples else None,
        # Before the first sample, the probe's CPU time is all start-up, and a rate would mislead.
        "probe_cpu_cores": span.rate("probe_cpu_seconds") if samples else None,
    }
    return {name: round(value, 5) for name, value in (span.figures | derived).items() if value is not None}
