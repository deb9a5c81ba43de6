"""A Python function as files in the sweep's private folder, and the commands that call it."""

import hashlib
import json
import os
import shlex
import site
import sys
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

from orchestrator.calls import CANNOT_START, LOOSE, NAMES, RESULT
from orchestrator.condor.language import macros, quoting, words
from orchestrator.condor.language.macros import Commands
from orchestrator.core.records import python_source
from orchestrator.core.sweeps.description import LOGIN, SEARCH_PATH, Description, Row
from orchestrator.errors import InputError
from orchestrator.inputs.mapped import call_inputs, description, folder, parcels
from orchestrator.inputs.mapped.description import Mapped
from orchestrator.inputs.mapped.parcels import Parcel
from orchestrator.inputs.mapped.templates import Template
from orchestrator.inputs.statements import Assignments
from orchestrator.system import atomic

_PROGRAM = "htco-call{}.pyz"
_RUN_PYTHON = f"""if ! command -v "$1" >/dev/null; then
  echo "$(uname -n) has no $1. Name an interpreter that the nodes have, with python=." >&2
  exit {CANNOT_START}
fi
_htco_python=$1
shift
set -- "$_htco_python" "${{0%/*}}/{_PROGRAM.format(folder.LOGIN_PLACE)}" "$@"
"""
# Every version of Python must be able to parse this script.
_MAIN = """import os, socket, sys
if sys.version_info[:2] != {version}:
    sys.stderr.write("%s on %s is Python %d.%d, but the function comes from Python %d.%d. %s\\n" % (
        (sys.executable, socket.gethostname()) + sys.version_info[:2] + {version}
        + ("Name an interpreter of that version with python=.",)))
    sys.exit({cannot_start})
here = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
from htco_calls import program
sys.path[1:1] = {path} + [here]
program.main(here, globals())
"""


def stem(function: Any) -> str:
    inner = getattr(function, "func", function)
    return str(getattr(inner, "__name__", type(inner).__name__)).strip("<>")


def describe(
    name: str,
    parcel: Parcel,
    inputs: Iterable[tuple[str, Any]],
    python: str | None,
    site_commands: Mapping[str, object],
    assignments: Assignments,
    stored_as: str | None = None,
) -> Mapped:
    """`inputs` come with their keys. `stored_as` is a file of release 0.2.0 that has the same function."""
    private = folder.relative(name)
    home = Path(os.getcwd(), private)
    folder.make(home, LOOSE, "results")
    rows = call_inputs.rows_of(home, inputs)
    if (first := next(rows, None)) is None:
        raise InputError("There are no inputs. Pass at least one; a generator can be read only once.")
    template = Template(first.params)
    commands = description.assigned(site_commands, assignments, template)
    description.refuse_assigned(commands, "output", "error", "initialdir", "output_destination")
    file = stored_as or parcel.name
    if not (home / f"{file}.py").exists():
        with atomic.writing(home / f"{file}.py") as outline:
            outline.write(parcel.outline.encode(errors="backslashreplace"))
    commands.update(_commands(commands, private, file, python or sys.executable))
    own = _own_folders()
    ending = f"{SEARCH_PATH}={shlex.quote(':'.join(own))}\n{_RUN_PYTHON}"
    modules = {
        path.removeprefix(os.getcwd() + "/"): [
            hashlib.sha256(text).hexdigest()[:32],
            python_source.syntax(text),
        ]
        for path, text in parcel.sources.values()
        if text is not None and not stored_as
    }
    mapped = description.describe(
        name,
        commands,
        template,
        chain([first], rows),
        list(parcel.warnings),
        ending=ending,
        function=file,
        modules=modules,
    )

    def write_start() -> None:
        with atomic.writing(home / parcel.name) as pickles:
            pickles.write(parcel.data)
        with atomic.writing(home / f"{parcel.name}.reach") as reach:
            reach.write(json.dumps(parcel.reach).encode())
        _write_program(home / _PROGRAM.format(mapped.source.description.macros[LOGIN]), own)
        mapped.write_start()

    return replace(mapped, write_start=write_start)


def further_rows(stored: Description, inputs: Iterable[Any]) -> Iterator[Row]:
    home = Path(stored.private_folder)
    if (reach := home / f"{stored.function}.reach").exists():  # release 0.2.0 sent no modules
        inputs = parcels.within(json.loads(reach.read_bytes()), inputs)
    return call_inputs.rows_of(home, call_inputs.keyed(inputs))


def _commands(assigned: Commands, private: str, function: str, python: str) -> dict[str, str]:
    def with_assigned(command: str, separator: str, ours: str) -> str:
        return separator.join(filter(None, [(assigned.text(command) or "").strip('"'), ours]))

    interpreter = macros.escape(quoting.join_arguments([words.carriable(python)]))[1:-1]
    result = f"{RESULT}$(Process)"
    needed = ", ".join(
        f"{private}/{file}" for file in (_PROGRAM.format(f"$({LOGIN})"), "$(htco_function)", "$(htco_inputs)")
    )
    commands = {
        "htco_function": function,
        "arguments": f'"{interpreter} $(htco_function) $(htco_inputs) $(htco_offset) $(Process)"',
        "output": f"{private}/{LOOSE}/$(Process).out",
        "error": f"{private}/{LOOSE}/$(Process).err",
    }
    if (assigned.text("should_transfer_files") or "").lower() not in ("no", "false"):
        remap = f"{result} = {private}/{LOOSE}/{result}"
        commands["transfer_input_files"] = with_assigned("transfer_input_files", ", ", needed)
        commands["transfer_output_remaps"] = f'"{with_assigned("transfer_output_remaps", "; ", remap)}"'
        if assigned.text("transfer_output_files"):
            commands["transfer_output_files"] = with_assigned("transfer_output_files", ", ", result)
    return {assigned.spelling(command): text for command, text in commands.items()}


def _own_folders() -> list[str]:
    installed = (sys.prefix, sys.base_prefix, site.getusersitepackages())
    entries = (os.path.abspath(entry) for entry in sys.path)
    return [entry for entry in entries if not any(Path(entry).is_relative_to(root) for root in installed)]


def _write_program(path: Path, own: list[str]) -> None:
    """The archive brings cloudpickle along, so that the nodes need neither that nor htco."""
    main = _MAIN.format(version=tuple(sys.version_info[:2]), cannot_start=CANNOT_START, path=ascii(own))
    with atomic.writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("__main__.py", main)
        for package, there in (NAMES, ("cloudpickle", "cloudpickle")):
            for source in files(package).iterdir():
                if source.name.endswith(".py"):
                    archive.writestr(f"{there}/{source.name}", source.read_bytes())
