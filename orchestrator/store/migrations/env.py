"""Alembic's entry point. The store hands in a connection whose transaction it has begun."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table=context.config.get_main_option("version_table"),
    render_as_batch=True,
)
context.run_migrations()
