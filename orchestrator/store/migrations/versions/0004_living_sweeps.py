"""Updates, staleness, expected files and notices."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name in ("dropped", "cancel_asked", "added", "rewritten"):
        op.add_column("item", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("item", sa.Column("done_by", sa.BigInteger()))
    op.add_column("item", sa.Column("basis", sa.String()))
    op.add_column("job", sa.Column("recall", sa.String(32)))
    op.add_column("attempt", sa.Column("row", sa.JSON()))
    op.add_column("attempt", sa.Column("leftovers", sa.JSON()))
    op.add_column("revision", sa.Column("expect", sa.JSON()))
    op.add_column("revision", sa.Column("programs", sa.JSON()))
    op.add_column("revision", sa.Column("created_at", sa.Float()))
    op.add_column("sweep", sa.Column("edited_at", sa.Float()))
    _drop_digest()
    op.create_table(
        "notice",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("schedd", sa.String(), sa.ForeignKey("schedd.name"), nullable=False),
        sa.Column("folder", sa.String(), nullable=False),
        sa.Column("command", sa.String()),
        sa.Column("url", sa.String()),
        sa.Column("message", sa.JSON(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("not_before", sa.Float(), nullable=False),
    )


def _drop_digest() -> None:
    """A file is now compared with the stored items themselves. See 0003 for why the highest id is kept."""
    connection = op.get_bind()
    is_sqlite = connection.dialect.name == "sqlite"
    highest = is_sqlite and connection.scalar(sa.text("SELECT seq FROM sqlite_sequence WHERE name = 'sweep'"))
    with op.batch_alter_table("sweep", table_kwargs={"sqlite_autoincrement": True}) as sweep:
        sweep.drop_column("digest")
    if highest:
        op.execute("DELETE FROM sqlite_sequence WHERE name = 'sweep'")
        op.execute(f"INSERT INTO sqlite_sequence (name, seq) VALUES ('sweep', {int(highest)})")
