"""One sweep's errors, size or folder hold up no other, lose no output and rewrite no past."""

import json
import os
import threading
import tracemalloc

import pytest

from orchestrator import InputError, Sweep
from orchestrator.core.lifecycle.item_state import Fate
from orchestrator.core.lifecycle.states import Cause, ItemState
from orchestrator.core.lifecycle.transitions import IllegalMoveError
from orchestrator.core.polling.evidence import Exit, Hold, Phase
from orchestrator.core.recovery import settling
from orchestrator.explain import collect, failures
from orchestrator.explain.resources import resources
from orchestrator.probe.exchange import PLAN
from orchestrator.store import moves, stream
from orchestrator.store.database import NewerSchemaError
from orchestrator.store.polling import jobs
from orchestrator.store.sweeps import done_items, items, loading, sweeps
from orchestrator.system import folders
from tests.service.rig import Rig
from tests.service.test_bundles import work
from tests.service.test_merge import finish, manifest
from workers.tasks import merge
from workers.tasks.recover import stragglers


@pytest.fixture
def project(rig):
    """Ten items in two bundles have ended, and their outputs wait in the bundles' outboxes."""
    (folder := rig.folder / "project").mkdir()
    rig.add("s", 10, bundle=5, folder=folder)
    rig.tick()
    for job_id in list(rig.schedd.jobs):
        work(rig, job_id, [0] * 5, sandboxed=True)
    return folder


def test_outputs_wait_for_a_folder_that_is_out_of_reach_however_long(rig, project):
    away = project.rename(rig.folder / "away")
    rig.add("other", 1)
    rig.tick(3, seconds=3600)
    assert f"{project} cannot be reached" in rig.status().reason
    assert (rig.status().finished, rig.queued()) == (0, {"other": 1})
    away.rename(project)
    rig.tick()
    assert rig.status().ok
    assert {path.name: path.read_text() for path in project.rglob("*") if path.name != ".htco"} == {
        f"{index}.out": f"result {index}" for index in range(10)
    }


@pytest.mark.parametrize("way_out", ["its plan is gone for good", "cancel"])
def test_outputs_that_were_never_delivered_are_never_deleted(rig, project, way_out):
    for plan in project.glob(f".htco/bundles-*/*/{PLAN}"):
        plan.unlink()
    rig.tick()
    assert (rig.status().finished, "cannot be read" in rig.status().reason) == (0, True)
    if way_out == "cancel":
        rig.steer("s", "cancel")
    rig.tick(2, seconds=1 if way_out == "cancel" else 600)
    assert (rig.status().state.is_final, rig.counts()) == (True, {"unknown": 10})
    assert len(list(project.rglob("*.output"))) == 10


@pytest.mark.parametrize(("is_away", "ends"), [(True, "done"), (False, "failed")])
def test_a_hold_for_its_folder_fails_an_item_only_if_that_was_within_reach(rig, is_away, ends):
    (folder := rig.folder / "project").mkdir()
    rig.add("s", 1, folder=folder, hold_retries=0)
    rig.tick(2)
    place = folder.rename(rig.folder / "away") if is_away else folder
    rig.schedd.hold(rig.only_job(), Hold(14, 2, "Cannot access initial working directory"))
    rig.tick(3)
    place.rename(folder)
    rig.run_out()
    assert rig.counts() == {ends: 1}


def test_cancel_needs_no_folder(rig, project):
    project.rename(rig.folder / "away")
    rig.tick()
    rig.steer("s", "cancel")
    rig.tick(2)
    assert rig.status().state == "cancelled"
    assert len(list(rig.folder.rglob("*.output"))) == 10


def test_no_item_fails_for_a_folder_that_hangs(rig, monkeypatch):
    (folder := rig.folder / "project").mkdir()
    is_back, stat = threading.Event(), os.stat
    monkeypatch.setattr(folders, "_PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(
        os, "stat", lambda path, **more: (str(path) != f"{folder}/." or is_back.wait()) and stat(path, **more)
    )
    rig.add("s", 2, folder=folder)
    rig.add("other", 2)
    rig.tick(2)
    monkeypatch.setattr(folders, "_PATIENCE_SECONDS", 60)
    rig.tick()
    assert (rig.queued(), "does not answer" in rig.status().reason) == ({"other": 2}, True)
    is_back.set()
    rig.run_out()
    assert rig.status().ok


def test_set_does_not_rewrite_the_past(rig):
    rig.add("s", 12, {"tag": "v1", "output": "$(tag)/$(Process).out", "arguments": "$(tag)"})
    rig.add("m", 1, after="s")
    rig.tick()
    rig.steer("s", "set_options", {}, {"tag": "v2"})
    rig.run_out()
    expected = [f"{rig.folder}/{'v1' if index < 10 else 'v2'}/{index}.out" for index in range(12)]
    assert [failures.logs(rig.store, "s", index).stdout_path for index in range(12)] == expected
    assert [line["stdout"] for line in manifest(rig, "m")] == expected
    assert resources(rig.store, rig.settings, "s:0")["job"]["command"] == "/bin/true v1"


def break_submit(rig, monkeypatch):
    rig.schedd.rejects = lambda batch: batch.sweep == "bad" and "caf\udce9".encode()


def break_recovery(rig, monkeypatch):
    settle = settling.settle
    monkeypatch.setattr(
        settling, "settle", lambda case, terms: 1 / 0 if terms.policy.retries else settle(case, terms)
    )


@pytest.mark.parametrize(
    ("harm", "error"), [(break_submit, "UnicodeEncodeError"), (break_recovery, "ZeroDivisionError")]
)
def test_an_unforeseen_error_halts_its_sweep_alone_and_cancel_and_forget_still_work(
    rig, monkeypatch, harm, error
):
    rig.may_fail = True
    harm(rig, monkeypatch)
    rig.add("bad", 30, retries=1)
    rig.add("s", 30)
    for _ in range(12):
        finish(rig, "bad", [0])
        finish(rig, "s", range(30))
    assert (rig.status().ok, rig.status("bad").state) == (True, "halted")
    assert error in rig.status("bad").reason
    rig.steer("bad", "cancel")
    rig.tick(3)
    assert (rig.status("bad").state, rig.schedd.jobs) == ("cancelled", {})
    rig.steer("bad", "hide")
    loading.erase(rig.store, 1)


def test_a_straggler_does_not_stop_recovery_while_the_collector_is_down(rig, monkeypatch):
    rig.add("s", 1, restart_stragglers=True)
    rig.add("other", 1)
    rig.tick()
    rig.start_all()
    monkeypatch.setattr(stragglers, "_blamed", lambda *_: {1: "it has stalled"})
    rig.schedd.collector_is_down = True
    rig.steer("other", "cancel")
    rig.tick(2)
    assert (rig.status("other").state, rig.counts()) == ("cancelled", {"running": 1})


def test_a_manifest_is_written_in_slices_and_goes_on_after_a_kill(rig, monkeypatch):
    monkeypatch.setattr(merge, "_SLICE_SECONDS", 0)
    monkeypatch.setattr(done_items, "PAGE", 4)
    rig.add("a", 6)
    rig.add("b", 5)
    rig.run_out()
    rig.add("m", 1, after=["a", "b"])
    assert rig.run("merge") == ["merge"]
    (draft,) = rig.folder.glob(".htco/m.manifest.jsonl.*.part")
    assert [json.loads(line)["index"] for line in draft.read_text().splitlines()] == [0, 1, 2, 3]
    assert rig.status("m").reason == "Writing its manifest."
    with draft.open("a") as file:
        file.write('{"sweep": "a", "ind')
    rig.run_out()
    listed = [(line["sweep"], line["index"]) for line in manifest(rig, "m")]
    assert listed == [*(("a", index) for index in range(6)), *(("b", index) for index in range(5))]
    assert not draft.exists()


def fail_all(rig, count):
    rig.add("s", count)
    with rig.store.write() as session:
        moves.items(session, 1, ItemState.PENDING, ItemState.FAILED, cause=Cause.REJECTED)


def test_set_after_retry_with_changes_loads_no_items(rig):
    fail_all(rig, 20_000)
    assert rig.retry("s", changes={"request_memory": "1G", "request_disk": "1G"}) == 20_000
    rig.steer("s", "set_options", {}, {"request_cpus": "1"})  # warms the caches
    tracemalloc.start()
    rig.steer("s", "set_options", {}, {"request_memory": "2G"})
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    with rig.store.read() as session:
        assert (items.at(session, 1, 19_999).changes, peak_bytes < 2_000_000) == (
            {"request_disk": "1G"},
            True,
        )


def test_retry_takes_thousands_of_ranges(rig):
    fail_all(rig, 6000)
    spans = [
        span for first in range(0, 6000, 5) for span in (range(first, first + 2), range(first + 3, first + 4))
    ]
    assert rig.retry("s", spans, changes={"request_memory": "1G"}) == 3600
    assert [item.index for item in rig.items() if item.state == "pending"] == [
        index for span in spans for index in span
    ]


def test_a_persons_pause_outlasts_a_halt_and_a_retry_and_the_sweep_tells_its_story(rig):
    rig.add("s", 20, max_failures=0)
    rig.tick()
    rig.steer("s", "pause")
    finish(rig, "s", [0], Exit(1))
    assert rig.status().state == "halted"
    rig.retry("s")
    rig.tick()
    assert (rig.status().state, rig.schedd.in_phase(Phase.IDLE)) == ("paused", [])
    rig.steer("s", "resume")
    rig.run_out()
    assert rig.status().state == "done"


def test_the_stream_alone_drives_a_sweep_its_bundles_and_its_merge_to_their_end(rig):
    rig.add("s", 24, bundle=2)
    rig.add("m", 1, after="s")
    rig.tick()
    for _ in range(2):
        for job_id in list(rig.schedd.jobs):
            work(rig, job_id, [0, 0])
        rig.tick(early=True, scan=False)
    assert (rig.status().ok, rig.queued()) == (True, {"m": 1})


def test_the_scan_alone_does_so_too(rig, monkeypatch):
    monkeypatch.setattr(rig.redis, "xadd", lambda *_, **__: None)
    rig.add("s", 12)
    rig.add("m", 1, after="s")
    rig.run_out()
    assert rig.status("m").ok


def test_an_illegal_move_changes_nothing(rig):
    rig.add("s", 1)
    with pytest.raises(IllegalMoveError), rig.store.write() as session:  # noqa: PT012
        sweeps.get(session, "s").first_cluster = 7
        moves.item(session, items.at(session, 1, 0), Fate(ItemState.RUNNING))
    with rig.store.read() as session:
        assert (sweeps.get(session, "s").first_cluster, rig.counts()) == (None, {"pending": 1})


def test_a_service_submits_nothing_once_a_newer_htco_has_migrated_its_database(tmp_path):
    rig = Rig(tmp_path)
    rig.add("s", 1)
    rig.run("poll")
    with rig.store.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(NewerSchemaError):
        rig.run("top_up")
    assert not rig.schedd.jobs


def test_a_large_sweep_is_steered_in_slices_with_the_same_result(tmp_path, monkeypatch):
    rig = Rig(tmp_path)
    rig.add("s", 25)
    monkeypatch.setenv("HTCO_HOME", str(rig.home.path))
    monkeypatch.setattr("orchestrator.store.sweeps.items.AT_ONCE", 4)
    monkeypatch.setattr("orchestrator.store.database.Store.give_way", lambda _: None)
    monkeypatch.setattr(Sweep, "_start_service", lambda _: None)
    sweep = Sweep("s")
    assert sweep.cancel([1, range(24, 5, -3)]) == 8
    assert sweep.retry() == 0  # which means the failed ones, also in slices
    with pytest.raises(InputError, match="no item 25"):
        sweep.retry([1, 25])
    assert sweep.retry(states=["cancelled"], changes={"request_memory": "1G"}) == 8
    sweep.set({"request_memory": "2G"})
    with rig.store.read() as session:
        assert {items.at(session, 1, index).changes for index in range(25)} == {None}
    assert sweep.cancel() == 25
    assert rig.counts() == {"cancelled": 25}


def test_more_jobs_than_an_old_sqlite_takes_values_run_are_told_of_and_are_forgotten(tmp_path):
    rig = Rig(tmp_path, cap=1100, records_usage=True)
    rig.add("s", 1050)
    rig.run_out()
    stream.publish(rig.redis, rig.home, rig.store)
    assert rig.redis.xlen(stream.key(rig.home, rig.store)) >= 3 * 1050
    assert [row["state"] for row in collect.rows(rig.store, rig.settings, "s")] == ["done"] * 1050
    rig.steer("s", "hide")
    loading.erase(rig.store, 1)
    with rig.store.read() as session:
        assert not jobs.by_ids(session, range(1, 1051))
