"""Give a later stage the items and the macros that come from its parents."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, repeat

from orchestrator.condor.language import macros
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.vocabulary import inherited
from orchestrator.core.sweeps.description import PARENT_OUTPUTS, Description, Row, without_parents
from orchestrator.core.sweeps.parents import Parent
from orchestrator.errors import InputError
from orchestrator.files import call_packs, manifests, merging, products
from orchestrator.inputs import Input
from orchestrator.inputs.blocks import make_block
from orchestrator.options import Options
from orchestrator.store.database import Store
from orchestrator.store.sweeps import done_items, groups, items, parents, revisions
from orchestrator.store.sweeps.shares import Share, Shares
from orchestrator.store.tables import Sweep

_PAGE = 20_000


def inherited_columns(store: Store, options: Options, found: Sequence[Sweep]) -> list[str]:
    """The names that the parents have for the parameters which the items get from them."""
    if options.after_each:
        return _columns(store, found[0])
    for parent in found if options.group_by else ():
        known = _columns(store, parent)
        if unknown := [name for name in options.group_by if name.lower() not in map(str.lower, known)]:
            has = f"Its columns are {', '.join(known)}." if known else "Its items have no parameters."
            raise InputError(f"--group-by: {parent.name} has no column {unknown[0]!r}. {has}")
    return list(options.group_by)


def _columns(store: Store, parent: Sweep) -> list[str]:
    with store.read() as session:
        ends = sorted({0, items.total(session, parent.id) - 1})
        return list(
            {name: None for _, params in items.params_of(session, parent.id, ends) for name in params}
        )


def with_parents(store: Store, source: Input, name: str, options: Options, found: Sequence[Sweep]) -> Input:
    if not found:
        return source
    is_private = any(
        one.is_private for one in (source.description, *(parent.description for parent in found))
    )
    description = replace(source.description, is_private=is_private)
    if options.after_each:
        description = _without_manifest(description)
    else:
        description = manifests.with_manifest(description, name, one_each=options.follows_parents)
    if not options.follows_parents:
        return replace(source, description=description)
    flag = "--after-each" if options.after_each else "--fan-in" if options.fan_in else "--group-by"
    first, *more = islice(source.rows, 2)
    if more or (first.params and not options.fan_in):
        raise InputError(
            f"{flag} makes the items itself. End the file with a plain `queue`, "
            "and give no table, grid or split."
        )
    counted = _counted(store, found)
    if options.fan_in:
        count = math.ceil(sum(parent.total for parent in counted) / options.fan_in)
        return replace(source, description=description, rows=repeat(first, count))
    # The parameters are as literal as they were in the parents.
    columns = inherited_columns(store, options, found)
    theirs = [parent.description.blocks[0] for parent in found]
    block = make_block(
        Commands(description.blocks[0].commands),
        columns,
        literal=any(one.literal for one in theirs) or bool(description.map_folder),
        lists=[column for column in theirs[0].lists if column in map(str.lower, columns)],
    )
    rows = (
        (Row(params=inherited(params)) for _, params in _params(store, counted[0]))
        if options.after_each
        else (groups.row_for(columns, key) for key in _keys(store, counted, columns))
    )
    return replace(source, description=replace(description, blocks=(block,)), rows=rows)


def _without_manifest(description: Description) -> Description:
    commands = Commands(description.blocks[0].commands)
    if any("manifest" in macros.references(text) for text in commands.values()):
        raise InputError(
            "--after-each writes no $(Manifest). Use $(ParentOutputs) and the parent's parameters."
        )
    commands.setdefault(PARENT_OUTPUTS, "")
    return replace(description, blocks=(replace(description.blocks[0], commands=dict(commands)),))


def _counted(store: Store, found: Sequence[Sweep]) -> list[Parent]:
    with store.read() as session:
        return parents.with_counts(session, found)


def _params(store: Store, parent: Parent) -> Iterator[tuple[int, dict[str, str]]]:
    for page in done_items.pages(range(parent.total), _PAGE):
        with store.read() as session:
            found = list(items.params_of(session, parent.id, page))
        yield from found


def _keyed(store: Store, parent: Parent, columns: Sequence[str]) -> Iterator[tuple[int, tuple[str, ...]]]:
    for page in done_items.pages(range(parent.total), items.AT_ONCE):
        with store.read() as session:
            found = groups.keys_of(session, parent.id, page, columns)
        yield from found


def _keys(store: Store, counted: Sequence[Parent], columns: Sequence[str]) -> Iterator[tuple[str, ...]]:
    keys: dict[tuple[str, ...], None] = {}
    for parent in counted:
        for page in done_items.pages(range(parent.total), items.AT_ONCE):
            with store.read() as session:
                keys |= dict.fromkeys(groups.distinct_keys(session, parent.id, page, columns))
    yield from keys


def sort_into_groups(store: Store, sweep: Sweep, found: Sequence[Sweep]) -> None:
    """The sweep must still be hidden, so that each page can have a transaction of its own."""
    with store.read() as session:
        known = groups.Groups(session, sweep)
    for place, parent in enumerate(_counted(store, found)):
        for page in done_items.pages(range(parent.total), items.AT_ONCE):
            with store.write() as session:
                known.sort(session, place, page)
            store.give_way()


def share_of(store: Store, options: Options, found: Sequence[Sweep], index: int, row: Row) -> Share:
    """The parent items of an item whose sweep has not been stored."""
    counted = _counted(store, found)
    if not options.group_by:
        with store.read() as session:
            return Shares(0, options, counted).of(session, index)
    key = tuple(row.params.values())
    return [
        (parent, [at for at, its in _keyed(store, parent, options.group_by) if its == key])
        for parent in counted
    ]


def foreseen(store: Store, source: Input, options: Options, found: Sequence[Sweep], count: int) -> Input:
    """Give the first items the $(ParentOutputs) that they are going to get, which may be refused."""
    description = source.description
    if not (found and manifests.uses_outputs(description)):
        return source
    first = []
    for index, row in enumerate(islice(source.rows, count)):
        outputs = _outputs_to_come(store, found, share_of(store, options, found, index, row))
        first.append(
            merging.with_outputs(description, index, row, merging.outputs_macro(outputs, description))
        )
    return replace(source, rows=chain(first, source.rows))


def refuse_too_many_outputs(store: Store, source: Input, options: Options, found: Sequence[Sweep]) -> Input:
    """This is better said now than when the parents have run."""
    checked = foreseen(store, source, options, found, 1)
    return checked if checked is source else replace(source, rows=map(without_parents, checked.rows))


def _outputs_to_come(store: Store, found: Sequence[Sweep], share: Share) -> Iterator[str]:
    for parent, indexes in share:
        sweep = next(one for one in found if one.id == parent.id)
        files = products.Products(revisions.next_recipe(sweep))
        for page in done_items.pages(indexes):
            with store.read() as session:
                theirs = [
                    item
                    for _, item in sorted(items.by_index(session, parent.id, page).items())
                    if not item.dropped
                ]
            for item in theirs:
                its = files.of(item.index, item.row)
                yield from its.results or (
                    [call_packs.unpacked(sweep.description, item.index, "JOB")] if its.is_packed else []
                )
