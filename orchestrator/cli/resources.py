"""`resources`."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import click
from rich.table import Table

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.figures import headline, requested, sparkline
from orchestrator.cli.output import moment, print_json, show, table
from orchestrator.core.units import MIB, counted, duration, size
from orchestrator.core.usage.figures import FIGURES, Figure, Kind
from orchestrator.results import Figures, Resources

Format = Callable[[float], str]

_cores: Format = "{:.2f}".format
_whole: Format = "{:,.0f}".format
_share: Format = "{:.0%}".format
_calls: Format = partial(counted, noun="call")


def _format(figure: Figure) -> Format:
    units: dict[str, Format] = {"bytes": size, "seconds": duration}
    return units.get(figure.name.rpartition("_")[2], _cores if figure.kind is Kind.MEAN else _whole)


_MEANS = [(one.label, _format(one), one.name) for one in FIGURES if one.label and one.kind is Kind.MEAN]
_SUMS = [(one.label, _format(one), one.name) for one in FIGURES if one.label and one.kind is not Kind.MEAN]

# Label, format, the keys of the mean and of the maximum (the first that is known), and the request.
_LEVELS: tuple[tuple[str, Format, str, tuple[str, ...], str], ...] = (
    ("CPU, cores", _cores, "cpu_cores", ("max_cpu_cores",), "cpus"),
    ("  user", _cores, "cpu_user_cores", (), ""),
    ("  system", _cores, "cpu_system_cores", (), ""),
    ("  waiting", _cores, "cpu_wait_cores", (), ""),
    ("  low samples", _share, "low_cpu_ratio", (), ""),
    ("Threads", _whole, "threads", ("max_threads",), ""),
    ("Memory", size, "memory_bytes", ("peak_memory_bytes", "max_memory_bytes"), "memory_bytes"),
    ("Page cache", size, "cache_bytes", ("max_cache_bytes",), ""),
    ("Swap", size, "swap_bytes", ("max_swap_bytes",), ""),
    ("Disk", size, "", ("peak_disk_bytes",), "disk_bytes"),
    ("GPUs busy", _cores, "gpus_busy", ("max_gpus_busy",), "gpus"),
    ("GPUs busy, ever", _cores, "lifetime_gpus_busy", (), "gpus"),
    ("GPU memory", size, "gpu_memory_bytes", ("max_gpu_memory_bytes",), ""),
    *((label, form, name, (f"max_{name}",), "") for label, form, name in _MEANS),
)
# Label, format, key, and the details that may follow.
_TOTALS: tuple[tuple[str, Format, str, tuple[tuple[str, Format, str], ...]], ...] = (
    ("CPU time", duration, "cpu_seconds", (("in {}", duration, "seconds"),)),
    (
        "Read",
        size,
        "read_bytes",
        (("{}", _calls, "read_ops"), ("{} from disk", size, "disk_read_bytes")),
    ),
    (
        "Written",
        size,
        "write_bytes",
        (("{}", _calls, "write_ops"), ("{} to disk", size, "disk_write_bytes")),
    ),
    *((label, form, name, ()) for label, form, name in _SUMS),
    (
        "Probe's cost",
        duration,
        "probe_cpu_seconds",
        (("{} of a core", "{:.2%}".format, "probe_cpu_cores"), ("{}", size, "probe_memory_bytes")),
    ),
)
_COLUMNS: tuple[tuple[str, Format, str], ...] = (
    ("Length", duration, "seconds"),
    ("CPU", _cores, "cpu_cores"),
    ("Max", _cores, "max_cpu_cores"),
    ("Low", _share, "low_cpu_ratio"),
    ("Memory", size, "max_memory_bytes"),
    ("Cache", size, "max_cache_bytes"),
    ("Swap", size, "max_swap_bytes"),
    ("Read", size, "read_bytes"),
    ("Written", size, "write_bytes"),
    ("GPUs", _cores, "gpus_busy"),
)


@click.command()
@flags.job
@flags.as_json
def resources(job: str, as_json: bool) -> None:
    """Show a job's CPU, memory, IO and GPU use, period by period.

    JOB is CLUSTER.PROC, CLUSTER.PROC@SCHEDD or NAME:INDEX.
    """
    found = api.resources(job)
    if as_json:
        print_json(found)
        return
    show(headline(found["job"]))
    if found["no_probe"]:
        show(f"No report from the probe, which alone measures IO and swap: {found['no_probe']}.")
    if not found["summary"]:
        show("No usage has been reported for this run.")
    if found["summary"].get("out_of_memory"):
        show("It ran out of memory.")
    if levels := list(_levels(found)):
        show("", _without_empty_columns(("", "Average", "Max", "Requested", "By period", "Source"), levels))
    if totals := list(_totals(found)):
        show("", _without_empty_columns(("", "Total", "", "By period", "Source"), totals))
    if periods := found["periods"]:
        columns = [column for column in _COLUMNS if any(column[2] in period for period in periods)]
        rows = [
            (moment(period["start"])[5:], *(_shown(period, form, key) for _, form, key in columns))
            for period in periods
        ]
        show("", table(("Period", *(header for header, _, _ in columns)), rows))


def _without_empty_columns(headers: tuple[str, ...], rows: list[tuple[str, ...]]) -> Table:
    kept = [n for n in range(len(headers)) if any(row[n] for row in rows)]
    return table([headers[n] for n in kept], ([row[n] for n in kept] for row in rows))


def _levels(found: Resources) -> Iterator[tuple[str, ...]]:
    summary = found["summary"]
    asked = requested(found["job"])
    for label, form, mean, maxima, request in _LEVELS:
        highest = next((key for key in maxima if key in summary), "")
        if key := mean if mean in summary else highest:
            cells = (_shown(summary, form, mean), _shown(summary, form, highest), asked.get(request, ""))
            least_top = MIB if form is size else found["job"]["requests"].get(request, 1)
            yield label, *cells, _trend(found, key, least_top), _source(found, key)


def _totals(found: Resources) -> Iterator[tuple[str, ...]]:
    summary = found["summary"]
    for label, form, key, details in _TOTALS:
        if key in summary:
            more = ", ".join(
                text.format(how(summary[name])) for text, how, name in details if name in summary
            )
            trend = _trend(found, key, MIB, per_second=True) if key in ("read_bytes", "write_bytes") else ""
            yield label, form(summary[key]), more, trend, _source(found, key)


def _shown(figures: Figures, form: Format, key: str) -> str:
    return form(figures[key]) if key in figures else ""


def _trend(found: Resources, key: str, least_top: float, *, per_second: bool = False) -> str:
    periods = found["periods"] if len(found["periods"]) > 1 else []
    return sparkline(
        [
            period[key] / (period["seconds"] if per_second else 1) if key in period else None
            for period in periods
        ],
        least_top,
    )


def _source(found: Resources, key: str) -> str:
    source = found["sources"][key]
    return f"{source['source'].replace('_', ' ')}, {duration(max(0, time.time() - source['time']))} ago"
