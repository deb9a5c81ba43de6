"""A schedd in memory, with the real one's quirks. tests/pool/test_contract.py holds both to one contract.

It writes real event logs, so the service reads them with HTCondor's own parser.
"""

import os
import time
from collections import Counter
from dataclasses import dataclass, replace

from orchestrator.condor import eventlog
from orchestrator.condor.eventlog import TOKEN_NOTE
from orchestrator.condor.interface import Accepted, Refused, Rejected
from orchestrator.condor.language.vocabulary import main_spelling
from orchestrator.core.group import history
from orchestrator.core.group.history import HistoryRecord, Mark, Page
from orchestrator.core.group.quotas import Accounting, Quota, Share
from orchestrator.core.polling.causes import OUR_REMOVAL
from orchestrator.core.polling.evidence import Ad, Checkpoint, Exit, Hold, JobId, Phase, Requests, Spent
from orchestrator.core.recovery.orders import Guard
from orchestrator.core.status.matching import Matches
from orchestrator.core.submitting.spooling import Transfer
from orchestrator.core.units import MIB, size
from orchestrator.errors import UnavailableError
from orchestrator.options import size_in
from orchestrator.probe.notes import FIGURES, MARK

USER = "tester"
BY_A_PERSON = f"via condor_rm (by user {USER})"
BY_THE_SITE = "The system macro SYSTEM_PERIODIC_REMOVE expression 'Evicted' evaluated to TRUE"
BY_THE_JOB = "The job attribute PeriodicRemove expression 'true' evaluated to TRUE"
PERSONS_HOLD = Hold(1, 0, f"via condor_hold (by user {USER})")
RECOUNT_SECONDS = 5
COUNT_SECONDS = 300
FREE = Matches(machines=2, suitable=2, willing=2, free=2, too_large=[], unmet=[])

_ENDED = (Phase.FINISHED, Phase.REMOVED)
_RUN, _TOTAL = (
    "".join(f"\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {span} {side} Usage\n" for side in ("Remote", "Local"))
    for span in ("Run", "Total")
)


def probes_note(started_at, now, *, final):
    """With every figure of a job that has no GPU, each as long as a real one."""
    figures = ",".join("" if "gpu" in name else "123456789" if "bytes" in name else "600" for name in FIGURES)
    return f"{MARK} usage {started_at:.0f} {started_at} {now - started_at} {final:d} {figures} - -"


class Crash(BaseException):
    """The task's process is killed here."""


class Clock:
    def __init__(self):
        self.now = float(int(time.time()))

    def __call__(self):
        return self.now


@dataclass
class FakeJob:
    ad: Ad
    sweep: str | None = None
    index: int | None = None
    log: str | None = None
    avoid: tuple = ()
    priority: int = 0
    keeps_claim: bool = False
    stops_sharing: bool = False
    releases_itself: bool = False
    stays: bool = False
    awaits_fetch: bool = False
    group: str | None = None


class FakeSchedd:
    def __init__(self, clock, limit=None, version="23.9"):
        self.clock, self.limit, self.is_new = clock, limit, version != "23.9"
        self.placeholder = None
        self.allows_placeholder = True
        self.max_releases = None
        self.offers = Requests(8, 0, 10**6, 10**9)
        self.match = self._match_by_memory
        self.quotas = {}  # by accounting group
        self.call_seconds = 0
        self.recounts = []  # when each was asked for
        self.jobs = {}
        self.records = []  # history, oldest first
        self.hosts = {"a", "b"}
        self.service = None
        self.utc_offset = 9 * 3600
        self.is_down = self.collector_is_down = False
        self.keeps_history = True
        self.allows_edits = True
        self.next_submit = None  # "crash before", "crash after", "error before" or "error after"
        self.rejects = lambda batch: None
        self.after_submit = lambda: None
        self.calls = Counter()
        self.batches = []
        self.launch = lambda batch: None  # unknown unless a test says, since these jobs send no reports
        self.credd_error = None
        self.next_upload = Transfer()  # how it goes; None leaves it running
        self.fetch_errors = {}  # by job id
        self.fetched = Counter()
        self._transfers = {}
        self._cluster = 0
        self._counted, self._counted_at, self._recount_wanted = 0, float("-inf"), False
        self.offers_jobs = False  # to the negotiator: its last count had idle ones

    # What the service calls

    def queue(self, *, owner, watch):
        self._call("queue")
        return [ad for ad in self._ads() if ad.owner == owner or (watch and ad.watched)]

    def read_log(self, cursor):
        return eventlog.read(cursor)

    def history(self, job_ids, since, *, with_copies=False):
        self._call("history")
        return [ad for ad in reversed(self.records) if ad.job_id in job_ids]

    def newest_record(self, token, anchor, before):
        self._call("history")
        for ad in reversed(self.records):
            if (ad.token or "").startswith(f"{token}.") or (
                ad.job_id == anchor if anchor else ad.since < before
            ):
                return ad
        return None

    def history_after(self, cursor, most):
        self._call("history after")
        if not self.keeps_history:
            return Page([], is_disabled=True)
        marks = [Mark(*ad.job_id, int(ad.submitted_at)) for ad in self.records]
        stops = [at for at, mark in enumerate(marks) if cursor and mark == cursor.stop]
        records = [
            HistoryRecord(mark, ad.since, replace(ad, watched=True) if ad.watched or ad.token else None)
            for mark, ad in zip(marks, self.records, strict=True)
        ][max(stops, default=-1) + 1 :][-most:]
        is_whole = history.is_whole((mark.job_id for mark in marks), (ad.job_id for ad in self._ads()))
        return Page(records, is_whole and not cursor and len(records) < most)

    def accounting(self):
        self.calls["accounting"] += 1
        self._reach_collector()
        quotas = []
        for group, quota in self.quotas.items():
            phases = Counter(job.ad.phase for job in self.jobs.values() if job.group == group)
            used = phases[Phase.RUNNING]
            quotas.append(Quota(group=group, quota=quota, used=used, requested=used + phases[Phase.IDLE]))
        shares = [
            Share(user=USER, group=one.group, share=None, priority=500, used=one.used)
            for one in quotas
            if one.used
        ]
        return Accounting(quotas, shares)

    def owner_limit(self):
        self._call("limit")
        return self.limit

    def submit(self, batch):
        self._call("submit")
        fault, self.next_submit = self.next_submit, None
        self._fail_if(fault, "before")
        if self.credd_error:
            return Rejected(self.credd_error, "credd")
        self._cluster += 1
        if self.limit is not None and self._counted + len(batch.jobs) > self.limit:
            return Refused(max(0, self.limit - self._counted))
        if reason := self.rejects(batch):
            return Rejected(reason)
        commands = batch.description.blocks[batch.jobs[0].row.block].commands | dict(batch.changes)
        commands = {main_spelling(name): text for name, text in commands.items()}
        memory = max(size_in("m", commands.get("request_memory", 128)), batch.needs.get("memory", 0))
        disk = max(size_in("k", commands.get("request_disk", 1024)), batch.needs.get("disk", 0))
        for proc, new in enumerate(batch.jobs):
            job = self._add(
                proc,
                token=new.token,
                sweep=batch.sweep,
                item=new.index,
                requests=Requests(1, None, memory, disk),
            )
            job.sweep, job.index, job.avoid, job.log = batch.sweep, new.index, new.avoid, batch.event_log
            job.priority, job.releases_itself = (
                batch.priority or 0,
                commands.get("periodic_release") == "true",
            )
            job.keeps_claim = batch.keeps_claims
            job.stays = commands.get("leave_in_queue") == "true"
            job.awaits_fetch, job.group = batch.spool, commands.get("accounting_group")
            job.ad = replace(job.ad, lacks_input=batch.spool)
            first = f'    [ JobBatchName = "{batch.sweep}" ]\n' if self.is_new else ""
            self._log(job, 0, f"Job submitted from host: <127.0.0.1:1>\n{first}    {TOKEN_NOTE}{new.token}\n")
        self.batches.append(batch)
        self._recount_wanted |= not (self.is_new and self.offers_jobs)
        self.after_submit()
        self._fail_if(fault, "after")
        if batch.spool:
            self.end_upload(batch, self.next_upload)
            self.next_upload = Transfer()
        return Accepted(self._cluster, launch=self.launch(batch))

    def keep(self, job_ids, guard, cause):
        self._call("edit")
        for job_id in self._admitted(job_ids, guard) if self.allows_edits else ():
            self._vacate(job_id)
            job = self.jobs[job_id]
            job.ad = replace(job.ad, phase=Phase.REMOVED, is_kept=True, remove_reason=f"{OUR_REMOVAL}{cause}")
        return self.allows_edits

    def resume(self, batch, kept):
        self._call("edit")
        fault, self.next_submit = self.next_submit, None
        self._fail_if(fault, "before")
        job = self.jobs.get(kept.job_id)
        if job is None or not job.ad.is_kept:
            return None
        job.log, job.awaits_fetch = batch.event_log, batch.spool
        memory = size_in("m", batch.changes.get("request_memory", job.ad.requests.memory_mib))
        job.ad = replace(
            job.ad,
            token=batch.jobs[0].token,
            is_kept=False,
            remove_reason=None,
            requests=job.ad.requests._replace(memory_mib=memory),
        )
        self.let_go(kept.job_id)
        self._fail_if(fault, "after")
        return Accepted(kept.job_id.cluster)

    def end_upload(self, batch, outcome):
        name = batch.jobs[0].token.partition(".")[0]
        self._transfers[name] = (
            replace(outcome, ended_at=self.clock()) if outcome else Transfer(is_running=True)
        )
        for job_id, job in list(self.jobs.items()) if outcome else ():
            if (job.ad.token or "").startswith(name) and outcome.error:
                self.take_out(job_id, "Staging of job files failed")
            elif (job.ad.token or "").startswith(name):
                job.ad = replace(job.ad, lacks_input=False)
                self._recount_wanted = True

    def start_fetch(self, name, exited, removed):
        self.calls["fetch"] += 1
        # History tells that a job which has left was fetched before.
        known = self.jobs.keys() | {ad.job_id for ad in self.records if ad.job_id in self.fetched}
        lost = [job_id for job_id in exited if job_id not in known]
        errors = {job_id: self.fetch_errors[job_id] for job_id in exited if job_id in self.fetch_errors}
        fetched = [job_id for job_id in (*exited, *removed) if job_id not in (*lost, *errors)]
        self.fetched.update([] if self.is_down else fetched)
        self._transfers[name] = Transfer(ended_at=self.clock(), error="The schedd is down.")
        if not self.is_down:
            self._transfers[name] = Transfer(
                ended_at=self.clock(),
                fetched=list(map(str, fetched)),
                lost=list(map(str, lost)),
                errors={str(job_id): error for job_id, error in errors.items()},
            )

    def transfers(self):
        return dict(self._transfers)

    def forget_transfer(self, name):
        self._transfers.pop(name, None)

    def let_fetched_jobs_leave(self, job_ids):
        self._call("edit")
        for job_id in set(job_ids) & set(self.jobs):
            self.jobs[job_id].awaits_fetch = False
            if self.jobs[job_id].ad.phase in _ENDED and not self.jobs[job_id].ad.is_kept:
                self._leave(job_id)

    def store_credentials(self, description, row, changes):
        self._call("credd")
        return self.credd_error

    def needs_placeholder(self):
        return self.is_new

    def submit_placeholder(self, description, row, changes, *, spool=False):
        self._call("placeholder")
        self._cluster += 1
        if self.limit is not None and self._counted >= self.limit:
            return Refused(0)
        if not self.allows_placeholder:
            return Rejected("No held jobs here")
        job = self._add(0, placeholder_of=self.service)
        self.placeholder = replace(self.jobs.pop(job.ad.job_id).ad, phase=Phase.HELD, hold=Hold(15))
        return Accepted(self._cluster)

    def remove_placeholder(self):
        self._recount_wanted |= self.placeholder is not None
        self.placeholder = None
        self._call("act")

    def recount(self):
        self._recount_wanted |= not self.is_new or self.placeholder is not None
        self._call("recount")
        self.recounts.append(self.clock())

    def let_ended_jobs_leave(self):
        self._call("edit")
        for job_id in self.in_phase(Phase.FINISHED) + self.in_phase(Phase.REMOVED):
            job = self.jobs[job_id]
            if self.allows_edits and job.ad.token and not job.awaits_fetch and not job.ad.is_kept:
                job.stays = False
                self._leave(job_id)

    def remove(self, job_ids, guard, cause):
        self._call("act")
        for job_id in self._admitted(job_ids, guard):
            self.take_out(job_id, f"{OUR_REMOVAL}{cause} (by user {USER})")

    def release(self, job_ids, *, by_hand_of=None):
        self._call("act")
        held = self._admitted(job_ids, Guard.HELD, by_hand_of)
        most = float("inf") if self.max_releases is None else self.max_releases
        refused = {job_id for job_id in held if self.jobs[job_id].ad.holds > most}
        for job_id in held:
            if job_id not in refused:
                self.let_go(job_id)
        return refused

    def vacate(self, job_ids):
        self._call("act")
        for job_id in set(self._admitted(job_ids, Guard.ANY)) & set(self.in_phase(Phase.RUNNING)):
            self.evict(job_id)

    def edit(self, job_ids, edit, *, by_hand_of=None):
        self._call("edit")
        if not self.allows_edits:
            return False
        for job in (self.jobs[job_id] for job_id in self._admitted(job_ids, Guard.ANY, by_hand_of)):
            old = job.ad.requests
            new = old._replace(
                memory_mib=edit.memory_mib or old.memory_mib, disk_kib=edit.disk_kib or old.disk_kib
            )
            job.ad = replace(job.ad, requests=new)
            job.avoid = job.avoid if edit.avoid is None else edit.avoid
            job.stops_sharing |= edit.stops_sharing
            job.keeps_claim |= edit.keep_claim_seconds is not None
            job.priority = job.priority if edit.priority is None else edit.priority
        return True

    def releasing_themselves(self, job_ids):
        self._call("query")
        held = self._admitted(job_ids, Guard.HELD)
        return {job_id for job_id in job_ids if job_id not in held or self.jobs[job_id].releases_itself}

    def machines(self):
        self.calls["collector"] += 1
        self._reach_collector()
        return dict.fromkeys(self.hosts, self.offers)

    def matches(self, job_ids):
        self.machines()
        idle = set(self.in_phase(Phase.IDLE))
        return {
            job_id: self.match(self.jobs[job_id])
            for job_id in job_ids
            if job_id in idle and not self.jobs[job_id].ad.lacks_input
        }

    # What the pool and its people do

    def submit_by_hand(self, count, owner=USER, **fields):
        self._cluster += 1
        return [
            self._add(proc, owner=owner, **{"watched": owner != USER} | fields).ad.job_id
            for proc in range(count)
        ]

    def in_phase(self, phase, sweep=None):
        return [
            job_id
            for job_id, job in self.jobs.items()
            if job.ad.phase is phase and sweep in (None, job.sweep)
        ]

    def allows(self, job_id, host):
        return not any(name == host and until >= self.clock() for name, until in self.jobs[job_id].avoid)

    def begin_sending(self, job_id):
        self._log(self.jobs[job_id], 40, "Started transferring input files\n")

    def start(self, job_id, host="a"):
        ad = self.jobs[job_id].ad
        self._enter(
            job_id,
            Phase.RUNNING,
            host=host,
            started_at=self.clock(),
            starts=ad.starts + 1,
            tries=ad.tries + 1,
            error=None,
        )
        self._log(self.jobs[job_id], 1, f"Job executing on host: <127.0.0.1:2?alias={host}>\n")

    def finish(self, job_id, exit=Exit(0)):  # noqa: B008
        self._enter(job_id, Phase.FINISHED, exit=exit)
        how = f"(1) Normal termination (return value {exit.code})"
        if exit.signal is not None:
            how = f"(0) Abnormal termination (signal {exit.signal})\n\t(0) No core file"
        self._log(self.jobs[job_id], 5, f"Job terminated.\n\t{how}\n{_RUN}{_TOTAL}")
        self._leave(job_id)

    def note(self, job_id, text):
        self._log(self.jobs[job_id], 8, f"{text}\n")

    def evict(self, job_id):
        self._vacate(job_id)
        self._enter(job_id, Phase.IDLE)

    def fail_to_start(self, job_id, error, host="a"):
        self.start(job_id, host)
        self._log(self.jobs[job_id], 21, f"Error from starter on slot1_1@{host}:\n\t{error}\n")
        self._vacate(job_id)
        self._enter(job_id, Phase.IDLE, error=Hold(45, -1000, error))

    def checkpoint(self, job_id, *, is_spooled=True):
        ad = self.jobs[job_id].ad
        last = ad.checkpoint or Checkpoint()
        saved = Checkpoint(last.steps + 1, last.saved_seconds + 60 * is_spooled, is_spooled)
        self.jobs[job_id].ad = replace(ad, checkpoint=saved)

    def lose(self, job_id):
        text = (
            "Job reconnection failed\n    Job not found\n    Can not reconnect to slot1@a, rescheduling job\n"
        )
        self._log(self.jobs[job_id], 24, text)
        self.evict(job_id)

    def hold(self, job_id, hold, exit=None):
        self._vacate(job_id)
        job = self.jobs[job_id]
        self._enter(
            job_id,
            Phase.HELD,
            hold=hold,
            exit=exit,
            holds=job.ad.holds + 1,
            has_release_policy=job.releases_itself,
        )
        self._log(job, 12, f"Job was held.\n\t{hold.reason}\n\tCode {hold.code} Subcode {hold.subcode}\n")

    def let_go(self, job_id):
        self._enter(job_id, Phase.IDLE, hold=None, exit=None)
        self._recount_wanted = True
        self._log(self.jobs[job_id], 13, "Job was released.\n\tby someone\n")

    def take_out(self, job_id, reason):
        self._vacate(job_id)
        self._enter(job_id, Phase.REMOVED, remove_reason=reason, is_kept=False)
        self._log(self.jobs[job_id], 9, f"Job was aborted.\n\t{reason}\n")
        self._leave(job_id)

    def _call(self, name):
        if self.is_down:
            raise UnavailableError("The schedd is down.")
        self.calls[name] += 1
        self.clock.now += self.call_seconds
        self.count_if_due()

    def _reach_collector(self):
        if self.collector_is_down:
            raise UnavailableError("The collector is down.")

    def _match_by_memory(self, job):
        asked, most = job.ad.requests.memory_mib or 0, self.offers.memory_mib
        if asked <= most:
            return FREE
        words = f"request_memory is {size(asked * MIB)}, and the largest has {size(most * MIB)}"
        return replace(FREE, suitable=0, willing=0, free=0, too_large=[words])

    def count_if_due(self):
        if self.clock() - self._counted_at >= (RECOUNT_SECONDS if self._recount_wanted else COUNT_SECONDS):
            self._counted = sum(ad.owner == USER for ad in self._ads())
            self._counted_at, self._recount_wanted = self.clock(), False
            self.offers_jobs = bool(self.in_phase(Phase.IDLE))

    def _ads(self):
        return [job.ad for job in self.jobs.values()] + [self.placeholder] * (self.placeholder is not None)

    @staticmethod
    def _fail_if(fault, moment):
        if fault == f"crash {moment}":
            raise Crash
        if fault == f"error {moment}":
            raise UnavailableError("The schedd gave no answer.")

    def _add(self, proc, owner=USER, **fields):
        job_id, now = JobId(self._cluster, proc), self.clock()
        self.jobs[job_id] = FakeJob(
            Ad(job_id=job_id, owner=owner, phase=Phase.IDLE, since=now, submitted_at=now, **fields)
        )
        self._counted += owner == USER
        return self.jobs[job_id]

    def _admitted(self, job_ids, guard, by_hand_of=None):
        def admits(ad):
            return {
                Guard.ANY: ad.phase not in _ENDED or ad.is_kept,
                Guard.HELD: ad.phase is Phase.HELD and ad.hold.code not in (1, 15, 16),
                Guard.NOT_HELD: ad.phase is not Phase.HELD,
                Guard.IDLE: ad.phase is Phase.IDLE and not ad.lacks_input,
                Guard.NEVER_STARTED: ad.phase is Phase.IDLE and not ad.starts and not ad.lacks_input,
                Guard.LACKS_INPUT: ad.phase is Phase.IDLE and ad.lacks_input,
            }[guard]

        ours = (self.jobs[job_id].ad for job_id in job_ids if job_id in self.jobs)
        chosen = (ad for ad in ours if (ad.owner == by_hand_of and not ad.token if by_hand_of else ad.token))
        return [ad.job_id for ad in chosen if admits(ad)]

    def _enter(self, job_id, phase, **fields):
        job = self.jobs[job_id]
        spent = job.ad.spent
        if phase is Phase.RUNNING:
            spent = (spent or Spent(cpus=1))._replace(running_since=self.clock(), last_run_seconds=0)
        elif spent and spent.running_since:
            ran = self.clock() - spent.running_since
            evictions = spent.evictions + (phase is Phase.IDLE)
            spent = Spent(spent.seconds + ran, ran, None, evictions, *spent[4:])
        job.ad = replace(job.ad, phase=phase, since=self.clock(), spent=spent, **fields)

    def _vacate(self, job_id):
        job = self.jobs[job_id]
        if job.ad.phase is Phase.RUNNING:
            job.ad = replace(job.ad, vacated_at=self.clock())
            self._log(job, 4, f"Job was evicted.\n\t(0) CPU times\n{_RUN}")

    def _leave(self, job_id):
        job = self.jobs[job_id]
        if job.stays or job.awaits_fetch:
            job.ad = replace(job.ad, stays=True, awaits_fetch=job.awaits_fetch)
            return
        del self.jobs[job_id]
        if self.keeps_history:
            self.records.append(job.ad)

    def _log(self, job, number, text):
        if job.log:
            when = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(self.clock() + self.utc_offset))
            with open(job.log, "a") as file:
                file.write(
                    f"{number:03} ({job.ad.job_id.cluster:03}.{job.ad.job_id.proc:03}.000) {when} {text}...\n"
                )
            os.utime(job.log, (self.clock(), self.clock()))
