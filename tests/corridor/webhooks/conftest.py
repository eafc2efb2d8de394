"""A Corridor without a network, since events need none, and a receiver on loopback."""

import asyncio
import json
from contextlib import AsyncExitStack
from uuid import uuid4

import pytest
from aiohttp import web
from sqlalchemy import text
from standardwebhooks import Webhook

from corridor.app import open_corridor
from corridor.sandbox.server import Sandbox
from corridor.settings import Settings
from corridor.webhooks.actions import CreateEndpoint
from corridor.webhooks.views import list_deliveries
from tests.waiting import until
from tests.world import World

EMIT = "insert into events (saga_id, type, data) select :about, :type, '{}' from generate_series(1, :count)"


class Receiver:
    """Answers 200, unless `answers` has a status or a handler for the path."""

    def __init__(self):
        self.requests, self.answers = [], {}

    async def start(self, cleanup):
        server = web.Server(self._handle, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        cleanup.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        return self

    async def _handle(self, request):
        self.requests.append((request.path, dict(request.headers), await request.read()))
        answer = self.answers.get(request.path, 200)
        return await answer(request) if callable(answer) else web.Response(status=answer)

    def got(self, path="/", secret=None):
        read = Webhook(secret).verify if secret else lambda body, _: json.loads(body)
        return [read(body, headers) for at, headers, body in self.requests if at == path]

    async def wait_for(self, count, path="/"):
        async def counted():
            return sum(at == path for at, _, _ in self.requests)

        await until(counted, lambda found: found >= count)


async def hang(_):
    await asyncio.Event().wait()


class Hooks:
    decide, sql, start = World.decide, World.sql, World.start

    def __init__(self, settings, cleanup, receiver):
        self.settings, self.cleanup, self.receiver = settings, cleanup, receiver

    async def reopen(self, *, webhooks=None, **changes):
        """Go on as another process, with other settings."""
        settings = Settings(**self.settings | changes, webhooks=webhooks or {})
        self.app = await self.cleanup.enter_async_context(open_corridor(settings))
        return self.app

    async def endpoint(self, path="/", *types):
        return await self.decide(CreateEndpoint(url=self.receiver.url + path, types=types))

    async def emit(self, type="payout.delivered", *, about=None, count=1, shard=0):
        about = about or str(uuid4())
        async with self.app.shards.all[shard].database.begin() as connection:
            await connection.execute(text(EMIT), {"about": about, "type": type, "count": count})
        return about

    async def log(self, endpoint, status=None):
        return (await list_deliveries(self.app, endpoint["id"], status=status, limit=1000)).data

    async def make_due(self):
        await self.sql("update webhook_deliveries set due_at = now() where due_at is not null")


@pytest.fixture
async def hooks(tmp_path, database_url):
    settings = {
        "home": tmp_path,
        "database_url": database_url,
        "hash_key": "k" * 32,
        "recipient_key": "r" * 32,
    }
    async with AsyncExitStack() as cleanup:
        receiver = await Receiver().start(cleanup)
        made = Hooks(settings | {"network_passphrase": Sandbox.network_passphrase}, cleanup, receiver)
        await made.reopen()
        yield made
