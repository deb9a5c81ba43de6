"""`collect` and `to_dataframe` keep what the jobs made."""

import csv
import io
import json
import math
from collections import namedtuple
from dataclasses import dataclass

import numpy
import pandas
import pytest
from click.testing import CliRunner

from orchestrator.api import looking
from orchestrator.cli.collect import collect as command
from orchestrator.explain import collect, fields
from tests.service.test_dependencies import write
from tests.service.test_merge import finish

Point = namedtuple("Point", "x y")


@dataclass
class Fit:
    best: Point
    chi2: float


def sweep_with(rig, values, suffix, contents):
    """The items beyond the contents go on running."""
    rig.add("s", values, expect=f"$(Process).{suffix}")
    rig.tick()
    write(rig, {f"{index}.{suffix}": text for index, text in enumerate(contents)})
    finish(rig, "s", range(len(contents)))
    return collect.rows(rig.store, rig.settings, "s")


def printed(rig, monkeypatch, *flags):
    monkeypatch.setattr(looking, "open_state", lambda: (rig.home, rig.settings, rig.store))
    return CliRunner().invoke(command, ["s", *flags], catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["12", "007"], ["12", "007"]),
        (["1e3", "1e5x"], ["1e3", "1e5x"]),
        (["1.50", "2"], [1.5, 2]),
        (["NA", "-inf"], [None, -math.inf]),
        (["NA", "NA"], ["NA", "NA"]),
    ],
)
def test_a_column_is_one_of_numbers_only_if_all_of_it_is(rig, texts, values):
    rows = sweep_with(rig, texts, "csv", [f"id,other\n{text},1\n" for text in texts])
    assert [row["n"] for row in rows] == [row["id"] for row in rows] == values


def test_one_result_may_be_written_in_two_ways(rig):
    rows = sweep_with(rig, 2, "csv", ["a,b\n0.000,5\n", "a,b\n-0.000,5.0\n"])
    assert [(row["a"], row["b"]) for row in rows] == [(0, 5)] * 2


def test_large_integers_stay_apart_beside_a_missing_result(rig):
    contents = [
        json.dumps({"id": 2**60 + k, "huge": 2**70 + k, "mixed": [0.5, 2**60 + 1][k]}) for k in range(2)
    ]
    frame = collect.dataframe(sweep_with(rig, 3, "json", contents))
    assert [list(frame[name][:2]) for name in ("id", "huge", "mixed")] == [
        [2**60, 2**60 + 1],
        [2**70, 2**70 + 1],
        [0.5, 2**60 + 1],
    ]
    assert list(frame["id"].isna()) == [False, False, True]


def test_infinities_and_nan_are_no_missing_results_and_json_stays_valid(rig, monkeypatch):
    sweep_with(rig, ["inf", "1"], "json", ['{"a": -Infinity, "b": [NaN]}', '{"a": null}'])
    first, second = csv.DictReader(io.StringIO(printed(rig, monkeypatch)))
    assert (first["n"], first["a"], first["b"], first["error"], second["a"]) == (
        "inf",
        "-inf",
        "[NaN]",
        "",
        "",
    )
    first, second = json.loads(printed(rig, monkeypatch, "--json"), parse_constant=pytest.fail)
    assert (first["n"], first["a"], first["b"], second["a"], second["error"]) == (
        "Infinity",
        "-Infinity",
        ["NaN"],
        None,
        None,
    )
    assert "JSON cannot hold a number that is not finite, so in a it is text." in first["error"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Fit(Point(1, 2), 0.5), {"best.x": 1, "best.y": 2, "chi2": 0.5}),
        (pandas.DataFrame({"t": range(100), "v": 1 / 3}), {"t": list(range(100)), "v": [1 / 3] * 100}),
        (pandas.DataFrame({"v": [1]}, index=pandas.Index(["a"], name="site")), {"site": ["a"], "v": [1]}),
        (pandas.Series({"mean": 1.5, "std": 0.1}), {"mean": 1.5, "std": 0.1}),
        (pandas.Series([7, 8], [10, 20], name="count"), {"index": [10, 20], "count": [7, 8]}),
        (numpy.array([(1, 2.0)], [("i", int), ("x", float)]), {"i": [1], "x": [2.0]}),
        ({"fits": [Point(1, numpy.float32(0.5))]}, {"fits": [{"x": 1, "y": 0.5}]}),
        (numpy.array(["2024-01-02"], "datetime64[ns]"), {"result": ["2024-01-02T00:00:00.000000000"]}),
    ],
)
def test_what_has_names_keeps_them_with_all_its_rows(value, expected):
    lost = []
    assert ({name: fields.plain(part, lost, for_json=True) for name, part in fields.of(value)}, lost) == (
        expected,
        [],
    )


def test_what_no_format_holds_is_said():
    lost = []
    assert (fields.plain([1j], lost, for_json=False), lost) == (["1j"], ["a complex"])


def test_an_index_without_a_name_and_a_row_without_values_are_kept(rig):
    frame = pandas.DataFrame({"value": [1.5, 2.5]}, index=["mass", "width"]).to_csv()
    first, second = sweep_with(rig, 2, "csv", [frame, "# made by fit\na,b\n1,1e-400\n,\n"])
    assert (first["result_index"], first["value"]) == (["mass", "width"], [1.5, 2.5])
    assert (second["a"], second["b"]) == ([1, None], ["1e-400", None])


def test_a_time_span_is_no_integer():
    assert collect.dataframe([{"span": numpy.timedelta64(4, "D")}])["span"][0].days == 4
