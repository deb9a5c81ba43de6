"""Parameters and results as one table, with a row for each item."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from orchestrator.condor.usage import sample_from_note
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.text import as_number
from orchestrator.errors import InputError
from orchestrator.explain.call_results import Calls
from orchestrator.files import products
from orchestrator.files.records.judging import Judge
from orchestrator.host.settings import Settings
from orchestrator.inputs.tables.formats import read_table
from orchestrator.store.database import Store
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import done_items, items, selection, sweeps
from orchestrator.store.tables import Sweep
from orchestrator.store.usage import records

Reader = Callable[[str], Any]

OWN = ("index", "state", "stale", "run_seconds", "peak_memory_bytes", "stdout", "output", "error")
MAX_FILE_BYTES = 64 * 2**20
_TABLES = (".csv", ".tsv")


def rows(
    store: Store, settings: Settings, name: str, read: Reader | None = None, *, with_stale: bool = False
) -> Iterator[dict[str, Any]]:
    """Dropped items are left out. Only a done item's files are read: another's may be from an old run."""
    with store.read() as session:
        sweep = sweeps.get(session, name)
        total = items.total(session, sweep.id)
    judge = Judge(store, sweep)
    files = products.DoneProducts(sweep)
    calls = Calls(store, sweep) if sweep.description.function else None
    for page in done_items.pages(range(total)):
        with store.read() as session:
            found = selection.facts_within(session, sweep, page)
            ended = attempts.endings(session, sweep.id, page) if calls else []
        done = {item.number: (item, its) for item, its in files.within(store, page)}
        stale = judge.within(page)
        usage = _usage(store, settings, sweep, page)
        for index, row, state, reason in found:
            params = {_apart(name, "param", OWN): as_number(text) for name, text in row.params.items()}
            seconds, peak = usage.get(index, (None, None))
            line: dict[str, Any] = {
                "index": index,
                **params,
                "state": str(state),
                "stale": index in stale and (stale[index].is_certain or None),
            }
            line |= {"run_seconds": seconds, "peak_memory_bytes": peak}
            line |= {"stdout": None, "output": None, "error": None if state is ItemState.DONE else reason}
            if index in stale and not with_stale:
                line["error"] = stale[index].sentence
            elif index in done:
                item, its = done[index]
                # A record's files may be the new run's, which must never pass for its own.
                is_checked = (not with_stale or sweep.replaced_at) and (
                    read or its.outputs or sweep.replaced_at
                )
                if is_checked and (others := files.altered(item, its)):
                    line["error"] = f"{others[0]} {products.ALTERED}."
                    yield line
                    continue
                _add_results(line, its, read)
                if calls:
                    _add_returned(line, calls, ended[index - page.start])
            yield line


def _usage(
    store: Store, settings: Settings, sweep: Sweep, page: range
) -> dict[int, tuple[float | None, int | None]]:
    """Return each item's last run time and peak memory. A bundle's peak counts for none of its items."""
    with store.read() as session:
        runs = attempts.last_runs(session, sweep.id, page)
        plain = [run.job for run in runs.values() if not run.bundled]
        used = records.summaries(session, plain, settings.period_seconds, sample_from_note)
    peaks = {job: int(peak) for job, summary in used.items() if (peak := summary.get("peak_memory_bytes"))}
    return {
        index: (None if run.seconds is None else round(run.seconds, 3), peaks.get(run.job))
        for index, run in runs.items()
    }


def _add_results(line: dict[str, Any], files: products.Files, read: Reader | None) -> None:
    line["stdout"] = files.stdout
    line["output"] = files.outputs[0] if files.outputs else None
    line |= {f"output_{number}": path for number, path in enumerate(files.outputs[1:], 2)}
    errors = []
    for path in files.results if read else files.outputs:
        try:
            fields = _flat(read(path) if read else _read(path))
        except FileNotFoundError:
            errors.append(f"{path} is missing.")
        except Exception as error:  # a user's function may raise anything, and must not lose the other rows
            said = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            errors.append(f"{path} cannot be read: {said}")
        else:
            for name, value in fields.items():
                line[_apart(name, "result", line)] = value
    line["error"] = " ".join(errors) or None


def _add_returned(line: dict[str, Any], calls: Calls, ending: attempts.Ending) -> None:
    try:
        fields = _flat(calls.stored(ending))
    except Exception as error:  # unpickling may need a module that this program lacks
        line["error"] = f"Its result cannot be read: {error}"
    else:
        for name, value in fields.items():
            line[_apart(name, "result", line)] = value


def _apart(name: str, prefix: str, taken: Any) -> str:
    while name in taken:
        name = f"{prefix}_{name}"
    return name


def _read(path: str) -> Any:
    size = os.stat(path).st_size
    if not path.lower().endswith((".json", *_TABLES)) or not os.path.isfile(path):
        return {}
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"it is larger than {MAX_FILE_BYTES // 2**20} MiB. In Python, pass a function as read=."
        )
    if path.lower().endswith(".json"):
        with open(path, "rb") as file:
            return json.load(file)
    table = read_table(path, None, set(), [])
    cells = [[as_number(cell.strip()) if cell.strip() else None for cell in row] for _, row in table.rows]
    columns = {name.strip(): [row[at] for row in cells] for at, name in enumerate(table.header)}
    return {name: values[0] for name, values in columns.items()} if len(cells) == 1 else columns


def _flat(value: Any, prefix: str = "") -> dict[str, Any]:
    """Nested objects get dotted names. Anything else is one field, named `result`."""
    if not isinstance(value, Mapping):
        return {prefix or "result": value}
    inner = (_flat(item, f"{prefix}.{name}" if prefix else str(name)) for name, item in value.items())
    return {name: item for fields in inner for name, item in fields.items()}
