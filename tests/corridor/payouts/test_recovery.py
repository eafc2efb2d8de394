"""Workers that die, replies that are lost, and a database that forgets."""

import asyncio
import signal

import pytest
import stellar_sdk as sdk
from aiohttp import web

from corridor.treasury.corrections import BookOutside
from ledger import Kind
from tests.waiting import until
from tests.world import cli, finish, kinds, spawn


@pytest.mark.parametrize("route", ["mxn", "ngn"])
async def test_a_worker_killed_between_sent_and_recorded_pays_once(world, route):
    horizon, payout_id = await world.proxy(world.sandbox.horizon_url), await world.create(route)

    async def kill_once_sent(request, forward):
        reply = await forward()
        if request.method == "POST":
            worker.kill()
        return reply

    horizon.intercept = kill_once_sent
    worker = await spawn("worker", horizon_url=horizon.url, lease_seconds=1)
    assert (await finish(worker)).status == -signal.SIGKILL
    (sent,) = await until(world.sent)
    assert kinds(await world.payout(payout_id)) == ["reserve"]

    assert (await cli("worker", "--until-idle", "--json")).json == {"stopped": "idle"}
    payout = await world.payout(payout_id)
    assert (payout["status"], payout["transactions"][0]["hash"]) == ("completed", sent["transaction_hash"])
    assert (len(await world.sent()), len(world.deliveries(route))) == (1, 1)
    await world.assert_books_are_true()


async def pay_by_hand(world, reference, amount):
    memo = sdk.HashMemo(reference)
    payment = sdk.Payment(world.escrow, world.stellar.usdc, amount)
    return await world.stellar.send(
        world.treasury_key, payment, prepare=lambda builder: builder.add_memo(memo)
    )


async def test_an_identical_movement_behind_1000_later_payments_is_adopted(world):
    payout_id = await world.create("ngn")
    earlier = await pay_by_hand(world, (await world.payout(payout_id))["reference"], "100")
    dust = [sdk.Payment(world.treasury, sdk.Asset.native(), "0.0000001")] * 100
    await asyncio.gather(*(world.stellar.send(each, *dust) for each in await world.stellar.accounts(10)))

    payout = await world.finish(payout_id)
    assert (payout["status"], payout["transactions"][0]["hash"]) == ("completed", earlier["hash"])
    assert (len(await world.sent()), await world.sql("select * from envelopes")) == (1, [])
    assert await world.sql("select count(*) from stellar_payments where claim = 'suspense'") == [(1000,)]
    await world.assert_books_are_true()


async def test_a_different_movement_under_the_reference_goes_to_review(world):
    payout_id = await world.create("ngn")
    earlier = await pay_by_hand(world, (await world.payout(payout_id))["reference"], "99")
    payout = await world.finish(payout_id)
    assert (payout["status"], kinds(payout), len(await world.sent())) == ("manual_review", ["reserve"], 1)
    assert earlier["hash"] in payout["reason"]

    for resolution in ("wait", "unwind"):  # Neither gets past a payment that the books lack.
        assert await world.resolve(payout_id, resolution) is None
        assert (await world.payout(payout_id))["status"] == "manual_review"
    await world.decide(BookOutside(payment=earlier["hash"]))
    assert await world.resolve(payout_id, "unwind") is None
    assert ((await world.payout(payout_id))["outcome"], len(await world.sent())) == ("cancelled", 1)
    await world.assert_books_are_true()


async def test_a_strangers_copy_of_the_memo_is_not_our_movement(world):
    payout_id = await world.create("ngn")
    memo = sdk.HashMemo((await world.payout(payout_id))["reference"])
    copy = sdk.Payment(world.escrow, world.stellar.usdc, "100")
    await world.stellar.send(
        await world.stellar.holder(), copy, prepare=lambda builder: builder.add_memo(memo)
    )
    assert (await world.finish(payout_id))["status"] == "completed"
    assert (len(await world.sent()), await world.booked(Kind.SUSPENSE)) == (1, "100.0000000")
    await world.assert_books_are_true()


async def test_a_far_funding_whose_reply_was_lost_is_found(world):
    far_side = await world.proxy(world.sandbox.far_side_url)

    async def lose_the_reply(request, forward):
        reply = await forward()
        return web.Response(status=504) if request.method == "PUT" else reply

    far_side.intercept = lose_the_reply
    await world.reopen(far_side_url=far_side.url)
    assert (await world.pay("ngn"))["status"] == "completed"
    assert [method for method, _ in far_side.requests] == ["GET", "PUT", "GET"]


@pytest.mark.parametrize(("route", "effect"), [("mxn", "order"), ("mxn", "envelope"), ("ngn", "far funding")])
async def test_a_request_that_arrives_after_another_worker_has_finished_pays_nothing(
    world, monkeypatch, route, effect
):
    if effect == "order":
        proxy = await world.proxy_orders(route, monkeypatch)
    elif effect == "envelope":
        proxy = await world.proxy_horizon()
    else:
        proxy = await world.proxy(world.sandbox.far_side_url)
        await world.reopen(far_side_url=proxy.url)
    held, let_through, arrived = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def hold_the_first(request, forward):
        if request.method == "GET" or held.is_set():
            return await forward()
        held.set()
        await let_through.wait()
        reply = await forward()
        arrived.set()
        return reply

    proxy.intercept = hold_the_first
    payout_id = await world.create(route)
    late = world.start(world.app.engine.run(payout_id))
    await held.wait()
    await world.reopen()
    await world.sql("update sagas set wake_at = now()")  # The first worker's lease runs out.
    finished = await world.finish(payout_id)
    let_through.set()
    await arrived.wait()

    assert await late == finished["status"] == "completed"
    assert await world.payout(payout_id) == finished
    assert (len(await world.sent()), len(world.deliveries(route))) == (1, 1)
    await world.assert_books_are_true()


async def test_a_way_back_that_keeps_failing_is_stuck_with_the_money_in_escrow(world):
    await world.reopen(saga_undo_retries=2)
    horizon = await world.proxy_horizon()

    async def fill_the_treasury_first(request, forward):
        if request.method == "POST" and await world.sent():  # The refund: leave it no room.
            horizon.intercept = None
            await world.stellar.send(world.treasury_key, sdk.ChangeTrust(world.stellar.usdc, "4900"))
        return await forward()

    horizon.intercept = fill_the_treasury_first
    payout = await world.pay("ngn", name="Test Refuse")
    assert (payout["status"], payout["outcome"]) == ("stuck", "pending")
    assert "cannot be paid; then undoing bridge.simulated failed" in payout["reason"]
    assert "PAYMENT_LINE_FULL" in payout["reason"]
    assert await world.funds() == ("4899.7500000", "100.2500000")
    assert (
        await world.booked(Kind.ESCROW) == await world.stellar.balance(world.escrow, "USDC") == "100.0000000"
    )
    assert await world.sql("select movement from channels") == [(None,), (None,)]

    assert "can only be retried" in await world.resolve(payout["id"], "write_off")
    await world.stellar.send(world.treasury_key, sdk.ChangeTrust(world.stellar.usdc))
    assert await world.resolve(payout["id"], "retry") is None
    assert (await world.payout(payout["id"]))["outcome"] == "refused"
    assert await world.funds() == ("5000.0000000", "0.0000000")
