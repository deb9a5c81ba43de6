"""Store and erase whole sweeps, in short transactions so that other sweeps keep running.

Meanwhile the sweep is hidden under a name that tells which process is at work. If that process
dies, the next load clears up after it.
"""

import hashlib
import json
import os
import secrets
import socket
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import psutil
from pydantic_core import to_json
from sqlalchemy import delete
from sqlmodel import Session, col, select

from orchestrator.core.course import Course
from orchestrator.core.description import Description, Row
from orchestrator.core.states import ItemState, SweepState
from orchestrator.store import counters, jobs, moves
from orchestrator.store.database import Store
from orchestrator.store.tables import AvoidedHost, Counter, Item, ItemCount, Job, Revision, Sweep, SweepMove

_CHUNK_ROWS = 20_000
_CHUNK_BYTES = 8_000_000
_PAUSE_SECONDS = 0.1  # SQLite's waiters look this often; back-to-back transactions would starve them

# Plain SQL, so that rows are serialized once for both the digest and the insert. SQLAlchemy's handling
# of parameters would also take longer than the inserts themselves.
_INSERT = 'INSERT INTO item (sweep_id, "index", rank, "row", state) VALUES (?, ?, ?, ?, ?)'


class Digest:
    """Tells "the same items again". Give it the stored description, and compare descriptions apart.

    The first release began each digest with these five fields of each block. Naming them here keeps its
    digests valid whatever `Block` gains. A row's empty fields are left out for the same reason.
    """

    def __init__(self, description: Description) -> None:
        blocks = [
            {
                "commands": block.commands,
                "first_index": block.first_index,
                "repeat": block.repeat,
                "literal": block.literal,
                "decisive": block.may_empty,
            }
            for block in description.blocks
        ]
        self._hash = hashlib.sha256(json.dumps([description.folder, blocks]).encode())

    def pass_through(self, rows: Iterable[Row]) -> Iterator[str]:
        for row in rows:
            data = to_json({name: value for name, value in vars(row).items() if value})
            self._hash.update(data)
            yield data.decode()

    def __str__(self) -> str:
        return self._hash.hexdigest()


def add_hidden(session: Session, **fields: Any) -> Sweep:
    sweep = Sweep(name=_hidden_name(), state=SweepState.LOADING, **fields)
    session.add(sweep)
    return sweep


def hide(session: Session, sweep: Sweep, now: float) -> None:
    session.exec(delete(Counter).where(col(Counter.sweep) == sweep.name))
    sweep.name = _hidden_name()
    moves.sweep(session, sweep, Course(SweepState.LOADING), now)


def _hidden_name() -> str:
    return f" {socket.gethostname()} {os.getpid()} {secrets.token_hex(4)}"


def add_items(store: Store, sweep_id: int, rows: Iterator[str]) -> None:
    insert = _INSERT if store.engine.dialect.paramstyle == "qmark" else _INSERT.replace("?", "%s")
    numbered = enumerate(rows)
    while True:
        chunk = []
        size = 0
        for index, row in islice(numbered, _CHUNK_ROWS):
            chunk.append((sweep_id, index, index, row, "pending"))
            if (size := size + len(row)) > _CHUNK_BYTES:
                break
        if not chunk:
            return
        with store.write() as session:
            session.connection().exec_driver_sql(insert, chunk)
            counters.count_items(session, sweep_id, ItemState.PENDING, len(chunk))


def erase(store: Store, sweep_id: int) -> None:
    """Remove a hidden sweep and all that belongs to it."""
    while True:
        with store.write() as session:
            if some_jobs := session.exec(select(Job.id).where(Job.sweep_id == sweep_id).limit(5000)).all():
                jobs.erase(session, some_jobs)
            else:
                mine = col(Item.sweep_id) == sweep_id
                beyond = session.exec(
                    select(Item.index).where(mine).order_by(col(Item.index)).offset(5 * _CHUNK_ROWS).limit(1)
                ).first()
                session.exec(delete(Item).where(mine, col(Item.index) < (beyond or 2**31 - 1)))
                if beyond is None:
                    for owned in (ItemCount, AvoidedHost, Revision, SweepMove):
                        session.exec(delete(owned).where(col(owned.sweep_id) == sweep_id))
                    session.exec(delete(Sweep).where(col(Sweep.id) == sweep_id))
                    return
        time.sleep(_PAUSE_SECONDS)


def erase_abandoned(store: Store) -> None:
    with store.read() as session:
        hidden = session.exec(select(Sweep.id, Sweep.name).where(Sweep.state == SweepState.LOADING)).all()
    for sweep_id, name in hidden:
        host, pid, _ = name.split()
        if host == socket.gethostname() and not psutil.pid_exists(int(pid)):
            erase(store, sweep_id)
