"""The submitter's environment, as far as a record needs them."""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress

from orchestrator.core.records.mentions import UNKNOWN
from orchestrator.core.records.record import digest
from orchestrator.core.sweeps.description import SEARCH_PATH, Description
from orchestrator.files.records.disk import Disk, as_text

DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
# These differ from one login to the next, or only say where programs are, which is followed by itself.
_NO_SETTING = re.compile(
    r"(?!PYTHONPATH)\w*PATH|HOME|USER|LOGNAME|SHELL|TERM\w*|LANG\w*|LC_\w+|PS\d|IFS|COLUMNS|LINES|OLDPWD|HOSTNAME"
    r"|DISPLAY|TE?MP\w*|(SSH|XDG|CONDA|BASH|KRB5|X509|TMUX|VIRTUAL_ENV|_CONDOR|JUPYTER|JPY|VSCODE)\w*|_"
)


def is_a_setting(name: str) -> bool:
    """`DATA_PATH` is a setting of the user's, and `LD_LIBRARY_PATH` is not."""
    is_users_path = name.endswith("_PATH") and not re.search(
        "LIBRARY|INCLUDE|CONFIG_PATH$|PREFIX|MODULE", name
    )
    return name.isidentifier() and (is_users_path or not _NO_SETTING.fullmatch(name))


def environment_of(description: Description, disk: Disk) -> Mapping[str, str]:
    """What the jobs get of the submitter's environment. `map` keeps that in its private start script."""
    found = {} if description.map_folder else description.environment
    with suppress(OSError, ValueError):
        found = disk.read(description.start_script, _exported) if description.map_folder else found
    if packed := description.cargo.environment:
        return found | {"PATH": f"{packed.prefix}/bin:{found.get('PATH', DEFAULT_PATH)}"}
    return found


def _exported(content: bytes, _path: str) -> dict[str, str]:
    lines = re.findall(
        rf"""^(?:export |(?={SEARCH_PATH}=))(\w+)=((?:'[^']*'|"'"|[^\s'"])*)$""",
        as_text(content),
        re.MULTILINE,
    )
    return {name: "".join(shlex.split(quoted)) for name, quoted in lines}


def value_of(name: str, environment: Mapping[str, str], folder: str) -> str:
    """A path within the project stays the same value when the project is moved."""
    return digest(environment[name].replace(folder, ".")) if name in environment else ""


def which(disk: Disk, name: str, path: str, folder: str) -> str | None:
    places = (
        os.path.normpath(os.path.join(folder, one, name)) for one in path.split(":") if UNKNOWN not in one
    )
    return next((one for one in places if disk.is_file(one) and os.access(one, os.X_OK)), None)
