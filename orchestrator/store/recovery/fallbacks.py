"""What a schedd's jobs do without, and the evidence for it."""

from collections.abc import Collection

from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.recovery import fallbacks
from orchestrator.core.recovery.fallbacks import Fallback, Launch
from orchestrator.store.tables.jobs import Job
from orchestrator.store.tables.schedds import Schedd
from orchestrator.store.tables.sweeps import Sweep

_LATEST_JOBS = 2000


def in_force(schedd: Schedd, now: float) -> dict[Fallback, float]:
    """Return each fallback with the time when it was learnt."""
    since = schedd.fallbacks or {}
    return {fallback: since[fallback.key] for fallback in fallbacks.in_force(since, now)}


def learn(schedd: Schedd, fallback: Fallback, now: float) -> bool:
    """Return whether the fallback is new."""
    known = in_force(schedd, now)
    schedd.fallbacks = {one.key: since for one, since in ({fallback: now} | known).items()}
    return fallback not in known


def suspect(schedd: Schedd, needed: Collection[Fallback]) -> list[Fallback]:
    """Count a submit that needed these fallbacks. Returns those that enough in a row have needed."""
    before = schedd.suspicions or {}
    counts = {fallback.key: before.get(fallback.key, 0) + 1 for fallback in needed}
    schedd.suspicions = counts or None
    return [fallback for fallback in needed if counts[fallback.key] >= fallbacks.REPEATS]


def reset(schedd: Schedd) -> None:
    schedd.fallbacks = schedd.suspicions = None


def passed_trials(session: Session, sweep: Sweep) -> int:
    """The trials that passed count only if none of the latest jobs has passed under the launcher."""
    ended = select(Job.launch, Job.state).where(Job.sweep_id == sweep.id, col(Job.ended_at).is_not(None))
    latest = session.exec(ended.order_by(col(Job.ended_at).desc()).limit(_LATEST_JOBS)).all()
    launched = [state for launch, state in latest if launch and Launch(launch).is_used]
    if not launched or JobState.DONE in launched:
        return 0
    return sum(launch is Launch.TRIAL and state is JobState.DONE for launch, state in latest)
