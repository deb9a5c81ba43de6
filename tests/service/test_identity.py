"""Sweeps know who they and their parents are, wherever their names and folders go."""

import os
import shutil
from contextlib import suppress
from itertools import count

import pytest

from orchestrator import api
from orchestrator.control.intake import identity, intake
from orchestrator.control.update import updating
from orchestrator.core.lifecycle.states import NextStep
from orchestrator.core.polling.evidence import Exit, Hold, Phase
from orchestrator.core.recovery.results import Outcome, Results
from orchestrator.core.sweeps.description import Block, Description, Row
from orchestrator.core.sweeps.selection import Choice
from orchestrator.errors import InputError
from orchestrator.files import choosing
from orchestrator.inputs import Input
from orchestrator.store.database import Store
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import settlements
from orchestrator.store.status import failure_groups
from orchestrator.store.sweeps import large_updates, loading
from tests.fake_schedd import BY_A_PERSON, Crash
from tests.service.rig import SCHEDD, Unchecked
from workers.runtime import isolation

OUTPUT = {"arguments": "$(n)", "output": "$(n).out"}


def submitted(rig, name):
    return [new.index for batch in rig.schedd.batches if batch.sweep == name for new in batch.jobs]


def forget(rig, name):
    key = rig.sweep(name).id
    rig.steer(name, "hide")
    loading.erase(rig.store, key)


def project(rig, name):
    (folder := rig.folder / name).mkdir(parents=True)
    return folder


def test_a_record_kept_by_again_never_runs_again(rig):
    rig.add("sim", "ab", OUTPUT)
    rig.add("fit", [None], after_each="sim")
    rig.run_out()
    rig.add("fit", [None], {"arguments": "new"}, after_each="sim", again=True)
    rig.add("sim", "abc", OUTPUT, update=True)
    rig.run_out()
    assert (rig.counts("fit"), rig.counts("fit.1"), submitted(rig, "fit.1")) == ({"done": 3}, {"done": 2}, [])
    with pytest.raises(InputError, match="record that --again has kept"):
        rig.retry("fit.1", states=["done"])
    with pytest.raises(InputError, match="record that --again has kept"):
        rig.add("fit.1", [None], after_each="sim", update=True)


def test_a_child_follows_a_parent_that_again_has_replaced(rig):
    rig.add("sim", "ab", OUTPUT)
    rig.add("fit", [None], after_each="sim")
    rig.run_out()
    rig.add("sim", "abc", OUTPUT, again=True)
    rig.run_out()
    assert (rig.counts("fit"), list(rig.stale("fit"))) == ({"done": 3}, [0, 1])


def test_a_finished_stage_does_not_adopt_another_projects_sweep(rig):
    a, b = project(rig, "a"), project(rig, "b")
    rig.add("gen", "ab", OUTPUT, folder=a)
    rig.add("ana", [None], folder=a, after_each="gen")
    rig.run_out()
    forget(rig, "gen")
    rig.add("gen", "xyz", OUTPUT, folder=b)
    rig.run_out()
    assert (rig.counts("ana"), submitted(rig, "ana"), rig.stale("ana")) == ({"done": 2}, [0, 1], {})
    with pytest.raises(InputError, match="gen, which was forgotten"):
        rig.add("ana", [None], folder=a, after_each="gen")


def test_a_parent_that_is_run_anew_in_its_folder_makes_its_child_stale_and_waits_for_its_command(rig):
    folder = project(rig, "gen")
    rig.add("gen", "ab", OUTPUT, folder=folder)
    rig.add("ana", [None], after_each="gen")
    rig.run_out()
    forget(rig, "gen")
    rig.add("gen", "abc", OUTPUT, folder=folder)
    rig.run_out()
    assert (rig.counts("ana"), list(rig.stale("ana"))) == ({"done": 2}, [0, 1])
    rig.add("ana", [None], after_each="gen")
    rig.retry("ana", stale=True)
    rig.run_out()
    assert (rig.counts("ana"), rig.stale("ana")) == ({"done": 3}, {})


def test_longest_first_takes_this_folders_sweep(rig):
    for folder, slow in ((project(rig, "a"), 0), (project(rig, "b"), 1)):
        rig.add("fit", "xy", folder=folder)
        rig.tick()
        started = rig.start_all()
        rig.schedd.finish(started[1 - slow])
        rig.tick(seconds=50)
        rig.run_out()
    rig.add("next", "xy", folder=folder, longest_first="fit")
    rig.tick()
    assert submitted(rig, "next") == [1, 0]


def run_and_write(rig, folder):
    rig.run_out()
    for item in "ab":
        (folder / f"{item}.out").write_text(item)
        os.utime(folder / f"{item}.out", (rig.clock(), rig.clock()))


def test_a_moved_project_is_taken_up_with_its_other_stages_and_its_paths(rig):
    def add(root):
        rig.add("fit", [None], folder=root / "fit", after_each="sim")
        return rig.add(
            "sim",
            [root / "a", root / "b"],
            {"output": "$Fn(n).out", "input": f"{root}/in"},
            folder=root / "sim",
        )

    old = project(rig, "old/sim").parent
    project(rig, "old/fit")
    rig.add("sim", [old / "a", old / "b"], {"output": "$Fn(n).out", "input": f"{old}/in"}, folder=old / "sim")
    add(old)
    run_and_write(rig, old / "sim")
    new = old.rename(rig.folder / "new")
    assert add(new) == "sim"
    rig.run_out()
    assert (submitted(rig, "sim"), submitted(rig, "fit")) == ([0, 1], [0, 1])
    assert (rig.stale("sim"), rig.stale("fit"), rig.status("fit").folder) == ({}, {}, f"{new}/fit")
    rig.retry("fit", [0], states=["done"])
    rig.run_out()
    assert rig.schedd.batches[-1].jobs[0].row.macros == {"parentoutputs": f"{new}/sim/a.out"}


@pytest.mark.parametrize("other", ["without results", "with its own results", "copy"])
def test_another_project_is_not_taken_for_a_moved_one(rig, other):
    old = project(rig, "old")
    rig.add("s", "ab", OUTPUT, folder=old)
    run_and_write(rig, old)
    new = shutil.copytree(old, rig.folder / "new")
    for path in new.iterdir() if other != "copy" else ():
        path.unlink() if other == "without results" else os.utime(path, (1e9, 1e9))
    if other != "copy":
        shutil.rmtree(old)
    assert rig.add("s", "ab", OUTPUT, folder=new) == "s-new"
    assert (rig.counts("s-new"), identity.meant(rig.store, "s", str(new))) == ({"pending": 2}, "s-new")


def test_a_sweep_that_names_no_file_follows_only_its_own_folder(rig):
    old, twin = project(rig, "old"), project(rig, "twin")
    for folder in (old, twin):
        (folder / "job.sub").write_text("queue")
    rig.add("s", "ab", folder=old)
    rig.run_out()
    new = old.rename(rig.folder / "new")
    for elsewhere in (rig.folder, twin, project(rig, "new/results")):
        identity.meant(rig.store, "s", str(elsewhere))
        assert rig.status().folder == str(old)
    assert (rig.add("s", "ab", folder=new), rig.status().folder, rig.status().ok) == ("s", str(new), True)


def test_one_younger_file_of_the_same_name_is_no_sign_of_a_move(rig):
    old, other = project(rig, "old"), project(rig, "other")
    rig.add("s", "ab", OUTPUT, folder=old)
    run_and_write(rig, old)
    shutil.copy2(old / "a.out", other)
    shutil.rmtree(old)
    assert rig.add("s", "ab", OUTPUT, folder=other) == "s-other"


def test_a_project_that_moves_under_its_jobs_goes_on_through_a_link(rig):
    old = project(rig, "old")
    rig.add("s", "ab", OUTPUT, folder=old)
    run_and_write(rig, old)
    rig.add("s", "abc", OUTPUT, folder=old, update=True)
    rig.tick()
    new = old.rename(rig.folder / "new")
    with pytest.raises(InputError, match=f"ln -s {new} {old}"):
        rig.add("s", "abc", OUTPUT, folder=new)
    old.symlink_to(new)
    assert rig.add("s", "abc", OUTPUT, folder=new) == "s"
    rig.run_out()
    assert (submitted(rig, "s"), rig.status().folder, rig.status().ok) == ([0, 1, 2], str(new), True)


@pytest.mark.parametrize("empty", [{"indexes": [], "states": ["done"]}, {"states": []}, {"causes": []}])
def test_an_empty_list_chooses_nothing(rig, empty):
    rig.add("s", 2)
    rig.run_out(lambda job: Exit(job.index))
    assert rig.retry("s", **empty) == 0
    assert api.choice(**empty)  # or `cancel` would take it for the whole sweep


@pytest.mark.parametrize("how", ["condor_rm", "cancel", "cancel, and the drop comes first"])
def test_a_persons_removal_outlasts_a_drop(rig, how):
    rig.add("s", "ab")
    rig.tick()
    _, second = rig.start_all()
    rig.tick()
    if how == "condor_rm":
        rig.schedd.take_out(second, BY_A_PERSON)
    else:
        rig.steer("s", "cancel_chosen", api.choice([1]))
    rig.tick(0 if how.endswith("first") else 3)
    rig.add("s", "a", update=True)
    rig.tick(3)
    rig.run_out()
    with rig.store.read() as session:
        assert (rig.status().ok, failure_groups.of_sweep(session, rig.sweep())) == (True, [])
    rig.add("s", "ab", update=True)
    rig.run_out()
    assert (rig.counts(), submitted(rig, "s")) == ({"done": 1, "cancelled": 1}, [0, 1])
    assert rig.status().state == "failed"


def test_a_hold_is_excused_whichever_worker_sees_the_folder_return(rig):
    folder = project(rig, "p")
    rig.add("s", 2, folder=folder, bundle=2, hold_retries=0)
    rig.add("t", 1, folder=folder)
    rig.tick()
    away = folder.rename(rig.folder / "away")
    rig.tick()
    rig.schedd.hold(rig.schedd.in_phase(Phase.IDLE, "t")[0], Hold(14, 2, "Cannot access initial directory"))
    rig.clock.now += 1
    away.rename(folder)
    isolation.can_reach_folder(rig.context_of("deliver"), rig.sweep("t"))
    rig.restart_workers()
    rig.tick(3)
    assert (rig.counts("t"), submitted(rig, "t")) == ({"idle": 1}, [0, 0])


def test_an_update_can_move_a_skipped_item_into_a_new_block(rig):
    def add(*blocks_of_items, update=False):
        blocks = tuple(
            Block(commands={"executable": "/bin/true", "arguments": f"{n}"})
            for n in range(max(blocks_of_items) + 1)
        )
        rows = (
            Row(block=block, params={"n": name}) for name, block in zip("ab", blocks_of_items, strict=True)
        )
        description = Description(folder=str(rig.folder), environment={}, blocks=blocks)
        options = {"expect": "$(n).out", "skip_existing": True}
        request = intake.Request(schedd=SCHEDD, options=options, update=update)
        source = Input(description=description, rows=rows, name="s", warnings=[])
        intake.take_in(rig.home, rig.settings, rig.store, source, request, Unchecked(rig.clock))

    for name in "ab":
        (rig.folder / f"{name}.out").write_text(name)
    add(0, 0)
    add(0, 1, update=True)
    assert rig.stale() == {1: "arguments has changed"}
    add(0, 0, update=True)
    assert rig.stale() == {}


@pytest.mark.parametrize("killed_at", range(9))
def test_a_large_update_takes_effect_whole_or_not_at_all(rig, monkeypatch, killed_at):
    def give_way(_):
        if next(pauses) == killed_at:
            raise Crash

    rig.add("s", "abc", OUTPUT)
    rig.add("child", [None], after_each="s")
    rig.run_out()
    pauses = count()
    monkeypatch.setattr(large_updates, "SLICE", 2)
    monkeypatch.setattr(Store, "give_way", give_way)
    with suppress(Crash):
        rig.add("s", "cdefghi", OUTPUT, update=True)
    is_committed = rig.status().total > 3
    assert is_committed == (killed_at >= 3)
    pauses = count(99)
    rig.run_out()
    for name in ("s", "child"):
        listed = "".join(
            item.params["n"] for item in rig.items(name) if item.state == "done" and not item.dropped
        )
        assert (listed, rig.status(name).ok) == ("cdefghi" if is_committed else "abc", True)
    assert len(submitted(rig, "s")) == rig.status().total


def break_off(rig, monkeypatch, update):
    """The command dies right after the commit of an update that takes several slices."""

    def crash(*_):
        raise Crash

    monkeypatch.setattr(large_updates, "SLICE", 2)
    with monkeypatch.context() as patch:
        patch.setattr(large_updates, "finish", crash)
        with pytest.raises(Crash):
            update()


def test_whoever_comes_next_finishes_a_large_update_first(rig, monkeypatch):
    rig.add("s", "a", OUTPUT)
    break_off(rig, monkeypatch, lambda: rig.add("s", "abcdef", OUTPUT, update=True))
    assert updating.add(rig.store, "s", ["z"], rig.clock) == [6]
    break_off(rig, monkeypatch, lambda: rig.add("s", "abcdefghijk", OUTPUT, update=True))
    rig.add("merge", 1, after="s", fan_in=2)
    assert rig.status("merge").total == 6


def test_a_sweep_is_not_done_while_its_update_is_half_applied(rig, monkeypatch):
    for name in "abc":
        (rig.folder / f"{name}.out").write_text(name)
    options = {"expect": "$(n).out", "skip_existing": True}
    rig.add("s", "a", **options)
    break_off(rig, monkeypatch, lambda: rig.add("s", "abcd", update=True, **options))
    assert not rig.status().ok
    rig.tick(2, seconds=40)
    assert (rig.counts(), submitted(rig, "s")) == ({"done": 3, "idle": 1}, [3])


def test_a_large_update_can_take_a_block_away(rig, monkeypatch):
    def add(blocks, **request):
        description = Description(
            folder=str(rig.folder),
            environment={},
            blocks=(Block(commands={"executable": "/bin/true"}),) * blocks,
        )
        rows = (Row(block=blocks - 1, params={"n": name}) for name in "abcdef")
        source = Input(description=description, rows=rows, name="s", warnings=[])
        intake.take_in(
            rig.home,
            rig.settings,
            rig.store,
            source,
            intake.Request(schedd=SCHEDD, **request),
            Unchecked(rig.clock),
        )

    add(2)
    monkeypatch.setattr(large_updates, "SLICE", 2)
    add(1, update=True, options={"expect": "$(n).out"})
    assert len(rig.sweep().description.blocks) == 1


def test_items_that_failed_in_plain_jobs_can_be_bundled_later(rig):
    rig.add("s", 8)
    rig.run_out(lambda job: Exit(1))
    rig.steer("s", "set_options", {"bundle": 4}, {})
    rig.retry("s")
    rig.tick()
    assert len(rig.schedd.jobs) == 2


def test_the_search_box_finds_letters_beyond_ascii(rig):
    rig.add("s", ["Bern", "Zürich"])
    found = choosing.one_page(rig.store, rig.sweep(), Choice(text="Zür"), range(2))
    assert [item.index for item in found.items] == [1]


def test_an_attempt_can_end_while_its_job_goes_on(rig):
    rig.add("s", 2, bundle=2)
    rig.tick()
    (job_id,) = rig.start_all()
    rig.tick()
    early = Outcome(cause=None, reason=None, exit=Exit(0), started_at=rig.clock(), ended_at=rig.clock() + 2)
    with rig.store.write() as session:
        (job,) = jobs.open_jobs(session, SCHEDD)
        settlements.note_results(session, job, Results(outcomes={0: early}), NextStep.UNDECIDED)
    rig.tick()
    assert [(item.state, item.attempts[0].state) for item in rig.items()] == [("done",) * 2, ("running",) * 2]
    rig.schedd.take_out(job_id, BY_A_PERSON)
    rig.run_out()
    assert [(item.state, item.attempts[0].state) for item in rig.items()] == [
        ("done",) * 2,
        ("cancelled", "removed"),
    ]


@pytest.mark.parametrize("way", ["again", "forget"])
def test_stages_cannot_form_a_circle(rig, way):
    rig.add("fit", 1)
    rig.add("select", 1, after="fit")
    rig.run_out()
    if way == "forget":
        forget(rig, "fit")
    with pytest.raises(InputError, match="select comes after fit"):
        rig.add("fit", 1, after="select", again=way == "again")


def test_a_forgotten_parent_hides_no_change_in_another(rig):
    for name in "ab":
        rig.add(name, 1)
    rig.add("merge", 1, after=["a", "b"])
    rig.run_out()
    forget(rig, "a")
    assert rig.status("merge").ok
    rig.tick()
    rig.add("b", 2, update=True)
    rig.run_out()
    assert rig.stale("merge") == {0: "b has changed, and another parent is forgotten"}


def test_a_stage_may_expect_the_file_of_an_item_that_its_parent_has_dropped(rig):
    for cut in "12":
        rig.add("fit", [{"mass": "10", "cut": cut}], {"arguments": "$(cut)"}, update=True)
        rig.add("plot", [None], after_each="fit", expect="$(mass).png", update=True)
    assert [item.dropped for item in rig.items("plot")] == [True, False]
