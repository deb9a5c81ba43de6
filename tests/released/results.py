"""The keys of what `resources`, `diagnose` and `report` return, for a sweep that has something of everything.

Types cannot name the keys of open dicts, such as a summary's. results.txt holds what the release returned.
"""

from orchestrator.core.polling.evidence import Phase
from orchestrator.explain.diagnose import diagnose
from orchestrator.explain.report import report
from orchestrator.explain.resources import resources
from orchestrator.probe.notes import FIGURES, usage_note
from orchestrator.store.usage import inbox

ITEMS = 8


def _paths(path, value):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from _paths(f"{path}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _paths(path, inner)


def _run_until(rig, started_at, seconds, jobs, *, final):
    rig.clock.now = started_at + seconds
    figures = dict.fromkeys(FIGURES, seconds) | {"oom_kills": 0}
    note = usage_note((int(started_at), started_at, seconds, final), figures, [], {})
    with rig.store.write() as session:
        inbox.deposit(session, (), [(job, note) for job in jobs], rig.clock())
    if final:
        for job in rig.schedd.in_phase(Phase.RUNNING)[: len(jobs)]:
            rig.schedd.finish(job)
    rig.tick()


def keys(rig):
    """Half of the items run on a quick host, and half on a slow one."""
    rig.records_usage = True
    rig.add("s", ITEMS, {"request_memory": "1G", "request_disk": "1G", "request_gpus": "1"})
    rig.tick()
    for number, job in enumerate(rig.schedd.in_phase(Phase.IDLE)):
        rig.schedd.start(job, "quick" if number < ITEMS // 2 else "slow")
    started_at = rig.clock()
    rig.tick()
    jobs = range(1, ITEMS + 1)
    _run_until(rig, started_at, 600, jobs, final=False)
    _run_until(rig, started_at, 1200, jobs[: ITEMS // 2], final=True)
    _run_until(rig, started_at, 6000, jobs[ITEMS // 2 :], final=True)
    last = f"s:{ITEMS - 1}"
    found = {
        "resources": resources(rig.store, rig.settings, last),
        "diagnose": diagnose(rig.store, rig.settings, last, ask_pool=False),
        "report": report(rig.store, rig.settings, "s"),
    }
    return {path for command, result in found.items() for path in _paths(command, result)}
