"""What a command's sweep and a function's have in common."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestrator.condor.language import words
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.vocabulary import main_spelling
from orchestrator.condor.submit import containers, environment
from orchestrator.core.sweeps.description import LOGIN, START, Description, Row
from orchestrator.errors import InputError
from orchestrator.inputs import Input, blocks, built_in_macros, rehearsal
from orchestrator.inputs.mapped import folder
from orchestrator.inputs.mapped.templates import Template
from orchestrator.inputs.statements import Assignments, assign, pairs
from orchestrator.inputs.tables.split import Split
from orchestrator.system import atomic


@dataclass(frozen=True)
class Mapped:
    source: Input
    template: Template
    write_start: Callable[[], None]  # writes the files that it needs for this login's environment


def assigned(site: Mapping[str, object], given: Assignments, template: Template) -> Commands:
    """The user's submit commands, on top of those under `[defaults]`."""
    commands = Commands()
    for values in (site, given if isinstance(given, Mapping) else pairs(given)):
        later = assign(Commands(), values)
        replaced = {main_spelling(name) for name in later}
        kept = {name: text for name, text in commands.items() if main_spelling(name) not in replaced}
        commands = Commands(kept | {name: template.fill(text) for name, text in later.items()})
    return commands


def refuse_assigned(commands: Commands, *names: str) -> None:
    for name in ("executable", "transfer_executable", "arguments", "shell", *names):
        if commands.text(name):
            raise InputError(f"map sets {name} itself. Leave it out, or use a submit file.")


def in_image(commands: Commands) -> bool:
    return bool(containers.image(commands.text) or commands.text("docker_image"))


def describe(
    name: str,
    commands: Commands,
    template: Template,
    rows: Iterator[Row],
    warnings: list[str],
    *,
    ending: str,
    function: str | None = None,
    modules: dict[str, list[str]] | None = None,
    split: Split | None = None,
) -> Mapped:
    private = folder.relative(name)
    commands["executable"] = f"{private}/{START}$({LOGIN})"
    commands.setdefault("description", name)  # what condor_q shows
    max_queued = blocks.take_limit(commands, "max_materialize")
    max_idle = blocks.take_limit(commands, "max_idle")
    block = blocks.make_block(
        commands, map(words.macro_for, template.names), literal=True, lists=split.lists if split else ()
    )
    own = re.findall(r"(\w+)=", commands.text("environment") or "")
    script = folder.start_script(os.environ, ending, without=own, in_image=in_image(commands))
    # Each environment has a script of its own, so that a command which is refused changes no sweep's.
    login = f"-{hashlib.sha256(script).hexdigest()[:12]}"
    description = Description(
        folder=os.getcwd(),
        environment=environment.capture([block], os.environ),
        blocks=(block,),
        macros=built_in_macros(None) | {LOGIN: login},
        max_queued=max_queued,
        max_idle=max_idle,
        map_folder=private,
        function=function,
        modules=modules or {},
        parts=split.parts if split and split.sizes else None,
    )

    def write_start() -> None:
        with atomic.writing(Path(description.start_script), 0o700) as file:
            file.write(script.replace(folder.LOGIN_PLACE.encode(), login.encode()))

    return Mapped(
        Input(
            description=description,
            rows=rehearsal.first(description, rows),
            name=name,
            warnings=warnings,
            split=split,
        ),
        template,
        write_start,
    )
