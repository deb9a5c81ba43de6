"""Say what htco holds in a project's hidden folder, and delete what no sweep needs."""

import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.control.shipping.packing import DRAFT
from orchestrator.core.lifecycle.states import WorkFolder
from orchestrator.core.recovery.fallbacks import OLD_FOLDER_PREFIX, OWN_FOLDER_PREFIX
from orchestrator.core.sweeps.description import CARGO, HIDDEN, KEPT, LOGIN, TRIALS, Cargo, Description
from orchestrator.files import bundle_folders, call_packs, manifests
from orchestrator.host.home import Home
from orchestrator.inputs.mapped.folder import OLD_PLACE, OWNER, PLACE
from orchestrator.results import Holding
from orchestrator.store.database import Session, Store
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import kept_jobs
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import items, loading, parents, revisions, sweeps
from orchestrator.store.tables import Sweep

_OF_A_PROGRAM = re.compile(
    r"((?:call|function)-[0-9a-f]+)(?:\.py|\.reach)?|htco-(?:start|call)(-[0-9a-f]{12})(?:\.pyz)?"
)
_AT_WORK = "it is at work"
_DRAFT_SECONDS = 3600  # a command may still be packing into a younger one


@dataclass
class _Stock:
    """Some files that belong together, and what can be done about them."""

    name: str
    what: str
    paths: list[Path]
    users: Sequence[Sweep] = ()
    needless: list[Path] = field(default_factory=list)
    packs: dict[Path, set[str]] = field(default_factory=dict)  # with the attempts that each is to keep
    kept_because: str | None = None


def clean(home: Home, store: Store, folder: Path, name: str | None, *, dry_run: bool) -> list[Holding]:
    with store.read() as session:
        known = sweeps.all_with_hidden(session)
    # A project that has moved is taken up only by a command for one of its sweeps.
    here = [
        sweep for sweep in known if not os.path.isdir(its := sweep.description.folder) or folder.samefile(its)
    ]
    found = [
        *_of_maps(home, store, folder, here, known, name),
        *_of_manifests(folder, here),
        *_of_bundles(home, folder, known),
        *_of_trials(folder),
        *_of_reruns(folder, here, name),
        *_of_cargo(store, folder, here),
    ]
    return [_settle(store, one, dry_run=dry_run) for one in found if name in (None, one.name)]


def _settle(store: Store, stock: _Stock, *, dry_run: bool) -> Holding:
    before = _weight(stock.paths)
    files, size = _weight(stock.needless)
    for pack, wanted in stock.packs.items():
        size += call_packs.superseded_bytes(pack, wanted)
    if size + files and not dry_run:
        _free(store, stock)
        after = _weight(stock.paths)
        files, size = max(0, before[0] - after[0]), max(0, before[1] - after[1])
    return Holding(
        name=stock.name,
        what=stock.what,
        files=before[0],
        bytes=before[1],
        freed_files=files,
        freed_bytes=size,
        kept_because=stock.kept_because,
    )


def _free(store: Store, stock: _Stock) -> None:
    """Each change is a rename within a transaction, so that no retry can begin between the look and it."""

    def rename(source: Path, target: Path) -> bool:
        with store.write() as session:
            if is_untouched := all(_is_as_it_was(session, sweep) for sweep in stock.users):
                source.replace(target)
        return is_untouched

    for path in stock.needless:
        bin = path.with_name(f".deleted-{path.name}"[:200])
        with suppress(FileNotFoundError):
            if rename(path, bin):
                shutil.rmtree(bin) if bin.is_dir() and not bin.is_symlink() else bin.unlink()
    for pack, wanted in stock.packs.items():
        if call_packs.superseded_bytes(pack, wanted):
            draft = pack.with_name(f".draft-{os.getpid()}")
            try:
                call_packs.copy_wanted(pack, draft, wanted)
                rename(draft, pack)
            finally:
                draft.unlink(missing_ok=True)


def _is_as_it_was(session: Session, known: Sweep) -> bool:
    sweep = sweeps.if_present(session, known.id)
    is_same = sweep is not None and (sweep.edition, sweep.state) == (known.edition, known.state)
    return is_same and not jobs.open_jobs(session, known.schedd, sweep=known.id)


def _weight(paths: Iterable[Path]) -> tuple[int, int]:
    """Count the inodes and the bytes at and below these paths."""
    files = size = 0
    for path in paths:
        walk = () if path.is_symlink() else os.walk(path)
        for one in (path, *(Path(top, name) for top, folders, names in walk for name in (*folders, *names))):
            with suppress(OSError):
                size += one.lstat().st_size * (not one.is_dir())
                files += 1
    return files, size


def _is_at_work(sweep: Sweep) -> bool:
    return not sweep.state.is_final or sweep.refresh_asked_at is not None


def _is_in_use(mark: Path) -> bool:
    """The file names the process that is working in its folder."""
    with suppress(OSError):
        return bool(author := mark.read_text()) and not loading.has_died(author)
    return False


def _own(paths: Iterable[Path]) -> list[Path]:
    return sorted(path for path in paths if path.lstat().st_uid == os.geteuid())


def _of_maps(
    home: Home, store: Store, folder: Path, here: Sequence[Sweep], known: Sequence[Sweep], named: str | None
) -> Iterator[_Stock]:
    for private in _own(path for place in (PLACE, OLD_PLACE) for path in (folder / place).glob("*")):
        place = str(private.relative_to(folder))
        users = [sweep for sweep in here if sweep.description.map_folder == place]
        stock = _Stock(private.name, "results and logs", [private], users)
        marks = list(private.glob(f"{OWNER}*"))
        if any(map(_is_at_work, users)) or any(map(_is_in_use, marks)):
            stock.kept_because = _AT_WORK
        elif any(mark.name != f"{OWNER}{home.id}" for mark in marks):
            stock.kept_because = "another state folder has used it"
        elif users:
            _find_superseded(store, stock)
        elif owner := next((one for one in known if one.description.map_folder == place), None):
            stock.kept_because = f"it may be that of {owner.name}, which ran in {owner.description.folder}"
        elif marks or named:
            stock.needless = [private]
        else:
            stock.kept_because = f"no sweep here has it; `htco clean {private.name}` deletes it"
        yield stock


def _find_superseded(store: Store, stock: _Stock) -> None:
    """An item needs its last good result, and what its last attempt has left."""
    (private,) = stock.paths
    with store.read() as session:
        descriptions = [sweep.description for sweep in stock.users]
        for sweep in stock.users:
            descriptions += (one.description for one in revisions.of_results(session, sweep))
        totals = {sweep.id: items.total(session, sweep.id) for sweep in stock.users}
        is_read = any(
            _is_at_work(child) for sweep in stock.users for child in parents.children(session, sweep)
        )
    used = {name for one in descriptions for name in (one.function, one.macros.get(LOGIN))}
    for path in private.iterdir():
        is_old_program = (found := _OF_A_PROGRAM.fullmatch(path.name)) and (found[1] or found[2]) not in used
        if is_old_program or (path.name == call_packs.UNPACKED and not is_read):
            stock.needless.append(path)
    for pack, span in call_packs.all_in(private):
        stock.packs[pack] = set()
        for key, total in totals.items():
            with store.read() as session:
                stamps = attempts.telling_stamps(session, key, range(span.start, min(total, span.stop)))
            stock.packs[pack] |= {f"{index} {stamp}" for index, stamp in stamps}
    if records := [sweep.name for sweep in stock.users if sweep.replaced_at]:
        stock.kept_because = f"some is that of {', '.join(records)}, until `htco forget`"


def _of_manifests(folder: Path, here: Sequence[Sweep]) -> Iterator[_Stock]:
    """Release 0.2.0 left them in the project's own folder, where only a known merge's are taken for ours."""
    merges = {sweep.name: sweep for sweep in here if sweep.parent_ids}
    found: dict[str, list[Path]] = {}
    for path in _own(
        path for place in (folder, folder / HIDDEN) for path in place.glob(f"*{manifests.SUFFIX}*")
    ):
        if whole := re.fullmatch(rf"(.+?)(\.\d+)?{manifests.SUFFIX}(\.sent|\.[0-9a-f]+\.part)?", path.name):
            longer = whole[1] + (whole[2] or "")
            name = longer if longer in merges and not merges[longer].replaced_at else whole[1]
            if name in merges or path.parent != folder:
                found.setdefault(name, []).append(path)
    for name, paths in found.items():
        users = [sweep for sweep in here if sweep.name == name]
        is_needed = any(map(_is_at_work, users))
        yield _Stock(
            name, "manifests", paths, users, [] if is_needed else paths, {}, _AT_WORK if is_needed else None
        )


def _of_bundles(home: Home, folder: Path, known: Sequence[Sweep]) -> Iterator[_Stock]:
    for path in _own(
        path
        for prefix in (OWN_FOLDER_PREFIX, OLD_FOLDER_PREFIX)
        for path in folder.glob(f"{prefix}{home.id}-*")
    ):
        users = [sweep for sweep in known if path.name.endswith(f"-{sweep.id}")]
        stock = _Stock(users[0].name if users else path.name, "bundles", [path], users)
        if any(_is_at_work(sweep) or sweep.work_folder is not WorkFolder.NONE for sweep in users):
            stock.kept_because = _AT_WORK
        elif any(map(bundle_folders.may_hold_output, bundle_folders.bundles_in(path))):
            stock.kept_because = f"{path.relative_to(folder)} has jobs' output that was never delivered"
        else:
            stock.needless = [path]
        yield stock


def _of_cargo(store: Store, folder: Path, here: Sequence[Sweep]) -> Iterator[_Stock]:
    """All of it is made anew when it is needed. A job that is kept for its checkpoint needs it as it is."""
    with store.read() as session:
        at_work = [sweep for sweep in here if _is_at_work(sweep) or kept_jobs.of_sweep(session, sweep.id)]
        theirs = [one.description for sweep in at_work for one in revisions.of_sweep(session, sweep)]
    theirs += (sweep.description for sweep in at_work)
    needed = {path for one in theirs for path in _files_of(one)}
    has_jobs = any(one.cargo != Cargo() for one in theirs)
    stocks: dict[str, _Stock] = {}
    for path in _own((folder / CARGO).glob("*")):
        user = next((sweep for sweep in reversed(here) if path.name in _files_of(sweep.description)), None)
        name = user.name if user else os.path.basename(CARGO)
        stock = stocks.setdefault(
            name, _Stock(name, "what jobs are sent", [], [one for one in here if one not in at_work])
        )
        stock.paths.append(path)
        is_draft = path.name.startswith(DRAFT) and time.time() - path.lstat().st_mtime < _DRAFT_SECONDS
        if is_draft or (path.name in needed if path.name.startswith("env-") else has_jobs):
            stock.kept_because = _AT_WORK
        else:
            stock.needless.append(path)
    yield from stocks.values()


def _files_of(description: Description) -> list[str]:
    packed = description.cargo.environment
    return [os.path.basename(path) for path in (*packed.archives, packed.inventory)] if packed else []


def _of_trials(folder: Path) -> Iterator[_Stock]:
    for path in _own((folder / TRIALS).glob("*")):
        is_needed = _is_in_use(path / HIDDEN / OWNER)
        name = path.name.rpartition(".")[0]
        yield _Stock(
            name,
            "a trial's files",
            [path],
            (),
            [] if is_needed else [path],
            {},
            _AT_WORK if is_needed else None,
        )


def _of_reruns(folder: Path, here: Sequence[Sweep], named: str | None) -> Iterator[_Stock]:
    for path in _own((folder / KEPT).glob("*")):
        users = [sweep for sweep in here if sweep.name == path.name]
        stock = _Stock(path.name, "earlier results", [path], users)
        if users:
            stock.kept_because = "no rerun has replaced them; `htco forget` ends that"
        elif named:
            stock.needless = [path]
        else:
            stock.kept_because = f"no sweep here has it; `htco clean {path.name}` deletes it"
        yield stock
