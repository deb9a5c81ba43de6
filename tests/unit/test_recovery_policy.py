import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.polling import causes
from orchestrator.core.polling.evidence import Exit, Hold, Requests
from orchestrator.core.recovery.decisions import MAX_BACKOFF_SECONDS, Incident, Policy, decide
from orchestrator.core.recovery.rules import Action, Budget, HoldRule
from orchestrator.options import Options


@pytest.mark.parametrize(
    ("hold", "exit", "cause"),
    [
        (Hold(1, 0, "via condor_hold: too much memory"), None, "person"),
        (Hold(15), None, "person"),
        (Hold(34, 102), None, "memory"),
        (Hold(34, 104, "memory is fine"), None, "disk"),
        (Hold(21, 102), None, "memory"),
        (Hold(26, 0, "Job used 3 GB of Memory"), None, "memory"),
        (Hold(26, 0, "scratch space exceeded"), None, "disk"),
        (Hold(26, 0, "No room at the inn"), None, "site_policy"),
        (Hold(3, 0, "PeriodicHold"), None, "job_policy"),
        (Hold(47), None, "timeout"),
        (Hold(4), None, "credential"),
        (Hold(13, 0, "the proxy has expired"), None, "credential"),
        (Hold(6, 2), None, "permanent_hold"),
        (Hold(13, 2), Exit(1), "permanent_hold"),  # that exit is of an earlier run
        (Hold(13, 110), None, "transient_hold"),
        (Hold(12, 2), Exit(0), "permanent_hold"),
        (Hold(12, 2), Exit(3), "exit_code"),
        (Hold(12, 2), Exit(signal=11), "signal"),
        (Hold(12, 2), Exit(signal=15), "evicted"),
        (Hold(999), None, "transient_hold"),
    ],
)
def test_the_cause_of_a_hold(hold, exit, cause):
    assert causes.of_hold(hold, exit) == cause


def test_a_sites_rule_beats_ours_but_not_a_person():
    rules = [HoldRule(Cause.DISK, message="quota")]
    assert causes.of_hold(Hold(6, 0, "Quota exceeded"), None, rules) is Cause.DISK
    assert causes.of_hold(Hold(1, 0, "quota (by user me)"), None, rules) is Cause.PERSON


@pytest.mark.parametrize(
    ("reason", "held_for", "cause"),
    [
        ("via condor_rm (by user ann)", None, "person"),
        ("SYSTEM_PERIODIC_REMOVE did not do this (by user ann)", None, "person"),
        ("", None, "person"),
        ("htco: withdrawn (by user ann)", None, "withdrawn"),
        ("htco: nonsense (by user ann)", None, "person"),
        ("The job attribute PeriodicRemove expression 'x' evaluated to TRUE", Cause.MEMORY, "job_policy"),
        ("The system macro SYSTEM_PERIODIC_REMOVE expression 'x' evaluated to TRUE", None, "site_policy"),
        ("A site's own words", None, "site_policy"),
        ("A site's own words", Cause.PERSON, "person"),
        ("A site's own words", Cause.MEMORY, "memory"),
    ],
)
def test_the_cause_of_a_removal(reason, held_for, cause):
    assert causes.of_removal(reason, held_for) == cause


@pytest.mark.parametrize(
    ("options", "exit", "action"),
    [
        ({}, Exit(1), "fail"),
        ({"retries": 1}, Exit(1), "resubmit"),
        ({"retries": 1, "retry_on": "75,kill"}, Exit(1), "fail"),
        ({"retries": 1, "retry_on": "75,kill"}, Exit(9), "fail"),
        ({"retries": 1, "retry_on": "75,kill"}, Exit(signal=9), "resubmit"),
        ({"retries": 1, "no_retry_on": [2]}, Exit(2), "fail"),
    ],
)
def test_which_exits_are_retried(options, exit, action):
    incident = Incident(state=JobState.FAILED, cause=causes.of_exit(exit), exit=exit)
    assert decide(incident, Options(**options).policy).action == action


def test_the_back_off_doubles_up_to_a_limit():
    policy = Policy(retries=100, backoff_seconds=10)
    incidents = (
        Incident(state=JobState.FAILED, cause=Cause.SIGNAL, spent={"retries": n}) for n in (0, 1, 2, 99)
    )
    assert [decide(incident, policy).delay_seconds for incident in incidents] == [
        10,
        20,
        40,
        MAX_BACKOFF_SECONDS,
    ]


def test_without_a_maximum_a_request_is_doubled_three_times():
    def action(doublings):
        requests = Requests(memory_mib=100)
        return decide(
            Incident(state=JobState.HELD, cause=Cause.MEMORY, requests=requests, spent={"memory": doublings}),
            Policy(),
        ).action

    assert [action(2), action(3)] == ["release", "fail"]


OUR_OWN_DOING = (Cause.WITHDRAWN, Cause.STRAGGLER)
incidents = st.builds(
    Incident,
    state=st.sampled_from([state for state in JobState if state not in (JobState.SUBMITTING, JobState.DONE)]),
    cause=st.sampled_from(Cause),
    requests=st.builds(
        Requests, memory_mib=st.none() | st.integers(0, 10**5), disk_kib=st.integers(1, 10**5)
    ),
    spent=st.dictionaries(st.sampled_from(Budget), st.integers(0, 8)),
    checkpoints=st.booleans(),
    releases_itself=st.booleans(),
    on_bad_host=st.booleans(),
)
policies = st.builds(
    Policy,
    retries=st.integers(0, 3),
    resubmit_evicted=st.booleans(),
    max_memory_mib=st.none() | st.integers(1, 10**5),
)


@seed(1)
@given(incidents, policies)
def test_no_decision_breaks_a_rule(incident, policy):
    decision, is_gone = decide(incident, policy), incident.state.is_final
    assert decision.action.ends_job or not is_gone
    if incident.cause is Cause.PERSON and (is_gone or incident.state is JobState.HELD):
        assert decision.action is (Action.CANCEL if is_gone else Action.LEAVE)
    if incident.checkpoints and not is_gone and incident.cause is not Cause.WITHDRAWN:
        assert decision.action is not Action.RESUBMIT
    if decision.action in (Action.RELEASE, Action.RESUBMIT) and incident.cause not in OUR_OWN_DOING:
        assert incident.spent.get(decision.budget, 0) < policy.allowance(decision.budget)
    if decision.memory_mib:
        assert incident.requests.memory_mib < decision.memory_mib <= (policy.max_memory_mib or 10**6)
