import asyncio
from importlib.resources import files

from alembic.script import ScriptDirectory

from corridor.database import schema
from corridor.database.connection import connect
from tests.ledger.books import scalar


def test_the_stated_revision_is_the_latest_migration():
    assert ScriptDirectory(str(files("corridor.database") / "migrations")).get_heads() == [schema.REVISION]


async def test_migrations_started_together_run_once(new_database):
    with new_database(template="template0") as url:
        database = connect(url)
        assert sorted(await asyncio.gather(*(schema.migrate(database) for _ in range(3))), key=bool) == [
            None,
            "0001",
            "0001",
        ]
        await database.dispose()


async def test_commits_stay_durable_where_the_database_says_otherwise(database, database_url):
    await scalar(database, f"alter database {database.url.database} set synchronous_commit = off")
    await database.dispose()
    assert await scalar(database, "show synchronous_commit") == "on"
