"""Packs `orchestrator.probe` into the one file that jobs start from."""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path

from orchestrator.condor.language import paths
from orchestrator.system import atomic

NOTES = "notes"  # the subfolder where probes leave reports when chirp is off
SHELL = ".htco-sh"

# $_htco_home must hold the launcher's path on the access point. -O checks the owner, since that path may be
# another user's on the execute node. There are no blanks, since a site's wrapper may split arguments at them.
_FIND_AND_START = (
    '_htco=$_CONDOR_SCRATCH_DIR/${_htco_home##*/};test -O "$_htco"||_htco=$_htco_home;'
    'test -O "$_htco"&&. "$_htco";shift;exec "$@"'
)
# The function makes a wrapper that evaluates its arguments again fail, where it would otherwise exit with 0.
BOOTSTRAP = "_htco()(:);_htco_home=$0;" + _FIND_AND_START.replace(" ", "${IFS}")


@cache
def launcher_text() -> str:
    """The launcher is one file that sh, Perl and Python can each run.

    sh reads the opening as a command that does nothing, and never gets past its own part.
    Python reads the sh and the Perl as strings. `perl -x` skips to its own first line.
    """
    probe = files("orchestrator.probe")
    sources = {
        f"probe.{file.name.removesuffix('.py')}": file.read_text()
        for file in sorted(probe.iterdir(), key=lambda file: file.name)
        if file.name.endswith(".py") and file.name not in ("__init__.py", "loader.py")
    }
    listed = "".join(
        f"    {name!r}: (\n" + "".join(f"        {line!r}\n" for line in text.splitlines(True)) + "    ),\n"
        for name, text in sources.items()
    )
    loader = (
        (probe / "loader.py")
        .read_text()
        .replace("{}  # filled in when packed", f"{{\n    'probe': '',\n{listed}}}")
    )
    shell, perl = ((probe / name).read_text() for name in ("launch.sh", "doorman.pl"))
    return f"''':'\n{shell}'''\nr'''\n{perl}'''\n{loader}"


def install(folder: Path, start: str = "/") -> Path:
    """The file is named after its content and never replaced, so queued jobs keep theirs in an upgrade."""
    text = launcher_text()
    paths.make_folder(folder / NOTES, start)
    return write_once(folder / f".htco-{hashlib.sha256(text.encode()).hexdigest()[:10]}", text, 0o644)


def install_shell(folder: Path) -> Path:
    """This script replaces `/bin/sh -c BOOTSTRAP` where a schedd takes executables from few folders."""
    return write_once(folder / SHELL, f"#!/bin/sh\n_htco_home=$1;shift;{_FIND_AND_START}\n", 0o755)


def write_once(path: Path, text: str, mode: int) -> Path:
    if not path.exists():
        with atomic.writing(path, mode) as file:
            file.write(text.encode(errors="surrogateescape"))
    return path
