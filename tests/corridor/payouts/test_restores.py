"""A database that is put back to a copy from before a payout."""

import asyncio

import pytest
from aiohttp import web
from pydantic import SecretStr

from bridge import Unavailable, restores
from corridor.testnet import open_accounts
from tests.waiting import until
from tests.world import quiet_is_over

HELD = ("4899.7500000", "100.2500000")


@pytest.fixture
async def restore(world, new_database):
    """Takes a backup now. Call it to go on from that backup."""
    async with world.app.database.connect() as connection:  # A template must have no connections.
        await connection.exec_driver_sql(
            "select pg_terminate_backend(pid, 5000) from pg_stat_activity "
            "where datname = current_database() and usename = current_user and pid <> pg_backend_pid()"
        )
    await world.app.database.dispose()
    with new_database(template=world.app.database.url.database) as backup:
        yield lambda: world.reopen(database_url=SecretStr(backup))


async def skip_the_wait(world):
    """The quiet lasts a minute. Let its end come now, on the same evidence as ever."""
    await world.sql(
        "update stellar_history set quiet_until = now() - interval '2 s' where quiet_until > now()"
    )


async def waiting_for(world, payout_id):
    await world.app.engine.signal(payout_id)
    await world.app.engine.run(payout_id, wait=False)
    return (await world.payout(payout_id))["waiting_for"]


@pytest.mark.parametrize(
    ("route", "name", "ends"),
    [
        ("mxn", "Some One", "manual_review"),
        ("ngn", "Some One", "manual_review"),
        ("ngn", "Test Refuse", "compensated"),
    ],
)
async def test_a_replayed_request_pays_nobody_twice(world, restore, route, name, ends):
    first = await world.pay(route, name=name, key="k")
    sent, delivered = await world.sent(), world.deliveries(route)
    await restore()
    assert await world.create(route, name=name, key="k") == first["id"]
    assert (await world.finish(first["id"]))["status"] == ends
    assert (await world.sent(), world.deliveries(route)) == (sent, delivered)
    assert await world.funds() == (("5000.0000000", "0.0000000") if ends == "compensated" else HELD)


@pytest.mark.parametrize("identity_kept", [False, True])
async def test_new_sends_wait_out_the_quiet_and_then_for_the_forgotten_payout(world, restore, identity_kept):
    forgotten = await world.pay(key="forgotten")
    await restore()
    if identity_kept:  # As when the server's files are copied back.
        await world.sql("update stellar_history set database_identity = database_identity()")
    new = await world.create()
    assert await waiting_for(world, new) == "envelopes from before a restore to expire"
    assert await world.sql("select quiet_until > now() + interval '30 s' from stellar_history") == [(True,)]

    await skip_the_wait(world)
    await until(lambda: quiet_is_over(world.app.rails.bridge, world))
    assert forgotten["transactions"][0]["hash"] in await waiting_for(world, new)
    assert await world.sql("select * from envelopes") == []

    assert (await world.pay(key="forgotten"))["status"] == "manual_review"
    await world.app.engine.signal(new)
    assert (await world.finish(new))["status"] == "completed"
    assert len(await world.sent()) == 2


async def test_a_lagging_feed_cannot_release_a_hold_whose_money_has_left(world, restore, monkeypatch):
    await world.pay(key="k")
    await restore()
    horizon, orders = await world.proxy_horizon(), await world.proxy_orders("mxn", monkeypatch)
    nothing_new = {"_embedded": {"records": []}}
    horizon.intercept = lambda request, forward: (
        asyncio.sleep(0, web.json_response(nothing_new)) if request.path.endswith("/payments") else forward()
    )
    orders.intercept = lambda *_: asyncio.sleep(0, web.json_response({"error": "no"}, status=400))
    replayed = await world.create(key="k")
    assert "before a restore" in await waiting_for(world, replayed)

    await skip_the_wait(world)
    with pytest.raises(Unavailable, match="does not yet list the payments"):
        await world.app.rails.bridge.follower.catch_up()
    assert "does not yet list the payments" in await waiting_for(world, replayed)

    horizon.intercept = None
    await world.app.engine.signal(replayed)
    payout = await world.finish(replayed)
    assert (payout["status"], await world.funds()) == ("manual_review", HELD)
    assert "no order is on record" in payout["reason"]
    assert (await world.app.rails.bridge.follower.catch_up()).unexplained is None


async def test_a_worker_that_outlives_its_database_server_asks_the_channels_again(world, monkeypatch):
    await world.pay()
    await world.sql("update channels set sequence = sequence - 1 where number = 0")  # Older files...
    restarted = restores._STATE.replace(
        "pg_postmaster_start_time()", "timestamptz 'epoch'"
    )  # ...started anew.
    monkeypatch.setattr(restores, "_STATE", restarted)
    assert "before a restore" in await waiting_for(world, await world.create(name="Test Refuse"))


async def test_an_old_answer_about_a_channel_does_not_count(world):
    horizon = await world.proxy_horizon()

    async def stale(request, forward):
        reply = await forward()
        reply.headers["Latest-Ledger"] = "1"
        return reply

    horizon.intercept = stale
    assert "as it is now" in await waiting_for(world, await world.create(name="Test Refuse"))
    assert await world.funds() == HELD


async def test_asking_the_channels_gets_through_a_rate_limit(world):
    await open_accounts(world.app, channels=30)
    horizon, allowance = await world.proxy_horizon(), []

    async def ten_at_a_time(request, forward):
        about_a_channel = request.path.count("/") == 2 and request.path.startswith("/accounts/")
        if about_a_channel and not (allowance and allowance.pop()):
            return web.Response(status=429)
        return await forward()

    horizon.intercept, follower = ten_at_a_time, world.app.rails.bridge.follower
    for _ in range(2):
        allowance[:] = [True] * 10
        with pytest.raises(Unavailable, match="limiting our rate"):
            await follower.catch_up(before_sending=True)
    allowance[:] = [True] * 10
    await follower.catch_up(before_sending=True)
    assert (await world.pay())["status"] == "completed"
