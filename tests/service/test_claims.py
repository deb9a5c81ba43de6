"""Jobs keep their slots where more work is foreseeable, and the schedd is prompted to use or free them."""

import pytest

from orchestrator.core.polling.evidence import Phase
from orchestrator.core.submitting.claims import GIVE_BACK_SECONDS
from orchestrator.store.sweeps import edits, sweeps


def keeping(rig):
    return [job.keeps_claim for job in rig.schedd.jobs.values()]


@pytest.mark.parametrize(
    ("count", "commands", "options", "keeps"),
    [
        (3, {}, {}, False),
        (3, {}, {"max_running": 3}, False),
        (4, {}, {"max_running": 3}, True),
        (30, {}, {}, True),
        (30, {"keep_claim_idle": "0"}, {}, False),
        (30, {"+KeepClaimIdle": "60"}, {}, False),
    ],
)
def test_slots_are_kept_for_items_that_a_limit_holds_back(rig, count, commands, options, keeps):
    rig.add("s", count, commands, **options)
    rig.tick()
    assert set(keeping(rig)) == {keeps}


def test_jobs_that_wait_already_are_told_when_a_stage_comes_to_wait_for_them(rig):
    rig.add("s", 2)
    rig.tick()
    rig.schedd.start(next(iter(rig.schedd.jobs)))
    rig.add("t", 1, after="s")
    rig.tick()
    assert keeping(rig) == [False, True]
    rig.run_out()
    assert [batch.keeps_claims for batch in rig.schedd.batches] == [False, False]


def test_a_sweep_that_is_added_to_keeps_its_slots(rig):
    rig.add("s", 1)
    with rig.store.write() as session:
        edits.expect_additions(sweeps.get(session, "s"))
    rig.tick()
    assert keeping(rig) == [True]


@pytest.mark.parametrize("version", ["23.9", "25.14"])
def test_the_schedd_is_prompted_to_use_a_kept_slot_and_then_to_give_it_back(make_rig, version):
    rig = make_rig(cap=10, version=version)
    rig.add("s", 2, max_running=1)
    rig.tick()
    for _ in range(2):
        rig.start_all()
        rig.schedd.finish(rig.only_job())
        ended_at = rig.clock()
        rig.tick(seconds=1)
    # An older schedd takes a submit for a prompt.
    assert (rig.status().ok, len(rig.schedd.recounts)) == (True, int(version == "25.14"))
    assert ((rig.schedd.placeholder is not None), (rig.context.folder / "due-recover").exists()) == (
        version == "25.14",
        True,
    )
    rig.clock.now = ended_at + GIVE_BACK_SECONDS
    rig.run("recover")
    assert rig.schedd.placeholder is None
    assert version == "25.14" or rig.schedd.recounts == [rig.clock()]
    calls = rig.schedd.calls.total()
    rig.run("recover")
    assert rig.schedd.calls.total() == calls


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_kept_slot_is_given_back_unless_an_idle_job_has_taken_it(make_rig, is_taken):
    rig = make_rig(cap=10, version="25.14")
    rig.add("s", 3, max_queued=2)
    rig.tick()
    first, second = rig.schedd.in_phase(Phase.IDLE)
    rig.schedd.start(first)
    rig.tick(seconds=1)
    rig.schedd.finish(first)
    ended_at = rig.clock()
    if is_taken:
        rig.schedd.start(second)
    rig.tick(2, seconds=1)
    rig.clock.now = ended_at + GIVE_BACK_SECONDS
    rig.run("recover")
    assert (rig.clock() in rig.schedd.recounts) is not is_taken


def test_no_slot_is_kept_where_nothing_could_prompt_the_schedd(make_rig):
    rig = make_rig(cap=10, version="25.14")
    rig.schedd.allows_placeholder = False
    rig.add("s", 4, max_running=2)
    rig.tick()
    assert keeping(rig) == [False, False]
