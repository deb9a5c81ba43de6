"""Which sweep a command means, and which sweeps are its parents."""

import logging
import os
from collections.abc import Callable, Mapping
from typing import Any

from orchestrator.control.intake import moved_projects
from orchestrator.core.sweeps import naming
from orchestrator.core.sweeps.naming import Named
from orchestrator.errors import InputError
from orchestrator.options import OF_PARENTS, Options
from orchestrator.store.database import Store
from orchestrator.store.sweeps import edits, large_updates, parents, sweeps, updates
from orchestrator.store.tables.sweeps import Sweep

log = logging.getLogger(__name__)


def meant(store: Store, name: str, folder: str, *, may_write: bool = True) -> str:
    """In a project that has its own sweep of this name, the name means that one."""
    if may_write:
        moved_projects.take_up(store, name, folder)
    with store.read() as session:
        return naming.meant(name, folder, sweeps.names(session))


def name_for(store: Store, stem: str | None, folder: str, given: str | None) -> Named:
    """`stem` is the submit file's name without its suffix, and `given` the name that the user chose."""
    stem = naming.made_safe(stem or "") if given is None else given
    if not naming.NAME.fullmatch(stem):
        fault = "The sweep has no name" if given is None else f"{given!r} cannot be a sweep's name"
        raise InputError(
            f"{fault}. Give one of up to 100 letters, digits and `._+@-`, starting with a letter or digit."
        )
    moved_projects.take_up(store, stem, folder)
    with store.read() as session:
        known = sweeps.names(session)
    name = naming.for_file(stem, folder, known)
    named = next((sweep for sweep in known if sweep.name == name), None)
    other = next((sweep.folder for sweep in known if sweep.name == stem), None)
    if name != stem and given and not named:
        raise InputError(f"There is a sweep named {stem} already, in {other}. Give this one another --name.")
    if name != stem:
        why = f", since {stem} is a sweep in {other}" if other else ""
        log.warning("This folder's sweep is named %s%s.", name, why)
    return named or Named(name, stem, folder)


def with_own_parents(
    store: Store, options: Mapping[str, Any], child: Named, keeps: Sweep | None
) -> dict[str, Any]:
    """In a second project, `--after parts` must not merge the first project's parts."""

    def own(parent: Any) -> Any:
        if not isinstance(parent, str) or (keeps and parent in keeps.options.parents):
            return parent
        if (name := meant(store, parent, child.folder)) != parent:
            log.warning("It comes after %s, which is this folder's %s.", name, parent)
        return name

    given = {key: value for key in ("after", "after_each") if (value := options.get(key))}
    owned = {
        key: list(map(own, value)) if isinstance(value, list | tuple) else own(value)
        for key, value in given.items()
    }
    return {**options, **owned}


def parents_meant(store: Store, given: Mapping[str, Any]) -> tuple[Options, list[Sweep]]:
    """Read only the options about parents, and find those as seen from the current folder."""
    options = Options().updated({name: given[name] for name in OF_PARENTS if name in given})
    names = [meant(store, name, os.getcwd()) for name in options.parents]
    with store.read() as session:
        return options, [sweeps.get(session, name) for name in names]


def parents_so_far(store: Store, stem: str, folder: str) -> tuple[Options, list[Sweep]]:
    """The parents of this folder's sweep for a submit file, if it has one."""
    with store.read() as session:
        name = naming.own_name(naming.made_safe(stem), folder, sweeps.names(session))
        sweep = sweeps.find(session, name) if name else None
        found = parents.linked_or_remade(session, sweep) if sweep and not sweep.description.map_folder else []
    if not (sweep and found and all(found)):
        return Options(), []
    log.info("As the sweep %s does, it comes after %s.", sweep.name, ", ".join(sweep.options.parents))
    return sweep.options, parents.all_of(sweep, found)


def parents_for(
    store: Store, name: str, options: Options, keeps: Sweep | None, clock: Callable[[], float]
) -> list[Sweep]:
    """A name is looked up once. From then on a sweep keeps its parents, whoever else gets their names."""
    if name in options.parents:
        raise InputError(f"{name} cannot wait for itself. Give the merge another name with --name.")
    with store.read() as session:
        if keeps and options.parents == keeps.options.parents:
            found = parents.all_of(keeps, parents.linked_or_remade(session, keeps))
        else:
            found = [sweeps.get(session, parent) for parent in options.parents]
            for stage in (one for parent in found for one in parents.upstream(session, parent)):
                if name in stage.options.parents:
                    raise InputError(
                        f"{stage.name} comes after {name}, which would so wait for itself. "
                        "Give this sweep another name with --name."
                    )
    for parent in found:  # a child is sized by all of their items
        large_updates.finish(store, parent.id, clock)
    return found


def renew(store: Store, known: Sweep, now: float) -> Sweep:
    """Its own command was given again. Only that makes it follow a parent that was forgotten and run anew."""
    landmarks = moved_projects.landmarks(known.description.folder)
    with store.write() as session:
        sweep = sweeps.by_id(session, known.id)
        edits.set_landmarks(sweep, landmarks)
        found = parents.linked_or_remade(session, sweep)
        if all(found) and not all(parents.linked(session, sweep)) and not sweep.replaced_at:
            edits.set_parents(sweep, parents.all_of(sweep, found))
            edits.note_edit(sweep, now)
            updates.follow_new_parents(session, sweep, now)
        updates.catch_up(session, sweep, now)
        return sweep
