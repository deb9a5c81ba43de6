"""Each script gives through `map` what a direct call gives: twice, bundled and not, shared and not."""

import json
import os

import pytest

from tests.calls.scripts import SCRIPTS
from tests.pool.private_pool import CHECKOUT


def check(script, reports):
    """`reports` are those of two runs of the script."""
    assert reports[0]["identity"] == reports[1]["identity"]
    runs = [[text for _, text in mapped] for report in reports for mapped in report["mapped"]]
    if {"random", "seeded"}.isdisjoint(script.marks):
        for report in reports:
            assert report["mapped"] == [report["direct"]] * len(report["mapped"])
        return
    for report in reports:
        assert {kind for mapped in report["mapped"] for kind, _ in mapped} == {report["direct"][0][0]}
    assert all(len(set(run)) == len(run) == len(reports[0]["direct"]) for run in runs)
    if "seeded" in script.marks:
        assert runs == [runs[0]] * len(runs)


def test_there_are_enough():
    assert sum(not script.refusal for script in SCRIPTS.values()) >= 60


@pytest.mark.parametrize("title", SCRIPTS)
def test_a_script(tmp_path_factory, title):
    script = SCRIPTS[title]
    (folder := tmp_path_factory.mktemp("c") / "work").mkdir()

    def run(seed, ways):
        env = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": str(CHECKOUT), "OPENBLAS_NUM_THREADS": "1"}
        return json.loads(
            script.run(folder, env, f"from tests.calls import endings; endings.without_a_pool({ways})")
        )

    first = run("1", [(True, True), (False, False)])
    if script.refusal:
        assert script.refusal in first["refused"]
        return
    assert "refused" not in first, first["refused"]
    check(script, [first, run("2", [(False, True), (True, False)])])
