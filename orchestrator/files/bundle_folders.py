"""The folder in which a sweep's open bundles have one each, named after the job's token."""

import os
from pathlib import Path

from orchestrator.core.recovery.fallbacks import OLD_FOLDER_PREFIX, OWN_FOLDER_PREFIX
from orchestrator.probe.runner import RESULTS
from orchestrator.probe.workplace import OUTBOX
from orchestrator.store.tables import Sweep


def of_sweep(state_id: str, sweep: Sweep) -> Path:
    prefix = OLD_FOLDER_PREFIX if sweep.has_old_bundles else OWN_FOLDER_PREFIX
    return Path(sweep.description.folder, f"{prefix}{state_id}-{sweep.id}")


def bundles_in(folder: Path) -> list[Path]:
    return list(folder.glob("[0-9a-f]*.*"))


def may_hold_output(bundle: Path) -> bool:
    errors: list[OSError] = []
    walk = os.walk(bundle / OUTBOX, onerror=errors.append)
    left = {Path(parent, name) for parent, _, names in walk for name in names} - {bundle / RESULTS}
    was_never_packed = all(isinstance(error, FileNotFoundError) for error in errors) and bundle.is_dir()
    return bool(left or (errors and not was_never_packed))
