"""Three stages that a user keeps editing and refreshing, while readers on both login nodes ask after them."""

import subprocess
import sys
import threading
import time
from collections import Counter

from tests.faults.scene import STALL_SECONDS
from tests.pool.sweeps import SMALL
from tests.root.site import ONE
from tests.waiting import wait_for

POINTS = (1, 2, 3)
SCRIPTS = {
    # It has emptied its output by the time that a broken model ends it.
    "sim": 'exec > "sim_$1.txt"\n. ./model.sh\necho $(($1 * SCALE))',
    "fit": 'read -r value < "$2"\necho $((value + 1)) > "fit_$1.txt"',
    "total": 'for file; do read -r value < "$file"; sum=$((sum + value)); done\necho $sum > total.txt',
}
ARGUMENTS = {"sim": "$(n)", "fit": "$(n) $(ParentOutputs)", "total": "$(ParentOutputs)"}
OPTIONS = {
    "sim": ["--grid", f"n={POINTS[0]}..{POINTS[-1]}", "--expect", "sim_$(n).txt"],
    "fit": ["--after-each", "sim", "--expect", "fit_$(n).txt"],
    "total": ["--after", "fit", "--expect", "total.txt"],
}
PRODUCTS = [*(f"{stage}_{n}.txt" for stage in ("sim", "fit") for n in POINTS), "total.txt"]
# What a host may still remember of a file. An edit is made on the access point, which sees it at once.
CACHED_SECONDS = {"login": 0, "login2": 3.5}
REST_SECONDS = 10  # the user leaves current results alone for this long
# It prints a line each time that it is told that the total is current. Any error but an outage ends it.
READER = """
import time, orchestrator
while True:
    time.sleep(2)
    asked_at = time.time()
    try:
        if orchestrator.Sweep("total").status().ok:
            print(asked_at, open("total.txt").read().strip() or "empty", time.time(), flush=True)
    except FileNotFoundError:
        print(asked_at, "missing", time.time(), flush=True)
    except orchestrator.UnavailableError:
        pass
"""


class Pipeline:
    def __init__(self, scene):
        self.scene, self.htco = scene, scene.htco
        self.folder = scene.make_folder(scene.htco.work.with_name("pipeline"))
        self.edits = []  # when each began and ended, and the total that it calls for, if any
        self.summary = ""
        self._turn = threading.RLock()
        self._is_over = False
        self._refresh = None
        self._rests_until = None
        self._refreshes = Counter()
        self._absences = Counter()
        self.edit()
        for name, script in SCRIPTS.items():
            self.htco.write(self.folder / f"{name}.sh", f"#!/bin/sh\nset -e\n{script}\n")
            text = f"executable = {name}.sh\narguments = {ARGUMENTS[name]}\n{SMALL}queue\n"
            file = self.htco.write(self.folder / f"{name}.sub", text)
            self.htco("submit", file, "--priority", "1", *OPTIONS[name], cwd=self.folder)
        self.htco("wait", "total")
        self._readers = {host: self._start_reader(host) for host in CACHED_SECONDS}
        for duty in (self._keep_current, self._mind_results, self._mind_queue):
            scene.keep_doing(duty)

    def _start_reader(self, host):
        with self._answers(host).open("w") as file:
            command = [*self.scene.pool.on(host, ONE), sys.executable, "-P", "-c", READER]
            return subprocess.Popen(command, env=self.htco.env, cwd=self.folder, stdout=file)

    def _answers(self, host):
        return self.scene.pool.folder / host / "answers"

    def edit(self, *, breaks=False):
        with self._turn:
            began_at, scale = time.time(), len(self.edits) + 1
            self.htco.write(self.folder / "model.sh", "exit 3\n" if breaks else f"SCALE={scale}\n")
            total = None if breaks else str(sum(n * scale + 1 for n in POINTS))
            self.edits.append((began_at, time.time(), total))

    def kill_refresh(self):
        with self._turn:
            if is_running := self._refresh is not None and self._refresh.poll() is None:
                self._refresh.kill()
            return is_running

    def _keep_current(self):
        """After each refresh the user rests, edits unless it has failed for no edit, and refreshes again."""
        with self._turn:
            if self._is_over or (self._refresh and self._refresh.poll() is None):
                return
            self._rests_until = self._rests_until or time.monotonic() + REST_SECONDS
            if time.monotonic() < self._rests_until:
                return
            code = self._refresh.returncode if self._refresh else 0
            self._refreshes[code == 0] += bool(self._refresh)
            if code == 0 or self.edits[-1][2] is None:
                self.edit()
            self._refresh, self._rests_until = self.htco.start("refresh", "total", cwd=self.folder), None

    def _mind_results(self):
        """A look can miss a file that is being renamed, but not six in a row."""
        on_the_server = self.scene.pool.folder / "server" / ONE / self.folder.name
        for name in PRODUCTS:
            places = [on_the_server / name, *on_the_server.glob(f".htco-kept-*{name}")]
            self._absences[name] = 0 if any(map(_has_a_number, places)) else self._absences[name] + 1
            if self._absences[name] == 6:
                self.scene.violations.add(f"The good {name} was gone at {time.strftime('%T')}.")

    def _mind_queue(self):
        live = 'member(JobStatus, {1, 2, 5}) && member(HtcoSweep, {"sim", "fit", "total"})'
        for item, jobs in Counter(self.scene.ask_queue(live, "HtcoSweep", "HtcoItem")).items():
            if jobs > 1:
                self.scene.violations.add(f"{item} had {jobs} live jobs at {time.strftime('%T')}.")

    def finish(self):
        with self._turn:
            self._is_over = True
            self.edit()

        def refreshed():
            return self.htco.start("refresh", "total", cwd=self.folder).wait(STALL_SECONDS) == 0

        wait_for(refreshed, "a last refresh", timeout_seconds=STALL_SECONDS)
        ended_at, judged = time.time(), {}
        for host, reader in self._readers.items():
            wait_for(lambda host=host, reader=reader: reader.poll() or self._judge(host)[-1:] > [ended_at])
            if reader.poll() is not None:
                self.scene.violations.add(f"The reader on {host} ended with {reader.returncode}.")
            judged[host] = len(self._judge(host))
        self.summary = (
            f" Edits: {len(self.edits)}. Refreshes: {self._refreshes[True] + 1} ended well, and "
            f"{self._refreshes[False]} did not. Times that a reader was told of current results: {judged}."
        )

    def _judge(self, host):
        """Return when each answer was asked for that no edit came near to."""
        times = []
        for line in self._answers(host).read_text().splitlines():
            asked_at, total, answered_at = line.split()
            _, edited_at, right = [edit for edit in self.edits if edit[0] <= float(answered_at)][-1]
            if edited_at + CACHED_SECONDS[host] < float(asked_at):
                times.append(float(asked_at))
                if total != right:
                    self.scene.violations.add(f"{host} was told that {total} is current, not {right}: {line}")
        return times

    def close(self):
        for reader in self._readers.values():
            reader.kill()
            reader.wait()


def _has_a_number(path):
    try:
        return path.read_text().strip().isdigit()
    except FileNotFoundError:
        return False
