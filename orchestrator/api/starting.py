"""Start sweeps."""

import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from orchestrator.api.opening import open_state
from orchestrator.api.sweep import Sweep
from orchestrator.control.shipping import renewing
from orchestrator.core.sweeps import naming
from orchestrator.core.sweeps.description import Description
from orchestrator.errors import InputError
from orchestrator.host import service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings, load_settings
from orchestrator.results import RunPlan
from orchestrator.store.database import Store
from orchestrator.wording import in_pythons_words

if TYPE_CHECKING:
    from orchestrator.control.intake.intake import Request
    from orchestrator.inputs import Assignments, Grid, Input, ItemData, Source, TableForm, TableSource, Whole
    from orchestrator.inputs.mapped.commands import Typed

_NOT_FOR_CALLS = {"after_each", "fan_in", "group_by", "split", "parts", "skip_existing"}


@in_pythons_words()
def submit(
    description: "Source",
    itemdata: "ItemData | None" = None,
    *,
    name: str | None = None,
    table: "TableSource | None" = None,
    encoding: str | None = None,
    decimal_comma: bool = False,
    as_typed: bool = False,
    grid: "Grid" = (),
    split: "Whole | None" = None,
    parts: int | None = None,
    assignments: "Assignments" = (),
    stage: "Iterable[str | os.PathLike[str]] | str | os.PathLike[str] | None" = None,
    env: bool | None = None,
    env_from: "str | os.PathLike[str] | None" = None,
    schedd: str | None = None,
    update: bool = False,
    again: bool = False,
    **options: Any,
) -> "Sweep":
    """Start a sweep, or attach to it if it was submitted before. It goes on when this program ends.

    `description` is a submit file's path, a dict or an `htcondor2.Submit`. `options` are those of
    `htco submit`, such as `retries=2` or `max_memory="16G"`. `update` brings an earlier sweep in line with
    what is given now, and `again` starts afresh. `stage` names read-only inputs, and `env` or `env_from` an
    environment, that are sent once to each node.
    """
    from orchestrator import inputs
    from orchestrator.control.intake import intake
    from orchestrator.control.intake.admission import PoolAdmission
    from orchestrator.control.shipping.loading import Wish

    home, settings, store = _open_to_submit()
    reading = _reading({"encoding": encoding, "decimal_comma": decimal_comma, "as_typed": as_typed})
    source = inputs.load(
        description,
        itemdata,
        table=table,
        reading=reading,
        grid=grid,
        assignments=assignments,
        split=split,
        parts=parts,
    )
    wish = Wish.taken_from({"stage": stage, "env": env, "env_from": env_from})
    request = intake.Request(name=name, schedd=schedd, options=options, wish=wish, update=update, again=again)
    return _started(lambda its: intake.take_in(home, settings, store, source, its, PoolAdmission()), request)


def plan_submit(
    source: "Input", *, name: str | None, schedd: str | None, update: bool, again: bool, **options: Any
) -> RunPlan:
    """What `submit` would run. The pool is not asked whether it would take the jobs."""
    from orchestrator.control.intake import intake
    from orchestrator.control.intake.admission import PoolAdmission
    from orchestrator.control.shipping.loading import Wish

    plans: list[RunPlan] = []
    wish = Wish.taken_from(options)
    request = intake.Request(
        name=name, schedd=schedd, options=options, wish=wish, update=update, again=again, on_plan=plans.append
    )
    intake.take_in(*open_state(), source, request, PoolAdmission())
    return plans[0]


@in_pythons_words()
def map(
    function: Callable[[Any], Any],
    inputs: Iterable[Any],
    *,
    name: str | None = None,
    assignments: "Assignments" = (),
    python: str | None = None,
    stage: "Iterable[str | os.PathLike[str]] | str | os.PathLike[str] | None" = None,
    env: bool | None = None,
    env_from: "str | os.PathLike[str] | None" = None,
    schedd: str | None = None,
    update: bool = False,
    again: bool = False,
    **options: Any,
) -> "Sweep":
    """Call `function` once for each input, on the pool. The rest is as for `submit`.

    `assignments` are submit commands, and `python` names the nodes' interpreter if it is not this one.
    """
    from orchestrator.control.intake import calling, intake
    from orchestrator.control.shipping.loading import Wish

    if unfit := _NOT_FOR_CALLS & {key for key, value in options.items() if value}:
        raise InputError(
            f"A function is called once for each of its inputs, so {unfit.pop()} does not apply."
        )
    home, settings, store = _open_to_submit()
    order: list[Sequence[int]] = []
    # A notebook's kernel need not be in the environment that its shell has activated.
    wish = Wish.taken_from({"stage": stage, "env": env, "env_from": env_from}, lambda: sys.prefix)
    if wish.prefix and wish.prefix != sys.prefix:
        python = python or f"{wish.prefix}/bin/python"
    request = intake.Request(
        name=name,
        schedd=schedd,
        options=options,
        wish=wish,
        update=update,
        again=again,
        on_match=order.append,
    )
    take_in = partial(
        calling.take_in, home, settings, store, function, inputs, python and os.fspath(python), assignments
    )
    sweep = _started(take_in, request)
    sweep._order = order[0] if order else range(sweep._glance().total)
    stored = sweep._stored()
    sweep._called = (stored.id, stored.description.function)
    return sweep


def map_command(
    typed: Mapping[str, Any],
    *,
    name: str | None,
    schedd: str | None,
    update: bool,
    again: bool,
    dry_run: bool = False,
    **options: Any,
) -> "Sweep | RunPlan":
    """`typed` has the fields of `commands.Typed`, with those of its `reading` among them."""
    from orchestrator.control.intake import intake, mapping
    from orchestrator.control.shipping.loading import Wish

    home, settings, store = _open_to_submit()
    wish = Wish.taken_from(options)
    command = mapping.read_command(store, settings, replace(_typed(typed), prefix=wish.prefix), options)
    request = intake.Request(name=name, schedd=schedd, options=options, wish=wish, update=update, again=again)
    describe = partial(mapping.describe_command, store, settings, command, request)
    take_in = partial(mapping.take_in, home, settings, store, command.stem, describe)
    if not dry_run:
        return _started(take_in, request)
    plans: list[RunPlan] = []
    take_in(replace(request, on_plan=plans.append))
    return plans[0]


def submit_file_for(typed: Mapping[str, Any], name: str | None) -> Iterator[str]:
    """Return the lines of the equivalent submit file, without creating a sweep or a folder."""
    from orchestrator.inputs.mapped import commands, printing

    command = commands.read(_typed(typed), load_settings(Home.locate()).defaults.assignments, None)
    return printing.submit_file(naming.made_safe(name or command.stem), command)


def _open_to_submit() -> tuple[Home, Settings, Store]:
    service.account()
    home, settings, store = open_state()
    service.check_can_serve(home, settings)
    return home, settings, store


def _started(take_in: Callable[["Request"], str], request: "Request") -> "Sweep":
    given: list[Description] = []
    sweep = Sweep(take_in(replace(request, on_attach=given.append)))
    sweep._wanted = (sweep._stored().edition, given[0]) if given else None
    if request.update or request.again:
        renewing.later(sweep._home, sweep._store, sweep.name)
    if _caller_adds():
        sweep._expect_additions()
    sweep._start_service()
    return sweep


def _caller_adds() -> bool:
    """Whether the calling code has an `add` in it. Its first job must then keep its slot already."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    ours = ("orchestrator", "contextlib")
    caller = next(
        (one for one in frames if one.f_globals.get("__name__", "").partition(".")[0] not in ours), None
    )
    return caller is not None and "add" in caller.f_code.co_names


def load(
    file: str,
    *,
    table: str | None,
    grid: "Grid",
    split: str | None,
    parts: str | None,
    assignments: "Assignments",
    **reading: Any,
) -> "Input":
    """Read a submit file and its items, for `check` or a trial."""
    from orchestrator import inputs

    return inputs.load(
        file,
        table=table,
        reading=_reading(reading),
        grid=grid,
        assignments=assignments,
        split=split,
        parts=parts,
    )


def _reading(given: Mapping[str, Any]) -> "TableForm":
    from orchestrator.inputs import TableForm

    return TableForm(usual_encoding=load_settings(Home.locate()).defaults.encoding, **given)


def _typed(given: Mapping[str, Any]) -> "Typed":
    from orchestrator.inputs.mapped.commands import Typed

    others = dict(given)
    reading = _reading({name: others.pop(name) for name in ("encoding", "decimal_comma", "as_typed")})
    return Typed(reading=reading, **others)
