"""Tests of parameters, numbers in text, and the names of a second project's sweeps."""

import pytest

from orchestrator.core.sweeps import naming
from orchestrator.core.sweeps.naming import Named
from orchestrator.core.sweeps.notices import masked
from orchestrator.core.sweeps.relocation import Move
from orchestrator.core.sweeps.selection import Condition
from orchestrator.core.text import as_number

VALUES = ["3", "3.0", "10", "007", "-1e-3", "abc", ""]


@pytest.mark.parametrize(
    ("test", "passing"),
    [
        ("mass=3", ["3", "3.0"]),
        (" Mass == 3 ", ["3", "3.0"]),
        ("mass=7", []),
        ("mass=007", ["007"]),
        ("mass!=3", ["10", "007", "-1e-3", "abc", ""]),
        ("mass<10", ["3", "3.0", "007", "-1e-3"]),
        ("mass>=7", ["10", "007"]),
        ("mass>ab", ["abc"]),
        ("mass=", [""]),
        ("seed!=1", []),
    ],
)
def test_a_condition_compares_numbers_as_numbers_and_text_as_text(test, passing):
    assert [value for value in VALUES if Condition.parse(test).holds({"mass": value})] == passing


def test_a_value_may_hold_any_sign_and_a_test_needs_one():
    assert Condition.parse("cut=pt>=3").holds({"cut": "pt>=3"})
    assert [Condition.parse(text) for text in ("mass", "=3", "mass!3")] == [None] * 3


def test_numbers_become_numbers_and_names_stay_text():
    texts = ["7", "-2.50", "1e3", "007", "1_000", "nan", "1e999", "0x1f", "٣", "0", "0.5", " 1"]
    assert list(map(as_number, texts)) == [7, -2.5, 1000.0, *texts[3:9], 0, 0.5, " 1"]


def test_each_folder_keeps_a_name_of_its_own():
    known = set()
    for folder in ("/a/fit", "/b/fit", "/c/fit", "/b/fit"):
        known.add(Named(naming.for_file("job", folder, known), "job", folder))
    assert {one.name: one.folder for one in known} == {
        "job": "/a/fit",
        "job-fit": "/b/fit",
        "job-fit-2": "/c/fit",
    }
    meanings = [
        naming.meant("job", folder, known) for folder in ("/b/fit", "/b/fit/out/3", "/b", "/b/fitter")
    ]
    assert meanings == ["job-fit", "job-fit", "job", "job"]
    known.remove(Named("job", "job", "/a/fit"))
    assert naming.for_file("job", "/c/fit", known) == "job-fit-2"


@pytest.mark.parametrize(
    ("text", "moved"),
    [("/a/p", "/b/q"), ("-i /a/p/x,/a/p/y", "-i /b/q/x,/b/q/y"), ("/a/p2/x /z/a/p/x /a/p.old", None)],
)
def test_only_paths_that_start_at_a_moved_project_follow_it(text, moved):
    assert Move("/a/p", "/b/q").within({"k": [text, 1]}) == {"k": [moved or text, 1]}


def test_nothing_of_a_url_but_its_scheme_is_shown():
    assert [masked(url) for url in ("slack://a/b/c", "secret", "me:secret@x://y")] == [
        "slack://...",
        "...",
        "...",
    ]
