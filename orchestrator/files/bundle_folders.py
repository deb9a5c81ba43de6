"""The folder in which a sweep's open bundles have one each, named after the job's token."""

import os
from pathlib import Path

from orchestrator.core.recovery.fallbacks import OLD_FOLDER_PREFIX, OWN_FOLDER_PREFIX
from orchestrator.probe.exchange import PLAN, RESULTS
from orchestrator.probe.workplace import OUTBOX
from orchestrator.store.tables import Job, Sweep


def of_sweep(state_id: str, sweep: Sweep) -> Path:
    prefix = OLD_FOLDER_PREFIX if sweep.has_old_bundles else OWN_FOLDER_PREFIX
    return Path(sweep.description.folder, f"{prefix}{state_id}-{sweep.id}")


def of_job(state_id: str, sweep: Sweep, job: Job) -> Path:
    return of_sweep(state_id, sweep) / str(job.token)


def tell(bundle: Path, line: str) -> None:
    """Append a line to the bundle's plan. The runner passes over one that a kill has torn."""
    with open(os.open(bundle / PLAN, os.O_WRONLY | os.O_APPEND), "w") as plan:
        plan.write(f"\n{line}\n")


def bundles_in(folder: Path) -> list[Path]:
    return list(folder.glob("[0-9a-f]*.*"))


def may_hold_output(bundle: Path) -> bool:
    errors: list[OSError] = []
    walk = os.walk(bundle / OUTBOX, onerror=errors.append)
    left = {Path(parent, name) for parent, _, names in walk for name in names} - {bundle / RESULTS}
    was_never_packed = all(isinstance(error, FileNotFoundError) for error in errors) and bundle.is_dir()
    return bool(left or (errors and not was_never_packed))
