"""Which service polls which schedd. Only ever one does, since its lock means nothing on another host."""

from collections.abc import Collection, Sequence

from sqlalchemy import delete
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.polling import polls
from orchestrator.core.polling.polls import QueueCount, SiteLimit
from orchestrator.errors import HtcoError, InputError
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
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
    """Return the host that had the schedd. Its service can commit no further attempt, so submits nothing."""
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


def move_here(session: Session, home: Home) -> None:
    for schedd in served_by(session, home):
        schedd.host = home.host


def note_service_start(session: Session, home: Home, polled: Collection[str], overdue_at: float) -> None:
    move_here(session, home)
    for schedd in served_by(session, home):
        schedd.retry_at = 0
        schedd.limit_read_at = None
        schedd.overdue_at = overdue_at
        if schedd.name not in polled:  # a schedd that nobody is meant to poll cannot be overdue
            schedd.polled_at = schedd.error = None


def note_failed_poll(schedd: Schedd, error: str, settings: Settings, now: float) -> None:
    schedd.error = error
    schedd.errors_in_a_row += 1
    schedd.retry_at = now + polls.rest_after_errors(schedd.errors_in_a_row, settings.poll_seconds)


def note_poll(schedd: Schedd, polled_at: float, settings: Settings, now: float) -> None:
    schedd.polled_at = polled_at
    schedd.poll_took = now - polled_at
    schedd.error = None
    schedd.errors_in_a_row = 0
    rest_seconds = polls.rest_after_poll(schedd.poll_took)
    schedd.retry_at = now + rest_seconds if rest_seconds else 0
    schedd.overdue_at = now + 3 * schedd.poll_took + settings.overdue_seconds


def note_queue(
    schedd: Schedd, count: QueueCount, stray: str | None, limit: SiteLimit, settings: Settings
) -> None:
    schedd.owner_limit, schedd.limit_read_at, schedd.needs_placeholder = limit
    schedd.cap, schedd.reserve = settings.cap_and_reserve(limit.owner_limit)
    schedd.stray = stray
    for name, value in vars(count).items():
        setattr(schedd, name, value)


def move_anchor(session: Session, schedd: Schedd, gone: Sequence[Job]) -> None:
    """The anchor must stay older than any submit that is still to be explained."""
    if gone and not jobs.open_jobs(session, schedd.name, states=[JobState.SUBMITTING]):
        schedd.anchor = gone[-1].job_id


def end_pauses(schedd: Schedd) -> None:
    schedd.retry_at = schedd.refused_until = 0
