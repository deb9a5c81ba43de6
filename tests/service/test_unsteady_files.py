"""Records stay right where files are slow, away for a while, or swapped."""

import errno
import os
import time

import pytest

from orchestrator.files.records import disk
from tests.service.test_dependencies import REACHED_BY_FIT, telling_files, write
from tests.service.test_dependencies import rig as rig


def fail_on(monkeypatch, part):
    def stat(path, stat=os.stat, **more):
        if part in str(path):
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return stat(path, **more)

    monkeypatch.setattr(os, "stat", stat)


def run_later(rig):
    """The files are then older than the job's start."""
    rig.clock.now = time.time() + 10
    rig.run_out()


@pytest.mark.parametrize("part", ["/mylib", "/fit.py"])
def test_code_that_gave_no_answer_at_the_submit_is_followed_at_the_jobs_end(rig, monkeypatch, part):
    rig.add("s", 1, {"executable": "/usr/bin/python3", "arguments": "fit.py"})
    with monkeypatch.context() as patch:
        fail_on(patch, part)
        rig.tick()
    assert rig.queued() == {"s": 1}
    run_later(rig)
    assert (telling_files(rig), rig.status().not_followed) == (REACHED_BY_FIT, [])


def test_an_input_that_is_away_when_a_job_ends_is_not_taken_for_its_output(rig):
    (mount := rig.folder.with_name("mount")).mkdir()
    (mount / "blob").write_text("1")
    rig.add("s", 1, {"arguments": str(mount / "blob")})
    rig.tick()
    (job_id,) = rig.start_all()
    rig.tick()
    away = mount.rename(mount.with_name("away"))
    rig.schedd.finish(job_id)
    rig.tick()
    away.rename(mount)
    assert rig.status().ok
    (mount / "blob").write_text("2")
    assert rig.stale() == {0: f"{mount}/blob was edited"}


def test_a_folder_that_was_away_for_a_moment_casts_no_doubt_on_later_jobs(rig, monkeypatch):
    monkeypatch.setattr(disk, "_FRESH_SECONDS", 0)
    rig.add("s", 2, {"executable": "fit.py"}, max_queued=1)
    rig.tick()
    rig.start_all()
    rig.tick()
    away = (rig.folder / "mylib").rename(rig.folder / "away")
    rig.run("watch")
    away.rename(rig.folder / "mylib")
    rig.steer("s", "set_options", {"max_queued": 2}, {})
    rig.tick()
    rig.run_out()
    assert list(rig.stale()) == [0]


def test_an_edit_while_the_inputs_are_being_sent_leaves_the_result_stale(rig):
    rig.clock.now = time.time() - 20
    rig.add("s", 1, {"executable": "fit.py", "should_transfer_files": "YES"})
    rig.tick()
    rig.schedd.begin_sending(rig.only_job())
    write(rig, {"fit.py": "x = 2"})
    run_later(rig)
    assert rig.stale() == {0: "fit.py was edited"}


def test_a_link_to_a_folder_counts_as_changed_when_it_is_pointed_elsewhere(tmp_path):
    (tmp_path / "v2").mkdir()
    (tmp_path / "v2/input").touch()
    (link := tmp_path / "current").symlink_to("v2")
    while link.lstat().st_ctime <= (link / "input").stat().st_ctime:
        link.unlink()
        link.symlink_to("v2")
    assert disk.Disk().changed_at(str(link / "input")) == link.lstat().st_ctime


def test_a_folder_that_has_grown_past_the_limit_is_unchecked(rig, monkeypatch):
    monkeypatch.setattr(disk, "MOST_FILES", 2)
    write(rig, {"all.py": "import os\nos.listdir('data')"})
    rig.add("s", 1, {"executable": "/usr/bin/python3", "arguments": "all.py data"})
    rig.run_out()
    assert rig.status().ok
    write(rig, {"data/in_2.txt": "2"})
    assert (rig.status().unchecked, "more than 2 files" in rig.stale()[0]) == (1, True)


def test_an_output_that_cannot_be_reached_is_not_missing(rig, monkeypatch):
    rig.add("s", 1, {"output": "result.txt"})
    write(rig, {"result.txt": "good"})
    rig.run_out()
    fail_on(monkeypatch, "result.txt")
    assert rig.retry("s", missing=True) == 0
