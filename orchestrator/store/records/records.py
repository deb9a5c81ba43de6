"""Store what attempts depend on, and hand it on to the items that they get done."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from sqlalchemy import bindparam, delete, update
from sqlmodel import Session, col, select

from orchestrator.core.records.outputs import OwnOutput
from orchestrator.core.records.record import Checkout, Dependencies, ItemEntry
from orchestrator.store.polling import jobs
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Attempt, Item, Job, Record, Sweep, WrittenFiles

_MOST_LIKELY = 500  # patterns; each is tried on every file that changes
_OF_ENTRY = [field.name for field in fields(ItemEntry)]


class Keeper:
    """Stores each set of dependencies once, however many items bring it in one transaction."""

    def __init__(self, session: Session, sweep_id: int, now: float) -> None:
        self._session = session
        self._sweep_id = sweep_id
        self._now = now
        self._kept: dict[tuple[int, int], tuple[Record, Dependencies]] = {}

    def record(self, revision: int, shared: Dependencies) -> Record:
        if (revision, id(shared)) not in self._kept:
            self._kept[revision, id(shared)] = (self._find_or_add(revision, shared), shared)
        return self._kept[revision, id(shared)][0]

    def lasting(
        self,
        revision: int,
        shared: Dependencies,
        own: Dependencies | None,
        checkout: Checkout | None,
        *,
        has_succeeded: bool = False,
    ) -> int:
        record = self.record(revision, shared)
        if not record.is_lasting or (own and not record.has_own) or has_succeeded > record.has_succeeded:
            record.is_lasting = True
            record.has_own |= bool(own)
            record.has_succeeded |= has_succeeded
            record.checkout = record.checkout or checkout
        return record.id

    def _find_or_add(self, revision: int, shared: Dependencies) -> Record:
        digest = hashlib.sha256(ascii((revision, shared)).encode()).hexdigest()
        known = select(Record).where(Record.sweep_id == self._sweep_id, Record.digest == digest)
        if record := self._session.exec(known).first():
            return record
        record = Record(
            sweep_id=self._sweep_id,
            digest=digest,
            revision=revision,
            code=shared.code,
            dependencies=shared,
            created_at=self._now,
        )
        self._session.add(record)
        self._session.flush()
        return record


def find(session: Session, key: int | None) -> Record | None:
    return None if key is None else session.get(Record, key)


def lasting_ids(session: Session, sweep_id: int) -> Sequence[int]:
    """The newest come first."""
    query = select(Record.id).where(Record.sweep_id == sweep_id, col(Record.is_lasting))
    return session.exec(query.order_by(col(Record.id).desc())).all()


def proven_code(session: Session, sweep_id: int) -> set[str]:
    """The programs with which a job of the sweep has ended well."""
    return set(
        session.exec(
            select(Record.code).where(Record.sweep_id == sweep_id, col(Record.has_succeeded)).distinct()
        )
    )


def _of_open_jobs(sweep: Sweep) -> Any:
    return select(Job.id).where(Job.schedd == sweep.schedd, jobs.OPEN, Job.sweep_id == sweep.id)


def in_use(session: Session, sweep: Sweep) -> Sequence[Record]:
    """The records of the sweep's open jobs."""
    keys = select(Attempt.record).where(col(Attempt.job).in_(_of_open_jobs(sweep)), items.IS_LIVE).distinct()
    return session.exec(select(Record).where(col(Record.id).in_(keys))).all()


def delete_spent(session: Session, sweep: Sweep) -> None:
    session.flush()
    keys = select(Attempt.record).where(
        col(Attempt.job).in_(_of_open_jobs(sweep)), items.IS_LIVE, col(Attempt.record).is_not(None)
    )
    spent = (col(Record.sweep_id) == sweep.id, ~col(Record.is_lasting), col(Record.id).not_in(keys))
    session.connection().execute(delete(Record).where(*spent))


def note_look(record: Record, altered: Iterable[str], checkout: Checkout | None, now: float) -> None:
    record.held_at = now
    record.altered = sorted({*record.altered, *altered})
    if record.altered:  # a job that is submitted once all is as before must not get this record
        record.digest = f"altered-{record.id}"
    record.checkout = record.checkout or checkout


def stop_vouching(record: Record) -> None:
    record.held_at = None


def hand_over(session: Session, job_keys: Collection[int], old: Record, new: Record) -> None:
    """Give these jobs' attempts a record that differs only in its files' signatures."""
    note_look(new, old.altered, old.checkout, old.held_at or 0)
    its = (col(Attempt.job).in_(list(job_keys)), col(Attempt.record) == old.id, items.IS_LIVE)
    session.connection().execute(update(Attempt).where(*its).values(record=new.id))


def note_attempts(session: Session, sweep_id: int, values: Mapping[int, Mapping[str, Any]]) -> None:
    """Set the same columns of each of these items' live attempts."""
    live = (col(Attempt.sweep_id) == sweep_id, items.IS_LIVE)
    alike: dict[int | None, list[int]] = defaultdict(list)
    rows = []
    for index, its in values.items():
        if any(value for name, value in its.items() if name != "record"):
            rows.append({"item": index, **its})
        else:
            alike[its["record"]].append(index)
    for indexes in alike.values():
        for among in items.among(indexes, col(Attempt.index)):
            session.connection().execute(update(Attempt).where(*live, among).values(dict(values[indexes[0]])))
    if rows:
        session.connection().execute(
            update(Attempt).where(*live, col(Attempt.index) == bindparam("item")), rows
        )


def enter(
    session: Session, sweep_id: int, entries: Mapping[int, ItemEntry], **others: Mapping[int, Any]
) -> None:
    """Give items the record of a new result. `others` has the values of further columns, by index."""
    rows = [
        {"item": index, "accepted": None}
        | {name: getattr(entry, name) for name in _OF_ENTRY}
        | {name: values[index] for name, values in others.items()}
        for index, entry in entries.items()
    ]
    if rows:
        its = (col(Item.sweep_id) == sweep_id, col(Item.index) == bindparam("item"))
        session.connection().execute(update(Item).where(*its), rows)


def enter_unseen(session: Session, attempt: Attempt, why: str) -> None:
    """The attempt has succeeded, and there can be no second look at its dependencies."""
    own = Dependencies(doubts={"": why})
    if record := find(session, attempt.record):
        record.is_lasting = record.has_own = True
    enter(session, attempt.sweep_id, {attempt.index: ItemEntry(record=attempt.record, own=own)})


def written(session: Session, sweep_id: int) -> OwnOutput:
    row = session.get(WrittenFiles, sweep_id)
    return row.written if row else OwnOutput()


def learn(session: Session, sweep_id: int, news: OwnOutput) -> None:
    known = written(session, sweep_id)
    room = max(0, _MOST_LIKELY - len(known.likely))
    likely = sorted(news.likely - known.likely)[:room]
    if likely or news.sure - known.sure or news.suspected.keys() - known.suspected.keys():
        both = known | news
        session.merge(
            WrittenFiles(
                sweep_id=sweep_id,
                sure=sorted(both.sure),
                likely=sorted([*known.likely, *likely]),
                suspected=both.suspected,
            )
        )
