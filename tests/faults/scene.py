"""The pool, the service and the sweeps that the faults hit."""

import json
import os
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
    "shipped": ["--bundle", "3"],  # its folder vanishes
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
    """One host, on which all runs as the same user."""

    options = SWEEPS
    transferring = ("shipped",)
    startd = "startd2"

    def __init__(self, folder, cap):
        self.cap = cap
        self.most_queued = 0
        self.ran_in_vain = 0
        self.allowed = 0
        self.longest_stall = 0
        self.violations = set()  # those that show only while they last
        self._progress = (0, time.monotonic())
        self.damage = defaultdict(list)  # spans of time in which the "log" or the "history" lost evidence
        self._outages = {}
        self._stack = ExitStack()
        self._closing = threading.Event()
        self._supervisors = []
        self._starting = threading.Lock()
        self.pool, folder = self._start_pool(folder)
        self._stack.callback(self.pool.stop)
        self.feeds = self.make_folder(folder / "feeds")
        self.feeds.chmod(0o1770)
        shared = {"poll_seconds": 2, "schedd_timeout_seconds": 5, "group_folder": str(self.feeds)}
        self.group = Htco(self.pool, self.make_folder(folder / "group"), watch_users=["*"], **shared)
        self._stack.enter_context(closing(self.group))
        self.htco = Htco(self.pool, folder, cap=cap, reserve=0, **shared)
        for path in (self.htco.home, self.htco.work, self.group.work):
            self.make_folder(path)
        self._stack.enter_context(closing(self.htco))

    def _start_pool(self, folder):
        """The pool as its user has it, and that user's folder."""
        return Pool(folder / "pool", second_startd=True, **KNOBS), folder

    def make_folder(self, path):
        """It belongs to the pool's user."""
        if not path.parent.exists():
            self.make_folder(path.parent)
        path.mkdir(exist_ok=True)
        os.chown(path, self.pool.identity.get("user", -1), self.pool.identity.get("group", -1))
        return path

    def start(self, items):
        names = list(self.options)
        self.sizes = {name: len(range(number, items, len(names))) for number, name in enumerate(names)}
        self.htco.write("job.sh", JOB)
        self.htco.write("ledger", "")
        self.allow(0)
        self.pool.submit(f"executable = /bin/true\nhold = true\nqueue {BY_HAND}")
        self._supervisors.append(self.htco.serve())
        self.group_service = self.group.serve()
        self._submit()
        self.sweeps = {name: Watch(self.htco, name) for name in names}
        for duty in (self._restart_supervisor, self._count_queue, self._mind_stalls):
            self.keep_doing(duty)

    def _submit(self):
        for name in self.options:
            self.make_folder(self.folder_of(name))
            self.htco(*self.submit_command(name), cwd=self.folder_of(name))

    def keep_doing(self, duty):
        def repeat():
            try:
                while not self._closing.wait(0.5):
                    duty()
            except Exception as error:
                self.violations.add(f"{duty.__name__} failed: {error!r}")
                raise

        thread = threading.Thread(target=repeat)
        thread.start()
        self._stack.callback(thread.join)

    def folder_of(self, name):
        return self.htco.work / f"{name}-disk" / name

    def submit_command(self, name):
        """Writes its file as it is now. Each size has other commands, which idle jobs must get."""
        work, size = self.htco.work, self.sizes[name]
        text = f"executable = {work}/job.sh\narguments = {name}:$(Process) {work}\nlog = {work}/user.log\n"
        text += f"output = $(Process).out\n+Size = {size}\n{SMALL}"
        text += "should_transfer_files = YES\n" if name in self.transferring else ""
        text += self._further_commands(name)
        return ["submit", self.htco.write(f"{name}.sub", f"{text}queue {size}"), *self.options[name]]

    def _further_commands(self, name):
        return ""

    def summary(self):
        return ""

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
                        self.violations.add(f"{name} stood still without a reason.")

    def _restart_supervisor(self):
        """As systemd would. This is the only help that the service gets."""
        with self._starting:
            if not self.supervisors():
                self._supervisors.append(self.htco.start("serve"))

    def _count_queue(self):
        self.most_queued = max(self.most_queued, len(self.ask_queue("true", "ProcId")))

    def ask_queue(self, constraint, *attributes):
        """A line for each job, or none while the schedd does not answer."""
        with suppress(subprocess.TimeoutExpired):
            command = ("condor_q", "-constraint", constraint, "-af", *attributes)
            listed = self.pool.run(*command, check=False, timeout=3)
            return [] if listed.returncode else listed.stdout.splitlines()
        return []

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

    def _end_outages(self):
        for outage in self._outages.values():
            outage.join()

    def finish(self):
        self._end_outages()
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
        self._end_outages()
        self._stack.close()
