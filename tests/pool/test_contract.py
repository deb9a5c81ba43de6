"""One contract for the real schedd and the fake one, which keeps the fake honest."""

import getpass
import secrets
import time
from contextlib import ExitStack

import pytest

from orchestrator.condor import eventlog
from orchestrator.condor.connection import default_name
from orchestrator.condor.interface import Accepted, Refused, Rejected
from orchestrator.condor.schedd import RealSchedd
from orchestrator.condor.submit.additions import Probe
from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.polling import causes
from orchestrator.core.polling.evidence import EventKind, Exit, Hold, JobId, Phase
from orchestrator.core.recovery.orders import Edit, Guard
from orchestrator.core.submitting.batches import Batch, NewJob
from orchestrator.core.sweeps.description import Block, Description, Row
from tests import fake_schedd
from tests.pool.private_pool import MEMBER, MEMBER_KNOBS, NEW
from tests.waiting import wait_for

pytestmark = pytest.mark.both_versions

LIMIT = 12
# Jobs stay idle until they are told to go, then wait for a file that holds their exit code.
JOB = {
    "executable": "/bin/sh",
    "arguments": "\"-c 'until test -s code; do sleep 0.2; done; exit `cat code`'\"",
    "requirements": "MY.Go =?= true",
    "periodic_hold": "MY.Stop =?= true",
    "request_memory": "32",
    "should_transfer_files": "NO",
}


class Driver:
    """Makes things happen to jobs. The subclasses know how."""

    def __init__(self, folder):
        self.folder, self.cursor = folder, eventlog.create(folder)

    def place(self):
        """As top-up does. Returns the places that it takes."""
        if not self.schedd.needs_placeholder():
            return 0
        batch = self.batch(1, log="user.log", accounting_group="physics")
        assert isinstance(self.schedd.submit_placeholder(batch.description, Row(), {}), Accepted)
        return 1

    def batch(self, count, **commands):
        token = secrets.token_hex(4)
        description = Description(
            folder=str(self.folder), environment={}, blocks=(Block(commands=JOB | commands),)
        )
        jobs = [NewJob(token=f"{token}.{proc}", index=proc, row=Row()) for proc in range(count)]
        return Batch(sweep="contract", description=description, jobs=jobs, event_log=self.cursor.path)

    def submit(self, count, **commands):
        def accepted():
            answer = self.schedd.submit(self.batch(count, **commands))
            if isinstance(answer, Refused):
                self.schedd.recount()
                self.pass_time()
                return None
            return answer

        cluster = wait_for(accepted).cluster
        return [JobId(cluster, proc) for proc in range(count)]

    def queue(self):
        return {
            ad.job_id: ad for ad in self.schedd.queue(owner=self.owner, watch=False) if not ad.placeholder_of
        }

    def until(self, job_id, phase):
        wait_for(lambda: getattr(self.queue().get(job_id), "phase", None) is phase, f"{job_id} to be {phase}")
        return self.queue().get(job_id)

    def events(self, job_id):
        return [event for event in self.schedd.read_log(self.cursor).events if event.job_id == job_id]


class Fake(Driver):
    owner = fake_schedd.USER

    def __init__(self, folder, version):
        super().__init__(folder)
        self.schedd = fake_schedd.FakeSchedd(fake_schedd.Clock(), LIMIT, version)
        self.schedd.service, self.schedd.max_releases = "contract", 1
        self.schedd.rejects = lambda batch: (
            "initialdir" in batch.description.blocks[0].commands and "No such directory"
        )
        self.start = self.schedd.start

    def evict(self, job_id):
        self.schedd.vacate([job_id])

    def pass_time(self):
        self.schedd.clock.now += 5

    def finish(self, job_id, code):
        self.schedd.finish(job_id, Exit(code))

    def hold_as_a_person(self, job_id):
        self.schedd.hold(job_id, fake_schedd.PERSONS_HOLD)

    def hold_by_policy(self, job_id):
        self.schedd.hold(job_id, Hold(3, 0, "policy"))

    def remove_as_a_person(self, job_id):
        self.schedd.take_out(job_id, fake_schedd.BY_A_PERSON)


class Real(Driver):
    owner = getpass.getuser()

    def __init__(self, folder, pool):
        super().__init__(folder)
        self.pool = pool
        self.schedd = RealSchedd(name=default_name(), service="contract", probe=Probe(folder, 30, 600))

    def pass_time(self):
        """It passes by itself."""

    def start(self, job_id):
        starts = self.queue()[job_id].starts
        self.pool.run("condor_qedit", job_id, "Go", "true")
        self.schedd.recount()
        wait_for(lambda: sum(event.kind is EventKind.STARTED for event in self.events(job_id)) > starts)

    def evict(self, job_id):
        self.pool.run("condor_qedit", job_id, "Go", "false")
        self.schedd.vacate([job_id])

    def finish(self, job_id, code):
        (self.folder / "code").write_text(str(code))

    def hold_as_a_person(self, job_id):
        self.pool.run("condor_hold", job_id)

    def hold_by_policy(self, job_id):
        self.pool.run("condor_qedit", job_id, "Stop", "true")
        self.until(job_id, Phase.HELD)
        self.pool.run("condor_qedit", job_id, "Stop", "false")

    def remove_as_a_person(self, job_id):
        self.pool.run("condor_rm", job_id)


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
    driver.evict(job_id)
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
    (record,) = driver.schedd.history([job_id, JobId(9999, 0)])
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
        (record,) = driver.schedd.history([job_id])
        assert causes.of_removal(record.remove_reason, None) is cause
        assert driver.events(job_id)[-1].text == record.remove_reason
        assert (record.hold and record.hold.code) == (1 if job_id == persons else None)
    driver.schedd.edit([ours], Edit(priority=1))  # to a job that has left: no error
    assert driver.schedd.machines()
