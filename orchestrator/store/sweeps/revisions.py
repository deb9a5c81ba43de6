"""What each job was submitted with, so that a later change to its sweep does not rewrite the past."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict

from sqlmodel import Session, col, select

from orchestrator.core.sweeps.description import Recipe
from orchestrator.store.sweeps import sweeps
from orchestrator.store.tables import Item, Revision, Sweep


def keep(session: Session, sweep: Sweep, recipe: Recipe, now: float) -> int:
    """Return the id of the revision with this content, storing it unless it is there already."""
    content = [asdict(recipe.description), recipe.changes, recipe.expect]
    digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()
    known = select(Revision.id).where(Revision.sweep_id == sweep.id, Revision.digest == digest)
    if (key := session.exec(known).first()) is not None:
        return key
    revision = Revision(
        sweep_id=sweep.id,
        digest=digest,
        description=recipe.description,
        changes=recipe.changes,
        expect=list(recipe.expect),
        created_at=now,
    )
    session.add(revision)
    session.flush()
    return revision.id


def by_id(session: Session, key: int) -> Revision:
    return session.get_one(Revision, key)


def without_records(session: Session, sweep: Sweep) -> Sequence[int]:
    """The revisions of the jobs that earlier releases submitted."""
    return session.exec(
        select(Revision.id).where(Revision.sweep_id == sweep.id, col(Revision.programs).is_not(None))
    ).all()


def of_sweep(session: Session, sweep: Sweep) -> Sequence[Revision]:
    return session.exec(select(Revision).where(Revision.sweep_id == sweep.id)).all()


def of_results(session: Session, sweep: Sweep) -> Sequence[Revision]:
    """The revisions that items' last good results were made with."""
    used = select(Item.revision).where(Item.sweep_id == sweep.id).distinct()
    return session.exec(select(Revision).where(col(Revision.id).in_(used))).all()


def next_recipe(sweep: Sweep, own_changes: dict[str, str] | None = None) -> Recipe:
    """What an item's next job is to run."""
    changes = sweeps.changes_with(sweep, own_changes)
    return Recipe(sweep.description, changes, sweep.first_cluster, sweep.options.expect)


def recipe_in(revision: Revision, sweep: Sweep) -> Recipe:
    """Patterns that the sweep got only later serve for finding earlier jobs' files too."""
    expect = revision.expect or sweep.options.expect
    return Recipe(revision.description, revision.changes, sweep.first_cluster, expect)


def recipe_at(session: Session, sweep: Sweep, revision: int | None) -> Recipe:
    return recipe_in(session.get_one(Revision, revision), sweep)
