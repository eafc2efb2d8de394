import asyncio

import pytest

from corridor.errors import CorridorError
from corridor.operators.pausing import Pause
from corridor.payouts.cancelling import cancel_payout
from tests.waiting import until
from tests.world import statuses

UNTOUCHED = ("5000.0000000", "0.0000000")


async def in_flight(world, route):
    """A worker has submitted the payout's envelope, which has not reached the network, and waits for it."""
    horizon = await world.proxy_horizon()
    held_back = horizon.hold_back_envelopes()
    payout_id = await world.create(route)
    world.start(world.app.engine.run(payout_id))
    await until(lambda: asyncio.sleep(0, held_back))
    await world.reopen(horizon_url=world.sandbox.horizon_url)
    return payout_id, held_back[0]


@pytest.mark.parametrize("route", ["mxn", "ngn"])
async def test_a_payout_that_has_not_begun_is_cancelled_once(world, route):
    payout_id = await world.create(route, key="k")
    for _ in range(2):
        payout = await cancel_payout(world.app, payout_id)
        assert (payout["cancellation"], payout["status"], payout["outcome"]) == (
            "cancelled",
            "compensated",
            "cancelled",
        )
    assert (await world.pay(route, key="k"))["outcome"] == "cancelled"
    assert (await world.funds(), await world.sent()) == (UNTOUCHED, [])
    assert await world.sql("select type from events") == [("payout.cancelled",)]


@pytest.mark.parametrize("route", ["mxn", "ngn"])
async def test_an_envelope_in_flight_can_never_land_after_a_cancellation(world, route):
    payout_id, envelope = await in_flight(world, route)
    assert (await cancel_payout(world.app, payout_id))["cancellation"] == "cancelled"
    assert await world.stellar.offer(envelope) == "txBAD_SEQ"
    assert (await world.funds(), await world.sent()) == (UNTOUCHED, [])
    await world.assert_books_are_true()


@pytest.mark.parametrize(
    ("route", "answer", "steps"),
    [
        ("mxn", "too_late", ["completed", "completed"]),
        ("ngn", "cancelled", ["compensated", "compensated", "failed"]),  # It had only reached the escrow.
    ],
)
async def test_a_cancellation_that_loses_the_race_says_what_came_of_it(world, route, answer, steps):
    payout_id, envelope = await in_flight(world, route)
    world.sandbox.pause()
    assert await world.stellar.offer(envelope) == "PENDING"
    assert (await cancel_payout(world.app, payout_id, wait_seconds=0.5))["cancellation"] == "pending"
    world.sandbox.resume()
    assert (await cancel_payout(world.app, payout_id))["cancellation"] == answer
    assert statuses(await world.finish(payout_id)) == steps
    assert len(world.deliveries(route)) == (answer == "too_late")
    await world.assert_books_are_true()


@pytest.mark.parametrize("name", ["Some One", "Test Fail", "Test Silent"])
async def test_after_the_funding_it_is_too_late_and_nothing_changes(world, name):
    payout_id = await world.create(name=name)
    await world.app.engine.run(payout_id, wait=False)
    before = await world.payout(payout_id)
    assert await cancel_payout(world.app, payout_id) == before | {"cancellation": "too_late"}


async def test_a_process_without_keys_leaves_the_work_to_a_worker(world):
    payout_id, worker = await world.create(), world.app
    await world.reopen(treasury_secret=None)
    assert (await cancel_payout(world.app, payout_id, wait_seconds=0.1))["cancellation"] == "pending"
    await worker.engine.run(payout_id)
    assert (await cancel_payout(world.app, payout_id))["outcome"] == "cancelled"
    with pytest.raises(CorridorError, match="not a payout id"):
        await cancel_payout(world.app, "7")


async def test_a_route_can_give_up_on_a_payout_that_is_not_funded_in_time(world):
    await world.reopen({"fund_within_seconds": 0.3})
    await world.decide(Pause())
    payout = await world.pay()
    assert (payout["outcome"], payout["reason"], await world.funds()) == (
        "refused",
        "its deadline passed",
        UNTOUCHED,
    )
