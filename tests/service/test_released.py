"""Programs written against a release keep working, and what it stored opens whole."""

import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator import api
from orchestrator.explain.provenance import provenance
from orchestrator.explain.resources import resources
from orchestrator.files import choosing
from orchestrator.store.database import Store
from tests.released import results, surface
from tests.service.rig import Rig
from tests.service.test_dependencies import write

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


def released(tmp_path, revision, script=""):
    rig = Rig(tmp_path, cap=6)
    (rig.home.path / "state.db").unlink()
    with closing(sqlite3.connect(rig.home.path / "state.db")) as database:
        database.executescript((RELEASED / f"{revision}.sql").read_text().replace("FOLDER", str(tmp_path)))
        database.executescript(script)
        with database:
            database.execute("UPDATE schedd SET home = ?", [rig.home.id])
        (rig.clock.now,) = database.execute("SELECT polled_at FROM schedd").fetchone()
    Store.open(rig.home, rig.settings)
    return rig


@pytest.mark.parametrize("revision", ["0001", "0006", "0011"])
def test_a_released_database_opens_whole_and_its_sweeps_go_on(tmp_path, revision):
    rig = released(tmp_path, revision)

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


def test_records_groups_and_bundles_of_release_0_3_0_still_hold(tmp_path):
    rig = released(tmp_path, "0011")
    files = {"fit.py": "import model", "model.py": "x = 2", "1.in": "1", "2.in": "2"}
    write(rig, files | {"1.json": "1", "2.json": "2"})
    assert [rig.status(name).ok for name in ("fit", "peak", "short")] == [True] * 3
    assert "model.py was edited" in provenance(rig.store, "fit", 0)["accepted"]["despite"]
    assert len({item.attempts[0].job_id for item in rig.items("short")}) == 1
    write(rig, {"2.in": "3"})
    assert (list(rig.stale("fit")), list(rig.stale("peak"))) == ([1], [1])


@pytest.mark.parametrize("revision", ["0001", "0006"])
def test_a_private_copy_is_kept_from_before_the_migration(tmp_path, revision):
    copy = released(tmp_path, revision).home.path / f"state.db.{revision}"
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    with closing(sqlite3.connect(copy)) as database:
        kept = database.execute("SELECT version_num, (SELECT count(*) FROM item) FROM alembic_version")
        assert kept.fetchall() == [(revision, 13)]


def test_jobs_of_the_first_release_keep_their_items_own_changes(tmp_path):
    rig = released(tmp_path, "0001", """UPDATE item SET changes = '{"arguments": "own"}' WHERE "index" = 0""")
    first, second, *_ = choosing.listed(rig.store, rig.sweep("scan"), api.choice())
    assert [item.attempts[0].command for item in (first, second)] == ["/bin/true own", "/bin/true"]
    assert rig.stale("scan") == {}


def test_what_the_flags_of_release_0_2_0_said_still_holds(tmp_path):
    script = """
        UPDATE sweep SET state = 'halted', paused = 1 WHERE name = 'scan';
        UPDATE item SET cancel_asked = 1 WHERE sweep_id = 1 AND "index" = 4;
        UPDATE item SET dropped = 1, state = 'cancelled', cause = 'dropped'
            WHERE sweep_id = 1 AND "index" = 11;
        UPDATE item_count SET count = count - 1 WHERE sweep_id = 1 AND state = 'pending';
        INSERT INTO item_count VALUES (1, 'cancelled', 1);
        -- As an update left an item that --skip-existing had taken, in a block that its revision lacks.
        UPDATE item SET rewritten = 1, "row" = json_set("row", '$.block', 1)
            WHERE sweep_id = 1 AND "index" = 0;
        DELETE FROM attempt WHERE sweep_id = 1 AND "index" = 0;
        UPDATE sweep SET description = json_insert(description, '$.blocks[#]',
            json_extract(description, '$.blocks[0]')) WHERE name = 'scan';
    """
    rig = released(tmp_path, "0006", script)
    assert rig.stale("scan") == {}
    assert [item.index for item in rig.items("scan") if item.dropped] == [11]
    rig.retry("scan")
    assert rig.status("scan").state == "paused"
    rig.tick(4, seconds=20)
    assert (rig.items("scan")[4].cause, rig.items("scan")[5].cause) == ("cancelled", "no_evidence")


@pytest.mark.parametrize(("folder", "is_linked"), [("/elsewhere", False), (None, True)])
def test_a_younger_sweep_of_its_parents_name_is_linked_only_in_the_same_folder(tmp_path, folder, is_linked):
    tables = ("item", "item_count", "job", "attempt", "revision", "trend_point")
    script = "".join(f"UPDATE {table} SET sweep_id = 3 WHERE sweep_id = 1;" for table in tables)
    script += "UPDATE sweep SET state = 'done' WHERE name = 'total';"
    description = f"json_set(description, '$.folder', '{folder or tmp_path}')"
    rig = released(
        tmp_path, "0006", f"{script} UPDATE sweep SET id = 3, description = {description} WHERE id = 1"
    )
    assert rig.sweep("total").parent_ids == [3 if is_linked else 0]


@pytest.mark.parametrize(("before", "after"), [("cancelled", "cancelled"), ("active", "cancelling")])
def test_the_migration_knows_kept_records_and_second_names(tmp_path, before, after):
    script = f"""
        CREATE TEMP TABLE copy AS SELECT * FROM sweep WHERE name = 'total';
        UPDATE sweep SET name = 'total-b.1', state = '{before}' WHERE name = 'total';
        UPDATE copy SET id = 3, name = 'total-b';
        INSERT INTO sweep SELECT * FROM copy;
        UPDATE sweep SET description = json_set(description, '$.folder', '/a/b') WHERE id > 1;
    """
    rig = released(tmp_path, "0006", script)
    found = [
        (sweep.stem, bool(sweep.replaced_at)) for sweep in map(rig.sweep, ("scan", "total-b.1", "total-b"))
    ]
    assert found == [("scan", False), ("total.1", True), ("total", False)]
    assert rig.status("total-b.1").state == after
