"""An account's jobs that were submitted by hand, and what is being done to mend them."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import func
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.polling.evidence import Role
from orchestrator.core.recovery.repairs import Repair
from orchestrator.store.polling import jobs
from orchestrator.store.tables import Job


def _by_hand(user: str) -> tuple[Any, ...]:
    """The jobs of another state folder's sweeps are left to its own service."""
    takes_a_slot = col(Job.role).is_(None) | (col(Job.role) == Role.NODE)
    return (
        (col(Job.sweep_id) + 0).is_(None),
        col(Job.stamped_sweep).is_(None),
        col(Job.user) == user,
        takes_a_slot,
    )


def held(session: Session, schedd: str, user: str) -> list[Job]:
    return jobs.open_jobs(
        session, schedd, *_by_hand(user), col(Job.cause) != Cause.PERSON, states=[JobState.HELD]
    )


def next_to_start(session: Session, schedd: str, user: str, batch: str, most: int) -> Sequence[Job]:
    """Return the first idle jobs that have this batch name, or else this program."""
    program = ("/" + col(Job.command)).endswith(f"/{batch}", autoescape=True)
    its = (func.substr(Job.batch_name, 1, 100) == batch) | (col(Job.batch_name).is_(None) & program)
    idle = (jobs.OPEN, col(Job.schedd) == schedd, col(Job.state) == JobState.IDLE, *_by_hand(user), its)
    return session.exec(select(Job).where(*idle).order_by(col(Job.id) + 0).limit(most)).all()


def of(job: Job) -> Repair:
    return job.repair or Repair()


def save(job: Job, repair: Repair) -> None:
    job.repair = repair
