"""Find a sweep, read what it stores as values, and conclude it."""

import difflib
import shlex
from collections.abc import Sequence

from sqlalchemy import or_
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle import sweep_state
from orchestrator.core.lifecycle.states import Cause, ItemState, SweepState, WorkFolder
from orchestrator.core.submitting import placement
from orchestrator.core.sweeps.description import checkpoints, names_a_group
from orchestrator.core.sweeps.naming import Named
from orchestrator.errors import InputError
from orchestrator.store import moves
from orchestrator.store.polling import jobs
from orchestrator.store.status import trend
from orchestrator.store.sweeps import items
from orchestrator.store.tables import AvoidedHost, HandBatch, Item, Job, MemberSweep, Notice, Schedd, Sweep

VISIBLE = col(Sweep.state) != SweepState.LOADING
UNFINISHED = col(Sweep.state).in_([state for state in SweepState if not state.is_final]) & VISIBLE
_IS_REFRESHING = col(Sweep.refresh_asked_at).is_not(None)


def find(session: Session, name: str) -> Sweep | None:
    return session.exec(select(Sweep).where(Sweep.name == name, VISIBLE)).first()


def get(session: Session, name: str) -> Sweep:
    sweep = find(session, name) if name.isprintable() else None
    if sweep is None:
        close = difflib.get_close_matches(name, session.exec(select(Sweep.name).where(VISIBLE)).all(), n=1)
        hint = f"Did you mean {close[0]}?" if close else "`htco status` lists them."
        raise InputError(_whose_it_is(session, name) or f"There is no sweep named {name!r}. {hint}")
    return sweep


def _whose_it_is(session: Session, text: str) -> str | None:
    """Return a message if that is the name of a watched user's sweep or batch."""
    user, _, name = text.partition("/") if "/" in text else ("", "", text)
    found = {
        owner
        for table in ((MemberSweep, HandBatch) if text.isprintable() else ())
        for owner in session.exec(select(table.user).where(table.name == name))
        if user in ("", owner)
    }
    if not found:
        return None
    owners = sorted(found)[:5]
    ways = " or ".join(f"`htco status {shlex.quote(f'{owner}/{name}')}`" for owner in owners)
    return f"{name} belongs to {' and to '.join(owners)}, and is only watched here. {ways} shows it."


def names(session: Session) -> list[Named]:
    folder = col(Sweep.description)["folder"].as_string()
    return list(map(Named._make, session.exec(select(Sweep.name, Sweep.stem, folder).where(VISIBLE))))


def all_visible(session: Session) -> list[Sweep]:
    """Return all sweeps that are not hidden, oldest first."""
    return list(session.exec(select(Sweep).where(VISIBLE).order_by(col(Sweep.id))))


def all_with_hidden(session: Session) -> Sequence[Sweep]:
    return session.exec(select(Sweep).order_by(col(Sweep.id))).all()


def take_up(session: Session, sweep: Sweep, now: float) -> None:
    """Set a sweep going after a change to its items, or end it if that has left nothing to do."""
    has_work = any(count for state, count in items.counts(session, sweep.id).items() if not state.is_final)
    if has_work or sweep.update_id is not None:
        moves.sweep(session, sweep, sweep_state.with_new_work(sweep.explained_state, sweep.name), now)
    elif not sweep.state.is_final:
        conclude(session, sweep, now)
    else:
        counts = items.without_dropped(session, sweep.id, items.counts(session, sweep.id))
        moves.sweep(session, sweep, sweep_state.at_end(sweep.explained_state, counts), now)


def by_id(session: Session, sweep_id: int | None) -> Sweep:
    return session.get_one(Sweep, sweep_id)


def if_present(session: Session, sweep_id: int) -> Sweep | None:
    return session.get(Sweep, sweep_id)


def if_unfinished(session: Session, sweep_id: int) -> Sweep | None:
    """A command may have ended or forgotten the sweep since a task last looked."""
    return session.exec(select(Sweep).where(Sweep.id == sweep_id, UNFINISHED)).first()


def item(session: Session, sweep: Sweep, index: int) -> Item:
    total = sum(items.counts(session, sweep.id).values())
    if not 0 <= index < total:
        raise InputError(f"{sweep.name} has no item {index}. Its items are 0 to {total - 1}.")
    return session.get_one(Item, (sweep.id, index))


def unfinished(session: Session, schedd: str) -> list[Sweep]:
    return list(session.exec(select(Sweep).where(Sweep.schedd == schedd, UNFINISHED).order_by(col(Sweep.id))))


def to_refresh(session: Session, schedd: str) -> Sequence[Sweep]:
    query = select(Sweep).where(Sweep.schedd == schedd, VISIBLE, _IS_REFRESHING)
    return session.exec(query.order_by(col(Sweep.id))).all()


def recent(session: Session, schedd: str, since: float) -> Sequence[Sweep]:
    """The sweeps that have not ended before that time, other than mere records."""
    is_recent = or_(col(Sweep.finished_at).is_(None), col(Sweep.finished_at) > since)
    query = select(Sweep).where(Sweep.schedd == schedd, VISIBLE, is_recent, col(Sweep.replaced_at).is_(None))
    return session.exec(query.order_by(col(Sweep.id).desc())).all()


def busy_schedds(session: Session, home: str) -> set[str]:
    """Return the schedds with work for that service. A jobless sweep that waits for a person is no work."""
    at_work = or_(
        col(Sweep.state).in_((SweepState.ACTIVE, SweepState.CANCELLING)),
        (col(Sweep.state) == SweepState.WAITING) & col(Sweep.cause).is_(None),
        col(Sweep.cause) == Cause.CREDENTIAL,
        col(Sweep.update_id).is_not(None),
        (col(Sweep.work_folder) != WorkFolder.NONE) & col(Sweep.unreachable).is_(None),
        select(Job.id).where(Job.schedd == Sweep.schedd, jobs.OPEN, Job.sweep_id == Sweep.id).exists(),
    )
    busy = select(Sweep.schedd).join(Schedd).where(Schedd.home == home, UNFINISHED, at_work)
    untidy = select(Schedd.name).where(Schedd.home == home, col(Schedd.has_placeholder))
    notifying = select(Notice.schedd).join(Schedd).where(Schedd.home == home)
    refreshing = select(Sweep.schedd).join(Schedd).where(Schedd.home == home, VISIBLE, _IS_REFRESHING)
    return {name for query in (busy, untidy, notifying, refreshing) for name in session.exec(query)}


def changes_of(sweep: Sweep, item: Item) -> dict[str, str]:
    return changes_with(sweep, item.changes)


def changes_with(sweep: Sweep, own: dict[str, str] | None) -> dict[str, str]:
    """The submit commands that replace the file's: from `set`, from `retry` or recovery, and from options."""
    changes = sweep.changes | (own or {})
    options = sweep.options
    if options.timeout:
        # HTCondor ignores allowed_execute_duration for a job that starts within its shadow's first second.
        limit = str(options.timeout)
        if checkpoints(sweep.description, changes):  # a shorter limit of its own only ends one of its runs
            its = changes.get("allowed_job_duration", f"$(allowed_job_duration:{limit})")
            limit = f"min({{{its}, {limit}}})"
        changes["allowed_job_duration"] = limit
    if options.accounting_group and not names_a_group(sweep.description, changes):
        changes["accounting_group"] = options.accounting_group
    if options.per_host or options.whole_machine:
        cpus = changes.get("request_cpus", "$(request_cpus:1)")
        changes["request_cpus"] = placement.request_cpus(cpus, options.per_host)
    return changes


def avoided_hosts(session: Session, sweep: Sweep, now: float) -> dict[str, int]:
    hosts = session.exec(select(AvoidedHost).where(AvoidedHost.sweep_id == sweep.id, AvoidedHost.until > now))
    return {host.host: int(host.until) for host in hosts}


def why_avoided(session: Session, sweep: Sweep, now: float) -> dict[str, str]:
    hosts = session.exec(select(AvoidedHost).where(AvoidedHost.sweep_id == sweep.id, AvoidedHost.until > now))
    return dict(sorted((host.host, host.reason) for host in hosts))


def has_ever_avoided(session: Session, sweep: Sweep) -> bool:
    return session.exec(select(AvoidedHost).where(AvoidedHost.sweep_id == sweep.id)).first() is not None


def avoid_host(session: Session, sweep: Sweep, host: str, until: float, reason: str) -> None:
    session.merge(AvoidedHost(sweep_id=sweep.id, host=host, until=until, reason=reason))
    sweep.ad_edition += 1


def hosts_to_avoid(
    of_sweep: dict[str, int], of_item: dict[str, int] | None, now: float
) -> tuple[tuple[str, int], ...]:
    """The sweep's list replaces the item's own, since together they might exclude the whole pool."""
    return tuple(sorted((host, until) for host, until in (of_sweep or of_item or {}).items() if until > now))


def cancel_pending(session: Session, sweep: Sweep) -> bool:
    """Cancel as many pending items as one transaction may, and return whether more may be left."""
    pending = select(Item.index).where(Item.sweep_id == sweep.id, Item.state == ItemState.PENDING)
    some = col(Item.index).in_(pending.limit(items.AT_ONCE))
    moved = moves.items(
        session, sweep.id, ItemState.PENDING, ItemState.CANCELLED, some, cause=Cause.CANCELLED
    )
    return moved == items.AT_ONCE


def conclude(session: Session, sweep: Sweep, now: float) -> None:
    """Note how far the sweep has come, and end it if every item has ended."""
    counts = items.counts(session, sweep.id)
    trend.note(session, sweep, counts, now)
    has_ended = not any(count for state, count in counts.items() if not state.is_final)
    # No task looks at a sweep again once it has ended, so nothing may be left to do.
    if has_ended and sweep.work_folder is WorkFolder.NONE and sweep.update_id is None:
        moves.sweep(
            session,
            sweep,
            sweep_state.at_end(sweep.explained_state, items.without_dropped(session, sweep.id, counts)),
            now,
        )


def newest_first(session: Session, *, finished: int) -> tuple[list[Sweep], list[str]]:
    """Return all unfinished sweeps and the last `finished` to end, and the names of the older ones."""
    order = (col(Sweep.finished_at).desc().nulls_first(), col(Sweep.id).desc())
    listed = session.exec(select(Sweep.name, Sweep.state, Sweep.id).where(VISIBLE).order_by(*order)).all()
    whole = sum(not SweepState(state).is_final for _, state, _ in listed) + finished
    return [session.get_one(Sweep, key) for _, _, key in listed[:whole]], [
        name for name, _, _ in listed[whole:]
    ]


def may_have_checkpoint(sweep: Sweep, job: Job) -> bool:
    """`retry` can give one item a checkpoint_exit_code, which only its job then shows."""
    return jobs.trace_of(job).checkpoint is not None or checkpoints(sweep.description, sweep.changes)
