import asyncio
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
from aiohttp import web

from corridor import settings
from corridor.worker import work
from tests.interop.server import Polaris
from tests.proxy import serving

ROUTE = """
[anchors.polaris-{protocol}]
home_domain = "{polaris.domain}"
signing_key = "{polaris.signing_key}"
protocol = "{protocol}"

[routes.{protocol}]
asset = "USDC"
currency = "{currency}"
anchors = ["polaris-{protocol}"]
fee = "0.25"
"""


@pytest.fixture
def quotes():
    """Whether Polaris serves SEP-38. A test that wants it otherwise parametrizes this."""
    return True


@pytest.fixture
async def polaris(world, new_database, tmp_path, quotes):
    """Polaris on the world's network, with Corridor's treasury as its one SEP-31 partner."""
    distribution = await world.stellar.holder("1")
    async with AsyncExitStack() as cleanup:
        # PostgreSQL, as in production: SQLite would take numbers that Polaris's columns cannot hold.
        database_url = cleanup.enter_context(new_database("template0"))
        server = Polaris(
            world.sandbox,
            database_url,
            tmp_path,
            distribution=distribution,
            partner=world.treasury,
            quotes=quotes,
        )
        yield await cleanup.enter_async_context(server.running())


@pytest.fixture
async def callbacks():
    """A server at `url`, which queues in `received` the headers and body of whatever it is sent."""
    received = asyncio.Queue()

    async def keep(request):
        received.put_nowait((request.headers, await request.read()))
        return web.Response(status=204)

    async with serving(keep) as url:
        yield SimpleNamespace(url=url, received=received)


@pytest.fixture
async def routes(world, polaris, callbacks):
    """The routes `sep31` and `sep6`, added to corridor.toml as a user would add them, and a worker."""
    home = world.app.settings.home
    with (home / "corridor.toml").open("a") as file:
        for protocol, currency in (("sep31", "MXN"), ("sep6", "EUR")):
            file.write(ROUTE.format(polaris=polaris, protocol=protocol, currency=currency))
    loaded = settings.load(home)
    # Always with callbacks, because asking for them on the wrong kind of order ends Polaris's watcher.
    await world.reopen(anchors=loaded.anchors, routes=loaded.routes, callback_url=callbacks.url)
    stop = asyncio.Event()
    worker = world.start(work(world.app, stop=stop))
    yield
    stop.set()
    await worker
