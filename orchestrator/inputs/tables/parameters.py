"""Items that come from outside the description: Python's item data, a table, a grid."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from math import prod
from typing import Any

from orchestrator.condor.language import macros
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.vocabulary import is_command
from orchestrator.core.sweeps.description import Block, Row
from orchestrator.errors import InputError
from orchestrator.inputs.blocks import Part, make_block, resolve
from orchestrator.inputs.encodings import TableForm
from orchestrator.inputs.limits import MAX_COLUMNS, MAX_ITEMS, refuse_too_many
from orchestrator.inputs.tables import columns
from orchestrator.inputs.tables.formats import Table, from_records, read_table
from orchestrator.inputs.tables.grid import Axis, Grid, product, read_grid
from orchestrator.inputs.tables.split import Split
from orchestrator.inputs.tables.values import as_text, refuse_uncarriable

ItemData = Iterable[Mapping[str, Any] | str | int | float | os.PathLike[str]]
TableSource = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


def from_parameters(
    parts: Sequence[Part],
    itemdata: ItemData | None,
    table: TableSource | None,
    reading: TableForm,
    grid: Grid,
    split: Split | None,
    warnings: list[str],
) -> tuple[Block, Iterator[Row]]:
    commands, queue = parts[0]
    for _, unused in parts:
        unused.close()
    if itemdata is not None and (table is not None or grid or split):
        raise InputError(
            "Item data cannot be combined with a table, grid or split. Pass its dicts as the table."
        )
    if len(parts) > 1 or (queue.variables and itemdata is None) or not queue.count:
        raise InputError(
            "The submit file lists items of its own, so it is unclear which to run. End it with a single"
            " `queue`, or `queue N` for N jobs a row."
        )
    if itemdata is not None:
        names, rows = _item_data(commands, itemdata)
    else:
        names, rows = _table_and_grid(
            commands, table, reading, read_grid(grid, warnings), queue.count, warnings
        )
    if split:
        names = split.beside(names)
        split.send_files(commands)
    block = make_block(
        commands, names, repeat=queue.count, literal=itemdata is None, lists=split.lists if split else ()
    )
    return block, _repeat(rows, queue.count)


def _repeat(rows: Iterable[dict[str, str]], count: int) -> Iterator[Row]:
    for number, params in enumerate(rows, 1):
        if number * count > MAX_ITEMS:
            refuse_too_many(number * count)
        yield (row := Row(params=params))
        if count > 1:
            yield from repeat(row, count - 1)


def _table_and_grid(
    commands: Commands,
    source: TableSource | None,
    reading: TableForm,
    axes: list[Axis],
    count: int,
    warnings: list[str],
) -> tuple[list[str], Iterator[dict[str, str]]]:
    if source is None:
        table = Table("Row", [], iter([(1, [])]), size=1)
    elif isinstance(source, str | os.PathLike):
        table = read_table(os.fspath(source), reading, set(columns.mentioned(commands)), warnings)
    else:
        table = from_records("Row", enumerate(_records(source)))
    refuse_too_many(count * max(table.size, 1) * prod(axis.size for axis in axes))
    names = columns.name_columns([*table.header, *(axis.name for axis in axes)], commands, warnings)
    for axis, name in zip(axes, names[len(table.header) :], strict=True):
        axis.name = name
        for number, value in enumerate(axis.words(), 1):
            refuse_uncarriable({name: value}, "The grid's value", number, literal=True)

    def rows() -> Iterator[dict[str, str]]:
        for number, cells in table.rows:
            params = dict(zip(names, cells, strict=False))
            refuse_uncarriable(params, table.row_name, number, literal=True)
            if axes:
                yield from product(axes, params)
            else:
                yield params

    return names, rows()


def _records(source: Iterable[Any]) -> Iterable[Any]:
    """A pandas DataFrame or a dict would iterate over its column names."""
    if hasattr(source, "itertuples") and hasattr(source, "to_dict"):
        frame: Any = source
        return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))
    if isinstance(source, Mapping | str | bytes) or not isinstance(source, Iterable):
        raise InputError(f"Items are a list or other iterable of dicts, not one {type(source).__name__}.")
    return source


def _item_data(commands: Commands, itemdata: ItemData) -> tuple[list[str], Iterator[dict[str, str]]]:
    """Values are submit language, as they are for `Schedd.submit`."""
    items = (_item(item, index) for index, item in enumerate(_records(itemdata)))
    first = next(items, None)
    if first is None:
        raise InputError("The item data is empty. Pass at least one item; a generator can be read only once.")
    blank = dict.fromkeys(first, "")
    known: set[str] = set()

    def rows() -> Iterator[dict[str, str]]:
        for index, params in enumerate(chain([first], items)):
            for name in params.keys() - known:
                _check_key(name, index, known)
                known.add(name)
            yield resolve(blank | params, commands, "Item", index)

    return list(first), rows()


def as_list(items: ItemData) -> list[Any]:
    return list(_records(items))


def like(model: Mapping[str, str], block: Block, items: Iterable[Any]) -> Iterator[dict[str, str]]:
    """Further items for a sweep whose items have the parameters of `model`."""
    names = {name.lower(): name for name in model}
    for index, item in enumerate(items):
        if not isinstance(item, Mapping) and len(model) == 1:
            item = dict.fromkeys(model, item)
        given = {name.lower(): text for name, text in _item(item, index).items()}
        if given.keys() != names.keys():
            raise InputError(
                f"Item {index} has {', '.join(given)}, but the sweep's items have {', '.join(model)}."
            )
        params = {name: given[key] for key, name in names.items()}
        refuse_uncarriable(params, "Item", index, literal=block.literal)
        yield params if block.literal else resolve(params, block.commands, "Item", index)


def _item(item: object, index: int) -> dict[str, str]:
    pairs = item.items() if isinstance(item, Mapping) else [("Item", item)]
    return {
        macros.attribute_form(str(key)): as_text(value, f"Item {index}'s {key}").strip(" \t")
        for key, value in pairs
    }


def _check_key(name: str, index: int, known: set[str]) -> None:
    columns.refuse_reserved(name)
    if not macros.NAME.fullmatch(name) or name.lower() in map(str.lower, known):
        raise InputError(f"Item {index}: the key {name!r} is no macro name of its own. Use A-Z, 0-9 and _.")
    if index and is_command(name):
        raise InputError(f"Item {index} sets the submit command {name}, but item 0 does not. Set it in all.")
    if len(known) >= MAX_COLUMNS:
        raise InputError(f"The items have more than {MAX_COLUMNS} keys. Keep those that the jobs need.")
