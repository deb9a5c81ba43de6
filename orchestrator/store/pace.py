"""How full a schedd's queue is, and how fast our jobs leave it."""

from sqlalchemy import func, or_
from sqlmodel import Session, col, select

from orchestrator.core.recounts import Room
from orchestrator.core.states import LIVE_JOB_STATES, SweepState
from orchestrator.store import jobs, sweeps
from orchestrator.store.tables import Job, Schedd, Sweep


def room(session: Session, schedd: Schedd) -> Room:
    groups = [group for tallies in jobs.tally(session, schedd.name).values() for group in tallies]
    live = sum(group.jobs for group in groups if group.state in LIVE_JOB_STATES)
    return Room(
        cap=schedd.cap or 0,
        reserve=schedd.reserve,
        limit=schedd.owner_limit,
        used=schedd.used or 0,
        ours=live + schedd.lingering + schedd.has_placeholder,
    )


def ended_since(session: Session, schedd: str, since: float) -> dict[int, int]:
    """How many jobs of each sweep have ended."""
    recent = select(Sweep.id).where(
        Sweep.schedd == schedd, or_(col(Sweep.finished_at).is_(None), col(Sweep.finished_at) >= since)
    )
    counts = session.exec(
        select(Job.sweep_id, func.count())
        .where(col(Job.sweep_id).in_(recent), col(Job.ended_at) >= since)
        .group_by(col(Job.sweep_id))
    )
    return {sweep_id: count for sweep_id, count in counts if sweep_id}


def sweep_at_work(session: Session, schedd: str) -> Sweep | None:
    """One that submits, or has jobs."""
    has_jobs = select(Job.id).where(Job.schedd == schedd, jobs.OPEN, Job.sweep_id == Sweep.id).exists()
    at_work = or_(col(Sweep.state) == SweepState.ACTIVE, has_jobs)
    return session.exec(select(Sweep).where(Sweep.schedd == schedd, sweeps.UNFINISHED, at_work)).first()


def has_work(session: Session, schedd: str) -> bool:
    return sweep_at_work(session, schedd) is not None
