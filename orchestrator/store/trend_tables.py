"""The table behind the status page's states over time."""

from sqlmodel import Field, SQLModel

from orchestrator.store.columns import typed


class TrendPoint(SQLModel, table=True):
    """A sweep's item counts from this time until the next point."""

    __tablename__ = "trend_point"
    __table_args__ = ({"sqlite_with_rowid": False},)

    sweep_id: int = Field(primary_key=True, foreign_key="sweep.id", ondelete="CASCADE")
    time: float = Field(primary_key=True)
    counts: dict[str, int] = Field(sa_type=typed(dict[str, int]))  # by state, without the zeros
