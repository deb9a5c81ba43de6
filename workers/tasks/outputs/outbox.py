"""Read what a bundle that has left the queue did, and put the files that came back where they belong.

An item is done only once its files are in place. Doing all this again, after a crash, is harmless.
"""

import errno
import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from orchestrator.condor.language.paths import make_folder
from orchestrator.condor.submit.bundle import COMPLAINTS
from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.polling import causes
from orchestrator.core.polling.evidence import Exit
from orchestrator.core.recovery.results import Outcome, Results
from orchestrator.files import streams
from orchestrator.probe.runner import PLAN, RESULTS
from orchestrator.probe.workplace import OUTBOX

_MAX_RESULTS_BYTES = 2**25


class _Line(BaseModel):
    """The execute node wrote this line, so nothing in it is taken on trust."""

    run: int | None = None
    began: int | None = None
    end: bool = False
    item: int | None = None
    sandboxed: bool = False
    started_at: float = Field(default=0, ge=0, lt=2**33)
    seconds: float = Field(default=0, ge=0, lt=2**31)
    code: int | None = Field(default=None, ge=0, lt=256)
    signal: int | None = Field(default=None, gt=0, lt=128)
    error: str = Field(default="", max_length=10_000)
    timed_out: bool = False


def collect(folder: Path, start: Path, state: JobState, *, reruns: bool = False) -> Results:
    """`start` is the sweep's folder. An OSError is raised for unreadable files, and proves nothing."""
    exited = state in (JobState.DONE, JobState.FAILED)  # HTCondor has then brought back all of the outbox.
    lines: dict[int, _Line] = {}
    complete = False
    running = None
    try:
        plans = {plan["index"]: plan for plan in json.loads((folder / PLAN).read_text())["items"]}
        for line in _read(folder / RESULTS):
            complete = line.end and exited
            running = line.began
            if line.began is not None:
                lines.pop(line.began, None)  # This run has overwritten the files of the item's earlier one.
            if line.item is not None and line.item in plans and (exited or not line.sandboxed):
                lines[line.item] = line
    except (ValueError, LookupError, TypeError) as error:
        return Results(outcomes={}, complaint=f"Its results cannot be read: {error}.")
    arrived = set(os.listdir(folder / OUTBOX))
    outcomes = {}
    for index, line in lines.items():
        cause, reason = _judge(line)
        if cause and not complete:
            continue  # whatever stopped the job may have killed the item first
        try:
            if line.sandboxed and cause and reruns and plans[index]["outputs"] is None:
                # These files would overwrite good ones, which nothing has named and so nothing has kept.
                shutil.rmtree(folder / OUTBOX / str(index), ignore_errors=True)
                arrived.discard(str(index))
            if line.sandboxed:
                _deliver(folder / OUTBOX / str(index), plans[index], arrived, start)
        except OSError as error:
            os.stat(folder / PLAN)  # raises if it is the whole folder that has gone
            if lacks_room(error):
                raise
            if not cause:
                cause, reason = Cause.TRANSIENT_HOLD, f"Its output could not be put in place: {error}"
        has_exited = not line.timed_out and (line.code is not None or line.signal is not None)
        outcomes[index] = Outcome(
            cause=cause,
            reason=reason,
            exit=Exit(line.code, line.signal) if has_exited else None,
            started_at=line.started_at,
            ended_at=line.started_at + line.seconds,
        )
    return Results(
        outcomes=outcomes,
        complete=complete and bool(outcomes),
        interrupted=running,
        complaint="" if complete else (streams.tail(str(folder / COMPLAINTS), 1) or "").strip()[-300:],
    )


def lacks_room(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def _read(path: Path) -> Iterator[_Line]:
    with path.open("rb") as file:
        for text in file.read(_MAX_RESULTS_BYTES).splitlines():
            with suppress(ValidationError):  # a kill may have torn the line
                yield _Line.model_validate_json(text)


def _judge(line: _Line) -> tuple[Cause | None, str | None]:
    if line.timed_out:
        return Cause.TIMEOUT, "It ran longer than its time limit"
    if line.signal is None and not line.code:
        return (Cause.PERMANENT_HOLD, line.error) if line.error or line.code is None else (None, None)
    crash = Exit(line.code, line.signal)
    return causes.of_exit(crash), f"{crash}" + (", which left an output file missing" if line.error else "")


def _deliver(box: Path, plan: Mapping[str, Any], arrived: Collection[str], start: Path) -> None:
    """Go by the listing in `arrived`, since a file that seems not to exist may only be out of reach."""
    for stream in ("error", "output"):
        if (path := box.with_suffix(f".{stream}")).name in arrived:
            path.lstat()
            target = plan.get("remapped", {}).get(stream, plan[stream])
            if target != plan[stream]:
                make_folder(os.path.dirname(target), start)
            _move(path, target)
    if box.name in arrived:
        for path in list(box.iterdir()):
            _place(path, path.name, os.path.join(plan["folder"], path.name), plan, start)


def _place(source: Path, name: str, target: str, plan: Mapping[str, Any], start: Path) -> None:
    if name in plan["remaps"]:
        target = os.path.join(plan["folder"], plan["remaps"][name])
    if stat.S_ISDIR(source.lstat().st_mode):
        make_folder(target, start)
        for inner in list(source.iterdir()):
            _place(inner, f"{name}/{inner.name}", os.path.join(target, inner.name), plan, start)
    else:
        make_folder(os.path.dirname(target), start)
        _move(source, target)


def _move(source: Path, target: str) -> None:
    """Write through a link and into a device such as /dev/null, as HTCondor would."""
    if not os.path.islink(target) and (os.path.isfile(target) or not os.path.exists(target)):
        with suppress(OSError):  # a rename fails across file systems
            os.replace(source, target)
            return
    shutil.copyfile(source, target)
    with suppress(OSError):
        if os.path.isfile(target):
            shutil.copymode(source, target)
    source.unlink()
