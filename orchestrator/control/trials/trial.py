"""Run one item, or a command in its place, on an execute node before a whole sweep depends on it."""

import logging
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Protocol

from orchestrator.condor.language import paths
from orchestrator.control.intake import intake
from orchestrator.control.intake.admission import PoolAdmission
from orchestrator.control.trials.subjects import TrialItem
from orchestrator.core.sweeps.description import HIDDEN
from orchestrator.errors import HtcoError, InputError, UnavailableError
from orchestrator.files.streams import tail
from orchestrator.host import service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.inputs import Input
from orchestrator.inputs.first_item import for_interactive, for_trial
from orchestrator.results import Resources
from orchestrator.store.database import Store
from orchestrator.views import Item, Status, Trial

log = logging.getLogger(__name__)

# A trial goes ahead of the user's sweeps, and its failure is shown, not repaired.
_OPTIONS = {
    "priority": 1_000_000,
    "retries": 0,
    "hold_retries": 0,
    "halt_after": 0,
    "max_failures": None,
    "expect": (),
    "depends": (),
    "skip_existing": False,
    "on_finish": None,
    "notify": (),
}
_LINES = 1000
_PATIENCE_SECONDS = 60
_CANCEL_SECONDS = 60


class Handle(Protocol):
    """What a trial needs of `api.Sweep`, which lies above this layer."""

    name: str

    def status(self) -> Status: ...
    def items(self) -> Iterator[Item]: ...
    def resources(self, index: int) -> Resources: ...
    def wait(self, *, timeout: float | None = None, progress: bool = True) -> Status: ...
    def cancel(self) -> int: ...
    def forget(self) -> None: ...


def try_out(
    home: Home,
    settings: Settings,
    store: Store,
    subject: TrialItem,
    command: Sequence[str],
    schedd: str | None,
    handle: Callable[[str], Handle],
) -> Trial:
    """A trial runs as a one-item sweep, so that the cap holds. Nothing of it is left afterwards."""
    service.check_can_serve(home, settings)
    source = subject.source
    if command and source.description.map_folder:
        raise InputError("An item of `map` runs only its own command on a node. --here takes another.")
    options = _OPTIONS | ({} if subject.spool is None else {"spool": subject.spool})
    name = f"try-{secrets.token_hex(3)}"
    # The folder lies beside the user's files, where the schedd and a node without file transfer can reach it.
    hidden = os.path.join(source.description.folder, HIDDEN)
    folder = os.path.join(hidden, name)
    paths.make_hidden(hidden)
    try:
        request = intake.Request(name=name, schedd=schedd, options=options)
        intake.take_in(home, settings, store, for_trial(source, command, folder), request, PoolAdmission())
        sweep = handle(name)
        try:
            _wait(sweep)
            item = next(sweep.items())
            attempt = item.attempts[-1] if item.attempts else None
            return Trial(
                state=item.state,
                cause=item.cause,
                reason=item.reason or sweep.status().reason,
                job_id=attempt.job_id if attempt else None,
                host=attempt.host if attempt else None,
                exit_code=attempt.exit_code if attempt else None,
                exit_signal=attempt.exit_signal if attempt else None,
                attempts=len(item.attempts),
                stdout=tail(os.path.join(folder, "output"), _LINES),
                stderr=tail(os.path.join(folder, "error"), _LINES),
                usage=sweep.resources(0)["summary"] if attempt and attempt.host else {},
            )
        finally:
            _clear(sweep)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        paths.drop_hidden(source.description.folder)


def _wait(sweep: Handle) -> None:
    with suppress(TimeoutError):
        sweep.wait(timeout=_PATIENCE_SECONDS)
        return
    log.info("`htco diagnose %s:0` says what the job is doing. Ctrl-C removes it.", sweep.name)
    sweep.wait()


def _clear(sweep: Handle) -> None:
    try:
        sweep.cancel()
        sweep.wait(timeout=_CANCEL_SECONDS, progress=False)
        sweep.forget()
    except (HtcoError, TimeoutError):
        log.warning("The trial is still being removed. Run `htco forget %s` later.", sweep.name)


def interactive(source: Input, schedd: str | None) -> int:
    """Hand the terminal to `condor_submit -interactive`, and return its exit status."""
    service.account()
    program = shutil.which("condor_submit")
    if program is None:
        raise UnavailableError(
            "--interactive needs condor_submit, which is not on PATH. Use an access point."
        )
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".sub") as file:
        file.write(for_interactive(source))
        file.flush()
        return subprocess.call([program, "-interactive", *(["-name", schedd] if schedd else []), file.name])
