"""The values of one scrape, as a collector for prometheus_client."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import Metric, Sample
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from orchestrator.core.text import one_line
from orchestrator.store.counters import BUCKETS
from workers.web.exporter.catalog import CATALOG

Labels = tuple[str, ...]  # values, in the catalog's order

LONGEST_LABEL = 100
_JOB_LABELS = ("schedd", "job_id")
_TAG = re.compile(r"<(?=[A-Za-z/!])")
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


def label(text: str, longest: int = 500) -> str:
    """Return a user's text as a label. It goes into mail and chat, whose templates we do not know."""
    return _TAG.sub("< ", one_line(text)[:longest])


class Metrics(Collector):
    def __init__(self) -> None:
        self._values: dict[str, dict[Labels, float]] = {name: {} for name in CATALOG}
        self._histograms: dict[str, dict[Labels, dict[str, float]]] = {name: {} for name in CATALOG}

    def set(self, name: str, labels: Labels, value: float | None) -> None:
        """A value that is not known is left out."""
        if value is not None:
            self._values[name][labels] = value

    def add(self, name: str, labels: Labels, amount: float) -> None:
        values = self._values[name]
        values[labels] = values.get(labels, 0) + amount

    def raise_to(self, name: str, labels: Labels, least: float) -> None:
        values = self._values[name]
        values[labels] = max(values.get(labels, 0), least)

    def histogram(self, name: str, labels: Labels) -> dict[str, float]:
        """The histogram's parts, to fill in: its "sum", and each bucket's own count by the bucket's bound."""
        return self._histograms[name].setdefault(labels, {})

    def text(self) -> bytes:
        return generate_latest(self) + "".join(self._job_lines()).encode()

    def _job_lines(self) -> Iterator[str]:
        """Nine samples in ten are per job, and prometheus_client would check and escape a job's labels anew
        for each. A scrape of 500 jobs should take under 0.2 s: benchmarks/scrape.py gave 0.25 s with the
        library's formatting, and 0.07 s with this. All other metrics go through the library."""

        @cache
        def braces(schedd: str, job_id: str) -> str:
            return f'{{job_id="{job_id}",schedd="{schedd.translate(_ESCAPES)}"}}'

        for name, (kind, names, help) in CATALOG.items():
            if names == _JOB_LABELS:
                yield f"# HELP {name} {help}\n# TYPE {name} {kind}\n"
                yield from (
                    f"{name}{braces(*job)} {value:.15g}\n" for job, value in self._values[name].items()
                )

    def collect(self) -> Iterator[Metric]:
        for name, (kind, names, help) in CATALOG.items():
            if names == _JOB_LABELS:
                continue
            family = Metric(name.removesuffix("_total"), help, kind)
            if kind == "histogram":
                for labels, parts in self._histograms[name].items():
                    family.samples += _histogram(name, dict(zip(names, labels, strict=True)), parts)
            else:
                for labels, value in self._values[name].items():
                    family.samples.append(Sample(name, dict(zip(names, labels, strict=True)), value))
            yield family


def _histogram(name: str, labels: dict[str, str], parts: dict[str, float]) -> Iterator[Sample]:
    bounds = [*map(str, BUCKETS[name]), "+Inf"]
    counts = list(accumulate(parts.get(bound, 0) for bound in bounds))
    for bound, count in zip(bounds, counts, strict=True):
        yield Sample(f"{name}_bucket", labels | {"le": floatToGoString(bound)}, count)  # type: ignore[no-untyped-call]
    yield Sample(f"{name}_sum", labels, parts.get("sum", 0))
    yield Sample(f"{name}_count", labels, counts[-1])
