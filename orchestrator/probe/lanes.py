"""A lane runs one item at a time. A bundle has as many lanes as it runs items at once."""

import _signal as signal  # type: ignore[import-not-found]
import os
import time

from .children import has_ended, reap, send, spawn
from .procfs import read
from .resident import Resident
from .workplace import Workplace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NEVER = float("inf")
_GRACE_SECONDS = 5  # for an item that is stopped
# HTCondor sets these to the number of the job's cores.
_THREADS = b"""CUBACORES GOMAXPROCS JULIA_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS OMP_NUM_THREADS
OMP_THREAD_LIMIT OPENBLAS_NUM_THREADS PYTHON_CPU_COUNT ROOT_MAX_THREADS TF_LOOP_PARALLEL_ITERATIONS
TF_NUM_THREADS"""


def provisioned(resource: str) -> int:
    """What the job was given, or 0 if its ad cannot be read."""
    lines = (line.partition(" = ") for line in read(os.environ.get("_CONDOR_JOB_AD", "")).splitlines())
    found = (value for name, _, value in lines if name == resource + "Provisioned" and value.isdigit())
    return int(next(found, 0))


def with_own_cores(environment: "dict[bytes, bytes]", lanes: int) -> "dict[bytes, bytes]":
    """Each item would otherwise start a thread for each core of the whole job."""
    whole = provisioned("Cpus")
    own = {
        name: b"%d" % max(1, int(environment[name]) // lanes)
        for name in _THREADS.split()
        if environment.get(name, b"").isdigit() and whole in (0, int(environment[name]))
    }
    return {**environment, **own}


class ItemLane:
    def __init__(
        self, environment: "dict[bytes, bytes]", blocked: "set[int]", resident: "Resident | None"
    ) -> None:
        self.environment = environment
        self.blocked = blocked
        self.resident = resident
        self.index: int | None = None  # of the item that it is running
        self.child = 0
        self.deadline = NEVER

    def start(self, place: Workplace, limit: "float | None") -> None:
        self.place = place
        self.index = place.item["index"]
        self.is_stopped = False
        self.result: dict[str, Any] = {"started_at": time.time()}
        self.began = time.monotonic()
        self.result["error"] = place.prepare() or place.enter()
        if self.result["error"]:
            return
        self.deadline = time.monotonic() + (limit or NEVER)
        try:
            if self.resident:
                self.child = self.resident.call(place, self.environment, self.blocked)
            else:
                environment = place.environment(self.environment)
                self.child = spawn(place.command, environment, place.descriptors, self.blocked)
        except OSError as error:
            self.result["error"] = f"Failed to execute {place.command[0]!a}: {error.strerror}"

    def pass_on(self, number: int) -> None:
        if self.child:
            send(self.child, number)
            self._hang_up()

    def stop(self) -> None:
        if not self.is_stopped:
            self.is_stopped = True
            self.deadline = time.monotonic() + _GRACE_SECONDS
            self.pass_on(signal.SIGTERM)

    def is_through(self) -> bool:
        """Whether its item has ended. One that is past its time is killed here."""
        if not self.child:
            return True
        status = self.resident.answer() if self.resident else None
        if status is None and has_ended(self.child):
            status = self.resident.reap() if self.resident else reap(self.child)
        if status is not None:
            is_killed = os.WIFSIGNALED(status)
            self.result["signal" if is_killed else "code"] = (os.WTERMSIG if is_killed else os.WEXITSTATUS)(
                status
            )
            self.child = 0
        elif time.monotonic() >= self.deadline:
            self.result["timed_out"] = True
            self.deadline = NEVER
            send(-self.child, signal.SIGKILL)
            self._hang_up()
        return not self.child

    def finish(self) -> "dict[str, Any]":
        self.result["seconds"] = round(time.monotonic() - self.began, 4)
        missing = self.place.leave()
        self.result["error"] = self.result["error"] or missing
        if self.resident:
            self.resident.keep(self.place.item["index"])
        self.index = None
        self.deadline = NEVER
        return self.result

    def _hang_up(self) -> None:
        """An interpreter that has had a signal must not get another call, whatever it answers."""
        if self.resident:
            self.resident.hang_up()
