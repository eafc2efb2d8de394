import traceback
from dataclasses import replace

import pytest
from aiohttp import web
from stellar_sdk import MuxedAccount

from anchors import NeedsInfo, NotReady, Refused, Stage, Unavailable
from anchors.sep6 import Sep6Anchor
from tests.anchors.scripted import (
    ACCEPTED,
    EXCHANGE,
    LOOK_UP,
    QUESTION,
    RECIPIENT,
    REQUEST,
    STORE,
    USDC,
    WITHDRAW,
    needing,
    transaction,
    with_fields,
)

OPENED = 200, {"id": "1"}
CALLED_BACK = replace(REQUEST, callback_url="https://us.example/cb")
LONG_ID = 2**61
TO_A_LONG_ID = replace(REQUEST, recipient=replace(RECIPIENT, id=LONG_ID))


def like_polaris(anchor):
    terms = {"USDC": {"types": {"bank_account": {}}}}
    info = {"withdraw": terms, "withdraw-exchange": terms, "fee": {"authentication_required": True}}
    anchor.answer("GET /sep6/info", (200, info))


async def test_another_process_logs_in_as_the_recipient_to_read_the_order(anchor):
    order_id = await anchor.sep6.open_order(TO_A_LONG_ID)
    anchor.requests.clear()
    other = anchor.connect(Sep6Anchor)
    assert (await other.order(order_id)).stage is Stage.DELIVERED
    assert [each["memo"] for each in anchor.sent("GET /auth")] == [str(LONG_ID)]
    assert other.external_id(order_id) == "1"


async def test_polaris_gets_a_long_id_as_a_muxed_address(anchor):
    like_polaris(anchor)
    await anchor.sep6.quote(replace(QUESTION, recipient_id=LONG_ID))
    await anchor.connect(Sep6Anchor).order(await anchor.sep6.open_order(TO_A_LONG_ID))
    muxed = MuxedAccount(anchor.client_key.public_key, LONG_ID).account_muxed
    assert anchor.sent("GET /auth")[1:] == [{"account": muxed, "home_domain": anchor.domain}] * 2
    assert anchor.sent(LOOK_UP) == [{"type": "sep6"}]


async def test_a_memo_serves_where_a_muxed_address_is_refused(anchor):
    like_polaris(anchor)
    usual = anchor.replies["GET /auth"]
    anchor.replies["GET /auth"] = lambda it: usual(it) if "memo" in it.query else web.Response(status=400)
    assert await anchor.sep6.open_order(TO_A_LONG_ID) == f"{LONG_ID}:1"


async def test_a_registered_recipients_account_stays_out_of_the_url(anchor):
    await anchor.sep6.open_order(replace(REQUEST, quote_id="q1"))
    assert anchor.sent(EXCHANGE) == [
        {
            "source_asset": "USDC",
            "destination_asset": "iso4217:NGN",
            "amount": "100",
            "funding_method": "bank_account",
            "type": "bank_account",
            "quote_id": "q1",
        }
    ]


async def test_an_anchor_without_sep12_gets_the_account_in_the_order(anchor):
    del anchor.published["KYC_SERVER"]
    anchor.withdraws(["withdraw"], funding_methods=["bank_account"])
    await anchor.sep6.open_order(REQUEST)
    (order,) = anchor.sent(WITHDRAW)
    assert (order["asset_code"], order["dest"], order["dest_extra"]) == ("USDC", "0000014579", "011")
    assert anchor.count("GET /sep6/customer") == 0


async def test_a_token_of_the_currency_itself_is_withdrawn_without_exchange(anchor):
    await anchor.sep6.open_order(replace(REQUEST, currency="USD"))
    assert (anchor.count(WITHDRAW), anchor.count(EXCHANGE)) == (1, 0)


async def test_the_form_of_source_asset_is_learned_once(anchor):
    anchor.answer(EXCHANGE, (400, {"error": "invalid 'source_asset'"}), OPENED)
    for _ in range(2):
        await anchor.sep6.open_order(CALLED_BACK)
    sent = [(each["source_asset"], "on_change_callback" in each) for each in anchor.sent(EXCHANGE)]
    assert sent == [("USDC", True), (f"stellar:{USDC}", False), (f"stellar:{USDC}", False)]


async def test_no_callback_goes_with_a_quote(anchor):
    await anchor.sep6.open_order(replace(CALLED_BACK, quote_id="q1"))
    assert "on_change_callback" not in anchor.sent(EXCHANGE)[0]


async def test_an_order_is_not_repeated_on_a_dropped_connection(anchor):
    def drop(request):
        request.transport.abort()
        return web.Response()

    like_polaris(anchor)
    anchor.replies[EXCHANGE] = anchor.replies["GET /sep6/transaction"] = drop
    with pytest.raises(Unavailable) as raised:
        await anchor.sep6.open_order(REQUEST)
    with pytest.raises(Unavailable):
        await anchor.sep6.order("7:1")
    # The second count shows that aiohttp does repeat a GET when it is let.
    assert (anchor.count(EXCHANGE), anchor.count("GET /sep6/transaction")) == (1, 2)
    assert RECIPIENT.account not in "".join(traceback.format_exception(raised.value))


async def test_a_403_that_names_fields_is_answered_without_a_new_login(anchor):
    needed = 403, {"type": "non_interactive_customer_info_needed", "fields": ["family_name", "tax_id"]}
    anchor.answer(EXCHANGE, needed, needed, OPENED)
    with pytest.raises(NeedsInfo, match=r"^recipient\.tax_id$"):
        await anchor.sep6.open_order(REQUEST)
    assert await anchor.sep6.open_order(with_fields(tax_id="12")) == "7:1"
    assert [(each["family_name"], each["tax_id"]) for each in anchor.sent(STORE)] == [("Long Name", "12")]
    assert len(anchor.signed) == 2  # For the terms, and as the recipient.


@pytest.mark.parametrize(("status", "error"), [("pending", NotReady), ("denied", Refused)])
async def test_a_403_can_tell_how_the_check_stands(anchor, status, error):
    anchor.answer(EXCHANGE, (403, {"type": "customer_info_status", "status": status}))
    with pytest.raises(error, match="the recipient"):
        await anchor.sep6.open_order(REQUEST)
    assert anchor.count(EXCHANGE) == 1


async def test_a_customer_type_that_is_not_known_is_dropped(anchor):
    anchor.answer(LOOK_UP, (400, {"error": "unknown type"}), needing("first_name"), ACCEPTED)
    await anchor.sep6.open_order(REQUEST)
    assert ["type" in each for each in anchor.sent(LOOK_UP) + anchor.sent(STORE)] == [
        True,
        False,
        False,
        False,
    ]


async def test_an_order_that_came_without_an_id_is_found_by_its_memo(anchor):
    listed = [{"id": memo, "status": "incomplete", "withdraw_memo": memo} for memo in ("8", "9")]
    anchor.answer("GET /sep6/transactions", (200, {"transactions": listed}))
    anchor.answer(EXCHANGE, (200, {"memo": "9"}), (200, {}))
    assert await anchor.sep6.open_order(REQUEST) == "7:9"
    with pytest.raises(Refused, match="no id"):
        await anchor.sep6.open_order(REQUEST)


@pytest.mark.parametrize("updates", ['{"transaction": {"dest": {}}}', ["dest"]], ids=["string", "list"])
async def test_a_held_order_is_given_what_it_lists(anchor, updates):
    anchor.answer("PATCH /sep6/transactions/1", (200, b""))
    anchor.answer(
        "GET /sep6/transaction",
        transaction("pending_customer_info_update", required_customer_info_updates=["tax_id"]),
        transaction("pending_transaction_info_update", required_info_updates=updates),
    )
    for _ in range(2):
        await anchor.sep6.provide("7:1", with_fields(tax_id="12"))
    assert [(each["memo"], each["transaction_id"], each["tax_id"]) for each in anchor.sent(STORE)] == [
        ("7", "1", "12")
    ]
    assert anchor.sent("PATCH /sep6/transactions/1") == [{"transaction": {"dest": "0000014579"}}]
