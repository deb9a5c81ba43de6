"""The poll's side of usage: it only drops samples and notes into an inbox."""

from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import delete, insert
from sqlmodel import Session, col, select

from orchestrator.core.usage.samples import Sample
from orchestrator.store.tables import Job, JobUsage, UsageGroup, UsageInbox, UsagePeriod

SAMPLE = TypeAdapter(Sample)


def deposit(
    session: Session, samples: Iterable[tuple[int, Sample]], notes: Iterable[tuple[int, str]], now: float
) -> None:
    """Each sample and each note comes with its `Job.id`."""
    rows: list[dict[str, Any]] = [
        {"job": job, "received_at": now, "sample": SAMPLE.dump_json(sample).decode(), "note": None}
        for job, sample in samples
    ]
    rows += [
        {"job": job, "received_at": now, "sample": None, "note": note}
        for job, note in notes
        if note.isascii() and note.isprintable()  # the probe's notes are, and a database may refuse others
    ]
    if rows:
        session.connection().execute(insert(UsageInbox), rows)


def forget(session: Session, jobs: Any) -> None:
    """Call before deleting the jobs; `jobs` selects their ids."""
    sweeps = select(Job.sweep_id).where(col(Job.id).in_(jobs))
    session.exec(delete(UsageGroup).where(col(UsageGroup.sweep_id).in_(sweeps)))
    for column in (col(UsageInbox.job), col(JobUsage.job), col(UsagePeriod.job)):
        session.exec(delete(column.class_).where(column.in_(jobs)))  # type: ignore[attr-defined]
