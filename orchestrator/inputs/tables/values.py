"""Values from Python, JSON and spreadsheets as text, and the text that HTCondor cannot carry."""

import datetime
import enum
import numbers
import os
import re
from collections.abc import Mapping
from decimal import Decimal
from uuid import UUID

from orchestrator.condor.language.parser import classad_text
from orchestrator.errors import InputError
from orchestrator.inputs.limits import MAX_ROW_BYTES, row_too_long

_CONTROL = re.compile("[\0-\x08\n-\x1f\ud800-\udfff]")
# HTCondor has no way to write these two; it would act on them.
_UNWRITABLE = re.compile(r"\$\$\w*\(|\$\(DOLLAR[):]", re.IGNORECASE)


def as_text(value: object, place: str) -> str:
    if isinstance(value, str):
        return str.__str__(value)
    if value is None:
        return ""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, enum.Enum):
        return as_text(value.value, place)
    # NumPy's scalars have an empty shape.
    if isinstance(value, numbers.Number | Decimal | UUID) or getattr(value, "shape", None) == ():
        return str(value)
    if (text := classad_text(value)) is not None:
        return text
    raise InputError(f"{place} is a {type(value).__name__}, but a job takes text. Convert it to a string.")


def refuse_uncarriable(params: Mapping[str, str], source: str, number: int, *, literal: bool) -> None:
    """The whole row is tested at once first, since nearly all rows pass."""
    whole = " ".join(params.values())
    if len(whole) * 4 > MAX_ROW_BYTES and len(whole.encode(errors="replace")) > MAX_ROW_BYTES:
        raise row_too_long(f"{source} {number}")
    if whole.isprintable() and "$" not in whole:
        return
    for name, value in params.items():
        if found := _CONTROL.search(value) or (literal and _UNWRITABLE.search(value)):
            what = "a line break" if found[0] in "\r\n" else repr(found[0])
            raise InputError(
                f"{source} {number}, column {name}: HTCondor cannot carry {what} in a value."
                " Remove it, or put the value in a file and pass the file's name."
            )
