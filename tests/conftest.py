import asyncio
import os
import signal
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from uuid import uuid4

import psycopg
import pytest
from sqlalchemy import make_url

from corridor.database import schema
from corridor.database.connection import connect
from corridor.database.private import private_server
from corridor.sandbox.home import sandbox_home
from tests.api import serve
from tests.world import World

# A run that a shell began in the background ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in os.environ:
        if name.startswith("CORRIDOR_") and name != "CORRIDOR_POSTGRES_BIN":
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    """A context manager that gives the URL of a new database, migrated unless `template` says otherwise."""

    async def migrate(url):
        database = connect(url)
        await schema.migrate(database)
        await database.dispose()

    with (
        private_server(tmp_path_factory.mktemp("postgres") / "server") as url,
        psycopg.connect(make_url(url).set(database="postgres").render_as_string(), autocommit=True) as admin,
    ):
        asyncio.run(migrate(url))

        @contextmanager
        def create(template="corridor"):
            name = f"test_{uuid4().hex}"
            admin.execute(f"create database {name} template {template}")
            yield make_url(url).set(database=name).render_as_string()
            admin.execute(f"drop database {name} with (force)")

        yield create


@pytest.fixture
def database_url(new_database):
    with new_database() as url:
        yield url


@pytest.fixture
async def database(database_url):
    engine = connect(database_url)
    yield engine
    await engine.dispose()


@asynccontextmanager
async def new_world(tmp_path, monkeypatch, *database_urls):
    monkeypatch.setenv("CORRIDOR_DATABASE_URL", database_urls[0])
    for number, url in enumerate(database_urls[1:], 1):
        monkeypatch.setenv(f"CORRIDOR_SHARDS__{number}__DATABASE_URL", url)
    monkeypatch.setenv("CORRIDOR_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CORRIDOR_HORIZON_POLL_SECONDS", "0.01")
    async with AsyncExitStack() as cleanup:
        home = sandbox_home(tmp_path / "home", ledger_seconds=0.05, channels=2)
        world = World(*await cleanup.enter_async_context(home), cleanup)
        await world.customer("acme", "5000")
        yield world


@pytest.fixture
async def world(tmp_path, database_url, monkeypatch):
    """A sandbox, a home that is wired to it, and the customer `acme` with 5,000 USDC."""
    async with new_world(tmp_path, monkeypatch, database_url) as world:
        yield world


@pytest.fixture
async def sharded(tmp_path, database_url, new_database, monkeypatch):
    """A world with a second shard, where the customer `globex` has 5,000 USDC. `acme` is on the first."""
    with new_database() as second:
        async with new_world(tmp_path, monkeypatch, database_url, second) as world:
            await world.customer("globex", "5000", shard=1)
            yield world


@pytest.fixture
async def api(world):
    return await serve(world)
