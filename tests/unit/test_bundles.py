"""How items are cut into bundles, and which descriptions can be bundled."""

import heapq
import math
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.condor.submit import bundle_rules
from orchestrator.core.submitting import feeding
from orchestrator.core.submitting.bundles import (
    MAX_ITEMS,
    Cut,
    Pace,
    Sizing,
    are_idle_bundles_spare,
    cut_evenly,
    cut_to_pace,
)
from orchestrator.core.submitting.feeding import OpenBundle, Portion
from orchestrator.core.sweeps.description import Block, Description, Row
from orchestrator.errors import InputError
from orchestrator.options import Options


def sizing(**more):
    usual = {"job_seconds": 300, "longest_item_seconds": 150, "ahead_seconds": 30, "most_jobs": 500}
    return Sizing(**usual | {"may_feed": False} | more)


def cut(pending, limit=500, how=None, **pace):
    return cut_to_pace(pending, Pace(**pace), sizing(**how or {}), limit)


FED = {"may_feed": True}


def test_a_fixed_size_leaves_the_rest_to_the_last_bundle():
    assert cut_evenly(25, 10, 500) == [Cut(10), Cut(10), Cut(5)]
    assert cut_evenly(10**6, 10, 2) == [Cut(10), Cut(10)]


def test_before_any_item_is_timed_only_a_small_part_is_given_away():
    first = cut(3000)
    assert 0 < sum(one.items for one in first) <= 3000 / 4
    assert all(one.seconds == 10 for one in first)
    assert cut(2000, idle_jobs=8, most_running=8) == []
    assert not any(one.is_bundle(one.items) for one in cut(20, how=FED))


@pytest.mark.parametrize("may_feed", [True, False])
@pytest.mark.parametrize("each", [None, 0.5])
def test_a_low_limit_on_jobs_does_not_shrink_bundles_to_single_items(may_feed, each):
    (one,) = cut(100, 1, {"most_jobs": 2, "may_feed": may_feed}, item_seconds=each, most_running=2)
    assert one.items >= 4


def test_bundles_that_are_fed_start_small_and_are_as_many_as_the_work_is_worth():
    assert cut(1400, how=FED, item_seconds=1, most_running=32, idle_jobs=50) == [Cut(2, 300, 300)] * 40
    assert (
        cut(1000, how=FED, item_seconds=1, most_running=32, open_bundles=32, idle_jobs=8, idle_bundles=8)
        == []
    )
    assert len(cut(1000, how=FED, item_seconds=0.002)) == 1
    assert len(cut(10**6, how=FED, item_seconds=5)) == 500
    assert cut(1400, how=FED, item_seconds=1, are_heard=False)[0].items > 40


@given(st.integers(0, 10**4), st.integers(1, 400), st.integers(1, 100), st.floats(0.001, 150))
def test_a_bundle_that_is_taken_back_as_spare_is_not_submitted_again(pending, held, running, each):
    pace = Pace(
        item_seconds=each,
        most_running=running,
        open_bundles=running,
        idle_jobs=1,
        idle_bundles=1,
        idle_items=held,
    )
    if are_idle_bundles_spare(pending, pace, sizing(**FED)):
        assert (
            cut(pending + held, how=FED, item_seconds=each, most_running=running, open_bundles=running) == []
        )


@pytest.mark.parametrize(
    ("total", "speeds"), [(1500, [1] * 32), (20_000, [0.01] * 8), (600, [1, 1, 1, 5]), (90, [20] * 7)]
)
def test_fed_bundles_never_run_dry_and_end_together(total, speeds):
    pending, held, ends = total, [0.0] * len(speeds), [0.0] * len(speeds)
    for now in range(10**4):
        facts = [
            OpenBundle(running=int(left > 0), waiting=max(0, math.ceil(left) - 1), item_seconds=each)
            for left, each in zip(held, speeds, strict=True)
        ]
        for at, portion in enumerate(feeding.portions(facts, pending, 10**6, 1)):
            pending -= portion.more
            if left := held[at] + portion.more:
                ends[at] = now + left * speeds[at]
            held[at] = max(0, round(left - 1 / speeds[at], 6))
        if not pending:
            break
    assert max(ends) <= total / sum(1 / each for each in speeds) + max(speeds) + 1


@pytest.mark.parametrize(
    ("bundle", "pending", "portion"),
    [
        (OpenBundle(running=1, waiting=40, silent_seconds=11), 900, Portion(back=40, closes=True)),
        (OpenBundle(running=1, waiting=1, item_seconds=30, silent_seconds=40), 900, Portion()),
        (OpenBundle(running=1, waiting=40, item_seconds=8), 0, Portion(back=39, closes=True)),
        (OpenBundle(running=1, item_seconds=1, age_seconds=295), 900, Portion(closes=True)),
        (OpenBundle(parallel=4, running=1), 900, Portion(more=3)),
    ],
)
def test_a_bundle_gives_back_what_it_would_hold_up(bundle, pending, portion):
    assert feeding.portions([bundle], pending, 300, 1) == [portion]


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
    how=st.fixed_dictionaries(
        {
            "may_feed": st.booleans(),
            "parallel": st.integers(1, 128),
            "most_jobs": st.integers(1, 500),
            "most_items": st.integers(1, 1000),
        }
    ),
)
def test_an_empty_queue_always_gets_bundles_that_fit(pending, limit, each, running, how):
    cuts = cut(pending, limit, how, item_seconds=each, most_running=running)
    assert 1 <= len(cuts) <= limit
    assert all(1 <= one.items <= MAX_ITEMS for one in cuts)
    assert sum(one.items for one in cuts) <= pending


@pytest.mark.parametrize("value", [0, -1, 1001, "many", 2.5, True])
def test_a_bundle_is_a_number_of_items_or_auto(value):
    with pytest.raises(InputError, match="give auto, or a number"):
        Options().updated({"bundle": value})
    assert [Options().updated({"bundle": good}).bundle for good in ("7", "Auto", None)] == [7, "auto", None]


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


@pytest.mark.parametrize(
    ("commands", "is_unnoticed"),
    [
        ({"arguments": "$(n)", "log": "$(n).log", "transfer_input_files": "in$(n)", "unused": "$(n)"}, True),
        ({"request_gpus": "1", "+ProjectName": '"x"', "notification": "Never", "getenv": "true"}, True),
        ({"request_memory": "$(n)G"}, False),
        ({"transfer_input_files": "osdf://x/$(n)"}, False),
        ({"max_retries": "1"}, False),
        ({"periodic_remove": "time() - JobStartDate > 60"}, False),
        ({"PeriodicHold": "true"}, False),
        ({"+MaxRuntime": "60"}, False),
        ({"+JobFlavour": '"espresso"'}, False),
        ({"+PreCmd": '"setup.sh"'}, False),
        ({"notification": "Complete"}, False),
        ({"hold": "true"}, False),
        ({"retry_request_memory": "2G"}, False),
        ({"next_job_start_delay": "5"}, False),
    ],
)
def test_bundles_come_unasked_only_where_no_command_would_act_otherwise(tmp_path, commands, is_unnoticed):
    description = Description(
        folder=str(tmp_path), environment={}, blocks=(Block(commands={"executable": "x"} | commands),)
    )
    assert bundle_rules.would_go_unnoticed(description, 0, Row(params={"n": "1"}), {}) is is_unnoticed


@pytest.mark.parametrize("others", [{"bundle": 1}, {"bundle": 3}, {"per_host": 2}, {"whole_machine": True}])
def test_parallel_is_refused_where_a_job_could_not_hold_that_many(others):
    with pytest.raises(InputError, match="do not fit together"):
        Options().updated({"parallel": 4} | others)
