import asyncio
import gc
import os
import shutil
import signal
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing

import pytest
import uvloop

from corridor.database import schema
from corridor.database.connection import connect
from corridor.database.private import private_server
from corridor.sandbox.home import sandbox_home
from tests.api import serve
from tests.databases import Databases
from tests.passwords import hash_cheaply
from tests.world import World

_CUSTOMERS = ("acme", "globex")  # One to a shard.
# They take longest, so they start first.
_LONG = (
    "simulation/test_seeded.py::test_a_seeded",
    "test_processes.py",
    "api/test_schema.py",
    "test_tutorial.py",
    "test_mutations.py",
)

# A run that a shell began in the background ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
hash_cheaply()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """A worker is handed two tests at a time, so each long one is followed by another that is not."""
    long = [item for name in _LONG for item in items if name in item.nodeid]
    items[:] = [item for item in items if item not in long]
    for place, item in enumerate(long):
        items.insert(2 * place, item)


def pytest_collection_finish():
    gc.freeze()


def pytest_asyncio_loop_factories(item):
    """The loop that the commands run on. It cannot start a process group, as the tutorial's test does."""
    return (
        {"asyncio": asyncio.new_event_loop}
        if item.path.stem == "test_tutorial"
        else {"uvloop": uvloop.new_event_loop}
    )


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in os.environ:
        if name.startswith("CORRIDOR_") and name != "CORRIDOR_POSTGRES_BIN":
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def databases(tmp_path_factory):
    async def migrate(url):
        database = connect(url)
        await schema.migrate(database)
        await database.dispose()

    with private_server(tmp_path_factory.mktemp("postgres") / "server") as url:
        uvloop.run(migrate(url))
        with closing(Databases(url)) as databases:
            yield databases


@pytest.fixture(scope="session")
def new_database(databases):
    """A context manager that gives the URL of a new database, migrated unless `template` says otherwise."""
    return databases.new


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
async def _opened(home, monkeypatch, urls):
    monkeypatch.setenv("CORRIDOR_DATABASE_URL", urls[0])
    for number, url in enumerate(urls[1:], 1):
        monkeypatch.setenv(f"CORRIDOR_SHARDS__{number}__DATABASE_URL", url)
    monkeypatch.setenv("CORRIDOR_HOME", str(home))
    monkeypatch.setenv("CORRIDOR_HORIZON_POLL_SECONDS", "0.025")
    async with AsyncExitStack() as cleanup:
        opened = sandbox_home(home, ledger_seconds=0.05, channels=2)
        yield World(*await cleanup.enter_async_context(opened), cleanup)


async def _add_customers(world):
    for shard in world.app.shards.all:
        await world.customer(_CUSTOMERS[shard.shard], "5000", shard=shard.shard)


@pytest.fixture(scope="session")
def _originals():
    """By the number of shards: a home that is set up, and the contents of its databases."""
    return {}


@pytest.fixture
def new_world(_originals, databases, tmp_path, tmp_path_factory, monkeypatch):
    """A world is set up once, and each test gets a copy."""

    async def original(shards):
        if shards not in _originals:
            home = tmp_path_factory.mktemp("original") / "home"
            with ExitStack() as stack, monkeypatch.context() as variables:
                urls = [stack.enter_context(databases.new()) for _ in range(shards)]
                async with _opened(home, variables, urls) as world:
                    await _add_customers(world)
                _originals[shards] = home, [databases.contents(each) for each in urls]
        return _originals[shards]

    @asynccontextmanager
    async def on(*urls):
        if copied := all(map(databases.has_lent, urls)):  # Not behind a pooler, or on another server.
            home, contents = await original(len(urls))
            shutil.copytree(home, tmp_path / "home")
            for url, each in zip(urls, contents, strict=True):
                databases.fill(url, each)
        async with _opened(tmp_path / "home", monkeypatch, urls) as world:
            if not copied:
                await _add_customers(world)
            yield world

    return on


@pytest.fixture
async def world(new_world, database_url):
    """A sandbox, a home that is wired to it, and the customer `acme` with 5,000 USDC."""
    async with new_world(database_url) as world:
        yield world


@pytest.fixture
async def sharded(new_world, database_url, new_database):
    """A world with a second shard, where the customer `globex` has 5,000 USDC. `acme` is on the first."""
    with new_database() as second:
        async with new_world(database_url, second) as world:
            yield world


@pytest.fixture
async def api(world):
    return await serve(world)
