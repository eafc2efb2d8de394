"""Whole payouts, from request to books, against the sandbox."""

import asyncio
import json
from base64 import b64decode

import pytest
from aiohttp import web
from stellar_sdk import MuxedAccount

from corridor.payouts.views import list_payouts
from ledger import UNIT, Account, Entry, Kind, post
from tests.waiting import until
from tests.world import kinds, statuses

UNTOUCHED = ("5000.0000000", "0.0000000")
HELD = ("4899.7500000", "100.2500000")
PAID = ("4899.7500000", "0.0000000")


async def test_a_payout_on_the_hub_is_delivered(world):
    payout = await world.pay("mxn")
    assert (payout["status"], payout["outcome"], payout["delivered_amount"]) == (
        "completed",
        "delivered",
        "1723.27",
    )
    assert [step["name"] for step in payout["steps"]] == ["ledger.reserve", "partner.payout"]
    assert kinds(payout) == ["reserve", "funding", "delivered"]
    (payment,) = await world.sent()
    assert (payment["to"], payment["amount"]) == (world.sandbox.anchors["mxn"].account, "100.0000000")
    assert [each["hash"] for each in payout["transactions"]] == [payment["transaction_hash"]]
    assert [each.recipient for each in world.deliveries()] == ["Any Recipient"]
    assert (await world.funds(), await world.booked(Kind.FEES)) == (PAID, "0.2500000")
    assert await world.booked(Kind.ANCHOR, "sandbox-mxn") == "0.0000000"
    assert await world.sql("select type from events") == [("payout.delivered",)]
    await world.assert_books_are_true()


async def test_a_payout_off_the_hub_is_delivered_and_leaves_no_simulated_money(world):
    payout = await world.pay("ngn")
    assert statuses(payout) == ["completed"] * 3
    simulated = [each["kind"] for each in payout["entries"] if each["simulated"]]
    assert simulated == ["bridge.fill", "funding.simulated", "delivered.simulated"]
    assert [each["to"] for each in await world.sent()] == [world.escrow]
    assert (len(world.deliveries("ngn")), await world.funds()) == (1, PAID)
    assert await world.booked(Kind.ESCROW) == await world.booked(Kind.BRIDGE_PAYABLE) == "100.0000000"
    assert await world.sql("select kind from ledger_accounts where kind ~ '^sim:' and balance <> 0") == []
    await world.assert_books_are_true()


async def test_a_refused_order_on_the_hub_is_compensated(world):
    payout = await world.pay("mxn", name="Test Refuse")
    assert (payout["status"], payout["outcome"]) == ("compensated", "refused")
    assert statuses(payout) == ["compensated", "failed"]
    assert "this recipient cannot be paid" in payout["reason"]
    assert (await world.sent(), await world.funds()) == ([], UNTOUCHED)
    assert await world.stellar.balance(world.treasury, "USDC") == "5000.0000000"
    assert await world.sql("select type, data ->> 'reason' from events") == [
        ("payout.refused", payout["reason"])
    ]


async def test_a_refused_order_off_the_hub_comes_back_across_the_bridge(world):
    payout = await world.pay("ngn", name="Test Refuse")
    assert (payout["status"], statuses(payout)) == ("compensated", ["compensated", "compensated", "failed"])
    assert kinds(payout) == [
        "reserve",
        "bridge.send",
        "bridge.fill",
        "bridge.unfill",
        "bridge.refund",
        "release",
    ]
    payments = await world.sent()
    assert [(each["from"], each["to"]) for each in payments] == [
        (world.treasury, world.escrow),
        (world.escrow, world.treasury),
    ]
    memos = {
        (each["transaction"]["memo_type"], b64decode(each["transaction"]["memo"]).hex()) for each in payments
    }
    assert memos == {("hash", payout["reference"])}
    assert (await world.funds(), await world.stellar.balance(world.treasury, "USDC")) == (
        UNTOUCHED,
        "5000.0000000",
    )
    await world.assert_books_are_true()


@pytest.mark.parametrize(
    ("route", "funded"), [("mxn", (Kind.ANCHOR, "sandbox-mxn")), ("ngn", (Kind.SIM_ANCHOR,))]
)
@pytest.mark.parametrize("name", ["Test Fail", "Test Refund", "Test Silent"])
async def test_a_failure_after_funding_waits_for_a_person(world, route, funded, name):
    await world.reopen({"deadline_seconds": 0.5 if name == "Test Silent" else 60})
    payout = await world.pay(route, name=name)
    assert (payout["status"], payout["outcome"], payout["waiting_for"]) == (
        "manual_review",
        "pending",
        "a person",
    )
    assert ("deadline" in payout["reason"]) == (name == "Test Silent")

    # However overdue everything is made to look, and whoever asks, no worker can take it again.
    await world.app.engine.signal(payout["id"])
    assert await world.sql("select wake_at from sagas") == [(None,)]
    if (route, name) == ("mxn", "Test Refund"):
        await until(lambda: world.stellar.balance(world.treasury, "USDC"), "5000.0000000".__eq__)
    await world.work()
    assert await world.finish(payout["id"]) == payout
    assert (await world.funds(), await world.booked(*funded), len(await world.sent())) == (
        HELD,
        "100.0000000",
        1,
    )
    refund = "100.0000000" if (route, name) == ("mxn", "Test Refund") else "0.0000000"
    assert await world.booked(Kind.SUSPENSE) == refund
    await world.assert_books_are_true()


async def test_the_last_digit_agrees_with_the_network(world):
    await world.pay(amount="1.0000001")
    assert [each["amount"] for each in await world.sent()] == ["1.0000001"]
    assert await world.booked(Kind.TREASURY) == "4998.9999999"
    await world.assert_books_are_true()


async def test_many_payouts_share_two_channels_and_two_workers(world):
    script = [
        (route, name) for route in ("mxn", "ngn") for name in ("Some One", "Test Refuse", "Test Fail")
    ] * 5
    await asyncio.gather(*(world.create(route, "10", name) for route, name in script))
    first = world.start(world.work())
    await asyncio.sleep(0)
    await world.reopen()
    await asyncio.gather(first, world.work())
    ends = sorted(each["status"] for each in (await list_payouts(world.app)).data)
    assert ends == ["compensated"] * 10 + ["completed"] * 10 + ["manual_review"] * 10
    assert (len(world.deliveries("mxn")), len(world.deliveries("ngn")), len(await world.sent())) == (5, 5, 30)
    assert await world.funds() == ("4795.0000000", "102.5000000")
    await world.assert_books_are_true()


async def test_an_anchor_that_goes_quiet_after_paying_is_waited_for(world, monkeypatch):
    orders = await world.proxy_orders("mxn", monkeypatch)

    async def down_once_paid(request, forward):
        reply = await forward()
        return web.Response(status=502) if world.deliveries() else reply

    orders.intercept = down_once_paid
    payout_id = await world.create()
    running = world.start(world.finish(payout_id))
    waiting = await until(lambda: world.payout(payout_id), lambda each: "502" in (each["waiting_for"] or ""))
    assert (waiting["status"], await world.funds()) == ("running", HELD)
    orders.intercept = None
    assert ((await running)["status"], await world.funds()) == ("completed", PAID)


async def test_an_anchor_that_is_down_before_funding_means_a_refusal_at_the_deadline(world, monkeypatch):
    await world.reopen({"deadline_seconds": 0.3})
    orders = await world.proxy_orders("mxn", monkeypatch)
    orders.intercept = lambda request, forward: asyncio.sleep(0, web.Response(status=503))
    payout = await world.pay()
    assert (payout["status"], await world.funds(), await world.sent()) == ("compensated", UNTOUCHED, [])
    assert "503" in payout["reason"]


async def test_an_order_whose_reply_was_lost_is_abandoned_unfunded(world, monkeypatch):
    orders = await world.proxy_orders("mxn", monkeypatch)

    async def lose_the_first(request, forward):
        reply = await forward()
        first = request.method == "POST" and [method for method, _ in orders.requests].count("POST") == 1
        return web.Response(status=504) if first else reply

    orders.intercept = lose_the_first
    payout = await world.pay()
    assert [each.order_id for each in world.deliveries()] == [payout["order"]]
    assert len(await world.sent()) == 1


@pytest.mark.parametrize(
    ("change", "ends", "reason"),
    [
        ({"amount_in": "100.0000001"}, "compensated", "not the agreed amount"),
        ({"amount_in_asset": "stellar:USDC:GOTHER"}, "compensated", "not for the agreed"),
        ({"amount_out_asset": "iso4217:NGN"}, "compensated", "not for the agreed"),
        ({"stellar_memo": "too short"}, "compensated", "memo"),
        ({"stellar_account_id": "treasury"}, "compensated", "our own accounts"),
        ({"stellar_account_id": "no trustline"}, "compensated", "PAYMENT_NO_TRUST"),
        ({"status": "expired", "status_message": "\x1b[2J\0"}, "compensated", "ended before it was funded"),
        ({"status": "completed"}, "manual_review", "we never funded"),
    ],
    ids=range(8),
)
async def test_an_order_that_is_not_what_was_agreed_is_not_funded(world, monkeypatch, change, ends, reason):
    accounts = {"treasury": world.treasury, "no trustline": (await world.stellar.account()).public_key}
    orders = await world.proxy_orders("mxn", monkeypatch)
    orders.intercept = rewriting({name: accounts.get(value, value) for name, value in change.items()})
    payout = await world.pay()
    assert (payout["status"], await world.sent()) == (ends, [])
    assert reason in payout["reason"]
    assert payout["reason"].isprintable()
    await world.assert_books_are_true()


async def test_one_order_is_never_funded_by_two_payouts(world, monkeypatch):
    orders, first_reply = await world.proxy_orders("mxn", monkeypatch), []

    async def always_the_same_order(request, forward):
        if request.method != "POST":
            return await forward()
        first_reply.append((await forward()).body)
        return web.Response(body=first_reply[0], status=201)

    orders.intercept = always_the_same_order
    await world.pay(name="Test Fail")
    second = await world.pay(name="Test Fail")
    assert (second["status"], len(await world.sent())) == ("compensated", 1)
    assert "the order of another payout" in second["reason"]


async def test_a_funding_that_the_far_side_refuses_comes_back(world, monkeypatch):
    muxed = MuxedAccount(world.sandbox.anchors["ngn"].account, 1).account_muxed
    (await world.proxy_orders("ngn", monkeypatch)).intercept = rewriting({"stellar_account_id": muxed})
    payout = await world.pay("ngn")
    assert (statuses(payout), await world.funds()) == (["compensated", "compensated", "failed"], UNTOUCHED)
    assert "the far side refused" in payout["reason"]


async def test_a_text_memo_goes_out_as_the_anchor_gave_it(world, monkeypatch):
    await world.reopen({"deadline_seconds": 0.3})
    orders = await world.proxy_orders("mxn", monkeypatch)
    orders.intercept = rewriting({"stellar_memo_type": "text", "stellar_memo": "00123"})
    payout = await world.pay()
    (payment,) = await world.sent()
    assert (payment["transaction"]["memo_type"], payment["transaction"]["memo"]) == ("text", "00123")
    # The sandbox does not know that memo, so it goes on awaiting funds. They are never sent again.
    assert (payout["status"], await world.funds()) == ("manual_review", HELD)


async def test_a_short_treasury_makes_a_payout_wait_without_taking_a_channel(world):
    async with world.app.database.begin() as connection:
        spent = (
            {Account(Kind.LOSSES, world.usdc): 4950 * UNIT},
            {Account(Kind.TREASURY, world.usdc): 4950 * UNIT},
        )
        await post(connection, [Entry("test", key="loss", reference="", debit=spent[0], credit=spent[1])])
    payout_id = await world.create()
    await world.app.engine.run(payout_id, wait=False)
    assert (await world.payout(payout_id))["waiting_for"] == "enough USDC in the treasury"
    assert await world.sql("select movement from channels") == [(None,), (None,)]
    await world.customer("other", "50")
    await world.app.engine.signal(payout_id)
    assert (await world.finish(payout_id))["status"] == "completed"


def rewriting(changes):
    async def intercept(request, forward):
        reply = await forward()
        body = json.loads(reply.body)
        return (
            web.json_response({"transaction": body["transaction"] | changes})
            if "transaction" in body
            else reply
        )

    return intercept
