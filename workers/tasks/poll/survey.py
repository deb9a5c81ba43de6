"""The looking half of a poll: the queue, then the event logs, then history for what is still unexplained.

That order leaves no gap, since a job is written to the log and to history before it leaves the queue.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from orchestrator.condor import eventlog
from orchestrator.condor.language.expansion import Expansion
from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.polling import absence
from orchestrator.core.polling.absence import Conclusion, Search
from orchestrator.core.polling.diff import Diff
from orchestrator.core.polling.evidence import Ad, EventKind, JobId, LogEvent, Phase
from orchestrator.core.polling.polls import QueueCount
from orchestrator.errors import InputError, UnavailableError
from orchestrator.store.polling import event_logs, jobs
from orchestrator.store.polling.sightings import Sighting
from orchestrator.store.submitting import submits
from orchestrator.store.sweeps import items, revisions, sweeps
from orchestrator.store.tables import EventLog, Job, Schedd
from workers.runtime import isolation, receipt
from workers.runtime.context import Context

_HISTORY_JOBS = 2000  # in one query
_SUCCESS = "success_exit_code"
_NO_RECORD = "The job has left the queue, and neither the event log nor history says how it ended."
_NO_TRACE = (
    "A submit was interrupted, and the event log and history are too incomplete to tell if the job ran."
)


@dataclass
class Survey:
    now: float
    count: QueueCount
    tails: dict[int, eventlog.Tail]
    sightings: list[Sighting]
    strays: list[Ad]
    kept: list[Ad]  # they stay only for their checkpoints
    factories: list[Ad]

    @property
    def exhausted(self) -> bool:
        return all(tail.exhausted for tail in self.tails.values())


class Surveyor:
    def __init__(self, context: Context, schedd: Schedd, *, watch: bool) -> None:
        """Takes the one queue query of this poll, and the event logs' tails."""
        self._context = context
        self._schedd = schedd
        self._watch = watch
        self._rules = [rule.rule for rule in context.settings.hold_rules]
        self._success_codes: dict[int, int] = {}
        with context.store.read() as session:
            self._logs = event_logs.of_schedd(session, schedd.name)
            self._unconfirmed = jobs.open_jobs(session, schedd.name, states=[JobState.SUBMITTING])
        self._now = context.clock()
        found = context.schedd.queue(owner=schedd.owner or context.user, watch=watch)
        self._ads = {ad.job_id: ad for ad in found if not ad.is_cluster}
        self._factories = [ad for ad in found if ad.is_cluster]
        self._copies = {(ad.owner, ad.routed_from): ad for ad in self._ads.values() if ad.routed_from}
        self._tails = {log.id: self._read(log) for log in self._logs.values()}
        self._events = list(chain.from_iterable(tail.events for tail in self._tails.values()))
        self._exhausted = all(tail.exhausted for tail in self._tails.values())

    def _read(self, log: EventLog) -> eventlog.Tail:
        cursor = event_logs.cursor_of(log)
        if eventlog.is_unchanged(cursor):
            return eventlog.Tail([], cursor, intact=True, exhausted=True)
        return self._context.schedd.read_log(cursor)

    def _is_intact(self, log: int | None) -> bool:
        return log in self._logs and self._logs[log].intact and self._tails[log].intact

    def resolve_submits(self) -> None:
        """Settle the submits that were never confirmed. Their submitter is dead, since we hold its lock."""
        batches: dict[str, list[Job]] = defaultdict(list)
        for job in self._unconfirmed:
            batches[jobs.batch_of(job.token)].append(job)
        if not batches:
            return
        logged = (event for event in self._events if event.kind is EventKind.SUBMITTED)
        clusters = {jobs.batch_of(event.text): event.job_id.cluster for event in logged}
        clusters |= receipt.read(self._context.folder)
        clusters |= {
            jobs.batch_of(ad.token): ad.job_id.cluster for ad in sorted(self._ads.values(), key=_newest_first)
        }
        # Those that are found come first, or their events would pass for a gap in the log of the others.
        for token, batch in sorted(batches.items(), key=lambda pair: pair[0] not in clusters):
            found: int | Conclusion = clusters.get(token) or self._search(token, batch[0])
            with self._context.store.write() as session:
                batch = jobs.by_ids(session, [job.id for job in batch])
                if isinstance(found, int):
                    submits.confirm(session, batch, found)
                elif found is Conclusion.NEVER_SUBMITTED:
                    submits.take_back(session, batch)
                else:
                    for job in batch:
                        submits.leave_unconfirmed(
                            session, job, self._now, _NO_TRACE if found is Conclusion.UNKNOWN else None
                        )

    def _search(self, token: str, job: Job) -> int | Conclusion:
        trace = jobs.trace_of(job)
        if not self._exhausted or not absence.should_ask_history(trace.history_asked_at, self._now):
            return Conclusion.WAIT
        anchor = JobId(*map(int, self._schedd.anchor.split("."))) if self._schedd.anchor else None
        try:
            # The margin is an hour, as a job can stay queued for a while after its last change of status.
            record = self._context.schedd.newest_record(token, anchor, job.submitted_at - 3600)
        except UnavailableError:
            search = Search.FAILED
        else:
            if record is not None and jobs.batch_of(record.token) == token:
                return record.job_id.cluster
            search = Search.INCOMPLETE if record is None else Search.COMPLETE
        log_is_complete = None
        if job.event_log_id is not None:
            log_is_complete = self._is_intact(job.event_log_id) and not self._has_unknown_clusters(job)
        return absence.judge_unconfirmed(
            search, log_is_complete, self._now - (trace.missing_since or self._now)
        )

    def _has_unknown_clusters(self, job: Job) -> bool:
        """Events of an unknown cluster show that the schedd died between a commit and its submit events."""
        clusters = {event.job_id.cluster for event in self._events}
        with self._context.store.write() as session:
            known = {job_id.cluster for job_id in jobs.in_clusters(session, job.schedd, clusters)}
            unknown = bool(clusters - known)
            if unknown and job.event_log_id is not None:
                event_logs.note_gap(session, job.event_log_id)
        return unknown

    def survey(self) -> Survey:
        sightings, owner, unclaimed = self._sight()
        missing = [seen for seen in sightings if not seen.in_queue and not seen.diff.job.state.is_final]
        if missing and self._exhausted:
            self._ask_history(missing)
        account = owner or self._context.user
        own = [ad for ad in self._ads.values() if ad.owner == account or not ad.watched]
        stamp = self._context.home.id
        count = QueueCount(
            used=len(own),
            held=sum(ad.phase is Phase.HELD and not ad.placeholder_of for ad in own),
            ended=sum(ad.stays for ad in own),
            lingering=sum(
                ad.stays and not ad.awaits_fetch and (ad.token or "").startswith(stamp) for ad in own
            ),
            has_placeholder=any(ad.placeholder_of == stamp and ad.phase is not Phase.REMOVED for ad in own),
            owner=owner,
        )
        strays = [ad for ad in unclaimed if ad.owner == account and (ad.token or "").startswith(stamp)]
        kept = [ad for ad in own if ad.is_kept and (ad.token or "").startswith(stamp)]
        return Survey(self._now, count, self._tails, sightings, strays, kept, self._factories)

    def _sight(self) -> tuple[list[Sighting], str | None, list[Ad]]:
        """Return the sightings, our account's name on the schedd, and the live jobs that were not known."""
        events: dict[JobId, list[LogEvent]] = defaultdict(list)
        for event in self._events:
            events[event.job_id].append(event)
        unclaimed = dict(self._ads)
        owner = self._schedd.owner
        news: dict[int, Ad | None] = {}
        with self._context.store.read() as session:
            # Most jobs of a large queue have no news, and are not worth loading whole.
            for known in jobs.outlines(session, self._schedd.name, watched=self._watch):
                job_id = JobId(known.cluster, known.proc)
                ad = unclaimed.get(job_id)
                # Ids start over when a schedd loses its spool.
                if ad and (ad.token == known.token if known.token else ad.submitted_at == known.submitted_at):
                    del unclaimed[job_id]
                    if known.token and ad.owner != (owner or self._context.user):
                        owner = ad.owner
                else:
                    ad = None
                if not ad or ad.mark != known.mark or ad.phase is Phase.REMOVED or job_id in events:
                    news[known.id] = ad
            changed = jobs.by_ids(session, list(news))
        self._success_codes = _success_codes(self._context, changed)
        sightings = [
            self._follow(job, news[job.id], events[jobs.job_id(job)] if job.token else []) for job in changed
        ]
        new = [ad for ad in unclaimed.values() if ad.phase not in (Phase.REMOVED, Phase.FINISHED)]
        sightings += [
            self._follow(jobs.draft_watched(self._schedd.name, ad), ad, [])
            for ad in new
            if ad.watched and not ad.placeholder_of and not ad.routed_from
        ]
        return sightings, owner, new

    def _follow(self, job: Job, ad: Ad | None, events: list[LogEvent]) -> Sighting:
        diff = Diff(
            jobs.record_of(job),
            now=self._now,
            log_intact=self._is_intact(job.event_log_id),
            rules=self._rules,
            success_code=self._success_codes.get(job.id, 0),
        )
        for event in events:
            diff.event(event)
        if copy := self._copies.get((self._schedd.owner or job.user, jobs.job_id(job))):
            diff.routed_copy(copy)
        if ad is not None:
            diff.ad(ad)
        elif self._exhausted:
            diff.left_queue()
        return Sighting(job, diff, events, ad, in_queue=ad is not None)

    def _records_of(self, due: list[Sighting]) -> list[Ad]:
        """A routed job that no poll saw running has its host only in the record of its copy."""
        job_ids = [jobs.job_id(seen.job) for seen in due]
        since = min(seen.job.changed_at for seen in due)
        if not any(seen.diff.lacks_its_run for seen in due):
            found = self._context.schedd.history(job_ids, since)
            if not any(ad.is_routed and not ad.host for ad in found):
                return found
        return self._context.schedd.history(job_ids, since, with_copies=True)

    def _ask_history(self, missing: list[Sighting]) -> None:
        due = [
            seen
            for seen in missing
            if absence.should_ask_history(seen.diff.job.trace.history_asked_at, self._now)
        ]
        due = sorted(due, key=lambda seen: seen.job.sweep_id is None)[:_HISTORY_JOBS]
        if not due:
            return
        try:
            found = self._records_of(due)
            search = Search.INCOMPLETE
        except UnavailableError:
            found = []
            search = Search.FAILED
        records = {ad.job_id: ad for ad in reversed(found)}
        copies = {(ad.owner, ad.routed_from): ad for ad in reversed(found) if ad.routed_from}
        for seen in due:
            job, trace, ad = seen.job, seen.diff.job.trace, records.get(jobs.job_id(seen.job))
            # The time is taken after the call, or a hanging history would stall every poll.
            trace.history_asked_at = self._context.clock()
            if ad and (ad.token == job.token if job.token else ad.submitted_at == job.submitted_at):
                seen.ad = ad
                if copy := copies.get((ad.owner, ad.job_id)):
                    seen.diff.routed_copy(copy)
                seen.diff.record(ad)
            elif trace.remove_reason is not None or trace.exit is not None:
                seen.diff.left_queue()  # history was only to add to what the event log says
            elif (
                absence.judge_missing(search, self._now - (trace.missing_since or self._now))
                is Conclusion.UNKNOWN
            ):
                seen.diff.give_up(_NO_RECORD)


def _success_codes(context: Context, changed: list[Job]) -> dict[int, int]:
    """Read each job's success_exit_code from its revision: events lack it, and an ad may go unseen."""
    alike: dict[tuple[int, int | None], list[Job]] = defaultdict(list)
    for job in changed:
        if job.sweep_id is not None and not job.bundled:
            alike[job.sweep_id, job.revision].append(job)
    codes: dict[int, int] = {}
    for (sweep_id, revision), its_jobs in alike.items():
        with context.store.read() as session:
            sweep = sweeps.by_id(session, sweep_id)
            recipe = revisions.recipe_at(session, sweep, revision)
            names = chain(recipe.changes, *(block.commands for block in recipe.description.blocks))
            if _SUCCESS not in map(str.lower, names):
                continue
            items_of = items.of_jobs(session, (job.id for job in its_jobs))
        with isolation.alone(context, sweep):
            expansion = Expansion(recipe, [_SUCCESS])
            for key, (item,) in items_of.items():
                with suppress(InputError, KeyError, ValueError):
                    codes[key] = int(expansion.of(item.index, item.row)[_SUCCESS])
    return codes


def _newest_first(ad: Ad) -> int:
    """Anyone can read a token and copy it into a job of their own, but only after ours was queued."""
    return -ad.job_id.cluster
