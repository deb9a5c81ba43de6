"""The tables of moves, and that nothing goes round them."""

import ast
from itertools import product

import pytest

from orchestrator.core.lifecycle import transitions
from orchestrator.core.lifecycle.states import (
    LIVE_ATTEMPT_STATES,
    AttemptState,
    Demand,
    ItemState,
    JobState,
    NextStep,
    PlanState,
    SweepState,
    WorkFolder,
)
from orchestrator.store import moves, tables
from workers.runtime import reactions
from workers.tasks.catalog import TASKS

KINDS = {
    SweepState: "loading",
    ItemState: "pending",
    JobState: "submitting",
    NextStep: "followed",
    WorkFolder: "none",
    Demand: "ready",
    PlanState: "unheard",
    AttemptState: "live",
}


@pytest.mark.parametrize(("kind", "first"), KINDS.items())
def test_every_state_can_be_reached_from_the_first(kind, first):
    reached = {kind(first)}
    for _ in kind:
        reached |= {new for old, new in product(reached, kind) if transitions.allows(old, new)}
    assert reached == set(kind)


def test_a_job_that_has_ended_or_is_closed_never_moves_again():
    for old in [
        *(state for state in JobState if state.is_final),
        NextStep.CLOSED,
        *set(AttemptState) - set(LIVE_ATTEMPT_STATES),
    ]:
        assert [new for new in type(old) if transitions.allows(old, new)] == [old]


def test_an_item_that_has_ended_can_only_start_afresh_be_dropped_or_get_its_result_back():
    for old, new in product(ItemState, ItemState):
        is_dropped = new is ItemState.CANCELLED and old is not ItemState.DONE
        if old.is_final and new not in (old, ItemState.PENDING, ItemState.DONE) and not is_dropped:
            with pytest.raises(transitions.IllegalMoveError):
                transitions.check(old, new)


def test_reactions_name_moves_and_tasks_that_exist():
    labels = {transitions.label(state) for kind in KINDS for state in kind}
    assert set(reactions.REACTIONS) - labels == {moves.NOTICE_POSTED}
    assert {task for tasks in reactions.REACTIONS.values() for task in tasks} < set(TASKS)
    assert sorted([*reactions.AT_THE_SCHEDD, *reactions.BESIDE_IT, *reactions.FOR_THE_GROUP]) == sorted(TASKS)


def attributes(root, *, but):
    """Every `x.name` in the source, outside the files and folders that start like one of `but`."""
    for path in (path for package in ("orchestrator", "workers") for path in (root / package).rglob("*.py")):
        name = str(path.relative_to(root))
        if not name.startswith(but):
            nodes = ast.walk(ast.parse(path.read_text()))
            yield from ((f"{name}:{node.lineno}", node) for node in nodes if isinstance(node, ast.Attribute))


def test_only_the_one_writer_assigns_state(pytestconfig):
    """The core works on values of its own, which that writer then stores."""
    found = attributes(pytestconfig.rootpath, but=("orchestrator/core/", "orchestrator/store/moves.py"))
    assigned = [
        at
        for at, node in found
        if node.attr in ("state", "next_step", "order", "demand", "work_folder")
        and isinstance(node.ctx, ast.Store)
    ]
    assert assigned == []


def test_only_the_store_assigns_any_column(pytestconfig):
    """The folders left out cannot import the tables, and `self` is never a row outside the store."""
    columns = {column.name for table in tables.Sweep.metadata.tables.values() for column in table.columns}
    assert len(columns) > 100
    elsewhere = ("orchestrator/store/", "orchestrator/core/", "orchestrator/probe/", "orchestrator/inputs/")
    assigned = [
        at
        for at, node in attributes(pytestconfig.rootpath, but=elsewhere)
        if node.attr in columns
        and isinstance(node.ctx, ast.Store)
        and getattr(node.value, "id", "") != "self"
    ]
    assert assigned == []


def test_only_the_store_uses_a_session(pytestconfig):
    found = attributes(
        pytestconfig.rootpath, but=("orchestrator/store/", "workers/web/page/gate.py")
    )  # Flask's
    assert [at for at, node in found if getattr(node.value, "id", None) == "session"] == []
