"""Whatever users describe a sweep with, resolved into a description and a stream of rows."""

import os
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestrator.condor.language.macros import Commands
from orchestrator.condor.submit import environment
from orchestrator.core.sweeps.description import Description, Row
from orchestrator.errors import InputError
from orchestrator.inputs import blocks, rehearsal
from orchestrator.inputs.encodings import UNSAID, TableForm
from orchestrator.inputs.queue import Queue
from orchestrator.inputs.statements import Assignments, Source, read_statements
from orchestrator.inputs.submit_file import Statement
from orchestrator.inputs.tables import parameters
from orchestrator.inputs.tables.grid import Grid
from orchestrator.inputs.tables.parameters import ItemData, TableSource
from orchestrator.inputs.tables.split import Split, Whole, read_split
from orchestrator.inputs.tables.spreadsheet import DAMAGED
from orchestrator.system import bounded

__all__ = ["Assignments", "Grid", "Input", "ItemData", "Source", "TableForm", "TableSource", "Whole", "load"]


@dataclass(frozen=True, kw_only=True)
class Input:
    description: Description
    rows: Iterator[Row]  # an item's index is its position; may raise InputError midway
    name: str | None  # the submit file's stem
    warnings: list[str]  # complete once the rows are exhausted
    split: Split | None = None  # until `in_parts` has applied it, the rows lack their parts

    def in_parts(self, earlier: Sequence[Sequence[str]] = ()) -> "Input":
        """`earlier` has the files of each part that the sweep has so far."""
        if self.split is None:
            return self
        return replace(self, rows=self.split.rows(self.description, self.rows, earlier), split=None)


def load(
    description: Source,
    itemdata: ItemData | None = None,
    *,
    table: TableSource | None = None,
    reading: TableForm = UNSAID,
    grid: Grid = (),
    assignments: Assignments = (),
    split: Whole | None = None,
    parts: int | str | None = None,
) -> Input:
    """Read a submit file, dict or `htcondor2.Submit` against the current folder and environment."""
    if not isinstance(table, str | os.PathLike):
        reading.refuse_without_file("--table FILE")
    path = os.fspath(description) if isinstance(description, str | os.PathLike) else None
    built_in = built_in_macros(path)
    warnings: list[str] = []
    what = (path or "The description")[:200]
    remedy = rehearsal.REMEDY
    cut = read_split(split, parts, warnings)

    def read() -> list[Statement]:
        return read_statements(description, built_in, assignments, warnings, with_items=itemdata is None)

    def resolve(statements: list[Statement]) -> tuple[Description, Iterator[Row]]:
        return _resolve(statements, path, built_in, itemdata, table, reading, grid, cut, warnings)

    def from_files() -> Iterator[Any]:
        resolved, rows = resolve(read())
        yield resolved
        for row in rehearsal.each(resolved, rows):
            yield row.block, row.params, row.macros  # tuples travel much faster than a Row

    if itemdata is None and isinstance(table, str | os.PathLike | None):
        if table is not None:
            what += f" with {os.fspath(table)}"
            remedy += f" {DAMAGED}"
        found = bounded.stream(from_files, what, remedy, warnings)
        resolved = next(found)
        rows: Iterator[Row] = (Row(block=b, params=params, macros=macros) for b, params, macros in found)
    else:  # the caller's iterators must run in the caller's process
        statements = bounded.call(lambda: list(map(_without_items, read())), what, remedy, warnings)
        resolved, rows = resolve(statements)
        rows = rehearsal.first(resolved, rows)
    name = Path(path).stem if path else None
    return Input(description=resolved, rows=rows, name=name, warnings=warnings, split=cut)


def _is_private(source: object) -> bool:
    return (
        isinstance(source, str | os.PathLike)
        and os.path.isfile(source)
        and not os.stat(source).st_mode & stat.S_IROTH
    )


def _without_items(statement: Statement) -> Statement:
    return replace(statement, queue=statement.queue and replace(statement.queue, spool=None))


def _resolve(
    statements: list[Statement],
    path: str | None,
    built_in: dict[str, str],
    itemdata: ItemData | None,
    table: TableSource | None,
    reading: TableForm,
    grid: Grid,
    split: Split | None,
    warnings: list[str],
) -> tuple[Description, Iterator[Row]]:
    max_queued = [blocks.take_limit(statement.commands, "max_materialize") for statement in statements]
    max_idle = [blocks.take_limit(statement.commands, "max_idle") for statement in statements]
    parts = [
        (_without_built_ins(built_in, statement.commands), statement.queue or Queue())
        for statement in statements
    ]
    if itemdata is not None or table is not None or grid or split:
        block, rows = parameters.from_parameters(parts, itemdata, table, reading, grid, split, warnings)
        made = [block]
    else:
        made, rows, total = blocks.from_statements(parts)
        if not total:
            raise InputError(
                f"{path or 'The description'} queues no jobs. Check its count, its list of items, or that"
                " its pattern matches files in this folder."
            )
        if path and statements[0].queue is None:
            warnings.append(f"{path} has no queue statement, so it runs one job.")
        if blank := sum(queue.blank_lines for _, queue in parts):
            warnings.append(
                f"Blank lines among the items are skipped ({blank}); condor_submit repeats a row for each."
            )
    resolved = Description(
        folder=os.getcwd(),
        environment=environment.capture(made, os.environ),
        blocks=tuple(made),
        macros=built_in,
        max_queued=max_queued[0],
        max_idle=max_idle[0],
        is_private=_is_private(path) or _is_private(table),
        parts=split.parts if split and split.sizes else None,
    )
    return resolved, rows


def built_in_macros(path: str | None) -> dict[str, str]:
    """Fix the macros that HTCondor would otherwise take from the moment of each batch, or leave empty."""
    now = time.time()
    year, month, day = time.strftime("%Y %m %d", time.localtime(now)).split()
    return {"SUBMIT_FILE": path or "", "SUBMIT_TIME": str(int(now)), "Year": year, "Month": month, "Day": day}


def _without_built_ins(built_in: Mapping[str, str], commands: Commands) -> Commands:
    """Keep the clock out of the blocks, which say whether two sweeps are the same."""
    return Commands({name: text for name, text in commands.items() if built_in.get(name) != text})
