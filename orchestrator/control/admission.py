"""What the intake asks of this machine and of the pool before it lets a sweep in."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from orchestrator.checks.checker import Checker
from orchestrator.condor import site
from orchestrator.condor.submit import bundle_rules
from orchestrator.core.description import Row
from orchestrator.errors import InputError, UnavailableError
from orchestrator.host import service
from orchestrator.inputs import Input
from orchestrator.options import Options

log = logging.getLogger(__name__)


class Admission(Protocol):
    user: str
    clock: Callable[[], float]

    def check_schedd(self, schedd: str, *, must_answer: bool) -> None: ...

    def checked(self, source: Input, schedd: str, options: Options) -> Iterator[Row]:
        """The rows. After the last, an InputError says what is wrong with any."""


class PoolAdmission:
    def __init__(self) -> None:
        self.user = service.account()
        self.clock: Callable[[], float] = time.time

    def check_schedd(self, schedd: str, *, must_answer: bool) -> None:
        try:
            site.identity(schedd, seconds=10)
        except UnavailableError as error:
            if must_answer:
                raise
            log.warning("%s The sweep will start when it is back.", error)

    def checked(self, source: Input, schedd: str, options: Options) -> Iterator[Row]:
        checker = Checker(source.description, schedd=schedd, waits=bool(options.parents))
        rows = source.rows
        if options.bundle != 1:
            rows = bundle_rules.checked(source.description, enumerate(rows), {})
        for index, row in enumerate(rows):
            checker.see(index, row)
            yield row
        findings = checker.findings()
        for message in (*source.warnings, *(finding.message for finding in findings if not finding.is_error)):
            log.warning("%s", message)
        if errors := [finding.message for finding in findings if finding.is_error]:
            raise InputError("\n".join([*errors, "Nothing was submitted."]))
        checker.send_credentials()
        checker.create_folders()
