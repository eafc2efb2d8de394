"""Reading an order, in either protocol."""

from datetime import UTC, datetime

import pytest

from anchors import Instructions, Refused, Stage, Unavailable
from tests.anchors.scripted import ACCOUNT, ORDER, transaction

SHARED = {
    Stage.NEEDS_INFO: "pending_customer_info_update pending_transaction_info_update",
    Stage.PENDING: "pending_stellar pending_external pending_anchor",
    Stage.DELIVERED: "completed",
    Stage.FAILED: "refunded expired error",
}
SEP31 = {
    Stage.AWAITING_FUNDS: "pending_sender",
    Stage.PENDING: "pending_receiver pending_user_transfer_start",
}
SEP6 = {
    Stage.AWAITING_FUNDS: "pending_user_transfer_start",
    Stage.PENDING: "incomplete pending_user on_hold pending_user_transfer_complete pending_trust no_market",
    Stage.FAILED: "too_small too_large",
}


async def read(anchor, status="pending_sender", **fields):
    anchor.answer(ORDER, transaction(status, **fields))
    return await anchor.sep31.order("1")


async def test_every_status_has_its_stage(anchor):
    for client, order_id, route, own in (
        (anchor.sep31, "1", ORDER, SEP31),
        (anchor.sep6, "7:1", "GET /sep6/transaction", SEP6),
    ):
        for stage, statuses in (*SHARED.items(), *own.items()):
            for status in statuses.split():
                anchor.answer(route, transaction(status))
                order = await client.order(order_id)
                assert (order.status, order.stage) == (status, stage)


async def test_what_is_not_known_yet_is_none(anchor):
    order = await read(anchor, amount_out="0", stellar_account_id=ACCOUNT, stellar_memo="", refunds=None)
    assert (order.amount_out, order.instructions, order.refunded) == (None, None, False)


async def test_a_fee_that_is_added_to_the_amount_is_shown(anchor):
    assert str((await read(anchor, amount_in="101.5", fee_details={"total": "1.5"})).amount_in) == "101.5"


@pytest.mark.parametrize("deadline", ["2030-01-01T12:00:00", "2030-01-01T13:00:00+01:00"])
async def test_a_deadline_is_in_utc_and_only_for_funding(anchor, deadline):
    assert (await read(anchor, user_action_required_by=deadline)).fund_by == datetime(
        2030, 1, 1, 12, tzinfo=UTC
    )
    assert (await read(anchor, "pending_external", user_action_required_by=deadline)).fund_by is None


async def test_each_refund_on_stellar_is_named_once(anchor):
    payments = [{"id": "a"}, {"id": "a", "id_type": "stellar"}, {"id": "b", "id_type": "external"}]
    order = await read(anchor, "pending_anchor", refunds={"payments": payments})
    assert (order.stage, order.refunded, order.refund_transactions) == (Stage.PENDING, True, ("a",))
    assert (await read(anchor, "error", refunded=True)).refunded


@pytest.mark.parametrize("amount", ["0E-50000000", "1E+50000000", "NaN", "-1"])
async def test_an_absurd_amount_is_no_answer(anchor, amount):
    with pytest.raises(Unavailable, match="amount_out cannot be read"):
        await read(anchor, amount_out=amount)


async def test_an_unknown_status_is_neither_success_nor_failure(anchor):
    assert (await read(anchor, status="paid_probably")).stage is Stage.PENDING


async def test_an_order_that_is_not_found_is_no_answer(anchor):
    anchor.answer("GET /sep31/transactions/..%2Fa%3Fb", (404, {}))
    with pytest.raises(Unavailable, match="404"):
        await anchor.sep31.order("../a?b")
    assert anchor.count("GET /sep31/transactions/..%2Fa%3Fb") == 1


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
