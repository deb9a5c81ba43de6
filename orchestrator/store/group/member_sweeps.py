"""Other services' sweeps, as far as they have series of their own."""

from collections import Counter as Tally
from collections.abc import Collection

from sqlalchemy import delete, exists
from sqlmodel import Session, col, select

from orchestrator.store.polling.jobs import OPEN
from orchestrator.store.tables import Counter, Job, MemberSweep

KEPT_SECONDS = 7 * 86400
_MOST = 500  # for each user, who could otherwise stamp every job with another name
_TOUCH_SECONDS = 3600


def counter_key(user: str, name: str) -> str:
    """The key is for `Counter.sweep`. No sweep's name has a slash, so ours never share a member's key."""
    return f"{user}/{name}"


def admit(session: Session, sweeps: Collection[tuple[str, str]], now: float) -> set[tuple[str, str]]:
    """Note that these sweeps, each a user and a name, were seen. Returns those for which there is room."""
    if not sweeps:
        return set()
    theirs = select(MemberSweep).where(col(MemberSweep.user).in_({user for user, _ in sweeps}))
    known = {(row.user, row.name): row for row in session.exec(theirs)}
    counts = Tally(user for user, _ in known)
    for user, name in sorted(sweeps):
        if row := known.get((user, name)):
            row.seen_at = now if now - row.seen_at > _TOUCH_SECONDS else row.seen_at
        elif counts[user] < _MOST:
            counts[user] += 1
            known[user, name] = MemberSweep(user=user, name=name, seen_at=now)
            session.add(known[user, name])
    return known.keys() & sweeps


def expire(session: Session, now: float) -> None:
    has_jobs = exists().where(
        OPEN, col(Job.user) == MemberSweep.user, col(Job.stamped_sweep) == MemberSweep.name
    )
    old = select(MemberSweep).where(MemberSweep.seen_at < now - KEPT_SECONDS, ~has_jobs)
    for row in session.exec(old).all():
        session.exec(delete(Counter).where(col(Counter.sweep) == counter_key(row.user, row.name)))
        session.delete(row)
