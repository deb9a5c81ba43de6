"""Submit files, included files and item lists, read as the logical lines that HTCondor sees."""

import io
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from orchestrator.condor.language.quoting import split_arguments
from orchestrator.errors import InputError
from orchestrator.inputs.limits import MAX_ROW_BYTES, MAX_SUBMIT_FILE_BYTES, row_too_long

BLANKS = " \t\r\n\v\f"  # str.strip() would also take Unicode spaces, which HTCondor keeps
_UNDECODED = re.compile("[\udc80-\udcff\0]")


class SourceLine(NamedTuple):
    text: str
    source: str
    number: int

    @property
    def place(self) -> str:
        return f"{self.source}, line {self.number}"


@contextmanager
def open_source(name: str, *, is_command: bool = False) -> Iterator[IO[bytes]]:
    """A file, or the output of `command |`, which runs once and without a shell, as in HTCondor."""
    if not (is_command or name.endswith("|")):
        try:
            file = open(name, "rb")  # noqa: SIM115
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error.strerror}. Check the path.") from None
        with file:
            yield file
        return
    command = name.removesuffix("|").strip()
    with tempfile.TemporaryFile() as output:
        try:
            status = subprocess.run(split_arguments(command) or [""], stdout=output, stdin=subprocess.DEVNULL)
        except OSError as error:
            raise InputError(
                f"The command `{command}` cannot be run: {error.strerror}. Check its path."
            ) from None
        if status.returncode:
            raise InputError(
                f"The command `{command}` failed with status {status.returncode}, so its output may be"
                " incomplete. Fix the command."
            )
        output.seek(0)
        yield output


def read_lines(file: IO[bytes], source: str, *, is_list: bool = False) -> Iterator[SourceLine]:
    """Trimmed lines with continuations joined. Comments are dropped, except from a list of items."""
    reader = io.BufferedReader(file)  # type: ignore[type-var]
    newline = "\n" if is_list else None  # a stray CR must not split an item in two
    stream = io.TextIOWrapper(reader, json.detect_encoding(reader.peek()), "surrogateescape", newline)
    limit = MAX_ROW_BYTES if is_list else MAX_SUBMIT_FILE_BYTES
    pending = ""
    first = 0
    size = 0
    try:
        for number, physical in enumerate(iter(lambda: stream.readline(limit + 2), ""), 1):
            text = physical.strip(BLANKS)
            size = len(pending) + len(physical.rstrip("\r\n")) if is_list else size + len(physical)
            if size > limit:
                raise row_too_long(f"{source}, line {number}") if is_list else _too_large(source)
            is_comment = text.startswith("#")
            if is_comment and (first or not is_list):
                continue
            if text.endswith("\\") and not is_comment:
                pending = pending + text[:-1]
                first = first or number
                continue
            yield _checked(SourceLine(pending + text, source, first or number))
            pending = ""
            first = 0
        if pending:
            yield _checked(SourceLine(pending, source, first))
    except UnicodeError:
        raise InputError(f"{source} is damaged UTF-16 or UTF-32. Save it again as UTF-8.") from None
    finally:
        if not file.closed:
            stream.detach().detach()  # the caller owns the file


def _checked(line: SourceLine) -> SourceLine:
    if not line.text.isprintable() and _UNDECODED.search(line.text):
        raise InputError(
            f"{line.place} is not UTF-8 text, which HTCondor's bindings need outside comments."
            " Save the file as UTF-8."
        )
    return line


def _too_large(source: str) -> InputError:
    return InputError(
        f"{source} is larger than {MAX_SUBMIT_FILE_BYTES >> 20} MB. Move its items to a file of their own."
    )
