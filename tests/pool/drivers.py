"""Make the same things happen to the fake schedd's jobs and to the real one's, for test_contract.py."""

import getpass
import os
import secrets
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import htcondor2

from orchestrator.condor import eventlog
from orchestrator.condor.connection import default_name
from orchestrator.condor.interface import Accepted, Refused
from orchestrator.condor.schedd import RealSchedd
from orchestrator.condor.submit.additions import Probe
from orchestrator.core.polling.evidence import EventKind, Exit, Hold, JobId, Phase
from orchestrator.core.submitting.batches import Batch, NewJob
from orchestrator.core.submitting.spooling import Transfer
from orchestrator.core.sweeps.description import Block, Description, Row
from tests import fake_schedd
from tests.waiting import wait_for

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
# These end as soon as they start, and can go through the spool.
BRIEF = {
    "arguments": "\"-c 'echo hello'\"",
    "transfer_executable": "false",
    "should_transfer_files": "YES",
    "output": "out/$(Process)",
}
QUOTA = 3  # of the group "physics"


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

    def spool(self, count, **commands):
        """Returns the jobs and how their upload ended."""
        batch = replace(self.batch(count, **BRIEF | commands), spool=True)
        cluster = self.schedd.submit(batch).cluster
        upload = self.transfer(batch.jobs[0].token.partition(".")[0])
        return [JobId(cluster, proc) for proc in range(count)], upload

    def fetch(self, exited, removed=()):
        self.schedd.start_fetch("fetch", exited, removed)
        return self.transfer("fetch")

    def transfer(self, name):
        wait_for(lambda: not self.schedd.transfers()[name].is_running, f"the end of the transfer {name}")
        return self.schedd.transfers()[name]

    def until_all(self, job_ids, condition):
        wait_for(lambda: all(map(condition, map(self.queue().get, job_ids))), f"a change in {job_ids}")

    def until_gone(self, job_ids):
        self.until_all(job_ids, lambda ad: ad is None)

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

    def __init__(self, folder, version, limit=LIMIT):
        super().__init__(folder)
        self.schedd = fake_schedd.FakeSchedd(fake_schedd.Clock(), limit, version)
        self.schedd.service, self.schedd.max_releases = "contract", 1
        self.schedd.rejects = lambda batch: (
            "initialdir" in batch.description.blocks[0].commands and "No such directory"
        )
        self.schedd.quotas = {"physics": QUOTA}
        self.start = self.schedd.start

    def keep_from_starting(self, job_id):
        """No job starts unless it is told to."""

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

    def submit_by_hand(self):
        return self.schedd.submit_by_hand(1)[0]

    def run_brief(self, job_ids):
        for job_id in job_ids:
            self.schedd.start(job_id)
            self.schedd.finish(job_id)

    def has_output(self, job_id):
        return job_id in self.schedd.fetched

    @contextmanager
    def blocking_output(self, job_id):
        with mock.patch.dict(self.schedd.fetch_errors, {job_id: f"writing to file out/{job_id.proc}"}):
            yield

    def spoil_upload(self, proc):
        """For the first batch."""
        error = "reading from file secret"
        self.schedd.next_upload = Transfer(error=error, errors={str(JobId(1, proc)): error})

    def without_credentials(self):
        return mock.patch.object(self.schedd, "credd_error", "The jobs' credentials could not be stored.")

    def frozen(self, daemon):
        return mock.patch.object(self.schedd, "is_down" if daemon == "schedd" else "collector_is_down", True)


class Real(Driver):
    owner = getpass.getuser()

    def __init__(self, folder, pool):
        super().__init__(folder)
        self.pool = pool
        self.schedd = RealSchedd(
            name=default_name(), service="contract", folder=folder, probe=Probe(folder, 30, 600)
        )

    def pass_time(self):
        """It passes by itself."""

    def start(self, job_id):
        starts = self.queue()[job_id].starts
        self.pool.run("condor_qedit", job_id, "Go", "true")
        self.schedd.recount()
        wait_for(lambda: sum(event.kind is EventKind.STARTED for event in self.events(job_id)) > starts)

    def keep_from_starting(self, job_id):
        self.pool.run("condor_qedit", job_id, "Go", "false")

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

    def submit_by_hand(self):
        return JobId(self.pool.submit("executable = /bin/true\nrequirements = false\nqueue"), 0)

    def run_brief(self, job_ids):
        for job_id in job_ids:
            self.pool.run("condor_qedit", job_id, "Go", "true")
        self.until_all(job_ids, lambda ad: ad is None or ad.phase is Phase.FINISHED)

    def has_output(self, job_id):
        path = self.folder / f"out/{job_id.proc}"
        return path.is_file() and path.read_text() == "hello\n"

    @contextmanager
    def blocking_output(self, job_id):
        path = self.folder / f"out/{job_id.proc}"
        path.unlink(missing_ok=True)
        path.mkdir()
        yield
        path.rmdir()

    def spoil_upload(self, proc):
        """The submit looks at the folder, and only the upload at the files in it."""
        for each in range(proc + 1):
            (self.folder / f"in{each}").mkdir()
            (self.folder / f"in{each}/secret").touch(mode=0 if each == proc else 0o600)

    @contextmanager
    def without_credentials(self):
        try:
            with mock.patch.dict(os.environ, _CONDOR_SEC_CREDENTIAL_PRODUCER="/bin/false"):
                htcondor2.reload_config()
                yield
        finally:
            htcondor2.reload_config()

    @contextmanager
    def frozen(self, daemon):
        process = self.pool.process(daemon)
        process.suspend()
        try:
            with mock.patch.object(self, "schedd", replace(self.schedd, timeout_seconds=0.5)):
                yield
        finally:
            process.resume()
