"""Give a batch's jobs their staged inputs and their environment, once for each node where HTCondor can."""

import hashlib
import json
import os
import shlex
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import htcondor2

from orchestrator.condor import site
from orchestrator.condor.expressions import SHARES, quote
from orchestrator.condor.language import paths, quoting
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.submit import containers, found_files, launcher, wrap
from orchestrator.condor.submit.submission import Submission
from orchestrator.core.submitting import cargo
from orchestrator.core.submitting.batches import Batch
from orchestrator.core.sweeps.description import CARGO, Description
from orchestrator.core.units import KIB
from orchestrator.errors import InputError
from orchestrator.options import size_in

COMMON_FROM = (25, 14)  # an earlier schedd would drop the files without a word
SCOPE = "DAGManJobId"
COMMON = "CommonInputFiles"
_SCRIPT = "htco-enter-"


class Staged(NamedTuple):
    path: str  # as the user's commands would spell it in full
    source: str
    place: str  # in the sandbox

    @property
    def name(self) -> str:
        """HTCondor puts it at the top of the sandbox, under this name."""
        return os.path.basename(self.source)


def staged(description: Description) -> list[Staged]:
    found = []
    for name in description.cargo.staged:
        path = os.path.join(description.folder, name)
        source = (
            os.path.realpath(path) if os.path.isdir(path) else path
        )  # HTCondor follows no link to a folder
        found.append(Staged(path, source, os.path.basename(name) if os.path.isabs(name) else name))
    return found


def statuses(source: str) -> dict[str, os.stat_result]:
    """Each file at or below a path. Raises InputError for what HTCondor could not send."""

    def walk(path: str) -> Iterator[tuple[str, os.stat_result]]:
        status = os.stat(path)
        if not stat.S_ISDIR(status.st_mode):
            if not stat.S_ISREG(status.st_mode) or not os.access(path, os.R_OK):
                raise InputError(
                    f"{path} cannot be sent, since it is no file that you may read. Move it away."
                )
            yield path, status
        elif path != source and os.path.islink(path):
            raise InputError(
                f"HTCondor cannot send {path}, which is a link to a folder. Stage that by itself."
            )
        else:
            for name in sorted(os.listdir(path)):
                yield from walk(os.path.join(path, name))

    try:
        found = dict(islice(walk(source), cargo.MOST_STAGED_FILES + 1))
    except OSError as error:
        remedy = "`htco retry` packs it anew." if f"/{CARGO}/" in source else "Check the path."
        raise InputError(f"{error.filename} cannot be sent: {error.strerror}. {remedy}") from None
    if len(found) > cargo.MOST_STAGED_FILES:
        raise InputError(f"{source} has more than {cargo.MOST_STAGED_FILES:,} files. Stage an archive of it.")
    return found


def for_items(submission: Submission, batch: Batch, indexes: Sequence[int]) -> None:
    """Alter the items' own commands, so that nothing of the cargo is sent twice."""
    description = batch.description
    get = partial(submission.expand, 0)
    if batch.spool and _needs_script(batch) and (mode := containers.transfer_mode(get)) != "yes":
        if mode == "no":
            submission.set_each("requirements", [wrap.on_shared_files(get)] * len(submission))
        submission.set("should_transfer_files", "YES")  # the script cannot find its files in the spool
    if description.cargo.is_asked_for:
        _leave_out(submission, description)
    if description.cargo.has_dependencies and containers.transfer_mode(get) != "no":
        try:
            found_files.add(submission, batch, indexes)
        except OSError as error:
            raise InputError(f"The files to send cannot be put together: {error}.") from error


def _leave_out(submission: Submission, description: Description) -> None:
    environment = description.cargo.environment
    places = [one.path for one in staged(description)]
    jobs = list(
        submission.expand_all(("executable", "transfer_executable", "initialdir", "transfer_input_files"))
    )
    programs = [os.path.abspath(job.get("executable", "").strip()) for job in jobs]
    are_there = [
        cargo.is_within(one, [*places, *([environment.prefix] if environment else ())]) for one in programs
    ]
    if any(are_there):
        both = list(zip(jobs, programs, are_there, strict=True))
        sends = [
            not there and paths.sends_executable(job.get("transfer_executable")) for job, _, there in both
        ]
        submission.set_each("transfer_executable", list(map(str, sends)))
        submission.set_each("executable", [one if there else job["executable"] for job, one, there in both])
    names = [paths.listed(job.get("transfer_input_files", "")) for job in jobs]
    left = [
        [
            name
            for name in its
            if os.path.join(os.path.normpath(paths.working_folder(job, description.folder)), name)
            not in places
        ]
        for job, its in zip(jobs, names, strict=True)
    ]
    if left != names and (all(left) or not any(left)):
        submission.set_each("transfer_input_files", list(map(",".join, left)))


def _needs_script(batch: Batch) -> bool:
    return batch.description.cargo.is_asked_for or found_files.gathered(batch) is not None


def for_jobs(submission: Submission, batch: Batch, schedd: str, mode: str) -> None:
    """Call last, in the sweep's folder. `mode` is the items' own should_transfer_files."""
    description = batch.description
    load = _Load(batch, mode, is_common=_shares(batch, schedd))
    if _needs_script(batch):
        _start_with(submission, load.script(), [] if load.is_common else load.sources)
    if load.is_common and (load.sources or load.images):
        _make_common(submission, load)
    if environment := description.cargo.environment:
        own = [job.get("requirements") or "true" for job in submission.expand_all(["requirements"])]
        submission.set_each("requirements", [f"({text}) && {environment.requirements}" for text in own])
    _enlarge_disk(submission, load)


def _shares(batch: Batch, schedd: str) -> bool:
    """A spooled job cannot have common files, since its schedd does not see the user's."""
    description = batch.description
    names = [description.folder, *description.copied]
    has_any = description.cargo.is_asked_for or description.cargo.images
    return (
        bool(has_any)
        and not batch.spool
        and cargo.can_be_common(names)
        and site.located_version(schedd) >= COMMON_FROM
    )


class _Load:
    def __init__(self, batch: Batch, mode: str, *, is_common: bool) -> None:
        self.batch = batch
        self.environment = environment = batch.description.cargo.environment
        everything = staged(batch.description)
        archives = environment.archives if environment else ()
        found = {path: statuses(path) for path in (*(one.source for one in everything), *archives)}
        self.staged = everything if mode != "no" else []
        self.files = found if mode != "no" else {}
        self.sources = list(self.files)
        self.images = [os.path.abspath(name) for name in batch.description.cargo.images if mode == "yes"]
        self.is_common = is_common

    def scope(self, further: Iterable[str] = ()) -> int:
        more = {path: statuses(path) for path in (*self.images, *further) if os.path.isfile(path)}
        versions = (
            (path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            for some in (self.files | more).values()
            for path, status in some.items()
        )
        return cargo.scope([os.geteuid(), *versions])

    def script(self) -> Path:
        description, environment = self.batch.description, self.environment
        wanted = found_files.gathered(self.batch)
        is_at_home = description.is_as_at_home and wanted is not None
        is_at_home &= not Commands(description.blocks[0].commands).text("initialdir")
        values: dict[str, str | Sequence[str]] = {
            "prefix": environment.prefix if environment else "",
            "python": environment.python if environment else "",
            "variable": "CONDA_PREFIX" if environment and environment.is_conda else "VIRTUAL_ENV",
            "archives": environment.archives if environment else (),
            "staged": [one.path for one in self.staged],
            "relative": [os.path.relpath(one.path, description.folder) for one in self.staged],
            "has_tmp": "yes"
            * (os.path.isdir("tmp") or any(one.startswith("tmp/") for one in self.batch.expect)),
            "names": [one.name for one in self.staged],
            "places": [one.place for one in self.staged],
            "programs": [
                os.path.relpath(path, os.path.dirname(one.source))
                for one in self.staged
                for path, status in self.files[one.source].items()
                if status.st_mode & stat.S_IXUSR
            ],
            "gathers": "yes" * (wanted is not None),
            "wanted": [
                word
                for one in wanted or ()
                for end in ("", "/*")
                for word in ("-o", "-path", f"./{one}{end}")
            ],
            "project": description.folder * is_at_home,
            "in_json": json.dumps(description.folder)[1:-1] * is_at_home,
        }
        lines = (
            f"_htco_{name}={shlex.quote(value) if isinstance(value, str) else f'({shlex.join(value)})'}\n"
            for name, value in values.items()
        )
        text = f"#!/bin/bash\n{''.join(lines)}\n{(files('orchestrator.probe') / 'enter.sh').read_text()}"
        path = Path(
            description.folder, CARGO, f"{_SCRIPT}{hashlib.sha256(os.fsencode(text)).hexdigest()[:12]}"
        )
        try:
            paths.make_private(path.parent)
            return launcher.write_once(path, text, 0o755)
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}.") from error


def _start_with(submission: Submission, script: Path, inputs: Sequence[str]) -> None:
    transfers = containers.transfer_mode(partial(submission.expand, 0)) != "no"
    jobs = []
    for job in submission.expand_all(
        ("executable", "transfer_executable", "arguments", "transfer_input_files")
    ):
        program, arguments = job.get("executable", "").strip(), job.get("arguments", "").strip()
        if not quoting.has_valid_quotes(arguments):
            raise InputError("Its arguments have a stray quote.")
        is_sent = paths.sends_executable(job.get("transfer_executable"))
        program = os.path.join(os.getcwd() if is_sent else ".", program)
        names = [*paths.listed(job.get("transfer_input_files", "")), *inputs, *[program] * is_sent]
        words = ["--job", "sent" if is_sent else "there", program]
        jobs.append((wrap.preceded(words, arguments), ",".join(names), os.path.basename(program)))
    for command, values in zip(
        ("arguments", "transfer_input_files", "description"), zip(*jobs, strict=True), strict=True
    ):
        is_needless = (
            submission.get(command) if command == "description" else command != "arguments" and not transfers
        )
        if not is_needless:
            submission.set_each(command, values)
    wrap.start_with(submission, script)


def _make_common(submission: Submission, load: _Load) -> None:
    """Each submit is a cluster of its own. Only the clusters of one DAG share their files.

    A job that starts again is sent them by itself. HTCondor 25.14 would leave it blocked if it had the files
    staged a second time while its first copy is still kept.
    """
    own = submission.expand(0, "transfer_common_input") or submission.expand(0, f"MY.{COMMON}") or ""
    start = paths.working_folder(next(submission.expand_all(["initialdir"])), os.getcwd())
    theirs = [name if "://" in name else os.path.join(start, name) for name in paths.listed(own)]
    names = list(dict.fromkeys([*theirs, *load.sources, *load.images]))
    inputs = [
        paths.listed(job.get("transfer_input_files", ""))
        for job in submission.expand_all(["transfer_input_files"])
    ]
    submission.set("transfer_common_input", "")
    submission.set(
        f"MY.{SHARES}", "LastVacateTime is undefined && (NumHolds ?: 0) + (NumJobCompletions ?: 0) == 0"
    )
    submission.set_each(f"MY.{COMMON}", [f"{SHARES} ? {quote(','.join(names))} : undefined"] * len(inputs))
    both = (f"{SHARES} ? {quote(','.join(its))} : {quote(','.join([*its, *names]))}" for its in inputs)
    submission.set_each("MY.TransferInput", list(both))
    for image in load.images:
        submission.set_each("container_image", [os.path.basename(image)] * len(inputs))
        submission.set("transfer_container", "false")
    inner = (path for name in theirs if os.path.exists(name) for path in statuses(name))
    submission.set(f"MY.{SCOPE}", str(load.scope(inner)))


def _enlarge_disk(submission: Submission, load: _Load) -> None:
    command = "MY.RequestDisk" if submission.get("MY.RequestDisk") else "request_disk"
    given = [job.get(command, "").strip() for job in submission.expand_all([command])]
    # Without a request, HTCondor counts the ordinary inputs by itself.
    sent = sum(status.st_size for some in load.files.values() for status in some.values())
    sent += sum(
        os.path.getsize(path)
        for path in load.images
        if os.path.isfile(path) and load.is_common and not given[0]
    )
    more = (
        sent * bool(given[0] or load.is_common) + (load.environment.unpacked_bytes if load.environment else 0)
    ) // KIB
    if more:
        usual = str(htcondor2.param.get("JOB_DEFAULT_REQUESTDISK") or "DiskUsage")
        sizes = ((text or usual, size_in("k", text)) for text in given)
        submission.set_each(
            command, [f"({text}) + {more}" if size is None else str(size + more) for text, size in sizes]
        )


def for_kept_job(batch: Batch, ad: Mapping[str, str]) -> dict[str, str]:
    """Return the attributes that give a kept job the present environment and the present staged files."""
    if f"/{_SCRIPT}" not in ad.get("Cmd", "") or batch.spool:
        return {}
    load = _Load(batch, ad.get("ShouldTransferFiles", "").lower(), is_common=False)
    others = [name for name in paths.listed(ad.get("TransferInput", "")) if f"/{CARGO}/env-" not in name]
    values = {"Cmd": quote(str(load.script())), SHARES: "false"}
    return (
        values | {"TransferInput": quote(",".join(dict.fromkeys([*others, *load.sources])))}
        if load.sources
        else values
    )
