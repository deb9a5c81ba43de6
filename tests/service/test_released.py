"""Programs written against a release keep working, and what it stored opens whole."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator.explain.resources import resources
from orchestrator.store.database import Store
from tests.released import results, surface
from tests.service.rig import Rig

RELEASED = Path(surface.__file__).parent


def test_the_public_surface_only_grows_and_only_on_purpose():
    promised = set((RELEASED / "surface.txt").read_text().splitlines())
    present = surface.surface()
    assert promised - present == set(), "These were released, and must keep working."
    assert present - promised == set(), "If these are meant to be public for good, add them to surface.txt."


def test_results_have_every_key_that_the_release_returned(rig):
    released = set((RELEASED / "results.txt").read_text().splitlines())
    assert released
    assert released - results.keys(rig) == set()


@pytest.mark.parametrize("revision", ["0001", "0006"])
def test_a_released_database_opens_whole_and_its_sweeps_go_on(tmp_path, revision):
    rig = Rig(tmp_path, cap=6)
    (rig.home.path / "state.db").unlink()
    with closing(sqlite3.connect(rig.home.path / "state.db")) as database:
        database.executescript((RELEASED / f"{revision}.sql").read_text().replace("FOLDER", str(tmp_path)))
        with database:
            database.execute("UPDATE schedd SET home = ?", [rig.home.id])
        (rig.clock.now,) = database.execute("SELECT polled_at FROM schedd").fetchone()
    Store.open(rig.home, rig.settings)

    assert rig.counts("scan") == {"done": 1, "failed": 1, "held": 1, "running": 2, "idle": 3, "pending": 4}
    assert rig.status("scan").options["max_memory"] == 1024
    failed = rig.items("scan")[1]
    assert (failed.params, failed.cause, failed.attempts[0].exit_code) == ({"n": "1"}, "exit_code", 3)
    assert rig.story(2, "scan") == ["submitting>idle", "idle>running", "running>idle", "rerun"]
    for item in ("scan:0", "scan:4"):
        assert "123456789" in str(resources(rig.store, rig.settings, item)["summary"])

    rig.schedd._cluster = 100
    rig.run_out()  # this schedd has none of the six jobs that were queued
    assert rig.counts("scan") == {"done": 5, "failed": 1, "unknown": 6}
    assert rig.status("total").ok
