"""What the runner has to know of each item of a bundle."""

import json
import os
import re
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from orchestrator.calls import RESULT
from orchestrator.condor.language import paths, quoting, remaps
from orchestrator.condor.language.expansion import Expansion
from orchestrator.condor.submit import bundle_rules
from orchestrator.condor.submit.environment import reseed
from orchestrator.core.sweeps.description import Recipe, Row
from orchestrator.errors import InputError

_STREAMS = ("input", "output", "error")
_OF_THE_PROCESS = ("executable", "transfer_executable", "arguments", "environment", "initialdir", *_STREAMS)


def _on_shared_files(commands: Mapping[str, str], index: int, start: str) -> dict[str, Any]:
    job = {name: commands.get(name, "").strip() for name in _OF_THE_PROCESS}
    for name in ("arguments", "environment"):
        if (name == "arguments" or job[name].startswith('"')) and not quoting.has_valid_quotes(job[name]):
            raise InputError(f"Item {index} has a stray quote in {name}.")
    folder = paths.working_folder(job, start).rstrip("/") or "/"
    sent = paths.sends_executable(job["transfer_executable"])
    return {
        "index": index,
        "program": os.path.join(start, job["executable"]) if sent else job["executable"],
        "sent": sent,
        "arguments": quoting.split_arguments(job["arguments"]),
        "environment": quoting.split_variables(job["environment"]),
        "folder": folder,
        **{name: os.path.join(folder, job[name]) if job.get(name) else os.devnull for name in _STREAMS},
    }


def to_add(recipe: Recipe, models: Sequence[tuple[int, Row]], items: Sequence[tuple[int, Row]]) -> list[str]:
    """Each item's plan as JSON, for running bundles on shared files whose jobs were made for `models`."""
    description = recipe.description
    deque(bundle_rules.checked(description, [*models, *items], recipe.changes), maxlen=0)
    reseed()
    unused = ("output", "error") if description.function else ()  # the runner packs what a call writes
    expansion = Expansion(recipe, (name for name in _OF_THE_PROCESS if name not in unused))
    plans = [_on_shared_files(expansion.of(index, row), index, description.folder) for index, row in items]
    places = {(plan["folder"], os.path.dirname(plan[name])) for plan in plans for name in ("output", "error")}
    for folder, place in places:
        if os.path.isdir(folder):  # a wrong initialdir must be reported
            with suppress(OSError):  # the item fails, and says why
                paths.make_folder(place, description.folder)
    return list(map(json.dumps, plans))


def of_item(commands: dict[str, str], index: int, start: str) -> dict[str, Any]:
    """The whole plan, which serves in a sandbox too."""
    job = {name: commands.get(name, "").strip() for name in bundle_rules.OF_ITEM}
    plan = _on_shared_files(job, index, start)
    folder = plan["folder"]
    inputs = [
        name if "://" in name else os.path.join(folder, name)
        for name in paths.listed(job["transfer_input_files"])
    ]
    inputs += [
        path
        for path in (plan["program"] if plan["sent"] else os.devnull, plan["input"])
        if path != os.devnull
    ]
    keeps_paths = not paths.is_false(job["preserve_relative_paths"] or "false")
    nested = {
        os.path.join(folder, name): os.path.normpath(name)
        for name in paths.listed(job["transfer_input_files"])
        if keeps_paths and "/" in os.path.normpath(name) and not re.match(r"/|.*\.\.|.*://", name)
    }
    rules = remaps.parse(job["transfer_output_remaps"])
    remapped = {
        name: os.path.join(folder, paths.remapped(job, name))
        for name in ("output", "error")
        if rules and plan[name] != os.devnull
    }
    return plan | {
        "inputs": list(dict.fromkeys(inputs)),
        "nested": nested,  # the inputs that arrive in a folder, with their paths there
        "keeps_paths": keeps_paths,
        "missing": None,
        "outputs": paths.listed(job["transfer_output_files"]) if job["transfer_output_files"] else None,
        **({"remapped": remapped} if remapped else {}),
        "remaps": {name: remaps.apply(rules, name) for name in rules},
    }


def share_calls(plans: list[dict[str, Any]], private_folder: str) -> list[str]:
    """Take the files of `map` out of the items' plans, and return them: one interpreter reads them for all.

    The runner packs what each call writes, so it needs no files of its own either.
    """
    own: dict[str, None] = {}
    for plan in plans:
        own |= {path: None for path in plan["inputs"] if os.path.dirname(path) == private_folder}
        plan["inputs"] = [path for path in plan["inputs"] if path not in own]
        plan["outputs"] = plan["outputs"] and [
            name for name in plan["outputs"] if not name.startswith(RESULT)
        ]
        plan |= {"output": os.devnull, "error": os.devnull}
        plan.pop("remapped", None)
    return list(own)
