"""One contract for the real schedd and the fake one, which keeps the fake honest."""

import ast
import inspect
import re
import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest

from orchestrator.condor.connection import default_name
from orchestrator.condor.interface import Accepted, Refused, Rejected, Schedd
from orchestrator.condor.schedd import RealSchedd
from orchestrator.core.group import history
from orchestrator.core.group.quotas import Quota
from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.polling import causes
from orchestrator.core.polling.evidence import Exit, JobId, Phase
from orchestrator.core.recovery.orders import Edit, Guard
from orchestrator.core.submitting.batches import Resumption
from orchestrator.core.sweeps.description import Recipe, Row
from orchestrator.errors import UnavailableError
from tests.pool import drivers
from tests.pool.drivers import BRIEF, LIMIT, QUOTA, Fake, Real
from tests.pool.private_pool import MEMBER, MEMBER_KNOBS, NEW
from tests.waiting import wait_for

pytestmark = pytest.mark.both_versions


@pytest.fixture(scope="module")
def limited_pool(start_pool):
    return start_pool(MAX_JOBS_PER_OWNER=LIMIT)


@pytest.fixture(params=["fake", "real"])
def driver(request, tmp_path, version):
    if request.param == "fake":
        driver = Fake(tmp_path, version)
        driver.room = LIMIT - driver.place()
        yield driver
        return
    pool = request.getfixturevalue("limited_pool")
    with pool.aimed():
        driver = Real(tmp_path, pool)
        wait_for(lambda: driver.schedd.submit(driver.batch(LIMIT + 1)).room > 0)
        driver.room = LIMIT - driver.place()
        yield driver
        pool.run("condor_rm", "-constraint", "HtcoToken isnt undefined", check=False)
        wait_for(lambda: not driver.queue())
        driver.schedd.remove_placeholder()
        wait_for(lambda: not pool.queue())


@pytest.fixture(scope="module")
def roomy_pool(start_pool):
    """It has no cap and counts every second, so no test waits for a recount."""
    quota = {"GROUP_NAMES": "physics", "GROUP_QUOTA_physics": QUOTA}
    return start_pool(SCHEDD_INTERVAL=1, SCHEDD_MIN_INTERVAL=1, LICENCE_LIMIT=1, **quota)


@pytest.fixture(params=["fake", "real"])
def roomy(request, tmp_path, version):
    """A driver whose schedd has no cap."""
    if request.param == "fake":
        yield Fake(tmp_path, version, limit=None)
        return
    pool = request.getfixturevalue("roomy_pool")
    with pool.aimed():
        yield Real(tmp_path, pool)
        pool.run("condor_qedit", "-constraint", "true", "LeaveJobInQueue", "false", check=False)
        pool.clear()


def test_the_contract_calls_every_method_of_the_protocol():
    # What only one kind of driver calls is not compared.
    sources = map(inspect.getsource, (sys.modules[__name__], drivers.Driver))
    called = {
        node.func.attr
        for source in sources
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and re.fullmatch(r"\w+\.schedd\.\w+", ast.unparse(node.func))
    }
    assert {name for name in vars(Schedd) if not name.startswith("_")} - called == set()


def test_a_kept_job_counts_as_removed_until_it_is_resumed_under_a_new_token(driver):
    (job_id,) = driver.submit(1)
    driver.start(job_id)
    assert driver.schedd.keep([job_id], Guard.NOT_HELD, Cause.TIMEOUT)
    kept = driver.until(job_id, Phase.REMOVED)
    assert (kept.is_kept, causes.of_removal(kept.remove_reason, None)) == (True, Cause.TIMEOUT)

    batch = driver.batch(1)
    resumption = Resumption(job_id, Recipe(batch.description, {}, None), Row())
    batch = replace(batch, changes={"request_memory": "48"})
    assert driver.schedd.resume(batch, resumption) == Accepted(job_id.cluster)
    resumed = driver.queue()[job_id]
    assert (resumed.token, resumed.is_kept, resumed.requests.memory_mib) == (batch.jobs[0].token, False, 48)
    assert resumed.phase in (Phase.IDLE, Phase.RUNNING)
    assert driver.schedd.resume(batch, resumption) is None


def test_a_submit_is_all_or_nothing_and_the_count_lags_until_a_recount(driver):
    assert driver.schedd.owner_limit() == LIMIT
    assert isinstance(driver.schedd.submit(driver.batch(LIMIT + 1)), Refused)
    assert driver.queue() == {}
    jobs = driver.submit(driver.room)
    assert driver.schedd.submit(driver.batch(1)) == Refused(0)

    # A submit may bring a recount, which may come late. Room that is made after that one is not seen.
    def lags():
        gone = jobs.pop()
        driver.schedd.remove([gone], Guard.ANY, Cause.CANCELLED)
        driver.until(gone, None)
        return driver.schedd.submit(driver.batch(LIMIT + 1)).room < driver.room - len(jobs)

    wait_for(lags)
    driver.submit(driver.room - len(jobs))
    assert len(driver.queue()) == driver.room


def test_a_placeholder_stays_held_through_releases_and_its_holds_never_grow(driver, version):
    for _ in range(6):
        driver.schedd.recount()
    ads = [ad for ad in driver.schedd.queue(owner=driver.owner, watch=False) if ad.holds <= 1]
    assert [(ad.placeholder_of, ad.phase) for ad in ads] == [("contract", Phase.HELD)] * (version != "23.9")
    assert not (driver.folder / "user.log").exists()


@pytest.mark.parametrize("kind", ["fake", "real"])
def test_a_release_names_the_jobs_that_the_schedd_refuses(kind, start_pool, tmp_path):
    def is_refused():
        if driver.queue()[job_id].phase is not Phase.HELD:
            driver.hold_by_policy(job_id)
        return driver.schedd.release([job_id]) == {job_id}

    with ExitStack() as stack:
        if kind == "fake":
            driver = Fake(tmp_path, NEW)
        else:  # 23.9 has no such limit, and the pool's own user is exempt
            member = start_pool(version=NEW, SYSTEM_MAX_RELEASES=1, **MEMBER_KNOBS).as_member()
            driver = Real(tmp_path, stack.enter_context(member.aimed()))
            driver.owner = MEMBER
        (job_id,) = driver.submit(1)
        wait_for(is_refused, timeout_seconds=40)
        assert (driver.queue()[job_id].phase, driver.queue()[job_id].holds) == (Phase.HELD, 2)


def test_a_bad_description_is_rejected_with_the_reason(driver):
    driver.submit(1)
    answer = driver.schedd.submit(driver.batch(1, initialdir="/no/such/folder"))
    assert isinstance(answer, Rejected)
    assert "No such directory" in answer.reason
    assert isinstance(driver.schedd.submit(driver.batch(1)), Accepted)


def test_an_evicted_job_reruns_under_its_id_and_ends_in_history(driver):
    (job_id,) = driver.submit(1)
    token = driver.queue()[job_id].token
    driver.start(job_id)
    driver.keep_from_starting(job_id)
    driver.schedd.vacate([job_id])
    idle = driver.until(job_id, Phase.IDLE)
    assert (idle.starts, idle.holds, idle.vacated_at is None) == (1, 0, False)
    driver.start(job_id)
    driver.finish(job_id, 3)
    driver.until(job_id, None)

    events = driver.events(job_id)
    assert [event.kind.name for event in events] == [
        "SUBMITTED",
        "STARTED",
        "VACATED",
        "STARTED",
        "TERMINATED",
    ]
    assert (events[0].text, events[-1].exit) == (token, Exit(3))
    (record,) = driver.schedd.history([job_id, JobId(9999, 0)], time.time())
    assert (record.phase, record.exit, record.starts, record.host) == (
        Phase.FINISHED,
        Exit(3),
        2,
        events[3].host,
    )
    assert driver.schedd.newest_record(token.partition(".")[0], None, 0).job_id == job_id
    assert driver.schedd.newest_record("other", job_id, 0).job_id == job_id
    assert driver.schedd.newest_record("other", None, time.time() + 3600).job_id == job_id
    assert driver.schedd.newest_record("other", JobId(9999, 0), 0) is None


def test_guards_spare_a_persons_hold(driver):
    persons, policys, idle = driver.submit(3)
    driver.hold_as_a_person(persons)
    driver.hold_by_policy(policys)
    assert driver.schedd.releasing_themselves([policys]) == set()
    driver.schedd.edit([policys], Edit(memory_mib=64, disk_kib=2048, priority=3, avoid=(('a"b', 1),)))
    driver.schedd.release([persons, policys])
    assert driver.until(policys, Phase.IDLE).requests[2:] == (64, 2048)
    driver.schedd.remove([persons, idle], Guard.HELD, Cause.MEMORY)
    driver.schedd.remove([persons], Guard.NEVER_STARTED, Cause.WITHDRAWN)
    assert {job_id: ad.phase for job_id, ad in driver.queue().items()} == {
        persons: Phase.HELD,
        policys: Phase.IDLE,
        idle: Phase.IDLE,
    }


def test_a_removal_says_whose_it_was(driver):
    ours, persons = driver.submit(2)
    driver.hold_as_a_person(persons)
    driver.schedd.remove([ours], Guard.NEVER_STARTED, Cause.WITHDRAWN)
    driver.remove_as_a_person(persons)
    for job_id, cause in ((ours, Cause.WITHDRAWN), (persons, Cause.PERSON)):
        driver.until(job_id, None)
        (record,) = driver.schedd.history([job_id], time.time())
        assert causes.of_removal(record.remove_reason, None) is cause
        assert driver.events(job_id)[-1].text == record.remove_reason
        assert (record.hold and record.hold.code) == (1 if job_id == persons else None)
    driver.schedd.edit([ours], Edit(priority=1))  # to a job that has left: no error
    assert driver.schedd.machines()


def names(*job_ids):
    return sorted(map(str, job_ids))


def test_a_spooled_jobs_inputs_follow_in_a_transfer_that_is_kept_until_it_is_forgotten(roomy):
    jobs, upload = roomy.spool(2)
    assert (upload.error, upload.errors, upload.ended_at is None) == (None, {}, False)
    roomy.until_all(jobs, lambda ad: not ad.lacks_input)
    ads = roomy.queue()
    assert [(ad.phase, ad.hold, ad.awaits_fetch) for ad in ads.values()] == [(Phase.IDLE, None, False)] * 2
    name = ads[jobs[0]].token.partition(".")[0]
    with roomy.frozen("schedd"):
        assert roomy.schedd.transfers() == {name: upload}
        for _ in range(2):  # a task may run twice
            roomy.schedd.forget_transfer(name)
            assert roomy.schedd.transfers() == {}


def test_an_input_that_cannot_be_spooled_names_its_job_and_takes_the_batch_down(roomy):
    roomy.spoil_upload(1)
    jobs, upload = roomy.spool(2, transfer_input_files="in$(Process)")
    assert "secret" in upload.error
    assert upload.errors == {str(jobs[1]): upload.error}
    roomy.until_all(jobs, lambda ad: ad.awaits_fetch)
    assert {(ad.phase, ad.lacks_input, ad.remove_reason) for ad in roomy.queue().values()} == {
        (Phase.REMOVED, True, "Staging of job files failed")
    }
    assert sorted(roomy.fetch([], jobs).fetched) == names(*jobs)
    roomy.schedd.let_fetched_jobs_leave(jobs)
    roomy.until_gone(jobs)


def test_spooled_jobs_stay_until_they_are_let_go_and_a_fetch_tells_of_each(roomy):
    jobs, _ = roomy.spool(5)
    good, blocked, lost, removed, idle = jobs
    roomy.run_brief([good, blocked, lost])
    roomy.schedd.remove([good, removed], Guard.ANY, Cause.CANCELLED)  # too late for the first
    roomy.until_all([good, blocked, lost, removed], lambda ad: ad.awaits_fetch and ad.stays)
    assert [roomy.queue()[job_id].phase for job_id in (good, removed)] == [Phase.FINISHED, Phase.REMOVED]
    assert (roomy.schedd.history(jobs, time.time()), roomy.has_output(good)) == ([], False)
    roomy.schedd.let_fetched_jobs_leave([lost, idle])
    roomy.until_gone([lost])

    with roomy.blocking_output(blocked):
        fetch = roomy.fetch([good, blocked, lost], [removed])
    assert (sorted(fetch.fetched), fetch.lost) == (names(good, removed), names(lost))
    assert (fetch.error, list(fetch.errors), fetch.missing) == (None, names(blocked), {})
    assert f"out/{blocked.proc}" in fetch.errors[str(blocked)]
    assert list(map(roomy.has_output, (good, blocked, lost))) == [True, False, False]

    roomy.schedd.let_fetched_jobs_leave([good, removed])
    roomy.until_gone([good, removed])
    assert {job_id: ad.stays for job_id, ad in roomy.queue().items()} == {blocked: True, idle: False}
    assert {ad.job_id: (ad.phase, ad.exit) for ad in roomy.schedd.history([good, removed], time.time())} == {
        good: (Phase.FINISHED, Exit(0)),
        removed: (Phase.REMOVED, None),
    }
    # After a crash these steps are repeated. A job that left with its outputs fetched is not lost.
    roomy.schedd.let_fetched_jobs_leave([good, removed])
    again = roomy.fetch([good, blocked], [removed])
    assert (sorted(again.fetched), again.lost, again.errors) == (names(good, blocked, removed), [], {})
    assert roomy.has_output(blocked)


def test_a_fetch_from_a_frozen_schedd_fails_as_a_whole_and_loses_no_job(roomy):
    with roomy.frozen("schedd"):
        fetch = roomy.fetch([JobId(9999, 0)])
    assert fetch.error
    assert (list(fetch.fetched), list(fetch.lost), fetch.ended_at is None) == ([], [], False)


def test_ended_jobs_are_let_go_unless_they_await_a_fetch_from_the_spool(roomy):
    plain, late = roomy.submit(2, leave_in_queue="true", **BRIEF)
    (spooled,), _ = roomy.spool(1, leave_in_queue="true")
    roomy.run_brief([plain, spooled])
    roomy.until_all([spooled], lambda ad: ad.awaits_fetch)
    assert (roomy.queue()[plain].stays, roomy.schedd.history([plain], time.time())) == (True, [])
    roomy.schedd.let_ended_jobs_leave()
    roomy.until_gone([plain])
    assert [ad.phase for ad in roomy.schedd.history([plain], time.time())] == [Phase.FINISHED]

    # The other two have kept their own leave_in_queue.
    roomy.schedd.let_fetched_jobs_leave([spooled])
    roomy.schedd.remove([late], Guard.ANY, Cause.CANCELLED)
    assert {job_id: (ad.stays, ad.awaits_fetch) for job_id, ad in roomy.queue().items()} == {
        late: (True, False),
        spooled: (True, False),
    }
    roomy.schedd.let_ended_jobs_leave()
    roomy.until_gone([late, spooled])
    roomy.schedd.let_ended_jobs_leave()  # with none left: no error


def test_history_is_followed_in_the_order_in_which_jobs_left(roomy):
    def ids(records):
        return [record.mark.job_id for record in records]

    def remove(*job_ids):
        for job_id in job_ids:
            roomy.remove_as_a_person(job_id)
            roomy.until_gone([job_id])

    first, second, third = roomy.submit(3)
    by_hand = roomy.submit_by_hand()
    remove(third, by_hand, first)
    page = roomy.schedd.history_after(None, 1000)
    assert (ids(page.records[-3:]), page.is_whole, page.is_disabled) == ([third, by_hand, first], True, False)
    _, other, ours = page.records[-3:]
    assert (other.ad, ours.ad.phase, ours.ad.watched) == (None, Phase.REMOVED, True)
    assert (ours.ended_at, ours.mark.submitted_at) == (ours.ad.since, ours.ad.submitted_at)
    short = roomy.schedd.history_after(None, 2)
    assert (ids(short.records), short.is_whole) == ([by_hand, first], False)

    cursor = history.moved(None, page.records)
    remove(second)
    page = roomy.schedd.history_after(cursor, 1000)
    assert (ids(page.records), page.is_whole) == ([first, second], False)
    assert ids(roomy.schedd.history_after(cursor, 1).records) == [second]
    unknown = cursor._replace(stop=cursor.stop._replace(submitted_at=1))
    assert ids(roomy.schedd.history_after(unknown, 3).records) == [by_hand, first, second]


@pytest.mark.parametrize("kind", ["fake", "real"])
def test_a_disabled_history_says_so_and_is_not_whole(kind, start_pool, tmp_path, version):
    with ExitStack() as stack:
        if kind == "fake":
            driver = Fake(tmp_path, version)
            driver.schedd.keeps_history = False
        else:
            driver = Real(tmp_path, stack.enter_context(start_pool(HISTORY="").aimed()))
        assert driver.schedd.history_after(None, 10) == history.Page([], is_whole=False, is_disabled=True)


def test_accounting_tells_quotas_and_shares_while_the_collector_answers(roomy):
    def ours():
        return roomy.schedd.accounting().of([roomy.owner], ["physics"], [roomy.owner])

    running, _ = roomy.submit(2, accounting_group="physics")
    roomy.start(running)  # 23.9 tells of no user who has never had a slot
    wait_for(lambda: ours().quotas == [Quota(group="physics", quota=QUOTA, used=1, requested=2)])
    (share,) = wait_for(lambda: [share for share in ours().shares if share.group == "physics"])
    assert share.priority > 0
    with roomy.frozen("collector"), pytest.raises(UnavailableError):
        roomy.schedd.accounting()


def test_credentials_fail_to_be_stored_as_they_would_in_a_submit(roomy):
    batch = roomy.batch(1)
    with roomy.without_credentials():
        reason = roomy.schedd.store_credentials(batch.description, Row(), {})
        assert "credentials could not be stored" in reason
        assert roomy.schedd.submit(batch) == Rejected(reason, "credd")
    assert roomy.schedd.store_credentials(batch.description, Row(), {}) is None
    assert roomy.queue() == {}


def test_only_idle_jobs_are_matched_and_a_request_can_be_too_large(roomy):
    machines = wait_for(roomy.schedd.machines)
    most_mib = max(offer.memory_mib for offer in machines.values())
    # The negotiator passes over a job that needs more than a whole concurrency limit, so these stay idle.
    fitting, held = roomy.submit(2, requirements="true", concurrency_limits="licence:2")
    (huge,) = roomy.submit(1, requirements="true", request_memory=str(most_mib + 1))
    roomy.hold_as_a_person(held)
    found = roomy.schedd.matches([huge, held, by_hand := roomy.submit_by_hand(), JobId(9999, 0), fitting])
    assert found.pop(by_hand).machines == len(machines)
    count = len(machines)
    assert {job_id: (one.machines, one.suitable, one.willing, one.free) for job_id, one in found.items()} == {
        fitting: (count, count, count, count),
        huge: (count, 0, 0, 0),
    }
    assert [words.split()[0] for words in found[huge].too_large] == ["request_memory"]
    assert (found[fitting].too_large, found[fitting].unmet, found[huge].unmet) == ([], [], [])


def test_a_search_of_history_stops_at_jobs_that_left_before(roomy_pool):
    old = roomy_pool.submit("executable = /bin/true\nqueue 2\n")
    for proc in (0, 1):
        roomy_pool.run("condor_rm", f"{old}.{proc}", check=False)
    wait_for(lambda: not roomy_pool.queue(constraint=f"ClusterId == {old}"))
    with roomy_pool.aimed():
        schedd = RealSchedd(name=default_name(), service="", probe=None)
        found = [len(schedd.history([JobId(old, 0)], time.time() + ahead)) for ahead in (0, 7200)]
    assert found == [1, 0]
