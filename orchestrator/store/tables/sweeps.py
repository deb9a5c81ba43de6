"""The tables of sweeps and their items."""

from sqlalchemy import Index
from sqlmodel import Field, SQLModel

from orchestrator.core.lifecycle.states import Cause, Demand, ItemState, SweepState, WorkFolder
from orchestrator.core.lifecycle.sweep_state import ExplainedState, Fault
from orchestrator.core.records.record import Acceptance, Dependencies, Harvest
from orchestrator.core.records.staleness import Standing
from orchestrator.core.status.standstill import PoolLook
from orchestrator.core.submitting.shortness import Shortness
from orchestrator.core.sweeps.description import Description, Row
from orchestrator.core.sweeps.notices import NoticeText
from orchestrator.options import Options
from orchestrator.store.tables.columns import BIG, COUNTS, FALSE, TEXTS, by_value, partial, typed


class Sweep(SQLModel, table=True):
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = Field(default=None, primary_key=True)
    name: str = Field(unique=True)
    stem: str = ""  # what it is called in its own folder, where another folder had the name first
    schedd: str = Field(foreign_key="schedd.name")
    user: str
    state: SweepState = Field(sa_type=by_value(SweepState))
    cause: Cause | None = Field(default=None, sa_type=by_value(Cause))
    reason: str | None = None
    description: Description = Field(sa_type=typed(Description))
    options: Options = Field(sa_type=typed(Options))
    changes: dict[str, str] = Field(default_factory=dict, sa_type=TEXTS)  # submit commands, from `set`
    needs: dict[str, int] = Field(default_factory=dict, sa_type=COUNTS)  # requests that items proved to need
    first_cluster: int | None = None
    created_at: float
    finished_at: float | None = None
    credential_expires_at: float | None = None
    credential_fault: Fault | None = Field(default=None, sa_type=typed(Fault))
    moved_at: float | None = None  # when a job last ended, or the sweep was set going again
    # The last look at the pool says why its idle jobs wait.
    look: PoolLook | None = Field(default=None, sa_type=typed(PoolLook))
    upload_fault: Fault | None = Field(default=None, sa_type=typed(Fault))
    unreachable: str | None = None  # why its folder cannot be read
    folder_back_at: float | None = None  # when it could last be read again
    relocated_at: float | None = None  # when it was taken up in the folder that its project had moved to
    landmarks: list[str] = Field(default_factory=list, sa_type=typed(list[str]))  # they identify its folder
    work_folder: WorkFolder = Field(default=WorkFolder.NONE, sa_type=by_value(WorkFolder))
    # Release 0.2.0 had its work folder in use at the upgrade, and that lies outside the hidden folder.
    has_old_bundles: bool = Field(default=False, sa_column_kwargs=FALSE)
    # The ids are in the order of its options. None is ever given twice, so a forgotten parent has no heir.
    parent_ids: list[int] = Field(default_factory=list, sa_type=typed(list[int]))
    parent_folders: list[str] = Field(
        default_factory=list, sa_type=typed(list[str])
    )  # where one may be remade
    replaced_at: float | None = None  # when `--again` replaced it and left it as a mere record
    update_id: int | None = None  # of an update that is committed, and only partly applied
    ad_edition: int = 0  # counts changes to what its queued jobs must be told: the priority, hosts to avoid
    edition: int = 0  # counts updates and reruns: what was merged from it before may be out of date
    edited_at: float | None = None
    resumed_at: float | None = None  # when it last got work again after it had ended
    replaces: int | None = None  # the id of the sweep whose results it overwrites, after `--again`
    tally: Standing | None = Field(
        default=None, sa_type=typed(Standing)
    )  # of the last look at all its records
    refresh_asked_at: float | None = None  # until the service has set its outdated items going
    notice_failure: str | None = None  # how its last --on-finish command or message went wrong
    shortness: Shortness | None = Field(default=None, sa_type=typed(Shortness))  # once its items proved short
    is_added_to: bool = Field(default=False, sa_column_kwargs=FALSE)  # a program adds items as others end
    is_awaited: bool = Field(default=False, sa_column_kwargs=FALSE)  # its jobs keep their slots for a stage
    keeps_claims: bool = Field(default=False, sa_column_kwargs=FALSE)  # some of its jobs keep their slots

    @property
    def bundles_unasked(self) -> bool:
        is_left_to_us = self.options.bundle is None and not self.options.asks_for_bundles
        return is_left_to_us and self.shortness is not None and self.shortness.obstacle is None

    @property
    def explained_state(self) -> ExplainedState:
        return ExplainedState(self.state, self.cause, self.reason)


class Revision(SQLModel, table=True):
    """What some of a sweep's jobs were submitted with. It never changes."""

    __table_args__ = (Index("revision_by_digest", "sweep_id", "digest", unique=True),)

    id: int = Field(default=None, primary_key=True)
    sweep_id: int = Field(foreign_key="sweep.id")
    digest: str
    description: Description = Field(sa_type=typed(Description))
    changes: dict[str, str] = Field(sa_type=TEXTS)
    expect: list[str] | None = Field(default=None, sa_type=typed(list[str]))
    # Only jobs from before there were records have this. It holds their programs' fingerprints, by path.
    programs: dict[str, str] | None = Field(default=None, sa_type=TEXTS)
    created_at: float | None = None


class Notice(SQLModel, table=True):
    """A message that is still to be sent. It stands alone, since its sweep may be forgotten meanwhile."""

    id: int = Field(default=None, primary_key=True)
    schedd: str = Field(foreign_key="schedd.name")
    folder: str
    command: str | None = None
    url: str | None = None
    message: NoticeText = Field(sa_type=typed(NoticeText))
    tries: int = 0
    not_before: float = 0


class Item(SQLModel, table=True):
    __table_args__ = (
        Index("item_by_state", "sweep_id", "state", "demand", "rank"),
        partial("item_by_cause", "sweep_id", "state", "cause", "index", where="cause IS NOT NULL"),
        {"sqlite_with_rowid": False},
    )

    sweep_id: int = Field(primary_key=True, foreign_key="sweep.id")
    index: int = Field(primary_key=True)
    rank: float  # pending items are submitted in this order
    demand: Demand = Field(default=Demand.READY, sa_type=by_value(Demand))
    alone: bool = Field(default=False, sa_column_kwargs=FALSE)  # never in a bundle
    row: Row = Field(sa_type=typed(Row, lean=True))
    state: ItemState = Field(sa_type=by_value(ItemState))
    cause: Cause | None = Field(default=None, sa_type=by_value(Cause))
    reason: str | None = None
    not_before: float | None = None
    # Submit commands for its next job.
    changes: dict[str, str] | None = Field(default=None, sa_type=TEXTS)
    spent: dict[str, int] | None = Field(default=None, sa_type=COUNTS)  # retries used, by budget
    avoid: dict[str, int] | None = Field(default=None, sa_type=COUNTS)  # hosts, and until when
    struck_after: float | None = None  # seconds of running, when a policy of the site last stopped it
    # The columns from here to `accepted` tell of its last good result, also while it runs again.
    revision: int | None = None  # of the job that got it done
    done_by: int | None = Field(default=None, sa_type=BIG)  # the job that got it done
    record: int | None = None  # this and the next five are those of an ItemEntry
    own: Dependencies | None = Field(default=None, sa_type=typed(Dependencies, lean=True))
    outputs: list[str] | None = Field(default=None, sa_type=typed(list[str]))
    harvests: list[Harvest | None] | None = Field(default=None, sa_type=typed(list[Harvest | None]))
    made: int | None = Field(default=None, sa_type=BIG)
    basis: str | None = None
    accepted: Acceptance | None = Field(default=None, sa_type=typed(Acceptance, lean=True))
    next_basis: str | None = None  # stands for its parents' results, as they were when it was last let go
    # This stands for changes of its parameters, which merges see.
    relabelled: int | None = Field(default=None, sa_type=BIG)
    added: bool = Field(default=False, sa_column_kwargs=FALSE)  # `Sweep.add` brought it
    # The row with which it was last submitted or skipped, if it has got another since.
    earlier_row: Row | None = Field(default=None, sa_type=typed(Row, lean=True))

    @property
    def dropped(self) -> bool:
        return self.demand is Demand.DROPPED


class GroupMember(SQLModel, table=True):
    """The item of a `--group-by` sweep that merges one item of a parent."""

    __tablename__ = "group_member"
    __table_args__ = (
        Index("member_by_group", "sweep_id", "owner", "place", "index"),
        {"sqlite_with_rowid": False},
    )

    sweep_id: int = Field(primary_key=True)
    place: int = Field(primary_key=True)  # of the parent, among the sweep's parents
    index: int = Field(primary_key=True)  # of the parent's item
    owner: int  # the index of the sweep's own item


class ItemCount(SQLModel, table=True):
    """Kept in step with `item`, so that status costs the same for ten items as for a million."""

    __tablename__ = "item_count"

    sweep_id: int = Field(primary_key=True, foreign_key="sweep.id")
    state: ItemState = Field(primary_key=True, sa_type=by_value(ItemState))
    count: int


class Update(SQLModel, table=True):
    """An update that is too large for one transaction. It counts once its sweep has its id."""

    __tablename__ = "sweep_update"

    id: int = Field(default=None, primary_key=True)
    author: str  # names the process that stores its changes
    blocks: int = 0  # of the new description; the old one's further blocks stay until no row names them
    left_alone_until: float = 0  # until then the service leaves it to the command that applies it


class ItemChange(SQLModel, table=True):
    """A change of such an update that is still to be applied."""

    __tablename__ = "item_change"
    __table_args__ = ({"sqlite_with_rowid": False},)

    update_id: int = Field(primary_key=True, foreign_key="sweep_update.id")
    position: int = Field(primary_key=True)
    kind: str
    index: int
    rank: float
    row: str


class AvoidedHost(SQLModel, table=True):
    __tablename__ = "avoided_host"

    sweep_id: int = Field(primary_key=True, foreign_key="sweep.id")
    host: str = Field(primary_key=True)
    until: float
    reason: str


class TrendPoint(SQLModel, table=True):
    """A sweep's item counts from this time until the next point."""

    __tablename__ = "trend_point"
    __table_args__ = ({"sqlite_with_rowid": False},)

    sweep_id: int = Field(primary_key=True, foreign_key="sweep.id", ondelete="CASCADE")
    time: float = Field(primary_key=True)
    counts: dict[str, int] = Field(sa_type=typed(dict[str, int]))  # by state, without the zeros
