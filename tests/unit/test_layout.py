"""The source stays easy to find one's way in."""

import ast
from collections import Counter, defaultdict
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
SOURCES = [path for package in ("orchestrator", "workers") for path in (CHECKOUT / package).rglob("*.py")]
# Each is one thing of the glossary, which several layers show: as a row, as a view or as a handle.
IN_SEVERAL_LAYERS = {"Attempt", "Feed", "Item", "Job", "MemberSweep", "Meter", "Schedd", "Sweep"}


def top_level(path):
    return ast.parse(path.read_text()).body


def test_no_folder_has_more_than_twenty_files():
    assert [folder for folder, files in Counter(path.parent for path in SOURCES).items() if files > 20] == []


def test_a_class_name_means_one_thing():
    places = defaultdict(list)
    for path in SOURCES:
        for node in top_level(path):
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                places[node.name].append(path.name)
    assert {name for name, paths in places.items() if len(paths) > 1} == IN_SEVERAL_LAYERS


def test_tasks_keep_nothing_in_their_modules():
    """The test rig could not keep that apart for the two workers. It belongs in SQL, or else in `Memory`."""
    empty = ("{}", "[]", "set()")
    kept = [
        f"{path.name}:{node.lineno}"
        for path in SOURCES
        if path.parts[len(CHECKOUT.parts) + 1] in ("tasks", "runtime")
        for node in top_level(path)
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value and ast.unparse(node.value) in empty
    ]
    assert kept == []
