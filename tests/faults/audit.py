"""Hold what htco says against the jobs' ledger and the user's event log, neither of which it writes."""

from collections import Counter, defaultdict

import htcondor2

from tests.faults.scene import BY_HAND
from tests.pool.sweeps import most_queued

_OUTPUT_NOT_TRANSFERRED = 12
_SLACK_SECONDS = 5  # the log's times are whole seconds, and a daemon takes a moment to read its configuration


def audit(scene):
    """The items by state, and every violation as a sentence."""
    log = scene.htco.work / "user.log"
    events = list(htcondor2.JobEventLog(str(log)).events(stop_after=0))
    ended_at = {
        f"{event.cluster}.{event.proc}": event.timestamp
        for event in events
        if event.type in (htcondor2.JobEventType.JOB_TERMINATED, htcondor2.JobEventType.JOB_ABORTED)
    }
    # HTCondor itself drops what these wrote, since their folder was away. Their items have to run again.
    in_vain = {
        f"{event.cluster}.{event.proc}"
        for event in events
        if event.get("HoldReasonCode") == _OUTPUT_NOT_TRANSFERRED
        and "shipped-disk" in event.get("HoldReason", "")
    }
    ran_in = defaultdict(set)
    for item, job in scene.runs():
        ran_in[item].add(job)

    states = Counter()
    violations = [f"{name} stood still without a reason." for name in scene.unexplained]
    for name, sweep in scene.sweeps.items():
        items = sweep.items()
        if len(items) != scene.sizes[name]:
            violations.append(f"{name} has {len(items)} items of {scene.sizes[name]}.")
        for item in items:
            states[str(item.state)] += 1
            jobs = ran_in[f"{name}:{item.index}"]
            excused = jobs & in_vain - {attempt.job_id for attempt in item.attempts[-1:]}
            scene.ran_in_vain += bool(excused)
            jobs -= excused
            if item.state == "done" and not _has_output(scene, name, item.index):
                violations.append(f"{name}:{item.index} is done, but its output is not there. {item}")
            if problem := _judge(sweep, item, jobs, ended_at, scene.damage, has_log=name != "spooled"):
                violations.append(f"{name}:{item.index} {problem}. It ran in {sorted(jobs)}. {item}")
    scene.most_queued = max(scene.most_queued, most_queued(log) + BY_HAND)
    if scene.most_queued > scene.cap:
        violations.append(f"The queue held {scene.most_queued} jobs, under a cap of {scene.cap}.")
    return states, violations


def _has_output(scene, name, index):
    path = scene.folder_of(name) / f"{index}.out"
    return path.exists() and path.read_text() == f"{name}:{index}\n"


def _judge(sweep, item, jobs, ended_at, damage, *, has_log):
    # No job here fails, so nothing but a mistake would give an item that has run another.
    if len(jobs) > 1:
        return "ran in two jobs"
    if item.state == "done":
        # A bundle's own results show what it ran, even if all that told its job's id was destroyed.
        is_nameless = item.attempts[-1].job_id is None and sweep.status().options["bundle"] is not None
        ran_it = bool(jobs) if is_nameless else jobs == {item.attempts[-1].job_id}
        return None if ran_it else "is done, but that job did not run it"
    if item.state != "unknown":
        return f"is {item.state}"
    last = item.attempts[-1]
    given_up_at = sweep.story(item.index)[-1].time
    left_at = min((ended_at[job] for job in jobs if job in ended_at), default=last.submitted_at)
    # History can tell how a job ended, but not that an interrupted submit made none.
    needed = ("log", "history") if last.job_id or jobs else ("log",)
    for evidence in needed if has_log else ("history",):
        since = left_at if has_log and evidence == "history" else last.submitted_at
        if not any(start <= given_up_at and since <= end + _SLACK_SECONDS for start, end in damage[evidence]):
            return f"is unknown, though its {evidence} was spared"
    return None
