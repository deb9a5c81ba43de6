"""An account's jobs that were submitted by hand, and what is being done to mend them."""

from sqlmodel import Session, col

from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.polling.evidence import Role
from orchestrator.core.recovery.repairs import Repair
from orchestrator.store.polling import jobs
from orchestrator.store.tables import Job


def candidates(session: Session, schedd: str, user: str, state: JobState) -> list[Job]:
    """The jobs of another state folder's sweeps are left to its own service."""
    by_hand = ((col(Job.sweep_id) + 0).is_(None), col(Job.stamped_sweep).is_(None), col(Job.user) == user)
    takes_a_slot = col(Job.role).is_(None) | (col(Job.role) == Role.NODE)
    return jobs.open_jobs(session, schedd, *by_hand, takes_a_slot, states=[state])


def of(job: Job) -> Repair:
    return job.repair or Repair()


def save(job: Job, repair: Repair) -> None:
    job.repair = repair
