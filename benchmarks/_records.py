"""Give items that were written directly the record that a job would have left them."""

from orchestrator.files.records import looks
from orchestrator.store.records import records
from orchestrator.store.sweeps import items, revisions
from tests.service.rig import Rig


def share_one(rig: Rig, name: str) -> None:
    """All of the sweep's items and jobs get what its first item depends on."""
    sweep = rig.sweep(name)
    recipe = revisions.next_recipe(sweep)
    with rig.store.read() as session:
        scope, row = looks.scope_of(session, sweep), items.at(session, sweep.id, 0).row
    shared = looks.at(recipe, scope, [(0, row)]).found[0].shared
    with rig.store.write() as session:
        revision = revisions.keep(session, sweep, recipe, rig.clock())
        record = records.Keeper(session, sweep.id, rig.clock()).lasting(revision, shared, None, None)
        for statement in (
            f"UPDATE job SET revision = {revision} WHERE sweep_id = {sweep.id}",
            f"UPDATE item SET revision = {revision}, record = {record}"
            f" WHERE sweep_id = {sweep.id} AND state IN ('done', 'running')",
        ):
            session.connection().exec_driver_sql(statement)
