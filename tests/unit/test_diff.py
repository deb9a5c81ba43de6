"""The diff under races: the event log is read after the queue, so either can be ahead."""

from itertools import pairwise

from hypothesis import given, seed
from hypothesis import strategies as st

from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.polling.diff import REMOVAL_SECONDS, Diff, JobRecord
from orchestrator.core.polling.evidence import Ad, EventKind, Exit, Hold, JobId, LogEvent, Phase

ID = JobId(1, 0)
HOLD = Hold(13, 5, "input")


def event(kind, **fields):
    fields = {"host": "a"} | fields if kind == "STARTED" else fields
    return LogEvent(kind=EventKind[kind], job_id=ID, time=10, **fields)


def ad(phase, **fields):
    return Ad(job_id=ID, owner="u", phase=Phase[phase], since=10, submitted_at=0, **fields)


def follow(*polls, now=20):
    """Each poll is its events, then an ad or None for a job that is not in the queue."""
    job, changes = JobRecord(state=JobState.IDLE, changed_at=0), []
    for *events, seen in [(event("SUBMITTED"), ad("IDLE")), *polls]:
        diff = Diff(job, now=now, log_intact=True)
        for one in events:
            diff.event(one)
        diff.ad(seen) if seen else diff.left_queue()
        job, changes = diff.job, changes + diff.changes
        if job.state.is_final:
            break
    return job, changes


def states(changes):
    return [str(change.new) for change in changes]


def test_absence_alone_ends_no_job():
    job, _ = follow((event("STARTED"), ad("RUNNING")), (None,), (None,))
    assert (job.state, job.trace.missing_since) == ("running", 20)


def test_an_end_in_the_log_waits_for_the_job_to_leave_the_queue():
    polls = [(event("STARTED"), event("TERMINATED", exit=Exit(0)), ad("RUNNING"))]
    assert follow(*polls)[0].state == "running"
    assert follow(*polls, (None,))[0].state == "done"


def test_a_vacate_is_an_eviction_only_once_no_hold_follows():
    vacated = (event("STARTED"), event("VACATED"), ad("RUNNING", starts=1))
    assert follow(vacated)[0].evictions == 0
    assert follow(vacated, (ad("IDLE", starts=1),))[0].evictions == 1
    assert follow(vacated, (event("HELD", hold=HOLD), ad("HELD", hold=HOLD, holds=1)))[0].evictions == 0


def test_a_rerun_by_max_retries_is_no_eviction():
    job, _ = follow(
        (event("STARTED"), event("REQUEUED"), ad("IDLE")),
        (event("STARTED"), event("TERMINATED", exit=Exit(0)), None),
    )
    assert (job.state, job.evictions, job.starts) == ("done", 0, 2)


def test_a_lost_machine_is_an_eviction():
    _, changes = follow(
        (event("STARTED", host="a"), ad("RUNNING")), (event("MACHINE_LOST"), event("VACATED"), ad("IDLE"))
    )
    assert [(change.cause, change.host) for change in changes if change.is_eviction] == [
        ("machine_lost", "a")
    ]


def test_one_hold_that_is_counted_three_times_is_one_transition():
    _, changes = follow(*((ad("HELD", hold=HOLD, holds=count),) for count in (1, 2, 3)))
    assert states(changes) == ["held"]


def test_a_second_hold_between_two_polls_is_seen():
    again = (event("RELEASED"), event("HELD", hold=HOLD), ad("HELD", hold=HOLD, holds=2))
    assert states(follow((event("HELD", hold=HOLD), ad("HELD", hold=HOLD, holds=1)), again)[1]) == [
        "held",
        "idle",
        "held",
    ]


def test_a_release_that_the_queue_showed_before_the_log_is_told_once():
    held = (event("HELD", hold=HOLD), ad("HELD", hold=HOLD, holds=1))
    assert states(follow(held, (ad("IDLE", holds=1),), (event("RELEASED"), ad("IDLE", holds=1)))[1]) == [
        "held",
        "idle",
    ]


def test_a_removed_job_that_may_still_be_running_is_not_yet_gone():
    removed = ad("REMOVED", remove_reason="policy")
    assert not follow((removed,))[0].state.is_final
    assert follow((event("REMOVED", text="policy"), removed))[0].state == "removed"
    assert follow((removed,), now=REMOVAL_SECONDS + 11)[0].state == "removed"


events = st.sampled_from(
    [
        *map(event, ("STARTED", "VACATED", "REQUEUED", "MACHINE_LOST", "RELEASED")),
        event("TERMINATED", exit=Exit(0)),
        event("HELD", hold=HOLD),
        event("REMOVED", text="policy"),
    ]
)
ads = st.sampled_from(
    [None, ad("IDLE"), ad("RUNNING"), ad("HELD", hold=HOLD), ad("REMOVED"), ad("FINISHED", exit=Exit(1))]
)


@seed(5)
@given(st.lists(st.tuples(st.lists(events, max_size=4), ads), max_size=6))
def test_whatever_arrives_the_story_is_one_unbroken_chain(polls):
    job, changes = follow(*((*some, seen) for some, seen in polls))
    assert all(before.new is after.old and before.time <= after.time for before, after in pairwise(changes))
    assert all(change.old is not change.new and not change.old.is_final for change in changes)
    assert job.evictions == sum(change.is_eviction for change in changes)
    assert job.state is not JobState.DONE or any(one.exit == Exit(0) for some, _ in polls for one in some)
