"""Parameters and results as one table, with a row for each item."""

import json
import logging
import os
from collections.abc import Callable, Iterator
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from orchestrator.condor.usage import sample_from_note
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.errors import InputError
from orchestrator.explain import fields
from orchestrator.explain.call_results import Calls
from orchestrator.files import products
from orchestrator.files.records.judging import Judge
from orchestrator.host.settings import Settings
from orchestrator.inputs.mapped import call_inputs
from orchestrator.inputs.tables.formats import written_table
from orchestrator.store.database import Store
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import done_items, items, selection, sweeps
from orchestrator.store.sweeps.done_items import DoneItem
from orchestrator.store.tables import Sweep
from orchestrator.store.usage import records

log = logging.getLogger(__name__)

Reader = Callable[[str], Any]
Line = dict[str, Any]

OWN = ("index", "state", "stale", "run_seconds", "peak_memory_bytes", "stdout", "output", "error")
_OWN = frozenset(OWN)
MAX_FILE_BYTES = 64 * 2**20
_FEW_FILES = 100
_TABLES = (".csv", ".tsv")


def rows(
    store: Store, settings: Settings, name: str, read: Reader | None = None, *, with_stale: bool = False
) -> list[Line]:
    collector = Collector(store, settings, name, read, with_stale=with_stale)
    return [collector.settled(*pair) for pair in list(collector.lines())]


def dataframe(lines: list[Line]) -> Any:
    import pandas

    columns = {name: [line.get(name) for line in lines] for name in dict.fromkeys(chain.from_iterable(lines))}
    return pandas.DataFrame(
        {name: pandas.Series(values, dtype=fields.exact_type(values)) for name, values in columns.items()}
    )


class Collector:
    """Read all of `lines` before any is `settled`, since the last may show that a column is text."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        name: str,
        read: Reader | None = None,
        *,
        with_stale: bool = False,
    ) -> None:
        with store.read() as session:
            self._sweep = sweeps.get(session, name)
            self._total = items.total(session, self._sweep.id)
        self._store = store
        self._settings = settings
        self._read = read
        self._with_stale = with_stale
        self._files = products.DoneProducts(self._sweep)
        self._calls = Calls(store, self._sweep) if self._sweep.description.function else None
        self._columns = fields.TextColumns()
        self._kinds = (
            call_inputs.kinds_in(Path(self._sweep.description.private_folder)) if self._calls else {}
        )

    def lines(self) -> Iterator[tuple[Line, list[str]]]:
        """Yield a line for each item that is not dropped, with the names of its fields that are text."""
        judge = Judge(self._store, self._sweep)
        for page in done_items.pages(range(self._total)):
            stale = judge.within(page)  # first, since an item that a refresh takes up is no longer judged
            with self._store.read() as session:
                others = selection.not_done_within(session, self._sweep, page)
                ended = attempts.endings(session, self._sweep.id, page) if self._calls else []
            done = {item.number: (item, its) for item, its in self._files.handed_out(self._store, page)}
            usage = _usage(self._store, self._settings, self._sweep, page)
            found = [*others, *((index, item.row, ItemState.DONE, None) for index, (item, _) in done.items())]
            for index, row, state, reason in sorted(found, key=itemgetter(0)):
                params = row.params
                if not _OWN.isdisjoint(params):
                    params = {_apart(name, "param", OWN): text for name, text in params.items()}
                seconds, peak = usage.get(index, (None, None))
                line: Line = {
                    "index": index,
                    **params,
                    "state": str(state),
                    "stale": index in stale and (stale[index].is_certain or None),
                    "run_seconds": seconds,
                    "peak_memory_bytes": peak,
                    "stdout": None,
                    "output": None,
                    "error": None if state is ItemState.DONE else reason,
                }
                texts = [name for name in params if name not in self._kinds]
                for name in params.keys() & self._kinds.keys():
                    line[name] = params[name] if self._kinds[name] == "str" else params[name] == "True"
                if index in stale and not self._with_stale:
                    line["error"] = stale[index].sentence
                elif index in done and self._add_files(line, texts, *done[index]) and self._calls:
                    _add_returned(line, self._calls, ended[index - page.start])
                for name in texts:
                    self._columns.see(name, line[name], is_a_parameter=name in params)
                yield line, texts
        if (count := self._files.packs.unpacked) > _FEW_FILES:
            log.info(
                "%s items' stdout was unpacked into files. `htco clean` deletes those again.", f"{count:,}"
            )

    def settled(self, line: Line, texts: list[str]) -> Line:
        for name in texts:
            line[name] = self._columns.settled(name, line[name])
        return line

    def _add_files(self, line: Line, texts: list[str], item: DoneItem, files: products.Files) -> bool:
        """Return False if they are not the item's own. Those of a record may be the new run's."""
        read, is_a_record = self._read, self._sweep.replaced_at
        is_checked = is_a_record or (not self._with_stale and (read or files.outputs))
        if is_checked and (others := self._files.altered(item, files)):
            line["error"] = f"{others[0]} {products.ALTERED}."
            return False
        line["stdout"] = files.stdout
        if not (read or files.outputs):
            return True
        for number, path in enumerate(files.outputs, 1):
            line["output" if number == 1 else f"output_{number}"] = path
        errors = []
        for path in files.results if read else files.outputs:
            try:
                names = _add_fields(line, read(path) if read else _read(path))
            except FileNotFoundError:
                errors.append(f"{path} is missing.")
            except Exception as error:  # a user's function may raise anything, and must not lose other rows
                said = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
                errors.append(f"{path} cannot be read: {said}")
            else:
                texts += names if not read and path.lower().endswith(_TABLES) else ()
        line["error"] = " ".join(errors) or None
        return True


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


def _add_fields(line: Line, value: Any) -> list[str]:
    names = []
    for name, field in list(fields.of(value)):
        names.append(_apart(name, "result", line))
        line[names[-1]] = field
    return names


def _add_returned(line: Line, calls: Calls, ending: attempts.Ending) -> None:
    try:
        _add_fields(line, calls.stored(ending))
    except Exception as error:  # unpickling may need a module that this program lacks
        line["error"] = f"Its result cannot be read: {error}"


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
    header, cells = written_table(path)
    columns: dict[str, list[str]] = {}
    for at, name in enumerate(header):
        if name.strip() or any(row[at].strip() for row in cells):  # pandas and R leave the index unnamed
            columns[_apart(name.strip() or "index", "result", columns)] = [row[at].strip() for row in cells]
    return {name: values[0] for name, values in columns.items()} if len(cells) == 1 else columns
