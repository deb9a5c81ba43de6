"""Send a mapped item the dependencies that its record has found, each to its own path in the sandbox.

HTCondor keeps paths either for all of a job's files or for none. So the job is sent the content of folders
that hold links to those files. A list that items share has one such folder.
"""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from orchestrator.condor.language import macros, paths
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.submit import containers, wrap
from orchestrator.condor.submit.submission import Submission
from orchestrator.core.submitting.batches import Batch, Sent
from orchestrator.core.submitting.cargo import is_within
from orchestrator.core.sweeps.description import CARGO, GATHERED, HIDDEN, checkpoints

_OF_THE_JOB = ("initialdir", "transfer_input_files", "preserve_relative_paths")
_OWN_WAY_BACK = ("transfer_output_files", "transfer_output_remaps", "output_destination", "output_directory")


def gathered(batch: Batch) -> list[str] | None:
    """Patterns for the new files below the sandbox's top that come back, or None if HTCondor's rule holds."""
    description = batch.description
    commands = Commands(description.blocks[0].commands | dict(batch.changes))
    if (
        not description.cargo.has_dependencies
        or description.function
        or any(map(commands.text, _OWN_WAY_BACK))
    ):
        return None
    if checkpoints(description, batch.changes):  # HTCondor would take the list of outputs for its checkpoint
        return None
    if wrap.why_not_preceded(description):
        return None
    if description.is_as_at_home:
        return ["*"]
    names = (os.path.normpath(name).removeprefix(f"{description.folder}/") for name in batch.expect)
    # A name without a suffix may be a folder's. An image, which may lack bash, is not burdened on a guess.
    guesses = not (containers.image(commands.text) or commands.text("docker_image"))
    may_be_nested = (
        name for name in names if "/" in name or (guesses and not re.search(r"\.[A-Za-z]\w*$", name))
    )
    return [re.sub(r"\$\w*\([^)]*\)|[][\\?]", "*", name) for name in may_be_nested if name[0] != "/"] or None


def add(submission: Submission, batch: Batch, indexes: Sequence[int]) -> None:
    """Call it in the sweep's folder. Raises OSError."""
    folder = batch.description.folder
    lasting = Path(folder, CARGO)
    gathers = gathered(batch) is not None
    tokens = {index: job.token for job in batch.jobs for index, _ in job.items}
    expected = [f"htco_expect{number}" for number in range(len(batch.expect))]
    for name, pattern in zip(expected, batch.expect, strict=True):
        submission.set(name, pattern)
    lists = []
    for index, job in zip(indexes, list(submission.expand_all((*_OF_THE_JOB, *expected))), strict=True):
        start = os.path.normpath(paths.working_folder(job, folder))
        names = paths.listed(job.get("transfer_input_files", ""))
        # Kept paths would also apply to the folder of gathered outputs, so links stand in for them.
        keeps_paths = gathers and not paths.is_false(job.get("preserve_relative_paths") or "false")
        kept = [name for name in names if keeps_paths and not re.match(r"/|\.\.|\.htco|.*://", name)]
        names = [name for name in names if name not in kept]
        given = [os.path.normpath(os.path.join(start, name)) for name in names]
        sent = batch.sent.get(index, Sent())
        # What the user sends keeps its place in the sandbox, even if another file lies there at home.
        given += (
            os.path.join(start, arrival) for name in names for arrival in arrivals(os.path.join(start, name))
        )
        shared, own = (
            [path for path in some if not is_within(path, given)] for some in (sent.shared, sent.own)
        )
        own += (os.path.normpath(os.path.join(start, name)) for name in kept)
        homes = {
            os.path.dirname(os.path.normpath(os.path.join(start, job.get(name, "")))) for name in expected
        }
        homes = {home for home in homes if gathers and home.startswith(f"{start}/")}
        of_job = Path(batch.work_folder, tokens[index]) if batch.work_folder else lasting
        trees = [_tree(lasting, start, shared, ()), _tree(of_job, start, own, homes)]
        lists.append(",".join([*names, *(_spelt(tree, start) for tree in trees if tree)]))
    if any(lists):  # a job without a value would inherit the first job's
        nothing = f"{_tree(lasting, folder, (), [folder])}/"
        submission.set_each("transfer_input_files", [text or nothing for text in lists])
    if gathers:
        submission.set("preserve_relative_paths", "false")
        submission.set("transfer_output_files", macros.escape(GATHERED))


def arrivals(path: str) -> list[str]:
    """Return the names that an input has in the sandbox."""
    if "://" in path:
        return [os.path.basename(urlsplit(path).path)]
    return os.listdir(path) if path.endswith("/") and os.path.isdir(path) else [os.path.basename(path)]


def _spelt(tree: Path, start: str) -> str:
    """preserve_relative_paths leaves an absolute path alone, but a list cannot hold every path."""
    is_plain = not re.search(r'[\s,"$]', str(tree))
    return f"{tree if is_plain else os.path.relpath(os.path.realpath(tree), os.path.realpath(start))}/"


def _tree(place: Path, start: str, files: Collection[str], folders: Iterable[str]) -> Path | None:
    """The folder is named after its content, and appears whole."""
    folders = sorted(folders)
    if not files and not folders:
        return None
    tree = place / f"sent-{hashlib.sha256(ascii((start, sorted(files), folders)).encode()).hexdigest()[:16]}"
    if tree.exists():
        return tree
    paths.make_private(place if place.parent.name == HIDDEN else place.parent)
    draft = place / f".draft-{secrets.token_hex(8)}"
    try:
        for path in folders:
            (draft / os.path.relpath(path, start)).mkdir(parents=True, exist_ok=True)
        for path in files:
            target = draft / os.path.relpath(path, start)
            target.parent.mkdir(parents=True, exist_ok=True)
            link(path, target)
        draft.rename(tree)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return tree


def link(source: str, target: Path) -> None:
    """A folder is rebuilt from links to its files, since HTCondor follows no link to a folder."""
    if os.path.isdir(source):
        target.mkdir(exist_ok=True)
        for entry in os.scandir(source):
            if not (entry.is_symlink() and entry.is_dir()):
                link(entry.path, target / entry.name)
    else:
        target.unlink(missing_ok=True)
        target.symlink_to(source)
