"""A Python function and its inputs, as files in the sweep's private folder and rows that point there."""

import hashlib
import numbers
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

from orchestrator.calls import CANNOT_START, LOOSE, RESULT, fingerprints, pickling
from orchestrator.condor.language import macros, quoting, words
from orchestrator.condor.language.macros import Commands
from orchestrator.core.sweeps.description import LOGIN, SEARCH_PATH, Row
from orchestrator.errors import InputError
from orchestrator.inputs.limits import refuse_too_many
from orchestrator.inputs.mapped import description, folder, outlines
from orchestrator.inputs.mapped.description import Mapped
from orchestrator.inputs.mapped.templates import Template
from orchestrator.inputs.statements import Assignments
from orchestrator.inputs.tables.values import as_text
from orchestrator.probe import packs
from orchestrator.system import atomic

_PROGRAM = "htco-call{}.pyz"
_PACK_BYTES = 2**20  # a call in a job of its own gets its input's whole pack
_PACK_INPUTS = 5000
_PLAIN = (str, numbers.Number, os.PathLike)
_MOST_PARAMETERS = 100
_LONGEST_PARAMETER = 500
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
here = os.path.dirname(os.path.abspath(sys.argv[0]))
from htco_calls import program
sys.path[1:1] = {path} + [here]
program.main(here)
"""


def stem(function: Any) -> str:
    inner = getattr(function, "func", function)
    return str(getattr(inner, "__name__", type(inner).__name__)).strip("<>")


def describe(
    name: str,
    function: Any,
    inputs: Iterable[Any],
    python: str | None,
    site_commands: Mapping[str, object],
    assignments: Assignments,
) -> Mapped:
    if not callable(function):
        raise InputError(f"map takes a function first, and then its inputs, not a {type(function).__name__}.")
    private = folder.relative(name)
    home = Path(os.getcwd(), private)
    folder.make(home, LOOSE, "results")
    rows = rows_of(home, inputs)
    if (first := next(rows, None)) is None:
        raise InputError("There are no inputs. Pass at least one; a generator can be read only once.")
    template = Template(first.params)
    commands = description.assigned(site_commands, assignments, template)
    description.refuse_assigned(commands, "output", "error", "initialdir", "output_destination")
    file = _write_function(home, function)
    commands.update(_commands(commands, private, file, python or sys.executable))
    own = _own_folders()
    ending = f"{SEARCH_PATH}={shlex.quote(':'.join(own))}\n{_RUN_PYTHON}"
    mapped = description.describe(
        name, commands, template, chain([first], rows), [], ending=ending, function=file
    )

    def write_start() -> None:
        _write_program(home / _PROGRAM.format(mapped.source.description.macros[LOGIN]), own)
        mapped.write_start()

    return replace(mapped, write_start=write_start)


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


def _write_function(home: Path, function: Any) -> str:
    try:
        data = pickling.dumps_function(function)
        name = f"function-{fingerprints.of_function(function)}"
    except Exception as error:  # an object's own way of pickling may raise anything
        raise InputError(
            f"The function cannot be pickled: {error}. Open files, locks and connections inside it."
        ) from error
    if not (home / name).exists():
        with atomic.writing(home / name) as file:
            file.write(data)
    if not (home / f"{name}.py").exists():
        with atomic.writing(home / f"{name}.py") as file:
            file.write(outlines.of_function(function).encode(errors="backslashreplace"))
    return name


def _own_folders() -> list[str]:
    installed = (sys.prefix, sys.base_prefix, site.getusersitepackages())
    entries = (os.path.abspath(entry) for entry in sys.path)
    return [entry for entry in entries if not any(Path(entry).is_relative_to(root) for root in installed)]


def _write_program(path: Path, own: list[str]) -> None:
    """The archive brings cloudpickle along, so that the nodes need neither that nor htco."""
    main = _MAIN.format(version=tuple(sys.version_info[:2]), cannot_start=CANNOT_START, path=ascii(own))
    with atomic.writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("__main__.py", main)
        for package, there in (("orchestrator.calls", "htco_calls"), ("cloudpickle", "cloudpickle")):
            for source in files(package).iterdir():
                if source.name.endswith(".py"):
                    archive.writestr(f"{there}/{source.name}", source.read_bytes())


def rows_of(home: Path, inputs: Iterable[Any]) -> Iterator[Row]:
    """An input that was stored before keeps its place, so that its row stays the same."""
    if isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable):
        raise InputError(f"The inputs are a list or other iterable, not one {type(inputs).__name__}.")
    if hasattr(inputs, "itertuples") and hasattr(inputs, "to_dict"):  # pandas would give the column names
        inputs = inputs.to_dict("records")
    store = _Inputs(home)
    waiting: list[tuple[dict[str, str], str]] = []
    for position, value in enumerate(inputs):
        refuse_too_many(position + 1)
        try:
            params = _parameters(value)
            key = fingerprints.of_value(sorted(value.items()) if params and type(value) is dict else value)
            store.add(key, value)
        except Exception as error:
            raise InputError(f"Input {position} cannot be pickled: {error}. Pass plain data.") from error
        waiting.append((params or {"input": f"{type(value).__name__}-{key[:12]}"}, key))
        if len(waiting) >= _PACK_INPUTS or store.unwritten_bytes >= _PACK_BYTES:
            yield from store.rows(waiting)
            waiting = []
    yield from store.rows(waiting)


def _parameters(value: Any) -> dict[str, str] | None:
    """A dict of plain values shows as it is, one plain value as `input`, and any other input not at all."""
    pairs = value if isinstance(value, Mapping) else {"input": value}
    are_plain = all(
        isinstance(name, str) and name.isprintable() and (one is None or isinstance(one, _PLAIN))
        for name, one in pairs.items()
    )
    if not are_plain or len(pairs) > _MOST_PARAMETERS:
        return None
    params = {name: as_text(one, name) for name, one in pairs.items()}
    fit = all(len(text) <= _LONGEST_PARAMETER and text.isprintable() for text in params.values())
    return params if fit and len({name.lower() for name in params}) == len(params) else None


class _Inputs:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._packs: list[str] = []
        # Each place is one number, made of the pack's and the offset, since there may be millions.
        self._places: dict[int, int] = {}
        self._unwritten: dict[str, bytes] = {}
        self.unwritten_bytes = 0
        for path in sorted(home.glob("inputs-*"), key=lambda path: (path.stat().st_mtime_ns, path)):
            self._read(path)

    def _read(self, path: Path) -> None:
        with path.open("rb") as pack:
            for key, (offset, _) in packs.scan(pack).items():
                self._places.setdefault(int(key, 16), len(self._packs) << 32 | offset)
        self._packs.append(path.name)

    def add(self, key: str, value: Any) -> None:
        if int(key, 16) not in self._places and key not in self._unwritten:
            self._unwritten[key] = pickling.dumps(value)
            self.unwritten_bytes += len(self._unwritten[key])

    def rows(self, waiting: Iterable[tuple[dict[str, str], str]]) -> Iterator[Row]:
        if self._unwritten:
            lines = [f"{key} {len(data)}\n".encode() for key, data in self._unwritten.items()]
            path = self._home / f"inputs-{hashlib.sha256(b''.join(lines)).hexdigest()[:16]}"
            with atomic.writing(path) as pack:
                pack.writelines(chain.from_iterable(zip(lines, self._unwritten.values(), strict=True)))
            self._read(path)
            self._unwritten = {}
            self.unwritten_bytes = 0
        for params, key in waiting:
            pack_number, offset = divmod(self._places[int(key, 16)], 2**32)
            yield Row(
                params=params, macros={"htco_inputs": self._packs[pack_number], "htco_offset": str(offset)}
            )
