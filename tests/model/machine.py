"""The histories, and what must hold after each of their steps."""

import contextlib
import importlib
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from orchestrator import api, inputs
from orchestrator.control.intake import intake
from orchestrator.core.polling.evidence import Phase as JobPhase
from orchestrator.errors import InputError
from orchestrator.explain import collect
from orchestrator.files.keeping import Shelf
from orchestrator.files.records.disk import Disk
from orchestrator.inputs.mapped import call_inputs, functions, parcels
from orchestrator.store.sweeps import loading, sweeps
from tests.fake_schedd import Crash
from tests.model import project
from tests.model.nodes import Nodes, number_of
from tests.model.project import NUMBERS, PYTHON, TEMPLATES
from tests.service.rig import SCHEDD, Rig, Unchecked

STAGES = ("a", "b", "g", "c", "s", "f")
PARENTS = {"b": "a", "g": "b", "c": "g"}
MERGES = {"by order": {"fan_in": 2}, "by key": {"group_by": "odd"}}
WAYS = {"plain": {}, "bundled": {"bundle": 2}, "spooled": {"spool": True}}
PYTHON_JOB = {"executable": PYTHON[0], "transfer_executable": "false"}
JOBS = {
    "a": {"executable": "a.sh", "arguments": "data/in_$(n).txt"},
    "b": PYTHON_JOB | {"arguments": "-S b.py $(ParentOutputs)"},
    "g": PYTHON_JOB | {"arguments": "-S add.py $(ParentOutputs)"},
    "s": PYTHON_JOB | {"arguments": "-S add.py $(files)", "should_transfer_files": "NO"},
    "c": PYTHON_JOB | {"arguments": "-S c.py $(Manifest)"},
}
stages = st.sampled_from(STAGES)
files = st.sampled_from(sorted(TEMPLATES))
some = st.integers(0, 7)
listings = st.sets(st.sampled_from(NUMBERS), min_size=1, max_size=3).map(sorted)


def profile(histories, steps):
    """A failing history is printed as it is, since shrinking it would take hours."""
    return settings(
        max_examples=histories,
        stateful_step_count=steps,
        phases=[Phase.generate],
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


class Study(RuleBasedStateMachine):
    steps = 0  # of all histories so far

    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        top = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.rig = Rig(top, cap=10, output_grace_seconds=1)
        self.rig.folder = self.folder = top / "study"
        self.folder.mkdir()
        self.values = dict.fromkeys(TEMPLATES, 0)
        project.create(self.folder, self.values)
        self.nodes = Nodes(self.rig, self._note_start, self._note_success)
        self.good = {}  # by output, what the last successful job wrote there
        self.ran = []
        self.saves = 0
        self.made_from = {}  # by stage and number, the inputs of a result that nothing has cast doubt on
        self._use_the_fake_clock_for_files()

    def _use_the_fake_clock_for_files(self):
        self.written_at = {}
        real = Disk.changed_at

        def changed_at(disk, path):
            when = real(disk, path)
            return when and self.written_at.setdefault((path, when), self.rig.clock())

        self.stack.enter_context(mock.patch.object(Disk, "changed_at", changed_at))

    def teardown(self):
        self.stack.close()

    def _add(self, stage, **how):
        if stage == "f":
            return self._map(**how)
        if stage == "s":
            return self._split(**how)
        merge = {"after": "b", **MERGES[self.merge]}
        options = {"a": WAYS[self.way], "b": {"after_each": "a"}, "g": merge, "c": {"after": "g"}}[stage]
        expect = f"res/{stage}_{ {'c': 'all', 'g': '$(Process)'}.get(stage, '$(n)') }.txt"
        values = [{"n": str(n), "odd": str(n % 2)} for n in self.listed] if stage == "a" else [None]
        return self.rig.add(stage, values, JOBS[stage], expect=expect, halt_after=0, **options, **how)

    def _split(self, **how):
        rig = self.rig
        with contextlib.chdir(self.folder):
            source = inputs.load(JOBS["s"], table=[{"of": "all"}], split="chosen/*", parts=2)
        options = {"halt_after": 0, "expect": "res/s_$(Process).txt", **WAYS[self.way]}
        request = intake.Request(name="s", schedd=SCHEDD, options=options, **how)
        return intake.take_in(rig.home, rig.settings, rig.store, source, request, Unchecked(rig.clock))

    def _map(self, **how):
        with (
            contextlib.chdir(self.folder),
            mock.patch.object(sys, "path", [str(self.folder), *sys.path]),
            mock.patch.object(sys, "dont_write_bytecode", True),
        ):
            try:
                decay = importlib.import_module("model_physics").decay
                mapped = functions.describe(
                    "f",
                    parcels.of(decay),
                    call_inputs.keyed([1, 2]),
                    None,
                    {},
                    {"should_transfer_files": "NO"},
                )
            finally:
                del sys.modules["model_physics"], sys.modules["model_constants"]
            mapped.write_start()
            rig = self.rig
            source = replace(mapped.source, rows=iter(list(mapped.source.rows)))
        request = intake.Request(schedd=SCHEDD, options={"halt_after": 0}, **how)
        return intake.take_in(rig.home, rig.settings, rig.store, source, request, Unchecked(rig.clock))

    @initialize(
        way=st.sampled_from(sorted(WAYS)),
        merge=st.sampled_from(sorted(MERGES)),
        listed=listings,
        is_done=st.booleans(),
    )
    def submit(self, way, merge, listed, is_done):
        self.way, self.merge, self.listed = way, merge, listed
        project.choose(self.folder, listed)
        for stage in STAGES:
            self._add(stage)
        self.rig.tick()
        if is_done:
            self.refresh("c")

    # What the person does to the files

    @rule(name=files, value=st.integers(0, 2))
    def edit(self, name, value):
        self.values[name] = value
        self._save(name, 0)

    @rule(name=files, comment=some)
    def comment_or_touch(self, name, comment):
        before = self._not_current()
        self._save(name, comment)
        assert self._not_current() == before

    @rule(name=files, job=some, is_seen=st.booleans())
    def edit_only_while_a_job_starts(self, name, job, is_seen):
        value = self.values[name]
        self.edit(name, value + 2)
        self.start(job)
        if is_seen:
            self.tick(5)
        self.edit(name, value)

    def _save(self, name, comment):
        path = project.write(self.folder, name, self.values[name], comment)
        # Steps are seconds apart on the fake clock, and the file system must not give two of them one time.
        self.saves += 1
        os.utime(path, (self.saves, self.saves))
        Disk().changed_at(str(path))

    @rule(stage=st.sampled_from("abgcs"), number=st.sampled_from(NUMBERS))
    def delete_a_result(self, stage, number):
        if not self._is_busy():
            path = self.folder / f"res/{stage}_{'all' if stage == 'c' else number}.txt"
            path.unlink(missing_ok=True)
            self.good.pop(path, None)
            self.made_from.pop((stage, None if stage == "c" else number), None)

    # What the person tells htco

    @rule(listed=listings)
    def update(self, listed):
        earlier, self.listed = self.listed, listed
        try:
            self._add("a", update=True)
        except InputError:
            self.listed = earlier

    @rule(listed=listings)
    def add_or_take_away_files(self, listed):
        project.choose(self.folder, listed)
        with contextlib.suppress(InputError):
            self._split(update=True)

    @rule()
    def update_the_function(self):
        with contextlib.suppress(InputError):
            self._map(update=True)

    @rule(stage=stages)
    def give_the_same_command(self, stage):
        with contextlib.suppress(InputError):
            self._add(stage)

    @rule(stage=stages, skips=st.booleans())
    def again(self, stage, skips):
        """--skip-existing vouches for the files, so it is given only where they are good or torn."""
        if self._is_busy():
            return
        outputs = {self.folder / f"res/a_{number}.txt": number for number in self.listed}
        skips &= stage == "a" and all(
            self.good.get(path) in (None, self._scratch("a", n).encode()) for path, n in outputs.items()
        )
        self._add(stage, again=True, **{"skip_existing": True} if skips else {})
        self.made_from.clear()

    @rule(stage=stages, states=st.sampled_from([None, ["done"], ["cancelled"]]), index=st.none() | some)
    def retry(self, stage, states, index):
        with contextlib.suppress(InputError):
            self.rig.retry(
                stage, None if index is None else [index % len(self.rig.items(stage))], states=states
            )

    @rule(stage=stages)
    def retry_stale(self, stage):
        with contextlib.suppress(InputError):
            self.rig.retry(stage, stale=True)

    @rule(stage=stages, index=st.none() | some)
    def cancel(self, stage, index):
        if index is None:
            self.rig.steer(stage, "cancel")
        else:
            self.rig.steer(stage, "cancel_chosen", api.choice([index % len(self.rig.items(stage))]))

    @rule(stage=stages)
    def accept(self, stage):
        if not self._is_busy():
            self.rig.accept(stage)
            assert self.rig.stale(stage) == {}
            self.made_from.clear()

    @rule(stage=st.sampled_from("cf"))
    def forget(self, stage):
        if not self._is_busy():
            key = self.rig.sweep(stage).id
            self.rig.steer(stage, "hide")
            loading.erase(self.rig.store, key)
            self._add(stage)
            self.good = {path: text for path, text in self.good.items() if not path.name.startswith(stage)}

    @rule(last=st.sampled_from("ccsf"))
    def refresh(self, last):
        self._run_out()
        if last != "c":
            self._add(last, update=True)
        stages = "abgc" if last == "c" else last
        done = {
            (stage, self._number(stage, item))
            for stage in stages
            for item in self._items(stage)
            if item.state == "done"
        }
        settled = {key: inputs for key, inputs in self.made_from.items() if key in done}
        self.ran = []
        self.rig.refresh(last)
        self._run_out()
        assert [stage for stage in stages if not self.rig.status(stage).ok] == []
        assert len(self.ran) == len(set(self.ran))
        if last == "s":
            covered = [str(number) for item in self._items("s") for number in self._covered("s", item.index)]
            assert sorted(covered) == sorted(os.listdir(self.folder / "chosen"))
        assert [key for key in self.ran if settled.get(key) == self._inputs(*key)] == [], (
            "These ran needlessly."
        )

    # What the pool and the service do

    @rule(seconds=st.sampled_from([1, 5, 200]))
    def tick(self, seconds):
        self.rig.tick(seconds=seconds)

    @rule(job=some)
    def start(self, job):
        if job_id := self._pick(JobPhase.IDLE, job):
            self.nodes.start(job_id)

    @rule(job=some, fails=st.booleans())
    def finish(self, job, fails):
        if job_id := self._pick(JobPhase.RUNNING, job):
            self.nodes.finish(job_id, fails=fails)

    @rule(job=some, fails=st.booleans())
    def finish_a_bundles_first_item(self, job, fails):
        if job_id := self._pick(JobPhase.RUNNING, job):
            self.nodes.finish_first(job_id, fails=fails)
            self.rig.tick(seconds=1)

    @rule(job=some)
    def evict(self, job):
        if job_id := self._pick(JobPhase.RUNNING, job):
            self.rig.schedd.evict(job_id)

    @rule(fails=st.booleans())
    def run_all_that_is_queued(self, fails):
        self._run_queued(fails=fails)

    @rule(where=st.sampled_from(["crash before", "crash after", "set_aside", "put_back", "discard"]))
    def kill_the_service(self, where):
        with contextlib.ExitStack() as stack:
            if where.startswith("crash"):
                self.rig.schedd.next_submit = where
            else:
                stack.enter_context(mock.patch.object(Shelf, where, _dying_once_after(getattr(Shelf, where))))
            self._run_queued(fails=where == "put_back")
        self.rig.schedd.next_submit = None
        self.rig.restart_workers()

    def _pick(self, phase, job):
        found = [job_id for job_id in self.rig.schedd.in_phase(phase) if self.rig.schedd.jobs[job_id].sweep]
        return found[job % len(found)] if found else None

    def _run_queued(self, *, fails=False):
        self.rig.tick()
        while self._pick(JobPhase.IDLE, 0):
            self.start(0)
        while self._pick(JobPhase.RUNNING, 0):
            self.finish(0, fails)
        self.rig.tick()

    def _is_busy(self):
        with self.rig.store.read() as session:
            return bool(sweeps.busy_schedds(session, self.rig.home.id)) or not all(
                self.rig.sweep(stage).state.is_final for stage in STAGES
            )

    def _run_out(self):
        """A stage that comes after a failed one waits for good."""
        for _ in range(40):
            self._run_queued()
            stages = [self.rig.sweep(stage) for stage in STAGES]
            if all(
                (one.state.is_final or one.state == "waiting") and not one.refresh_asked_at for one in stages
            ):
                return
        raise AssertionError("The sweeps do not end.")

    # What must hold

    @invariant()
    def check(self):
        Study.steps += 1
        current = {stage: self._current(stage) for stage in STAGES}
        self._no_good_result_is_lost()
        self._what_is_current_equals_a_run_from_scratch(current)
        if not self._is_busy():
            self._note_what_is_current(current)

    def _inputs(self, stage, number):
        if stage == "s":
            return [(one, self.values[f"data/in_{one}.txt"]) for one in self._covered(stage, number)]
        values = tuple(self.values[name] for name in project.INPUTS[stage](number))
        parents = [self._number(PARENTS[stage], one) for one in self._share(stage, number)]
        return values, tuple(
            (one, self.good.get(self.folder / f"res/{PARENTS[stage]}_{one}.txt")) for one in parents
        )

    def _share(self, stage, number):
        """The items of its parent that an item is made from."""
        theirs = self._items(PARENTS[stage]) if stage in PARENTS else []
        if stage == "b":
            return [one for one in theirs if self._number("a", one) == number]
        if stage == "g" and self.merge == "by order":
            return [one for one in theirs if one.index // 2 == number]
        if stage == "g":
            return [one for one in theirs if one.params["odd"] == self.rig.items("g")[number].params["odd"]]
        return theirs

    def _covered(self, stage, number):
        if stage == "s":
            return [int(path[-1]) for path in self.rig.items("s")[number].params["files"].split(", ")]
        return [self._number("b", one) for one in self._share(stage, number)] if stage == "g" else self.listed

    def _note_start(self, task):
        self.ran.append((task.stage, task.number))
        self.made_from.pop((task.stage, task.number), None)

    def _note_success(self, task):
        if task.stage != "f":
            self.good[task.output] = task.result

    def _note_what_is_current(self, current):
        """An item that is current has a record without doubts, which holds whenever these inputs are back."""
        for stage in STAGES:
            for item in current[stage]:
                number = self._number(stage, item)
                result = self.folder / f"res/{stage}_{'all' if number is None else number}.txt"
                if not self._is_accepted(stage, item) and (stage == "f" or result.exists()):
                    self.made_from[stage, number] = self._inputs(stage, number)

    def _items(self, stage):
        return [item for item in self.rig.items(stage) if not item.dropped]

    def _number(self, stage, item):
        return number_of(stage, item.index, item.params)

    def _not_current(self):
        return {stage: self.rig.stale(stage) for stage in STAGES}

    def _current(self, stage):
        stale = self.rig.stale(stage)
        return [item for item in self._items(stage) if item.state == "done" and item.index not in stale]

    def _is_accepted(self, stage, item):
        if (item.reason or "").startswith("Accepted"):
            return True
        return any(
            self._is_accepted(PARENTS[stage], one) for one in self._share(stage, self._number(stage, item))
        )

    def _scratch(self, stage, number):
        return project.from_scratch(self.values, stage, number, self._covered(stage, number))

    def _what_is_current_equals_a_run_from_scratch(self, current):
        for stage in STAGES:
            rows = {
                row["index"]: row for row in collect.rows(self.rig.store, self.rig.settings, stage, _read)
            }
            for item in (item for item in current[stage] if not self._is_accepted(stage, item)):
                row = rows[item.index]
                if not (row["error"] or "").endswith("is missing."):
                    assert (stage, row.get("result"), row["error"]) == (
                        stage,
                        int(self._scratch(stage, self._number(stage, item))),
                        None,
                    )

    def _no_good_result_is_lost(self):
        for path, text in self.good.items():
            copies = [path, *path.parent.glob(f".htco-kept-*-{path.name}")]
            assert text in [copy.read_bytes() for copy in copies if copy.exists()], path


def _read(path):
    return int(Path(path).read_text())


def _dying_once_after(method):
    calls = []

    def dying(*arguments):
        result = method(*arguments)
        calls.append(arguments)
        if len(calls) == 1:
            raise Crash
        return result

    return dying
