"""What each job was submitted with, so that a later change to its sweep does not rewrite the past."""

import hashlib
import json
from dataclasses import asdict

from sqlmodel import Session, select

from orchestrator.core.description import Description, Recipe
from orchestrator.store import sweeps
from orchestrator.store.tables import Item, Job, Revision, Sweep


def keep(session: Session, sweep: Sweep, description: Description, changes: dict[str, str]) -> int:
    """The id of the revision with this content, which is stored unless it is there already."""
    digest = hashlib.sha256(json.dumps([asdict(description), changes]).encode()).hexdigest()
    known = select(Revision.id).where(Revision.sweep_id == sweep.id, Revision.digest == digest)
    if (key := session.exec(known).first()) is not None:
        return key
    revision = Revision(sweep_id=sweep.id, digest=digest, description=description, changes=changes)
    session.add(revision)
    session.flush()
    return revision.id


def recipe_of(session: Session, sweep: Sweep, item: Item, job: Job | None) -> Recipe:
    """What the job ran. Without one, what the item's next job would."""
    if job is None:
        return Recipe(sweep.description, sweeps.changes_of(sweep, item), sweep.first_cluster)
    return recipe_at(session, sweep, job.revision, item.changes)


def recipe_at(
    session: Session, sweep: Sweep, revision: int | None, own_changes: dict[str, str] | None
) -> Recipe:
    """The first release kept no revisions. For its jobs, the item's own changes go on the earliest one."""
    if revision is not None:
        kept = session.get_one(Revision, revision)
        return Recipe(kept.description, kept.changes, sweep.first_cluster)
    first = session.exec(select(Revision).where(Revision.sweep_id == sweep.id, Revision.digest == "")).first()
    source = first or sweep
    return Recipe(source.description, source.changes | (own_changes or {}), sweep.first_cluster)
