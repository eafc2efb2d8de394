"""A database that is put back to a copy from before a payout."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from pydantic import SecretStr

from bridge import Unavailable
from corridor.errors import CorridorError
from corridor.operators.pausing import Pause
from corridor.payouts.cancelling import cancel_payout
from corridor.payouts.quotes import get_quote
from corridor.screening.actions import Freeze, SetLimits
from corridor.screening.approvals import Approve, Reject
from corridor.setup import open_accounts
from corridor.treasury.actions import Return, Sweep, TopUp, Withdraw
from corridor.treasury.corrections import Assign, BookOutside
from corridor.treasury.upkeep import SetChannels
from ledger import Kind
from tests.waiting import until
from tests.world import kinds, quiet_is_over

HELD = ("4899.7500000", "100.2500000")


@asynccontextmanager
async def backup_of(world, new_database):
    """Takes a backup now. Call it to go on from that backup."""
    async with world.app.database.connect() as connection:  # A template must have no connections.
        await connection.exec_driver_sql(
            "select pg_terminate_backend(pid, 5000) from pg_stat_activity "
            "where datname = current_database() and usename = current_user and pid <> pg_backend_pid()"
        )
    await world.app.database.dispose()
    with new_database(template=world.app.database.url.database) as backup:
        yield lambda: world.reopen(database_url=SecretStr(backup))


@pytest.fixture
async def restore(world, new_database):
    async with backup_of(world, new_database) as restore:
        yield restore


async def skip_the_wait(world):
    """Let the end of the quiet come now, on the same evidence as ever."""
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
    await world.reopen(envelope_seconds=3)
    first = await world.pay(route, name=name, key="k")
    sent, delivered = await world.sent(), world.deliveries(route)
    await restore()
    assert await world.create(route, name=name, key="k") == first["id"]
    assert (await world.finish(first["id"]))["status"] == ends
    assert (await world.sent(), world.deliveries(route)) == (sent, delivered)
    assert await world.funds() == (("5000.0000000", "0.0000000") if ends == "compensated" else HELD)
    await world.assert_books_are_true()


async def test_screening_lets_in_a_replay_whose_money_has_moved_and_no_other(world, restore):
    first = await world.pay(key="k")
    await restore()
    await world.decide(Pause())
    await world.decide(Freeze(customer="acme"))
    assert await world.create(key="k") == first["id"]
    with pytest.raises(CorridorError, match="frozen"):
        await world.create()


@pytest.mark.parametrize("route", ["mxn", "ngn"])
async def test_rejecting_a_payout_whose_approval_was_forgotten_releases_nothing(world, new_database, route):
    await world.reopen(envelope_seconds=3)
    await world.decide(SetLimits(customer="acme", approval_above="1"))
    payout_id = await world.create(route)
    async with backup_of(world, new_database) as restore:
        await world.decide(Approve(ids=[payout_id]))
        assert (await world.finish(payout_id))["outcome"] == "delivered"
        await restore()
        await world.decide(Reject(ids=[payout_id]))
        assert ((await world.finish(payout_id))["status"], await world.funds()) == ("manual_review", HELD)
        assert len(world.deliveries(route)) == 1


@pytest.mark.parametrize("identity_kept", [False, True])
async def test_new_sends_wait_out_the_quiet_and_then_for_the_forgotten_payout(world, restore, identity_kept):
    forgotten = await world.pay(key="forgotten")
    await restore()
    if identity_kept:  # As when the server's files are copied back.
        await world.sql("update stellar_history set database_identity = database_identity()")
    new = await world.create()
    assert (
        await waiting_for(world, new)
        == "envelopes from before a restore or a restart of the database to expire"
    )
    assert await world.sql("select quiet_until > now() + interval '5 s' from stellar_history") == [(True,)]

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


async def test_after_a_restart_an_envelope_that_the_files_may_have_forgotten_is_waited_out(world):
    await world.pay()
    ((uptime,),) = await world.sql("select extract(epoch from now() - pg_postmaster_start_time())::integer")
    await world.reopen(envelope_seconds=uptime + 60)  # As if the server had only just started.
    await world.sql("update stellar_history set server_started_at = 'epoch'")
    payout_id = await world.create(name="Test Refuse")
    assert "a restart of the database" in await waiting_for(world, payout_id)
    assert await world.funds() == ("4799.5000000", "100.2500000")
    await skip_the_wait(world)
    assert (await world.finish(payout_id))["status"] == "compensated"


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
            return web.Response(status=429, headers={"Retry-After": "1"})
        return await forward()

    horizon.intercept, follower = ten_at_a_time, world.app.rails.bridge.follower
    for _ in range(2):
        allowance[:] = [True] * 10
        with pytest.raises(Unavailable, match="limiting our rate"):
            await follower.catch_up(before_sending=True)
        await asyncio.sleep(1.1)  # The client stays away for as long as it was asked to.
    allowance[:] = [True] * 10
    await follower.catch_up(before_sending=True)
    assert (await world.pay())["status"] == "completed"


@pytest.fixture
async def soon(world, restore):
    """A restore whose quiet is short."""
    await world.reopen(envelope_seconds=3)
    return restore


@pytest.mark.parametrize("route", ["mxn", "ngn"])
async def test_a_forgotten_funding_is_booked_and_can_be_resolved(world, soon, route):
    await world.pay(route, key="k")
    await soon()
    payout = await world.pay(route, key="k")
    assert (payout["status"], payout["order"]) == ("manual_review", None)
    assert kinds(payout)[-1].startswith("funding")
    assert "no order is on record to wait for" in await world.resolve(payout["id"], "wait")
    assert await world.resolve(payout["id"], "delivered") is None
    assert (await world.funds(), len(world.deliveries(route))) == (("4899.7500000", "0.0000000"), 1)
    await world.assert_books_are_true()


async def test_a_payout_that_was_refunded_and_unwound_ends_so_again(world, soon):
    first = await world.pay("ngn", name="Test Refund", key="k")
    await world.resolve_once_refunded(first["id"])
    await soon()
    payout = await world.pay("ngn", name="Test Refund", key="k")
    assert (payout["status"], payout["outcome"], len(await world.sent())) == ("compensated", "refunded", 2)
    assert (await world.funds(), await world.booked(Kind.SIM_ANCHOR)) == (
        ("5000.0000000", "0.0000000"),
        "0.0000000",
    )
    await world.assert_books_are_true()


@pytest.mark.parametrize("cancelled", [False, True])
async def test_an_envelope_that_was_in_flight_at_the_restore_lands_as_the_one_payment(
    world, restore, cancelled
):
    horizon = await world.proxy_horizon()
    held_back = horizon.hold_back_envelopes()
    sending = world.start(world.pay(key="k"))
    await until(lambda: asyncio.sleep(0, held_back))
    sending.cancel()
    await asyncio.wait([sending])
    horizon.intercept = None

    await restore()
    replayed = await world.create(key="k")
    if cancelled:
        assert (await cancel_payout(world.app, replayed, wait_seconds=1))["cancellation"] == "pending"
    assert "before a restore" in await waiting_for(world, replayed)
    assert (await world.stellar.post(held_back[0])).status == 200
    await skip_the_wait(world)
    assert (await world.finish(replayed))["status"] == "manual_review"
    assert (len(await world.sent()), await world.funds()) == (1, HELD)
    await world.assert_books_are_true()


async def test_a_person_can_book_a_forgotten_payment_and_its_request_still_pays_nothing(world, soon):
    (funding,) = (await world.pay(key="k"))["transactions"]
    await soon()
    await world.decide(BookOutside(payment=funding["hash"]))
    assert await world.booked(Kind.LOSSES) == "100.0000000"
    assert (await world.pay())["status"] == "completed"

    assert (await world.pay(key="k"))["status"] == "manual_review"
    assert (await world.booked(Kind.LOSSES), len(await world.sent())) == ("0.0000000", 2)
    await world.assert_books_are_true()


async def test_the_treasurys_moves_are_not_made_again(world, soon):
    stranger = await world.stellar.holder()
    stray = await world.deposit(stranger, "7")
    moves = [
        TopUp(amount="50", key="t"),
        Withdraw(customer="acme", amount="20", to=stranger.public_key, key="w"),
        Return(payment=stray),
    ]
    for each in moves:
        await world.move(each)
    await world.decide(SetChannels(count=3))
    before = await world.stellar.balance(world.treasury, "USDC")

    await soon()
    await until(lambda: quiet_is_over(world.app.rails.bridge, world))
    with pytest.raises(CorridorError, match="was returned in transaction"):
        await world.decide(Assign(payment=stray, customer="acme"))
    assert [(await world.move(each))["status"] for each in moves] == ["completed"] * 3
    assert await world.stellar.balance(world.treasury, "USDC") == before == "5030.0000000"
    assert await world.sql("select count(*) from channels") == [(3,)]
    await world.assert_books_are_true()


async def test_a_forgotten_payment_from_the_escrow_ends_the_quiet_only_once_its_own_feed_shows_it(
    world, soon
):
    await world.pay("ngn", key="k")
    sweep = Sweep(amount="100", to=(await world.stellar.holder()).public_key, key="s")
    await world.move(sweep)
    await soon()
    horizon = await world.proxy_horizon()
    horizon.intercept = lambda request, forward: (
        asyncio.sleep(0, web.json_response({"_embedded": {"records": []}}))
        if request.path.endswith(f"{world.escrow}/payments")
        else forward()
    )
    await world.deposit(await world.stellar.holder(), "1")  # The treasury's feed is further on.
    with pytest.raises(Unavailable, match="does not yet list the payments"):
        await world.app.rails.bridge.follower.outwait_the_quiet()
    horizon.intercept = None
    await world.resolve((await world.pay("ngn", key="k"))["id"], "delivered")
    assert ((await world.move(sweep))["status"], len(await world.sent())) == ("completed", 2)
    await world.assert_books_are_true()


async def test_a_paid_quote_is_replayed_after_it_has_expired(world, soon):
    world.sandbox.anchors["mxn"].quote_seconds = 3
    token = (await get_quote(world.app, route="mxn", amount="100"))["quote"]
    assert (await world.pay(key="k", quote=token))["outcome"] == "delivered"
    await asyncio.sleep(3)
    await soon()
    assert ((await world.pay(key="k", quote=token))["status"], len(await world.sent())) == (
        "manual_review",
        1,
    )
