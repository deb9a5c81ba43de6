"""The pool, the service and the sweeps that the faults hit."""

import json
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, closing, suppress

import psutil

from orchestrator.errors import UnavailableError
from tests.pool.command import Htco
from tests.pool.private_pool import Pool
from tests.pool.sweeps import SMALL, Watch
from tests.waiting import wait_for

SWEEPS = {
    "plain": [],  # it is updated
    "heavy": ["--weight", "2", "--no-probe"],
    "bundled": ["--bundle", "3"],
    "fed": ["--bundle", "auto"],
    "spooled": ["--spool"],
    "shipped": ["--bundle", "3"],  # it transfers its files, and its folder vanishes
}
BY_HAND = 2
STALL_SECONDS = 420  # longer than the longest outage and the deadlines and back-offs behind it
EXPLAINED_AFTER_SECONDS = 150

# Jobs wait for an allowance, so that the sweeps last as long as the faults do.
JOB = """#!/bin/sh
echo "$1"
cd "$2"
until read -r allowed < allowance && test "$(wc -l < ledger)" -lt "$allowed"; do sleep 0.5; done
echo "$1 $(sed -n 's/^GlobalJobId = .*#\\(.*\\)#.*/\\1/p' "$_CONDOR_JOB_AD")" >> ledger
"""
KNOBS = {
    "NUM_CPUS": 4,
    "MASTER_BACKOFF_CONSTANT": 1,
    "MASTER_BACKOFF_CEILING": 2,
    "JOB_DEFAULT_LEASE_DURATION": 20,
    "MAX_HISTORY_LOG": 2_000_000,
    "MAX_HISTORY_ROTATIONS": 50,
}


def _has_just_submitted(sweep):
    """A stall ends with a submit, and its jobs take a moment to start."""
    last = (item.attempts[-1] for item in sweep.items() if item.state == "idle")
    return any(time.time() - attempt.submitted_at < 30 for attempt in last)


class Scene:
    def __init__(self, folder, cap):
        self.cap = cap
        self.most_queued = 0
        self.ran_in_vain = 0
        self.allowed = 0
        self.longest_stall = 0
        self.unexplained = set()  # sweeps that stood still without a reason
        self._progress = (0, time.monotonic())
        self.damage = defaultdict(list)  # spans of time in which the "log" or the "history" lost evidence
        self._outages = {}
        self._stack = ExitStack()
        self._closing = threading.Event()
        self._supervisors = []
        self._starting = threading.Lock()
        self.pool = Pool(folder / "pool", second_startd=True, **KNOBS)
        self._stack.callback(self.pool.stop)
        self.feeds = folder / "feeds"
        self.feeds.mkdir()
        self.feeds.chmod(0o1770)
        shared = {"poll_seconds": 2, "schedd_timeout_seconds": 5, "group_folder": str(self.feeds)}
        (folder / "group").mkdir()
        self.group = Htco(self.pool, folder / "group", watch_users=["*"], **shared)
        self._stack.enter_context(closing(self.group))
        self.htco = Htco(self.pool, folder, cap=cap, reserve=0, **shared)
        self.htco.home.mkdir()
        self._stack.enter_context(closing(self.htco))

    def start(self, items):
        self.sizes = {name: len(range(number, items, len(SWEEPS))) for number, name in enumerate(SWEEPS)}
        self.htco.write("job.sh", JOB)
        self.htco.write("ledger", "")
        self.allow(0)
        self.pool.submit(f"executable = /bin/true\nhold = true\nqueue {BY_HAND}")
        self._supervisors.append(self.htco.serve())
        self.group_service = self.group.serve()
        for name in SWEEPS:
            self.folder_of(name).mkdir(parents=True)
            self.htco(*self.submit_command(name), cwd=self.folder_of(name))
        self.sweeps = {name: Watch(self.htco, name) for name in SWEEPS}
        for duty in (self._restart_supervisor, self._count_queue, self._mind_stalls):
            thread = threading.Thread(target=self._repeat, args=(duty,))
            thread.start()
            self._stack.callback(thread.join)

    def folder_of(self, name):
        return self.htco.work / f"{name}-disk" / name

    def submit_command(self, name):
        """Writes its file as it is now. Each size has other commands, which idle jobs must get."""
        work, size = self.htco.work, self.sizes[name]
        text = f"executable = {work}/job.sh\narguments = {name}:$(Process) {work}\nlog = {work}/user.log\n"
        text += f"output = $(Process).out\n+Size = {size}\n{SMALL}"
        text += "should_transfer_files = YES\n" if name == "shipped" else ""
        return ["submit", self.htco.write(f"{name}.sub", f"{text}queue {size}"), *SWEEPS[name]]

    def _mind_stalls(self):
        runs, now = len(self.runs()), time.monotonic()
        if runs != self._progress[0] or runs >= min(self.allowed, sum(self.sizes.values())):
            self._progress = runs, now
        self.longest_stall = max(self.longest_stall, now - self._progress[1])
        if now - self._progress[1] > EXPLAINED_AFTER_SECONDS:
            with suppress(UnavailableError):
                for name, sweep in self.sweeps.items():
                    status = sweep.status()
                    is_moving = status.counts["running"] or _has_just_submitted(sweep)
                    if not (status.reason or status.state.is_final or is_moving):
                        self.unexplained.add(name)

    def _repeat(self, duty):
        while not self._closing.wait(0.5):
            duty()

    def _restart_supervisor(self):
        """As systemd would. This is the only help that the service gets."""
        with self._starting:
            if not self.supervisors():
                self._supervisors.append(self.htco.start("serve"))

    def _count_queue(self):
        with suppress(subprocess.TimeoutExpired):
            listed = self.pool.run("condor_q", "-af", "ProcId", check=False, timeout=3)
            self.most_queued = max(self.most_queued, len(listed.stdout.split()) * (not listed.returncode))

    def supervisors(self):
        return [process for process in self._supervisors if process.poll() is None]

    def replace_supervisor(self, count):
        with self._starting:
            for process in self.supervisors():
                process.kill()
                process.wait()
            self._supervisors = [self.htco.start("serve") for _ in range(count)]

    def processes(self):
        """The service's, by role. `call` is the child that is talking to the schedd, if there is one."""
        found = {}
        with suppress(psutil.Error, KeyError, json.JSONDecodeError):
            pid = self.htco.service["pid"]
            if pid in [process.pid for process in self.supervisors()]:
                found["supervisor"] = psutil.Process(pid)
                for child in found["supervisor"].children():
                    name = child.name()
                    found["redis" if name.endswith("-server") else name.removeprefix("htco-")] = child
                found["call"] = next(iter(found["worker"].children()), None) or found["call"]
        return found

    def runs(self):
        """Each run that reached its end, as its item and its job."""
        return [tuple(line.split()) for line in (self.htco.work / "ledger").read_text().splitlines()]

    def allow(self, runs):
        self.allowed = max(self.allowed, runs)
        self.htco.write("allowance.new", f"{self.allowed}\n").rename(self.htco.work / "allowance")

    def wait_for_progress(self):
        what = f"{self.allowed} runs, with no help from a person"
        wait_for(lambda: len(self.runs()) >= self.allowed, what, timeout_seconds=STALL_SECONDS)

    def outage(self, name, seconds, begin, end, *, destroys=None):
        """It goes on beside later faults. One of a kind at a time."""
        if name in self._outages:
            self._outages[name].join()
        began_at = time.time()
        state = begin()

        def ending():
            end(state)
            self.damage[destroys].append((began_at, time.time()))

        self._outages[name] = threading.Timer(seconds, ending)
        self._outages[name].start()

    def finish(self):
        for outage in self._outages.values():
            outage.join()
        self.allow(10**9)
        for name, sweep in self.sweeps.items():
            ended = lambda sweep=sweep: sweep.status().state.is_final  # noqa: E731
            wait_for(ended, f"the end of {name}", timeout_seconds=STALL_SECONDS)
        # A second job that htco knows nothing of would now run, and show in the ledger.
        wait_for(lambda: self.pool.run("condor_q", "-af", "ProcId", check=False).stdout.split() == ["0", "1"])
        wait_for(self._group_agrees, "the group's service to see every sweep's end")

    def _group_agrees(self):
        told = {one["name"]: one["counts"] for one in self.group.json("status")["member_sweeps"]}
        return told == {one["name"]: one["counts"] for one in self.htco.json("status")["sweeps"]}

    def close(self):
        self._closing.set()
        for outage in self._outages.values():
            outage.join()
        self._stack.close()
