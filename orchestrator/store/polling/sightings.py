"""Store what a poll has seen of jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlmodel import Session, select

from orchestrator.core.lifecycle import next_step
from orchestrator.core.lifecycle.item_state import Fate
from orchestrator.core.lifecycle.states import ItemState, JobState, NextStep
from orchestrator.core.polling.diff import Diff
from orchestrator.core.polling.evidence import Ad, EventKind, LogEvent, Role
from orchestrator.core.usage.samples import Sample
from orchestrator.store import moves
from orchestrator.store.group import batches, member_sweeps
from orchestrator.store.polling import jobs
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Job, Sweep
from orchestrator.store.usage import inbox


@dataclass
class Sighting:
    """A job of which this poll has news."""

    job: Job
    diff: Diff
    events: list[LogEvent] = field(default_factory=list)
    ad: Ad | None = None
    in_queue: bool = False

    @property
    def samples(self) -> list[Sample]:
        sources: list[Ad | LogEvent | None] = [self.ad, *self.events]
        return [source.sample for source in sources if source and source.sample]

    @property
    def notes(self) -> list[str]:
        return [event.text for event in self.events if event.kind is EventKind.NOTE and event.text]


def commit(
    session: Session,
    sightings: Sequence[Sighting],
    now: float,
    *,
    counted_since: float = 0,
    with_batches: bool = True,
) -> None:
    """Jobs that ended before `counted_since` add to no counter."""
    names = dict(session.exec(select(Sweep.id, Sweep.name)).all())
    drafts = [seen.job for seen in sightings if seen.job.id is None]
    session.add_all(seen.job for seen in sightings if seen.job.id is not None)
    items_of = items.of_jobs(
        session, (seen.job.id for seen in sightings if seen.job.token and seen.diff.changes)
    )
    with_ends = {seen.job.sweep_id for seen in sightings if seen.diff.job.state.is_final} - {None}
    moved = {sweep_id: session.get_one(Sweep, sweep_id) for sweep_id in with_ends}
    jobs.number_drafts(session, drafts)
    stamps = {(seen.job.user, seen.job.stamped_sweep) for seen in sightings if seen.job.stamped_sweep}
    admitted = member_sweeps.admit(session, stamps, now)
    by_hand = []
    for seen in sightings:
        job = seen.job
        if job.sweep_id is None and seen.ad and seen.in_queue:  # release 0.2.0 stored less of it
            job.role, job.batch_name = seen.ad.role, job.batch_name or seen.ad.batch_name
        if job.batch_name and job.sweep_id is None and not job.stamped_sweep:
            evictions = seen.diff.job.evictions - job.evictions
            by_hand.append(batches.JobNews(job, seen.ad, evictions, seen.diff.job.state.is_final))
        if job.state is JobState.RUNNING and not seen.diff.changes and seen.diff.job.host != job.host:
            moves.name_host_of_start(session, job, seen.diff.job.host)
        _save_facts(seen)
        whose = names.get(job.sweep_id or 0, "")
        if job.stamped_sweep and (job.user, job.stamped_sweep) in admitted:
            whose = member_sweeps.counter_key(job.user, job.stamped_sweep)
        elif job.stamped_sweep:
            job.stamped_sweep = None
        is_counted = (job.ended_at or now) >= counted_since and job.role is not Role.MANAGER
        moves.job(session, job, seen.diff.changes, whose if is_counted else None)
        if job.sweep_id is not None:
            news = (seen.diff.job, seen.diff.changes)
            at_end = NextStep.FETCHING
            if job.state.is_final and not job.spooled:
                at_end = jobs.step_with_outputs_here(job, moved[job.sweep_id])
            moves.next_step(
                session, job, *next_step.after_news(job.next_step, job.order, *news, at_end=at_end)
            )
        elif job.state.is_final:
            moves.next_step(session, job, NextStep.CLOSED)
        if not job.state.is_final:  # an item's end is for `recover` to decide
            for item in items_of[job.id]:
                moves.item(session, item, Fate(ItemState(job.state), job.cause, job.reason))
    jobs.insert_drafts(session, drafts)
    batches.take_news(session, by_hand if with_batches else ())
    for sweep in moved.values():
        sweep.moved_at = now
    samples = [(seen.job.id, sample) for seen in sightings for sample in seen.samples]
    notes = [(seen.job.id, note) for seen in sightings for note in seen.notes]
    inbox.deposit(session, samples, notes, now)


def _save_facts(seen: Sighting) -> None:
    job, record = seen.job, seen.diff.job
    jobs.save_facts(job, record)
    logged = next((event.requests for event in seen.events if event.requests), None)
    requests = seen.ad.requests if seen.ad else logged
    if requests and any(requests) and (seen.ad or job.request_memory_mib is None):
        jobs.save_requests(job, requests)
    # An event that the ad has not caught up with keeps the job among those that the next poll looks at.
    in_between = record.trace.vacating_at or record.trace.ending_at
    job.mark = seen.ad.mark if seen.ad and not in_between else None
