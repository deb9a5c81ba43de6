"""A feed: what a member's service tells the group's. Whoever reads one must not trust it.

Members run different releases. So a reader passes over fields, figures and words that it does not know, a
field that is added needs a default, and only a change that older readers would misread raises FORMAT.
"""

import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Annotated, Any, NotRequired, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import from_json
from typing_extensions import TypedDict  # pydantic refuses the one in typing before Python 3.12

from orchestrator.core.lifecycle.states import Cause, ItemState, JobState, SweepState
from orchestrator.core.status.standstill import Why
from orchestrator.core.sweeps import naming
from orchestrator.core.text import harmless, one_line
from orchestrator.core.units import MIB

FORMAT = 1
MOST_BYTES = 4 * MIB
MOST_SWEEPS = 200
MOST_JOBS = 5000
MOST_HOSTS = 50
MOST_FAILED_JOBS = 500  # for one sweep
LONGEST_REASON = 1000
LATEST = 2**33  # seconds, which is in the year 2242

# The counters that a feed may carry, each with its metric and labels. A closed set bounds the series.
COUNTERS: dict[str, tuple[str, dict[str, str]]] = {
    "evictions": ("htco_evictions_total", {}),
    "resubmissions": ("htco_resubmissions_total", {}),
    **{f"retries {cause}": ("htco_retries_total", {"cause": str(cause)}) for cause in Cause},
    **{f"transitions {state}": ("htco_transitions_total", {"state": str(state)}) for state in JobState},
    **{f"outcomes {state}": ("htco_outcomes_total", {"outcome": str(state)}) for state in JobState},
}
# An item's reason, or an error, may quote its parameters. An exit code cannot.
_PRIVATE = re.compile(r" Item \d+: (?!(exit code|signal) \d)|(?<=failed on this sweep):")

E = TypeVar("E", bound=StrEnum)


class BadFeedError(Exception):
    """The message completes the sentence "The feed …"."""


def known(kind: type[E], word: Any) -> E | None:
    return kind(word) if isinstance(word, str) and word in kind._value2member_map_ else None


def is_name(text: str) -> bool:
    return 0 < len(text) <= 255 and text.isprintable()


def _only(words: Iterable[str]) -> BeforeValidator:
    allowed = frozenset(words)
    return BeforeValidator(
        lambda found: (
            {key: found[key] for key in found if key in allowed} if isinstance(found, dict) else found
        )
    )


Amount = Annotated[float, Field(ge=0, lt=1e18)]
Moment = Annotated[float, Field(ge=0, lt=LATEST)]
Count = Annotated[int, Field(ge=0, lt=2**40)]
Word = Annotated[str, Field(pattern=r"^[a-z0-9_]{1,64}$")]
Name = Annotated[str, Field(max_length=255, pattern=r"^[^\p{C}]+$")]
Reason = Annotated[str, Field(max_length=LONGEST_REASON), AfterValidator(harmless)]
AnyWhy = Annotated[Why | None, BeforeValidator(lambda word: word and (known(Why, word) or Why.UNKNOWN))]


class Job(TypedDict):
    """A running or held job. A dict, since a scrape parses thousands without validating them again."""

    sweep: Count  # its position among the feed's
    cluster: Count
    proc: Count
    since: Moment
    item: NotRequired[Count]
    host: NotRequired[Name]
    cpus: NotRequired[Count]
    gpus: NotRequired[Count]
    memory_mib: NotRequired[Count]
    hold: NotRequired[Word]  # its cause; without one the job is running
    started_at: NotRequired[Moment]
    verdict: NotRequired[Word]
    slow: NotRequired[bool]
    usual_seconds: NotRequired[Amount]
    source: NotRequired[Word]
    sampled_at: NotRequired[Moment]
    trusted_until: NotRequired[Moment]
    # The values follow the order of the feed's `figures`.
    values: NotRequired[Annotated[list[Amount | None], Field(max_length=200, fail_fast=True)]]


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True)


class Sweep(_Model):
    name: Name
    schedd: Name
    state: SweepState
    created_at: Moment
    finished_at: Moment | None = None
    counts: Annotated[dict[ItemState, Count], _only(ItemState)]
    dropped: Annotated[dict[ItemState, Count], _only(ItemState)] = {}
    stale: Count = 0
    unchecked: Count = 0
    why: AnyWhy = None
    reason: Reason | None = None
    seconds_left: Moment | None = None
    avoided_hosts: Annotated[list[Name], Field(max_length=MOST_HOSTS, fail_fast=True)] = []
    credential_expires_at: Moment | None = None
    idle: Count = 0
    idle_since: Moment | None = None
    cpu_efficiency: Amount | None = None
    memory_efficiency: Amount | None = None
    causes: Annotated[dict[Cause, Count], _only(Cause)] = {}  # of the items that have ended badly
    # These jobs exited well, and yet their items failed. Each is a cluster, a proc and a cause.
    failed_jobs: Annotated[
        list[tuple[Count, Count, Word]], Field(max_length=MOST_FAILED_JOBS, fail_fast=True)
    ] = []
    counters: Annotated[dict[str, Amount], _only(COUNTERS)] = {}


class Head(_Model):
    """A feed without its jobs."""

    format: Annotated[int, Field(ge=1, le=FORMAT)]
    service: Word  # the id of the member's state folder
    host: Name
    poll_seconds: Annotated[float, Field(gt=0, le=3600)]
    is_busy: bool  # its service has work, and so must not fall silent
    has_autostart: bool = False
    caps: Annotated[dict[Name, Count], Field(max_length=50)] = {}  # by schedd
    sweeps: Annotated[list[Sweep], Field(max_length=MOST_SWEEPS, fail_fast=True)]
    figures: Annotated[list[Word], Field(max_length=200, fail_fast=True)] = []

    def is_silent(self, quiet_seconds: float, readers_poll_seconds: float) -> bool:
        return self.is_busy and quiet_seconds > 3 * self.poll_seconds + readers_poll_seconds + 10


class Feed(Head):
    jobs: Annotated[list[Job], Field(max_length=MOST_JOBS, fail_fast=True)] = []

    @property
    def head(self) -> Head:
        return Head.model_construct(**{name: getattr(self, name) for name in Head.model_fields})


def parse(data: bytes) -> Feed:
    try:
        found = from_json(data, allow_inf_nan=False)
    except ValueError:
        raise BadFeedError("is not JSON") from None
    if not isinstance(found, dict) or type(found.get("format")) is not int:
        raise BadFeedError("is no feed of htco")
    if found["format"] > FORMAT:
        raise BadFeedError("comes from a newer htco than reads it. Upgrade the group's service")
    try:
        feed = Feed.model_validate(found)
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
        place = one_line(".".join(map(str, first["loc"])))[:100]
        raise BadFeedError(f"is not valid at {place}: {first['msg']}") from None
    names = [sweep.name for sweep in feed.sweeps]
    if len(set(names)) < len(names) or not all(naming.NAME.fullmatch(name) for name in names):
        raise BadFeedError("has a sweep's name twice, or one that no sweep can have")
    if any(job["sweep"] >= len(names) for job in feed.jobs):
        raise BadFeedError("has a job of no sweep")
    return feed


def public_reason(reason: str | None) -> str | None:
    if reason is None:
        return None
    found = _PRIVATE.search(reason)
    return harmless(reason[: found.start()].rstrip(".") + "." if found else reason)[:LONGEST_REASON]


Baseline = dict[str, tuple[float, dict[str, float]]]  # by sweep: when it was created, and its counters


def growth(before: Baseline, sweeps: Sequence[Sweep]) -> tuple[list[tuple[str, str, float]], Baseline]:
    """What each sweep's counters have gained, and the baseline for the next feed.

    A sweep that has come anew under an old name counts from zero. One that has gone back, as after a
    restored backup, gains nothing until it has caught up. One that `--again` has renamed is known by its age.
    """
    present = {sweep.name: sweep.created_at for sweep in sweeps}
    renamed = {at: counted for name, (at, counted) in before.items() if present.get(name) != at}
    gains = []
    after: Baseline = {}
    for sweep in sweeps:
        created_at, counted = before.get(sweep.name, (0, {}))
        counted = counted if created_at == sweep.created_at else renamed.get(sweep.created_at, {})
        grown = {key: value for key, value in sweep.counters.items() if value > counted.get(key, 0)}
        gains += [(sweep.name, key, value - counted.get(key, 0)) for key, value in grown.items()]
        after[sweep.name] = (sweep.created_at, counted | grown)
    return gains, after
