"""Where a Python program's imports lead: to the user's own files, or to installed packages."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from orchestrator.core.records.mentions import UNKNOWN
from orchestrator.core.records.python_source import Import
from orchestrator.core.records.record import Package
from orchestrator.files.records import installations
from orchestrator.files.records.disk import Disk, TooManyFilesError, as_text
from orchestrator.files.records.installations import Site
from orchestrator.files.records.reach import is_of_the_system
from orchestrator.system.patience import ask

_OURS = "orchestrator"  # a script that starts sweeps imports htco, whose upgrade must make nothing stale
_OF_AN_INSTALLER = re.compile(r"^/cvmfs/|/etc/profile\.d/|/condabin/")


def is_installed(path: str) -> bool:
    """Such a program is not the user's own, and what it runs is not followed."""
    with suppress(OSError):
        path = ask(os.path.realpath, path)
    return is_of_the_system(path) or _OF_AN_INSTALLER.search(path) is not None


def conda_prefix(disk: Disk, name: str, folder: str) -> str | None:
    if "/" in name:
        return os.path.normpath(os.path.join(folder, name))
    with suppress(OSError):
        known = disk.read(os.path.expanduser("~/.conda/environments.txt"), _lines)
        return next((prefix for prefix in known if os.path.basename(prefix) == name), None)
    return None


def _lines(content: bytes, _path: str) -> list[str]:
    return as_text(content).splitlines()


class Sites:
    """Each folder of packages is read once in a look."""

    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self._sites: dict[str, Site] = {}
        self._of_python: dict[str, list[Site]] = {}

    def at(self, folder: str) -> Site:
        return self._sites.setdefault(folder, Site(self.disk, folder))

    def of_python(self, interpreter: str) -> list[Site]:
        if interpreter not in self._of_python:
            self._of_python[interpreter] = []
            with suppress(OSError, TooManyFilesError):
                folders = installations.sites_of(self.disk, interpreter, os.path.expanduser("~"))
                self._of_python[interpreter] = list(map(self.at, folders))
        return self._of_python[interpreter]


class Importer:
    """Resolves the imports of one program."""

    def __init__(
        self, sites: Sites, python: str | None, script: str | None, folders: Iterable[str], pythonpath: str
    ) -> None:
        self.packages: set[Package] = set()
        self.has_used_pythonpath = False
        self._sites = sites
        self._disk = sites.disk
        self._python = python
        # A script that was transferred finds its modules beside it, wherever they came from.
        scripts = [ask(os.path.realpath, script), script] if script else []
        self._roots = [*map(os.path.dirname, scripts), *folders]
        inherited = (os.path.join(self._roots[-1], one) for one in pythonpath.split(":") if one)
        self._inherited = [path for path in map(os.path.normpath, inherited) if not is_of_the_system(path)]

    def add_roots(self, folders: Iterable[str]) -> None:
        self._roots = list(dict.fromkeys([*folders, *self._roots]))

    def files_of(self, wanted: Import, importer: str | None) -> list[str]:
        names = list(filter(None, wanted.module.split(".")))
        if wanted.level and importer:
            roots = [os.path.normpath(importer + "/.." * wanted.level)]
        elif names and UNKNOWN not in names[0] and names[0] != _OURS:
            roots = []
            with suppress(OSError):
                roots = self._roots_with(names[0])
        else:
            return []
        paths = [names, *([*names, member] for member in wanted.members)]
        return [file for root in roots for path in paths for file in self._along(root, path)]

    def _roots_with(self, name: str) -> list[str]:
        """A folder without `__init__.py` is a package only if nothing else has its name."""
        for root in self._roots:
            if self._module_at(f"{root}/{name}"):
                return [root]
        for root in self._inherited:
            if self._module_at(f"{root}/{name}"):
                site = self._sites.at(root)
                has_metadata = any(one.endswith(".dist-info") for one in site.names)
                self.packages.update(found := site.packages_with(name) if has_metadata else [])
                self.has_used_pythonpath |= not found
                return [] if found else [root]
        if name in sys.stdlib_module_names:
            return []
        for site in self._sites.of_python(self._python) if self._python else ():
            if name in site.modules:
                self.packages.update(site.packages_with(name))
                return []
            if roots := [root for root in site.editable if self._module_at(f"{root}/{name}")]:
                return roots[:1]
        roots = [*self._roots, *self._inherited]
        return [
            root
            for root in roots
            if self._disk.is_folder(f"{root}/{name}") or self._extensions(f"{root}/{name}")
        ]

    def _along(self, root: str, names: list[str]) -> Iterator[str]:
        """Importing `a.b` also runs `a`."""
        path = root
        yield from filter(self._disk.is_file, [f"{root}/__init__.py"] * (not names))
        for name in names:
            if UNKNOWN in name:
                with suppress(OSError, TooManyFilesError):
                    yield from (f"{path}/{one}" for one in self._disk.names(path) if one.endswith(".py"))
                return
            path = f"{path}/{name}"
            yield from [module] if (module := self._module_at(path)) else self._extensions(path)

    def _module_at(self, path: str) -> str | None:
        return next(filter(self._disk.is_file, (f"{path}/__init__.py", f"{path}.py")), None)

    def _extensions(self, path: str) -> list[str]:
        folder, name = os.path.split(path)
        with suppress(OSError, TooManyFilesError):
            return [
                f"{folder}/{one}"
                for one in self._disk.names(folder)
                if one.startswith(f"{name}.") and one.endswith(".so")
            ]
        return []
