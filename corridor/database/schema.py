"""Which schema a database has, and bringing it to this version's."""

from sqlalchemy import Connection, text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from corridor.errors import CorridorError

# Stated here so that checking it need not load Alembic. A test holds it to the latest migration.
REVISION = "0001"


async def require_current(connection: AsyncConnection) -> None:
    found = await _revision(connection)
    if found is None:
        raise CorridorError("the database has no Corridor schema: run `corridor migrate`")
    if found != REVISION:
        raise CorridorError(
            f"the database has schema {found!r}, and this Corridor needs {REVISION!r}: "
            "run `corridor migrate`, from the newer Corridor if the database is ahead"
        )


async def migrate(database: AsyncEngine) -> str | None:
    """Upgrade in one transaction, and return the revision that was there before."""
    async with database.begin() as connection:
        await connection.execute(text("set local idle_in_transaction_session_timeout = '5min'"))
        await connection.execute(text("select pg_advisory_xact_lock(hashtext('corridor migrate'))"))
        before = await _revision(connection)
        if before != REVISION:
            await connection.run_sync(_upgrade, before)
    return before


async def create_if_empty(database: AsyncEngine) -> None:
    """Upgrading what is already there is left to a person who asks for it."""
    async with database.connect() as connection:
        empty = await _revision(connection) is None
    if empty:
        await migrate(database)


async def _revision(connection: AsyncConnection) -> str | None:
    if await connection.scalar(text("select to_regclass('corridor_version')")) is None:
        return None
    revision: str | None = await connection.scalar(text("select version_num from corridor_version"))
    return revision


def _upgrade(connection: Connection, before: str | None) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "corridor.database:migrations")
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if before is not None and before not in known:
        raise CorridorError(
            f"the database has schema {before!r}, from a newer Corridor: upgrade Corridor itself"
        )
    command.upgrade(config, "head")
