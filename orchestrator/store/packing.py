"""Spans as short text, since every finished job keeps some."""

from collections.abc import Iterable

from orchestrator.core.usage.samples import Source, Span

# Append only: a stored span names its figures by position. The commonest come first.
_ORDER = """
cpu_user_seconds cpu_system_seconds peak_memory_bytes peak_disk_bytes transfer_in_bytes transfer_out_bytes
transfer_seconds read_bytes write_bytes read_ops write_ops disk_read_bytes disk_write_bytes major_faults
probe_cpu_seconds probe_memory_bytes samples low_samples blocked_samples cpu_wait_seconds max_cpu_cores
memory_bytes max_memory_bytes swap_bytes max_swap_bytes threads max_threads cache_bytes max_cache_bytes
oom_kills gpus_busy max_gpus_busy gpu_memory_bytes max_gpu_memory_bytes lifetime_gpus_busy cpu_cores
granted_memory_bytes granted_cpus
"""
ORDER = _ORDER.split()
SOURCES = {source.value[0]: source for source in Source}


def pack(spans: Iterable[Span]) -> str:
    return ";".join(
        ",".join(
            [
                span.source.value[0],
                _short(span.end),
                _short(span.seconds),
                *(_short(span.figures[name]) if name in span.figures else "" for name in ORDER),
            ]
        ).rstrip(",")
        for span in spans
    )


def unpack(text: str) -> list[Span]:
    spans = []
    for packed in filter(None, text.split(";")):
        source, end, seconds, *cells = packed.split(",")
        figures = {name: float(cell) for name, cell in zip(ORDER, cells, strict=False) if cell}
        spans.append(Span(source=SOURCES[source], end=float(end), seconds=float(seconds), figures=figures))
    return spans


def _short(value: float) -> str:
    return f"{value:.0f}" if value >= 1000 else f"{value:.3f}".rstrip("0").rstrip(".")
