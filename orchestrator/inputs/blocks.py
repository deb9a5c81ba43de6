"""Queue statements turned into a description's blocks and rows."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from orchestrator.condor.language import macros, parser
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.quoting import has_syntax
from orchestrator.condor.language.vocabulary import JOB_MACROS, is_command, main_spelling
from orchestrator.core.sweeps.description import Block, Row
from orchestrator.errors import InputError
from orchestrator.inputs.limits import refuse_too_many
from orchestrator.inputs.queue import Queue
from orchestrator.inputs.tables.values import refuse_uncarriable

Part = tuple[Commands, Queue]
_SMALL_STATEMENT = 20


def make_block(
    commands: Commands,
    variables: Iterable[str],
    *,
    first_index: int = 0,
    repeat: int = 1,
    literal: bool = False,
    lists: Iterable[str] = (),
) -> Block:
    names = {name.lower() for name in variables}
    Commands({name: text for name, text in commands.items() if name.lower() not in names}).refuse_loops()
    universe = {"universe"} | commands.reach([commands.text("universe") or ""])
    if universe & (names | JOB_MACROS):
        raise InputError("The universe varies from item to item, which HTCondor ignores. Make it constant.")
    may_empty = {name for name in names if is_command(name)}
    for name, text in commands.items():
        # An empty attribute becomes `undefined`, and a table's empty argument is quoted.
        inherits = not name.lower().startswith("my.") and not (literal and main_spelling(name) == "arguments")
        if is_command(name) and inherits and macros.can_vanish(text):
            may_empty |= commands.reach([text]) & names
    return Block(
        commands=dict(commands),
        first_index=first_index,
        repeat=repeat,
        literal=literal,
        may_empty=sorted(may_empty),
        lists=tuple(lists),
    )


def take_limit(commands: Commands, command: str) -> int | None:
    """Remove `max_materialize` or `max_idle`, which would make the submit a factory, and return it."""
    limit = None
    while text := commands.text(command):
        name = commands.spelling(command)
        limit = parser.integer(parser.expand(commands, text))
        if limit is None:
            raise InputError(f"{name} = {text} is not a whole number. Give it one, or remove the line.")
        commands.set_aside(name, f"htco_{name}")
        del commands[name]
    return limit if limit and limit > 0 else None


def from_statements(parts: Sequence[Part]) -> tuple[list[Block], Iterator[Row], int]:
    """The blocks, rows and number of items of a file's queue statements.

    Scripts write files with thousands of statements that differ in `arguments`. A block for each would
    mean a cluster for each job, so neighbours share a block, and their rows carry what differs.
    """
    blocks: list[Block] = []
    groups: list[tuple[list[Part], list[str]]] = []
    total = 0
    for _, members in groupby(enumerate(parts), key=lambda entry: _shape(*entry[1]) or entry[0]):
        group = [part for _, part in members]
        size = sum(queue.size for _, queue in group)
        if not size:
            continue
        commands = Commands(group[0][0])
        queue = group[0][1]
        varying = [name for name, text in commands.items() if any(other[name] != text for other, _ in group)]
        commands.update(dict.fromkeys(varying, ""))
        blocks.append(make_block(commands, queue.variables, first_index=total, repeat=queue.count or 1))
        groups.append((group, varying))
        total += size
        refuse_too_many(total)
    return blocks, _rows(blocks, groups, parts), total


def _shape(commands: Commands, queue: Queue) -> tuple[object, ...] | None:
    """Statements may share a block if their shapes are equal. One without a shape stands alone."""
    if queue.variables or not 0 < queue.count <= _SMALL_STATEMENT:
        return None
    return tuple(
        (name.lower(), text if _is_fixed(name, text) else text.startswith('"'))
        for name, text in commands.items()
    )


def _is_fixed(name: str, text: str) -> bool:
    """Whether a row cannot stand in for this command, so that all of a block's statements must agree."""
    name = main_spelling(name)
    for_whole_cluster = name in ("universe", "getenv") or "proxy" in name or "oauth" in name
    rewritten = "$$" in text or "$ENV(" in text or "Cluster" in text.replace("$(Cluster", "")
    return (
        for_whole_cluster
        or rewritten
        or macros.can_vanish(text)
        or (has_syntax(name) and "procid" in text.lower())
    )


def _rows(
    blocks: list[Block], groups: list[tuple[list[Part], list[str]]], parts: Sequence[Part]
) -> Iterator[Row]:
    try:
        for number, (block, (group, varying)) in enumerate(zip(blocks, groups, strict=True)):
            position = 0
            own = {name.lower() for name in block.commands}
            for commands, queue in group:
                hidden = {name if "." in name else name.lower(): commands[name] for name in varying}
                for row_number, params in queue.rows():
                    params = resolve(params, commands, "Item", row_number)
                    for step in range(queue.count):
                        numbers = {}
                        if divmod(position, block.repeat) != (row_number, step):
                            actual = {"row": row_number, "itemindex": row_number, "step": step}
                            numbers = {name: str(n) for name, n in actual.items() if name not in own}
                        yield Row(block=number, params=params, macros=hidden | numbers)
                        position += 1
    finally:
        for _, queue in parts:
            queue.close()


def resolve(params: dict[str, str], commands: Mapping[str, str], source: str, number: int) -> dict[str, str]:
    """Check a row whose values are submit language, and give it the environment as it is now."""
    if "$" in "".join(params.values()):
        params = {name: macros.fill_environment(value, os.environ) for name, value in params.items()}
        try:
            Commands({**commands, **params}).refuse_loops(params)
        except InputError as error:
            raise InputError(f"{source} {number}: {error}") from None
    refuse_uncarriable(params, source, number, literal=False)
    return params
