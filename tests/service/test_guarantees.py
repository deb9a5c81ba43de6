"""Seeded storms of evictions, holds, removals, refusals, crashes and commands. The guarantees always hold."""

import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import Phase as Stage
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from orchestrator.core.polling.evidence import Exit, Hold, Phase
from orchestrator.errors import InputError
from tests.fake_schedd import BY_A_PERSON, BY_THE_JOB, BY_THE_SITE, PERSONS_HOLD, USER
from tests.service.rig import Rig
from tests.service.test_bundles import loads, pack
from tests.service.test_merge import manifest

CAP = 8
SWEEPS = {"a": 7, "b": 5, "c": 3, "bundled": 6, "merged": 1, "throws": 2}
HOLDS = [
    PERSONS_HOLD,
    Hold(34, 102, "memory"),
    Hold(13, 5, "input"),
    Hold(6, 2, "exec"),
    Hold(26, 0, "policy"),
]
picks = st.lists(st.integers(0, 100), min_size=1, max_size=4)


class Storm(RuleBasedStateMachine):
    @initialize(
        event_log=st.booleans(),
        limit=st.sampled_from([None, CAP]),
        version=st.sampled_from(["23.9", "25.14"]),
    )
    def set_up(self, event_log, limit, version):
        self.folder = tempfile.TemporaryDirectory()
        self.rig = rig = Rig(
            Path(self.folder.name), cap=CAP, limit=limit, version=version, event_log=event_log
        )
        self.schedd = rig.schedd
        # Without a log, only history that reaches back before an interrupted submit shows that it failed.
        self.schedd.take_out(*self.schedd.submit_by_hand(1), BY_A_PERSON)
        rig.clock.now += 7200
        self.succeeded, self.removed_by_a_person, self.held_by_a_person = Counter(), set(), set()
        self.has_lost_evidence = False
        self.paused = set()
        self.cancelled = set()
        submit = self.schedd.submit

        def checked_submit(batch):
            before = len(self.schedd.jobs) + bool(self.schedd.placeholder)
            assert self.rig.status(batch.sweep).state == "active"
            assert batch.sweep not in self.paused
            try:
                return submit(batch)
            finally:
                for job_id, job in self.schedd.jobs.items():
                    if batch.bundle_folder and job.ad.token in {new.token for new in batch.jobs}:
                        pack(rig, job_id)
                assert len(self.schedd.jobs) + bool(self.schedd.placeholder) <= max(CAP, before)

        self.schedd.submit = checked_submit
        rig.add("a", SWEEPS["a"], retries=1)
        rig.add("b", SWEEPS["b"], on_evict="resubmit", weight=2, eviction_retries=1)
        rig.add("bundled", SWEEPS["bundled"], bundle=3)
        rig.add("merged", 1, after=["a", "bundled"], allow_partial=True)
        rig.add("throws", SWEEPS["throws"])
        rig.may_fail = True
        self.schedd.rejects = lambda batch: batch.sweep == "throws" and 1 / 0
        self.sweeps = ["a", "b", "bundled", "merged", "throws"]
        rig.tick()

    def teardown(self):
        if not hasattr(self, "rig"):
            return
        with self.folder:
            self.schedd.is_down, self.schedd.next_submit = False, None
            for job_id in list(self.held_by_a_person):
                self.held_by_a_person.remove(job_id)
                if job_id in self.schedd.jobs:
                    self.schedd.let_go(job_id)
            self.rig.steer("throws", "cancel")
            for _ in range(40):
                for name in self.sweeps:
                    if self.rig.status(name).state in ("paused", "halted"):
                        self.a_person_steers(name, "resume")
                self._succeed(self.rig.start_all("b") + self.rig.start_all("a"))
                self._succeed(self.schedd.in_phase(Phase.RUNNING))
                self.rig.tick(seconds=2000)
                self.guarantees_hold()
                if all(self.rig.status(name).state.is_final for name in self.sweeps):
                    break
            assert all(self.rig.status(name).state.is_final for name in self.sweeps)
            if self.rig.status("merged").ok:
                listed = {(line["sweep"], line["index"]) for line in manifest(self.rig, "merged")}
                assert listed <= self.succeeded.keys()
            for name in self.sweeps:
                for item in self.rig.items(name):
                    assert item.state.is_final
                    assert item.state == "done" or item.cause is not None
                    assert item.state != "unknown" or self.has_lost_evidence
                    assert item.state == "unknown" or (item.state == "done") == (
                        (name, item.index) in self.succeeded
                    )

    def _ours(self, chosen, *phases):
        found = [job_id for job_id, job in self.schedd.jobs.items() if job.sweep and job.ad.phase in phases]
        return list(dict.fromkeys(found[pick % len(found)] for pick in chosen)) if found else []

    def _items_of(self, job_id):
        return [(self.schedd.jobs[job_id].sweep, index) for index in loads(self.rig)[job_id]]

    def _succeed(self, job_ids):
        for job_id in job_ids:
            its_items = self._items_of(job_id)
            self.succeeded.update(its_items)
            if len(its_items) > 1:
                pack(
                    self.rig, job_id, [*({"item": index, "code": 0} for _, index in its_items), {"end": True}]
                )
            self.schedd.finish(job_id)

    @rule(
        name=st.sampled_from(list(SWEEPS)),
        verb=st.sampled_from(["pause", "resume", "retry", "set", "cancel"]),
    )
    def a_person_steers(self, name, verb):
        with suppress(InputError):  # the sweep is not there yet, or in no state for it
            if verb == "retry":
                self.rig.retry(name, changes={"request_memory": "256"})
            elif verb == "set":
                self.rig.steer(name, "set_options", {"priority": 2}, {"request_disk": "2M"})
            else:
                self.rig.steer(name, verb)
                (self.paused.add if verb == "pause" else self.paused.discard)(name)
            if verb == "cancel":  # that takes held jobs too
                self.held_by_a_person -= set(self.schedd.in_phase(Phase.HELD, name))
                self.cancelled.add(name)

    @rule(seconds=st.sampled_from([1, 5, 40]))
    def tick(self, seconds):
        self.rig.tick(seconds=seconds)

    @rule(
        tasks=st.lists(
            st.sampled_from(["poll", "recover", "top_up", "deliver", "merge"]), min_size=1, max_size=3
        )
    )
    def tasks_are_lost_or_repeated(self, tasks):
        for task in tasks:
            self.rig.clock.now += 1
            self.rig.run(task)

    @precondition(lambda self: "c" not in self.sweeps)
    @rule()
    def an_urgent_sweep_arrives(self):
        self.rig.add("c", SWEEPS["c"], priority=1)
        self.sweeps.append("c")

    @rule(
        chosen=picks,
        host=st.sampled_from("ab"),
        fate=st.sampled_from(["runs", "succeeds", "fails", "is evicted"]),
    )
    def jobs_run(self, chosen, host, fate):
        for job_id in self._ours(chosen, Phase.IDLE, Phase.RUNNING):
            if self.schedd.jobs[job_id].ad.phase is Phase.IDLE:
                self.schedd.start(job_id, host)
            if fate == "succeeds":
                self._succeed([job_id])
            elif fate == "fails":
                self.schedd.finish(job_id, Exit(1))
            elif fate == "is evicted":
                self.schedd.evict(job_id)

    @rule(chosen=picks, hold=st.sampled_from(HOLDS))
    def jobs_are_held(self, chosen, hold):
        for job_id in self._ours(chosen, Phase.IDLE, Phase.RUNNING):
            self.schedd.hold(job_id, hold)
            if hold is PERSONS_HOLD and self.schedd.jobs[job_id].sweep not in self.cancelled:
                self.held_by_a_person.add(job_id)

    @rule(chosen=picks, reason=st.sampled_from([BY_A_PERSON, BY_THE_SITE, BY_THE_JOB]))
    def jobs_are_removed(self, chosen, reason):
        for job_id in self._ours(chosen[:2], Phase.IDLE, Phase.RUNNING, Phase.HELD):
            if reason == BY_A_PERSON or job_id in self.held_by_a_person:
                self.removed_by_a_person.update(self._items_of(job_id))
            self.held_by_a_person.discard(job_id)
            self.schedd.take_out(job_id, reason)

    @rule(fault=st.sampled_from(["crash before", "crash after", "error before", "error after"]))
    def a_submit_is_interrupted(self, fault):
        self.schedd.next_submit = fault
        self.rig.tick()

    @rule()
    def the_schedd_is_down_for_a_while(self):
        self.schedd.is_down = True
        for task in ("recover", "top_up", "poll"):
            self.rig.run(task)
        self.schedd.is_down = False

    @precondition(lambda self: len(self.schedd.jobs) < CAP and not self.rig.queued()[None])
    @rule()
    def a_job_is_submitted_by_hand(self):
        self.schedd.submit_by_hand(1, owner=USER)
        self.rig.clock.now += 11  # only the reserve can cover one that slips between a poll and its top-up

    @rule(log=st.booleans())
    def evidence_is_destroyed(self, log):
        self.has_lost_evidence = True
        if log:
            for path in self.rig.event_logs():
                path.write_text("")
        else:
            self.schedd.records.clear()

    @invariant()
    def guarantees_hold(self):
        live = Counter(
            item for job_id, job in self.schedd.jobs.items() if job.sweep for item in self._items_of(job_id)
        )
        assert set(live.values()) <= {1}
        assert set(self.succeeded.values()) <= {1}
        assert not live.keys() & (self.succeeded.keys() | self.removed_by_a_person)
        assert self.held_by_a_person <= set(self.schedd.in_phase(Phase.HELD))
        self.rig.check_counts()
        assert set(self.rig.failures()) <= {"ZeroDivisionError: division by zero"}
        for name in self.sweeps:
            status = self.rig.status(name)
            assert status.total == SWEEPS[name]
            if status.state.is_final:
                self.paused.discard(name)


@pytest.mark.parametrize("number", [3, *(pytest.param(more, marks=pytest.mark.thorough) for more in (1, 2))])
def test_the_guarantees_hold_through_a_storm(number):
    limits = settings(
        max_examples=4,
        stateful_step_count=40,
        deadline=None,
        database=None,
        phases=[Stage.generate],  # shrinking would take longer than a test may
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(number)(lambda: Storm()), settings=limits)
