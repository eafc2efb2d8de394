"""SEP-38, and what a quote or its absence does to an order."""

import time
from datetime import datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest
from stellar_sdk import Keypair

from corridor.sandbox.anchor import orders
from corridor.sandbox.network import core
from tests.corridor.sandbox.client import visit


@pytest.fixture(params=["mxn-backup", "eur"])
async def quoting(client, request):
    return await visit(client, request.param)


async def test_only_some_anchors_offer_quotes_until_told_to(client, mxn):
    offering = [name for name, each in client.sandbox.anchors.items() if each.offers_quotes]
    assert offering == ["eur", "mxn-backup"]
    for offered in (False, True):
        mxn.anchor.offers_quotes = offered
        assert ("ANCHOR_QUOTE_SERVER" in (await mxn.call("GET", "/.well-known/stellar.toml")).body) == offered
        assert (await mxn.call("GET", "/sep31/info")).body["receive"]["USDC"]["quotes_supported"] == offered
        assert (await mxn.call("GET", "/sep38/info")).status == (200 if offered else 404)


@pytest.mark.parametrize(
    ("asked", "sell", "buy"),
    [
        ({"sell_amount": "100.1234567"}, "100.1234567", "1720.40"),
        ({"buy_amount": "1000"}, "58.2395349", "1000.00"),
    ],
)
async def test_a_price_rounds_for_the_anchor_and_adds_up(client, asked, sell, buy):
    mxn = await visit(client, "mxn-backup")
    price = (await mxn.call("GET", "/sep38/price", params=mxn.pair | asked)).body
    assert (price["sell_amount"], price["buy_amount"], price["fee"]["total"]) == (sell, buy, "0.1000000")
    assert round(Decimal(price["price"]) * Decimal(buy), 7) == Decimal(sell) - Decimal("0.1")
    assert round(Decimal(price["total_price"]) * Decimal(buy), 2) == round(Decimal(sell), 2)

    quote = (await mxn.try_quote(**{"sell_amount": None} | asked)).body
    assert quote | price == quote == (await mxn.call("GET", f"/sep38/quote/{quote['id']}")).body


async def test_a_quote_holds_its_amount_while_an_unquoted_order_floats(quoting):
    quote = (await quoting.try_quote()).body
    opened = [await quoting.order(quote_id=quote["id"]), await quoting.order()]
    quoting.anchor.rate = "2"
    for order, amount_out in zip(opened, [quote["buy_amount"], "200.00"], strict=True):
        await quoting.fund(order)
        assert (await quoting.reaches(order, "completed"))["amount_out"] == amount_out
    quoting.anchor.rate = "3"
    assert (await quoting.show(opened[1]))["amount_out"] == "200.00"
    assert [each.amount_out for each in quoting.anchor.deliveries()] == [quote["buy_amount"], "200.00"]


async def test_a_quote_serves_one_order_of_its_amount_for_its_login_in_time(client, quoting):
    quote = (await quoting.try_quote()).body["id"]
    other = await client.log_in(quoting.name, quoting.keypair, memo="77")
    assert (await other.call("GET", f"/sep38/quote/{quote}")).status == 404
    assert (await other.try_order(quote_id=quote)).body == {"error": "quote not found"}
    assert (await quoting.try_order(quote_id=quote, amount="99")).status == 400
    assert "id" in (await quoting.try_order(quote_id=quote)).body
    assert "already been used" in (await quoting.try_order(quote_id=quote)).body["error"]

    quoting.anchor.quote_seconds = -1
    stale = (await quoting.try_quote()).body["id"]
    assert "has expired" in (await quoting.try_order(quote_id=stale)).body["error"]
    assert len(quoting.anchor.orders()) == 1


@pytest.mark.parametrize(
    ("dialect", "late_by", "status"),
    [("plain", -1, "completed"), ("plain", 1, "expired"), ("polaris", 1, "completed")],
)
async def test_the_ledgers_time_decides_whether_a_payment_is_late(
    client, monkeypatch, dialect, late_by, status
):
    mxn = await visit(client, "mxn-backup", dialect)
    quote = (await mxn.try_quote()).body
    order = await mxn.order(quote_id=quote["id"])
    moment = datetime.fromisoformat(quote["expires_at"]).timestamp() + late_by
    monkeypatch.setattr(core, "time", SimpleNamespace(time=lambda: moment))
    await mxn.fund(order)
    record = await mxn.reaches(order, status)
    assert bool(record["stellar_transaction_id"]) == bool(mxn.anchor.deliveries()) == (status == "completed")
    assert await client.balance(mxn.anchor.account, "USDC") == "100.0000000"


async def test_an_unfunded_order_expires_after_its_quote(quoting, monkeypatch):
    order = await quoting.order(quote_id=(await quoting.try_quote()).body["id"])
    monkeypatch.setattr(orders, "time", SimpleNamespace(time=lambda: time.time() + 3600))
    assert (await quoting.show(order))["status"] == "expired"


async def test_bad_requests_for_a_quote_are_refused(quoting):
    for changes in [
        {"sell_amount": None},
        {"sell_amount": "0.5"},
        {"buy_amount": "100"},
        {"sell_amount": None, "buy_amount": "100.001"},
        {"sell_amount": None, "buy_amount": "0.01"},
        {"sell_asset": f"stellar:USDC:{Keypair.random().public_key}"},
        {"buy_asset": "iso4217:BRL"},
        {"context": "sep24"},
        {"buy_delivery_method": None},
        {"country_code": "MEX"},
        {"expire_after": "soon"},
        {"expire_after": "9999-01-01T00:00:00Z"},
    ]:
        assert (changes, (await quoting.try_quote(**changes)).status) == (changes, 400)
    quoting.token = None
    assert (await quoting.try_quote()).status == 403
