"""One batch of items, submitted as one cluster whose jobs see what `condor_submit` would give them."""

import contextlib
import os
import pwd
import re
from collections.abc import Callable, Iterator, Sequence

import htcondor2

from orchestrator.condor import site
from orchestrator.condor.language import macros, parser, paths, quoting
from orchestrator.condor.language.expansion import (
    DEFERRED,
    Expander,
    apply_change,
    block_commands,
    item_macros,
    literals,
)
from orchestrator.condor.language.vocabulary import is_command, main_spelling
from orchestrator.condor.submit.credentials import send_credentials
from orchestrator.core.sweeps.description import Description, Row
from orchestrator.errors import HtcoError, InputError

# Before this version, a container job's absolute executable is a path in the image.
_SENDS_INTO_CONTAINERS = (23, 10)
_BREAKS_A_LINE = re.compile("[\n\r\0\x1f]")


class Submission:
    """All `items` must have the same `Description.cluster_key`; the n-th becomes the cluster's proc n.

    Whatever differs between jobs travels as item data under a made-up name, since a queue statement
    accepts fewer names than a macro does: `mass = $(htco3)`.
    """

    def __init__(
        self, description: Description, items: Sequence[tuple[int, Row]], first_cluster: int | None
    ) -> None:
        block = items[0][1].block
        self._description = description
        self._commands = block_commands(description, block, first_cluster)
        self._literals = [literals(description, row) for _, row in items]
        self._columns: dict[str, list[str]] = {}
        self._column_of: dict[str, str] = {}
        self._expander: Expander | None = None
        self._position = 0  # the job that the expander has selected
        values = [item_macros(description, index, row) for index, row in items]
        for name in dict.fromkeys(name for item in values for name in item):
            self._add_column(name, [item.get(name, self._commands.get(name, "")) for item in values])

    def __len__(self) -> int:
        return len(self._literals)

    def get(self, command: str) -> str | None:
        """The command's unexpanded text, under whichever of its spellings the file uses."""
        return self._commands.text(command)

    def set(self, command: str, text: str) -> None:
        """Give every job this submit-language text, in which `$(command)` is the former value.

        Other commands follow a changed macro or request, but `output = $(executable).out` does not
        follow a changed executable.
        """
        if _BREAKS_A_LINE.search(text) or not macros.NAME.fullmatch(macros.attribute_form(command)):
            raise InputError(f"{command!r} = {text!r} is not one submit command. Write it as NAME=VALUE.")
        if is_command(command) and not command.lower().startswith("request"):
            self._commands.set_aside(self._commands.spelling(command), f"htco_was{len(self._commands)}")
        apply_change(self._commands, command, text)
        self._expander = None

    def set_each(self, command: str, values: Sequence[str]) -> None:
        """Give each job one value that is not expanded again, except for `$$()` at match time.

        Give all jobs a value or none: a job without one inherits the first job's.
        """
        if len(values) != len(self) or any(map(_BREAKS_A_LINE.search, values)):
            raise ValueError(f"{command} needs one single-line value for each job")
        name = self._commands.spelling(command)
        self._commands.set_aside(name, f"htco_was{len(self._commands)}")
        self.set(name, "")
        self._add_column(name, [macros.escape(value).replace(DEFERRED, "$") for value in values])

    def expand(self, position: int, command: str) -> str | None:
        """The command as that job will get it.

        In a sweep's first batch the cluster id is not known yet. A mark with a control character stands
        for it, which `set_each` turns into the id if it arrives there unchanged.
        """
        return self._at(position).expand(self._commands.spelling(command))

    def expand_all(self, commands: Sequence[str]) -> Iterator[dict[str, str]]:
        """For each job in turn, those of the commands that the file sets. Much faster than `expand`."""
        names = {name: self._commands.spelling(name) for name in commands if self.get(name)}
        for position in range(len(self)):
            expander = self._at(position)
            yield {name: expander.expand(spelt) or "" for name, spelt in names.items()}

    def send(
        self,
        schedd: htcondor2.Schedd,
        name: str | None = None,
        *,
        upload: Callable[[htcondor2.SubmitResult], None] | None = None,
    ) -> int:
        """Submit the batch and return its cluster id. The bindings' exceptions pass through.

        `name` is the schedd's, unless it is the usual one. With `upload` the jobs are spooled, and it is
        called to send their inputs.
        """
        self._quote_literals()
        self._name_accounting_user()
        self.leave_executable_in_image(name)
        self.create_folders()
        submit = self.with_credentials(name)
        rows = [self._row(position) for position in range(len(self))]
        # The schedd drops a factory that meets the cap, with all its remaining jobs.
        htcondor2.param["SUBMIT_FACTORY_JOBS_BY_DEFAULT"] = "false"
        # The constant ends keep a row from being read as a comment, the list's end or half a line.
        itemdata = ({"htcofirst": "x", **row, "htcolast": "x"} for row in rows)
        result = schedd.submit(submit, itemdata=itemdata, spool=upload is not None)
        if result.num_procs() != len(rows):
            raise HtcoError(
                f"HTCondor made {result.num_procs()} jobs of {len(rows)} items in cluster {result.cluster()}."
                " Please report this, with the submit file."
            )
        if upload:
            upload(result)
        if "Cluster" not in self._commands:  # a folder may be named after the cluster
            self._commands.update(dict.fromkeys(("Cluster", "ClusterId"), str(result.cluster())))
            self._expander = None
            self.create_folders()
        return int(result.cluster())

    def first_job(self) -> str:
        """A submit file for the batch's first job."""
        self._quote_literals()
        commands = {name: macros.shield(text) for name, text in self._commands.items()} | self._row(0)
        return "".join(f"{name} = {text}\n" for name, text in commands.items()) + "queue\n"

    def with_credentials(self, schedd: str | None) -> htcondor2.Submit:
        """Store the jobs' credentials, which may add a command. Raises CredentialError if it cannot."""
        submit = htcondor2.Submit()
        submit.update({name: macros.shield(text) for name, text in self._commands.items()})
        send_credentials(submit, self._row(0), schedd)
        return submit

    def create_folders(self) -> None:
        start = self._description.folder
        folders: set[str] = set()
        for job in self.expand_all(paths.PATH_COMMANDS):
            if os.path.isdir(paths.working_folder(job, start)):  # a wrong initialdir must be reported
                folders.update(map(os.path.dirname, paths.written_files(job, start).values()))
        for folder in folders:
            if DEFERRED not in folder:
                with contextlib.suppress(OSError):  # HTCondor holds the job, and says why
                    paths.make_folder(folder, start)

    def _name_accounting_user(self) -> None:
        """condor_submit fills in the submitter. The bindings leave it empty, and charge `physics.`."""
        jobs = list(self.expand_all(("accounting_group", "nice_user", "accounting_group_user")))

        def user(job: dict[str, str]) -> str:
            has_group = job.get("accounting_group") or parser.integer(job.get("nice_user") or "0")
            return job.get("accounting_group_user") or (
                pwd.getpwuid(os.geteuid()).pw_name if has_group else ""
            )

        if any(users := list(map(user, jobs))):
            self.set_each("accounting_group_user", users)

    def leave_executable_in_image(self, schedd: str | None) -> None:
        """The bindings follow their own version here, and the site's condor_submit follows the schedd's."""
        if self.get("transfer_executable") or not (self.get("container_image") or self.get("docker_image")):
            return
        in_image = [job.get("executable", "").startswith("/") for job in self.expand_all(["executable"])]
        never_sends = htcondor2.param.get("SUBMIT_CONTAINER_NEVER_XFER_ABSOLUTE_CMD")
        if any(in_image) and (never_sends is True or site.located_version(schedd) < _SENDS_INTO_CONTAINERS):
            self.set_each("transfer_executable", [str(not stays) for stays in in_image])

    def _add_column(self, name: str, values: list[str]) -> None:
        column = f"htco{len(self._columns)}"
        self._columns[column] = values
        self._column_of[name.lower()] = column
        # A default applies where the macro's own text is empty, so it must name the column itself.
        with_default = re.compile(rf"(?<!\$)\$\({re.escape(name)}:", re.IGNORECASE)
        self._commands.update({key: with_default.sub(f"$({column}:", t) for key, t in self._commands.items()})
        self._commands[name] = f"$({column})"
        self._expander = None

    def _row(self, position: int) -> dict[str, str]:
        return {column: macros.shield(values[position]) for column, values in self._columns.items()}

    def _at(self, position: int) -> Expander:
        if self._expander is None:
            self._expander = Expander(self._commands, self._description)
        elif position == self._position:
            return self._expander
        self._position = position
        columns = {
            self._column_of[name.lower()]: value
            for name, value in self._literals[position].items()
            if name.lower() in self._column_of and not is_command(name)
        }
        self._expander.select(self._row(position), columns)
        return self._expander

    def _quote_literals(self) -> None:
        positions = range(len(self))
        for name in [name for name in self._commands if quoting.has_syntax(name)]:
            is_quoted = any(self._at(n).quoted(name) for n in positions if self._literals[n])
            is_arguments = main_spelling(name) == "arguments"
            if not is_quoted and not is_arguments:
                continue
            texts = [(self._at(position).expand(name) or "").strip() for position in positions]
            # In one cluster, a job's arguments in the old syntax lose to the first job's in the new.
            if is_arguments and len({text.startswith('"') for text in texts}) > 1:
                self.set_each(name, [t if t.startswith('"') else quoting.restore(name, t) for t in texts])
            elif is_quoted:
                self.set_each(name, texts)
