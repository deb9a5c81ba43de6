"""Pack an environment into the project's hidden folder. An archive is named after what it holds."""

import hashlib
import io
import json
import logging
import os
import stat
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rich.console import Console
from rich.progress import track

from orchestrator.condor.language import paths
from orchestrator.control.shipping.environments import Environment
from orchestrator.core import units
from orchestrator.core.records.record import Use
from orchestrator.core.submitting.cargo import is_within
from orchestrator.core.sweeps.description import CARGO, PackedEnvironment
from orchestrator.errors import InputError
from orchestrator.files.records.disk import Disk
from orchestrator.system import atomic

log = logging.getLogger(__name__)

T = TypeVar("T")

DRAFT = ".draft-"
_BLOCK_BYTES = 4096
_CACHE = "__pycache__"


class _Entry(NamedTuple):
    path: str
    name: str  # in the archive
    status: os.stat_result


def pack(environment: Environment, folder: str, requirements: str) -> PackedEnvironment:
    """Editable installs get an archive of their own, since they change far more often."""
    place = Path(folder, CARGO)
    try:
        paths.make_private(place)
        whole = _contents(environment)
        archives = [
            _archive(place, environment, whole, _with_conda_pack if environment.is_conda else _with_tar)
        ]
        if _key(_contents(environment)) != _key(whole):
            archives[0].unlink()
            raise InputError(f"{environment.prefix} has changed while it was packed. Try again.")
        editable = [
            entry for pair in environment.editable.items() for entry in _entries(*pair, is_source=True)
        ]
        disk = Disk()
        prints = {
            entry.path: disk.fingerprint(entry.path, Use.CODE if entry.path.endswith(".py") else Use.READ)
            for entry in editable
        }
        archives += [_archive(place, environment, editable, _with_tar)] if editable else []
        inventory = place / f"env-{_key([*whole, *editable])}.json"
        with atomic.writing(inventory) as file:
            file.write(json.dumps([environment.packages(), prints]).encode())
    except OSError as error:
        raise InputError(
            f"{environment.prefix} cannot be packed into {place}: {error}. Nothing of it is left there. "
            "`htco clean` may make room."
        ) from None
    return PackedEnvironment(
        prefix=environment.prefix,
        is_conda=environment.is_conda,
        archives=tuple(map(str, archives)),
        inventory=str(inventory),
        editable=tuple(environment.editable),
        python=environment.python,
        # Python compiles more into it on the node, so this leaves a margin for all that it has compiled here.
        unpacked_bytes=2 * sum(one.status.st_size for one in whole if one.name.endswith(".py"))
        + sum(one.status.st_size + _BLOCK_BYTES for one in (*whole, *editable) if _CACHE not in one.name),
        requirements=requirements,
    )


def _contents(environment: Environment) -> list[_Entry]:
    """Conda's base environment also holds its package cache and the other environments."""
    names = sorted(
        set(os.listdir(environment.prefix)) - ({"pkgs", "envs"} if environment.is_conda else set())
    )
    if paths.is_hidden(f"/{'/'.join(names)}"):
        raise InputError(
            f"{environment.prefix} is a project's folder too. Give the environment one of its own."
        )
    return [
        entry for name in names for entry in _entries(f"{environment.prefix}/{name}", name, is_source=False)
    ]


def _entries(path: str, name: str, *, is_source: bool) -> Iterator[_Entry]:
    if is_source and (
        os.path.basename(path).startswith(".") or path.endswith(_CACHE) or not os.path.exists(path)
    ):
        return
    is_link = os.path.islink(path)
    status = os.stat(path) if is_source else os.lstat(path)
    if not stat.S_ISDIR(status.st_mode):
        yield _Entry(path, name, status)
    elif not is_link:
        for inner in sorted(os.listdir(path)):
            yield from _entries(f"{path}/{inner}", f"{name}/{inner}", is_source=is_source)


def _key(entries: Iterable[_Entry]) -> str:
    """Each run of the environment may compile more of it, which changes nothing."""
    facts = hashlib.sha256()
    for path, name, status in entries:
        if _CACHE not in name:
            facts.update(ascii((path, name, status.st_mode, status.st_size, status.st_mtime_ns)).encode())
    return facts.hexdigest()[:16]


def _archive(
    place: Path,
    environment: Environment,
    entries: list[_Entry],
    write: Callable[[Path, Environment, list[_Entry]], None],
) -> Path:
    path = place / f"env-{_key(entries)}.tar.gz"
    if not path.exists():
        size = units.size(sum(entry.status.st_size for entry in entries))
        log.info("Packing %s of %s.", size, environment.prefix)
        with tempfile.TemporaryDirectory(prefix=DRAFT, dir=place) as drafts:
            write(draft := Path(drafts, path.name), environment, entries)
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.replace(path)
    return path


def _shown(things: list[T]) -> Iterable[T]:
    console = Console(stderr=True)
    return track(things, "Packing", console=console, transient=True, disable=not console.is_terminal)


def _with_tar(path: Path, environment: Environment, entries: list[_Entry]) -> None:
    prefix = environment.prefix
    own = [prefix, os.path.realpath(prefix)]
    with tarfile.open(path, "w:gz", compresslevel=1, format=tarfile.GNU_FORMAT) as archive:
        for entry in _shown(entries):
            member = tarfile.TarInfo(entry.name)
            real = os.path.realpath(entry.path) if stat.S_ISLNK(entry.status.st_mode) else entry.path
            if real != entry.path and (
                is_within(real, own) or real == environment.python or not os.path.isfile(real)
            ):
                member.type = tarfile.SYMTYPE
                folder = os.path.realpath(os.path.dirname(entry.path))
                member.linkname = os.path.relpath(real, folder) if is_within(real, own) else real
                archive.addfile(member)
            elif os.path.isfile(real):
                with open(real, "rb") as file:
                    status = os.fstat(file.fileno())
                    member.size, member.mode, member.mtime = (
                        status.st_size,
                        status.st_mode & 0o777,
                        int(status.st_mtime),
                    )
                    content: Any = file
                    if entry.name.startswith("bin/") and file.peek(2)[:2] == b"#!":
                        content = io.BytesIO(_with_any_python(file.read(), prefix))
                        member.size = len(content.getvalue())
                    archive.addfile(member, content)


def _with_any_python(script: bytes, prefix: str) -> bytes:
    """An installed script names its interpreter in its first line or, if the path is long, in its second."""
    folder = os.fsencode(f"{prefix}/bin/")
    lines = script.split(b"\n", 2)
    head = (line.replace(b"#!" + folder, b"#!/usr/bin/env ").replace(folder, b"") for line in lines[:2])
    return b"\n".join([*head, *lines[2:]])


class _ShownFiles(list[Any]):
    def __iter__(self) -> Iterator[Any]:
        return iter(_shown(self[:]))


def _with_conda_pack(path: Path, environment: Environment, _entries: list[_Entry]) -> None:
    try:
        import conda_pack
    except ImportError:
        raise InputError(
            "A conda environment is packed by conda-pack. Run `pip install conda-pack` where htco is."
        ) from None
    usual, tempfile.tempdir = tempfile.tempdir, str(path.parent)  # after Ctrl-C, it leaves its draft there
    try:
        found = conda_pack.CondaEnv.from_prefix(
            environment.prefix,
            on_missing_cache="ignore",
            ignore_editable_packages=True,
            ignore_missing_files=True,
        )
        for file in found.files:  # it prefers conda's package cache, which knows nothing of pip or of an edit
            if not file.prefix_placeholder and os.path.lexists(
                own := os.path.join(environment.prefix, file.target)
            ):
                file.source = own
        conda_pack.CondaEnv(found.prefix, _ShownFiles(found.files)).pack(str(path), compress_level=1)
    except conda_pack.CondaPackException as error:
        raise InputError(f"conda-pack cannot pack {environment.prefix}: {error}") from None
    finally:
        tempfile.tempdir = usual
