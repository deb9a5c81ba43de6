"""A seeded storm of evictions, holds, removals, refusals and crashes. The guarantees hold at every step."""

import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from orchestrator.core.evidence import Exit, Hold, Phase
from tests.fake_schedd import BY_A_PERSON, BY_THE_JOB, BY_THE_SITE, PERSONS_HOLD, USER
from tests.service.rig import Rig

CAP = 8
SWEEPS = {"a": 9, "b": 6, "c": 4}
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
        self.succeeded, self.removed_by_a_person, self.held_by_a_person = Counter(), set(), set()
        self.has_lost_evidence = False
        submit = self.schedd.submit

        def checked_submit(batch):
            before = len(self.schedd.jobs) + bool(self.schedd.placeholder)
            try:
                return submit(batch)
            finally:
                assert len(self.schedd.jobs) + bool(self.schedd.placeholder) <= max(CAP, before)

        self.schedd.submit = checked_submit
        rig.add("a", SWEEPS["a"], retries=1)
        rig.add("b", SWEEPS["b"], on_evict="resubmit", weight=2, eviction_retries=1)
        self.sweeps = ["a", "b"]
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
            for _ in range(40):
                self._succeed(self.rig.start_all("b") + self.rig.start_all("a"))
                self._succeed(self.schedd.in_phase(Phase.RUNNING))
                self.rig.tick(seconds=2000)
                self.guarantees_hold()
                if all(self.rig.status(name).state.is_final for name in self.sweeps):
                    break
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

    def _succeed(self, job_ids):
        for job_id in job_ids:
            job = self.schedd.jobs[job_id]
            self.succeeded[job.sweep, job.index] += 1
            self.schedd.finish(job_id)

    @rule(seconds=st.sampled_from([1, 5, 40]))
    def tick(self, seconds):
        self.rig.tick(seconds=seconds)

    @rule(tasks=st.lists(st.sampled_from(["poll", "recover", "top_up"]), min_size=1, max_size=3))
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
            if hold is PERSONS_HOLD:
                self.held_by_a_person.add(job_id)

    @rule(chosen=picks, reason=st.sampled_from([BY_A_PERSON, BY_THE_SITE, BY_THE_JOB]))
    def jobs_are_removed(self, chosen, reason):
        for job_id in self._ours(chosen[:2], Phase.IDLE, Phase.RUNNING, Phase.HELD):
            job = self.schedd.jobs[job_id]
            if reason == BY_A_PERSON or job_id in self.held_by_a_person:
                self.removed_by_a_person.add((job.sweep, job.index))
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
        live = Counter((job.sweep, job.index) for job in self.schedd.jobs.values() if job.sweep)
        assert set(live.values()) <= {1}
        assert set(self.succeeded.values()) <= {1}
        assert not live.keys() & (self.succeeded.keys() | self.removed_by_a_person)
        assert self.held_by_a_person <= set(self.schedd.in_phase(Phase.HELD))
        self.rig.check_counts()
        for name in self.sweeps:
            assert self.rig.status(name).total == SWEEPS[name]


TestStorm = seed(20261225)(Storm).TestCase
TestStorm.settings = settings(
    max_examples=25,
    stateful_step_count=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
