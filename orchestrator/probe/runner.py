"""Runs a bundle's items, and writes down how each one ended.

The job starts either in the bundle's folder on shared storage, or in a sandbox that has copies of
INBOX and OUTBOX. Only in the first case does it hear from the service, and the service from it.
"""

import _signal as signal  # type: ignore[import-not-found]
import os
import select
import time

from . import packs
from .exchange import PLAN, GrowingPlan, Journal
from .inherited_state import inherited, restore_dispositions
from .lanes import NEVER, ItemLane, provisioned, with_own_cores
from .launcher import CATCHABLE, end_like
from .notes import Channel
from .procfs import read
from .resident import PACK, Resident
from .workplace import Sandbox, Workplace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A broken machine or a broken sweep shows sooner in many short jobs, and spoils fewer items.
FAILURES_TO_GIVE_UP = 5
WAIT_SECONDS = 5  # for more items, with nothing to do
_HUNGRY_LOOK_SECONDS = 0.1
_LOOK_SECONDS = 1
_EXIT_HANDLERS_SECONDS = 5
_SHARE_OF_DISK = 0.25  # that the outputs of ended items may take, where nobody has asked for a bundle
_HARMLESS = (signal.SIGCHLD, signal.SIGCONT, signal.SIGWINCH, signal.SIGURG)
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM)


def main(blocked: "set[int]", folder: str = ".") -> None:
    """`folder` is the bundle's, unless its files were transferred."""
    os.closerange(3, 256)  # the launcher waits for its pipe to close, as an exec would have done
    if not os.path.exists(PLAN):
        os.chdir(folder)
    os._exit(Runner(blocked).run())


class Runner:
    def __init__(self, blocked: "set[int]") -> None:
        self.plan = GrowingPlan()
        self.terms = terms = self.plan.terms
        self.scratch = find_scratch()
        is_copy = os.path.samefile(".", self.scratch)
        self.sandboxed = is_copy and not is_in_domain(terms["shared_domain"])
        self.is_heard = terms["may_be_heard"] and not is_copy
        self.is_fed = self.is_open = self.is_heard and bool(terms["open_seconds"])
        if not self.sandboxed and {"APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"} & set(os.environ):
            for item in terms["items"]:
                os.stat(item["folder"])  # the container may hide it. Then the bundle fails, and no item does
        self.journal = Journal()
        earlier = self.journal.earlier
        self.runs = sum("run" in line for line in earlier)
        self.begun = {line["began"] for line in earlier if "began" in line}
        lasting = [line for line in earlier if "item" in line and not line["sandboxed"]]
        self.any_done = any(map(succeeded, lasting))
        # The service may have given these to another job by now.
        self.settled = {line["item"] for line in lasting if succeeded(line) or line.get("sure")}
        self.settled.update(line["back"] for line in earlier if "back" in line)
        self.waiting: dict[int, dict[str, Any]] = {}
        self.failures: list[dict[str, Any]] = []  # since the last success
        self.lanes = self._lanes(blocked)
        self.idle_since = time.monotonic()
        self.deadline = self.idle_since + (terms["open_seconds" if self.is_fed else "seconds"] or NEVER)
        self.looked_at = -NEVER
        self.room_bytes = (terms["spares_disk"] and provisioned("Disk") * 1024 * _SHARE_OF_DISK) or NEVER
        self.is_cramped = False
        self.stopped_by = 0

    def _lanes(self, blocked: "set[int]") -> "list[ItemLane]":
        count = self.terms["parallel"]
        environment = with_own_cores(inherited()[1], count) if count > 1 else inherited()[1]
        if not self.terms["calls"]:
            return [ItemLane(environment, blocked, None) for _ in range(count)]
        pack = packs.open_to_add(PACK)[0]
        self.journal.ahead.append(pack.fileno())
        residents = (Resident(pack, self.scratch, at, sandboxed=self.sandboxed) for at in range(count))
        return [ItemLane(environment, blocked, resident) for resident in residents]

    def run(self) -> int:
        """Returns the job's exit code."""
        self.journal.write(run=self.runs + 1, open=self.is_fed)
        restore_dispositions()  # the items inherit these; in this process all signals stay blocked
        self._take(self.terms["items"])
        while not self._step():
            self._wait()
        residents = [lane.resident for lane in self.lanes if lane.resident]
        for resident in residents:
            resident.hang_up()
        deadline = time.monotonic() + _EXIT_HANDLERS_SECONDS
        for resident in residents:
            resident.leave(deadline)
        self.journal.close(cramped=self.is_cramped)
        if len(self.failures) < (FAILURES_TO_GIVE_UP if self.any_done else 1):
            return 0
        return self.failures[0].get("code") or 1  # a failed job counts against its host

    def _busy(self) -> "list[ItemLane]":
        return [lane for lane in self.lanes if lane.index is not None]

    def _step(self) -> bool:
        """Collect the items that have ended, and start others. Returns whether all is over."""
        through = [lane for lane in self._busy() if lane.is_through()]
        if self.stopped_by:  # an item may have exited with 0 without having finished
            if len(through) == len(self._busy()):
                end_like(self.stopped_by)
            return False
        for lane in through:
            self._collect(lane)
        if time.monotonic() >= self._next_look():
            self._look()
        now = time.monotonic()
        may_start = now < self.deadline or not (self.any_done or self.failures or self._busy())
        for lane in self.lanes:
            if may_start and self.waiting and lane.index is None:
                self._start(lane, self.waiting.pop(next(iter(self.waiting))))
        if self._busy():
            return False
        return not self.is_open or now >= min(self.deadline, self.idle_since + WAIT_SECONDS)

    def _wait(self) -> None:
        busy = self._busy()
        until = min(self.journal.tend(), self._next_look(), *(lane.deadline for lane in self.lanes))
        seconds = max(0, min(until - time.monotonic(), 3600)) if all(lane.child for lane in busy) else 0
        lines = [lane.resident.line for lane in busy if lane.resident and lane.resident.line]
        if lines:
            select.select(lines, [], [], min(seconds, _HUNGRY_LOOK_SECONDS))
        if self.stopped_by:
            seconds = _HUNGRY_LOOK_SECONDS
        caught = signal.sigtimedwait(CATCHABLE, 0 if lines else seconds)
        if caught and caught.si_signo not in _HARMLESS:
            self.stopped_by = caught.si_signo
            self.journal.failures = []
            for lane in busy:
                lane.pass_on(self.stopped_by)

    def _next_look(self) -> float:
        if not self.is_heard:
            return NEVER if self.looked_at > -NEVER else 0
        is_hungry = self.is_open and not self.waiting and len(self._busy()) < len(self.lanes)
        return self.looked_at + (_HUNGRY_LOOK_SECONDS if is_hungry else _LOOK_SECONDS)

    def _look(self) -> None:
        self.looked_at = time.monotonic()
        for line in self.plan.news():
            # Items that were added come without their inputs, so they cannot run in a sandbox.
            self._take(line.get("items", []) if self.is_open else [])
            for lane in self._busy():
                if lane.index in line.get("stop", ()):
                    lane.stop()
            running = {lane.index for lane in self.lanes}
            for index in (*line.get("recall", ()), *line.get("stop", ())):
                if index not in running and index not in self.settled:
                    self._hand_back(index)
            self.is_open = self.is_open and not line.get("close")
        if self.plan.is_gone:  # this host was cut off, and other jobs have had the items since
            self.waiting.clear()
            self.is_open = False

    def _take(self, items: "list[dict[str, Any]]") -> None:
        self.waiting.update((item["index"], item) for item in items if item["index"] not in self.settled)

    def _hand_back(self, index: int) -> None:
        self.waiting.pop(index, None)
        self.settled.add(index)
        self.journal.write(back=index)

    def _start(self, lane: ItemLane, item: "dict[str, Any]") -> None:
        self.journal.write(began=item["index"])
        if self.sandboxed:
            place: Workplace = Sandbox(item, self.scratch, self.terms["common"], self.terms["staged"])
        else:
            place = Workplace(item, self.scratch, has_scratch=not lane.resident)
            if item["index"] in self.begun:
                keep(item["error"], f"{Channel(False, '').job_id}-{self.runs}")
        lane.start(place, self.terms["item_seconds"])

    def _collect(self, lane: ItemLane) -> None:
        index = lane.place.item["index"]
        line = dict(lane.finish(), item=index, sandboxed=self.sandboxed)
        self.idle_since = time.monotonic()
        if lane.is_stopped:
            return self._hand_back(index)
        self.settled.add(index)
        self.any_done |= succeeded(line)
        self.failures = [] if succeeded(line) else [*self.failures, line]
        # HTCondor may tell only at the job's end that an item was killed for its memory.
        is_in_doubt = was_killed(line)
        if succeeded(line) or is_in_doubt or not self.is_heard:
            self.journal.write(**line)
        else:
            self.journal.hold_back(line)
        self.room_bytes -= lane.place.output_bytes
        self.is_cramped |= lane.place.spoilt or self.room_bytes < 0
        is_hopeless = len(self.failures) >= FAILURES_TO_GIVE_UP and (self.is_fed or not self.any_done)
        if is_hopeless or self.is_cramped or (is_in_doubt and self.is_fed):
            self.waiting.clear()
            self.is_open = False
        return None


def find_scratch() -> str:
    scratch = os.environ["_CONDOR_SCRATCH_DIR"]
    if not os.path.isdir(scratch):  # a container need not show it
        scratch = os.path.abspath("scratch")
        os.makedirs(scratch, exist_ok=True)
    return scratch


def is_in_domain(domain: "str | None") -> bool:
    """Whether this node shares the access point's files, by HTCondor's own test."""
    line = f'FileSystemDomain = "{domain}"'.lower()
    return bool(domain) and line in read(os.environ.get("_CONDOR_MACHINE_AD", "")).lower().splitlines()


def succeeded(line: "dict[str, Any]") -> bool:
    return line.get("code") == 0 and not line.get("error") and not line.get("timed_out")


def was_killed(line: "dict[str, Any]") -> bool:
    """A shell exits with 128 plus the signal that killed its command."""
    return not line.get("timed_out") and line.get("signal", line.get("code", 0) - 128) in _FROM_OUTSIDE


def keep(path: str, suffix: str) -> None:
    try:
        if os.path.isfile(path) and os.path.getsize(path):
            os.rename(path, f"{path}.{suffix}")
    except OSError:
        pass
