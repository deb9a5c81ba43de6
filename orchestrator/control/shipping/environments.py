"""What a conda or virtual environment holds, and what it needs of a machine. Nothing of it is run."""

import json
import os
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from orchestrator.condor.expressions import quote
from orchestrator.condor.site import own_system
from orchestrator.condor.submit import wrap
from orchestrator.core.records.record import Package
from orchestrator.core.submitting import cargo
from orchestrator.errors import InputError
from orchestrator.files.records.disk import Disk
from orchestrator.files.records.installations import CONDA_META, Site

_ARCH = {21: "ppc64le", 62: "X86_64", 183: "aarch64"}  # by ELF machine
_OF_OLD_TAGS = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}
_OURS = ("pip", "htcondor-orchestrator")  # their upgrade changes no result
_NO_MODULES = ("setup.py", "conftest.py")


@dataclass(frozen=True)
class Need:
    clause: str  # of a job's requirements
    complaint: str  # if no machine meets it


def is_one(prefix: str) -> bool:
    return os.path.isfile(f"{prefix}/{CONDA_META}/history") or os.path.isfile(f"{prefix}/pyvenv.cfg")


def active(variables: Mapping[str, str]) -> str:
    """Where one was activated within another, the search path tells which came last."""
    path = variables.get("PATH", "").split(":")
    named = [prefix for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if (prefix := variables.get(name))]
    if not named:
        raise InputError(
            "--env finds no active conda or virtual environment. Activate one, or use --env-from."
        )
    return min(named, key=lambda prefix: [*path, f"{prefix}/bin"].index(f"{prefix}/bin"))


class Environment:
    def __init__(self, prefix: str) -> None:
        if not is_one(prefix):
            raise InputError(
                f"{prefix} is no conda or virtual environment: it has neither pyvenv.cfg nor "
                f"{CONDA_META}/history. Give the folder that holds its bin; `conda env list` shows those."
            )
        self.prefix = prefix
        self.is_conda = not os.path.isfile(f"{prefix}/pyvenv.cfg")
        self._disk = Disk()
        folders = {
            path.resolve(): path
            for path in sorted(Path(prefix).glob("lib*/python3*/site-packages"), reverse=True)
        }
        real = Path(prefix).resolve()
        self.sites = [
            Site(self._disk, str(prefix / one.relative_to(real)))
            for one in folders
            if one.is_relative_to(real)
        ]

    @cached_property
    def python(self) -> str:
        """A virtual environment borrows this interpreter, or at least its standard library."""
        path = f"{self.prefix}/bin/python"
        if self.is_conda:
            return path * os.path.exists(path)
        if not os.path.exists(path):
            raise InputError(f"{path} leads to no Python, so the environment is broken. Make it anew.")
        if os.path.islink(path) and not cargo.is_within(
            real := os.path.realpath(path), [os.path.realpath(self.prefix)]
        ):
            return real
        home = re.search(
            r"(?m)^home *= *(.+)", Path(self.prefix, "pyvenv.cfg").read_text(errors="surrogateescape")
        )
        return os.path.realpath(f"{home[1].strip()}/python3") if home else path

    def packages(self) -> list[Package]:
        sites = [*self.sites, *[Site(self._disk, f"{self.prefix}/{CONDA_META}")] * self.is_conda]
        return [package for site in sites for package in site.packages() if package.name not in _OURS]

    @cached_property
    def editable(self) -> dict[str, str]:
        """The modules and packages of editable installs, each with the place that an install gives it."""
        found: dict[str, str] = {}
        for site in self.sites:
            place = os.path.relpath(site.folder, self.prefix)
            leads = [(name, path) for name, path in site.leads if not cargo.is_within(path, [self.prefix])]
            for name, path in leads:
                if not name:
                    found |= {str(one): f"{place}/{one.name}" for one in _modules_in(Path(path))}
                elif source := next(filter(os.path.exists, (path, f"{path}.py")), None):
                    found[source] = (
                        f"{place}/{name.replace('.', '/')}{'' if os.path.isdir(source) else '.py'}"
                    )
            for name, source in _editable_projects(Path(site.folder)):
                if not any(cargo.is_within(path, [source]) for path in found):
                    raise InputError(
                        f"{name} is installed for editing in a way that cannot be followed. "
                        f"Install it in the ordinary way, with `pip install {source}`."
                    )
        return found

    def needs(self) -> list[Need]:
        needs = []
        if arch := self._arch():
            needs.append(
                Need(
                    f"TARGET.Arch == {quote(arch)}",
                    f"It is built for {arch}. Build one for the nodes' architecture",
                )
            )
        if not self.is_conda:
            needs.append(self._base())
        minor, name = max(self._glibc_minors(), default=(0, ""))
        if older := cargo.systems_before(minor):
            remedy = (
                "CONDA_OVERRIDE_GLIBC=2.17 conda create …"
                if self.is_conda
                else "conda, with CONDA_OVERRIDE_GLIBC=2.17"
            )
            needs.append(
                Need(
                    f"member(TARGET.OpSysAndVer, {{{', '.join(map(quote, older))}}}) =!= true",
                    f"Its package {name} needs glibc 2.{minor}, and the nodes' systems have an older one. "
                    f"Build it for theirs, as for CentOS 7 with {remedy}, or use a container_image",
                )
            )
        return needs

    def _base(self) -> Need:
        remedy = "A conda environment brings its own Python along"
        if self.python.startswith("/cvmfs/"):
            return Need("true", "")
        if os.stat(self.python).st_uid != 0:
            complaint = f"It borrows the Python {self.python}, and no node shares this file system. {remedy}"
            return Need(wrap.on_shared_files(lambda _: None), complaint)
        system = own_system()
        red_hat = re.fullmatch(r"(?:CentOS|RedHat|SL|AlmaLinux|Rocky)(\d+)", system)
        like = f"(CentOS|RedHat|SL|AlmaLinux|Rocky){red_hat[1]}" if red_hat else re.escape(system)
        complaint = (
            f"It borrows the Python {self.python} of {system}, and the nodes run other systems. {remedy}"
        )
        return Need(f"regexp({quote(f'^{like}$')}, TARGET.OpSysAndVer) =?= true", complaint)

    def _arch(self) -> str | None:
        with suppress(OSError, struct.error), open(self.python, "rb") as file:
            magic, machine = struct.unpack("<4s14xH", file.read(20))
            return _ARCH.get(machine) if magic == b"\x7fELF" else None
        return None

    def _glibc_minors(self) -> Iterator[tuple[int, str]]:
        for path in Path(self.prefix, CONDA_META).glob("*.json"):
            for minor in re.findall(rb'"__glibc *>= *2\.(\d+)', path.read_bytes()):
                yield int(minor), path.name.rsplit("-", 2)[0]
        for path in (path for site in self.sites for path in Path(site.folder).glob("*.dist-info/WHEEL")):
            tags = path.read_text(errors="replace")
            minors = [int(minor) for minor in re.findall(r"manylinux_2_(\d+)", tags)]
            minors += (minor for tag, minor in _OF_OLD_TAGS.items() if f"{tag}_" in tags)
            if minors or "-linux_" in tags:
                yield (
                    min(minors or [_glibc_of_own_build(path.with_name("RECORD"))]),
                    path.parent.name.partition("-")[0],
                )


def _glibc_of_own_build(record: Path) -> int:
    """A wheel that was compiled here makes no claim, but its libraries name the versions that they need."""
    newest = 0
    with suppress(OSError):
        for name in re.findall(r"(?m)^([^,]+\.so[\d.]*),", record.read_text(errors="replace")):
            with (record.parents[1] / name).open("rb") as file:
                newest = max([newest, *map(int, re.findall(rb"\0GLIBC_2\.(\d+)", file.read(2**24)))])
    return newest


def _modules_in(folder: Path) -> Iterator[Path]:
    """A project's own folder also holds data, which is left out. In `src`, every folder is a package."""
    for path in sorted(folder.glob("[!.]*")):
        is_package = (path / "__init__.py").exists() or (folder.name == "src" and path.is_dir())
        is_module = path.suffix in (".py", ".so") and path.name not in _NO_MODULES
        if (is_package and path.name.isidentifier()) or is_module:
            yield path


def _editable_projects(site: Path) -> Iterator[tuple[str, str]]:
    for path in site.glob("*.dist-info/direct_url.json"):
        with suppress(ValueError, AttributeError):
            origin = json.loads(path.read_bytes())
            if origin.get("dir_info", {}).get("editable"):
                yield path.parent.name.partition("-")[0], unquote(urlsplit(origin["url"]).path)
