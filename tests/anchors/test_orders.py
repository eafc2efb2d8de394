import asyncio
from decimal import Decimal

import pytest
from stellar_sdk import Keypair

from anchors import (
    Instructions,
    Method,
    NeedsInfo,
    NotReady,
    OrderRequest,
    Recipient,
    Refused,
    Stage,
    Unavailable,
)
from ledger import UNIT, Asset
from tests.samples import sample, sample_names

ACCOUNT = Keypair.random().public_key
RECIPIENT = Recipient(7, "Any Long Name", "0000014579", "011")
REQUEST = OrderRequest(Asset(f"USDC:{ACCOUNT}"), 100 * UNIT, "NGN", RECIPIENT, Method.NUBAN)


def polaris(number):
    (name,) = (each for each in sample_names("polaris") if each.startswith(f"polaris/{number:02}"))
    return sample(name)["status"], sample(name)["body"]


@pytest.fixture
def like_polaris(anchor):
    info = polaris(8)[1]
    del info["receive"]["USDC"]["sep12"]["sender"]
    anchor.answer("GET /sep31/info", (200, info))
    anchor.answer("GET /kyc/customer", polaris(3), polaris(6))
    anchor.answer("PUT /kyc/customer", polaris(5))
    anchor.answer("POST /sep31/transactions", polaris(17))
    return anchor


async def read(anchor, **fields):
    anchor.answer(
        "GET /sep31/transactions/1", (200, {"transaction": {"id": "1", "status": "pending_sender"} | fields})
    )
    return await anchor.client.order("1")


async def test_an_order_is_opened_the_way_polaris_wants(like_polaris):
    assert await like_polaris.client.open_order(REQUEST) == polaris(17)[1]["id"]
    sent = dict(like_polaris.requests)
    assert sent["PUT /kyc/customer"] == {
        "memo": "7",
        "memo_type": "id",
        "type": "sep31-receiver",
        "first_name": "Any",
        "last_name": "Long Name",
        "bank_account_number": "0000014579",
        "bank_number": "011",
    }
    order = sent["POST /sep31/transactions"]
    assert (order["amount"], order["asset_issuer"], order["fields"]) == (
        "100",
        ACCOUNT,
        {"transaction": {}},
    )
    assert order["receiver_id"] == polaris(6)[1]["id"]

    await like_polaris.client.open_order(REQUEST)
    assert like_polaris.count("PUT /kyc/customer") == like_polaris.count("GET /sep31/info") == 1


@pytest.mark.parametrize(
    ("number", "cause"),
    [(14, "'fields' must"), (15, "customer_info_needed sep31-receiver"), (16, "invalid sending account")],
)
async def test_a_refused_order_gives_the_anchors_cause(like_polaris, number, cause):
    like_polaris.answer("POST /sep31/transactions", polaris(number))
    with pytest.raises(Refused, match=cause):
        await like_polaris.client.open_order(REQUEST)


async def test_many_orders_at_once_read_the_terms_once(like_polaris):
    await asyncio.gather(*(like_polaris.client.open_order(REQUEST) for _ in range(20)))
    assert (like_polaris.count("GET /sep31/info"), like_polaris.count("POST /sep31/transactions")) == (1, 20)


async def test_an_order_without_an_answer_is_not_sent_again(like_polaris):
    like_polaris.answer("POST /sep31/transactions", (504, {}))
    with pytest.raises(Unavailable):
        await like_polaris.client.open_order(REQUEST)
    assert like_polaris.count("POST /sep31/transactions") == 1


async def test_the_anchors_own_limits_are_kept(like_polaris):
    with pytest.raises(Refused, match="no more than 10000"):
        await like_polaris.client.open_order(OrderRequest(REQUEST.asset, 10_001 * UNIT, "NGN", RECIPIENT))


@pytest.mark.parametrize(
    ("customer", "error", "cause"),
    [
        ({"status": "REJECTED", "message": "sanctioned"}, Refused, "sanctioned"),
        (
            {"status": "NEEDS_INFO", "fields": {"photo": {}, "tax_id": {"optional": True}}},
            NeedsInfo,
            "^recipient.photo$",
        ),
        ({"status": "PROCESSING", "id": "1"}, NotReady, "still checking"),
    ],
)
async def test_no_order_is_opened_until_the_recipient_is_accepted(like_polaris, customer, error, cause):
    like_polaris.answer("GET /kyc/customer", (200, customer))
    with pytest.raises(error, match=cause):
        await like_polaris.client.open_order(REQUEST)
    assert like_polaris.count("POST /sep31/transactions") == 0


@pytest.mark.parametrize(
    ("number", "stage"),
    [
        (19, Stage.AWAITING_FUNDS),
        (31, Stage.PENDING),
        (34, Stage.PENDING),
        (35, Stage.FAILED),
        (36, Stage.DELIVERED),
    ],
)
async def test_polaris_statuses_are_read(anchor, number, stage):
    told = polaris(number)[1]["transaction"]
    order = await read(anchor, **told | {"id": "1"})
    assert (order.stage, order.amount_in, order.refunded) == (stage, Decimal(told["amount_in"]), False)
    where = Instructions(told["stellar_account_id"], "hash", told["stellar_memo"])
    assert order.instructions == where


@pytest.mark.parametrize("amount", ["0E-50000000", "1E+50000000", "NaN", "-1"])
async def test_an_absurd_amount_is_no_answer(anchor, amount):
    with pytest.raises(Unavailable, match="amount_out cannot be read"):
        await read(anchor, amount_out=amount)


async def test_an_unknown_status_is_neither_success_nor_failure(anchor):
    assert (await read(anchor, status="paid_probably")).stage is Stage.PENDING


async def test_an_order_that_is_not_found_is_no_answer(anchor):
    anchor.answer("GET /sep31/transactions/..%2Fa%3Fb", polaris(22))
    with pytest.raises(Unavailable, match="404"):
        await anchor.client.order("../a?b")


@pytest.mark.parametrize(
    ("kind", "given", "read_as"),
    [("text", "00123", "00123"), ("id", 2**64 - 1, str(2**64 - 1)), ("hash", "00" * 32, "A" * 43 + "=")],
)
async def test_a_memo_is_read(anchor, kind, given, read_as):
    order = await read(anchor, stellar_account_id=ACCOUNT, stellar_memo_type=kind, stellar_memo=given)
    assert order.instructions == Instructions(ACCOUNT, kind, read_as)


@pytest.mark.parametrize(
    "fault",
    [
        {"stellar_memo_type": "text", "stellar_memo": "é" * 15},
        {"stellar_memo": str(2**64)},
        {"stellar_memo_type": "hash", "stellar_memo": "AAAA"},
        {"stellar_memo_type": None},
        {"stellar_account_id": "GNOTANACCOUNT"},
        {"id": "2"},
    ],
    ids=range(6),
)
async def test_instructions_that_cannot_be_followed_are_refused(anchor, fault):
    with pytest.raises(Refused):
        await read(
            anchor, **{"stellar_account_id": ACCOUNT, "stellar_memo_type": "id", "stellar_memo": "1"} | fault
        )
