"""What becomes of an order, on both rails."""

import pytest
from stellar_sdk import Asset, MuxedAccount
from stellar_sdk.operation import ChangeTrust, Payment

from corridor.sandbox.anchor import orders
from corridor.sandbox.anchor.order_book import Delivery
from tests.corridor.sandbox.client import XLM, eventually, reference_of


async def money_returned(anchor, order):
    if anchor.name == "ngn":
        return (await anchor.far_side("GET", reference_of(order))).body["refunded"]
    payments = await anchor.client.records(f"/accounts/{anchor.anchor.account}/payments", limit=200)
    amounts = [each["amount"] for each in payments if each["from"] == anchor.anchor.account]
    return " and ".join(amounts) or "0.0000000"


async def catch_up(anchor):
    """Payments are read in order, so once this one is matched, all earlier ones have been seen."""
    order = await anchor.order("Some Marker")
    await anchor.fund(order)
    await anchor.reaches(order, "completed")


async def test_an_ordinary_recipient_is_paid_once_funded(anchor):
    order = await anchor.order("Ana Ruiz Soto")
    assert (await anchor.show(order))["status"] == "pending_sender"
    assert anchor.anchor.deliveries() == []

    funding = await anchor.fund(order)
    record = await anchor.reaches(order, "completed")

    amount_out = {"mxn": "1725.00", "ngn": "155000.00"}[anchor.name]
    assert (record["amount_in"], record["amount_out"]) == ("100.0000000", amount_out)
    assert record["amount_out_asset"] == f"iso4217:{anchor.name.upper()}"
    assert record["stellar_transaction_id"] == funding.body.get("hash")
    assert anchor.anchor.deliveries() == [
        Delivery(order["id"], "Ana Ruiz Soto", "100.0000000", amount_out, "0123456789")
    ]


async def test_test_refuse_is_registered_but_gets_no_order(anchor):
    assert (await anchor.register("Test Refuse")).status == 202
    reply = await anchor.try_order("Test Refuse")
    assert (reply.status, reply.body) == (400, {"error": "this recipient cannot be paid"})


@pytest.mark.parametrize(
    ("name", "amount", "status"),
    [("Test Fail", "100", "error"), ("Test Silent", "100", "pending_external"), ("Ana Ruiz", "60", "error")],
)
async def test_orders_that_keep_the_money(anchor, name, amount, status):
    order, refunded = await anchor.order(name), await anchor.order("Test Refund")
    await anchor.fund(order, amount)
    # A later order's refund shows that this one's would have come by now.
    await anchor.fund(refunded)
    await anchor.reaches(refunded, "refunded")

    record = await anchor.show(order)
    assert (record["status"], record["amount_in"], record["refunded"]) == (status, f"{amount}.0000000", False)
    assert await money_returned(anchor, order) == {"mxn": "100.0000000", "ngn": "0.0000000"}[anchor.name]
    assert anchor.anchor.deliveries() == []


async def test_test_refund_errs_and_is_refunded_some_ledgers_later(client, anchor):
    order = await anchor.order("Test Refund")
    client.sandbox.pause()
    if anchor.name == "mxn":
        await client.offer(await anchor.payment(order))
        await client.close_ledgers()
    else:
        await anchor.fund(order)
    await anchor.reaches(order, "error")
    assert await money_returned(anchor, order) == "0.0000000"

    client.sandbox.resume()
    record = await anchor.reaches(order, "refunded")
    assert record["refunds"]["amount_refunded"] == await money_returned(anchor, order) == "100.0000000"
    assert anchor.anchor.deliveries() == []


async def test_a_refund_goes_to_the_muxed_source_with_the_funding_memo(client, mxn):
    order = await mxn.order("Test Refund")
    source = MuxedAccount(mxn.keypair.public_key, 77).account_muxed
    await client.post(await mxn.payment(order, source=source))
    [refund] = (await mxn.reaches(order, "refunded"))["refunds"]["payments"]

    [payment] = await client.records(f"/transactions/{refund['id']}/payments", join="transactions")
    assert (payment["from"], payment["to_muxed"]) == (mxn.anchor.account, source)
    assert payment["transaction"]["memo"] == order["stellar_memo"]
    assert await client.balance(mxn.keypair, "USDC") == "1000.0000000"


async def test_a_refund_that_fails_does_not_hold_up_the_next(client, mxn):
    leaver = await client.log_in("mxn", await client.holder("100"))
    lost, other = await leaver.order("Test Refund"), await mxn.order("Test Refund")
    memo = bytes.fromhex(reference_of(lost))
    await client.send(
        leaver.keypair,
        Payment(mxn.anchor.account, client.usdc, "100"),
        ChangeTrust(client.usdc, "0"),
        prepare=lambda builder: builder.add_hash_memo(memo),
    )
    await mxn.fund(other)
    await mxn.reaches(other, "refunded")
    record = await leaver.show(lost)
    assert (record["status"], record["status_message"]) == ("error", "the refund failed")


async def test_test_return_bounces_only_after_it_was_seen_completed(anchor, monkeypatch):
    monkeypatch.setattr(orders, "RETURN_SECONDS", 0)
    order, refunded = await anchor.order("Test Return"), await anchor.order("Test Refund")
    await anchor.fund(order)
    await anchor.fund(refunded)
    await anchor.reaches(refunded, "refunded")

    assert (await anchor.show(order))["status"] == "completed"
    record = await anchor.reaches(order, "refunded")
    assert record["refunds"]["amount_refunded"] == "100.0000000"
    assert await anchor.client.balance(anchor.keypair, "USDC") == "1000.0000000"
    assert [each.order_id for each in anchor.anchor.deliveries()] == [order["id"]]


async def test_only_a_successful_payment_of_the_right_asset_funds_an_order(client, mxn):
    order = await mxn.order()
    assert (await client.post(await mxn.payment(order, asset=XLM))).status == 200
    assert (await client.post(await mxn.payment(order, amount="5000"))).status == 400
    assert (
        await client.post(await mxn.payment(order, asset=Asset("USDC", mxn.keypair.public_key)))
    ).status == 400
    await client.send(mxn.keypair, Payment(mxn.anchor.account, client.usdc, "100"))
    assert (await mxn.put_funding("ab" * 32, order)).status == 200
    await catch_up(mxn)
    assert (await mxn.show(order))["status"] == "pending_sender"


async def test_only_the_first_payment_counts(mxn):
    order = await mxn.order()
    first = await mxn.fund(order)
    await mxn.fund(order)
    await catch_up(mxn)
    assert (await mxn.show(order))["stellar_transaction_id"] == first.body["hash"]
    assert [each.recipient for each in mxn.anchor.deliveries()] == ["Ana Ruiz", "Some Marker"]


async def test_the_ngn_anchor_ignores_payments_on_stellar(client, ngn):
    order = await ngn.order()
    assert (await client.post(await ngn.payment(order))).status == 200
    landed = await client.latest_ledger()
    await eventually(client.latest_ledger, lambda ledger: ledger > landed + 2)
    assert (await ngn.show(order))["status"] == "pending_sender"


async def test_orders_lists_every_order_and_sets_off_no_bounce(client, anchor, monkeypatch):
    monkeypatch.setattr(orders, "RETURN_SECONDS", 0)
    waiting, paid, refunded = [
        await anchor.order(name) for name in ("Ana Ruiz", "Test Return", "Test Refund")
    ]
    funding = (await anchor.fund(paid)).body
    await catch_up(anchor)
    assert anchor.anchor.orders()[1].status == "completed"
    await anchor.fund(refunded)
    [refund] = (await anchor.reaches(refunded, "refunded"))["refunds"]["payments"]

    listed = anchor.anchor.orders()
    assert [(each.id, each.recipient, each.amount, each.status, each.refund_id) for each in listed[:3]] == [
        (waiting["id"], "Ana Ruiz", 100 * 10**7, "pending_sender", None),
        (paid["id"], "Test Return", 100 * 10**7, "completed", None),
        (refunded["id"], "Test Refund", 100 * 10**7, "refunded", refund["id"]),
    ]
    assert [each.funding_id for each in listed[:2]] == [None, funding.get("hash") or funding["reference"]]
    assert client.sandbox.anchors["ngn" if anchor.name == "mxn" else "mxn"].orders() == []
