"""Macros whose value is a list of files: $(ParentOutputs), and $(files) from --split.

The value has the form that transfer_input_files takes. `quoting` makes words of it where a program gets it.
"""

import os
import re
from collections.abc import Iterable

from orchestrator.condor.language import macros
from orchestrator.errors import InputError

SEPARATOR = ", "
_WITHIN_A_NAME = f",{macros.NOTHING} "  # it expands to the separator, and yet separates nothing
_UNCARRIABLE = re.compile(r"[\0-\x1f\ud800-\udfff]|\$\$\w*\(|\$\(DOLLAR[):]", re.IGNORECASE)


def refuse_uncarriable(path: str) -> None:
    if found := _UNCARRIABLE.search(path):
        raise InputError(f"HTCondor cannot carry {found[0]!a} in the name {path!a}. Rename the file.")


def as_macro(paths: Iterable[str]) -> str:
    return SEPARATOR.join(macros.escape(path).replace(SEPARATOR, _WITHIN_A_NAME) for path in paths)


def of_macro(text: str) -> list[str]:
    names = text.split(SEPARATOR) if text else []
    return [name.replace(_WITHIN_A_NAME, SEPARATOR).replace("$(DOLLAR)", "$") for name in names]


def on_arrival(path: str, *, keeps_paths: bool) -> str:
    """The name that a transferred file has in the job's folder."""
    return path if keeps_paths and not os.path.isabs(path) else os.path.basename(path)


def why_not_sent(paths: Iterable[str], *, keeps_paths: bool) -> str | None:
    """HTCondor puts all inputs in one folder, where one would silently replace another."""
    first_of: dict[str, str] = {}
    for path in paths:
        if "," in path:
            return f"{path!r} has a comma"
        if (first := first_of.setdefault(on_arrival(path, keeps_paths=keeps_paths), path)) != path:
            return f"{first!r} and {path!r} have the same name"
    return None
