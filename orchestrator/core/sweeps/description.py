"""What a sweep runs, resolved at submit time. Descriptions and rows are stored as JSON."""

import posixpath
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

HIDDEN = ".htco"  # the one folder of a project that holds htco's own files
TRIALS = f"{HIDDEN}/tried"  # it holds a folder for each trial of an item
KEPT = f"{HIDDEN}/kept"  # it holds copies of the files that a rerun may overwrite
CARGO = f"{HIDDEN}/cargo"  # it holds packed environments, and what else is sent along with jobs
GATHERED = ".htco-out/"  # a command's new files come back as the content of this folder
AS_AT_HOME = "htco_as_at_home"  # a macro that is set where `map`, and not its user, has chosen file transfer
FILES = "files"  # the parameter that --split makes of a pattern
PARENT_OUTPUTS = "parentoutputs"  # the macro that a row gets when its parents are ready
# `map` keeps each login's environment in a start script of its own, whose name ends in this macro.
START = "htco-start"
LOGIN = "htco_login"
LOGS = "logs"  # the folder in which a mapped command writes its streams
SEARCH_PATH = "_htco_path"  # that script's variable with the folders from which a function's modules come
INPUT_PLACE = ("htco_inputs", "htco_offset")  # the macros that say where a call's input is stored
NUMBERING = frozenset({"row", "itemindex", "step"})  # macros that follow from an item's place in its block


@dataclass(frozen=True, kw_only=True)
class Block:
    """The submit commands in force at one `queue` statement, with their macros unexpanded."""

    commands: dict[str, str]
    first_index: int = 0
    repeat: int = 1  # items made from each row: the statement's count
    literal: bool = False  # its params come from a table or grid, and are not submit language
    may_empty: Sequence[str] = ()  # the macros, in lower case, whose being empty leaves a command empty
    lists: tuple[str, ...] = ()  # the parameters whose values are lists of files


@dataclass(frozen=True, kw_only=True)
class Row:
    """One item's share of the description."""

    block: int = 0
    params: dict[str, str] = field(default_factory=dict)  # as users see them
    macros: dict[str, str] = field(default_factory=dict)  # hidden ones that the index does not imply


@dataclass(frozen=True, kw_only=True)
class PackedEnvironment:
    prefix: str
    is_conda: bool
    archives: tuple[str, ...]  # they are unpacked over one another, and are named after their content
    inventory: str  # a file that lists its packages, and the fingerprints of its editable installs
    editable: tuple[str, ...] = ()  # the files and folders of those
    python: str = ""  # where its interpreter really lies, if it has one
    unpacked_bytes: int = 0
    requirements: str = "true"  # that a machine must meet to run it


@dataclass(frozen=True, kw_only=True)
class Cargo:
    """What htco sends along with a sweep's jobs, beyond what their commands name."""

    staged: tuple[str, ...] = ()  # paths within the sweep's folder are relative
    environment: PackedEnvironment | None = None
    images: tuple[str, ...] = ()  # container images that HTCondor transfers
    has_dependencies: bool = False  # each item is sent the files that its record names
    setup_seconds: float = 0  # a guess at what each job spends on all of it
    slots: int | None = None  # how many of its jobs the pool could run at once
    own_bytes: int = 0  # that an item is sent for itself alone

    @property
    def asked(self) -> tuple[tuple[str, ...], str | None]:
        return self.staged, self.environment.prefix if self.environment else None

    @property
    def is_asked_for(self) -> bool:
        return any(self.asked)


@dataclass(frozen=True, kw_only=True)
class Description:
    folder: str
    environment: dict[str, str]  # the variables that the commands use, and those that locate credentials
    blocks: tuple[Block, ...]
    macros: dict[str, str] = field(default_factory=dict)  # SUBMIT_FILE, SUBMIT_TIME and the date
    max_queued: int | None = None  # the file's max_materialize
    max_idle: int | None = None
    map_folder: str | None = None  # where `map` keeps its private files, relative to `folder`
    function: str | None = None  # the file in there that holds the function which each item calls
    # The user's modules that travel in that file, each with its fingerprint's content and syntax. Paths
    # within `folder` are relative.
    modules: dict[str, list[str]] = field(default_factory=dict)
    parts: int | None = None  # the number that --split was given, if it has split files
    cargo: Cargo = Cargo()
    # Others may not read the file that its parameters come from. A change of that is no change of the sweep.
    is_private: bool = field(default=False, compare=False)

    @property
    def is_as_at_home(self) -> bool:
        """Its commands run in sandboxes, and are to fare as they would in its folder."""
        return AS_AT_HOME in self.blocks[0].commands

    @property
    def copied(self) -> list[str]:
        """A job may get these files and folders from a copy that was made before it started."""
        cargo = self.cargo
        names = (*cargo.staged, *cargo.images, *(cargo.environment.editable if cargo.environment else ()))
        return [posixpath.join(self.folder, name) for name in names]

    @property
    def private_folder(self) -> str:
        return f"{self.folder}/{self.map_folder}"

    @property
    def start_script(self) -> str:
        return f"{self.private_folder}/{START}{self.macros.get(LOGIN, '')}"

    @property
    def packs_streams(self) -> bool:
        """A command that release 0.2.0 took in has its folder elsewhere, and keeps its streams as files."""
        return bool(self.function) or (self.map_folder or "").startswith(f"{HIDDEN}/")

    def packs(self, path: str | None) -> bool:
        """Whether a stream that is written there goes into a pack once its job has ended."""
        return (
            bool(self.map_folder)
            and self.packs_streams
            and (path or "").startswith(f"{self.private_folder}/")
        )

    def cluster_key(self, row: Row) -> Hashable:
        """Return a key that is equal for items that can share a cluster.

        A job whose command expands to nothing inherits that command from its cluster's first job,
        so items may only share a cluster if the same commands are empty for them.
        """
        watched = self.blocks[row.block].may_empty
        return row.block, *(name for name, value in row.params.items() if value and name.lower() in watched)


@dataclass(frozen=True)
class Recipe:
    """All that makes an item's row into a job's commands."""

    description: Description
    changes: dict[str, str]  # submit commands that replace the file's
    first_cluster: int | None
    expect: Sequence[str] = ()  # patterns for the files that an item must leave


def split_files(description: Description, row: Row) -> list[str]:
    """The files that --split has given an item."""
    return row.params[FILES].split(", ") if description.parts else []


def without_parents(row: Row) -> Row:
    return replace(row, macros={name: text for name, text in row.macros.items() if name != PARENT_OUTPUTS})


def checkpoints(description: Description, changes: Mapping[str, str]) -> bool:
    """Whether a job may have progress in the spool, which a new job would lose."""
    for block in description.blocks:
        # HTCondor also takes most commands under their attribute's name, which has no underscores.
        commands = {
            name.lower().replace("_", "").removeprefix("my.").lstrip("+"): text.strip(' "').lower()
            for name, text in (*block.commands.items(), *changes.items())
        }
        if commands.get("whentotransferoutput") == "on_exit_or_evict":
            return True
        if commands.get("checkpointexitcode") or commands.get("successcheckpointexitcode"):
            return True
    return False


def names_a_group(description: Description, changes: Mapping[str, str]) -> bool:
    """Whether it says itself whom its jobs are charged to. HTCondor gives a nice user a group of its own."""
    return any(
        name.lower().replace("_", "").removeprefix("my.").lstrip("+")
        in ("accountinggroup", "acctgroup", "niceuser")
        for commands in (changes, *(block.commands for block in description.blocks))
        for name in commands
    )


def in_group(description: Description, group: str | None) -> Description:
    """The description as it is submitted under the option accounting_group."""
    if not group or names_a_group(description, {}):
        return description
    blocks = (
        replace(block, commands=block.commands | {"accounting_group": group}) for block in description.blocks
    )
    return replace(description, blocks=tuple(blocks))


def logs_xml(description: Description, changes: Mapping[str, str]) -> bool:
    """A job with log_xml would write XML into our event log too, among other jobs' plain events."""
    return any(
        name.lower().removeprefix("my.").lstrip("+") in ("log_xml", "userlogusexml")
        and text.strip().lower() != "false"
        for commands in (changes, *(block.commands for block in description.blocks))
        for name, text in commands.items()
    )
