"""Ask a schedd on the spot, about jobs that no service of ours follows."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.condor import expressions, slots
from orchestrator.condor.connection import default_name
from orchestrator.condor.schedd import RealSchedd
from orchestrator.condor.submit.additions import Probe
from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.polling.diff import Diff
from orchestrator.core.polling.evidence import Ad, JobId, Phase
from orchestrator.errors import UnavailableError
from orchestrator.host.settings import Settings
from orchestrator.store.polling import jobs
from orchestrator.store.tables import Job
from orchestrator.store.usage.records import UsageRecord
from orchestrator.store.usage.upkeep import KEPT_RUN_TIMES

_SETTLING_SECONDS = 60  # until then a slot's CPU figure is a placeholder


def reader(settings: Settings, name: str | None, watched: str = "true") -> RealSchedd:
    return RealSchedd(
        name=name or settings.schedd or default_name(),
        service="",
        probe=Probe(Path(), 0, 0),
        timeout_seconds=settings.schedd_timeout_seconds,
        watched=watched,
    )


def look_up(settings: Settings, job_id: JobId, schedd_name: str | None) -> UsageRecord | None:
    """Ask the queue before history, so that a job that ends meanwhile cannot slip through."""
    schedd = reader(settings, schedd_name)
    for ended in (False, True):
        for ad in schedd.find(expressions.jobs([job_id]), 1, ended=ended):
            record = _record(settings, schedd.name, ad)
            if ad.phase is Phase.RUNNING and time.time() - (ad.started_at or 0) > _SETTLING_SECONDS:
                with suppress(UnavailableError):  # the slot's figures are only fresher
                    found = slots.slot_samples(schedd.name, [ad.owner], settings.schedd_timeout_seconds)
                    if sample := found.get(str(job_id)):
                        record.run.add(sample, settings.period_seconds)
            return record
    return None


def done_siblings(settings: Settings, job: Job) -> list[UsageRecord]:
    """Only the job's own cluster counts, for which the schedd can cut its search of history short."""
    others = f"ClusterId == {job.cluster} && ProcId != {job.proc}"
    try:
        found = reader(settings, job.schedd).find(others, KEPT_RUN_TIMES, ended=True)
    except UnavailableError:
        return []
    records = (_record(settings, job.schedd, ad) for ad in found)
    return [record for record in records if record.job.state is JobState.DONE]


def _record(settings: Settings, schedd: str, ad: Ad) -> UsageRecord:
    """The record's job is not stored, and has the id 0."""
    draft = jobs.draft_watched(schedd, ad)
    rules = [rule.rule for rule in settings.hold_rules]
    diff = Diff(jobs.record_of(draft), now=time.time(), log_intact=False, rules=rules)
    if ad.phase in (Phase.FINISHED, Phase.REMOVED):
        diff.whole_life(ad)
    else:
        diff.ad(ad)
    jobs.save_facts(draft, diff.job)
    jobs.save_requests(draft, ad.requests)
    columns: dict[str, Any] = vars(draft) | {"id": 0, "state": diff.job.state}
    job = Job(**columns)
    record = UsageRecord(job=job, period_seconds=settings.period_seconds)
    if ad.sample:
        record.closed += record.run.add(ad.sample, settings.period_seconds)
    return record
