"""repair_my_jobs, where the pool would take too long to show it."""

from orchestrator.core.polling.evidence import Hold, Phase
from tests.service.rig import Rig


def test_a_job_that_is_held_again_before_any_poll_sees_it_idle_uses_up_its_budget(tmp_path):
    rig = Rig(tmp_path, repair_my_jobs=True)
    (job_id,) = rig.schedd.submit_by_hand(1, watched=True)
    releases = 0
    for _ in range(40):
        if rig.schedd.in_phase(Phase.IDLE):
            releases += rig.schedd.jobs[job_id].ad.holds > 0
            rig.clock.now += 1
            rig.schedd.hold(job_id, Hold(999, 0, "Try later"))
        rig.tick(seconds=30)
    assert releases == 3
    assert rig.schedd.in_phase(Phase.HELD) == [job_id]
