"""What a description would run, and what is wrong with it. Stores nothing and creates nothing."""

from dataclasses import dataclass

from orchestrator.checks.checker import CHECKED_ITEMS, Checker
from orchestrator.condor.connection import default_name
from orchestrator.condor.language.expansion import expand_item
from orchestrator.condor.language.quoting import split_arguments
from orchestrator.core.sweeps.description import Description, Row
from orchestrator.inputs import Input

_SHOWN = (
    *("executable", "shell", "arguments", "initialdir", "input", "output", "error", "transfer_input_files"),
    *("container_image", "docker_image", "request_cpus", "request_gpus", "request_memory", "request_disk"),
)


@dataclass(frozen=True, kw_only=True)
class PreviewedJob:
    index: int
    params: dict[str, str]
    arguments: list[str]
    commands: dict[str, str]  # expanded


@dataclass(frozen=True, kw_only=True)
class Preview:
    items: int
    checked_items: int
    jobs: list[PreviewedJob]  # the first few
    errors: list[str]
    warnings: list[str]
    missing_folders: list[str]


def preview(source: Input, schedd: str | None, jobs: int, *, waits: bool = False) -> Preview:
    checker = Checker(source.description, schedd=schedd or default_name(), waits=waits)
    first = []
    items = 0
    for index, row in enumerate(source.rows):
        checker.see(index, row)
        if index < jobs:
            first.append(_job(source.description, index, row))
        items += 1
    findings = checker.findings()
    return Preview(
        items=items,
        checked_items=min(items, CHECKED_ITEMS),
        jobs=first,
        errors=[finding.message for finding in findings if finding.is_error],
        warnings=[*source.warnings, *(finding.message for finding in findings if not finding.is_error)],
        missing_folders=checker.missing_folders(),
    )


def _job(description: Description, index: int, row: Row) -> PreviewedJob:
    commands = expand_item(description, index, row, _SHOWN, first_cluster=None)
    arguments = split_arguments(commands.pop("arguments", "").strip())
    return PreviewedJob(index=index, params=row.params, arguments=arguments, commands=commands)
