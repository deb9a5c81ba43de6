"""What the intake asks of this machine and of the pool before it lets a sweep in."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from orchestrator.checks.checker import Checker
from orchestrator.checks.findings import Finding, warning
from orchestrator.checks.site_checks import SpoolingNeeded
from orchestrator.condor import site
from orchestrator.condor.submit import bundle_rules
from orchestrator.control.shipping import loading, unsent
from orchestrator.core.sweeps.description import Description, Recipe, Row, in_group
from orchestrator.errors import InputError, UnavailableError
from orchestrator.files.records.finder import ItemDependencies
from orchestrator.host import service
from orchestrator.inputs import Input
from orchestrator.options import Options

log = logging.getLogger(__name__)

_CHECKED_CALLS = 1000


class Admission(Protocol):
    user: str
    clock: Callable[[], float]
    must_spool: bool  # known once all rows are checked

    def check_schedd(self, schedd: str, *, must_answer: bool) -> None: ...

    def checked(self, source: Input, schedd: str, options: Options) -> Iterator[Row]:
        """Yield the rows. After the last, an InputError says what is wrong with any."""

    def loaded(self, description: Description, schedd: str | None, options: Options) -> Description:
        """Check and pack what is to be sent along with the jobs."""

    def check_sending(
        self, recipe: Recipe, index: int, row: Row, found: ItemDependencies, schedd: str, options: Options
    ) -> None:
        """Say which of an item's dependencies would not reach its sandbox."""


class PoolAdmission:
    def __init__(self) -> None:
        self.user = service.account()
        self.clock: Callable[[], float] = time.time
        self.must_spool = False

    def check_schedd(self, schedd: str, *, must_answer: bool) -> None:
        try:
            site.identity(schedd, seconds=10)
        except UnavailableError as error:
            if must_answer:
                raise
            log.warning("%s The sweep will start when it is back.", error)

    def checked(self, source: Input, schedd: str, options: Options) -> Iterator[Row]:
        checker = Checker(
            in_group(source.description, options.accounting_group),
            schedd=schedd,
            waits=bool(options.parents),
            spool=options.spool,
        )
        # A function's calls differ in little but the names that we gave their files.
        rows: Iterator[Row] = islice(source.rows, _CHECKED_CALLS if source.description.function else None)
        if options.asks_for_bundles:
            rows = bundle_rules.checked(source.description, enumerate(rows), {})
        for index, row in enumerate(rows):
            checker.see(index, row)
            yield row
        yield from source.rows
        findings = checker.findings()
        self.must_spool = any(isinstance(finding, SpoolingNeeded) for finding in findings)
        _tell([*map(warning, source.warnings), *findings])
        checker.send_credentials()
        checker.create_folders()

    def loaded(self, description: Description, schedd: str | None, options: Options) -> Description:
        return loading.loaded(description, schedd, waits=bool(options.parents), spool=options.spool)

    def check_sending(
        self, recipe: Recipe, index: int, row: Row, found: ItemDependencies, schedd: str, options: Options
    ) -> None:
        _tell(unsent.findings(recipe, index, row, found, schedd, spool=options.spool or self.must_spool))


def _tell(findings: Sequence[Finding]) -> None:
    for finding in findings:
        if not finding.is_error:
            log.warning("%s", finding.message)
    if errors := [finding.message for finding in findings if finding.is_error]:
        raise InputError("\n".join([*errors, "Nothing was submitted."]))
