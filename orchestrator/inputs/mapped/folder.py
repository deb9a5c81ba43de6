"""The private folder of a mapped sweep, and the script from which its jobs start.

Anyone can read a job's ad, so the caller's environment is in that script instead.
"""

import os
import re
import shlex
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.condor.language import paths
from orchestrator.condor.language.words import MARK, SHELL_LINE
from orchestrator.core.sweeps.description import HIDDEN
from orchestrator.errors import InputError

PLACE = f"{HIDDEN}/map"
OLD_PLACE = ".htco-map"
OWNER = "owner-"
LOGIN_PLACE = "\0"  # in the ending of a start script, this stands for the end of its own name
# These variables describe the login or its machine, or HTCondor sets them for each job.
_OF_THE_LOGIN = re.compile(
    r"_|(OLD)?PWD|SHLVL|SHELLOPTS|BASHOPTS|E?UID|PPID|HOST(NAME)?|DISPLAY|TE?MP|TMPDIR|SSH_\w+|DBUS_\w+"
    r"|XDG_(RUNTIME_DIR|SESSION_\w+)|KRB5CCNAME|X509_USER_PROXY|BEARER_TOKEN_FILE|_CONDOR_.*|_condor_.*"
    r"|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|_HTCO_\w+"
)
_OF_THE_IMAGE = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME")
_UNMARK = rf"""case "$*" in *{MARK}*)
  for _htco_word do
    shift
    _htco_word=$(printf %s. "$_htco_word" | LC_ALL=C command -p sed 's/\\/&&/g; s/{MARK}/\\0/g')
    _htco_word=$(printf %b "$_htco_word")
    set -- "$@" "${{_htco_word%.}}"
  done
esac
"""
# The exported variables lead to the login's folders. This redirects them to the copies on the node.
_ENTER = '${_HTCO_ENTER:+"$_HTCO_ENTER"} ${_HTCO_ENTER:+--command}'
RUN_COMMAND = f"""if test "$1" = {SHELL_LINE}; then
  if command -v bash >/dev/null; then set -- bash "$@"; else set -- /bin/sh "$@"; fi
fi
"""


def relative(name: str) -> str:
    """A sweep that release 0.2.0 has taken in keeps its folder, which has its results."""
    return f"{OLD_PLACE}/{name}" if os.path.isdir(f"{OLD_PLACE}/{name}") else f"{PLACE}/{name}"


def make(folder: Path, *inner: str) -> None:
    try:
        paths.add_to_hidden(folder.parent, paths.make_hidden)
        folder.mkdir(mode=0o700, exist_ok=True)
        refuse_unless_private(folder, folder.lstat())
        for name in inner:
            (folder / name).mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be made: {error.strerror}. Use a folder of your own.") from None


@contextmanager
def claimed(folder: Path, state_id: str, author: str) -> Iterator[None]:
    """Tell `clean` which state folder knows this one's sweeps, and which process is still filling it."""
    make(folder)
    mark = folder / f"{OWNER}{state_id}"
    mark.write_text(author)
    try:
        yield
    finally:
        with suppress(OSError):
            mark.write_text("")


def refuse_unless_private(path: Path | str, status: os.stat_result) -> None:
    """Whoever can write a pickle can run code as its reader."""
    if status.st_uid != os.geteuid() or stat.S_ISLNK(status.st_mode) or status.st_mode & 0o022:
        raise InputError(
            f"{path} is a link, is not yours, or can be written by others, so htco does not trust it. "
            "If you do, run `chmod go-w` on it. Otherwise give the sweep another name."
        )


def travels(variable: str) -> bool:
    return not _OF_THE_LOGIN.fullmatch(variable)


def start_script(
    environment: Mapping[str, str], ending: str, *, without: Collection[str], in_image: bool
) -> bytes:
    """`ending` may change the arguments, which are then run."""
    kept = {
        name: value
        for name, value in environment.items()
        if travels(name) and name not in without and not (in_image and name in _OF_THE_IMAGE)
    }
    plain = {name: value for name, value in kept.items() if name.isascii() and name.isidentifier()}
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in plain.items())
    # sh cannot export these names. Among them are bash's exported functions, such as `module`.
    others = [f"{name}={value}" for name, value in kept.items() if name not in plain]
    through = shlex.join(["/usr/bin/env", "--", *others]) + " " if others else ""
    text = f'#!/bin/sh\n{_UNMARK}{exports}{ending}exec {_ENTER} {through}"$@"\n'
    return text.encode(errors="surrogateescape")
