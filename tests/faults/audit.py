"""Hold what htco says against the jobs' ledger and the user's event log, neither of which it writes."""

from collections import Counter, defaultdict

import htcondor2
from sqlmodel import select

from orchestrator.store.sweeps import sweeps
from orchestrator.store.tables import Attempt, Job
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
    submitted_at = {
        f"{event.cluster}.{event.proc}": event.timestamp
        for event in events
        if event.type == htcondor2.JobEventType.SUBMIT
    }
    ran_in = defaultdict(set)
    for item, job in scene.runs():
        ran_in[item].add(job)

    states = Counter()
    violations = sorted(scene.violations)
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
            if item.state == "done" and item.attempts[-1].job_id is None:
                problem = _judge_nameless(sweep, item, ran_in, submitted_at, scene.damage)
            else:
                problem = _judge(sweep, item, jobs, ended_at, scene.damage, has_log=name != "spooled")
            if problem:
                violations.append(f"{name}:{item.index} {problem}. It ran in {sorted(jobs)}. {item}")
    scene.most_queued = max(scene.most_queued, most_queued(log) + BY_HAND)
    if scene.most_queued > scene.cap:
        violations.append(f"The queue held {scene.most_queued} jobs, under a cap of {scene.cap}.")
    return states, violations


def _has_output(scene, name, index):
    path = scene.folder_of(name) / f"{index}.out"
    return path.exists() and path.read_text() == f"{name}:{index}\n"


def _was_spared(spans, since, until):
    return not any(start <= until and since <= end + _SLACK_SECONDS for start, end in spans)


def _judge_nameless(sweep, item, ran_in, submitted_at, damage):
    """A bundle's own results show what it ran, even if all that told its job's id was destroyed."""
    with sweep.store.read() as session:
        its = (Attempt.sweep_id == sweeps.get(session, sweep.name).id, Attempt.index == item.index)
        job = session.exec(select(Job).join(Attempt).where(*its).order_by(Job.id.desc())).first()
        given = session.exec(select(Attempt.index).where(Attempt.job == job.id)).all()
        named = {one.job_id for one in session.exec(select(Job))}
    # A closed job has no token any more, so it is known by its time and by what it ran.
    its_jobs = [
        job_id
        for job_id in ran_in[f"{sweep.name}:{item.index}"]
        if job_id not in named
        and job.submitted_at - _SLACK_SECONDS <= submitted_at[job_id] <= job.changed_at
        and {one for one, jobs in ran_in.items() if job_id in jobs} <= {f"{sweep.name}:{n}" for n in given}
    ]
    if not job.bundled or len(its_jobs) != 1 or len(ran_in[f"{sweep.name}:{item.index}"]) > 1:
        return "is done, but its bundle is not the one job that ran it"
    if any(_was_spared(damage[one], job.submitted_at, job.changed_at) for one in ("log", "history")):
        return "is done without its job's id, though evidence of that was spared"
    return None


def _judge(sweep, item, jobs, ended_at, damage, *, has_log):
    # No job here fails, so nothing but a mistake would give an item that has run another.
    if len(jobs) > 1:
        return "ran in two jobs"
    if item.state == "done":
        return None if jobs == {item.attempts[-1].job_id} else "is done, but that job did not run it"
    if item.state != "unknown":
        return f"is {item.state}"
    last = item.attempts[-1]
    given_up_at = sweep.story(item.index)[-1].time
    left_at = min((ended_at[job] for job in jobs if job in ended_at), default=last.submitted_at)
    # History can tell how a job ended, but not that an interrupted submit made none.
    needed = ("log", "history") if last.job_id or jobs else ("log",)
    for evidence in needed if has_log else ("history",):
        since = left_at if has_log and evidence == "history" else last.submitted_at
        if _was_spared(damage[evidence], since, given_up_at):
            return f"is unknown, though its {evidence} was spared"
    return None
