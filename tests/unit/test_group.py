"""The group's pure rules, and its file of defaults."""

import calendar
import math
import os

import pytest

from orchestrator.core.group import batches
from orchestrator.core.group.batches import BatchTally
from orchestrator.core.group.ledger import ReportPeriod
from orchestrator.core.group.quotas import Accounting, Quota, Share, who_holds
from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.polling.evidence import DagProgress, Factory, Requests
from orchestrator.core.recovery import host_runs, repairs
from orchestrator.core.recovery.decisions import Incident, Policy
from orchestrator.core.recovery.host_runs import HostRun
from orchestrator.core.units import MIB
from orchestrator.core.usage.advice import after_memory_hold
from orchestrator.core.usage.diagnosis import Case
from orchestrator.core.usage.explanation import Circumstances
from orchestrator.core.usage.samples import Summary
from orchestrator.errors import InputError
from orchestrator.host.home import Home
from orchestrator.host.settings import load_settings, origins


def judged(queued=(), **tally):
    found = batches.judge(BatchTally(created_at=0, **tally), dict(queued))
    return found.state, {state: count for state, count in found.counts.items() if count}, found.has_stopped


def test_a_dag_counts_nodes_and_a_try_that_it_repeats_is_no_failure():
    running = {"dagman": JobState.RUNNING, "ended": {JobState.FAILED: 2, JobState.DONE: 1}}
    assert judged({JobState.RUNNING: 1}, dag=DagProgress(5, 1, queued=1), **running) == (
        "active",
        {"pending": 3, "running": 1, "done": 1},
        False,
    )
    ended = DagProgress(5, 2, 1, 2, status=2)
    assert judged(dag=ended, dagman=JobState.FAILED) == (
        "failed",
        {"done": 2, "failed": 1, "cancelled": 2},
        True,
    )
    assert judged(dag=DagProgress(), dagman=JobState.FAILED) == ("failed", {}, True)


def test_a_factory_has_stopped_unless_a_person_has_stopped_it():
    done = {"ended": {JobState.DONE: 2}}
    assert judged(factories={7: Factory(10, 2, "Parse error")}, live=(7,), **done) == (
        "paused",
        {"pending": 8, "done": 2},
        True,
    )
    assert not judged(factories={7: Factory(10, 2, "via condor_hold (by user ada)")}, live=(7,), **done)[2]
    assert judged(factories={7: Factory(10, 2)}, **done) == ("failed", {"done": 2, "cancelled": 8}, True)
    assert judged(factories={7: Factory(10, 2, "Parse error")}, **done)[::2] == ("cancelled", False)
    assert judged(factories={7: Factory(10, 2)}, ended={JobState.REMOVED: 2}) == (
        "cancelled",
        {"cancelled": 10},
        False,
    )


def test_shares_are_divided_among_those_who_have_jobs():
    shares = [
        Share(user=user, group=None, share=0.67, priority=priority, used=used)
        for user, priority, used in (("ada", 500, 4), ("bob", 1000, 0), ("drained", 500, 0))
    ]
    found = Accounting([], shares).of({"ada", "bob", "drained"}, (), queued={"ada", "bob"}).shares
    assert [share.share for share in found] == [pytest.approx(2 / 3), pytest.approx(1 / 3), None]


def test_a_waiting_group_is_told_who_holds_the_pool():
    quotas = [
        Quota(group=group, quota=quota, used=used, requested=None)
        for group, quota, used in (("chemistry", 20, 39), ("chemistry.md", 10, 39), ("physics", 28, 9))
    ]
    holders = Accounting(quotas).of((), ["physics"], ()).holders
    assert (
        who_holds(holders)
        == "The pool's 48 busy cores went to: chemistry 39 (quota 20), physics 9 (quota 28)."
    )


def test_a_host_is_bad_for_one_batch_although_others_succeed_there():
    runs = [HostRun("good", n, n + 1, siblings="fit") for n in range(5)]
    for n in range(25):
        runs += [
            HostRun("odd", n, n + 1, "failed", siblings="fit"),
            HostRun("odd", n, n + 1, siblings="other"),
        ]
    assert host_runs.bad_hosts(runs, (), 100) == {"odd": 25}


def test_advice_on_a_memory_hold_is_above_the_peak_that_the_reason_names():
    case = Case(
        window=None,
        summary=Summary(),
        cpus=1,
        gpus=0,
        memory_bytes=64 * MIB,
        finished=True,
        killed_for_memory=True,
        period_seconds=600,
    )
    about = Circumstances(job_id="7.0", host=None, schedd=None, sweep=None, no_probe=None, now=0)
    advice = after_memory_hold(
        case, about, "Job has gone over memory limit of 64 megabytes. Peak usage: 158 megabytes."
    )
    assert "`condor_qedit 7.0 RequestMemory 256 && condor_release 7.0`" in advice[0]


def test_a_month_is_compared_with_the_month_before():
    december, january, february = (
        calendar.timegm((*month, 1, 0, 0, 0)) for month in ((2026, 12), (2027, 1), (2027, 2))
    )
    assert ReportPeriod.month(2027, 1, now=february + 1) == (january, february, december)
    assert ReportPeriod.month(2027, 1, now=february - 1).until == math.inf


@pytest.mark.parametrize(
    ("cause", "code", "more", "action"),
    [
        (Cause.MEMORY, 34, {}, "release"),
        (Cause.TRANSIENT_HOLD, 12, {}, "release"),
        (Cause.SITE_POLICY, 26, {}, "release"),
        (Cause.PERMANENT_HOLD, 6, {"on_bad_host": True}, "release"),
        (Cause.PERMANENT_HOLD, 6, {}, "leave"),
        (Cause.MEMORY, 3, {}, "leave"),
        (Cause.MEMORY, 34, {"spent": {"memory": 3}}, "leave"),
        (Cause.TRANSIENT_HOLD, 12, {"spent": {"holds": 3}}, "leave"),
        (Cause.TIMEOUT, 26, {}, "leave"),
        (Cause.PERSON, 1, {}, "leave"),
        (Cause.CREDENTIAL, 4, {}, "leave"),
    ],
)
def test_a_job_that_was_submitted_by_hand_is_released_or_left(cause, code, more, action):
    incident = Incident(
        state=JobState.HELD, cause=cause, hold_code=code, requests=Requests(1, 0, 100), **more
    )
    assert repairs.decide(incident, Policy(retries=5), has_release_policy=False).action == action
    assert repairs.decide(incident, Policy(), has_release_policy=True).action == "leave"


@pytest.fixture
def member(tmp_path):
    home = Home(tmp_path / "home")
    home.prepare()
    home.config.write_text(
        f'group_folder = "{tmp_path}"\n[defaults]\nretries = 1\n[[hold_rules]]\ncause = "disk"\ncode = 90\n'
    )
    return home


def put_defaults(home, text, mode=0o644):
    path = home.path.parent / "defaults.toml"
    path.write_text(text)
    path.chmod(mode)
    return path


def test_the_groups_defaults_lie_below_a_members_own(member, monkeypatch):
    rule = '[[hold_rules]]\ncause = "memory"\ncode = 91\n'
    path = put_defaults(member, f'cap = 50\n[defaults]\nretries = 9\ntimeout = "1h"\nhalt_after = 3\n{rule}')
    monkeypatch.setenv("HTCO_DEFAULTS__HALT_AFTER", "4")
    settings = load_settings(member)
    assert (
        settings.cap,
        settings.defaults.retries,
        settings.defaults.timeout,
        settings.defaults.halt_after,
    ) == (50, 1, 3600, 4)
    assert [rule.code for rule in settings.hold_rules] == [90, 91]
    found = origins(member, settings)
    assert [found[name] for name in ("cap", "defaults.retries", "defaults.halt_after")] == [
        str(path),
        str(member.config),
        "the environment",
    ]


@pytest.mark.parametrize(
    ("text", "mode", "problem"),
    [
        ("cap = 50", 0o664, "Others can write"),
        ('cap = 50\n[defaults]\non_finish = "curl"', 0o644, "may not set 'defaults.on_finish'"),
        ('cap = 50\n[defaults]\nnotify = "json://x"', 0o644, "may not set"),
        ('cap = 50\n[defaults.assignments]\nexecutable = "x"', 0o644, "may not set"),
        ('cap = 50\nredis_url = "redis://x"', 0o644, "may not set"),
        ('cap = 50\n[defaults]\naccounting_group = "a\\nexecutable = x"', 0o644, "cannot have the value"),
        ("cap = 50\nhold_rules = 3", 0o644, "cannot have the value"),
        ("cap = 50\ndefaults = 3", 0o644, "may not set"),
        ("cap = ", 0o644, "not valid TOML"),
    ],
)
def test_a_file_of_defaults_that_cannot_be_trusted_counts_for_nothing(member, text, mode, problem):
    put_defaults(member, text, mode)
    settings = load_settings(member)
    assert (settings.cap, settings.defaults.retries) == (500, 1)
    with pytest.raises(InputError, match=problem):
        origins(member, settings)


def test_a_link_or_a_pipe_is_no_file_of_defaults(member, tmp_path):
    path = put_defaults(member, "cap = 50")
    path.symlink_to(path.rename(tmp_path / "other"))
    assert load_settings(member).cap == 500
    path.unlink()
    os.mkfifo(path)
    assert load_settings(member).cap == 500


def test_the_last_good_defaults_hold_while_the_folder_is_away(tmp_path):
    home = Home(tmp_path / "home")
    home.prepare()
    (folder := tmp_path / "group").mkdir()
    home.config.write_text(f'group_folder = "{folder}"')
    put_defaults(Home(folder / "x"), "cap = 50")
    assert load_settings(home).cap == 50
    folder.rename(tmp_path / "away")
    assert load_settings(home).cap == 50
    folder.mkdir()
    assert load_settings(home).cap == 500
