from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from anchors import Quote
from ledger import UNIT
from tests.anchors.scripted import FIRM, QUESTION, TRADED

QUOTE = "POST /sep38/quote"
INDICATIVE = Quote(100 * UNIT, Decimal(154000))


async def test_the_anchors_amounts_are_booked_and_its_time_is_utc(anchor):
    anchor.answer(QUOTE, (201, FIRM | {"sell_amount": "100.01", "price": "0.0006"}))
    expiry = datetime(2999, 1, 1, tzinfo=UTC)
    assert await anchor.sep31.quote(QUESTION) == Quote(1000100000, Decimal("155000.01"), "q1", expiry)


async def test_a_quote_is_asked_for_by_the_amount_received(anchor):
    await anchor.sep31.quote(replace(QUESTION, amount=None, amount_out=Decimal("155000.00")))
    (asked,) = anchor.sent(QUOTE)
    assert (asked["buy_amount"], "sell_amount" in asked, asked["context"]) == ("155000", False, "sep31")


@pytest.mark.parametrize(("listed", "sent"), [("NG", "NG"), ("NGA", None)])
async def test_only_a_listed_country_and_rail_are_named(anchor, listed, sent):
    naira = {"country_codes": [listed], "buy_delivery_methods": [{"name": "cash"}, {"name": "NIP"}]}
    anchor.answer("GET /sep38/info", (200, {"assets": [TRADED[0], TRADED[1] | naira]}))
    await anchor.sep31.quote(replace(QUESTION, country="NG"))
    (asked,) = anchor.sent(QUOTE)
    assert (asked.get("country_code"), asked["buy_delivery_method"]) == (sent, "NIP")


@pytest.mark.parametrize("status", [400, 500])
async def test_a_shorter_quote_is_taken_if_the_time_is_not_granted(anchor, status):
    anchor.answer(QUOTE, (status, {}), (201, FIRM))
    assert (await anchor.sep31.quote(QUESTION)).id == "q1"
    assert ["expire_after" in each for each in anchor.sent(QUOTE)] == [True, False]


async def test_in_sep6_a_firm_quote_belongs_to_a_recipient(anchor):
    assert await anchor.sep6.quote(QUESTION) == INDICATIVE
    assert (await anchor.sep6.quote(replace(QUESTION, recipient_id=7))).id == "q1"
    assert (anchor.sent("GET /auth")[-1]["memo"], anchor.sent(QUOTE)[0]["context"]) == ("7", "sep6")


async def test_where_orders_take_no_quotes_the_price_is_indicative(anchor):
    anchor.receives(quotes_supported=False)
    anchor.withdraws(["withdraw"])
    for client in (anchor.sep31, anchor.sep6):
        assert await client.quote(replace(QUESTION, recipient_id=7)) == INDICATIVE
    assert anchor.count(QUOTE) == 0


async def test_an_anchor_may_offer_only_prices_or_not_even_those(anchor):
    anchor.answer(QUOTE, (404, b""))
    assert await anchor.sep31.quote(QUESTION) == INDICATIVE
    assert await anchor.sep31.quote(replace(QUESTION, currency="KES")) is None
    anchor.answer("GET /sep38/price", (400, {"error": "unsupported asset pair"}))
    assert await anchor.sep31.quote(QUESTION) is None


async def test_without_sep38_there_is_no_quote_and_no_login(anchor):
    del anchor.published["ANCHOR_QUOTE_SERVER"]
    assert [await anchor.sep31.quote(QUESTION), await anchor.sep6.quote(QUESTION)] == [None, None]
    assert anchor.signed == []
