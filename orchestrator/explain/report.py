"""What a sweep's finished jobs teach about the next one."""

import os
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from orchestrator.condor.language import paths
from orchestrator.condor.language.expansion import Expansion
from orchestrator.condor.submit import bundle_rules
from orchestrator.condor.submit.wrap import why_not
from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.sweeps.description import Recipe
from orchestrator.core.units import MIB
from orchestrator.core.usage import report as analysis
from orchestrator.core.usage.diagnosis import judge
from orchestrator.errors import InputError
from orchestrator.explain.subject import records
from orchestrator.host.settings import Settings
from orchestrator.results import LostSeconds, Report
from orchestrator.store.database import Store
from orchestrator.store.polling.jobs import by_ids
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import sweeps
from orchestrator.store.tables import Item, Job, Sweep
from orchestrator.store.usage.records import UsageRecord

LATEST_JOBS = 20_000
LATEST_BUNDLED_ITEMS = 100_000
JOBS_PER_READ = 2000  # a reader holds up the service's commits
BUNDLES_PER_READ = 20
ITEMS_COMPARED = 10  # from each end of the sweep
FILES_PER_FOLDER = 10_000
NOTABLE_INPUT_BYTES = MIB


def report(store: Store, settings: Settings, name: str) -> Report:
    with store.read() as session:
        sweep = sweeps.get(session, name)
        ids = attempts.latest_job_ids(session, sweep, LATEST_JOBS + 1)
        items = attempts.first_and_last_items(session, sweep, ITEMS_COMPARED)
    found: list[UsageRecord] = []
    for first in range(0, min(len(ids), LATEST_JOBS), JOBS_PER_READ):
        with store.read() as session:
            found += records(session, settings, by_ids(session, ids[first : first + JOBS_PER_READ]))
    bundled = _bundled_runs(store, [record.job for record in found if record.job.bundled])
    found = [record for record in found if not record.job.bundled or record.job.id in bundled]
    no_probe = why_not(sweep.description) if sweep.options.probe else "the sweep runs with --no-probe"
    summary = summed_up(
        sweep.name, found, bundled, is_complete=len(ids) <= min(len(found), LATEST_JOBS), no_probe=no_probe
    )
    sent = [
        size
        for record in found
        if record.run_seconds is not None and (size := record.summary.get("transfer_in_bytes"))
    ]
    summary["repeated_inputs"] = [
        {"path": path, "bytes": size, "times": times}
        for path, size in _shared_inputs(sweep, items if len(sent) > 1 else [])
        if (times := sum(total >= size for total in sent)) > 1
    ]
    summary["should_bundle"] = summary["should_bundle"] and _could_bundle(sweep, items)
    return summary


def summed_up(
    name: str,
    found: Sequence[UsageRecord],
    bundled: Mapping[int, list[tuple[bool, float]]],
    *,
    is_complete: bool,
    no_probe: str | None,
) -> Report:
    """Return what the jobs tell by themselves, without their description."""
    ran = [record for record in found if record.run_seconds is not None]
    jobs = [_finished(record, bundled.get(record.job.id)) for record in ran]
    useful = [seconds for job in jobs for seconds in job.run_times()]
    run_times = analysis.distribution(useful)
    memory = analysis.distribution(analysis.figure(jobs, "peak_memory_bytes"))
    lost: LostSeconds = {
        "evictions": sum(record.job.evicted_seconds for record in found),
        "failures": sum(
            sum(job.run_times(succeeded=False))
            for job, record in zip(jobs, ran, strict=True)
            if record.job.bundled or record.job.state is JobState.FAILED
        ),
    }
    if transfers := analysis.figure(jobs, "transfer_seconds"):
        lost["transfer"] = sum(transfers)
    return {
        "name": name,
        "jobs": len(jobs),
        "complete": is_complete,
        "no_probe": no_probe,
        "run_seconds": run_times,
        "peak_memory_bytes": memory,
        "efficiency": analysis.efficiency(jobs),
        "verdicts": dict(Counter(judge(record.case(0)) for record in ran).most_common()),
        "useful_seconds": sum(useful),
        "lost_seconds": lost,
        "slow_hosts": analysis.slow_hosts(jobs),
        "crowded_hosts": analysis.crowded_hosts(jobs),
        "repeated_inputs": [],
        "requests": analysis.next_requests(jobs),
        "should_bundle": analysis.would_gain_from_bundles(jobs),
    }


def _bundled_runs(store: Store, bundles: Sequence[Job]) -> dict[int, list[tuple[bool, float]]]:
    """Return how the items of each bundle fared. Older bundles are left out if there are too many items."""
    ids = [job.id for job in sorted(bundles, key=lambda job: -(job.ended_at or 0))]
    runs: dict[int, list[tuple[bool, float]]] = {}
    for first in range(0, len(ids), BUNDLES_PER_READ):
        if sum(map(len, runs.values())) >= LATEST_BUNDLED_ITEMS:
            break
        with store.read() as session:
            runs |= attempts.item_runs(session, ids[first : first + BUNDLES_PER_READ])
    return runs


def _could_bundle(sweep: Sweep, items: Sequence[Item]) -> bool:
    """Whether the sweep runs without bundles, although nothing in these items stands in their way."""
    rows = ((item.index, item.row) for item in items)
    try:
        deque(bundle_rules.checked(sweep.description, rows, sweep.changes), maxlen=0)
    except InputError:
        return False
    return not sweep.options.asks_for_bundles and not sweep.bundles_unasked


def _finished(record: UsageRecord, items: Sequence[tuple[bool, float]] | None) -> analysis.Finished:
    job = record.job
    return analysis.Finished(
        host=job.host,
        started_at=job.started_at or 0,
        ended_at=job.ended_at or 0,
        succeeded=job.state is JobState.DONE,
        cpus=record.cpus,
        gpus=job.request_gpus or 0,
        memory_bytes=record.memory_limit_bytes,
        summary=record.summary,
        items=items,
        parallel=job.parallel,
    )


def _shared_inputs(sweep: Sweep, items: Sequence[Item]) -> list[tuple[str, int]]:
    """The large files that all these items send, largest first."""
    folder = sweep.description.folder
    shared = None
    for item in items:
        recipe = Recipe(sweep.description, sweeps.changes_of(sweep, item), sweep.first_cluster)
        job = Expansion(recipe, ("transfer_input_files", "input", "initialdir", "executable")).of(
            item.index, item.row
        )
        names = [*job.get("transfer_input_files", "").strip('" ').split(","), job.get("input", "")]
        start = paths.working_folder(job, folder)
        own = {os.path.join(start, name.strip()) for name in names if name.strip() and paths.is_local(name)}
        own |= {os.path.join(folder, job["executable"])} if "executable" in job else set()
        shared = own if shared is None else shared & own
    sizes = [(path, _size(Path(path))) for path in shared or () if path not in sweep.description.copied]
    return sorted((pair for pair in sizes if pair[1] >= NOTABLE_INPUT_BYTES), key=lambda pair: -pair[1])


def _size(path: Path) -> int:
    try:
        files = islice(path.rglob("*"), FILES_PER_FOLDER) if path.is_dir() else [path]
        return sum(file.stat().st_size for file in files if file.is_file())
    except OSError:
        return 0
