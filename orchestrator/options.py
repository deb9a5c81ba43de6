"""A sweep's options. The flags, the Python keywords and `[defaults]` all come from this one model."""

import difflib
import math
import os
import re
import signal
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from orchestrator.core.polling.evidence import Exit
from orchestrator.core.recovery.decisions import Policy
from orchestrator.core.submitting.bundles import MAX_ITEMS
from orchestrator.core.sweeps import notices
from orchestrator.errors import InputError

_BYTES = {"k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
MAX_PARALLEL = 128  # each item takes several file descriptors of its job
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True)
class Flag:
    """Annotates an option that needs more than `--name N`."""

    metavar: str = "N"
    repeats: bool = False
    fixed: bool = False  # `set` refuses it: it shapes the items, or is checked against the pool, at submit


def size_in_bytes(text: str, unit_bytes: int) -> int | None:
    """A size such as 4G, 512 MB or 1.5GiB; a bare number counts in `unit_bytes`."""
    size = re.fullmatch(r"\s*(\d{1,18}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(?:i?b)?)?\s*", text.lower())
    return math.ceil(float(size[1]) * _BYTES.get(size[2], unit_bytes)) if size else None


def size_in(unit: str, value: object) -> int | None:
    """The size in whole `unit`s (k, m, g or t), rounded up; a bare number is in `unit` already."""
    size = size_in_bytes(str(value), _BYTES[unit])
    return None if size is None else math.ceil(size / _BYTES[unit])


def _size(unit: str) -> BeforeValidator:
    def parse(value: object) -> int:
        size = size_in(unit, value)
        if not size:
            raise ValueError("give a size such as 512M or 8G")
        return size

    return BeforeValidator(parse)


def _seconds(value: object) -> int:
    span = re.fullmatch(r"\s*(\d{1,18}(?:\.\d*)?)\s*(s|m|min|h|d)?\s*", str(value).lower())
    if not span:
        raise ValueError("give a time such as 90, 20m or 12h")
    return math.ceil(float(span[1]) * _SECONDS[(span[2] or "s")[0]])


def _bundle(value: object) -> int | str | None:
    if value is None:
        return None
    word = str(value).strip().lower()
    if word != "auto" and not (word.isdecimal() and 1 <= int(word) <= MAX_ITEMS):
        raise ValueError(f"give auto, or a number of items from 1 to {MAX_ITEMS}")
    return word if word == "auto" else int(word)


def _names(value: Any) -> Any:
    return tuple(dict.fromkeys([value] if isinstance(value, str) else value))


def _columns(value: Any) -> tuple[str, ...]:
    given = [value] if isinstance(value, str) else list(value or ())
    names = [name.strip() for text in given for name in str(text).split(",")]
    if not all(names):
        raise ValueError("give the names of columns, as in mass or mass,model")
    return tuple({name.lower(): name for name in names}.values())


def _lines(value: Any) -> tuple[str, ...]:
    """The word `none` stands for no value at all."""
    given = [value] if isinstance(value, str | os.PathLike) else list(value or ())
    texts = tuple(dict.fromkeys(str(text).strip() for text in given if text != "none"))
    if not all(text and text.isprintable() for text in texts):
        raise ValueError("give one line of text for each")
    return texts


def _urls(value: Any) -> tuple[str, ...]:
    urls = _lines(value)
    if not all("://" in url for url in urls):
        raise ValueError("give an Apprise URL, such as mailto://... or ntfy://...")
    return urls


def _exits(value: Any) -> tuple[str, ...]:
    words = value if isinstance(value, list | tuple | set) else [value]
    exits = []
    for word in filter(None, re.split(r"[,\s]+", ",".join(map(str, words)).upper())):
        name = word if word.startswith("SIG") else f"SIG{word}"
        if not ((word.isdecimal() and len(word) < 10) or name in signal.Signals.__members__):
            raise ValueError("give exit codes and signal names, such as 1,75,SIGSEGV")
        exits.append(word if word.isdecimal() else name)
    return tuple(exits)


def _as_exits(words: Iterable[str]) -> frozenset[Exit]:
    return frozenset(
        Exit(int(word)) if word.isdecimal() else Exit(signal=signal.Signals[word]) for word in words
    )


Exits = Annotated[tuple[str, ...], BeforeValidator(_exits), Flag("LIST")]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Positive = Annotated[int, Field(gt=0, lt=2**31)]
Duration = Annotated[int, Field(gt=0, lt=2**31), BeforeValidator(_seconds), Flag("TIME")]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    weight: float = Field(
        default=1, ge=0.001, le=1e6, description="Its share of the cap, against other sweeps."
    )
    priority: int | None = Field(
        default=None,
        gt=-(2**31),
        lt=2**31,
        description="Higher goes first, for the cap and as the jobs' priority.",
    )
    max_queued: Positive | None = Field(
        default=None, description="The most jobs that it may have in the queue."
    )
    accounting_group: Annotated[
        Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}$")] | None, Flag("NAME")
    ] = Field(default=None, description="Charge its jobs to this group, unless its file names one.")
    retries: Count = Field(default=0, description="Reruns of an item after a failed exit.")
    retry_on: Exits = Field(
        default=(), description="Retry only these exit codes and signals, such as 75,SIGKILL."
    )
    no_retry_on: Exits = Field(default=(), description="Never retry these exit codes and signals.")
    on_evict: Annotated[Literal["rerun", "resubmit"], Flag("rerun|resubmit")] = Field(
        default="rerun", description="Let HTCondor rerun an evicted job, or replace it with a new one."
    )
    eviction_retries: Count = Field(default=5, description="Reruns of an item that policy held or removed.")
    hold_retries: Count = Field(
        default=3, description="Further tries after a transient hold or a failed start."
    )
    backoff_seconds: Seconds = Field(
        default=15, description="The wait before a first retry. It doubles each time."
    )
    max_memory: Annotated[Annotated[int, _size("m")] | None, Flag("SIZE")] = Field(
        default=None,
        description="Double a request for memory up to this size. Without it, up to three times.",
    )
    max_disk: Annotated[Annotated[int, _size("k")] | None, Flag("SIZE")] = Field(
        default=None, description="Double a request for disk up to this size. Without it, up to three times."
    )
    max_failures: Count | None = Field(
        default=None, description="Halt when more items than this have failed."
    )
    halt_after: Count = Field(
        default=10, description="Halt when this many first items all fail alike; 0 never does."
    )
    probe: bool = Field(
        default=True, description="Measure each job's CPU, memory and IO on the execute node."
    )
    spool: bool = Field(
        default=False, description="Send inputs and fetch outputs through the schedd's spool."
    )

    bundle: Annotated[int | Literal["auto"] | None, BeforeValidator(_bundle), Flag("N|auto")] = Field(
        default=None, description="Run this many items in one job. Without it, only short ones are bundled."
    )
    parallel: int = Field(
        default=1,
        ge=1,
        le=MAX_PARALLEL,
        description="Run this many items at once in each job, which asks for as much more.",
    )
    bundle_seconds: Duration = Field(
        default=300, description="The job length that bundles without a number aim at."
    )
    timeout: Annotated[Duration | None, Flag("TIME")] = Field(
        default=None, description="The longest that one attempt may run, such as 90, 20m or 12h."
    )
    longest_first: Annotated[str | None, Flag("COLUMN", fixed=True)] = Field(
        default=None, description="Order items by this column, or by the run times of this earlier sweep."
    )
    restart_stragglers: bool = Field(
        default=False, description="Move a job that is far behind, if it is starved or stalled; once an item."
    )
    after: Annotated[tuple[str, ...], BeforeValidator(_names), Flag("NAME", repeats=True, fixed=True)] = (
        Field(default=(), description="Wait until this sweep is done. May be repeated.")
    )
    after_each: Annotated[str | None, Flag("NAME", fixed=True)] = Field(
        default=None, description="Make one item for each item of this sweep, with its parameters."
    )
    allow_partial: bool = Field(default=False, description="Go on without the parents' failed items.")
    fan_in: Annotated[Positive | None, Flag(fixed=True)] = Field(
        default=None, description="Make one item for every N of the parents'."
    )
    group_by: Annotated[
        tuple[str, ...], BeforeValidator(_columns), Flag("COLUMN[,COLUMN]", repeats=True, fixed=True)
    ] = Field(default=(), description="Make one item for each value that the parents have in these columns.")
    per_host: Annotated[Positive | None, Flag(fixed=True)] = Field(
        default=None, description="The most jobs that may share one machine."
    )
    whole_machine: Annotated[bool, Flag(fixed=True)] = Field(
        default=False, description="Give each job a machine to itself."
    )
    max_running: Positive | None = Field(default=None, description="The most jobs that may run at once.")

    expect: Annotated[tuple[str, ...], BeforeValidator(_lines), Flag("PATTERN", repeats=True)] = Field(
        default=(), description="A file that each item must leave, as in 'res/$(mass).json'. May be repeated."
    )
    depends: Annotated[tuple[str, ...], BeforeValidator(_lines), Flag("PATTERN", repeats=True)] = Field(
        default=(), description="A further file or folder that an item reads. May be repeated."
    )
    ignore: Annotated[tuple[str, ...], BeforeValidator(_lines), Flag("PATTERN", repeats=True)] = Field(
        default=(), description="A file, folder or package whose changes make nothing stale. May be repeated."
    )
    skip_existing: bool = Field(
        default=False, description="Take new items whose expected files exist as done."
    )
    on_finish: Annotated[str | None, Flag("COMMAND")] = Field(
        default=None, description="Run this with sh when the sweep ends, halts or waits for a credential."
    )
    notify: Annotated[tuple[str, ...], BeforeValidator(_urls), Flag("URL", repeats=True)] = Field(
        default=(),
        repr=False,
        description="Send a message to this Apprise URL at those times. May be repeated.",
    )

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if ((self.fan_in or self.group_by) and not self.after) or (self.allow_partial and not self.parents):
            raise ValueError("fan_in, group_by and allow_partial need a parent, from --after")
        if self.fan_in and self.group_by:
            raise ValueError("give either fan_in or group_by, and merge further in a later stage")
        if self.after_each and (self.after or self.longest_first):
            raise ValueError("after_each follows one parent in its order, without after or longest_first")
        if self.skip_existing and not self.expect:
            raise ValueError("skip_existing needs the files to look for, from --expect")
        if self.per_host and self.whole_machine:
            raise ValueError("give either per_host or whole_machine")
        if self.parallel > 1 and (self.per_host or self.whole_machine):
            raise ValueError("parallel sets how many cores a job takes, and so do per_host and whole_machine")
        if isinstance(self.bundle, int) and self.bundle < self.parallel:
            raise ValueError(f"a bundle of {self.bundle} cannot run {self.parallel} items at once")
        return self

    @property
    def asks_for_bundles(self) -> bool:
        return self.bundle not in (None, 1) or self.parallel > 1

    @property
    def parents(self) -> tuple[str, ...]:
        return (self.after_each,) if self.after_each else self.after

    @property
    def follows_parents(self) -> bool:
        """Its items come from its parents', and each has a share of those. Otherwise each has them all."""
        return bool(self.after_each or self.fan_in or self.group_by)

    @property
    def share(self) -> int | None:
        """How many of the parents' items belong to one of ours, if that goes by their order."""
        return 1 if self.after_each else self.fan_in

    def shown(self) -> dict[str, Any]:
        return self.model_dump(mode="json") | {"notify": list(map(notices.masked, self.notify))}

    @property
    def most_queued(self) -> int | None:
        """Any queued job may start at any moment, so a bound on running jobs is one on queued jobs."""
        return min(filter(None, (self.max_queued, self.max_running)), default=None)

    @property
    def intended_job_seconds(self) -> int:
        """A bundle that runs this long is no straggler, however short the jobs before it were."""
        return 0 if isinstance(self.bundle, int) else self.bundle_seconds

    def updated(self, changes: Mapping[str, Any]) -> "Options":
        try:
            return Options.model_validate({**self.model_dump(), **changes})
        except ValidationError as error:
            raise InputError(describe(error, "option", Options.model_fields)) from None

    @property
    def policy(self) -> Policy:
        return Policy(
            retries=self.retries,
            retry_on=_as_exits(self.retry_on),
            no_retry_on=_as_exits(self.no_retry_on),
            eviction_retries=self.eviction_retries,
            hold_retries=self.hold_retries,
            resubmit_evicted=self.on_evict == "resubmit",
            max_memory_mib=self.max_memory,
            max_disk_kib=self.max_disk,
            backoff_seconds=self.backoff_seconds,
            timeout_seconds=self.timeout,
        )


FLAGS = {
    name: next((mark for mark in field.metadata if isinstance(mark, Flag)), Flag())
    for name, field in Options.model_fields.items()
}
OF_PARENTS = ("after", "after_each", "fan_in", "group_by", "allow_partial")
FIXED = tuple(name for name, flag in FLAGS.items() if flag.fixed)


def describe(error: ValidationError, noun: str, known: Iterable[str]) -> str:
    """The first of pydantic's complaints, as a sentence."""
    problem = error.errors()[0]
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(problem["loc"][-1]), list(known), n=1)
        hint = f"Did you mean {close[0]}?" if close else "docs/reference.md lists them."
        return f"There is no {noun} {name!r}. {hint}"
    message = problem["msg"].removeprefix("Value error, ")
    message = message[0].lower() + message[1:]
    if not name:
        return f"The {noun}s do not fit together: {message}."
    # Addresses and tokens hold secrets.
    shown = "" if name.endswith(("_url", "_token")) or "notif" in name else f" {problem['input']!r}"
    return f"The {noun} {name} cannot have the value{shown}: {message}."
