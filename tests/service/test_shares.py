"""Merges by order and by key, as their parents grow, shrink and change."""

import pytest

from orchestrator.condor.language.expansion import Expansion
from orchestrator.condor.language.quoting import split_arguments
from orchestrator.core.polling.evidence import Exit
from orchestrator.core.sweeps.description import Recipe
from orchestrator.errors import InputError
from orchestrator.explain.provenance import provenance
from orchestrator.files import merging
from tests.service.test_merge import finish, manifest

PART = {"output": "$(n).out"}
FIT = {"arguments": "$(mass) $(seed)", "output": "$(mass)_$(seed).out"}
MERGE = {"arguments": "$(ParentOutputs)"}
ONE = [None]


def fits(masses, seeds, **more):
    return [{"mass": str(mass), "seed": str(seed), **more} for seed in seeds for mass in masses]


def merged(rig, name="m"):
    """For each item that counts, the files that its last job was given."""
    found = {}
    for batch in (batch for batch in rig.schedd.batches if batch.sweep == name):
        expansion = Expansion(Recipe(batch.description, dict(batch.changes), 1), ["arguments"])
        for index, row in (item for job in batch.jobs for item in job.items):
            words = split_arguments(expansion.of(index, row)["arguments"])
            found[index] = " ".join(word.rpartition("/")[2].removesuffix(".out") for word in words)
    return {item.index: found[item.index] for item in rig.items(name) if not item.dropped}


def refreshed(rig, name="m"):
    rig.refresh(name)
    rig.run_out()
    assert rig.status(name).ok


@pytest.mark.parametrize("when", ["waiting", "queued", "done", "cancelled"])
def test_a_fan_in_covers_what_its_parent_gains(either_rig, when):
    rig = either_rig
    rig.add("a", 3, PART)
    rig.add("m", ONE, MERGE | {"output": "m$(Process).out"}, after="a", fan_in=2)
    rig.add("total", ONE, MERGE, after="m")
    rig.tick()
    if when == "queued":
        finish(rig, "a", [0, 1, 2])
    elif when == "cancelled":
        rig.steer("m", "cancel")
        rig.tick()
    elif when == "done":
        rig.run_out()
    rig.add("a", 8, PART, update=True)
    rig.tick()
    if when == "done":
        assert (list(rig.stale("m")), rig.status("total").ok) == ([1], False)
    if when in ("done", "cancelled"):
        rig.refresh("total")
    rig.run_out()
    assert merged(rig) == {0: "0 1", 1: "2 3", 2: "4 5", 3: "6 7"}
    assert (merged(rig, "total"), rig.status("total").ok) == ({0: "m0 m1 m2 m3"}, True)


def test_a_share_that_is_dropped_whole_takes_its_item_along_until_it_is_back(rig):
    rig.add("a", 6, PART)
    rig.add("m", ONE, MERGE, after="a", fan_in=2)
    rig.run_out()
    rig.add("a", [0, 1, 4], PART, update=True)
    rig.add("m", ONE, MERGE, after="a", fan_in=2)
    refreshed(rig)
    assert merged(rig) == {0: "0 1", 2: "4"}
    rig.add("a", 6, PART, update=True)
    assert list(rig.stale("m")) == [2]
    refreshed(rig)
    assert merged(rig) == {0: "0 1", 1: "2 3", 2: "4 5"}


def test_growth_of_the_first_parent_shifts_the_shares_of_the_second(rig):
    rig.add("a", 2, PART)
    rig.add("b", [7, 8], PART)
    rig.add("m", ONE, MERGE, after=["a", "b"], fan_in=2)
    rig.run_out()
    rig.add("a", 3, PART, update=True)
    refreshed(rig)
    assert merged(rig) == {0: "0 1", 1: "2 7", 2: "8"}


def test_a_grown_merge_does_not_let_two_items_share_one_result(rig):
    rig.add("a", 2, PART)
    rig.add("m", ONE, MERGE, after="a", fan_in=2, expect="sum")
    rig.add("a", 4, PART, update=True)
    rig.tick()
    finish(rig, "a", range(4))
    assert (rig.status("m").state, "so does item 0" in rig.status("m").reason) == ("halted", True)


def test_each_group_starts_as_soon_as_it_is_done_and_gets_only_its_own(either_rig):
    rig = either_rig
    rig.add("a", fits([10, 20], [1, 2]), FIT)
    rig.add("m", ONE, MERGE, after="a", group_by="Mass")
    assert [item.params for item in rig.items("m")] == [{"Mass": "10"}, {"Mass": "20"}]
    rig.tick()
    finish(rig, "a", [0, 1, 3])
    assert [job.index for job in rig.schedd.jobs.values() if job.sweep == "m"] == [1]
    assert [line["index"] for line in manifest(rig, "m.1")] == [1, 3]
    rig.run_out()
    assert merged(rig) == {0: "10_1 10_2", 1: "20_1 20_2"}
    assert provenance(rig.store, "m", 1)["parents"] == [{"sweep": "a", "first": 1, "last": 3, "count": 2}]


@pytest.mark.parametrize("way", ["update", "again"])
def test_groups_follow_growth_and_drops_through_a_chain(either_rig, way):
    rig = either_rig
    rig.add("a", fits([10, 20], [1, 2], model="x"), FIT)
    rig.add("m", ONE, MERGE | {"output": "m$(mass).out"}, after="a", group_by="model,mass")
    rig.add("top", ONE, MERGE, after="m", group_by=["model"])
    rig.run_out()
    rig.add("a", fits([30, 10], [1, 2, 3], model="x"), FIT, **{way: True})
    assert (list(rig.stale("m")), rig.status("top").ok) == ([0], False)
    refreshed(rig, "top")
    assert merged(rig) == {0: "10_1 10_2 10_3", 2: "30_1 30_2 30_3"}
    assert merged(rig, "top") == {0: "m10 m30"}


def test_a_change_in_one_group_leaves_the_others_current(rig):
    rig.add("a", fits([10, 20], [1]), FIT | {"arguments": "in_$(mass)"})
    for mass in (10, 20):
        (rig.folder / f"in_{mass}").write_text("1")
    rig.add("m", ONE, MERGE, after="a", group_by="mass")
    rig.run_out()
    (rig.folder / "in_20").write_text("22")
    assert rig.stale("m") == {1: "in_20 was edited, upstream in a"}
    assert (rig.accept("m", {1}), rig.stale("a")) == (1, {})


def test_an_item_moves_to_another_group_with_a_column_that_its_job_does_not_use(rig):
    def table(*kinds):
        return [{"n": str(n), "kind": kind} for n, kind in enumerate(kinds)]

    rig.add("a", table("x", "x", "y"), PART)
    rig.add("b", ONE, {"output": "b$(n).out"}, after_each="a")
    rig.add("m", ONE, MERGE, after="b", group_by="kind")
    rig.run_out()
    rig.add("a", table("x", "z", "x"), PART, update=True)
    refreshed(rig)
    assert merged(rig) == {0: "b0 b2", 2: "b1"}


def test_a_failure_holds_back_only_its_own_group(rig):
    rig.add("a", fits([10, 20], [1, 2]), FIT)
    rig.add("b", fits([20, 30], [9]), FIT)
    rig.add("m", ONE, MERGE, after=["a", "b"], group_by="mass")
    rig.run_out(lambda job: Exit(int((job.sweep, job.index) == ("a", 0))))
    assert [item.state for item in rig.items("m")] == ["pending", "done", "done"]
    rig.steer("m", "set_options", {"allow_partial": True}, {})
    rig.run_out()
    assert merged(rig) == {0: "10_2", 1: "20_1 20_2 20_9", 2: "30_9"}


def test_what_cannot_be_grouped_is_refused(rig):
    rig.add("a", fits([10], [1]), FIT)
    for count, options, message in [
        (ONE, {"after": "a", "group_by": "mas"}, "a has no column 'mas'. Its columns are mass, seed."),
        (ONE, {"group_by": "mass"}, "need a parent"),
        (ONE, {"after": "a", "group_by": "mass,"}, "names of columns"),
        (ONE, {"after": "a", "group_by": "mass", "fan_in": 2}, "either fan_in or group_by"),
        (1, {"after": "a", "group_by": "mass"}, "makes the items itself"),
    ]:
        with pytest.raises(InputError, match=message):
            rig.add("m", count, **options)


def test_too_many_outputs_are_refused_at_once_or_when_they_have_become_so(rig, monkeypatch):
    monkeypatch.setattr(merging, "MOST_LIST_BYTES", 5 * len(f"{rig.folder}/1.out, "))
    rig.add("a", 5, PART)
    rig.add("m", ONE, MERGE, after="a")
    rig.add("a", 6, PART, update=True)
    with pytest.raises(InputError, match=r"more than 5 files.*\$\(Manifest\)"):
        rig.add("late", ONE, MERGE, after="a")
    rig.add("listed", ONE, {"arguments": "$(Manifest)"}, after="a")
    rig.run_out()
    assert (rig.status("m").state, rig.status("listed").ok) == ("halted", True)
    assert "$(Manifest)" in rig.status("m").reason


def test_a_shell_line_holds_fewer_files_than_a_command_line(rig):
    rig.add("a", 700, {"output": f"{'x' * 200}$(n)"})
    rig.add("m", ONE, MERGE, after="a")
    with pytest.raises(InputError, match="700 files, which are too many for one shell line"):
        rig.add(
            "line", ONE, {"executable": "/bin/sh", "arguments": "\"-c 'cat $(ParentOutputs)'\""}, after="a"
        )
