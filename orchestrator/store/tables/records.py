"""The tables of what sweeps' items depend on, and of what they write."""

from sqlalchemy import Index
from sqlmodel import Field, SQLModel

from orchestrator.core.records.outputs import OwnOutput
from orchestrator.core.records.record import Checkout, Dependencies
from orchestrator.store.tables.columns import typed


class Record(SQLModel, table=True):
    """The dependencies that some attempts share. An item's own are stored with the item."""

    __table_args__ = (
        Index("record_by_digest", "sweep_id", "digest", unique=True),
        {"sqlite_autoincrement": True},
    )

    id: int = Field(default=None, primary_key=True)
    sweep_id: int = Field(foreign_key="sweep.id")
    digest: str
    revision: int
    code: str  # equal for records of the same program
    dependencies: Dependencies = Field(sa_type=typed(Dependencies, lean=True))
    created_at: float
    checkout: Checkout | None = Field(default=None, sa_type=typed(Checkout))  # None until git was asked
    is_lasting: bool = False  # an ended attempt has it. Any other is deleted when its jobs have ended
    has_own: bool = False  # some item has further dependencies
    has_succeeded: bool = False  # a job has ended well with it
    # While its jobs run, the service looks at its files again and again.
    held_at: float | None = None  # when they last were as recorded
    altered: list[str] = Field(default_factory=list, sa_type=typed(list[str]))  # those that once were not


class WrittenFiles(SQLModel, table=True):
    """These are apart from their sweep, which every task loads, since there may be thousands."""

    __tablename__ = "written_files"

    sweep_id: int = Field(primary_key=True, foreign_key="sweep.id")
    sure: list[str] = Field(sa_type=typed(list[str]))
    likely: list[str] = Field(sa_type=typed(list[str]))
    suspected: dict[str, str] = Field(sa_type=typed(dict[str, str]))

    @property
    def written(self) -> OwnOutput:
        return OwnOutput(frozenset(self.sure), frozenset(self.likely), self.suspected)
