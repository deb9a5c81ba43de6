"""Mistakes that show in the commands themselves."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Set

from orchestrator.checks.findings import Finding, error, warning
from orchestrator.condor.language import macros, parser, quoting
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.vocabulary import (
    BUILT_IN_MACROS,
    COMMANDS,
    is_command,
    is_expression,
    main_spelling,
)
from orchestrator.options import size_in_bytes

CHECKED = (
    *("universe", "executable", "shell", "docker_image", "container_image", "request_memory", "request_disk"),
    *("arguments", "environment", "transfer_input_files"),
)

_PATHS = "executable|initialdir|input|output|error|log|transfer_input_files"
# What HTCondor takes as it stands, but was probably meant otherwise: the commands, their text, the reason.
_SLIPS = (
    (r"(?!shell$).*", r"""^[^"']*\s#(\s|$)""", "has no comment: HTCondor keeps `#` and what follows it."),
    (
        ".*",
        r"[\u2018-\u201f\xa0\u200b]|(^|\s)[\u2013\u2014\u2212]\w",
        "has a word processor's quote, dash or blank. Type it again.",
    ),
    (
        _PATHS,
        r"(^|,)\s*~|\$\{?(HOME|USER|PWD)\b",
        "is not expanded by a shell. Write $ENV(HOME) or the like.",
    ),
    ("request_memory", r"^([2-9]|1[0-5])$", "asks for that many MiB. Add a unit, such as GB."),
    (
        r"my\..*",
        r"^(?!true$|false$|undefined$)[a-z]\w*$",
        "names another attribute. Text needs double quotes.",
    ),
)


def check_slips(commands: Commands, variables: Set[str]) -> Iterator[Finding]:
    for name, text in commands.items():
        if name.lower() in variables:
            continue
        for names, pattern, reason in _SLIPS:
            if re.fullmatch(names, main_spelling(name)) and re.search(pattern, text):
                yield warning(f"`{name} = {text}` {reason}")


def check_names(commands: Commands, variables: Set[str], site_commands: Set[str]) -> Iterator[Finding]:
    """Warn of undefined macros and of misspelt commands. Both sets of names are in lower case."""
    defined = {name.lower() for name in commands} | variables | BUILT_IN_MACROS
    for text in commands.values():
        names = [match[1] for match in macros.PLAIN_REFERENCE.finditer(text) if match[2] == ")"]
        names += [call[1] for call in macros.FUNCTION_CALL.finditer(text) if call[0].startswith("$F")]
        for name in names:
            if name.lower() not in defined and not name.startswith("htco") and macros.NAME.fullmatch(name):
                hint = _closest(name, defined, 0.7) or "Define it, or pass NAME=VALUE."
                if name.lower() in ("manifest", "parentoutputs"):
                    hint = "It has a value in a sweep that is submitted with --after."
                yield warning(f"$({name}) is not defined, so it expands to nothing. {hint}")
    known = commands.reach(commands.values()) | BUILT_IN_MACROS | site_commands
    for name in commands:
        is_known = main_spelling(name) in COMMANDS or name.lower() in known or "." in name
        if not is_known and (guess := _closest(name, COMMANDS, 0.85 if is_command(name) else 0.8)):
            yield warning(f"{name} is not a standard submit command, and no macro uses it. {guess}")


def check_environment(commands: Commands, environment: Mapping[str, str]) -> Iterator[Finding]:
    for text in commands.values():
        for match in macros.ENV_REFERENCE.finditer(text):
            if match[1] not in environment and match[2] is None:
                yield warning(f"{match[1]} is not set, so {match[0]} expands to UNDEFINED. Export it first.")


def check_values(job: Mapping[str, str]) -> Iterator[tuple[str, Finding]]:
    """What an item's values can break in its expanded commands, each with the command's name.

    HTCondor itself judges only the first item.
    """
    for name in ("arguments", "environment"):
        text = job.get(name, "").strip()
        if (name == "arguments" or text.startswith('"')) and not quoting.has_valid_quotes(text):
            remedy = "Put double quotes around the whole value and single quotes around a word with spaces."
            yield name, error(f"HTCondor refuses the quotes in {name} = {text}. {remedy}")
    for name, text in job.items():
        if is_expression(name) and "$" not in text and not _is_valid(name, text.strip()):
            yield name, error(f"{name} = {text} is not a valid expression. Text needs double quotes.")


def _is_valid(name: str, text: str) -> bool:
    is_size = name.lower().startswith("request") and size_in_bytes(text, 1) is not None
    return is_size or not text or parser.is_valid_expression(text)


def _closest(name: str, candidates: Iterable[str], cutoff: float) -> str | None:
    close = difflib.get_close_matches(name.lower(), sorted(candidates), n=1, cutoff=cutoff)
    return f"Did you mean {close[0]}?" if close else None
