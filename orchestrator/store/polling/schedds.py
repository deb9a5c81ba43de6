"""Which service polls which schedd. Only ever one does, since its lock means nothing on another host."""

from sqlalchemy import delete
from sqlmodel import Session, col, select

from orchestrator.core.recovery import fallbacks
from orchestrator.core.recovery.fallbacks import Fallback
from orchestrator.errors import HtcoError, InputError
from orchestrator.host.home import Home
from orchestrator.store.polling import jobs
from orchestrator.store.tables import EventLog, Job, Schedd


def register(session: Session, name: str, home: Home) -> Schedd:
    """A schedd belongs to the first state folder that names it."""
    schedd = session.get(Schedd, name)
    if schedd is None:
        session.add(schedd := Schedd(name=name, home=home.id, host=home.host))
        session.flush()
    return schedd


def get(session: Session, name: str) -> Schedd:
    return session.get_one(Schedd, name)


def find(session: Session, name: str) -> Schedd | None:
    return session.get(Schedd, name)


def served_by(session: Session, home: Home) -> list[Schedd]:
    return list(session.exec(select(Schedd).where(Schedd.home == home.id)))


def served_elsewhere(session: Session, name: str, home: Home) -> Schedd | None:
    schedd = session.get(Schedd, name)
    return schedd if schedd and schedd.home != home.id else None


def take_over(session: Session, name: str, home: Home) -> str:
    """Returns the host that had it. Its service can commit no further attempt, and so submits nothing."""
    schedd = session.get(Schedd, name)
    if schedd is None:
        raise InputError(f"No service knows a schedd {name!r}. `htco status` lists those that are served.")
    previous = schedd.host
    if schedd.home != home.id:
        if unsettled := jobs.open_jobs(session, name, col(Job.sweep_id).is_not(None)):
            raise HtcoError(
                f"The service on {previous} still follows {len(unsettled)} jobs on {name}. Pause their "
                f"sweeps and let them end. If its state folder is lost, write {schedd.home} into the file "
                "`id` of a new one."
            )
        session.exec(delete(EventLog).where(col(EventLog.schedd) == name))
    schedd.home = home.id
    schedd.host = home.host
    schedd.retry_at = 0
    return previous


def lessons(schedd: Schedd, now: float) -> list[Fallback]:
    return fallbacks.in_force(schedd.lessons or {}, now)


def learn(schedd: Schedd, lesson: Fallback, now: float) -> bool:
    """Returns whether it is news."""
    known = lessons(schedd, now)
    if lesson not in known:
        schedd.lessons = {one.key: (schedd.lessons or {})[one.key] for one in known} | {lesson.key: now}
    return lesson not in known
