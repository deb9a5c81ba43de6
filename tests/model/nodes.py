"""Run the fake schedd's jobs for real. Each reads as it starts, and is in mid-write until it ends."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from orchestrator.calls import LOOSE, RESULT
from orchestrator.condor.language.expansion import Expansion
from orchestrator.condor.language.quoting import split_arguments
from orchestrator.core.polling.evidence import Exit
from orchestrator.core.sweeps.description import Recipe
from tests.model import project
from tests.service.test_bundles import pack

TORN = "7"


@dataclass
class Task:
    stage: str
    index: int
    number: int | None
    words: list
    output: Path
    result: bytes | None = None


def number_of(stage, index, params):
    return index if stage in "gs" else next(map(int, params.values()), None)


class Nodes:
    def __init__(self, rig, on_start, on_success):
        self._rig = rig
        self._on_start = on_start
        self._on_success = on_success
        self._running = {}
        self._spool = {}
        self._told = {}
        rig.schedd.after_submit = self._upload

    def _upload(self):
        if (batch := self._rig.schedd.batches[-1]).spool:
            copy = self._rig.folder.with_name(f"spool-{len(self._rig.schedd.batches)}")
            shutil.copytree(self._rig.folder, copy)
            self._spool |= {job.token: copy for job in batch.jobs}

    def _tasks(self, token):
        batch, job = next(
            (batch, job) for batch in self._rig.schedd.batches for job in batch.jobs if job.token == token
        )
        expansion = Expansion(Recipe(batch.description, dict(batch.changes), 1), ["executable", "arguments"])
        for index, row in job.items:
            commands = expansion.of(index, row)
            words = [str(self._rig.folder / commands["executable"]), *split_arguments(commands["arguments"])]
            number = number_of(batch.sweep, index, row.params)
            output = self._rig.folder / f"res/{batch.sweep}_{'all' if number is None else number}.txt"
            if batch.description.function:
                output = Path(batch.description.private_folder, LOOSE, f"{RESULT}{index}")
            yield Task(batch.sweep, index, number, words, output)

    def start(self, job_id):
        token = self._rig.schedd.jobs[job_id].ad.token
        folder = self._spool.get(token, self._rig.folder)
        told = self._told.setdefault(job_id, [])
        ended = {line.get("item") for line in told}
        self._running[job_id] = tasks = [task for task in self._tasks(token) if task.index not in ended]
        for task in tasks:
            self._on_start(task)
            printed = project.run(
                [word.replace(f"{self._rig.folder}/a.sh", f"{folder}/a.sh") for word in task.words], folder
            )
            if task.stage == "f":
                task.result = task.output.read_bytes()
                task.output.unlink()
            elif printed is not None:
                task.result = printed.encode()
        if token not in self._spool and tasks[0].stage != "f":
            tasks[0].output.write_text(TORN)
        if tasks[1:] or told:
            pack(self._rig, job_id, [*told, {"began": tasks[0].index}])
        self._rig.schedd.start(job_id)

    def finish_first(self, job_id, *, fails):
        """The first item of a bundle ends, and the service may hear of that while the second runs."""
        first, *others = self._running[job_id]
        if others and first.stage != "f" and self._rig.schedd.jobs[job_id].ad.token not in self._spool:
            self._running[job_id] = others
            code = int(first.result is None or fails)
            first.output.write_bytes(TORN.encode() if code else first.result)
            if not code:
                self._on_success(first)
            others[0].output.write_text(TORN)
            line = {"item": first.index, "code": code, "started_at": self._rig.clock(), "sure": True}
            self._told[job_id] = [{"began": first.index}, line, {"began": others[0].index}, {"sync": True}]
            pack(self._rig, job_id, self._told[job_id])

    def finish(self, job_id, *, fails=False):
        """If it `fails`, its first item does."""
        tasks = self._running.pop(job_id)
        codes = [int(task.result is None or (fails and task is tasks[0])) for task in tasks]
        for task, code in zip(tasks, codes, strict=True):
            if not code:
                task.output.write_bytes(task.result)
                self._on_success(task)
            elif task.stage != "f":
                task.output.write_text(TORN)
        if tasks[1:] or self._told[job_id]:
            lines = [
                {"item": task.index, "code": code, "started_at": self._rig.clock()}
                for task, code in zip(tasks, codes, strict=True)
            ]
            pack(self._rig, job_id, [*self._told[job_id], *lines, {"end": True}])
        self._rig.schedd.finish(job_id, Exit(min(codes)))
