"""Look at items' dependencies: before a submit, again later, and for a result that no job has just made."""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from orchestrator.core.records import patterns, sealing
from orchestrator.core.records.outputs import OwnOutput
from orchestrator.core.records.patterns import Ignored
from orchestrator.core.records.record import (
    SENT,
    UNREACHED,
    Checkout,
    Dependencies,
    Dependency,
    Fingerprint,
    ItemEntry,
    Use,
    result_number,
)
from orchestrator.core.sweeps.description import Recipe, Row
from orchestrator.core.units import MIB
from orchestrator.files import products
from orchestrator.files.products import Files
from orchestrator.files.records.disk import Disk
from orchestrator.files.records.finder import Finder, ItemDependencies, Scope
from orchestrator.store.database import Session, Store
from orchestrator.store.records import records
from orchestrator.store.sweeps import items, parents, revisions, selection
from orchestrator.store.sweeps.shares import Shares
from orchestrator.store.tables import Sweep
from orchestrator.system.patience import patiently

READ_BYTES = 64 * MIB  # of data in one look before a submit, which the poll waits for
_GIT_SECONDS = 10


def scope_of(session: Session, sweep: Sweep) -> Scope:
    total = items.total(session, sweep.id)
    examples = selection.load(session, sweep, sorted({0, total // 2, total - 1}))
    theirs = OwnOutput()
    for other in parents.upstream(session, sweep)[:-1] if sweep.options.follows_parents else ():
        theirs |= records.written(session, other.id)
    return Scope(
        options=sweep.options,
        examples=[(item.index, item.row) for item in examples],
        written=records.written(session, sweep.id),
        of_others=theirs.sure | theirs.likely,
    )


class BatchLook(NamedTuple):
    found: dict[int, ItemDependencies]  # by index
    written: OwnOutput
    named: OwnOutput  # of those, the streams and outputs that the description names


def at(
    recipe: Recipe, scope: Scope, rows: Sequence[tuple[int, Row]], read_bytes: float = READ_BYTES
) -> BatchLook:
    def look() -> BatchLook:
        finder = Finder(recipe, scope, Disk(read_bytes))
        found = {index: finder.of(index, row) for index, row in rows}
        return BatchLook(found, finder.written, finder.described)

    return patiently(look)


def again(then: Dependencies, disk: Disk, ignored: Ignored, known: Iterable[Dependency] = ()) -> Dependencies:
    """The same files as they are now, and those that are new in their places. Call it inside `patiently`."""
    files = {file.path: _again(file, disk, ignored.folder) for file in then.files}
    others = {file.path for file in known} if then.places else set()
    for place in then.places:
        with suppress(OSError):
            for path in disk.listing(place.pattern).files:
                if path not in files and path not in others and not ignored.match(path):
                    files[path] = disk.dependency(path, place.use, is_listed=True)
    return replace(then, files=tuple(sorted(files.values())))


def _again(file: Dependency, disk: Disk, project: str) -> Dependency:
    if file.fingerprint.signature == SENT:
        return file
    try:
        now = disk.fingerprint_again(file, project)
        # The look before the submit may have had no time to read it.
        if now.is_by_time and not file.is_listed and now.has_signature_of(file.fingerprint):
            now = disk.fingerprint(file.path, file.use)
    except OSError:
        now = Fingerprint(UNREACHED)
    return file._replace(fingerprint=now)


def made(files: Files, prints: Sequence[str], recipe: Recipe, otherwise: object) -> int:
    """Results count as the same only if they are expected, and small enough to be known by their content."""
    if not recipe.expect or not all(one and ":" not in one for one in prints):
        return result_number(otherwise)
    return result_number(
        [
            (os.path.relpath(path, recipe.description.folder), one)
            for path, one in zip(files.results, prints, strict=True)
        ]
    )


def checkout(folder: str, then: Dependencies) -> Checkout:
    """The tree is also dirty if git does not know some of the code."""

    def git(*words: str) -> str:
        command = [
            "git",
            "--no-optional-locks",
            "--literal-pathspecs",
            "-c",
            "core.fsmonitor=false",
            "-C",
            folder,
            *words,
        ]
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_GIT_SECONDS,
            errors="replace",
        ).stdout.strip()

    commit = None
    with suppress(OSError, subprocess.SubprocessError):
        commit = git("rev-parse", "HEAD")
        code = [
            file.path for file in then.files if file.use is Use.CODE and file.path.startswith(folder + "/")
        ][:200]
        untracked = git("ls-files", "--others", "--exclude-standard", "--", *code) if code else ""
        return Checkout(commit, bool(untracked or git("status", "--porcelain", "--untracked-files=no")))
    return Checkout(commit)


def entries(
    store: Store,
    sweep: Sweep,
    recipe: Recipe,
    rows: Sequence[tuple[int, Row]],
    files: Mapping[int, Files],
    now: float,
) -> dict[int, ItemEntry]:
    """Record the present for results that are there already, as these files. The rows must ascend."""
    if not rows:
        return {}
    with store.read() as session:
        scope = scope_of(session, sweep)
        shares = Shares.of_sweep(session, sweep, parents.linked_or_remade(session, sweep))
        bases = shares.bases(session, range(rows[0][0], rows[-1][0] + 1))
    look = at(
        replace(recipe, description=replace(recipe.description, modules={})), scope, rows, 16 * READ_BYTES
    )
    shared = {id(one.shared): sealing.settled(one.shared) for one in look.found.values()}
    prints = patiently(
        lambda: {
            index: products.fingerprints(its, Disk(), are_expected=bool(recipe.expect))
            for index, its in files.items()
        }
    )
    found = {}
    with store.write() as session:
        revision = revisions.keep(session, sweep, recipe, now)
        keeper = records.Keeper(session, sweep.id, now)
        records.learn(session, sweep.id, look.written)
        for index, one in look.found.items():
            own = (one.own and sealing.settled(one.own)) or None
            found[index] = ItemEntry(
                record=keeper.lasting(revision, shared[id(one.shared)], own, None),
                own=own,
                outputs=prints[index],
                made=made(files[index], prints[index], recipe, (now, index)),
                basis=bases.get(index),
            )
    return found


def learnt(sealed: sealing.Sealed, scope: Scope, folder: str, row: Row, *, is_shared: bool) -> OwnOutput:
    """An item's own outputs are remembered only by their pattern, since there may be millions."""
    of_parents = patterns.Patterns(scope.of_others)
    if any(map(of_parents.match, sealed.outputs)):  # they were still at work
        sealed = sealed._replace(
            outputs=[path for path in sealed.outputs if not of_parents.match(path)], output_places=[]
        )
    in_places = patterns.Patterns(sealed.output_places)
    single = [patterns.escape(path) for path in sealed.outputs if not in_places.match(path)]
    likely = (
        patterns.of_siblings(path, folder, () if is_shared else row.params.values())
        for path in sealed.outputs
    )
    return OwnOutput(
        frozenset([*single, *sealed.output_places] if is_shared else ()), frozenset(likely), sealed.suspected
    )
