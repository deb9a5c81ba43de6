"""Store and erase whole sweeps, in short transactions so that other sweeps keep running.

Meanwhile the sweep is hidden under a name that tells which process is at work. If that process
dies, the next load clears up after it.
"""

import os
import secrets
import socket
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import psutil
from sqlalchemy import delete
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle import sweep_state
from orchestrator.core.lifecycle.states import ItemState, SweepState
from orchestrator.core.lifecycle.sweep_state import ExplainedState
from orchestrator.core.sweeps.description import Row
from orchestrator.core.sweeps.updating import as_text
from orchestrator.store import bulk, counters, moves
from orchestrator.store.database import Store
from orchestrator.store.polling import jobs
from orchestrator.store.sweeps import items
from orchestrator.store.tables import (
    AvoidedHost,
    Counter,
    GroupMember,
    Item,
    ItemCount,
    Job,
    Record,
    Revision,
    Sweep,
    WrittenFiles,
)

_ERASED_JOBS = 15_000  # in one transaction
_CHUNK_ROWS = 20_000
_CHUNK_BYTES = 8_000_000

NewItem = tuple[int, float, str]  # its index, its rank, and its row as text


def add_hidden(session: Session, **fields: Any) -> Sweep:
    sweep = Sweep(name=author_name(), state=SweepState.LOADING, **fields)
    session.add(sweep)
    return sweep


def reveal(session: Session, sweep: Sweep, name: str, now: float) -> None:
    sweep.name = name
    sweep.created_at = now
    moves.sweep(session, sweep, sweep_state.ACTIVE, now)


def hide(session: Session, sweep: Sweep, now: float) -> None:
    session.exec(delete(Counter).where(col(Counter.sweep) == sweep.name))
    sweep.name = author_name()
    moves.sweep(session, sweep, ExplainedState(SweepState.LOADING), now)


def author_name() -> str:
    """Return a name for this process. No sweep can have such a name, since it starts with a blank."""
    return f" {socket.gethostname()} {os.getpid()} {secrets.token_hex(4)}"


def has_died(author: str) -> bool:
    host, pid, _ = author.split()
    return host == socket.gethostname() and not psutil.pid_exists(int(pid))


def add_items(store: Store, sweep: Sweep, rows: Iterable[Row]) -> None:
    """The sweep must be hidden."""
    new = ((index, index, as_text(row)) for index, row in enumerate(rows))
    for chunk in _in_chunks(new):
        with store.write() as session:
            insert_items(session, sweep, chunk)


def _in_chunks(new: Iterator[NewItem]) -> Iterator[list[NewItem]]:
    while True:
        chunk = []
        size = 0
        for item in islice(new, _CHUNK_ROWS):
            chunk.append(item)
            if (size := size + len(item[2])) > _CHUNK_BYTES:
                break
        if not chunk:
            return
        yield chunk


def insert_items(session: Session, sweep: Sweep, chunk: list[NewItem], *, added: bool = False) -> None:
    alike = (sweep.id, str(ItemState.PENDING), str(items.fresh_start(sweep)["demand"]), added)
    columns = 'item (sweep_id, state, demand, added, "index", rank, "row")'
    bulk.insert(session, columns, [alike + one for one in chunk])
    counters.count_items(session, sweep.id, ItemState.PENDING, len(chunk))


def erase(store: Store, sweep_id: int) -> None:
    """Remove a hidden sweep and all that belongs to it."""
    while True:
        with store.write() as session:
            its_jobs = select(Job.id).where(Job.sweep_id == sweep_id).order_by(col(Job.ended_at), col(Job.id))
            if session.exec(its_jobs.limit(1)).first():
                jobs.erase(session, its_jobs.limit(_ERASED_JOBS))
            else:
                mine = col(Item.sweep_id) == sweep_id
                beyond = session.exec(
                    select(Item.index).where(mine).order_by(col(Item.index)).offset(5 * _CHUNK_ROWS).limit(1)
                ).first()
                session.exec(delete(Item).where(mine, col(Item.index) < (beyond or 2**31 - 1)))
                if beyond is None:
                    for owned in (GroupMember, ItemCount, AvoidedHost, Revision, Record, WrittenFiles):
                        session.exec(delete(owned).where(col(owned.sweep_id) == sweep_id))
                    session.exec(delete(Sweep).where(col(Sweep.id) == sweep_id))
                    return
        store.give_way()


def erase_abandoned(store: Store) -> None:
    with store.read() as session:
        hidden = session.exec(select(Sweep.id, Sweep.name).where(Sweep.state == SweepState.LOADING)).all()
    for sweep_id, name in hidden:
        if has_died(name):
            erase(store, sweep_id)
