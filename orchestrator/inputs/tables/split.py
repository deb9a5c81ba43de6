"""`--split 0..1000000 --parts 40` and `--split 'data/*.root' --parts 30`: one item for each part."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, repeat

from orchestrator.condor.language import lists, paths
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.submit import containers
from orchestrator.core.sweeps import splitting
from orchestrator.core.sweeps.description import FILES, Description, Row
from orchestrator.errors import InputError
from orchestrator.inputs.limits import MAX_ROW_BYTES, refuse_too_many

Whole = str | os.PathLike[str] | range

_RANGE = re.compile(r"\s*(-?\d{1,30})\.\.(-?\d{1,30})\s*", re.ASCII)
_NEARLY_A_RANGE = re.compile(
    r"[\s{\[(]*-?\d[\d.,_eE\s]*((\.\.+|[-:])[\s=]*-?\d[-\d.,_eE\s]*)?[\s}\])]*", re.ASCII
)
_MOST_FILES = 1_000_000


@dataclass(frozen=True)
class Split:
    parts: int
    numbers: range | None = None
    sizes: dict[str, int] = field(default_factory=dict)  # by path, relative where it lies in this folder

    def beside(self, columns: Sequence[str]) -> list[str]:
        """Return all parameters of items that have these columns too."""
        own = [FILES] if self.sizes else ["start", "stop"]
        if twice := next((name for name in columns if name.lower() in own), None):
            raise InputError(f"--split gives each item {twice}, and so does a column. Rename the column.")
        return [*columns, *own]

    @property
    def lists(self) -> tuple[str, ...]:
        return (FILES,) if self.sizes else ()

    def send_files(self, commands: Commands) -> None:
        """Add what takes each item's files to a node that does not share them."""
        mode = containers.transfer_mode(commands.text)
        if not self.sizes or mode == "no":
            return
        if mode != "yes":
            # The node decides whether anything is transferred, so a file needs one name in both cases.
            if commands.text("initialdir") or any(map(os.path.isabs, self.sizes)):
                return
            commands["preserve_relative_paths"] = "true"
        command = commands.spelling("transfer_input_files")
        if FILES not in commands.reach([inputs := commands.get(command, "")]):
            commands[command] = ", ".join(filter(None, [inputs.strip('"'), f"$({FILES})"]))

    def rows(
        self, description: Description, rows: Iterator[Row], earlier: Sequence[Sequence[str]]
    ) -> Iterator[Row]:
        """Give each row every part. `earlier` has the files of the parts that the sweep has so far."""
        parts = list(self._params(description, earlier))
        each = description.blocks[0].repeat
        for number, row in enumerate(islice(rows, 0, None, each), 1):
            refuse_too_many(number * len(parts) * each)
            for params in parts:
                yield from repeat(Row(params=row.params | params), each)

    def _params(self, description: Description, earlier: Sequence[Sequence[str]]) -> Iterable[dict[str, str]]:
        if self.numbers:
            spans = splitting.of_range(self.numbers, self.parts)
            return ({"start": str(span.start), "stop": str(span.stop)} for span in spans)
        commands = Commands(description.blocks[0].commands)
        start = description.folder if commands.text("initialdir") else ""
        sizes = {os.path.join(start, path): size for path, size in self.sizes.items()}
        return ({FILES: _listed(part, commands)} for part in splitting.of_files(sizes, self.parts, earlier))


def _listed(part: list[str], commands: Commands) -> str:
    if FILES in commands.reach([commands.text("transfer_input_files") or ""]):
        keeps_paths = not paths.is_false(commands.text("preserve_relative_paths") or "false")
        if why := lists.why_not_sent(part, keeps_paths=keeps_paths):
            raise InputError(
                f"--split: the files cannot be transferred, since {why}. Rename them or, where the nodes "
                "share this folder, set should_transfer_files = NO."
            )
    if len((text := lists.SEPARATOR.join(part)).encode()) > MAX_ROW_BYTES:
        raise InputError(
            f"--split: a part has {len(part):,} files, whose names are longer than {MAX_ROW_BYTES:,} bytes "
            "together. Give more --parts."
        )
    return text


def read_split(whole: Whole | None, parts: int | str | None, warnings: list[str]) -> Split | None:
    if whole is None and parts is None:
        return None
    if whole is None or parts is None:
        raise InputError("--split and --parts go together, as in --split 0..1000 --parts 10.")
    if not re.fullmatch(r"0*[1-9]\d{0,17}", str(parts).strip(), re.ASCII):
        raise InputError(f"--parts {parts} is no number of parts. Give a whole number from 1 up.")
    refuse_too_many(count := int(parts))
    if not isinstance(whole, range) and (found := _RANGE.fullmatch(os.fspath(whole))):
        whole = range(int(found[1]), int(found[2]))
    if isinstance(whole, range):
        if whole.step != 1 or not whole:
            raise InputError(
                "--split takes START..STOP with a STOP above START, which is left out, and no step."
            )
        split, size = Split(count, numbers=whole), whole.stop - whole.start
    else:
        split = Split(count, sizes=_sizes(os.fspath(whole)))
        size = len(split.sizes)
    if size < count:
        warnings.append(f"--split has too little for {count:,} parts, and makes {size:,}.")
    return split


def _sizes(pattern: str) -> dict[str, int]:
    sizes: dict[str, int] = {}
    here = os.getcwd()
    for found in glob.iglob(os.path.expanduser(pattern), recursive=True):
        path = os.path.abspath(found).removeprefix(f"{here}/")
        try:
            status = os.stat(found)
        except OSError as error:
            raise InputError(
                f"--split: {found} cannot be read: {error.strerror}. Mend or remove it."
            ) from None
        if stat.S_ISREG(status.st_mode):
            lists.refuse_uncarriable(path)
            if lists.SEPARATOR in path or path != path.strip():
                raise InputError(f"--split: {path!r} has `, ` in its name, or a blank at an end. Rename it.")
            sizes[f"./{path}" if path.startswith("-") else path] = status.st_size
        if len(sizes) > _MOST_FILES:
            raise InputError(
                f"--split {pattern} matches more than {_MOST_FILES:,} files. Make several sweeps."
            )
    if not sizes and _NEARLY_A_RANGE.fullmatch(pattern):
        raise InputError(
            f"--split {pattern} is not a range. Write START..STOP in plain digits, as in 0..1000000."
        )
    if not sizes:
        hint = f" For the files in that folder, write '{pattern.rstrip('/')}/*'." * os.path.isdir(pattern)
        raise InputError(f"--split {pattern} matches no file. Give a pattern from {here}.{hint}")
    return sizes
