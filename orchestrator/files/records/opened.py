"""Add the files that a call has opened to its record."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel

from orchestrator.calls import LENGTH_DIGITS
from orchestrator.core.records import patterns, sealing
from orchestrator.core.records.mentions import CODE_SUFFIXES, suffix_of
from orchestrator.core.records.outputs import OwnOutput
from orchestrator.core.records.patterns import Ignored
from orchestrator.core.records.record import UNREACHED, Dependencies, Dependency, Fingerprint, Use
from orchestrator.files.call_packs import Packs
from orchestrator.files.records.disk import Disk

_MOST_BYTES = 2**23


class OpenedFiles(BaseModel):
    """The execute node wrote this, so nothing in it is taken on trust."""

    read: dict[str, str] = {}  # each with its size and time then, or with nothing if it was not there
    written: list[str] = []  # these were read too
    is_whole: bool = True

    @property
    def outputs(self) -> OwnOutput:
        return OwnOutput(frozenset(map(patterns.escape, self.written)))


def by_call(packs: Packs, index: int, stamp: str) -> OpenedFiles | None:
    with suppress(OSError, ValueError), packs.opened(index, stamp, "result") as found:
        if found and found[1] > LENGTH_DIGITS:
            pack, length = found
            end = pack.seek(length - LENGTH_DIGITS, 1)
            if (digits := pack.read(LENGTH_DIGITS)).isdigit() and int(digits) < min(length, _MOST_BYTES):
                pack.seek(end - int(digits))
                return OpenedFiles.model_validate_json(pack.read(int(digits)))
    return None


def added(
    own: Dependencies,
    opened: OpenedFiles,
    known: Collection[str],
    disk: Disk,
    ignored: Ignored,
    folder: str,
    submitted_at: float,
) -> Dependencies:
    """`known` has the paths that the item shares with others. Call this inside `patiently`."""
    files = {file.path: file for file in own.files}
    doubts = dict(own.doubts)
    for path, mark in opened.read.items():
        if path in known or path in files or ignored.match(path) or not path.startswith("/"):
            continue
        try:
            status = disk.status(path)
            # Outside the project, a file that is not here is the node's own, or a library has looked for it.
            if disk.is_file(path) or (status is None and path.startswith(f"{folder}/")):
                use = Use.CODE if suffix_of(path) in CODE_SUFFIXES else Use.READ
                # It counts as listed, so that it is left out if another call turns out to write it.
                files[path] = disk.dependency(path, use)._replace(is_listed=True)
                has_changed = mark != (f"{status.st_size}:{status.st_mtime_ns}" if status else "")
                if has_changed and (status is None or status.st_ctime > submitted_at - sealing.SLACK_SECONDS):
                    doubts[path] = sealing.DOUBT
        except OSError as error:
            if mark and not isinstance(error, PermissionError):
                files[path] = Dependency(path, Use.READ, Fingerprint(UNREACHED), is_listed=True)
    unchecked = {} if opened.is_whole else {folder: "has more files that a call opens than are noted"}
    return replace(
        own, files=tuple(sorted(files.values())), doubts=doubts, unchecked=own.unchecked | unchecked
    )
