"""Whole payouts through Polaris, each checked against its records, the network and our books."""

from decimal import Decimal

import pytest

from anchors import Refused
from corridor.payouts.quotes import get_quote
from corridor.payouts.supplying import supply_details
from corridor.payouts.watching import receive_callback
from corridor.review.evidence import show_review
from tests.waiting import until

pytestmark = [pytest.mark.interop, pytest.mark.usefixtures("routes")]

both_protocols = pytest.mark.parametrize("route", ["sep31", "sep6"])

ACCOUNTS = {"sep31": "723123456682660854", "sep6": "DE89370400440532013000"}
UNTOUCHED = ("5000.0000000", "0.0000000")
HELD = ("4899.7500000", "100.2500000")
PAID = ("4899.7500000", "0.0000000")


async def create(world, route, name="Any Recipient", sender="Any Sender", **changes):
    return await world.create(route, name=name, sender=sender, account=ACCOUNTS[route], **changes)


async def at_rest(world, payout_id, or_when=lambda payout: False):
    ends = ("completed", "compensated", "manual_review")
    try:
        return await until(lambda: world.payout(payout_id), lambda now: now["status"] in ends or or_when(now))
    except TimeoutError:
        pytest.fail(f"the payout still waits for {(await world.payout(payout_id))['waiting_for']}")


async def missing_fields(world, payout_id):
    payout = await at_rest(world, payout_id, or_when=lambda payout: payout["missing_fields"])
    assert payout["missing_fields"], payout["reason"]
    return payout["missing_fields"]


async def funded_order(world, polaris, payout):
    """Polaris's one order, once it is shown that our one payment is what funded it."""
    (order,), (payment,) = await polaris.orders(), await world.sent()
    assert (str(order["id"]), order["protocol"]) == (payout["order"], payout["route"])
    assert (payment["to"], payment["transaction"]["memo"]) == (polaris.account, order["memo"])
    assert payment["transaction_hash"] == order["stellar_transaction_id"]
    assert Decimal(payment["amount"]) == order["amount_in"] == Decimal(payout["amount"])
    await world.assert_books_are_true()
    return order


async def delivered_order(world, polaris, payout):
    assert (payout["status"], payout["outcome"]) == ("completed", "delivered"), payout["reason"]
    order = await funded_order(world, polaris, payout)
    assert (order["status"], order["times_paid"]) == ("completed", 1)
    assert order["bank_account"] == ACCOUNTS[payout["route"]]
    return order


async def test_sep31_delivers_what_was_quoted_although_the_price_has_moved(world, polaris):
    quote = await get_quote(world.app, route="sep31", amount="100")
    assert (quote["rate"], quote["receive"], quote["total"]) == ("firm", "1724.14", "100.2500000")
    await polaris.set_price("MXN", "0.06")

    payout = await at_rest(world, await create(world, "sep31", quote=quote["quote"]))

    order = await delivered_order(world, polaris, payout)
    assert (payout["rate"], order["quote_type"]) == ("firm", "firm")
    assert Decimal(payout["delivered_amount"]) == order["amount_out"] == Decimal("1724.14")
    assert (order["sender"]["last_name"], order["recipient"]["last_name"]) == ("Sender", "Recipient")
    assert await world.funds() == PAID


async def test_sep31_delivers_an_amount_that_was_named_in_pesos(world, polaris):
    quote = await get_quote(world.app, route="sep31", receive="1234.56")
    assert quote["amount"] == "71.6044800"

    payout = await at_rest(world, await create(world, "sep31", amount=None, quote=quote["quote"]))

    order = await delivered_order(world, polaris, payout)
    assert Decimal(payout["delivered_amount"]) == order["amount_out"] == Decimal("1234.56")
    assert await world.funds() == ("4928.1455200", "0.0000000")


async def test_sep6_exchanges_under_a_firm_quote_for_no_less_than_was_shown(world, polaris):
    # A firm quote belongs to the recipient's login, so without a recipient there is only a price.
    shown = await get_quote(world.app, route="sep6", amount="100")
    assert (shown["rate"], shown["receive"]) == ("indicative", "92.59")

    payout = await at_rest(world, await create(world, "sep6", min_receive=shown["receive"]))

    order = await delivered_order(world, polaris, payout)
    assert (order["kind"], order["quote_type"], payout["rate"]) == ("withdrawal-exchange", "firm", "firm")
    assert Decimal(payout["delivered_amount"]) == order["amount_out"] == order["quoted"] == Decimal("92.59")
    assert await world.funds() == PAID


@pytest.mark.parametrize("quotes", [False])
@pytest.mark.parametrize(("route", "kind"), [("sep31", "send"), ("sep6", "withdrawal")])
async def test_an_anchor_without_quotes_delivers_at_its_own_rate(world, polaris, route, kind):
    shown = await get_quote(world.app, route=route, amount="100")
    assert (shown["rate"], shown["receive"]) == ("indicative", None)

    payout = await at_rest(world, await create(world, route))

    order = await delivered_order(world, polaris, payout)
    assert (order["kind"], order["quote_type"], payout["rate"]) == (kind, None, "indicative")
    # Polaris states this in USDC, so it is no amount of the route's currency.
    assert (order["amount_out"], payout["delivered_amount"]) == (100, None)
    assert await world.funds() == PAID


@both_protocols
async def test_a_refused_order_is_compensated_with_nothing_sent(world, polaris, route):
    payout = await at_rest(world, await create(world, route, "Test Refuse"))

    assert (payout["status"], payout["outcome"]) == ("compensated", "refused")
    assert "the bank does not serve this recipient" in payout["reason"]
    assert (await polaris.orders(), await world.sent(), await world.funds()) == ([], [], UNTOUCHED)
    await world.assert_books_are_true()


@both_protocols
async def test_an_error_after_funding_waits_for_a_person_and_is_never_paid_again(world, polaris, route):
    payout = await at_rest(world, await create(world, route, "Test Fail"))

    assert payout["status"] == "manual_review"
    assert "the anchor was funded, and then reported error" in payout["reason"]
    review = await show_review(world.app, payout["id"])
    assert (review["anchor_says"]["status"], review["refunds"], review["unread"]) == ("error", [], [])
    assert await world.resolve(payout["id"], "refunded"), "nothing came back, so it is refused"

    order = await funded_order(world, polaris, payout)
    assert (order["status"], order["times_paid"]) == ("error", 0)
    assert review["funded_to"]["memo"] == order["memo"]
    assert await world.funds() == HELD


@both_protocols
async def test_a_field_that_is_needed_for_an_order_can_be_supplied_later(world, polaris, route):
    payout_id = await create(world, route, "Test Papers")
    assert await missing_fields(world, payout_id) == {"recipient": ["tax_id"]}
    assert (await polaris.orders(), await world.sent(), await world.funds()) == ([], [], HELD)

    await supply_details(world.app, payout_id, recipient={"tax_id": "TEST-0001"})

    order = await delivered_order(world, polaris, await at_rest(world, payout_id))
    assert (order["recipient"]["tax_id"], await world.funds()) == ("TEST-0001", PAID)


@both_protocols
async def test_a_field_that_is_asked_for_after_funding_can_be_supplied_later(world, polaris, route):
    payout_id = await create(world, route, "Test Late")
    assert await missing_fields(world, payout_id) == {"recipient": ["birth_date"]}
    order = await funded_order(world, polaris, await world.payout(payout_id))
    assert order["status"] == "pending_customer_info_update"

    await supply_details(world.app, payout_id, recipient={"birth_date": "1990-01-31"})

    order = await delivered_order(world, polaris, await at_rest(world, payout_id))
    assert (order["recipient"]["birth_date"], await world.funds()) == ("1990-01-31", PAID)


async def test_sep31_waits_for_a_sender_that_the_payout_did_not_name(world, polaris):
    payout_id = await create(world, "sep31", sender=None)
    assert await missing_fields(world, payout_id) == {"sender": ["first_name", "last_name"]}

    await supply_details(world.app, payout_id, sender={"first_name": "Any", "last_name": "Sender"})

    order = await delivered_order(world, polaris, await at_rest(world, payout_id))
    assert order["sender"] == {"first_name": "Any", "last_name": "Sender"}


@pytest.mark.parametrize("quotes", [False])
async def test_a_callback_that_polaris_signed_names_its_order_unless_it_is_altered(world, polaris, callbacks):
    payout = await at_rest(world, await create(world, "sep6"))
    await delivered_order(world, polaris, payout)
    anchor = world.app.rails.gate("polaris-sep6").anchor
    headers, body = await callbacks.received.get()

    assert await anchor.order_in_callback(headers["Host"], headers, body) == payout["order"]
    await receive_callback(world.app, "polaris-sep6", headers, body)
    with pytest.raises(Refused, match="not signed"):
        await receive_callback(world.app, "polaris-sep6", headers, body.replace(b"100.", b"900."))
