"""Fold new samples into periods, keep each running job's verdict, and expire old periods."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from orchestrator.condor import slots
from orchestrator.condor.submit import launcher
from orchestrator.condor.usage import sample_from_note
from orchestrator.core.recovery.fallbacks import Launch
from orchestrator.errors import UnavailableError
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.usage import inbox, upkeep
from workers.runtime.context import Context

log = logging.getLogger(__name__)

WORK_SECONDS = 5  # the poll must not wait longer; the next tick goes on with what is left
SETTLING_SECONDS = 60  # until then a slot's CPU figure is a placeholder
NOTES_PER_PASS = 2000
_NOTE_NAME = re.compile(r"(?:(\d{1,9})\.(\d{1,9})|k(\d{1,18}))-\w+", re.ASCII)


def record_usage(context: Context) -> None:
    """This task never calls the schedd, so it needs no lock."""
    settings = context.settings
    started_at = context.clock()
    collect_note_files(context, settings.probe_folder or context.home.path / "probe")
    if _is_due(context.folder / "usage", started_at, settings.period_seconds / 2):
        _sample_slots(context)
        with context.store.write() as session:
            upkeep.expire(session, started_at - settings.period_days * 86400)
    while context.clock() - started_at < WORK_SECONDS:
        with context.store.read() as session:
            if not upkeep.outstanding(session):
                return
        with context.store.write() as session:
            upkeep.fold(session, settings.period_seconds, context.clock(), sample_from_note)


def _is_due(stamp: Path, now: float, every_seconds: float) -> bool:
    if stamp.exists() and 0 <= now - stamp.stat().st_mtime < every_seconds:
        return False
    stamp.touch()
    os.utime(stamp, (now, now))
    return True


def _sample_slots(context: Context) -> None:
    now = context.clock()
    with context.store.read() as session:
        unprobed = upkeep.unprobed(session, context.name, started_before=now - SETTLING_SECONDS)
    if not unprobed:
        return
    try:
        found = slots.slot_samples(context.name, {job.user for job in unprobed}, seconds=WORK_SECONDS * 2)
    except UnavailableError as error:
        log.info("No slot ads this time, so usage may lag. %s", error)
        return
    samples = [
        (job.id, sample)
        for job in unprobed
        if (sample := found.get(job.job_id)) and sample.time >= job.started_at + SETTLING_SECONDS
    ]
    with context.store.write() as session:
        known = upkeep.open_job_ids(session, context.name)
        inbox.deposit(session, [pair for pair in samples if pair[0] in known], (), now)


def collect_note_files(context: Context, launchers: Path) -> None:
    """Probes leave note files where chirp is off. Each is deleted after the commit, and may be read twice."""
    folder = launchers / launcher.NOTES
    names = os.listdir(folder) if folder.is_dir() else []
    matches = list(filter(None, map(_NOTE_NAME.fullmatch, names)))[:NOTES_PER_PASS]
    if not matches:
        return
    texts = [(match, _read(folder / match[0])) for match in matches]
    with context.store.write() as session:
        notes = [(job, text) for match, text in texts for job in _jobs_named(context, session, match)]
        inbox.deposit(session, (), notes, context.clock())
    for match in matches:
        (folder / match[0]).unlink(missing_ok=True)


def _jobs_named(context: Context, session: Session, name: re.Match[str]) -> Sequence[int]:
    if name[3]:  # the name has the job's key, where a container hid its id from the probe
        return [job.id for job in jobs.by_ids(session, [int(name[3])]) if job.launch is Launch.BESIDE]
    return upkeep.our_job_ids(session, context.name, int(name[1]), int(name[2]))


def _read(path: Path) -> str:
    """A job may have put anything here, a pipe or a link included."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
            return (file.read(1024) or b"").decode("ascii", "replace")
    except OSError:
        return ""
