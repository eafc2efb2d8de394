"""A running Corridor and its sandbox, with ways to act on them and to look at them from outside."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import NamedTuple
from uuid import uuid4

import aiohttp
import stellar_sdk as sdk
from sqlalchemy import text
from yarl import URL

import anchors.sep10
import ledger
from corridor.app import Corridor, open_corridor
from corridor.customers import create_customer, get_customer
from corridor.operators.decisions import decide
from corridor.payouts.creation import PayoutRequest, create_payout
from corridor.payouts.views import get_payout
from corridor.review.evidence import show_review
from corridor.review.resolving import Resolve
from corridor.testnet import fund_customer
from corridor.treasury.views import get_move
from corridor.worker import work
from ledger import XLM, Account, Kind, format_amount, parse_amount
from tests.corridor.sandbox.client import Client
from tests.forked import can_fork, run_forked
from tests.proxy import Proxy
from tests.waiting import until

ACCOUNTS = {"mxn": {"account": "723123456682660854"}, "ngn": {"account": "0000014579", "bank_code": "011"}}
ACCOUNTS |= {"ngn-direct": ACCOUNTS["ngn"], "eur": {"account": "DE89370400440532013000"}}


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def _environment(settings):
    return os.environ | {f"CORRIDOR_{name.upper()}": str(value) for name, value in settings.items()}


async def spawn(*arguments, **settings):
    """Start the command as a shell would. `cli` takes a second less."""
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    return await asyncio.create_subprocess_exec(
        sys.executable, "-m", "corridor", *arguments, env=_environment(settings), **pipes
    )


async def finish(process):
    try:
        out, err = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    return Ran(process.returncode, out.decode(), err.decode())


async def cli(*arguments, **settings):
    if can_fork():
        return Ran(*await run_forked(arguments, _environment(settings)))
    return await finish(await spawn(*arguments, **settings))


async def quiet_is_over(bridge, world):
    await bridge.follower.catch_up()
    return await world.sql("select quiet_until from stellar_history") == [(None,)]


def statuses(payout):
    return [step["status"] for step in payout["steps"]]


def kinds(payout):
    return [entry["kind"] for entry in payout["entries"]]


class World:
    def __init__(self, sandbox, app, cleanup):
        self.sandbox, self.app, self.cleanup = sandbox, app, cleanup
        self.treasury, self.escrow = app.rails.bridge.treasury, app.rails.bridge.escrow
        secret = app.settings.treasury_secret
        self.treasury_key = secret and sdk.Keypair.from_secret(secret.get_secret_value())
        self.usdc = app.settings.asset("USDC")
        http, server = aiohttp.ClientSession(), sdk.ServerAsync(sandbox.horizon_url, sdk.AiohttpClient())
        cleanup.push_async_callback(http.close)
        cleanup.push_async_callback(server.close)
        self.stellar = Client(sandbox, http, server)

    async def reopen(self, route_changes=None, **changes):
        """Go on as another process, with other settings."""
        routes = {
            name: each.model_copy(update=route_changes) for name, each in self.app.settings.routes.items()
        }
        settings = self.app.settings.model_copy(update={"routes": routes} | changes)
        self.app = await self.cleanup.enter_async_context(open_corridor(settings))

    async def change_anchors(self, **changes):
        await self.reopen(
            anchors={
                name: each.model_copy(update=changes) for name, each in self.app.settings.anchors.items()
            }
        )

    async def proxy(self, target):
        return await self.cleanup.enter_async_context(Proxy(target).running())

    async def proxy_horizon(self):
        proxy = await self.proxy(self.sandbox.horizon_url)
        await self.reopen(horizon_url=proxy.url)
        return proxy

    async def proxy_orders(self, route, monkeypatch):
        """Put a proxy before the anchor's SEP-31 server."""
        proxy, discover = (
            await self.proxy(f"http://{self.sandbox.anchors[route].domain}"),
            anchors.sep10.discover,
        )

        async def discover_proxy(*arguments):
            found = await discover(*arguments)
            if found.orders is None or f"{found.orders.origin()}" != proxy.target:
                return found
            return replace(found, orders=URL(proxy.url + found.orders.path))

        monkeypatch.setattr(anchors.sep10, "discover", discover_proxy)
        return proxy

    async def customer(self, name, amount=None, shard=0):
        customer = await create_customer(self.app, name, shard=shard)
        if amount:
            await fund_customer(self.app, name, amount)
        return customer

    async def create(self, route="mxn", amount="100", name="Any Recipient", **changes):
        fields = {"customer": "acme", "key": uuid4().hex, **ACCOUNTS.get(route, ACCOUNTS["mxn"])} | changes
        return await create_payout(self.app, PayoutRequest(route=route, amount=amount, name=name, **fields))

    async def pay(self, *arguments, **changes):
        return await self.finish(await self.create(*arguments, **changes))

    async def finish(self, payout_id):
        await self.run(payout_id)
        return await self.payout(payout_id)

    async def run(self, saga_id, **options):
        return await (await self.app.shards.of_saga(saga_id)).engine.run(saga_id, **options)

    @asynccontextmanager
    async def shard_down(self, number):
        """Its database refuses every connection."""
        name = self.app.shards.all[number].database.url.database
        other = self.app.shards.all[number - 1].database.execution_options(isolation_level="AUTOCOMMIT")
        async with other.connect() as admin:
            await admin.execute(text(f"alter database {name} allow_connections false"))
            await admin.execute(
                text(f"select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = '{name}'")
            )
            try:
                yield
            finally:
                await admin.execute(text(f"alter database {name} allow_connections true"))

        async def unreachable():
            return (await self.app.shards.ask_all(Corridor.check_database)).unreachable

        await until(unreachable, lambda numbers: not numbers)

    def start(self, coroutine):
        task = asyncio.create_task(coroutine)
        self.cleanup.push_async_callback(asyncio.wait, [task])
        self.cleanup.callback(task.cancel)
        return task

    async def work(self):
        await work(self.app, until_idle=True)

    async def payout(self, payout_id):
        return await get_payout(self.app, payout_id)

    async def decide(self, action, credentials=None):
        return await decide(self.app, credentials, action, "a test")

    async def resolve(self, saga_id, resolution, **options):
        """Returns the cause of a refusal; or else None, once the saga has come to rest again."""
        result = await self.decide(Resolve(resolution=resolution, ids=[saga_id], **options))
        for each in result["resolved"]:
            await self.run(each)
        return next(iter(result["refused"].values()), None)

    async def refund_seen(self, payout_id):
        return await until(lambda: show_review(self.app, payout_id), lambda seen: float(seen["refunded"]))

    async def resolve_once_refunded(self, payout_id):
        await self.refund_seen(payout_id)
        assert await self.resolve(payout_id, "refunded") is None

    async def move(self, action):
        move_id = (await self.decide(action))["id"]
        await self.app.engine.run(move_id)
        return await get_move(self.app, move_id)

    async def deposit(self, payer, amount, *, to=None, memo=None, asset=None):
        """Returns the transaction's hash."""
        payment = sdk.Payment(to or self.treasury, asset or self.stellar.usdc, amount)
        sent = await self.stellar.send(
            payer, payment, prepare=lambda each: each.add_memo(memo or sdk.NoneMemo())
        )
        return sent["hash"]

    async def funds(self, name="acme"):
        (held,) = (await get_customer(self.app, name)).balances
        return format_amount(held.available), format_amount(held.hold)

    async def booked(self, kind, owner="", asset=None, shard=0):
        async with self.app.shards.all[shard].database.connect() as connection:
            return format_amount(await ledger.balance(connection, Account(kind, asset or self.usdc, owner)))

    async def sql(self, statement, shard=0, **values):
        async with self.app.shards.all[shard].database.begin() as connection:
            result = await connection.execute(text(statement), values)
            return [tuple(row) for row in result] if result.returns_rows else None

    async def sent(self):
        """The successful USDC payments out of the treasury and the escrow, by Horizon's account."""
        found, cursor = [], "0"
        while page := await self.stellar.records("/payments", cursor=cursor, limit=200, join="transactions"):
            found += [
                each
                for each in page
                if each.get("from") in (self.treasury, self.escrow) and "asset_code" in each
            ]
            cursor = page[-1]["paging_token"]
        return found

    def deliveries(self, route="mxn"):
        return self.sandbox.anchors[route].deliveries()

    async def assert_books_are_true(self):
        """They follow from the journal, equal the network to the last digit, and no channel is left taken."""
        await self.app.rails.bridge.follower.catch_up()
        async with self.app.database.connect() as connection:
            assert await ledger.verify(connection) == []
        for kind, address in ((Kind.TREASURY, self.treasury), (Kind.ESCROW, self.escrow)):
            assert await self.booked(kind) == await self.stellar.balance(address, "USDC")
            assert await self.booked(kind, asset=XLM) == await self.stellar.balance(address)
        channels = await self.sql("select account, movement from channels where status <> 'retired'")
        held = sum([parse_amount(await self.stellar.balance(account)) for account, _ in channels])
        assert await self.booked(Kind.CHANNELS, asset=XLM) == format_amount(held)
        assert [movement for _, movement in channels if movement] == []
