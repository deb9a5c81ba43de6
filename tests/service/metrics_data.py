"""Rows for the exporter to read, written directly so that a test can have any state and any number."""

import time
from itertools import count

from orchestrator.core.lifecycle.states import ItemState, JobState, SweepState
from orchestrator.core.sweeps.description import Description
from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.core.usage.samples import Source
from orchestrator.options import Options
from orchestrator.store.counters import count_items
from orchestrator.store.tables import Attempt, Job, JobUsage, Schedd, Sweep
from workers.web.exporter.catalog import METRIC_OF_FIGURE

SCHEDD = "ap1"
ALL_FIGURES = {figure: 1234.5 + position for position, figure in enumerate(METRIC_OF_FIGURE)}
_clusters = count(1)


def _added(session, row):
    session.add(row)
    session.flush()
    return row


def add_schedd(session, home, name=SCHEDD, **columns):
    return _added(
        session, Schedd(name=name, home=home.id, host=home.host, **{"polled_at": time.time()} | columns)
    )


def add_sweep(session, name, **columns):
    usual = {"schedd": SCHEDD, "user": "ada", "state": SweepState.ACTIVE, "created_at": 0}
    return _added(
        session,
        Sweep(
            name=name,
            description=Description(folder="/", environment={}, blocks=()),
            options=Options(),
            **usual | columns,
        ),
    )


def add_jobs(session, number, *, sweep=None, verdict=Verdict.HEALTHY, figures=None, **columns):
    """Running jobs of one cluster, unless the columns say otherwise. Without a sweep they are watched."""
    now = time.time()
    usual = {
        "schedd": SCHEDD,
        "user": "ada",
        "state": JobState.RUNNING,
        "cluster": next(_clusters),
        "host": "n1",
    }
    usual |= {"submitted_at": now, "changed_at": now, "started_at": now}
    usual |= {"request_cpus": 1, "request_memory_mib": 2048, "sweep_id": sweep and sweep.id}
    jobs = [Job(proc=proc, **usual | columns) for proc in range(number)]
    session.add_all(jobs)
    session.flush()
    for job in jobs:
        if figures is not None:
            current = {
                "trusted_until": now + 3600,
                "source": Source.PROBE,
                "sampled_at": now,
                "figures": figures,
            }
            session.add(JobUsage(job=job.id, verdict=verdict, current=current))
        if sweep:
            session.add(Attempt(sweep_id=sweep.id, index=job.id, job=job.id))
            count_items(session, sweep.id, ItemState(job.state), 1)
    return jobs
