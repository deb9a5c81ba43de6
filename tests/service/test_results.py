"""Good results through reruns, the ways out of staleness, and where staleness shows."""

import errno
import json
import os
import subprocess
from types import SimpleNamespace

import pytest

from orchestrator import api
from orchestrator.control.intake import intake
from orchestrator.control.update import planning
from orchestrator.core.polling.evidence import Exit, Phase
from orchestrator.core.sweeps.description import Block, Description, Row
from orchestrator.errors import InputError
from orchestrator.explain import collect, failures
from orchestrator.explain.provenance import provenance
from orchestrator.files import unnamed_outputs
from orchestrator.files.keeping import Shelf
from orchestrator.files.publishing import gather
from orchestrator.files.records import census
from orchestrator.inputs import Input
from orchestrator.styles import counts_text
from tests.fake_schedd import USER, Crash
from tests.service.rig import SCHEDD, Unchecked
from tests.service.test_bundles import work
from tests.service.test_dependencies import write
from tests.service.test_living import chosen, runs
from tests.service.test_merge import manifest
from tests.service.test_page import browser, listed, text
from workers.tasks.outputs import outbox
from workers.tasks.outputs.closing import Closer

JOB = {"executable": "a.py", "arguments": "$(n)", "output": "$(n).out", "error": "$(n).err"}


def run_with(rig, outputs=lambda job: {f"{job.index}.json": "1", f"{job.index}.out": "good"}, code=0):
    def exit_of(job):
        write(rig, outputs(job))
        return Exit(code)

    rig.run_out(exit_of)


@pytest.fixture
def done(rig):
    write(rig, {"a.py": "x = 1"})
    rig.add("s", 2, JOB, expect="$(n).json")
    run_with(rig)
    return rig


def contents(rig, pattern):
    return sorted(path.read_text() for path in rig.folder.glob(pattern))


def table(rig, name="s", **options):
    return [
        (row.get("result"), row["stale"], row["error"])
        for row in collect.rows(rig.store, rig.settings, name, **options)
    ]


def test_a_rerun_finds_no_leftovers_and_its_failure_costs_no_result(done):
    done.retry("s", [0], states="done")
    done.tick()
    assert contents(done, "0.*") == []
    run_with(done, lambda job: {"0.json": "{", "0.out": "torn"}, code=1)
    assert (done.counts(), contents(done, "0.json"), contents(done, ".htco-kept-*")) == (
        {"done": 1, "failed": 1},
        ["1"],
        ["good"],
    )
    assert failures.logs(done.store, "s", 0).stdout == "torn"
    done.add("s", 2, JOB, expect="$(n).json")  # nothing has changed, so somebody doubted the result
    assert done.counts()["failed"] == 1
    assert (done.accept("s"), done.status().ok, failures.logs(done.store, "s", 0).stdout) == (1, True, "good")
    done.retry("s", [0], states="done")
    run_with(done, lambda job: {"0.json": "2", "0.out": "better"})
    assert (table(done)[0], contents(done, ".htco-*")) == ((2, False, None), [])


def test_taking_back_the_edit_that_broke_a_rerun_brings_the_earlier_results_back(done):
    write(done, {"a.py": "x = typo"})
    done.retry("s", stale=True)
    run_with(done, lambda job: {}, code=1)
    write(done, {"a.py": "x = 1"})
    done.refresh("s")
    done.tick()
    assert (done.status().ok, runs(done), table(done)) == (True, [2, 2], [(1, False, None)] * 2)


def test_a_second_look_after_a_crash_does_not_take_the_restored_file_for_a_new_one(done, monkeypatch):
    def put_back_and_die(*arguments):
        put_back(*arguments)
        monkeypatch.undo()
        raise Crash

    put_back = Shelf.put_back
    monkeypatch.setattr(Shelf, "put_back", put_back_and_die)
    done.retry("s", [0], states="done")
    run_with(done, lambda job: {})
    assert (done.items()[0].cause, contents(done, "0.json")) == ("missing_output", ["1"])


@pytest.mark.parametrize("ending", ["rejected", "cancelled"])
def test_a_rerun_that_never_starts_leaves_every_file_in_its_place(done, ending):
    done.schedd.rejects = lambda batch: "No" if ending == "rejected" else None
    done.retry("s", [0], states="done")
    done.tick()
    done.steer("s", "cancel")
    done.tick(3)
    assert (done.items()[0].cause, contents(done, "0.*"), contents(done, ".htco-*")) == (
        ending,
        ["1", "good"],
        [],
    )


def test_a_result_that_cannot_be_kept_halts_its_sweep_before_it_is_overwritten(done, monkeypatch):
    def refuse(source, target):
        raise PermissionError(errno.EACCES, "Permission denied", source)

    monkeypatch.setattr(os, "rename", refuse)
    done.retry("s", states="done")
    done.tick()
    assert (done.status().state, done.schedd.jobs) == ("halted", {})
    assert "cannot be kept" in done.status().reason


def tree(rig):
    """The visible files below runs/0, with their texts."""
    folder = rig.folder / "runs/0"
    return {
        str(path.relative_to(folder)): path.read_text()
        for path in folder.rglob("*")
        if path.is_file() and not path.name.startswith(".htco")
    }


@pytest.mark.parametrize("again", [False, True])
def test_of_a_folder_only_the_items_own_files_are_moved_put_back_and_deleted(rig, again):
    job = {"arguments": "runs/$(n)/input", "output": "runs/$(n)/logs/out"}
    write(rig, {"runs/0/input": "mine"})
    rig.add("s", 1, job, expect="runs/$(n)")
    run_with(rig, lambda job: {"runs/0/r": "1", "runs/0/old/r": "1", "runs/0/logs/out": "good"})
    write(rig, {"runs/0/.git/HEAD": "mine"})
    mine = {"input": "mine", ".git/HEAD": "mine"}
    rig.add("s", 1, job, expect="runs/$(n)", again=True) if again else rig.retry("s", states="done")
    rig.tick()
    assert (tree(rig), (rig.folder / "runs/0/logs").is_dir()) == (mine, True)
    run_with(rig, lambda job: {"runs/0/r": "torn", "runs/0/tmp": "torn", "runs/0/logs/out": "bad"}, code=1)
    assert tree(rig) == mine | {"r": "1", "old/r": "1", "logs/out": "bad"}
    write(rig, {"runs/0/thesis": "mine"})
    assert (rig.accept("s"), rig.status().ok) == (int(not again), not again)
    rig.retry("s", states=["done", "failed"])
    run_with(rig, lambda job: {"runs/0/r": "2", "runs/0/logs/out": "better"})
    assert tree(rig) == mine | {"thesis": "mine", "r": "2", "logs/out": "better"}


def test_a_folder_whose_files_cannot_be_told_apart_is_copied_and_costs_no_edit(rig):
    write(rig, {"runs/0/r": "1", "runs/0/notes": "old"})
    rig.add("s", 1, expect="runs/$(n)", skip_existing=True)
    rig.retry("s", states="done")
    run_with(rig, lambda job: {"runs/0/r": "torn"}, code=1)
    write(rig, {"runs/0/notes": "new", "runs/0/thesis": "mine"})
    assert (rig.accept("s"), tree(rig)) == (1, {"r": "1", "notes": "old", "thesis": "mine"})
    rig.retry("s", states="done")
    run_with(rig, lambda job: {"runs/0/r": "2"})
    assert (rig.status().ok, contents(rig, "runs/.htco-replaced-0/notes")) == (True, ["new"])


def test_a_file_at_a_streams_unused_place_is_left_alone(rig):
    job = {"output": "out", "should_transfer_files": "YES", "transfer_output_remaps": '"out=res/$(n)"'}
    rig.add("s", 1, job)
    write(rig, {"out": "mine"})
    for value in "12":
        rig.retry("s", states="done")
        run_with(rig, lambda job: {"res/0": value})  # noqa: B023
    assert (rig.status().ok, contents(rig, "out")) == (True, ["mine"])


def test_a_result_of_unknown_files_is_not_taken_back_after_a_failure(rig):
    write(rig, {"a.py": "x = 1"})
    rig.add("s", 1, JOB)
    run_with(rig)
    write(rig, {"a.py": "x = typo"})
    rig.retry("s", stale=True)
    run_with(rig, lambda job: {"0.json": "torn"}, code=1)
    write(rig, {"a.py": "x = 1"})
    rig.add("s", 1, JOB)
    assert (rig.accept("s"), rig.counts()) == (0, {"failed": 1})


def copies(rig):
    found = (path for path in rig.folder.glob(".htco/kept/s/*/**/*") if path.is_file())
    return {"/".join(path.relative_to(rig.folder).parts[5:]): path.read_text() for path in found}


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("x = 1", "fit_{:03d}.dat"),  # nothing mentions it
        ("x = 1", "run{}/last/model.pt"),
        ("open(f'deep/out/r_{n}.dat', 'w')", "deep/out/r_{}.dat"),
        ("open(f'runs/{n}/log_9.txt', 'w')", "runs/{}/log_9.txt"),
    ],
)
def test_a_failed_rerun_costs_no_file_that_nothing_names(rig, code, name, again):
    write(rig, {"a.py": code})
    rig.add("s", 3, JOB)
    run_with(rig, lambda job: {name.format(job.index): f"good {job.index}"})
    rig.add("s", 3, JOB, again=True) if again else rig.retry("s", states="done")

    def second_fails(job):
        write(rig, {name.format(job.index): "torn" if job.index == 1 else "better"})
        return Exit(int(job.index == 1))

    rig.run_out(second_fails)
    assert copies(rig) == {name.format(1): "good 1"}
    rig.retry("s")
    run_with(rig, lambda job: {name.format(job.index): "torn again"}, code=1)
    assert copies(rig) == {name.format(1): "good 1"}
    rig.retry("s")
    run_with(rig, lambda job: {name.format(job.index): "best"})
    assert (rig.status().ok, list(rig.folder.glob(".htco*"))) == (True, [])


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ([f"{one}-{other}" for one in "abcdefgh" for other in "vwxyz"], lambda value: f"res/{value}.bin"),
        (list(range(120)), lambda value: f"res/run_{2 * int(value)}.bin"),
    ],
    ids=["words", "computed"],
)
def test_every_item_gets_its_copy_although_names_are_words_or_computed(make_rig, monkeypatch, values, name):
    monkeypatch.setattr(unnamed_outputs, "COPIED_BYTES", 10 * len(values))
    rig = make_rig(cap=200)
    write(rig, {"a.py": "open(f'res/{name}.bin', 'w')"})
    rig.add("s", values, JOB, halt_after=0)
    rig.tick()
    for job_id in rig.start_all():
        path = name(values[rig.schedd.jobs[job_id].index])
        write(rig, {path: f"{values[rig.schedd.jobs[job_id].index]:>10}"})
        os.utime(rig.folder / path, (rig.clock(), rig.clock()))
        rig.schedd.finish(job_id)
        rig.clock.now += 2
    rig.run_out()
    rig.retry("s", states="done")
    run_with(rig, lambda job: {name(values[job.index]): "torn"}, code=1)
    for index, value in enumerate(values):
        (copy,) = rig.folder.glob(f".htco/kept/s/{index}/*/{name(value)}")
        assert copy.read_text().strip() == str(value)


def test_an_earlier_result_does_not_come_back_by_itself_beside_a_torn_file(done):
    write(done, {"plot_0.png": "good", "plot_1.png": "good", "a.py": "x = typo"})
    done.retry("s", stale=True)
    run_with(done, lambda job: {"plot_0.png": "torn"}, code=1)
    write(done, {"a.py": "x = 1"})
    done.add("s", 2, JOB, expect="$(n).json")
    assert (done.counts(), copies(done)) == ({"done": 1, "failed": 1}, {"plot_0.png": "good"})


def test_a_file_that_is_known_to_be_stale_is_not_skipped(done):
    write(done, {"a.py": "x = typo"})
    done.add("s", 2, JOB, expect="$(n).json", again=True)
    run_with(done, lambda job: {}, code=1)
    write(done, {"1.json": "from elsewhere"})
    done.add("s", 2, JOB, expect="$(n).json", again=True, skip_existing=True)
    assert [item.state for item in done.items()] == ["pending", "done"]


@pytest.mark.parametrize("is_dropped", [False, True])
@pytest.mark.parametrize(("code", "state"), [("x = 2", "pending"), ("x = 1", "done")])
def test_nor_is_it_skipped_for_an_item_that_an_update_lists(done, is_dropped, code, state):
    if is_dropped:
        done.add("s", 1, JOB, expect="$(n).json", update=True)
    write(done, {"a.py": code})
    done.add("s", 1, JOB, expect="$(n).json", again=True, skip_existing=True)
    done.add("s", 2, JOB, expect="$(n).json", update=True)
    assert [item.state for item in done.items()] == [state, state]


def test_a_kill_after_a_success_leaves_its_file_good(rig, monkeypatch):
    def die(*_):
        monkeypatch.undo()
        raise Crash

    rig.add("s", 1, JOB, expect="$(n).json")
    run_with(rig, code=1)
    rig.retry("s")
    monkeypatch.setattr(Closer, "after_successes", die)
    run_with(rig)
    rig.retry("s", states="done")
    run_with(rig, lambda job: {"0.json": "torn"}, code=1)
    assert contents(rig, "0.json") == ["1"]


def test_a_transferred_folder_stays_and_a_deep_rewrite_counts(rig):
    job = {"arguments": "$(n)", "transfer_output_files": "all"}
    rig.add("s", 2, job, expect="res/$(n)")

    def outputs(value):
        return lambda job: {f"res/{job.index}/tables/t.txt": value, f"all/{job.index}": value}

    run_with(rig, outputs("1"))
    write(rig, {"res/1/notes.txt": "mine"})
    rig.retry("s", states="done")
    rig.tick()
    assert (contents(rig, "res/[01]/*/t.txt"), contents(rig, "all/*")) == ([], ["1", "1"])
    run_with(rig, outputs("2"))
    assert (rig.status().ok, contents(rig, "res/*/*/t.txt"), contents(rig, "res/*/*.txt")) == (
        True,
        ["2", "2"],
        ["mine"],
    )


def test_an_output_that_is_an_input_or_a_link_stays_in_its_place(rig):
    write(rig, {"state": "0", "far/out": "0"})
    (rig.folder / "out").symlink_to("far/out")
    rig.add("s", 1, {"transfer_input_files": "state"}, expect=["state", "out"])
    for value, code in (("1", 0), ("torn", 1)):
        rig.retry("s", states="done")
        rig.tick()
        assert (rig.folder / "state").exists()
        run_with(rig, lambda job: {"state": value, "out": value}, code)  # noqa: B023
    assert (rig.accept("s"), rig.status().ok, (rig.folder / "out").is_symlink()) == (1, True, True)
    assert contents(rig, "state") == contents(rig, "far/out") == ["1"]


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_half_a_file_is_not_skipped(rig, is_cancelled):
    rig.add("s", 2, JOB, expect="$(n).json")
    rig.tick()
    first, second = rig.start_all()
    write(rig, {"0.json": "1", "1.json": "{"})
    rig.schedd.finish(first)
    rig.steer("s", "cancel") if is_cancelled else rig.schedd.finish(second, Exit(1))
    rig.tick(3)
    rig.add("s", 2, JOB, expect="$(n).json", again=True, skip_existing=True)
    assert [item.state for item in rig.items()] == ["done", "pending"]


def test_a_record_gives_its_own_data_or_says_that_it_was_overwritten(done):
    done.add("s", 2, JOB, expect="$(n).json", again=True)
    done.tick()
    first, second = done.start_all()
    write(done, {"0.json": "2", "0.out": "new", "1.json": "{"})
    os.utime(done.folder / "0.out", (0, done.clock()))
    done.schedd.finish(first)
    done.schedd.finish(second, Exit(1))
    done.tick()
    assert table(done, "s.1", with_stale=True) == [
        (None, False, f"{done.folder}/0.json was overwritten."),
        (1, False, None),
    ]
    logs = failures.logs(done.store, "s.1", 0)
    assert (logs.overwritten, logs.stdout) == (True, None)


def add_table(rig, name, rows, commands, **options):
    description = Description(
        folder=str(rig.folder), environment={}, blocks=(Block(commands=commands, literal=True),)
    )
    source = Input(description=description, rows=(Row(params=row) for row in rows), name=name, warnings=[])
    request = intake.Request(schedd=SCHEDD, update=True, options=options)
    intake.take_in(rig.home, rig.settings, rig.store, source, request, Unchecked(rig.clock))


@pytest.mark.parametrize("pattern", ["res_$(m).json", "res_$INT(m).json", "all.json", "$(m)$(s).json"])
def test_two_items_that_expect_one_file_are_refused(rig, pattern):
    rows = [{"m": "1", "s": "11"}, {"m": "1", "s": "2"}, {"m": "11", "s": "1"}]
    with pytest.raises(InputError, match="so does an earlier one"):
        add_table(rig, "s", rows, {"executable": "/bin/true"}, expect=pattern)
    add_table(rig, "s", rows, {"executable": "/bin/true"}, expect=["$(m)_$(s).json", "$(Process).txt"])
    assert rig.status().total == 3


def test_a_column_that_the_job_does_not_use_reruns_nothing_but_reaches_later_stages(rig):
    job = {"executable": "/bin/true", "arguments": "$(m)"}
    rows = [{"m": "1", "rep": "a"}, {"m": "1", "rep": "b"}, {"m": "2", "rep": "a"}]
    add_table(rig, "s", rows, job)
    rig.add("each", [None], {"arguments": "$(rep)"}, after_each="s")
    rig.add("all", 1, after="s")
    rig.run_out()
    add_table(rig, "s", [row | {"note": "x"} for row in rows], job)
    assert (rig.counts(), rig.stale(), rig.stale("each"), list(rig.stale("all"))) == (
        {"done": 3},
        {},
        {},
        [0],
    )
    add_table(rig, "s", rows, job)
    assert rig.stale("all") == {}
    add_table(rig, "s", [rows[1], {"m": "2", "rep": "c"}], job)
    assert [(item.params["rep"], item.dropped) for item in rig.items()] == [
        ("a", True),
        ("b", False),
        ("c", False),
    ]
    assert rig.stale("each") == {2: "arguments has changed"}
    rig.refresh("all")
    rig.run_out()
    assert (runs(rig), [line["params"]["rep"] for line in manifest(rig, "all")]) == ([1, 1, 1], ["b", "c"])


@pytest.mark.parametrize("code", [errno.EDQUOT, errno.ENOSPC])
def test_results_wait_however_long_their_folder_is_full(rig, monkeypatch, code):
    def fail(source, target):
        raise OSError(code, os.strerror(code))

    rig.add("s", 2, bundle=2)
    rig.tick()
    work(rig, rig.only_job(), [0, 0], sandboxed=True)
    monkeypatch.setattr(outbox, "_move", fail)
    rig.tick(4, seconds=3600)
    assert (rig.status().finished, os.strerror(code) in rig.status().reason) == (0, True)
    monkeypatch.undo()
    rig.tick()
    assert (rig.status().ok, runs(rig)) == (True, [1, 1])


@pytest.fixture
def stages(rig):
    """Returns what each job is to write, which a test may change."""
    write(rig, {"a.py": "x = 1", "b.py": "", "c.py": ""})
    rig.add("a", 2, JOB, expect="a$(n)")
    rig.add("b", [None], {"executable": "b.py", "arguments": "$(n)"}, after_each="a", expect="b$(n)")
    rig.add("c", 1, {"executable": "c.py"}, after="b", expect="c0")
    made = SimpleNamespace(values={})
    made.run = lambda code=0: run_with(
        rig, lambda job: {(name := f"{job.sweep}{job.index}"): made.values.get(name, "1")}, code
    )
    made.run()
    return made


def test_staleness_passes_down_all_stages_and_stops_at_a_result_that_came_out_the_same(rig, stages):
    write(rig, {"a.py": "x = 2"})
    assert rig.stale("c") == {0: "a.py was edited, upstream in a"}
    plans = planning.of_refresh(rig.store, rig.sweep("c"))
    assert [(plan["name"], plan["items"], plan["core_hours"]) for plan in plans] == [
        ("a", 2, 0),
        ("b", 2, 0),
        ("c", 1, 0),
    ]
    stages.values["a1"] = "2"
    rig.refresh("c")
    stages.run()
    assert ([runs(rig, name) for name in "abc"], rig.status("c").ok) == ([[2, 2], [1, 2], [1]], True)


@pytest.mark.parametrize("name", "ac")
def test_a_look_that_a_rerun_overtakes_does_not_call_the_old_results_current(rig, stages, monkeypatch, name):
    write(rig, {"a.py": "x = 2"})
    judge = census.Judge

    def overtaken(*arguments):
        monkeypatch.setattr(census, "Judge", judge)
        rig.retry(name, stale=True)
        return judge(*arguments)

    monkeypatch.setattr(census, "Judge", overtaken)
    assert not rig.status(name).ok


def test_a_refresh_makes_missing_files_again_and_ends_at_a_stage_that_fails(rig, stages):
    (rig.folder / "a0").unlink()
    write(rig, {"b1": "by hand"})
    rig.refresh("c")
    stages.run(code=1)
    assert ([runs(rig, name) for name in "abc"], rig.sweep("c").refresh_asked_at) == (
        [[2, 1], [1, 1], [1]],
        None,
    )
    rig.refresh("c")
    stages.run()
    assert ([runs(rig, name) for name in "abc"], rig.status("c").ok) == ([[3, 1], [1, 2], [1]], True)


def test_a_merge_is_stale_while_its_parent_has_items_to_come(rig, stages):
    rig.add("a", 3, JOB, update=True)
    assert list(rig.stale("c")) == [0]


def test_an_item_that_was_skipped_turns_stale_when_its_parent_gives_another_result(rig, stages):
    rig.add("c", 1, {"executable": "c.py"}, after="b", expect="c0", again=True, skip_existing=True)
    assert rig.status("c").ok
    stages.values["b0"] = "2"
    rig.retry("b", [0], states="done")
    stages.run()
    assert rig.stale("c") == {0: "its parents' results have changed"}


def test_accepting_reaches_upstream_is_told_and_covers_no_later_change(rig, stages):
    write(rig, {"a.py": "x = 2"})
    assert (rig.accept("b", {1}), list(rig.stale("a")), list(rig.stale("b"))) == (1, [0], [0])
    assert (rig.story(1, "a")[-1], rig.items("a")[1].reason) == (
        "accept",
        "Accepted as it is, although a.py was edited.",
    )
    rig.accept("c")
    assert (rig.status("c").ok, runs(rig, "a")) == (True, [1, 1])
    found = provenance(rig.store, "a", 1)
    assert (found["accepted"]["despite"], found["stale"]) == ("a.py was edited", False)
    write(rig, {"a.py": "x = 3"})
    assert list(rig.stale("c")) == [0]


def test_accepting_a_changed_command_keeps_the_files_where_they_are(done):
    done.add("s", 2, JOB | {"arguments": "-v $(n)"}, expect="new/$(n).json", update=True)
    assert (done.accept("s"), table(done)) == (2, [(1, False, None)] * 2)
    assert provenance(done.store, "s", 0)["command"] == "a.py 0"


def test_provenance_tells_what_went_in_and_what_has_changed(rig):
    def git(*words):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@t", *words]
        return subprocess.run(
            command, cwd=rig.folder, check=True, capture_output=True, text=True
        ).stdout.strip()

    write(rig, {"a.py": "import helper", "helper.py": ""})
    git("init")
    git("add", "a.py")
    git("commit", "-m", "First")
    rig.add("p", 3)
    rig.add("s", 1, JOB, expect="$(Process).json", after="p", fan_in=2)
    run_with(rig)
    write(rig, {"helper.py": "x = 1"})
    found = json.loads(json.dumps(provenance(rig.store, "s", 1)))
    assert (found["commit"], found["dirty"], found["host"]) == (git("rev-parse", "HEAD"), True, "a")
    assert found["parents"] == [{"sweep": "p", "first": 2, "last": 2, "count": 1}]
    assert found["dependencies"][1] == {
        "path": "helper.py",
        "fingerprint": "e3b0c44298fc1c149afbf4c8996fb924",
        "use": "code",
    }
    assert (found["outputs"][0]["path"], found["stale"], found["changes"]) == (
        "1.json",
        True,
        ["helper.py was edited"],
    )


def test_stale_and_dropped_items_show_as_such_everywhere(rig):
    write(rig, {"a.py": "", "in0": "", "in1": "", "in2": ""})
    job = JOB | {"arguments": "in$(n)"}
    rig.add("s", 3, job, expect="$(n).json")
    run_with(rig)
    rig.add("s", 2, job, update=True)
    write(rig, {"in1": "new"})
    status = rig.status()
    assert (status.ok, counts_text(status).plain) == (False, "1 done, 1 stale, 1 dropped")
    assert [(item.stale, item.reason) for item in chosen(rig)] == [
        (False, None),
        (True, "Stale: in1 was edited."),
        (False, None),
    ]
    assert table(rig) == [(1, False, None), (None, True, "Stale: in1 was edited.")]
    assert table(rig, with_stale=True)[1] == (1, True, None)
    plan = planning.of_retry(rig.store, rig.sweep(), api.choice(stale=True))
    assert (plan["items"], plan["because"], rig.schedd.in_phase(Phase.IDLE)) == (1, {"in1 was edited": 1}, [])

    client = browser(rig)
    assert "s 1 item stale in1 was edited" in text(client.get("/"))
    assert [listed(client.get(f"/sweeps/s?state={word}")) for word in ("done", "stale", "dropped")] == [
        [0],
        [1],
        [2],
    ]
    assert 'class="badge stale"' in client.get("/sweeps/s").text.partition("<h1>")[2].partition("</h1>")[0]
    assert "Item 1 stale Stale: in1 was edited." in text(client.get("/jobs/s:1"))

    rig.tick(seconds=61)
    assert f'htco_stale_items{{sweep="s",user="{USER}"}} 1' in client.get("/metrics").text
    with rig.store.read() as session:
        (told,) = gather(session, rig.home, rig.settings, rig.clock()).sweeps
    assert (told.stale, told.dropped, "in1" in told.model_dump_json()) == (1, {"done": 1}, False)


def test_items_of_an_earlier_release_are_judged_by_their_files_times(done):
    write(done, {"a.py": "import helper\nlog('notes.txt')", "helper.py": "", "notes.txt": ""})
    with done.store.write() as session:
        for statement in (
            "UPDATE item SET record = NULL, outputs = NULL",
            "UPDATE revision SET programs = '{}'",
            "DELETE FROM record",
        ):
            session.connection().exec_driver_sql(statement)
    first_start = done.items()[0].attempts[0].started_at
    os.utime(done.folder / "notes.txt", (0, first_start))
    assert done.status().ok
    os.utime(done.folder / "helper.py", (0, done.clock()))
    assert done.stale() == dict.fromkeys([0, 1], "helper.py is younger than its result")
    assert (done.accept("s"), done.status().ok, provenance(done.store, "s", 0)["recorded"]) == (
        2,
        True,
        False,
    )


def test_a_rerun_that_ends_well_and_writes_nothing_does_not_cost_the_result(rig):
    rig.add("s", 1, {"transfer_output_files": "fit.json"})
    run_with(rig, lambda job: {"fit.json": "good"})
    rig.retry("s", states="done")
    rig.run_out()
    assert contents(rig, ".htco-kept-*fit.json") == ["good"]


def test_an_item_that_is_listed_again_runs_again_if_another_has_overwritten_its_file(rig):
    def update(cut, *masses):
        rows = [{"mass": mass, "cut": cut} for mass in masses]
        rig.add("s", rows, {"arguments": "$(mass) $(cut)"}, expect="$(mass).json", update=True)
        rig.run_out(lambda job: write(rig, {f"{rig.items()[job.index].params['mass']}.json": cut}) or Exit(0))

    update("1", "a", "b")
    update("2", "a")
    update("1", "a", "b")
    assert (contents(rig, "?.json"), rig.status().ok) == (["1", "1"], True)
    assert [len(item.attempts) for item in rig.items()] == [2, 1, 1]
