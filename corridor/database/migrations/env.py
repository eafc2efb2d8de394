"""Alembic's entry point. `corridor migrate` hands it an open transaction."""

from alembic import context

# Our own version table, so that the database can be shared with another Alembic project.
context.configure(connection=context.config.attributes["connection"], version_table="corridor_version")
context.run_migrations()
