"""What a Python interpreter has installed, read from its folders. The service never runs a user's program."""

import ast
import json
import os
import re
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from orchestrator.core.records.record import Fingerprint, Package, digest
from orchestrator.core.sweeps.description import PackedEnvironment
from orchestrator.files.records.disk import Disk, TooManyFilesError, as_text
from orchestrator.system.patience import ask

_METADATA = re.compile(r"([^-]+)-([^-]+)(?:-.*)?\.(?:dist|egg)-info")
_OF_CONDA = re.compile(r"(.+)-([^-]+-[^-]+)\.json")
CONDA_META = "conda-meta"
_MAPPING = re.compile(r"^MAPPING\b[^=]*= *(\{.*\})$", re.MULTILINE)


class Site:
    """A folder of installed packages."""

    def __init__(self, disk: Disk, folder: str) -> None:
        self.folder = folder
        self._disk = disk

    @cached_property
    def names(self) -> list[str]:
        try:
            return self._disk.names(self.folder)
        except TooManyFilesError:
            return []

    @cached_property
    def _metadata(self) -> dict[str, re.Match[str]]:
        form = _OF_CONDA if self.folder.endswith(f"/{CONDA_META}") else _METADATA
        found = filter(None, map(form.fullmatch, sorted(self.names)))
        return {_normal(match[1]): match for match in found}

    @cached_property
    def modules(self) -> set[str]:
        return {
            name.partition(".")[0] for name in self.names if not name.endswith(("-info", ".pth", ".egg-link"))
        }

    def version(self, name: str) -> str | None:
        """A package that was built from a folder or a repository can change under the same version."""
        if (found := self._metadata.get(_normal(name))) is None:
            return None
        info = f"{self.folder}/{found[0]}"
        is_local = self._disk.is_file(f"{info}/direct_url.json") and self._disk.is_file(f"{info}/RECORD")
        return found[2] + (f"+{self._disk.read(f'{info}/RECORD', _code_digest)}" if is_local else "")

    def packages(self) -> list[Package]:
        return [Package(name, str(self.version(name)), self.folder) for name in self._metadata]

    def packages_with(self, module: str) -> list[Package]:
        names = (
            [module]
            if _normal(module) in self._metadata
            else filter(lambda one: self._has(one, module), self._metadata)
        )
        return [Package(_normal(name), str(self.version(name)), self.folder) for name in names]

    def _has(self, name: str, module: str) -> bool:
        lists = (f"{self.folder}/{self._metadata[name][0]}/{file}" for file in ("top_level.txt", "RECORD"))
        path = next(filter(self._disk.is_file, lists), None)
        return path is not None and module in self._disk.read(path, _top_levels)

    @cached_property
    def editable(self) -> list[str]:
        """The folders from which projects that are installed for editing are imported."""
        return [os.path.dirname(path) if name else path for name, path in self.leads]

    @cached_property
    def leads(self) -> list[tuple[str, str]]:
        """Where editable installs lead: a module's name and its path, or no name and a folder of modules."""
        found: list[tuple[str, str]] = []
        for name in self.names:
            if name.endswith(".pth") or (name.startswith("__editable__") and name.endswith(".py")):
                with suppress(OSError):
                    found += self._disk.read(f"{self.folder}/{name}", _leads_in)
        return found


class Inventory(NamedTuple):
    """What an environment held when it was packed."""

    packages: list[Package]
    editable: dict[str, Fingerprint]  # by path


def inventory_of(environment: PackedEnvironment | None, disk: Disk) -> Inventory:
    """One that is missing is empty, and the submit says that it is missing."""
    with suppress(OSError, ValueError):
        if environment:
            return disk.read(environment.inventory, _inventory)
    return Inventory([], {})


def _inventory(content: bytes, _path: str) -> Inventory:
    packages, editable = json.loads(content)
    return Inventory(
        [Package(*one) for one in packages], {path: Fingerprint(*one) for path, one in editable.items()}
    )


def sites_of(disk: Disk, interpreter: str, home: str) -> list[str]:
    """The folders in which this interpreter looks for packages, in its order."""
    prefix = os.path.dirname(os.path.dirname(interpreter))
    real = ask(os.path.realpath, interpreter)
    base = os.path.dirname(os.path.dirname(real))
    version = re.search(r"python3\.\d+", os.path.basename(real))
    prefixes = [f"{home}/.local", *["/usr/local"] * (base == "/usr"), base]
    if disk.is_file(settings := f"{prefix}/pyvenv.cfg"):
        prefixes = [prefix, *prefixes * disk.read(settings, _sees_the_system)]
    folders = [
        f"{lib}/{name}/{kind}"
        for lib in (f"{one}/{lib}" for one in prefixes for lib in ("lib", "lib64"))
        for name in ([version[0], "python3"] if version else sorted(disk.names(lib)))
        for kind in ("site-packages", "dist-packages")
        if name.startswith("python3")
    ]
    return list(filter(disk.is_folder, folders))


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _sees_the_system(content: bytes, _path: str) -> bool:
    return re.search(rb"include-system-site-packages *= *true", content) is not None


def _top_levels(content: bytes, _path: str) -> frozenset[str]:
    return frozenset(re.findall(r"^\w+", as_text(content), re.MULTILINE))


def _code_digest(content: bytes, _path: str) -> str:
    """Each line has a file and its hash. Scripts and compiled files differ with each installation."""
    lines = as_text(content).splitlines()
    return digest("".join(sorted(line for line in lines if not re.search(r"^\.\.|\.pyc,|-info/", line))))[:8]


def _leads_in(content: bytes, path: str) -> list[tuple[str, str]]:
    text = as_text(content)
    if path.endswith(".pth"):
        lines = (line.strip() for line in text.splitlines() if not line.startswith(("#", "import")))
        return [("", os.path.normpath(os.path.join(os.path.dirname(path), line))) for line in lines if line]
    with suppress(ValueError, SyntaxError, AttributeError, TypeError):
        if mapping := _MAPPING.search(text):
            return [(str(name), os.fspath(place)) for name, place in ast.literal_eval(mapping[1]).items()]
    return []
