"""Check a description, or try one item, apart from any sweep. `of_parents` has options such as `after`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from orchestrator.api.opening import meant, open_state
from orchestrator.api.sweep import Sweep
from orchestrator.core.sweeps.description import in_group
from orchestrator.errors import UnavailableError
from orchestrator.host import logins
from orchestrator.host.home import Home
from orchestrator.host.settings import load_settings
from orchestrator.options import Options
from orchestrator.store import tables
from orchestrator.views import Trial

if TYPE_CHECKING:
    from orchestrator.checks.preview import Preview
    from orchestrator.control.trials.subjects import TrialItem
    from orchestrator.inputs import Input


def _parents(source: "Input", given: Mapping[str, Any]) -> tuple[Options, list[tables.Sweep]]:
    """A file that is a later stage already keeps its parents. No database is made for the sake of a check."""
    from orchestrator.control.intake import identity

    if given:
        return identity.parents_meant(open_state()[2], given)
    if source.name and Home.locate().has_id:
        with suppress(UnavailableError):
            return identity.parents_so_far(open_state()[2], source.name, os.getcwd())
    return Options(), []


def _with_cargo(source: "Input", given: Mapping[str, Any]) -> "Input":
    from orchestrator.control.shipping import loading

    wish = loading.Wish.taken_from(dict(given))
    return replace(source, description=loading.asked(source.description, wish, source.description.cargo))


def check(
    source: "Input",
    of_parents: Mapping[str, Any],
    shipping: Mapping[str, Any],
    *,
    schedd: str | None,
    jobs: int,
) -> "Preview":
    from orchestrator.checks.preview import preview
    from orchestrator.control.intake import stages
    from orchestrator.control.shipping import unsent

    logins.offer(Home.locate())
    source = _with_cargo(source.in_parts(), shipping)
    options, found = _parents(source, of_parents)
    if found:
        store = open_state()[2]
        source = stages.with_parents(store, source, source.name or "", options, found)
        source = stages.foreseen(store, source, options, found, max(1, jobs))
    settings = load_settings(Home.locate())
    schedd = schedd or settings.schedd
    source = replace(source, description=in_group(source.description, settings.defaults.accounting_group))
    first = list(islice(source.rows, 1))
    seen = preview(replace(source, rows=chain(first, source.rows)), schedd, jobs, waits=bool(found))
    for finding in unsent.foreseen(source.description, first[0], schedd, waits=bool(found)) if first else ():
        (seen.errors if finding.is_error else seen.warnings).append(finding.message)
    return seen


@contextmanager
def first_item(
    source: "Input", of_parents: Mapping[str, Any], shipping: Mapping[str, Any]
) -> Iterator["TrialItem"]:
    from orchestrator.control.trials import subjects

    logins.offer(Home.locate())
    source = _with_cargo(source, shipping)
    options, found = _parents(source, of_parents)
    if not found:
        yield subjects.TrialItem(source.in_parts())
        return
    with subjects.of_a_later_stage(open_state()[2], source.in_parts(), options, found) as item:
        yield item


@contextmanager
def stored_item(text: str, *, debugs: bool) -> Iterator["TrialItem"]:
    """`text` is NAME:INDEX."""
    from orchestrator.control.trials import subjects

    home, _, store = open_state()
    name, _, index = meant(home, store, text).rpartition(":")
    with subjects.of_a_sweep(store, name, int(index), debugs=debugs) as item:
        yield item


def on_a_node(item: "TrialItem", command: Sequence[str], *, schedd: str | None) -> Trial:
    from orchestrator.control.trials import trial

    return trial.try_out(*open_state(), item, command, schedd or item.schedd, Sweep)


def here(item: "TrialItem", command: Sequence[str]) -> int:
    """Run it in this terminal, and return its exit status."""
    from orchestrator.control.trials import terminal

    return terminal.run(item, command)


def interactively(item: "TrialItem", *, schedd: str | None) -> int:
    """Open a shell on an execute node, and return its exit status."""
    from orchestrator.control.trials import trial

    settings = load_settings(Home.locate())
    description = in_group(item.source.description, settings.defaults.accounting_group)
    return trial.interactive(
        replace(item.source, description=description), schedd or item.schedd or settings.schedd
    )
