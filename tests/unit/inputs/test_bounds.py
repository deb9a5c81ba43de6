"""Files that would take for ever, or all memory, are refused."""

import os
import zipfile

import openpyxl
import pytest

from orchestrator.checks.checker import Checker
from orchestrator.core.units import MIB
from orchestrator.errors import InputError
from orchestrator.files import streams
from orchestrator.inputs import load
from orchestrator.system import bounded

JOB = "executable = /bin/true\n"
DOUBLING = "m0 = x\n" + "".join(f"m{n + 1} = $(m{n})$(m{n})\n" for n in range(40))


@pytest.fixture(autouse=True)
def _low_bounds(monkeypatch):
    monkeypatch.setattr(bounded, "SECONDS", 1)
    monkeypatch.setattr(bounded, "BYTES", 200 * MIB)


def read(description, **more):
    return list(load(description, **more).rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{DOUBLING}arguments = $(m40)\nqueue", "macro that doubles"),
        ("n = a\na = $($(n))\narguments = $(a)\nqueue", "loop"),
        (f"arguments = {'x' * 30_000_000}\nqueue", "longer than|takes more than"),
        ("queue 1e999", "queue"),
    ],
    ids=["doubling", "loop", "long line", "count"],
)
def test_a_submit_file_cannot_cause_endless_work(write, text, message):
    with pytest.raises(InputError, match=message):
        read(write("a.sub", JOB + text))


def test_includes_cannot_either(write):
    for number in range(18):
        write(f"{number}.inc", f"include : {number + 1}.inc\n" * 3)
    write("18.inc", "a = 1\n")
    with pytest.raises(InputError, match="include one another"):
        read(write("a.sub", f"{JOB}include : 0.inc\nqueue"))


def test_a_typo_after_thousands_of_lines_is_found(write):
    lines = "".join(f"m{number} = {number}\n" for number in range(5000))
    with pytest.raises(InputError, match="5002"):
        read(write("a.sub", f"{JOB}{lines}arguments x\nqueue"))


def workbook(change):
    """A workbook of one column, after `change` has written its sheet anew."""
    book = openpyxl.Workbook()
    book.active.append(["n"])
    book.active.append([12345])
    book.save("plain.xlsx")
    with (
        zipfile.ZipFile("plain.xlsx") as plain,
        zipfile.ZipFile("t.xlsx", "w", 8, compresslevel=1) as changed,
    ):
        for name in plain.namelist():
            with changed.open(name, "w") as member:
                member.writelines(change(plain.read(name)) if "sheet1" in name else [plain.read(name)])
    return "t.xlsx"


def huge_cell(sheet):
    before, after = sheet.split(b"12345")
    return [before, *[b"1" * MIB] * 300, after]


@pytest.mark.parametrize(
    "change",
    [huge_cell, lambda sheet: [sheet.replace(b'r="2"', b'r="2000000000"')], lambda sheet: [sheet[:-90]]],
    ids=["huge cell", "row two billion", "cut off"],
)
def test_a_damaged_workbook_is_refused(write, change):
    with pytest.raises(InputError, match=r"t\.xlsx"):
        read(write("a.sub", f"{JOB}arguments = $(n)\nqueue"), table=workbook(change))


def test_a_fifo_is_no_executable():
    os.mkfifo("pipe")
    loaded = load({"executable": "pipe"})
    checker = Checker(loaded.description, waits=False)
    checker.see(0, next(loaded.rows))
    assert [finding.is_error for finding in checker.findings() if "pipe" in finding.message] == [True]


def test_a_range_of_thirty_digits_is_exact():
    first = 10**29 + 1
    rows = read({"executable": "/bin/true", "arguments": "$(n)"}, grid=[f"n={first}..{first + 1}"])
    assert [row.params["n"] for row in rows] == [str(first), str(first + 1)]


def test_all_of_a_huge_log_is_refused_and_its_end_is_not():
    with open("huge.out", "wb") as file:
        file.seek(3 * 2**30)
        file.write(b"\nlast\n")
    with pytest.raises(InputError, match=r"huge\.out"):
        streams.tail("huge.out", None)
    assert streams.tail("huge.out", 1) == "last\n"
