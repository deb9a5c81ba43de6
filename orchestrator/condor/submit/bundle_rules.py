"""Which descriptions can be bundled: what one job can do for several items, and what it cannot."""

import os
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property

from orchestrator.condor.language import paths
from orchestrator.condor.language.expansion import Expander, changed_commands, item_macros
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.vocabulary import CLUSTER_MACROS, is_command, main_spelling
from orchestrator.condor.submit.wrap import UNSAFE_IN_COMMAND, why_not
from orchestrator.core.sweeps.description import Block, Description, Row
from orchestrator.errors import InputError

# The runner does for each item what HTCondor does with these.
OF_ITEM = (
    *("executable", "transfer_executable", "arguments", "environment", "initialdir", "input", "output"),
    *("error", "transfer_input_files", "transfer_output_files", "transfer_output_remaps"),
    "preserve_relative_paths",
)
# These may differ between items too. A program cannot see them, so a bundle uses its first item's.
_OF_FIRST_ITEM = ("log", "description")
_EXIT_POLICY = "it would judge the bundle's exit, not an item's (--retries and --retry-on do)"
_PLACING = "a bundle cannot move an item's files that way"
_UNSERVED = {
    **dict.fromkeys(("max_retries", "retry_until", "success_exit_code"), _EXIT_POLICY),
    **dict.fromkeys(("on_exit_remove", "on_exit_hold", "MY.OnExitRemove", "MY.OnExitHold"), _EXIT_POLICY),
    **dict.fromkeys(("checkpoint_exit_code", "MY.SuccessCheckpointExitCode"), "a bundle keeps no checkpoint"),
    **dict.fromkeys(("output_destination", "output_directory", "remote_initialdir"), _PLACING),
    **dict.fromkeys(("stream_input", "stream_output", "stream_error"), _PLACING),
    **dict.fromkeys(
        ("skip_if_dataflow", "public_input_files", "transfer_common_input", "manifest"), _PLACING
    ),
    **dict.fromkeys(("encrypt_input_files", "encrypt_output_files", "transfer_plugins"), _PLACING),
    **dict.fromkeys(
        ("environment2", "MY.Environment", "MY.Env", "MY.Iwd", "MY.In", "MY.Out", "MY.Err"),
        "only the plain submit command is applied to each item",
    ),
    **dict.fromkeys(("MY.TransferOutput", "MY.TransferOutputRemaps"), _PLACING),
}
_SWITCHES = ("stream_", "skip_", "manifest", "on_exit_hold")  # harmless when false
# A job does the same for each of its items under these commands, or they only serve HTCondor's bookkeeping.
_UNNOTICED = re.compile(
    r"(request|require|gpus|container|docker|stream|submit|accounting|concurrency|job_machine|allowed)_.*"
    r"|.*_oauth_.*|(use_)?x509userproxy|use_scitokens|scitokens_file|send_credential|universe|requirements"
    r"|append_requirements|rank|priority|nice_user|project_name|getenv|cuda_version|log_xml|batch_name|batch_id"
    r"|(should|when_to)_transfer_.*|transfer_(container|input|output|error)|max_idle|max_materialize|notify_user"
    r"|keep_claim_idle|periodic_release|job_lease_duration|job_max_vacate_time|max_job_retirement_time|kill_sig"
    r"|want_graceful_removal|job_ad_information_attrs|my\..*"
)
# Sites have attributes of their own for a job's time limit, and HTCondor some that run a program beside it.
_BY_THE_JOB = re.compile(r"my\..*(time|duration|flavou?r|wall|periodic|onexit|precmd|postcmd|ioproxy|notif)")
_URL = re.compile(r"[^,\s\"]*://[^,\"]*")


def needs_cluster(description: Description, block: int, changes: Mapping[str, str]) -> bool:
    """Whether an item's own commands use $(Cluster), which is not known before the sweep's first job."""
    commands = changed_commands(description, block, changes, None)
    return bool(commands.reach(commands.text(name) or "" for name in OF_ITEM) & CLUSTER_MACROS)


def checked(
    description: Description, items: Iterable[tuple[int, Row]], changes: Mapping[str, str]
) -> Iterator[Row]:
    """Pass the items' rows on. Raises InputError, naming the command, where one job cannot serve them."""
    if UNSAFE_IN_COMMAND.search(description.folder) or not os.access(description.folder, os.W_OK):
        raise _refusal(f"their files cannot be kept in {description.folder!r}", "Submit from another folder")
    comparers: dict[Hashable, _Comparer] = {}
    for index, row in items:
        key = description.cluster_key(row)
        if key not in comparers:
            comparers[key] = _Comparer(description, index, row, changes)
        comparers[key].see(index, row)
        yield row


def would_go_unnoticed(description: Description, index: int, row: Row, changes: Mapping[str, str]) -> bool:
    """Whether this item and its like would fare in a bundle just as in jobs of their own."""
    try:
        next(checked(description, [(index, row)], changes))
    except InputError:
        return False
    if _Comparer(description, index, row, changes).may_differ:
        return False
    return all(
        name in (*OF_ITEM, *_OF_FIRST_ITEM)
        or not is_command(name)
        or (name, text.strip().lower()) == ("notification", "never")
        or (_UNNOTICED.fullmatch(name) and not _BY_THE_JOB.match(name))
        for spelt, text in changed_commands(description, row.block, changes, 1).items()
        if text and (name := main_spelling(spelt))
    )


def _refusal(why: str, remedy: str = "Change that") -> InputError:
    return InputError(f"These items cannot be bundled: {why}. {remedy}, or use --bundle 1.")


def _check_commands(commands: Commands) -> None:
    if why := why_not(Description(folder="", environment={}, blocks=(Block(commands=dict(commands)),))):
        raise _refusal(f"bundles need the launcher, which a job goes without if {why}")
    for name, why in _UNSERVED.items():
        text = commands.text(name)
        if text and not (name.startswith(_SWITCHES) and paths.is_false(text)):
            raise _refusal(f"the file sets {name}, and {why}", "Take it out")
    for name in ("transfer_input", "transfer_output", "transfer_error"):
        if paths.is_false(commands.text(name)):
            raise _refusal(f"the file turns {name} off, and {_PLACING}", "Take it out")
    if (commands.text("when_to_transfer_output") or "on_exit").lower() != "on_exit":
        raise _refusal("when_to_transfer_output is not ON_EXIT")
    for name in OF_ITEM:
        own = commands.text(name) or ""
        text = " ".join([own, *(commands.get(macro, "") for macro in commands.reach([own]))])
        if "$$(" in text:
            raise _refusal(f"{name} uses $$(), which HTCondor fills in only for a job's own commands")
        if "://" in text and name in ("transfer_output_remaps", "executable", "input", "output", "error"):
            raise _refusal(f"{name} names a URL, and {_PLACING}")


class _Comparer:
    """Expands only those of the job's commands that mention a macro of the items: as a rule, none."""

    def __init__(self, description: Description, index: int, row: Row, changes: Mapping[str, str]) -> None:
        self._description = description
        self._changed = {name.lower() for name in changes}
        values = self._values(index, row)
        commands = changed_commands(description, row.block, changes, 1)
        commands.update(values)
        _check_commands(commands)
        varying = {name.lower() for name in values}
        self._names = [
            name
            for name, text in commands.items()
            if is_command(main_spelling(name))
            and main_spelling(name) not in {*OF_ITEM, *_OF_FIRST_ITEM} - {"transfer_input_files"}
            and varying & {name.lower(), *commands.reach([text])}
        ]
        self._expander = Expander(commands, description)
        self._first = (index, self._expand(index, row))

    @cached_property
    def may_differ(self) -> bool:
        """Whether a command for the whole job depends on the item. Local files to send may."""
        named = zip(self._names, self._first[1], strict=True)
        return any(text or main_spelling(name) != "transfer_input_files" for name, text in named)

    def see(self, index: int, row: Row) -> None:
        first, expected = self._first
        if not self.may_differ and "://" not in "".join([*row.params.values(), *row.macros.values()]):
            return
        for name, one, other in zip(self._names, expected, self._expand(index, row), strict=True):
            if one != other:
                raise _refusal(
                    f"{name} is {one!r} for item {first} and {other!r} for item {index}, "
                    "and a job has only one",
                    "Give them all the same",
                )

    def _values(self, index: int, row: Row) -> dict[str, str]:
        values = item_macros(self._description, index, row)
        return {name: value for name, value in values.items() if name.lower() not in self._changed}

    def _expand(self, index: int, row: Row) -> list[str]:
        if self._names:
            self._expander.select(self._values(index, row), {})
        texts = ((name, self._expander.expand(name) or "") for name in self._names)
        # Files may differ. URLs may not: HTCondor fetches all into one folder, where names could clash.
        return [
            ", ".join(_URL.findall(text)) if main_spelling(name) == "transfer_input_files" else text
            for name, text in texts
        ]
