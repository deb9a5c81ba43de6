"""The options that shape a sweep as it is taken in: its order and its placement."""

import math
from collections.abc import Callable

from orchestrator.condor import slots
from orchestrator.condor.language.macros import Commands
from orchestrator.core.submitting import placement
from orchestrator.core.sweeps import naming
from orchestrator.core.sweeps.description import Description
from orchestrator.errors import InputError
from orchestrator.options import Options
from orchestrator.store.database import Store
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Sweep

Cost = Callable[[int, dict[str, str]], float]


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
    """Rank the items for `--longest-first`. The sweep must still be hidden."""
    if not sweep.options.longest_first:
        return
    rank = ranking(store, sweep)
    for page in items.rows(store, sweep.id):
        ranks = {index: rank(index, row.params) for index, row in page}
        with store.write() as session:
            items.set_ranks(session, sweep.id, ranks)


def ranking(store: Store, sweep: Sweep) -> Cost:
    """Pending items are submitted in the order of their ranks."""
    if not sweep.options.longest_first:
        return lambda index, _: index
    cost = _cost(store, sweep, sweep.options.longest_first)
    return lambda index, params: -cost(index, params)


def _cost(store: Store, sweep: Sweep, source: str) -> Cost:
    """Costs come from the column named `source` or, without one, from that sweep's run times."""
    with store.read() as session:
        columns = list(items.at(session, sweep.id, 0).row.params)
        earlier = sweeps.find(session, naming.meant(source, sweep.description.folder, sweeps.names(session)))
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
            runs = attempts.last_runs(session, earlier.id, range(page[0][0], page[-1][0] + 1))
        times = {
            index: run.seconds for index, run in runs.items() if run.succeeded and run.seconds is not None
        }
        seconds |= {key(index, row.params): times[index] for index, row in page if index in times}
    if not seconds:
        raise InputError(
            f"--longest-first: no item of {earlier.name} is done, so it has no run times to go by."
        )
    unknown = max(seconds.values()) + 1  # an item without a run time may be the longest of all
    return lambda index, params: seconds.get(key(index, params), unknown)
