"""The options that shape a sweep as it is taken in: its parents, its order and its placement."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import islice, repeat

from orchestrator.condor import slots
from orchestrator.condor.language.macros import Commands
from orchestrator.control import manifests
from orchestrator.core import placement
from orchestrator.core.description import Description
from orchestrator.errors import InputError
from orchestrator.inputs import Input
from orchestrator.options import Options
from orchestrator.store import attempts, items, parents, sweeps
from orchestrator.store.database import Store
from orchestrator.store.tables import Sweep

Cost = Callable[[int, dict[str, str]], float]


def with_parents(store: Store, source: Input, name: str, options: Options) -> Input:
    if not options.after:
        return source
    if name in options.after:
        raise InputError(f"{name} cannot wait for itself. Give the merge another name with --name.")
    with store.read() as session:
        total = sum(parent.total for parent in parents.of(session, options.after))
    description = manifests.with_manifest(source.description, name, one_each=options.fan_in is not None)
    if options.fan_in is None:
        return replace(source, description=description)
    first, *more = islice(source.rows, 2)
    if more:
        raise InputError(
            "--fan-in makes the items itself. End the file with a plain `queue`, and give no table or grid."
        )
    return replace(source, description=description, rows=repeat(first, math.ceil(total / options.fan_in)))


def check_placement(description: Description, options: Options) -> None:
    if not (options.per_host or options.whole_machine):
        return
    universes = {
        (Commands(block.commands).text("universe") or "vanilla").lower() for block in description.blocks
    }
    if other := universes - {"vanilla", "container", "docker", "java"}:
        why: str | None = f"jobs of the {other.pop()} universe are not matched to machines one by one"
    else:
        why = placement.obstacle(slots.layout(seconds=30), options.per_host)
    if why:
        flag = "--per-host" if options.per_host else "--whole-machine"
        raise InputError(f"{flag} cannot be enforced: {why}. --max-running bounds the load in any pool.")


def arrange(store: Store, sweep: Sweep) -> None:
    """Call while the sweep is still hidden."""
    options = sweep.options
    if not (options.longest_first or options.after):
        return
    cost = _cost(store, sweep, options.longest_first) if options.longest_first else None
    for page in items.rows(store, sweep.id):
        ranks = {index: -cost(index, row.params) if cost else index for index, row in page}
        with store.write() as session:
            items.set_ranks(session, sweep.id, ranks, waits=bool(options.after))


def _cost(store: Store, sweep: Sweep, source: str) -> Cost:
    """By the column of that name or, if there is none, by the run times in the sweep of that name."""
    with store.read() as session:
        columns = list(items.at(session, sweep.id, 0).row.params)
        earlier = sweeps.find(session, source)
    column = next((name for name in columns if name.lower() == source.strip().lower()), None)
    if column is None and earlier is None:
        known = f"The columns are {', '.join(columns)}." if columns else "The items have no columns."
        raise InputError(f"--longest-first: {source!r} is neither a column nor an earlier sweep. {known}")
    if column is None:
        assert earlier is not None
        return _by_run_time(store, earlier, columns)

    def cost(index: int, params: dict[str, str]) -> float:
        try:
            number = float(params.get(column, ""))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(
                f"--longest-first: item {index} has {params.get(column, '')!r} in the column {column}. "
                "Give every item a number there, with a point for decimals."
            )
        return number

    return cost


def _by_run_time(store: Store, earlier: Sweep, columns: list[str]) -> Cost:
    """Items are matched by the columns that both sweeps have, else by index."""
    with store.read() as session:
        theirs = items.at(session, earlier.id, 0).row.params
    shared = [name for name in columns if name in theirs]

    def key(index: int, params: dict[str, str]) -> int:
        return hash(tuple(params.get(name) for name in shared)) if shared else index

    seconds: dict[int, float] = {}
    for page in items.rows(store, earlier.id):
        with store.read() as session:
            times = attempts.run_times(session, earlier.id, page[0][0], page[-1][0])
        seconds |= {key(index, row.params): times[index] for index, row in page if index in times}
    if not seconds:
        raise InputError(
            f"--longest-first: no item of {earlier.name} is done, so it has no run times to go by."
        )
    unknown = max(seconds.values()) + 1  # it may be the longest of all
    return lambda index, params: seconds.get(key(index, params), unknown)
