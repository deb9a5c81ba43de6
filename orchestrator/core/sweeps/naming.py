"""Sweeps' names are global, while two projects may each have a `job.sub`. In each, `job` means its own."""

import os
import re
from collections.abc import Collection
from itertools import chain, count
from pathlib import PurePath
from typing import NamedTuple

# A name needs no quoting in a shell, a URL, a label or a submit description, and leaves `:` to NAME:INDEX.
NAME = re.compile(r"\w[\w.+@-]{0,99}")


def made_safe(text: str) -> str:
    return re.sub(r"[^\w.+@-]+", "-", text).lstrip(".+@-")[:100]


class Named(NamedTuple):
    name: str
    stem: str  # what it is called in its own folder
    folder: str


def own_name(name: str, folder: str, known: Collection[Named]) -> str | None:
    """The global name of the folder's own sweep that goes by this name, if it has one."""
    own = [sweep for sweep in known if sweep.folder == folder and name in (sweep.name, sweep.stem)]
    return min(own, key=lambda sweep: sweep.name != name).name if own else None


def meant(name: str, folder: str, known: Collection[Named]) -> str:
    """What a name means to somebody who stands in a project, or in one of its subfolders."""
    places = (folder, *map(str, PurePath(folder).parents))
    return next(filter(None, (own_name(name, place, known) for place in places)), name)


def for_file(stem: str, folder: str, known: Collection[Named]) -> str:
    taken = {sweep.name for sweep in known}
    second = f"{stem[:60]}-{made_safe(os.path.basename(folder))[:30] or 'root'}"
    names = chain((stem, second), (f"{second}-{number}" for number in count(2)))
    return own_name(stem, folder, known) or next(name for name in names if name not in taken)


def for_old_record(old: Named, known: Collection[Named]) -> Named:
    taken = {sweep.name for sweep in known}
    number = next(number for number in count(1) if f"{old.name[:90]}.{number}" not in taken)
    return Named(f"{old.name[:90]}.{number}", f"{old.stem[:90]}.{number}", old.folder)
