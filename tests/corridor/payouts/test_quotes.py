import asyncio
from urllib.parse import parse_qs

import pytest
import stellar_sdk as sdk

from corridor.errors import CorridorError
from corridor.payouts.quotes import get_quote
from ledger import Kind, parse_amount
from tests.proxy import problem
from tests.world import ACCOUNTS, cli


def quote(world, route="mxn", **asked):
    return get_quote(world.app, route=route, **asked)


@pytest.mark.parametrize("asked", [{"amount": "100"}, {"receive": "1500.50"}])
async def test_a_firm_quote_is_what_is_charged_and_what_arrives(world, asked):
    offer = await quote(world, **asked)
    world.sandbox.anchors["mxn"].rate = 10
    await world.reopen({"fee": 10**8})
    payout = await world.pay(amount=None, quote=offer["quote"])
    assert (offer["rate"], payout["rate"], payout["fee"]) == ("firm", "firm", "0.2500000")
    assert payout["delivered_amount"] == world.deliveries()[0].amount_out == offer["receive"]
    assert offer["receive"] == asked.get("receive", offer["receive"])
    assert parse_amount((await world.funds())[0]) == parse_amount("5000") - parse_amount(offer["total"])


async def test_a_percentage_between_two_units_is_rounded_alike_everywhere(world):
    await world.reopen({"fee_percent": parse_amount("0.35")})
    offer = await quote(world, "ngn-direct", amount="33.3333333")
    assert (offer["fee"], offer["total"]) == ("0.3666666", "33.6999999")  # 0.25 + 0.11666666655
    payout_id = await world.create("ngn-direct", "33.3333333")
    assert (await world.funds())[1] == offer["total"]
    assert (await world.finish(payout_id))["fee"] == await world.booked(Kind.FEES) == offer["fee"]
    await world.assert_books_are_true()


async def test_without_sep38_the_rate_is_indicative_and_the_delivery_is_recorded(world):
    offer = await quote(world, "ngn-direct", amount="100")
    assert (offer["rate"], offer["quote"], offer["receive"]) == ("indicative", None, None)
    with pytest.raises(CorridorError, match="names no price"):
        await quote(world, "ngn-direct", receive="1000")
    world.sandbox.anchors["ngn-direct"].rate = 1600
    payout = await world.pay("ngn-direct")
    assert (payout["rate"], payout["delivered_amount"]) == ("indicative", "160000.00")
    assert "gives no firm quote" in (await world.pay("ngn-direct", min_receive="1"))["reason"]


async def test_a_used_quote_stands_only_as_a_price(world):
    token = (await quote(world, amount="100"))["quote"]
    assert [(await world.pay(quote=token))["outcome"] for _ in range(2)] == ["delivered"] * 2
    world.sandbox.anchors["mxn"].rate = 17
    assert "that the customer accepted" in (await world.pay(quote=token))["reason"]
    assert len(await world.sent()) == 2


async def test_a_quote_that_is_not_for_this_payout_is_refused_at_once(world):
    world.sandbox.anchors["mxn"].quote_seconds = 3
    offer = await quote(world, amount="100")
    token = offer["quote"]
    first = await world.create(quote=token, key="k")
    for changes, cause in [
        ({"quote": token[:-3]}, "not a quote of ours"),
        ({"quote": "\udcff"}, "not a quote of ours"),
        ({"quote": token, "amount": "101"}, "the quote is for 100"),
        ({"quote": token, "route": "eur"}, "by the route mxn"),
        ({"quote": token, "min_receive": "5000"}, "less than the least"),
        ({"min_receive": "1e3"}, "not a plain decimal"),
        ({"amount": None}, "give an amount"),
    ]:
        with pytest.raises(CorridorError, match=cause):
            await world.create(**changes)
    await asyncio.sleep(3.1)
    with pytest.raises(CorridorError, match="has expired"):
        await world.create(quote=token)
    assert await world.create(quote=token, key="k") == first


async def test_an_envelope_cannot_outlive_its_quote_and_a_new_order_is_funded_instead(world):
    world.sandbox.anchors["mxn"].quote_seconds = 7
    horizon, held_back = await world.proxy_horizon(), []

    async def hold_back_the_first_orders(request, forward):
        if request.method == "POST" and len(world.sandbox.anchors["mxn"].orders()) == 1:
            envelope = sdk.TransactionEnvelope.from_xdr(parse_qs(await request.text())["tx"][0], "")
            if isinstance(envelope.transaction.operations[0], sdk.Payment):
                ((expires_at,),) = await world.sql(
                    "select state -> 'quote' -> 'expires_at' from saga_steps where state ? 'quote'"
                )
                held_back.append(envelope.transaction.preconditions.time_bounds.max_time < expires_at)
                world.sandbox.anchors["mxn"].quote_seconds = 600
                return problem(504, "timeout")
        return await forward()

    horizon.intercept = hold_back_the_first_orders
    assert (await world.pay(min_receive="1000"))["outcome"] == "delivered"
    assert (set(held_back), len(await world.sent())) == ({True}, 1)
    assert [each.funding_id is not None for each in world.sandbox.anchors["mxn"].orders()] == [False, True]
    await world.assert_books_are_true()


async def test_a_sep6_quote_is_firm_for_a_named_recipient(world):
    asked = ["quote", "--route", "eur", "--receive", "50", "--json"]
    assert (await cli(*asked)).json["rate"] == "indicative"
    who = ["--customer", "acme", "--name", "Some One", "--account", ACCOUNTS["eur"]["account"]]
    token = (await cli(*asked, *who)).json["quote"]
    world.sandbox.anchors["eur"].rate = "0.5"
    created = await cli("payout", "create", "--route", "eur", "--quote", token, "--key", "k", *who, "--json")
    assert (await world.finish(created.json["id"]))["delivered_amount"] == "50.00"


@pytest.mark.parametrize("dialect", ["plain", "polaris", "anchor_platform", "cowrie"])
async def test_every_route_pays_in_every_dialect(world, dialect):
    for anchor in world.sandbox.anchors.values():
        anchor.dialect = dialect
    for route in world.app.settings.routes:
        assert (await world.pay(route, recipient_fields={"bank_name": "Some Bank"}))["outcome"] == "delivered"
        assert len(world.deliveries(route)) == 1
    await world.assert_books_are_true()
