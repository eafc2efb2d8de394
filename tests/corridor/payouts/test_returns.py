"""What comes back from an anchor, and what is learned while nobody acts."""

import asyncio

import pytest
import stellar_sdk as sdk
from aiohttp import web

from anchors import Refused
from corridor.payouts import refunds
from corridor.payouts.watching import look_at_those_due, receive_callback
from corridor.review.evidence import show_review
from corridor.review.queue import list_reviews
from corridor.treasury.actions import TopUp
from ledger import Kind
from tests.proxy import saying, serving
from tests.waiting import until
from tests.world import kinds

ZERO = "0.0000000"
UNTOUCHED, PAID = ("5000.0000000", ZERO), ("4899.7500000", ZERO)


async def watched(world, payout_id, accept):
    async def look():
        await world.work()
        return await world.payout(payout_id)

    return await until(look, accept)


async def test_500_sent_and_470_back_is_a_cost_of_30(world):
    payout = await world.pay(amount="500", name="Test Short")
    await world.resolve_once_refunded(payout["id"])
    entries = {each["kind"]: each["debits"] for each in (await world.payout(payout["id"]))["entries"]}
    assert (entries["refund"], entries["write_off"]) == (
        {"suspense": "470.0000000"},
        {"losses": "30.0000000"},
    )
    assert await world.funds() == UNTOUCHED


@pytest.mark.parametrize("route", ["mxn", "eur", "ngn"])
async def test_the_part_that_was_not_delivered_is_the_customers(world, route):
    await world.reopen({"return_seconds": 1})
    payout_id = (await world.pay(route, name="Test Partial"))["id"]
    await world.refund_seen(payout_id)
    await until(
        lambda: show_review(world.app, payout_id), lambda seen: seen["anchor_says"]["status"] == "completed"
    )
    assert "now says that it delivered" in await world.resolve(payout_id, "refunded")
    assert await world.resolve(payout_id, "delivered") is None
    if route == "ngn":  # It comes back across the bridge, as a return.
        await watched(world, payout_id, lambda payout: payout["return"])
        assert await world.resolve(payout_id, "delivered") is None
    await world.work()
    assert ((await world.payout(payout_id))["outcome"], await world.funds()) == (
        "delivered",
        ("4939.7500000", ZERO),
    )
    assert (await list_reviews(world.app), await world.booked(Kind.SUSPENSE)) == ([], ZERO)
    assert await world.booked(Kind.ESCROW) == await world.booked(Kind.BRIDGE_PAYABLE)
    await world.assert_books_are_true()


@pytest.mark.parametrize(("route", "seconds"), [("mxn", 3600), ("eur", 3600), ("ngn", 30)])
async def test_a_bounce_after_delivery_is_returned_and_credited_once_a_person_says(world, route, seconds):
    await world.reopen({"return_seconds": seconds})
    payout_id = (await world.pay(route, name="Test Return"))["id"]
    if route != "ngn":  # The refund on Stellar is noticed, long after the last poll.
        await world.sql("update payouts set watch_at = null")
        await world.sql("update sagas set updated_at = now() - interval '3 days'")
    payout = await watched(world, payout_id, lambda payout: payout["outcome"] == "returned")
    assert (payout["status"], payout["return"]["status"], await world.funds()) == (
        "completed",
        "manual_review",
        PAID,
    )
    assert [(each["kind"], each["payout"]) for each in await list_reviews(world.app)] == [
        ("return", payout_id)
    ]

    assert "is watched until" in await world.resolve(payout_id, "wait")
    await world.resolve_once_refunded(payout_id)
    await world.sql("update payouts set watch_at = now()")
    await world.work()
    assert (await world.funds(), await world.booked(Kind.FEES), await list_reviews(world.app)) == (
        UNTOUCHED,
        ZERO,
        [],
    )
    assert await world.stellar.balance(world.treasury, "USDC") == "5000.0000000"
    events = await world.sql("select saga_id::text, type from events order by id")
    assert events == [(payout_id, "payout.delivered"), (payout_id, "payout.returned")]
    await world.assert_books_are_true()


@pytest.mark.parametrize(
    ("resolution", "outcome", "funds"),
    [("delivered", "delivered", PAID), ("write_off", "returned", UNTOUCHED)],
)
async def test_a_bounce_without_money_is_not_credited_as_a_refund(
    world, monkeypatch, resolution, outcome, funds
):
    await world.move(TopUp(amount="100", key="capital to bear a loss"))
    orders = await world.proxy_orders("mxn", monkeypatch)
    payout_id = (await world.pay())["id"]
    orders.intercept = saying(status="error")
    await world.sql("update payouts set watch_at = now()")
    await asyncio.gather(*(look_at_those_due(world.app) for _ in range(2)))
    await world.work()
    assert (await world.payout(payout_id))["outcome"] == "returned"
    assert "no unused refund" in await world.resolve(payout_id, "refunded")

    assert await world.resolve(payout_id, resolution) is None
    await world.sql("update payouts set watch_at = now()")
    await world.work()
    assert ((await world.payout(payout_id))["outcome"], await world.funds()) == (outcome, funds)
    assert await list_reviews(world.app) == []
    await world.assert_books_are_true()


async def test_a_payout_under_review_gains_evidence_and_nothing_else(world, monkeypatch):
    orders = await world.proxy_orders("mxn", monkeypatch)
    before = await world.pay(name="Test Refund")
    orders.intercept = saying(status="error", status_message=None)

    async def learned():
        await world.work()
        return [each["fact"] for each in (await show_review(world.app, before["id"]))["learned"]]

    await until(learned, lambda facts: "100.0000000 has come back" in facts)
    orders.intercept = saying(status="completed", status_message=None)
    facts = await until(learned, lambda facts: "completed" in facts)
    assert (sorted(facts), await world.payout(before["id"])) == (
        ["100.0000000 has come back", "completed", "error"],
        before,
    )


async def test_a_payment_that_the_anchor_does_not_notice_is_reviewed_and_never_sent_again(world):
    await world.reopen({"deadline_seconds": 0.5})
    payout = await world.pay(name="Test Unseen")
    (sent,) = await world.sent()
    assert sent["transaction_hash"] in payout["reason"]
    assert sent["transaction"]["memo"] in payout["reason"]
    assert await world.resolve(payout["id"], "wait") is None
    assert ((await world.payout(payout["id"]))["status"], len(await world.sent())) == ("manual_review", 1)


async def test_less_than_the_firm_quote_is_no_delivery(world, monkeypatch):
    orders = await world.proxy_orders("mxn", monkeypatch)
    orders.intercept = saying(amount_out="1.00")
    assert ("would deliver 1.00" in (await world.pay())["reason"], await world.sent()) == (True, [])

    async def once_funded(request, forward):
        return await (saying(amount_out="1.00")(request, forward) if world.deliveries() else forward())

    orders.intercept = once_funded
    assert "delivered 1.00, not the quoted" in (await world.pay())["reason"]


@pytest.mark.parametrize("route", ["mxn", "eur"])
async def test_a_callback_only_prompts_a_look(world, route):
    received = []

    async def endpoint(request):
        received.append((request.path.rpartition("/")[2], dict(request.headers), await request.read()))
        return web.Response(status=204)

    async with serving(endpoint) as url:
        await world.reopen(callback_url=f"{url}/callbacks")
        world.sandbox.anchors[route].offers_quotes = False
        paid = await world.pay(route, name="Test Strange")
        await until(lambda: asyncio.sleep(0, [each for each in received if b':"completed"' in each[2]]))
    anchor, headers, body = received[0]
    assert b':"completed"' not in body
    with pytest.raises(Refused):
        await receive_callback(world.app, anchor, headers, body.replace(b'"status":"', b'"status":"x'))
    assert await world.sql("select watch_at <= now() from payouts") == [(False,)]

    await receive_callback(world.app, anchor, headers, body)  # An old "pending", after "completed".
    assert await world.sql("select watch_at <= now() from payouts") == [(True,)]
    await world.work()
    assert (await world.payout(paid["id"]), kinds(paid)[-1]) == (paid, "delivered")


async def test_refunds_that_share_a_transaction_go_each_to_its_own_payout(world, monkeypatch):
    payouts = [await world.pay(name="Test Fail") for _ in range(2)]
    payments = [sdk.Payment(world.treasury, world.stellar.usdc, amount) for amount in ("60", "10")]
    batch = (await world.stellar.send(world.sandbox.anchors["mxn"].keypair, *payments))["hash"]
    await world.reopen()
    orders = await world.proxy_orders("mxn", monkeypatch)
    assert "has 2 payments" in await world.resolve(payouts[0]["id"], "refunded", refunds=[batch])
    for payout, amount in zip(payouts, ("10", "60"), strict=True):
        orders.intercept = saying(status="completed", refunds={"payments": [{"id": batch, "amount": amount}]})
        assert await world.resolve(payout["id"], "delivered") is None
        assert (await world.payout(payout["id"]))["entries"][2]["credits"] == {
            "available:acme": f"{amount}.0000000"
        }
    assert await world.booked(Kind.SUSPENSE) == ZERO


async def test_no_loss_is_borne_while_the_anchor_cannot_be_heard_unless_a_person_says_so(world):
    payout_id = (await world.pay(name="Test Fail"))["id"]
    world.sandbox.anchors["mxn"].down = True
    assert "cannot be heard" in await world.resolve(payout_id, "write_off")
    assert await world.resolve(payout_id, "write_off", unheard=True) is None


async def test_a_delivery_on_credit_that_bounces_is_undone_without_a_loss(world, monkeypatch):
    orders = await world.proxy_orders("mxn", monkeypatch)
    orders.intercept = saying(status="completed")
    payout_id = (await world.pay())["id"]
    assert await world.resolve(payout_id, "delivered") is None
    orders.intercept = saying(status="error")
    await world.sql("update payouts set watch_at = now()")
    await world.work()
    assert await world.resolve(payout_id, "write_off") is None
    assert (await world.funds(), await world.booked(Kind.LOSSES)) == (UNTOUCHED, ZERO)
    assert await world.booked(Kind.ANCHOR, "sandbox-mxn") == ZERO


async def test_one_payout_that_cannot_be_looked_at_stops_no_worker(world, monkeypatch):
    await world.pay(name="Test Fail")
    await world.sql("update payouts set watch_at = now()")
    monkeypatch.setattr(refunds, "seen", None)
    await world.work()
    assert await world.sql("select watch_at is not null from payouts") == [(True,)]
