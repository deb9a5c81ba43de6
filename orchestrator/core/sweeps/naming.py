"""Sweeps' names are global, while two projects may each have a `job.sub`."""

import os
import re
from collections.abc import Collection, Mapping
from itertools import count

# Safe as it stands in a shell command, a URL, a label and a submit description; NAME:INDEX needs the colon.
NAME = re.compile(r"\w[\w.+@-]{0,99}")


def made_safe(text: str) -> str:
    return re.sub(r"[^\w.+@-]+", "-", text).lstrip(".+@-")[:100]


def _second_name(stem: str, folder: str) -> str:
    return f"{stem[:60]}-{made_safe(os.path.basename(folder))[:30] or 'root'}"


def own_name(stem: str, folder: str, folders: Mapping[str, str]) -> str | None:
    """The name that this folder's sweep of that stem has. `folders` has each sweep's, by name."""
    series = re.compile(rf"{re.escape(stem)}|{re.escape(_second_name(stem, folder))}(-\d+)?")
    return min(
        (name for name, its in folders.items() if its == folder and series.fullmatch(name)),
        key=len,
        default=None,
    )


def for_file(stem: str, folder: str, folders: Mapping[str, str]) -> str:
    second = _second_name(stem, folder)
    further = (f"{second}-{number}" for number in count(2))
    free = next((name for name in (stem, second) if name not in folders), None)
    return own_name(stem, folder, folders) or free or next(name for name in further if name not in folders)


def for_old_record(name: str, taken: Collection[str]) -> str:
    return next(old for number in count(1) if (old := f"{name[:90]}.{number}") not in taken)
