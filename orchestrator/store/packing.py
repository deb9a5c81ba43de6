"""Spans as short text, since every finished job keeps some."""

from collections.abc import Iterable

from orchestrator.core.usage.figures import NAMES
from orchestrator.core.usage.samples import Source, Span

SOURCES = {source.value[0]: source for source in Source}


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
