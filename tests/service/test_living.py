"""Updates, staleness, choices, expected files, pipelines, notices and the table of results."""

import json
import logging
import time

import psutil
import pytest

from orchestrator import api
from orchestrator.control.intake import mapping
from orchestrator.control.update import updating
from orchestrator.core.polling.evidence import Exit, Phase
from orchestrator.errors import InputError
from orchestrator.explain import collect, failures
from orchestrator.files import choosing
from orchestrator.inputs.mapped.commands import Typed
from orchestrator.store.sweeps import loading, notices, updates
from tests.service.rig import SCHEDD
from tests.service.test_bundles import loads, work
from tests.service.test_merge import finish, manifest
from tests.waiting import wait_for
from workers.supervisor.celery_app import Lane

ARGUMENTS = {"arguments": "$(n)", "output": "$(n).out"}


def chosen(rig, name="s", **choice):
    return list(choosing.listed(rig.store, rig.sweep(name), api.choice(**choice)))


def commands(rig, name="s"):
    return [
        [attempt.command for attempt in item.attempts if attempt.started_at] for item in chosen(rig, name)
    ]


def runs(rig, name="s"):
    return list(map(len, commands(rig, name)))


def test_a_refusal_says_what_differs_and_the_ways_on(rig):
    rig.add("s", "abc", ARGUMENTS)
    with pytest.raises(
        InputError, match=r"arguments changed; 2 items added; 1 item gone.*--update.*--again.*--name"
    ):
        rig.add("s", "bcde", ARGUMENTS | {"arguments": "-v $(n)"})
    assert rig.status().total == 3


def test_an_update_appends_drops_and_never_renumbers_or_reruns(rig, caplog):
    caplog.set_level(logging.INFO)
    rig.add("s", "abcde", ARGUMENTS, max_queued=4)
    rig.tick()
    for job_id in list(rig.schedd.jobs)[:3]:
        rig.schedd.start(job_id)
    rig.schedd.finish(next(iter(rig.schedd.jobs)))
    for task in ("poll", "deliver", "recover"):
        rig.run(task)
    for _ in range(2):  # safe to repeat
        rig.add("s", "xbaya", ARGUMENTS, update=True)
    assert "Updated s: 3 dropped, 3 new, 1 done, of which 0 stale." in caplog.messages
    assert caplog.messages[-1] == "Updated s: 0 new, 1 done, of which 0 stale."
    rig.tick(2)
    rig.run_out(lambda job: Exit(int(job.index == 2)))
    found = [(item.params["n"], item.state, item.dropped) for item in rig.items()]
    assert found == [
        *((name, "done", False) for name in "ab"),
        *((name, "cancelled", True) for name in "cde"),
        *((name, "done", False) for name in "xya"),
    ]
    assert (rig.status().ok, runs(rig), failures.failures(rig.store, "s")) == (
        True,
        [1, 1, 1, 0, 0, 1, 1, 1],
        [],
    )
    rig.add("s", "xbaya", ARGUMENTS)  # attaches
    rig.add("s", "xbayad", ARGUMENTS, update=True)
    rig.run_out()
    assert (rig.status().total, rig.items()[3].state) == (8, "done")


def test_an_update_that_fails_midway_changes_nothing(rig, monkeypatch):
    rig.add("s", "ab", ARGUMENTS)
    before = rig.items(), rig.sweep().description
    monkeypatch.setattr(updates, "pass_on", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rig.add("s", "bc", {"arguments": "new"}, update=True)
    assert (rig.items(), rig.sweep().description) == before


def test_changed_commands_reach_idle_jobs_and_make_done_items_stale(rig):
    rig.add("s", 3, ARGUMENTS)
    rig.tick()
    first, second, _ = rig.schedd.jobs
    rig.schedd.start(first)
    rig.schedd.start(second)
    rig.schedd.finish(first)
    rig.tick()
    rig.steer("s", "set_options", {}, {"request_memory": "1G"})
    rig.add("s", 3, {"arguments": "-v $(n)", "output": "v/$(n).out", "request_memory": "2G"}, update=True)
    rig.tick(2)
    rig.run_out()
    assert commands(rig) == [["/bin/true 0"], ["/bin/true 1"], ["/bin/true -v 2"]]
    assert rig.schedd.records[-1].requests.memory_mib == 2048
    assert failures.logs(rig.store, "s", 0).stdout_path == f"{rig.folder}/0.out"
    assert rig.stale() == dict.fromkeys([0, 1], "arguments has changed")
    assert (rig.retry("s", where="n>=0"), rig.retry("s", stale=True, where="n!=1")) == (0, 1)
    rig.run_out()
    assert (commands(rig)[0], list(rig.stale())) == (["/bin/true 0", "/bin/true -v 0"], [1])


def test_requests_chance_and_a_new_login_make_nothing_stale(rig):
    job = {"arguments": "$RANDOM_INTEGER(1,999999) $(n)", "getenv": "true"}
    rig.add("s", 2, job, environment={"SSH_TTY": "1"})
    rig.run_out()
    same = job | {"arguments": "$RANDOM_INTEGER(1,999999) $(value)", "value": "$(n)", "request_memory": "9G"}
    rig.add("s", 2, same, environment={"SSH_TTY": "2"}, update=True)
    assert (rig.stale(), rig.status().ok) == ({}, True)


def test_attaching_says_that_nothing_ran_and_what_has_changed(rig, caplog):
    job = {"getenv": "SAMPLE", **ARGUMENTS}
    rig.add("s", 2, job, environment={"SAMPLE": "a"})
    rig.run_out()
    (rig.folder / "0.out").touch()
    rig.add("s", 2, job, environment={"SAMPLE": "b"})
    (record,) = caplog.records
    for words in (
        "Nothing ran now",
        "2 items of s are stale: SAMPLE has changed",
        "update=True",
        "1 done item lacks",
    ):
        assert words in record.message
    assert [item.index for item in chosen(rig, missing=True)] == [1]


@pytest.mark.parametrize(
    "job", [{"executable": "fit.py"}, {"executable": "/bin/sh", "arguments": "-e fit.py"}]
)
def test_an_edited_program_makes_stale_what_ran_before_and_a_touch_does_not(rig, job):
    rig.clock.now -= 1000
    (script := rig.folder / "fit.py").write_text("one")
    rig.add("s", 2, job)
    rig.tick()
    first, waiting = rig.schedd.jobs
    rig.schedd.start(first)
    rig.schedd.finish(first)
    rig.tick()
    script.touch()
    assert rig.stale() == {}
    script.write_text("two")
    rig.clock.now = float(int(time.time()) + 4)
    rig.run_out()
    assert (rig.stale(), waiting in rig.schedd.jobs) == ({0: "fit.py was edited"}, False)


def test_an_item_keeps_its_step_and_row_wherever_the_file_now_lists_it(rig):
    job = {"arguments": "$(n) $(Row)"}
    rig.add("s", "ab", job)
    rig.run_out()
    for _ in range(2):
        rig.add("s", "xab", job, update=True)
    rig.run_out()
    assert (commands(rig), rig.stale()) == ([["/bin/true a 0"], ["/bin/true b 1"], ["/bin/true x 2"]], {})


def test_items_without_parameters_match_by_index(rig):
    rig.add("s", [None] * 2)
    rig.run_out()
    rig.add("s", [None] * 3, update=True)
    rig.run_out()
    rig.add("s", [None], update=True)
    assert (runs(rig), [item.dropped for item in rig.items()]) == ([1, 1, 1], [False, True, True])


def test_an_update_sets_a_halted_sweep_going_and_dropping_its_failures_makes_it_done(rig):
    rig.add("s", 12, max_failures=0)
    rig.tick()
    finish(rig, "s", [0], Exit(1))
    assert rig.status().state == "halted"
    rig.add("s", 12, update=True, max_failures=5)
    rig.run_out()
    assert rig.counts() == {"done": 11, "failed": 1}
    rig.add("s", range(1, 12), update=True)
    assert rig.status().ok


def test_added_items_are_added_once_and_outlast_an_update(rig):
    rig.add("s", "a")
    rig.run_out()
    assert [updating.add(rig.store, "s", ["b", {"N": "a"}], rig.clock) for _ in range(2)] == [[1, 0]] * 2
    with pytest.raises(InputError, match="the sweep's items have n"):
        updating.add(rig.store, "s", [{"m": 1}], rig.clock)
    rig.add("s", "a")
    rig.add("s", "a", update=True)
    rig.run_out()
    assert rig.counts() == {"done": 2}


def test_again_keeps_the_old_record_and_refuses_while_that_is_at_work(rig):
    rig.add("s", 2, retries=3)
    with pytest.raises(InputError, match="still at work"):
        rig.add("s", 3, again=True)
    rig.run_out()
    rig.add("s", 3, again=True)
    assert (rig.counts("s.1"), rig.counts(), rig.status().options["retries"]) == (
        {"done": 2},
        {"pending": 3},
        0,
    )


def test_a_second_project_gets_names_and_parents_of_its_own_and_a_warning_of_shared_files(rig, caplog):
    (other := rig.folder / "other").mkdir()
    rig.add("s", 1, {"output": f"{rig.folder}/same"})
    assert [rig.add("s", 2, {"output": f"{rig.folder}/same"}, folder=other) for _ in range(2)] == [
        "s-other"
    ] * 2
    assert f"Item 0 would overwrite {rig.folder}/same, which item 0 of s writes." in caplog.messages
    rig.add("m", 1, folder=other, after="s")
    assert (rig.status("m").options["after"], rig.status("m").folder) == (["s-other"], str(other))


def test_a_command_that_follows_each_item_gets_the_parameters_of_its_own_projects_parent(rig, monkeypatch):
    (other := rig.folder / "other").mkdir()
    rig.add("s", [None])
    rig.add("s", 2, folder=other)
    monkeypatch.chdir(other)
    typed = Typed(words=["echo", "{n}"])
    assert mapping.read_command(rig.store, rig.settings, typed, {"after_each": "s"}).template.names == ["n"]


@pytest.mark.parametrize("bundle", [1, 2])
def test_cancel_takes_the_chosen_items_and_leaves_the_others(rig, bundle):
    rig.add("s", 6, bundle=bundle, max_queued=2)
    rig.tick()
    if bundle == 1:
        rig.start_all()
    assert rig.steer("s", "cancel_chosen", api.choice([0, 5])) == 2
    rig.tick(2)
    assert [item.index for item in rig.items() if item.cause == "cancelled"] == [0, 5]
    assert not {0, 5} & {index for load in loads(rig).values() for index in load}
    assert rig.status().finished == 2
    assert rig.retry("s", causes="cancelled") == 2
    assert "cancelled" not in rig.counts()


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ({"where": "m=1"}, "has a parameter m. Its parameters are n."),
        ({"where": "n>5"}, "No item of s has n>5."),
        ({"where": ["n=0", "n=1"]}, "all of these at once"),
        ({"stale": True}, "is stale"),
        ({"where": "n=1"}, "1 item done. Add --state done"),
        ({}, "has failed"),
    ],
)
def test_a_choice_that_matches_nothing_says_why(rig, choice, words):
    rig.add("s", 2)
    rig.run_out()
    assert rig.retry("s", **choice) == 0
    assert words in choosing.why_none(rig.store, rig.sweep(), api.choice(**choice), "retry")


@pytest.mark.parametrize("bundle", [1, 4])
def test_an_item_without_its_own_expected_file_fails_after_a_grace(rig, bundle):
    (rig.folder / "2.json").write_text("from last week")
    rig.add("s", 4, expect="$(n).json", bundle=bundle)
    rig.tick()
    (rig.folder / "1.json").touch()
    if bundle == 1:
        finish(rig, "s", range(4))
    else:
        work(rig, rig.only_job(), [0] * 4)
        rig.tick()
    assert (rig.status().finished, rig.status().reason) == (0, None)
    (rig.folder / "3.json").write_text("{}")  # late, as on NFS
    rig.tick(seconds=60)
    assert [(item.cause, (item.reason or "").partition(".json is ")[2]) for item in rig.items()] == [
        ("missing_output", "missing"),
        ("missing_output", "empty"),
        ("missing_output", "still the file that was there before it ran"),
        (None, ""),
    ]
    assert [item.attempts[0].state for item in rig.items()] == ["failed"] * 3 + ["done"]


def test_a_misspelt_pattern_is_refused_and_existing_files_are_skipped(rig):
    with pytest.raises(InputError, match=r"uses \$\(m\), which nothing defines"):
        rig.add("s", 2, expect="$(m).json")
    for name in "ac":
        (rig.folder / f"{name}.json").write_text("{}")
    rig.add("s", "a", expect="$(n).json", skip_existing=True)
    assert rig.status().ok
    rig.add("s", "abc", update=True)
    assert [item.state for item in rig.items()] == ["done", "pending", "done"]
    rig.add("m", 1, after="s", allow_partial=True)
    rig.run_out()
    assert [line["outputs"] for line in manifest(rig, "m")] == [
        [f"{rig.folder}/{name}.json"] for name in "ac"
    ]
    rig.add("s", "abc", {"arguments": "new"}, update=True)
    assert list(rig.stale()) == [0, 2]


def test_only_what_was_merged_from_a_rerun_or_replaced_item_turns_stale(rig):
    rig.add("s", 4, ARGUMENTS)
    rig.add("pairs", 1, after="s", fan_in=2)
    rig.add("total", 1, after="pairs")
    rig.run_out()
    assert rig.retry("s", [3], states="done") == 1
    assert (rig.stale("pairs"), rig.stale("total")) == (
        {1: "its parents' results have changed"},
        {0: "its parents' results have changed, upstream in pairs"},
    )
    rig.retry("pairs", stale=True)
    rig.retry("total", stale=True)
    rig.run_out()
    assert (runs(rig, "pairs"), runs(rig, "total"), rig.stale("pairs"), rig.stale("total")) == (
        [1, 2],
        [2],
        {},
        {},
    )
    rig.add("s", [0, 2, 3], ARGUMENTS, update=True)
    assert list(rig.stale("pairs")) == [0]
    rig.retry("pairs", stale=True)
    rig.tick()
    assert [line["index"] for line in manifest(rig, "pairs.0")] == [0]
    rig.run_out()
    rig.steer("s", "hide")
    loading.erase(rig.store, 1)
    assert rig.stale("pairs") == {}
    rig.add("s", 4, ARGUMENTS)
    assert list(rig.stale("pairs")) == [0, 1]


def test_a_pipeline_goes_item_by_item_chains_and_follows_its_parent(rig):
    rig.add("s", "ab", ARGUMENTS)
    rig.add("fit", [None], {"arguments": "$(n) $(ParentOutputs)", "output": "$(n).fit"}, after_each="s")
    rig.add("plot", [None], {"arguments": "$(ParentOutputs)"}, after_each="fit")
    rig.tick()
    finish(rig, "s", [1])
    assert [(job.sweep, job.index) for job in rig.schedd.jobs.values()] == [("s", 0), ("fit", 1)]
    rig.run_out()
    rig.add("s", "bc", ARGUMENTS, update=True)
    assert rig.status("plot").state == "active"
    rig.run_out()
    assert commands(rig, "fit") == [[f"/bin/true {name} {rig.folder}/{name}.out"] for name in "abc"]
    assert commands(rig, "plot") == [[f"/bin/true {rig.folder}/{name}.fit"] for name in "abc"]
    assert ([item.dropped for item in rig.items("plot")], rig.stale("fit")) == ([True, False, False], {})
    assert not list(rig.folder.glob("*manifest*"))
    rig.add(
        "fit", [None], {"arguments": "$(n) $(ParentOutputs)", "output": "$(n).fit"}, after_each="s"
    )  # attaches


def test_a_partial_pipeline_leaves_out_a_failed_item_until_that_is_repaired(rig):
    rig.add("s", 2, ARGUMENTS)
    rig.add("fit", [None], after_each="s", allow_partial=True)
    rig.run_out(lambda job: Exit(int((job.sweep, job.index) == ("s", 0))))
    assert (rig.status("fit").ok, runs(rig, "fit")) == (True, [0, 1])
    rig.retry("s")
    rig.run_out()
    assert (rig.status("fit").ok, runs(rig, "fit")) == (True, [1, 1])


def test_the_table_has_a_row_for_each_item_whatever_its_file_holds(rig):
    rig.add("s", ["007", "2.5", "x", "y", "z"], expect=["$(n).json", "$(n).csv"])
    rig.tick()
    contents = ['{"chi2": 1.5, "fit": {"ok": true}, "n": 9, "state": "a"}', "[1, 2]", "{broken", "{}", "{}"]
    for name, content in zip(["007", "2.5", "x", "y", "z"], contents, strict=True):
        (rig.folder / f"{name}.json").write_text(content)
        (rig.folder / f"{name}.csv").write_text("id;size\n042;3\n" + "043;4\n" * (name == "2.5"))
    finish(rig, "s", range(4))
    (rig.folder / "y.json").unlink()
    first, second, broken, gone, running = collect.rows(rig.store, rig.settings, "s")
    assert first == {
        "index": 0,
        "n": "007",
        "state": "done",
        "stale": False,
        "run_seconds": 0,
        "peak_memory_bytes": None,
        "stdout": None,
        "output": f"{rig.folder}/007.json",
        "output_2": f"{rig.folder}/007.csv",
        "error": None,
        "chi2": 1.5,
        "fit.ok": True,
        "result_n": 9,
        "result_state": "a",
        "id": "042",
        "size": 3,
    }
    assert (second["n"], second["result"], second["size"]) == ("2.5", [1, 2], [3, 4])
    assert ("x.json cannot be read" in broken["error"], broken["size"]) == (True, 3)
    assert (gone["error"], running["state"], "size" in running) == (
        f"{rig.folder}/y.json is missing.",
        "running",
        False,
    )
    assert collect.rows(rig.store, rig.settings, "s", read=lambda path: path[-3:])[0]["result"] == "son"


def test_the_command_on_finish_runs_again_after_a_crash_and_holds_nothing_up(rig):
    def waiting():
        rig.tick(seconds=20)
        with rig.store.read() as session:
            return notices.waiting(session, SCHEDD)

    hook = 'echo "$SWEEP_SUMMARY" >> told; '
    hook += 'timeout 60 sh -c "until test -e go; do sleep 0.05; done" & echo $! > child; wait'
    rig.add("s", 12, max_failures=0, on_finish=hook)
    rig.tick()
    finish(rig, "s", [0], Exit(1))
    told = rig.folder / "told"
    wait_for(lambda: told.exists() and told.read_text(), every_seconds=0.05)
    rig.add("other", 1)
    rig.tick(2)
    assert rig.schedd.in_phase(Phase.IDLE, "other")
    ((process, _),) = rig.lanes[Lane.FILES].senders.values()
    wait_for(lambda: (rig.folder / "child").exists() and (rig.folder / "child").read_text())
    child = psutil.Process(int((rig.folder / "child").read_text()))
    rig.restart_workers()
    process.kill()  # the kernel does these two things when the worker is killed
    process.stdin.close()
    process.wait()
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, every_seconds=0.05)
    (rig.folder / "go").touch()
    wait_for(lambda: not waiting(), every_seconds=0.05)
    assert [line[:12] for line in told.read_text().splitlines()] == ["s is halted:"] * 2


@pytest.mark.parametrize("url", ["nosuch://SECRET", "SECRET"])
def test_a_bad_url_is_refused_without_showing_it(rig, url, caplog):
    with pytest.raises(InputError, match="Apprise") as raised:
        rig.add("s", 1, notify=url)
    rig.add("s", 1, notify="json://127.0.0.1:1/SECRET")
    assert (
        "SECRET"
        not in f"{raised.value} {caplog.text} {json.dumps(rig.status().options)} {rig.sweep().options!r}"
    )
