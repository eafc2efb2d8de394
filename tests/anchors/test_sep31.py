import asyncio
from dataclasses import replace

import pytest

from anchors import Method, NeedsInfo, NotReady, QuoteRefused, Refused, Sender, Unavailable
from anchors.sep31 import Sep31Anchor
from ledger import UNIT
from tests.anchors.scripted import (
    ACCEPTED,
    ACCOUNT,
    LOOK_UP,
    OPEN,
    ORDER,
    REQUEST,
    STORE,
    needing,
    transaction,
    with_fields,
)

CALLBACK, PATCH = "PUT /sep31/transactions/1/callback", "PATCH /sep31/transactions/1"
OPENED = 201, {"id": "1"}
FROM_SOMEONE = replace(REQUEST, sender=Sender(7, "Some Sender"))
COWRIE_FORM = {"transaction": {"bank_name": {}, "account_number": {}, "type": {"choices": ["NIBSS"]}}}


async def test_an_order_says_what_both_common_servers_demand(anchor):
    assert await anchor.sep31.open_order(replace(FROM_SOMEONE, quote_id="q1")) == "1"
    assert anchor.sent(OPEN) == [
        {
            "amount": "100",
            "asset_code": "USDC",
            "asset_issuer": ACCOUNT,
            "destination_asset": "iso4217:NGN",
            "funding_method": "bank_account",
            "quote_id": "q1",
            "receiver_id": "c1",
            "fields": {"transaction": {}},
            "stellar_account": anchor.client_key.public_key,
        }
    ]


async def test_no_currency_is_named_to_an_anchor_without_quotes(anchor):
    anchor.receives()
    await anchor.sep31.open_order(REQUEST)
    assert "destination_asset" not in anchor.sent(OPEN)[0]


async def test_orders_to_a_known_recipient_cost_one_request_each(anchor):
    await asyncio.gather(*(anchor.sep31.open_order(REQUEST) for _ in range(20)))
    assert [anchor.count(each) for each in ("GET /sep31/info", LOOK_UP, OPEN)] == [1, 1, 20]


async def test_an_order_without_an_answer_is_not_sent_again(anchor):
    anchor.answer(OPEN, (504, {}))
    with pytest.raises(Unavailable):
        await anchor.sep31.open_order(REQUEST)
    assert anchor.count(OPEN) == 1


@pytest.mark.parametrize(("amount", "cause"), [(1, "no less than 2"), (11, "no more than 10")])
async def test_the_anchors_own_limits_are_kept(anchor, amount, cause):
    anchor.receives(min_amount=2, max_amount=10)
    with pytest.raises(Refused, match=cause):
        await anchor.sep31.open_order(replace(REQUEST, amount=amount * UNIT))


@pytest.mark.parametrize(
    ("method", "offered", "chosen"),
    [
        (Method.IBAN, ["SWIFT", "SEPA"], "SEPA"),
        (Method.CLABE, ["cash", "bank_account", "SPEI"], "SPEI"),
        (Method.PIX, ["TED", "pix_key"], "pix_key"),
        (Method.MOBILE_MONEY, ["bank_account", "MobileMoney"], "MobileMoney"),
        (Method.NUBAN, ["instant"], "instant"),
    ],
)
async def test_the_rail_is_chosen_by_the_method(anchor, method, offered, chosen):
    anchor.receives(funding_methods=offered)
    await anchor.sep31.open_order(replace(REQUEST, method=method))
    assert anchor.sent(OPEN)[0]["funding_method"] == chosen


@pytest.mark.parametrize("offered", [["cash"], ["fast", "slow"]])
async def test_a_rail_is_not_guessed(anchor, offered):
    anchor.receives(funding_methods=offered)
    with pytest.raises(Refused, match="set funding_method"):
        await anchor.sep31.open_order(REQUEST)
    await anchor.connect(Sep31Anchor, funding_method=offered[-1]).open_order(REQUEST)
    assert [each["funding_method"] for each in anchor.sent(OPEN)] == offered[-1:]


@pytest.mark.parametrize(
    ("quote_id", "status", "error"), [("q1", 400, QuoteRefused), ("q1", 403, Refused), (None, 400, Refused)]
)
async def test_only_a_quoted_order_is_refused_for_its_quote(anchor, quote_id, status, error):
    anchor.answer(OPEN, (status, {"error": "no"}))
    with pytest.raises(Refused) as raised:
        await anchor.sep31.open_order(replace(REQUEST, quote_id=quote_id))
    assert raised.type is error


async def test_a_sender_with_a_recipients_id_has_another_record(anchor):
    anchor.receives(sep12={"sender": {"types": {"person": {}}}})
    await anchor.sep31.open_order(FROM_SOMEONE)
    receiver, sender = anchor.sent(LOOK_UP)
    assert (receiver["memo"], sender["type"]) == ("7", "person")
    assert 7 != int(sender["memo"]) < 2**63
    assert anchor.sent(OPEN)[0]["sender_id"] == "c1"


async def test_everything_that_is_missing_is_named_at_once(anchor):
    anchor.receives(sender_sep12_type="person", fields={"transaction": {"purpose": {}}})
    anchor.answer(LOOK_UP, needing("tax_id"), needing("tax_id"), needing("last_name", "address"))
    with pytest.raises(NeedsInfo) as raised:
        await anchor.sep31.open_order(REQUEST)
    missing = {"recipient": ["tax_id"], "sender": ["address", "last_name"], "transaction": ["purpose"]}
    assert raised.value.missing == missing


@pytest.mark.parametrize("sender", [None, Sender(1, "")])
async def test_a_senders_name_is_asked_for_if_the_anchor_lists_no_fields(anchor, sender):
    anchor.receives(sender_sep12_type="person")
    anchor.answer(LOOK_UP, ACCEPTED, (404, {}))
    with pytest.raises(NeedsInfo, match=r"^sender\.first_name, sender\.last_name$"):
        await anchor.sep31.open_order(replace(REQUEST, sender=sender))


async def test_a_sender_may_be_only_fields(anchor):
    anchor.receives(sender_sep12_type="person")
    anchor.answer(LOOK_UP, ACCEPTED, needing("family_name"), ACCEPTED)
    await anchor.sep31.open_order(replace(REQUEST, sender=Sender(1, "", {"family_name": "Sender"})))
    (stored,) = anchor.sent(STORE)
    assert (stored["family_name"], "first_name" in stored) == ("Sender", False)


@pytest.mark.parametrize("kind", [{"type": "sep31-sender"}, {}])
async def test_a_sender_is_added_when_the_order_asks_for_one(anchor, kind):
    needed = 400, {"error": "customer_info_needed"} | kind
    anchor.answer(OPEN, *[needed] * (1 if kind else 2), OPENED)
    assert await anchor.sep31.open_order(FROM_SOMEONE) == "1"
    assert ("sender_id" in anchor.sent(OPEN)[0], "sender_id" in anchor.sent(OPEN)[-1]) == (False, True)


async def test_an_acceptance_that_was_withdrawn_is_noticed(anchor):
    await anchor.sep31.open_order(REQUEST)
    anchor.answer(OPEN, (400, {"error": "customer_info_needed", "type": "sep31-receiver"}))
    anchor.answer(LOOK_UP, needing("tax_id", id="c1"))
    with pytest.raises(NeedsInfo, match=r"^recipient\.tax_id$"):
        await anchor.sep31.open_order(replace(REQUEST, quote_id="q1"))


async def test_fields_are_added_when_the_order_asks_for_them(anchor):
    form = {"transaction": {"receiver_routing_number": {}}}
    anchor.answer(OPEN, (400, {"error": "transaction_info_needed", "fields": form}), OPENED)
    await anchor.sep31.open_order(REQUEST)
    assert anchor.sent(OPEN)[1]["fields"] == {"transaction": {"receiver_routing_number": "011"}}


async def test_cowrie_gets_the_sender_by_post_and_the_bank_in_the_order(anchor):
    anchor.receives(sep12={"sender": {"types": {"sep31-sender": {}}}}, fields=COWRIE_FORM)
    anchor.answer(LOOK_UP, needing("first_name"), ACCEPTED)
    anchor.answer(STORE, (405, b""))
    anchor.answer("POST /kyc/customer", (201, {"id": "c1"}))
    with pytest.raises(NeedsInfo, match=r"^transaction\.bank_name$"):
        await anchor.sep31.open_order(FROM_SOMEONE)
    await anchor.sep31.open_order(with_fields(FROM_SOMEONE, bank_name="A Bank"))

    assert [each["first_name"] for each in anchor.sent("POST /kyc/customer")] == ["Some"]
    (order,) = anchor.sent(OPEN)
    bank = {"bank_name": "A Bank", "account_number": "0000014579", "type": "NIBSS"}
    assert (order["fields"]["transaction"], "receiver_id" in order) == (bank, False)


@pytest.mark.parametrize(("status", "asked"), [(204, 2), (500, 2), (404, 1)])
async def test_callbacks_are_asked_for_but_not_needed(anchor, status, asked):
    anchor.answer(CALLBACK, (status, b""))
    for _ in range(2):
        assert await anchor.sep31.open_order(replace(REQUEST, callback_url="https://us.example/cb")) == "1"
    assert anchor.sent(CALLBACK) == [{"url": "https://us.example/cb"}] * asked


async def test_an_order_is_patched_with_only_what_it_asks_for(anchor):
    form = {"transaction": {"purpose": {}, "receiver_account_number": {}}}
    anchor.answer(ORDER, transaction("pending_transaction_info_update", required_info_updates=form))
    anchor.answer(PATCH, (200, b""))
    with pytest.raises(NeedsInfo, match=r"^transaction\.purpose$"):
        await anchor.sep31.provide("1", REQUEST)
    given = replace(REQUEST, fields={"purpose": "rent", "other": "x", "receiver_account_number": "666"})
    await anchor.sep31.provide("1", given)
    patch = {"purpose": "rent", "receiver_account_number": "0000014579"}
    assert anchor.sent(PATCH) == [{"fields": {"transaction": patch}}]

    anchor.answer(PATCH, (400, {"error": "not a purpose"}))
    with pytest.raises(NeedsInfo, match=r"^transaction\.purpose$"):
        await anchor.sep31.provide("1", given)


async def test_a_held_order_gets_more_about_its_recipient(anchor):
    await anchor.sep31.open_order(REQUEST)
    anchor.answer(ORDER, transaction("pending_customer_info_update"))
    anchor.answer(LOOK_UP, needing("tax_id", id="c1"), needing("tax_id", id="c1"), ACCEPTED)
    await anchor.sep31.provide("1", with_fields(FROM_SOMEONE, tax_id="12"))
    (stored,) = anchor.sent(STORE)
    assert (stored["id"], stored["transaction_id"], stored["tax_id"]) == ("c1", "1", "12")


async def test_a_held_order_can_be_about_a_sender_that_the_terms_left_out(anchor):
    anchor.answer(ORDER, transaction("pending_customer_info_update"))
    with pytest.raises(NotReady):
        await anchor.sep31.provide("1", REQUEST)
    anchor.answer(LOOK_UP, ACCEPTED, needing("address"))
    with pytest.raises(NeedsInfo, match=r"^sender\.address$"):
        await anchor.sep31.provide("1", REQUEST)


async def test_nothing_is_given_to_an_order_that_has_moved_on(anchor):
    await anchor.sep31.provide("1", REQUEST)
    assert anchor.count(LOOK_UP) == anchor.count(PATCH) == 0
