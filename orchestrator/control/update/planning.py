"""What a command would run, why, and about what it would cost, for `--dry-run`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from orchestrator.control.update import updating
from orchestrator.core.sweeps.selection import Choice
from orchestrator.errors import InputError
from orchestrator.files import choosing
from orchestrator.files.records import census, checkpoints, refreshing
from orchestrator.files.records.judging import Judge
from orchestrator.inputs import Input
from orchestrator.results import RunPlan
from orchestrator.store.database import Store
from orchestrator.store.records import results
from orchestrator.store.sweeps import parents
from orchestrator.store.tables import Sweep

_REASONS_SHOWN = 5
_SAMPLE = 500


def of_refresh(store: Store, last: Sweep) -> list[RunPlan]:
    with store.read() as session:
        stages = parents.upstream(session, last)
    return [_of_items(store, sweep, refreshing.outdated(store, sweep)) for sweep in stages]


def of_retry(store: Store, sweep: Sweep, choice: Choice) -> RunPlan:
    checkpoints.warn_of_lost(store, sweep)
    chosen = (
        choosing.listed(store, sweep, replace(choice, states=choice.states_to_retry))
        if choice.states_to_retry
        else ()
    )
    pages = (
        {item.index: (item.reason or "").removeprefix("Stale: ").rstrip(".") or f"it is {item.state}"}
        for item in chosen
        if not item.dropped
    )
    return _of_items(store, sweep, pages)


def of_intake(
    store: Store, name: str, earlier: Sweep | None, source: Input, *, is_new: bool, updates: bool
) -> RunPlan:
    if earlier is None or is_new:
        return _plan(store, name, earlier, Counter({"it is new": sum(1 for _ in source.rows)}), [])
    with updating.compared(store, earlier, source.description, source.rows) as found:
        if found.in_words and not updates:
            raise InputError(f"{name} has other content: {'; '.join(found.in_words)}. Add --update.")
        because = +Counter({"it is new": found.new.count, "it is listed again": len(found.back)})
        plan = _plan(store, name, earlier, because, [])
        stale = census.whole(Judge(store, earlier, found.description), 0).stale
        return plan | {"dropped": len(found.gone), "stale": stale}


def _of_items(store: Store, sweep: Sweep, pages: Iterable[Mapping[int, str]]) -> RunPlan:
    because = Counter[str]()
    sample: list[int] = []
    for page in pages:
        because.update(
            why if len(because) < 1000 or why in because else "further reasons" for why in page.values()
        )
        sample += list(page)[: _SAMPLE - len(sample)]
    return _plan(store, sweep.name, sweep, because, sample)


def _plan(store: Store, name: str, timed: Sweep | None, because: Counter[str], sample: list[int]) -> RunPlan:
    with store.read() as session:
        each = results.core_hours_each(session, timed.id, sample) if timed else None
    return RunPlan(
        name=name,
        items=because.total(),
        because=dict(because.most_common(_REASONS_SHOWN)),
        core_hours=None if each is None else each * because.total(),
    )
