"""Sizes above which input is refused."""

import os
from typing import IO, Any

from orchestrator.errors import InputError
from orchestrator.system import bounded

MAX_ITEMS = 10_000_000
MAX_ROW_BYTES = 64 * 1024
MAX_COLUMNS = 900  # HTCondor splits a row of item data into at most 1,000 fields
MAX_INCLUDE_DEPTH = 20  # HTCondor's own
MAX_SUBMIT_FILE_BYTES = 64 * 1024 * 1024
MAX_COMMAND_BYTES = 4 * 1024 * 1024  # Linux starts no program with half as much
MAX_JSON_BYTES = 64 * 1024 * 1024  # a JSON array is read whole


def refuse_too_many(items: int) -> None:
    if items > MAX_ITEMS:
        raise InputError(f"The sweep has more than {MAX_ITEMS:,} items. Split it into several sweeps.")


def allow_for_table(file: IO[Any]) -> None:
    """Some formats are read whole before their first row, and a workbook is packed tenfold."""
    size = os.fstat(file.fileno()).st_size
    bounded.allow(seconds=size / 100_000, more_bytes=100 * size)


def row_too_long(place: str) -> InputError:
    return InputError(
        f"{place} is longer than {MAX_ROW_BYTES:,} bytes. Put the data in a file, and pass its name."
    )
