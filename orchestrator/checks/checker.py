"""Find mistakes while the rows stream past, before they cost any jobs."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from orchestrator.checks import command_checks, file_checks, site_checks
from orchestrator.checks.cell_checks import CellChecker
from orchestrator.checks.findings import Finding, error, warning
from orchestrator.condor.language import macros, paths
from orchestrator.condor.language.expansion import DEFERRED, Expander, block_commands, item_macros, literals
from orchestrator.condor.language.vocabulary import is_command, is_expression, main_spelling
from orchestrator.condor.policy import SitePolicy
from orchestrator.condor.submit.credentials import PROXY_COMMANDS, has_credentials_to_send, proxy_path
from orchestrator.condor.submit.submission import Submission
from orchestrator.core.sweeps.description import Description, Row
from orchestrator.errors import InputError
from orchestrator.system.processes import call_in_child

# Each item costs file lookups, which are slow on shared storage.
CHECKED_ITEMS = 20_000
_KINDS_OF_REQUEST = 10  # each is matched against every machine
_JUDGED_BLOCKS = 10  # each starts condor_submit
_CREDENTIAL_FINDINGS = 5
_LOGIN_SECONDS = 600
_CAN_FAIL = ("$INT(", "$REAL(", "$CHOICE(")


class _BlockJobs:
    """One block's jobs. What does not vary from item to item is expanded once."""

    def __init__(self, description: Description, index: int, row: Row) -> None:
        self._description = description
        self.commands = block_commands(description, row.block, None)
        self.variables = {name.lower() for name in item_macros(description, index, row)}
        self.commands.update({name: "varies" for name in self.variables if is_command(name)})
        self.used = self.commands.reach(self.commands.values())
        calls = {call[0] for text in self.commands.values() for call in macros.FUNCTION_CALL.finditer(text)}
        self.calls = {f"htco_call{n}": c for n, c in enumerate(sorted(calls)) if c.startswith(_CAN_FAIL)}
        written = macros.Commands({**self.commands, **self.calls})
        wanted = {*command_checks.CHECKED, *file_checks.CHECKED, *PROXY_COMMANDS, *self.calls}
        wanted |= {main_spelling(name) for name in written if is_expression(name) and "." not in name}
        wanted |= {name for name in written if name.lower().startswith("my.")}
        self._names = {name: written.spelling(name) for name in wanted if written.text(name)}
        self.varying = {
            name: spelt
            for name, spelt in self._names.items()
            if (written.reach([written[spelt]]) | {spelt.lower()}) & self.variables
        }
        self._expander = Expander(written, description)
        self._job: dict[str, str] | None = None

    def expand(self, index: int, row: Row) -> dict[str, str]:
        self._expander.select(item_macros(self._description, index, row), literals(self._description, row))
        names = self._names if self._job is None else self.varying
        fresh = {
            name: (self._expander.expand(spelt) or "").replace(DEFERRED, "$") for name, spelt in names.items()
        }
        self._job = (self._job or {}) | fresh
        return {name: text for name, text in self._job.items() if text}


class Checker:
    """Looks at the first `CHECKED_ITEMS` items, and reports each kind of mistake once.

    With `schedd`, it asks HTCondor and the pool as well. With `waits`, the sweep starts after others that
    may yet write its inputs.
    """

    def __init__(
        self, description: Description, *, schedd: str | None = None, waits: bool = False, spool: bool = False
    ) -> None:
        self._schedd = schedd
        self._spool = spool
        self._policy = site_checks.policy_of(schedd) if schedd else SitePolicy()
        self._to_judge: list[tuple[int, Row]] = []
        self._proxies: dict[Path, None] = {}
        # condor_submit would stop at a missing file, though a parent sweep may yet write it.
        self._lacks_files = False
        self._description = description
        self._waits = waits
        self._block: tuple[int, _BlockJobs] | None = None
        self._found: dict[str, tuple[int | None, Finding]] = {}
        self._counts: Counter[str] = Counter()  # the number of items with each kind of finding
        self._last_noted: dict[str, int | None] = {}
        self._looked_at: set[tuple[str, str]] = set()
        self._writers: dict[str, int] = {}
        self._folders: set[str] = set()
        self._first_job: dict[str, str] = {}
        self._first_row = Row()
        self._requests: dict[tuple[str, ...], tuple[int, dict[str, str]]] = {}
        self._cells = CellChecker()

    def see(self, index: int, row: Row) -> None:
        if index >= CHECKED_ITEMS:
            return
        is_first = self._block is None or self._block[0] != row.block
        if self._block is None or is_first:
            self._block = row.block, _BlockJobs(self._description, index, row)
            self._check_block(self._block[1])
        jobs = self._block[1]
        try:
            job = jobs.expand(index, row)
        except InputError as problem:
            raise InputError(f"Item {index}: {problem}") from None
        if not is_first:
            for name, finding in command_checks.check_values(job):
                if name in jobs.varying:
                    self._note(name, index, [finding])
        for name, call in jobs.calls.items():
            if name not in job:
                self._note(
                    name, index, [error(f"{call} has no value: it needs a number in range. Fix the item.")]
                )
        self._compare_with_first(index, row, job, jobs.used)
        self._check_files(index, job, jobs)
        if is_first and not self._lacks_files and len(self._to_judge) < _JUDGED_BLOCKS:
            self._to_judge.append((index, row))
        if proxy := proxy_path(job, self._description):
            self._proxies[proxy] = None
        if len(self._requests) < _KINDS_OF_REQUEST and (requests := site_checks.requests(job)):
            own = {name[len("MY.") :]: text for name, text in job.items() if name.lower().startswith("my.")}
            self._requests.setdefault(tuple(requests.values()), (index, requests | own))
        if self._description.blocks[row.block].literal:
            self._cells.see(index, {name: v for name, v in row.params.items() if name.lower() in jobs.used})

    def findings(self) -> list[Finding]:
        """Return all findings so far, errors first."""
        findings = list(self._cells.findings())
        for kind, (index, finding) in self._found.items():
            others = f" and {self._counts[kind] - 1:,} more" if self._counts[kind] > 1 else ""
            prefix = "" if index is None else f"Item {index}{others}: "
            findings.append(Finding(finding.is_error, prefix + finding.message))
        if self._schedd:
            of_credentials = site_checks.check_credentials(self._description, self._proxies)
            said = sorted(of_credentials, key=lambda finding: not finding.is_error)[:_CREDENTIAL_FINDINGS]
            for index, row in self._to_judge:
                if not any(finding.is_error for finding in said):
                    said += site_checks.check_job(
                        self._description, index, row, self._schedd, self._policy, spool=self._spool
                    )
            findings = said + findings
            if not any(finding.is_error for finding in findings):
                findings += site_checks.check_matching(dict(self._requests.values()), self._schedd)
        return sorted(dict.fromkeys(findings), key=lambda finding: not finding.is_error)

    def send_credentials(self) -> None:
        """Each batch sends credentials too, but only now is somebody there to log in for a token."""
        if has_credentials_to_send(macros.Commands(self._description.blocks[0].commands)):
            first = Submission(self._description, [(0, self._first_row)], None)
            call_in_child(
                lambda: bool(first.with_credentials(self._schedd)), seconds=_LOGIN_SECONDS, what="The credd"
            )

    def missing_folders(self) -> list[str]:
        return sorted(folder for folder in self._folders if not os.path.isdir(folder))

    def create_folders(self) -> list[str]:
        """Create and return the missing folders for output and logs. Each batch creates its own, too."""
        missing = self.missing_folders()
        for folder in missing:
            try:
                os.makedirs(folder, exist_ok=True)
            except OSError as problem:
                raise InputError(f"{folder} cannot be created: {problem.strerror}. Choose another.") from None
        return missing

    def _note(self, kind: str, index: int | None, findings: Iterable[Finding]) -> None:
        for finding in findings:
            key = finding.message if index is None else f"{kind} {finding.is_error}"
            self._found.setdefault(key, (index, finding))
            self._counts[key] += self._last_noted.get(key) != index
            self._last_noted[key] = index

    def _is_new(self, role: str, path: str) -> bool:
        is_new = (role, path) not in self._looked_at
        self._looked_at.add((role, path))
        return is_new

    def _check_block(self, jobs: _BlockJobs) -> None:
        self._note(
            "names",
            None,
            command_checks.check_names(jobs.commands, jobs.variables, self._policy.command_names()),
        )
        self._note("names", None, command_checks.check_slips(jobs.commands, jobs.variables))
        self._note(
            "names", None, command_checks.check_environment(jobs.commands, self._description.environment)
        )

    def _compare_with_first(self, index: int, row: Row, job: dict[str, str], used: set[str]) -> None:
        if index == 0:
            self._first_job = job
            self._first_row = row
            is_used = any(name.lower() in used or is_command(name) for name in row.params)
            if row.params and not is_used and not self._description.map_folder:
                listed = ", ".join(f"$({name})" for name in list(row.params)[:5])
                self._note(
                    "unused", None, [warning(f"No command uses any of {listed}. Check their spelling.")]
                )
            return
        if "parallel" in (job.get("universe", "").lower(), self._first_job.get("universe", "").lower()):
            reason = "HTCondor runs a parallel-universe cluster as one job, so its parts cannot be items."
            self._note("parallel", None, [error(f"{reason} Queue one job, or use condor_submit.")])
        if not self._description.blocks[row.block].literal:
            for name in ("arguments", "input", "output", "error", "request_memory", "request_gpus"):
                if name in self._first_job and name not in job:
                    message = f"{name} is empty and stays so; condor_submit would copy item 0's."
                    self._note(f"empty {name}", index, [warning(message)])

    def _check_files(self, index: int, job: dict[str, str], jobs: _BlockJobs) -> None:
        folder = self._description.folder
        is_lenient = self._waits or not paths.is_false(job.get("skip_filechecks", "false"))

        def note(command: str, findings: Iterable[Finding]) -> None:
            varies = not jobs.varying.keys().isdisjoint(command.split())
            softened = (Finding(finding.is_error and not is_lenient, finding.message) for finding in findings)
            self._note(command, index if varies else None, softened)

        if self._is_new("executable", job.get("executable", "")):
            problems = list(file_checks.check_executable(job, folder))
            self._lacks_files |= any(problem.is_error for problem in problems)
            note("executable", problems)
        start = paths.working_folder(job, folder)
        if not os.path.isdir(start) and paths.is_local(start):
            self._lacks_files = True
            note("initialdir", [error(f"The initialdir {start} does not exist. Create it.")])
            return
        for path in paths.input_files(job, folder):
            if self._waits and paths.is_hidden(path):
                continue  # a manifest is written only when its job is due
            if self._is_new("input", path) and not os.path.exists(path):
                missing = error(f"The input file {path} does not exist. Check the path.")
                note("input transfer_input_files initialdir", [missing])
        written = {command: places[0] for command, places in paths.places(job, folder).items()}
        for command, path in written.items():
            parent = os.path.dirname(path)
            if "$(Cluster" not in parent and self._is_new(command, parent):
                self._folders.add(parent)
                note(f"{command} initialdir", file_checks.check_writable(path))
            if command != "log":
                self._check_overwriting(index, command, path, "Put $(Process) in its name.")
        for path in file_checks.returned_files(job, folder):
            remedy = "Give each item its own name for it, with transfer_output_remaps."
            self._check_overwriting(index, "transfer_output_files", path, remedy)

    def _check_overwriting(self, index: int, command: str, path: str, remedy: str) -> None:
        if (other := self._writers.setdefault(path, index)) != index:
            message = f"{command} would overwrite item {other}'s {path}. {remedy}"
            self._note(f"overwrite {command}", index, [warning(message)])
