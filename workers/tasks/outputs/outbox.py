"""Read what a bundle has done, and put the files that came back where they belong.

An item is done only once its files are in place. Doing all this again, after a crash, is harmless.
"""

import errno
import json
import os
import shutil
import stat
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from orchestrator.condor.language.paths import make_folder
from orchestrator.condor.submit.bundle import COMPLAINTS
from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.polling import causes
from orchestrator.core.polling.evidence import Exit
from orchestrator.core.recovery.results import Outcome, Results
from orchestrator.core.sweeps.description import GATHERED
from orchestrator.files import streams
from orchestrator.probe.exchange import PLAN, RESULTS
from orchestrator.probe.workplace import OUTBOX

_MAX_RESULTS_BYTES = 2**25
_SYNC = b'\n{"sync": true}'
_ITEMS_TIMED = 50


class _Line(BaseModel):
    """The execute node wrote this line, so nothing in it is taken on trust."""

    run: int | None = None
    open: bool = False  # this run takes more items
    began: int | None = None
    back: int | None = None
    sync: bool = False
    end: bool = False
    cramped: bool = False
    sure: bool = False  # the runner has outlived this failure
    item: int | None = None
    sandboxed: bool = False
    started_at: float = Field(default=0, ge=0, lt=2**33)
    seconds: float = Field(default=0, ge=0, lt=2**31)
    code: int | None = Field(default=None, ge=0, lt=256)
    signal: int | None = Field(default=None, gt=0, lt=128)
    error: str = Field(default="", max_length=10_000)
    timed_out: bool = False


class BundleAccount:
    """What a bundle's results say so far."""

    def __init__(self) -> None:
        self.offset = 0
        self.is_heard = False
        self.is_open = False
        self.has_ended = False
        self.is_cramped = False
        self.has_told = False  # of any item's fate
        self.taken = 0
        self.ends = 0
        self.begun: set[int] = set()  # in any run
        self.running: set[int] = set()
        self.handed_back: set[int] = set()
        self.lines: dict[int, _Line] = {}
        self.seconds: deque[float] = deque(maxlen=_ITEMS_TIMED)

    def read_on(self, folder: Path, *, to_its_end: bool = False) -> bool:
        """Returns whether there was news."""
        with (folder / RESULTS).open("rb") as file:
            file.seek(self.offset)
            data = file.read(_MAX_RESULTS_BYTES)
        if not to_its_end:  # zeros stand for what has yet to arrive
            data = b"".join(data.partition(b"\0")[0].rpartition(_SYNC)[:2])
        self.offset += len(data)
        for text in data.splitlines():
            with suppress(ValidationError):  # a kill may have torn the line
                self._take(_Line.model_validate_json(text))
        return bool(data)

    def _take(self, line: _Line) -> None:
        if line.sync:
            self.is_heard = True
            return
        self.has_ended = line.end
        self.is_cramped = line.cramped
        self.has_told |= line.item is not None or line.back is not None
        if line.run is not None:
            self.is_open = line.open
            self.running = set()
        elif line.began is not None:
            self.lines.pop(line.began, None)  # This run has overwritten the files of the item's earlier one.
            self.begun.add(line.began)
            self.running.add(line.began)
            self.taken += 1
        elif line.back is not None:
            self.lines.pop(line.back, None)
            self.handed_back.add(line.back)
            self.running.discard(line.back)
        elif line.item is not None:
            self.lines[line.item] = line
            self.running.discard(line.item)
            self.seconds.append(line.seconds)
            self.ends += 1

    def keep_only(self, live: Collection[int]) -> None:
        """The other items are settled, and may have another job by now."""
        self.lines = {index: line for index, line in self.lines.items() if index in live}
        for indexes in (self.begun, self.running, self.handed_back):
            indexes.intersection_update([index for index in indexes if index in live])

    def certain(self) -> dict[int, Outcome]:
        """Whatever stops a job may kill its item first, so not every failure counts before the job's end."""
        found = ((index, line, _outcome(line)) for index, line in self.lines.items() if not line.sandboxed)
        return {index: outcome for index, line, outcome in found if line.sure or not outcome.cause}

    def results(self, outcomes: dict[int, Outcome], **more: Any) -> Results:
        begun = tuple(sorted(self.begun - outcomes.keys()))
        return Results(outcomes=outcomes, begun=begun, handed_back=tuple(sorted(self.handed_back)), **more)


def collect(
    folder: Path, start: Path, state: JobState, live: Collection[int], *, reruns: bool = False
) -> Results:
    """`start` is the sweep's folder. An OSError is raised for unreadable files, and proves nothing."""
    exited = state in (JobState.DONE, JobState.FAILED)  # HTCondor has then brought back all of the outbox.
    account = BundleAccount()
    try:
        with (folder / PLAN).open("rb") as file:
            plans = {plan["index"]: plan for plan in json.loads(file.readline())["items"]}
    except (ValueError, LookupError, TypeError) as error:
        return Results(outcomes={}, complaint=f"Its results cannot be read: {error}.")
    account.read_on(folder, to_its_end=True)
    account.keep_only(live)
    complete = account.has_ended and exited
    arrived = set(os.listdir(folder / OUTBOX))
    outcomes = account.certain()
    for index, line in account.lines.items():
        outcome = _outcome(line)
        if not (complete or (exited and not outcome.cause)) or (line.sandboxed and index not in plans):
            continue
        try:
            if line.sandboxed and outcome.cause and reruns and plans[index]["outputs"] in (None, [GATHERED]):
                # These files would overwrite good ones, which nothing has named and so nothing has kept.
                shutil.rmtree(folder / OUTBOX / str(index), ignore_errors=True)
                arrived.discard(str(index))
            if line.sandboxed:
                _deliver(folder / OUTBOX / str(index), plans[index], arrived, start)
        except OSError as error:
            os.stat(folder / PLAN)  # raises if it is the whole folder that has gone
            if lacks_room(error):
                raise
            if not outcome.cause:
                reason = f"Its output could not be put in place: {error}"
                outcome = replace(outcome, cause=Cause.TRANSIENT_HOLD, reason=reason)
        outcomes[index] = outcome
    return account.results(
        dict(sorted(outcomes.items())),
        complete=complete and account.has_told,
        room=account.ends if account.is_cramped else None,
        complaint="" if complete else (streams.tail(str(folder / COMPLAINTS), 1) or "").strip()[-300:],
    )


def lacks_room(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def _outcome(line: _Line) -> Outcome:
    cause, reason = _judge(line)
    has_exited = not line.timed_out and (line.code is not None or line.signal is not None)
    return Outcome(
        cause=cause,
        reason=reason,
        exit=Exit(line.code, line.signal) if has_exited else None,
        started_at=line.started_at,
        ended_at=line.started_at + line.seconds,
    )


def _judge(line: _Line) -> tuple[Cause | None, str | None]:
    if line.timed_out:
        return Cause.TIMEOUT, "It ran longer than its time limit"
    if line.signal is None and not line.code:
        has_failed = line.error or line.code is None
        return (causes.of_failed_launch(line.error or ""), line.error) if has_failed else (None, None)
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
