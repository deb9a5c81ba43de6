"""Write this state folder's feed, and find the page on which the group's service shows it."""

import logging
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple, cast

from orchestrator.core.group import feed
from orchestrator.core.group.feed_overlay import JobRow
from orchestrator.core.lifecycle.states import ItemState, JobState, SweepState
from orchestrator.errors import HtcoError
from orchestrator.host import autostart, group_folder, service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store.database import Session, Store
from orchestrator.store.group.snapshot import Snapshot, SweepRow, take_snapshot
from orchestrator.store.status import failure_groups, queries, standstill
from orchestrator.store.sweeps import sweeps

log = logging.getLogger(__name__)


class GroupPage(NamedTuple):
    url: str
    host: str
    user: str  # the user who runs the group's service


def publish(home: Home, settings: Settings, store: Store, now: float, *, is_alive: bool = True) -> None:
    """Unless the service `is_alive`, a feed with work to do keeps its age, so that its silence shows."""
    folder = settings.group_folder
    if folder is None:
        return
    with store.read() as session:
        ours = gather(session, home, settings, now)
    modified_at = None
    if ours.is_busy and not is_alive:
        own = group_folder.own_name(home, group_folder.FEED)
        found = group_folder.entries(folder, group_folder.FEED)
        modified_at = next((entry.status.st_mtime for entry in found if entry.name == own), None)
    while (
        len(content := ours.model_dump_json(exclude_defaults=True).encode()) > feed.MOST_BYTES and ours.jobs
    ):
        ours = ours.model_copy(update={"jobs": ours.jobs[: len(ours.jobs) // 2]})
    group_folder.write(home, folder, group_folder.FEED, content, modified_at=modified_at)


def publish_unless_served(home: Home, settings: Settings, store: Store, now: float) -> None:
    """A halted sweep's service has left, so only the command that ends the sweep can tell the group."""
    if settings.group_folder and home.is_served_here and not service.running(home):
        try:
            publish(home, settings, store, now, is_alive=False)
        except HtcoError as error:
            log.warning("%s", error)


def group_page(home: Home, settings: Settings) -> GroupPage | None:
    with suppress(HtcoError):  # `doctor` says why
        for user, notice in (
            group_folder.notices(home, settings.group_folder) if settings.group_folder else ()
        ):
            return GroupPage(notice.url, notice.host, user)
    return None


def gather(session: Session, home: Home, settings: Settings, now: float) -> feed.Feed:
    snapshot = take_snapshot(session, now=now, settings=settings, only_ours=True)
    # With a shared database, each service speaks for its own schedds.
    served = [schedd for schedd in snapshot.schedds if schedd.home == home.id]
    ours = [row for row in snapshot.sweeps.values() if row.schedd in {schedd.name for schedd in served}]
    ours = sorted(ours, key=lambda row: (row.state.is_final, -row.id))[: feed.MOST_SWEEPS]
    positions: dict[int | None, int] = {row.id: position for position, row in enumerate(ours)}
    jobs = [job for job in snapshot.most_telling_first() if job.sweep_id in positions][: feed.MOST_JOBS]
    figures = sorted({name for usage in snapshot.usage.values() for name in usage.figures})
    counters = _counters(snapshot)
    return feed.Feed(
        format=feed.FORMAT,
        service=home.id,
        host=home.host,
        poll_seconds=min(settings.poll_seconds, 3600),
        is_busy=bool(sweeps.busy_schedds(session, home.id)),
        has_autostart=autostart.is_on(home),
        caps={schedd.name: schedd.cap for schedd in served if schedd.cap is not None},
        sweeps=[_sweep(session, snapshot, row, counters[row.name], now) for row in ours],
        figures=figures,
        jobs=[_job(snapshot, job, positions[job.sweep_id], figures) for job in jobs],
    )


def _counters(snapshot: Snapshot) -> dict[str, dict[str, float]]:
    keys = {(name, *labels.values()): key for key, (name, labels) in feed.COUNTERS.items()}
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for count in snapshot.counts:
        others = (value for label, value in count.labels.items() if label not in ("user", "sweep"))
        if count.is_ours and (key := keys.get((count.name, *others))):
            found[count.labels["sweep"]][key] = count.value
    return found


def _sweep(
    session: Session, snapshot: Snapshot, row: SweepRow, counters: dict[str, float], now: float
) -> feed.Sweep:
    sweep = sweeps.by_id(session, row.id)
    status = queries.status(session, sweep, now)
    stuck = standstill.of_sweep(session, sweep, now) if row.state is SweepState.ACTIVE else None
    idle = next((idle for idle in snapshot.idle if idle.sweep_id == row.id), None)
    sums = next((sums for sums in snapshot.efficiency if sums.is_ours and sums.sweep == row.name), None)
    has_failures = status.counts[ItemState.FAILED] or status.counts[ItemState.UNKNOWN]
    causes = failure_groups.causes(session, sweep) if has_failures else {}
    return feed.Sweep(
        name=row.name,
        schedd=row.schedd,
        state=row.state,
        created_at=status.created_at,
        finished_at=status.finished_at,
        counts={state: count for state, count in status.counts.items() if count},
        dropped=status.dropped,
        stale=status.stale,
        unchecked=status.unchecked,
        why=stuck.why if stuck else None,
        reason=feed.public_reason(status.reason),
        seconds_left=_if_sane(status.seconds_left),
        avoided_hosts=list(filter(feed.is_name, status.avoided_hosts))[: feed.MOST_HOSTS],
        credential_expires_at=None if row.state.is_final else _if_sane(row.credential_expires_at),
        idle=idle.jobs if idle else 0,
        idle_since=idle.oldest_since if idle else None,
        cpu_efficiency=sums.cpu_ratio if sums else None,
        memory_efficiency=sums.memory_ratio if sums else None,
        causes=causes,
        failed_jobs=failure_groups.jobs_that_exited_well(session, sweep, feed.MOST_FAILED_JOBS)
        if causes
        else [],
        counters=counters,
    )


def _if_sane(seconds: float | None) -> float | None:
    return None if seconds is None or seconds >= feed.LATEST else max(0, seconds)


def _job(snapshot: Snapshot, job: JobRow, sweep: int, figures: list[str]) -> feed.Job:
    requests = {"cpus": job.request_cpus, "gpus": job.request_gpus, "memory_mib": job.request_memory_mib}
    facts: dict[str, Any] = {
        "sweep": sweep,
        "cluster": job.cluster,
        "proc": job.proc,
        "since": job.changed_at,
        "item": snapshot.first_items.get(job.id),
        "host": job.host if job.host and feed.is_name(job.host) else None,
        "started_at": job.started_at,
        **{name: amount for name, amount in requests.items() if amount and 0 < amount < 2**40},
    }
    if job.state is JobState.HELD:
        facts["hold"] = job.cause or "unknown"
    elif usage := snapshot.usage.get(job.id):
        values = (usage.figures.get(name) for name in figures)
        facts |= {
            "verdict": usage.verdict,
            "slow": usage.straggler or None,
            "usual_seconds": usage.usual_seconds,
            "source": usage.source,
            "sampled_at": usage.sampled_at,
            "trusted_until": usage.trusted_until,
            # A job can report any figure, and one that is out of bounds would cost the whole feed.
            "values": [
                round(value, 4) if value is not None and 0 <= value < 1e18 else None for value in values
            ],
        }
    return cast(feed.Job, {name: value for name, value in facts.items() if value is not None})
