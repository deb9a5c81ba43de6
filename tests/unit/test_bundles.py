"""How items are cut into bundles, and which descriptions can be bundled."""

import heapq
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.condor.submit import bundle_rules
from orchestrator.core.submitting.bundles import MAX_ITEMS, Cut, Pace, cut_evenly, cut_to_pace
from orchestrator.core.sweeps.description import Block, Description, Row
from orchestrator.errors import InputError
from orchestrator.options import Options


def cut(pending, limit=500, **pace):
    return cut_to_pace(pending, Pace(**pace), limit, job_seconds=300, ahead_seconds=30)


def test_a_fixed_size_leaves_the_rest_to_the_last_bundle():
    assert cut_evenly(25, 10, 500) == [Cut(10), Cut(10), Cut(5)]
    assert cut_evenly(10**6, 10, 2) == [Cut(10), Cut(10)]


def test_trials_take_a_small_part_and_wait_for_their_turn():
    trials = cut(3000)
    assert 0 < sum(trial.items for trial in trials) <= 3000 / 4
    assert all(trial.seconds == 10 for trial in trials)
    assert cut(2000, idle_jobs=8, most_running=8) == []
    assert {trial.items for trial in cut(20)} == {1}


def test_bundles_aim_at_the_job_length_and_long_items_go_singly():
    assert {one.items for one in cut(10**6, item_seconds=2)} == {150}
    assert cut(10**6, item_seconds=200) == [Cut(1)] * 500


def test_more_is_cut_while_the_pool_takes_all_that_is_queued():
    assert len(cut(10**6, item_seconds=2, most_running=50)) == 200
    assert cut(10**6, item_seconds=2, most_running=50, idle_jobs=100, idle_items=15_000) == []


@pytest.mark.parametrize(("pending", "each", "slots"), [(2264, 0.05, 8), (100_000, 0.5, 100), (5000, 7, 40)])
def test_bundles_shrink_so_that_all_slots_end_together(pending, each, slots):
    ends, sizes = [0.0] * slots, []
    while cuts := cut(pending - sum(sizes), item_seconds=each, most_running=slots, idle_jobs=1):
        for one in cuts:
            heapq.heapreplace(ends, ends[0] + one.items * each)
            sizes.append(one.items)
    assert all(later <= earlier + 1 for earlier, later in pairwise(sizes))
    assert max(ends) - min(ends) <= 2 * max(2, each)


@given(
    pending=st.integers(1, 10**7),
    limit=st.integers(1, 500),
    each=st.none() | st.floats(0, 10**5),
    running=st.integers(0, 500),
)
def test_an_empty_queue_always_gets_bundles_that_fit(pending, limit, each, running):
    cuts = cut(pending, limit, item_seconds=each, most_running=running)
    assert 1 <= len(cuts) <= limit
    assert all(1 <= one.items <= MAX_ITEMS for one in cuts)
    assert sum(one.items for one in cuts) <= pending


@pytest.mark.parametrize("value", [0, -1, 1001, "many", 2.5, True])
def test_a_bundle_is_a_number_of_items_or_auto(value):
    with pytest.raises(InputError, match="give auto, or a number"):
        Options().updated({"bundle": value})
    assert [Options().updated({"bundle": good}).bundle for good in ("7", "Auto", None)] == [7, "auto", 1]


def check(folder, *blocks):
    blocks = tuple(Block(commands={"executable": "/bin/true"} | commands) for commands in blocks)
    description = Description(folder=str(folder), environment={}, blocks=blocks)
    rows = [Row(block=block, params={"n": n}) for block in range(len(blocks)) for n in "112"]
    assert list(bundle_rules.checked(description, enumerate(rows), {})) == rows


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ({"request_memory": "$(n)G"}, "request_memory is '1G' for item 0 and '2G' for item 2"),
        ({"size": "$(n)", "request_cpus": "$(size)"}, "request_cpus is '1' for item 0"),
        ({"requirements": "Slot == ProcId"}, "requirements is 'Slot == 0' for item 0 and 'Slot == 1'"),
        ({"MY.Sample": "$(n)"}, "MY.Sample is '1'"),
        ({"transfer_input_files": "a, osdf://x/$(n)"}, "transfer_input_files is 'osdf://x/1'"),
        ({"max_retries": "3"}, "sets max_retries"),
        ({"checkpoint_exit_code": "85"}, "keeps no checkpoint"),
        ({"when_to_transfer_output": "ON_EXIT_OR_EVICT"}, "when_to_transfer_output"),
        ({"stream_output": "true"}, "sets stream_output"),
        ({"arguments": "$$(Cpus)"}, r"arguments uses \$\$"),
        ({"container_image": "docker://debian"}, "entry point"),
    ],
)
def test_what_one_job_cannot_serve_is_refused_by_name(tmp_path, commands, message):
    with pytest.raises(InputError, match=message):
        check(tmp_path, commands)


def test_items_may_differ_in_their_own_commands_and_between_queue_statements(tmp_path):
    own = ("executable", "arguments", "environment", "initialdir", "output", "log", "transfer_input_files")
    check(tmp_path, dict.fromkeys(own, "$(n)") | {"stream_output": "false"})
    check(tmp_path, {"request_memory": "1G"}, {"request_memory": "2G"})
    with pytest.raises(InputError, match="Submit from another folder"):
        check(tmp_path / "gone", {})
