import asyncio
from base64 import b64decode

import pytest
import stellar_sdk as sdk
from aiohttp import web

from corridor.errors import CorridorError
from corridor.review.evidence import show_review
from corridor.review.queue import Filter, list_reviews
from corridor.review.resolving import Resolve
from corridor.treasury.actions import Return, TopUp
from corridor.treasury.corrections import Assign
from ledger import Kind
from tests.proxy import saying
from tests.waiting import until
from tests.world import kinds, statuses

ZERO = "0.0000000"
UNTOUCHED, HELD, PAID = ("5000.0000000", ZERO), ("4899.7500000", "100.2500000"), ("4899.7500000", ZERO)


async def assert_nothing_is_left_in_between(world):
    for kind in (Kind.SIM_FAR, Kind.SIM_ANCHOR, Kind.SIM_SOURCE, Kind.SUSPENSE):
        assert await world.booked(kind) == ZERO
    assert await world.booked(Kind.ANCHOR, "sandbox-mxn") == ZERO
    assert await world.booked(Kind.ESCROW) == await world.booked(Kind.BRIDGE_PAYABLE)
    await world.assert_books_are_true()


async def funding_memo(world, payout):
    return sdk.HashMemo(b64decode((await show_review(world.app, payout["id"]))["funded_to"]["memo"]))


@pytest.mark.parametrize("route", ["mxn", "ngn"])
async def test_a_refunded_payout_unwinds_in_reverse(world, route):
    payout = await world.pay(route, name="Test Refund")
    evidence = await world.refund_seen(payout["id"])
    assert (evidence["refunded"], evidence["steps"][-1]["status"]) == ("100.0000000", "manual_review")
    assert "has come back" in await world.resolve(payout["id"], "write_off")
    assert "has come back" in await world.resolve(payout["id"], "delivered")
    assert await world.resolve(payout["id"], "refunded") is None

    payout = await world.payout(payout["id"])
    assert (payout["status"], payout["outcome"], await world.funds()) == (
        "compensated",
        "refunded",
        UNTOUCHED,
    )
    unwinding = ["refund"] if route == "mxn" else ["refund.simulated", "bridge.unfill", "bridge.refund"]
    assert kinds(payout)[-len(unwinding) - 1 :] == [*unwinding, "release"]
    assert await world.stellar.balance(world.treasury, "USDC") == "5000.0000000"
    (line,) = (await show_review(world.app, payout["id"]))["decisions"]
    assert (line["reason"], line["details"]["resolution"]) == ("a test", "refunded")
    await assert_nothing_is_left_in_between(world)


@pytest.mark.parametrize("route", ["mxn", "ngn"])
@pytest.mark.parametrize(
    ("resolution", "outcome", "funds", "losses"),
    [("delivered", "delivered", PAID, ZERO), ("write_off", "written_off", UNTOUCHED, "100.0000000")],
)
async def test_money_that_does_not_come_back_is_settled_or_written_off(
    world, route, resolution, outcome, funds, losses
):
    await world.move(TopUp(amount="100", key="capital to bear a loss"))
    payout_id = (await world.pay(route, name="Test Fail"))["id"]
    evidence = await show_review(world.app, payout_id)
    assert (evidence["anchor_says"]["status"], evidence["unread"]) == ("error", [])
    assert len(evidence["on_the_network"]) == len(evidence["envelopes"]) == len(evidence["transactions"]) == 1
    assert "no unused refund" in await world.resolve(payout_id, "refunded")
    assert "anchor was funded" in await world.resolve(payout_id, "unwind")
    assert "no undo to retry" in await world.resolve(payout_id, "retry")
    assert await world.funds() == HELD

    assert await world.resolve(payout_id, resolution) is None
    assert ((await world.payout(payout_id))["outcome"], await world.funds()) == (outcome, funds)
    assert (await world.booked(Kind.LOSSES), len(await world.sent())) == (losses, 1)
    assert await world.sql("select type from events") == [(f"payout.{outcome}",)]
    with pytest.raises(CorridorError, match="does not wait for a person"):
        await world.resolve(payout_id, resolution)
    await assert_nothing_is_left_in_between(world)


async def test_a_strangers_dust_is_no_refund_and_a_short_one_is_a_cost(world):
    payout = await world.pay(name="Test Fail")
    memo = await funding_memo(world, payout)
    dust = await world.deposit(await world.stellar.holder(), "0.0000001", memo=memo)
    assert "no unused refund" in await world.resolve(payout["id"], "refunded")
    assert "neither from the anchor" in await world.resolve(payout["id"], "refunded", refunds=[dust])

    for amount in ("60", "34"):
        refund = await world.deposit(world.sandbox.anchors["mxn"].keypair, amount, memo=memo)
    for action in (Assign(payment=refund, customer="acme"), Return(payment=refund)):
        with pytest.raises(CorridorError, match=f"is the refund of payout {payout['id']}"):
            await world.decide(action)
    assert await world.resolve(payout["id"], "refunded") is None
    assert (await world.funds(), await world.booked(Kind.LOSSES)) == (UNTOUCHED, "6.0000000")
    assert await world.booked(Kind.SUSPENSE) == "0.0000001"


async def test_a_refund_is_used_once_and_only_for_its_own_payout(world):
    first, *others = [await world.pay(name="Test Fail") for _ in range(3)]
    firsts = await world.deposit(
        world.sandbox.anchors["mxn"].keypair, "100", memo=await funding_memo(world, first)
    )
    assert f"names payout {first['id']}" in await world.resolve(others[0]["id"], "refunded", refunds=[firsts])
    assert "has reached" in await world.resolve(others[0]["id"], "refunded", refunds=["f" * 64])

    nameless = await world.deposit(world.sandbox.anchors["mxn"].keypair, "100")
    causes = await asyncio.gather(
        *(world.resolve(each["id"], "refunded", refunds=[nameless]) for each in others)
    )
    assert sorted(cause is None for cause in causes) == [False, True]
    assert await world.resolve(first["id"], "refunded") is None
    assert (await world.funds(), await world.booked(Kind.SUSPENSE)) == (HELD, ZERO)
    await world.assert_books_are_true()


async def test_a_late_refund_makes_up_for_a_loss(world):
    payout = await world.pay(name="Test Fail")
    assert await world.resolve(payout["id"], "write_off") is None
    late = await world.deposit(
        world.sandbox.anchors["mxn"].keypair, "100", memo=await funding_memo(world, payout)
    )
    await world.decide(Assign(payment=late, account="losses"))
    assert await world.booked(Kind.LOSSES) == ZERO
    await assert_nothing_is_left_in_between(world)


async def test_waiting_on_outlasts_the_failure_that_was_seen(world, monkeypatch):
    orders = await world.proxy_orders("mxn", monkeypatch)
    payout_id = (await world.pay(name="Test Fail"))["id"]
    await world.decide(Resolve(resolution="wait", ids=[payout_id]))
    await world.app.engine.run(payout_id, wait=False)
    payout = await world.payout(payout_id)
    assert (payout["reason"], payout["waiting_for"]) == (None, "the anchor to deliver (it says error)")
    orders.intercept = saying(status="completed")
    assert (await world.finish(payout_id))["outcome"] == "delivered"
    assert len(await world.sent()) == 1


@pytest.mark.parametrize(
    ("resolution", "funds", "owed"), [("delivered", PAID, "-100.0000000"), ("unwind", UNTOUCHED, ZERO)]
)
async def test_an_anchor_that_claims_to_have_paid_unfunded(world, monkeypatch, resolution, funds, owed):
    (await world.proxy_orders("mxn", monkeypatch)).intercept = saying(status="completed")
    payout = await world.pay()
    assert statuses(payout) == ["completed", "manual_review"]
    assert "no funding" in await world.resolve(payout["id"], "write_off")
    assert await world.resolve(payout["id"], resolution) is None
    assert (await world.funds(), await world.booked(Kind.ANCHOR, "sandbox-mxn")) == (funds, owed)
    assert await world.sent() == []


async def test_one_decision_covers_an_outage_but_not_those_it_turns_out_to_have_paid(world, monkeypatch):
    other_route = (await world.pay("ngn", "10", "Test Fail"))["id"]
    await world.reopen({"deadline_seconds": 1})
    orders = await world.proxy_orders("mxn", monkeypatch)

    async def silent_once_funded(request, forward):
        reply = await forward()
        return (
            web.Response(status=503)
            if b"pending_external" in reply.body or b'"completed"' in reply.body
            else reply
        )

    orders.intercept = silent_once_funded
    lost = [await world.create(amount="10", name="Test Silent") for _ in range(5)]
    paid = await world.create(amount="10")
    await world.work()
    assert "was not heard" in (await show_review(world.app, paid))["unread"][0]
    assert [each["id"] for each in await list_reviews(world.app, Filter(containing="BANK"))] == [other_route]

    orders.intercept = None
    await until(lambda: asyncio.sleep(0, world.deliveries()))
    ids = [each["id"] for each in await list_reviews(world.app, Filter(anchor="sandbox-mxn"))]
    result = await world.decide(Resolve(resolution="write_off", ids=ids))
    assert (sorted(result["resolved"]), list(result["refused"])) == (sorted(lost), [paid])
    await world.work()
    assert await world.booked(Kind.LOSSES) == "50.0000000"
    assert await world.sql("select count(distinct subject) from audit_log") == [(5,)]
    assert {each["id"] for each in await list_reviews(world.app)} == {paid, other_route}


async def test_one_payment_can_refund_two_payouts_and_leave_a_rest(world):
    first, second = [await world.pay(name="Test Fail") for _ in range(2)]
    await world.pay()  # So that the anchor has more to send.
    both = await world.deposit(
        world.sandbox.anchors["mxn"].keypair, "200.01", memo=await funding_memo(world, first)
    )
    assert await world.resolve(first["id"], "refunded") is None
    assert await world.resolve(second["id"], "refunded", refunds=[both]) is None
    assert (await world.move(Return(payment=both)))["amount"] == "0.0100000"
    assert (await world.funds(), await world.booked(Kind.LOSSES)) == (PAID, ZERO)
    await assert_nothing_is_left_in_between(world)
