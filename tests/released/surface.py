"""Everything that a user's program can name, one line each. `python -m tests.released.surface` prints it."""

import inspect
import tempfile
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import get_args, get_type_hints, is_typeddict

import click

import orchestrator
from orchestrator import results, views
from orchestrator.checks.preview import Preview
from orchestrator.cli import htco
from orchestrator.core.lifecycle.states import Cause, ItemState, JobState, SweepState
from orchestrator.core.recovery.rules import Action
from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.core.usage.figures import NAMES
from orchestrator.explain import collect
from orchestrator.explain.doctor import examination
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings, SiteRule
from orchestrator.options import Options
from orchestrator.store.database import Store
from workers.web.exporter.catalog import CATALOG
from workers.web.http import create_app

RESULTS = {
    "resources": results.Resources,
    "diagnose": results.Diagnosis,
    "report": results.Report,
    "check": Preview,
    "try": views.Trial,
    "doctor": examination.Result,
    "usage": results.Usage,
    "hosts": results.Host,
    "provenance": results.Provenance,
    "dry-run": results.RunPlan,
    "clean": results.Holding,
}


def _commands():
    context = click.Context(htco)
    options = {f"--{name.replace('_', '-')}" for name in Options.model_fields}
    for name in htco.list_commands(context):
        parameters = htco.get_command(context, name).params
        arguments = [parameter.name for parameter in parameters if isinstance(parameter, click.Argument)]
        yield " ".join(["command", name, *arguments])
        flags = {flag for parameter in parameters for flag in parameter.opts if flag.startswith("-")}
        if options <= flags:
            flags = flags - options | {"(sweep options)"}
        yield from (f"flag {name} {flag}" for flag in flags)


def _function(name, function):
    yield f"python {name}()"
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = position if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else "keyword"
        if parameter.name != "self":
            yield f"python {name}({place}: {parameter.name})"


def _python():
    for name in [*orchestrator.__all__, "map"]:
        value = getattr(orchestrator, name)
        if inspect.isfunction(value):
            yield from _function(name, value)
            continue
        yield f"python {name}"
        for member, inner in vars(value).items():
            if not member.startswith("_") and inspect.isfunction(inner):
                yield from _function(f"{name}.{member}", inner)
            elif isinstance(inner, property):
                yield f"python {name}.{member}"


def field_paths(path, kind):
    """Each field below a type, as `report.slow_hosts.host`. The names of our classes are not promised."""
    if is_dataclass(kind) or is_typeddict(kind):
        for name, inner in get_type_hints(kind).items():
            yield f"{path}.{name}"
            yield from field_paths(f"{path}.{name}", inner)
    for inner in get_args(kind):
        yield from field_paths(path, inner)


def _routes():
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        app = create_app(home, Settings(), Store.open(home, Settings()))
    return (f"route {rule.rule}" for rule in app.url_map.iter_rules() if "static" not in rule.rule)


def surface():
    lines = {*_commands(), *_python(), *_routes()}
    for kind, model in (("option", Options), ("setting", Settings), ("hold_rule", SiteRule)):
        lines |= {f"{kind} {name}" for name in model.model_fields}
    for view in set(filter(is_dataclass, vars(views).values())) - {*RESULTS.values(), views.Call}:
        lines |= {f"json {view.__name__}.{field.name}" for field in fields(view)}
    for command, result in RESULTS.items():
        lines |= {f"result {path}" for path in field_paths(command, result)}
    lines |= {f"result collect.{name}" for name in collect.OWN}
    lines |= {f"figure {name}" for name in NAMES}
    for enum in (SweepState, ItemState, JobState, Cause, Action, Verdict):
        lines |= {f"value {enum.__name__} {member}" for member in enum}
    lines |= {f"metric {name}{{{','.join(sorted(metric.labels))}}}" for name, metric in CATALOG.items()}
    return lines


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
