"""Sweeps that come after others, and the order of items."""

import json

import pytest

from orchestrator.core.polling.evidence import Exit, Phase
from orchestrator.errors import InputError

PARENT = {
    "output": "log/$(Process).out",
    "transfer_output_files": "out/part, stats",
    "transfer_output_remaps": '"part = parts/$(n).dat"',
}


def finish(rig, sweep, indexes, exit=Exit(0)):  # noqa: B008
    rig.start_all(sweep=sweep)
    for job_id in rig.schedd.in_phase(Phase.RUNNING, sweep):
        if rig.schedd.jobs[job_id].index in indexes:
            rig.schedd.finish(job_id, exit)
    rig.tick()


def manifest(rig, name):
    return [
        json.loads(line) for line in (rig.folder / f".htco/{name}.manifest.jsonl").read_text().splitlines()
    ]


def test_a_child_waits_for_all_of_its_parents_and_gets_their_outputs(rig):
    rig.add("a", 2, PARENT)
    rig.add("b", 1)
    rig.add("m", 1, after=["a", "b"])
    rig.tick()
    finish(rig, "a", [0, 1])
    assert (rig.status("m").state, rig.status("m").reason, rig.queued()["m"]) == (
        "waiting",
        "Waiting for b.",
        0,
    )
    finish(rig, "b", [0])
    assert (rig.status("m").state, rig.queued()["m"]) == ("active", 1)
    first, second, third = manifest(rig, "m")
    assert second == {
        "sweep": "a",
        "index": 1,
        "params": {"n": "1"},
        "folder": str(rig.folder),
        "stdout": f"{rig.folder}/log/1.out",
        "outputs": [f"{rig.folder}/parts/1.dat", f"{rig.folder}/stats"],
    }
    assert (first["index"], third["sweep"], third["stdout"], third["outputs"]) == (0, "b", None, [])


@pytest.mark.parametrize(("way_out", "listed"), [("retry", [0, 1, 2]), ("allow_partial", [0, 2])])
def test_a_failed_parent_item_holds_the_child_and_says_why(rig, way_out, listed):
    rig.add("a", 3)
    rig.add("m", 1, after="a")
    rig.run_out(lambda job: Exit(int(job.index == 1)))
    assert rig.status("m").state == "waiting"
    assert "1 item of a ended without being done" in rig.status("m").reason
    with pytest.raises(InputError, match="Forget m first"):
        rig.steer("a", "hide")
    if way_out == "retry":
        rig.retry("a")
    else:
        rig.steer("m", "set_options", {"allow_partial": True}, {})
    rig.run_out()
    assert rig.status("m").ok
    assert [line["index"] for line in manifest(rig, "m")] == listed


def test_each_merge_of_a_tree_starts_as_soon_as_its_own_share_is_done(rig):
    rig.add("a", 4)
    rig.add("b", 3)
    rig.add("m", 1, after=["a", "b"], fan_in=3)
    rig.add("top", 1, after="m", fan_in=3)
    assert (rig.status("m").total, rig.status("top").total) == (3, 1)
    rig.tick()
    finish(rig, "a", [0, 1, 3])
    finish(rig, "b", [0])
    assert rig.queued()["m"] == 0
    finish(rig, "b", [1])
    assert [job.index for job in rig.schedd.jobs.values() if job.sweep == "m"] == [1]
    assert [(line["sweep"], line["index"]) for line in manifest(rig, "m.1")] == [("a", 3), ("b", 0), ("b", 1)]
    finish(rig, "a", [2])
    finish(rig, "b", [2])
    assert [len(manifest(rig, name)) for name in ("m.0", "m.2")] == [3, 1]
    finish(rig, "m", [0, 1, 2])
    assert len(manifest(rig, "top.0")) == 3
    rig.run_out()
    assert (rig.status("top").ok, (rig.folder / ".htco").exists()) == (True, False)


def test_what_cannot_be_merged_is_refused(rig):
    rig.add("a", 3)
    for count, options, message in [
        (1, {"after": "aa"}, "no sweep named 'aa'"),
        (1, {"after": "m"}, "cannot wait for itself"),
        (2, {"after": "a", "fan_in": 2}, "makes the items itself"),
        (1, {"fan_in": 2}, "need a parent"),
    ]:
        with pytest.raises(InputError, match=message):
            rig.add("m", count, **options)
    with pytest.raises(InputError, match="cannot change"):
        rig.steer("a", "set_options", {"after": "a"}, {})


@pytest.mark.parametrize(
    ("output", "message"), [("$(n)/out", "have the same name"), ("$(n),out", "has a comma")]
)
def test_outputs_that_would_not_arrive_are_refused_or_else_halt_the_merge(rig, output, message):
    sent = {"transfer_input_files": "$(ParentOutputs)"}
    rig.add("a", 2, {"output": "$(n).out"})
    rig.add("m", 1, sent, after="a")
    rig.add("a", 2, {"output": output}, update=True)
    with pytest.raises(InputError, match=message):
        rig.add("late", 1, sent, after="a")
    rig.add("shared", 1, {"arguments": "$(ParentOutputs)"}, after="a")
    rig.run_out()
    assert (rig.status("m").state, rig.status("shared").state) == ("halted", "done")
    assert message in rig.status("m").reason


def order(rig, sweep):
    return [job.index for job in rig.schedd.jobs.values() if job.sweep == sweep]


def test_the_costliest_items_go_first(rig):
    rig.add("s", 15, longest_first="N")
    rig.tick()
    assert order(rig, "s") == list(range(14, 4, -1))
    with pytest.raises(InputError, match="neither a column nor an earlier sweep"):
        rig.add("t", 1, longest_first="cost")


def test_an_earlier_sweeps_run_times_give_the_order(rig):
    rig.add("before", 3)
    rig.tick()
    for index in (2, 0, 1):
        finish(rig, "before", [index])
    rig.add("s", 4, longest_first="before")
    rig.tick()
    assert order(rig, "s") == [3, 1, 0, 2]
