"""The real schedd. Every call runs in a child that a deadline can kill, on a fresh connection."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import classad2
import htcondor2

from orchestrator.condor import accounting, ads, eventlog, expressions, history, matching, pools, spool
from orchestrator.condor.connection import asking_collector, asking_schedd, locate, version_of
from orchestrator.condor.expressions import AWAITS_FETCH, GUARDS, HOST_ALLOWED, SERVICE, TOKEN, quote
from orchestrator.condor.interface import Accepted, Refused, Rejected
from orchestrator.condor.submit import placeholder, resuming, sending
from orchestrator.condor.submit.additions import Probe
from orchestrator.condor.transfers import Transfers
from orchestrator.core.group.history import HistoryCursor, Page
from orchestrator.core.group.quotas import Accounting
from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.polling import polls, routing
from orchestrator.core.polling.causes import OUR_REMOVAL
from orchestrator.core.polling.evidence import Ad, JobId, Requests
from orchestrator.core.recovery.decisions import OWN_RELEASE_SECONDS
from orchestrator.core.recovery.orders import Edit, Guard
from orchestrator.core.status.matching import Matches
from orchestrator.core.submitting.batches import Batch, Resumption
from orchestrator.core.submitting.spooling import Transfer
from orchestrator.core.sweeps.description import Description, Row
from orchestrator.system.processes import call_in_child

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class RealSchedd:
    name: str
    service: str  # stamped on our jobs
    probe: Probe
    folder: Path = Path()  # the schedd's subfolder of the state folder; only spooling needs it
    timeout_seconds: float = 60
    watched: str | None = None  # a ClassAd expression
    # Most ads of a large queue are as at the last poll, and parsing one costs more than fetching it.
    _parsed: dict[bool, dict[int, Ad]] = field(default_factory=dict, init=False)

    def queue(self, *, owner: str, watch: bool) -> list[Ad]:
        own = f"Owner =?= {quote(owner)} || {SERVICE} =?= {quote(self.service)}"
        watch = watch and self.watched is not None
        known = self._parsed.get(watch, {})

        def query(schedd: Any) -> list[tuple[int, Ad | None]]:
            watched = classad2.ExprTree(self.watched if watch else "false")
            projection = [*ads.ATTRIBUTES, *classad2.ClassAd().externalRefs(watched)]

            def parse(ad: Any) -> Ad:
                is_watched = watch and (ads.text(ad, "Owner") != owner or ads.meets(ad, watched))
                return ads.parse(ad, watched=is_watched)

            if watch:
                # A factory that is paused may have no job in the queue, so its own ad comes along.
                is_factory = f"{ads.IS_FACTORY} isnt undefined && DAGManJobId is undefined"
                found = schedd.query(
                    f"ProcId is undefined ? {is_factory} && ({self.watched}) : {own} || ({self.watched})",
                    [*projection, *ads.OF_OTHERS, *ads.OF_FACTORIES],
                    opts=htcondor2.QueryOpts.IncludeClusterAd,
                )
            else:
                found = schedd.query(own, projection)
            digests = zip(map(ads.digest, found), found, strict=True)
            return [(digest, None if digest in known else parse(ad)) for digest, ad in digests]

        self._parsed[watch] = {digest: ad or known[digest] for digest, ad in self._call(query)}
        return routing.with_hosts(list(self._parsed[watch].values()))

    def read_log(self, cursor: polls.LogCursor) -> eventlog.Tail:
        what = f"Reading {cursor.path}"
        return call_in_child(lambda: eventlog.read(cursor), seconds=self.timeout_seconds, what=what)

    def history(self, job_ids: Collection[JobId], since: float, *, with_copies: bool = False) -> list[Ad]:
        constraint = expressions.jobs(job_ids)
        if with_copies:
            constraint += f" || {expressions.one_of('RoutedFromJobId', map(str, job_ids))}"
        return self._history(constraint, len(job_ids) * (1 + with_copies), history.left_before(since))

    def newest_record(self, token: str, anchor: JobId | None, before: float) -> Ad | None:
        older = expressions.jobs([anchor]) if anchor else f"EnteredCurrentStatus < {int(before)}"
        prefix = f"{token}."
        found = self._history(
            f"(substr({TOKEN}, 0, {len(prefix)}) == {quote(prefix)}) =?= true || {older}", 1
        )
        return found[0] if found else None

    def _history(self, constraint: str, match: int, stop: str | None = None) -> list[Ad]:
        return self._call(
            lambda schedd: list(map(ads.parse, history.search(schedd, constraint, match, stop=stop) or []))
        )

    def history_after(self, cursor: HistoryCursor | None, most: int) -> Page:
        wanted = f"{SERVICE} =?= {quote(self.service)} || ({self.watched or 'false'})"
        return self._call(lambda schedd: history.page(schedd, wanted, cursor, most))

    def find(self, constraint: str, most: int, *, ended: bool) -> list[Ad]:
        """Anybody's jobs, from the queue or else from history."""

        def query(schedd: Any) -> list[Ad]:
            found = (
                history.search(schedd, constraint, most)
                if ended
                else schedd.query(constraint, [*ads.ATTRIBUTES, *ads.OF_OTHERS])
            )
            return [ads.parse(ad, watched=True) for ad in found or []]

        return self._call(query)

    def accounting(self) -> Accounting:
        return self._call(lambda _: accounting.read())

    def owner_limit(self) -> int | None:
        def read(_: Any) -> int | None:
            value = htcondor2.RemoteParam(locate(self.name)).get("MAX_JOBS_PER_OWNER")
            limit = classad2.ExprTree(value).eval() if value else None
            return limit if type(limit) is int and limit >= 0 else None

        return self._call(read)

    def submit(self, batch: Batch) -> Accepted | Refused | Rejected:
        def send(schedd: Any) -> Accepted | Refused | Rejected:
            return sending.send(schedd, self.name, batch, self.service, self.probe, self._transfers)

        return self._call(send)

    def keep(self, job_ids: Collection[JobId], guard: Guard, cause: Cause) -> bool:
        constraint = f"{self._ours(job_ids)} && {GUARDS[guard]}"
        return self._call(lambda schedd: resuming.keep(schedd, constraint, f"{OUR_REMOVAL}{cause}"))

    def resume(self, batch: Batch, kept: Resumption) -> Accepted | Rejected | None:
        ours = self._ours([kept.job_id])
        return self._call(
            lambda schedd: resuming.resume(
                schedd, self.name, ours, batch, kept, self._transfers.folder, self.timeout_seconds
            )
        )

    @property
    def _transfers(self) -> Transfers:
        return Transfers(self.folder, self.timeout_seconds)

    def start_fetch(self, name: str, exited: Collection[JobId], removed: Collection[JobId]) -> None:
        self._transfers.start(
            name, lambda: self._connected(lambda schedd: spool.fetch(schedd, self._ours, exited, removed))
        )

    def transfers(self) -> dict[str, Transfer]:
        return self._transfers.all()

    def forget_transfer(self, name: str) -> None:
        self._transfers.forget(name)

    def let_fetched_jobs_leave(self, job_ids: Collection[JobId]) -> None:
        self._call(lambda schedd: spool.let_leave(schedd, self._ours(job_ids)))

    def store_credentials(self, description: Description, row: Row, changes: Mapping[str, str]) -> str | None:
        return self._call(lambda _: sending.store_credentials(self.name, description, row, changes))

    def needs_placeholder(self) -> bool:
        return self._call(lambda _: version_of(locate(self.name)) >= placeholder.NEEDED_FROM)

    def submit_placeholder(
        self, description: Description, row: Row, changes: Mapping[str, str], *, spool: bool = False
    ) -> Accepted | Refused | Rejected:
        def send(schedd: Any) -> Accepted:
            job = placeholder.modelled_on(description, row, changes, self.service, spool=spool)
            return Accepted(job.send(schedd, self.name, upload=schedd.spool if spool else None))

        return self._call(lambda schedd: sending.answer(self.name, lambda: send(schedd)))

    def remove_placeholder(self) -> None:
        self._call(lambda schedd: placeholder.remove(schedd, self.service))

    def recount(self) -> None:
        def ask(schedd: Any) -> None:
            if version_of(locate(self.name)) >= placeholder.NEEDED_FROM:
                placeholder.release(schedd, self.service)
            else:
                schedd.reschedule()

        self._call(ask)

    def let_ended_jobs_leave(self) -> None:
        def edit(schedd: Any) -> None:
            ended = f"{SERVICE} =?= {quote(self.service)} && member(JobStatus, {{3, 4}}) && LeaveJobInQueue"
            with suppress(htcondor2.HTCondorException):  # they have left, or the site insists
                schedd.edit(f"{ended} && {AWAITS_FETCH} =!= true", "LeaveJobInQueue", history.LEFT_LATE)

        self._call(edit)

    def remove(self, job_ids: Collection[JobId], guard: Guard, cause: Cause) -> None:
        self._act(htcondor2.JobAction.Remove, job_ids, guard, f"{OUR_REMOVAL}{cause}")

    def release(self, job_ids: Collection[JobId], *, by_hand_of: str | None = None) -> set[JobId]:
        held = f"{self._ours(job_ids, by_hand_of)} && {GUARDS[Guard.HELD]}"

        def act(schedd: Any) -> set[JobId]:
            totals = schedd.act(htcondor2.JobAction.Release, held, ("htco: retry", 1))
            if totals.get("TotalSuccess") == len(job_ids):
                return set()
            # The totals name no job. One that was released, and is held again already, has a new time.
            still = schedd.query(f"{held} && time() - EnteredCurrentStatus > 1", ["ClusterId", "ProcId"])
            return set(map(ads.job_id, still))

        return self._call(act)

    def vacate(self, job_ids: Collection[JobId]) -> None:
        self._act(htcondor2.JobAction.Vacate, job_ids, Guard.NOT_HELD, "htco: straggler")

    def _act(self, action: Any, job_ids: Collection[JobId], guard: Guard, reason: str) -> None:
        constraint = f"{self._ours(job_ids)} && {GUARDS[guard]}"
        # The bindings drop a reason that comes without a code.
        self._call(lambda schedd: schedd.act(action, constraint, (reason, 1)) and None)

    def edit(self, job_ids: Collection[JobId], edit: Edit, *, by_hand_of: str | None = None) -> bool:
        values = {
            "RequestMemory": edit.memory_mib,
            "RequestDisk": edit.disk_kib,
            "JobPrio": edit.priority,
            "KeepClaimIdle": edit.keep_claim_seconds,
            expressions.SHARES: "false" if edit.stops_sharing else None,
            HOST_ALLOWED: None if edit.avoid is None else expressions.host_allowed(edit.avoid),
        }
        chosen = self._ours(job_ids, by_hand_of)

        def send(schedd: Any, name: str, value: str, constraint: str = chosen) -> bool:
            # One error stands for a refusal, a dropped connection and jobs that have all left.
            for _ in range(2):
                try:
                    schedd.edit(constraint, name, value)
                except htcondor2.HTCondorException:
                    if schedd.query(constraint, ["ProcId"], limit=1):
                        continue
                return True
            return False

        wanted = {name: str(value) for name, value in values.items() if value is not None}

        def make_steerable(schedd: Any) -> list[bool]:
            """Our own jobs have this clause from the start."""
            alike = defaultdict(list)
            for ad in schedd.query(chosen, ["ClusterId", "ProcId", "Requirements"]):
                if HOST_ALLOWED not in (own := repr(ad.lookup("Requirements"))):
                    alike[f"({own}) && MY.{HOST_ALLOWED} =!= false"].append(ads.job_id(ad))
            return [
                send(schedd, "Requirements", text, self._ours(its, by_hand_of)) for text, its in alike.items()
            ]

        def send_all(schedd: Any) -> list[bool]:
            sent = [send(schedd, *change) for change in wanted.items()]
            return sent + make_steerable(schedd) if by_hand_of and edit.avoid else sent

        return all(self._call(send_all))

    def releasing_themselves(self, job_ids: Collection[JobId]) -> set[JobId]:
        def query(schedd: Any) -> set[JobId]:
            staying = set()
            releases = classad2.ExprTree("ifThenElse(PeriodicRelease, true, false)")
            # The projection brings along whatever the expression refers to.
            projection = ["ClusterId", "ProcId", "JobStatus", "EnteredCurrentStatus", "PeriodicRelease"]
            for ad in schedd.query(f"{self._ours(job_ids)} && JobStatus == 5", projection):
                releases_now = ads.meets(ad, releases)
                ad["EnteredCurrentStatus"] = int(time.time()) - OWN_RELEASE_SECONDS  # many wait first
                if not (releases_now or ads.meets(ad, releases)):
                    staying.add(ads.job_id(ad))
            return set(job_ids) - staying

        return self._call(query)

    def machines(self) -> dict[str, Requests]:
        def query(_: Any) -> dict[str, Requests]:
            with asking_collector():
                return pools.offers(pools.flocked_to(self.name))

        return self._call(query)

    def matches(self, job_ids: Sequence[JobId]) -> dict[JobId, Matches]:
        def query(schedd: Any) -> dict[JobId, Matches]:
            # Jobs of the scheduler, grid and local universes wait for no machine.
            idle = f"({expressions.jobs(job_ids)}) && JobStatus == 1 && !member(JobUniverse, {{7, 9, 12}})"
            found = {ads.job_id(ad): ad for ad in schedd.query(idle)}
            flocks = pools.flocked_to(self.name)
            with asking_collector():
                return matching.of_queued([found[job_id] for job_id in job_ids if job_id in found], flocks)

        return self._call(query)

    def _ours(self, job_ids: Collection[JobId], by_hand_of: str | None = None) -> str:
        """Ids start over when a schedd loses its spool, so an id alone does not make a job ours."""
        whose = f"{SERVICE} =?= {quote(self.service)}"
        if by_hand_of:
            whose = f"Owner =?= {quote(by_hand_of)} && {SERVICE} is undefined"
        return f"{whose} && ({expressions.jobs(job_ids)})"

    def _call(self, function: Callable[[Any], T]) -> T:
        what = f"The schedd {self.name}"
        return call_in_child(lambda: self._connected(function), seconds=self.timeout_seconds, what=what)

    def _connected(self, function: Callable[[Any], T]) -> T:
        with asking_schedd(self.name):
            # Located anew each time: a restarted schedd may have another port.
            return function(htcondor2.Schedd(locate(self.name)))
