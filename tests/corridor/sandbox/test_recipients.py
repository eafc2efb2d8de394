"""The test recipients that hold up KYC or change the money, in both protocols and on both rails."""

import pytest

from tests.corridor.sandbox.client import reference_of, visit


@pytest.fixture(params=["mxn", "ngn", "eur"])
async def anchor(client, request):
    return await visit(client, request.param)


async def funded(anchor, name, amount="100", **changes):
    order = await anchor.order(name, amount=amount, **changes)
    await anchor.fund(order, amount)
    return order


async def returned(anchor, order):
    if anchor.name == "ngn":
        return (await anchor.far_side("GET", reference_of(order))).body["refunded"]
    [payment] = await anchor.client.records(
        f"/accounts/{anchor.anchor.account}/payments", order="desc", limit=1
    )
    return payment["amount"]


async def test_test_info_needs_a_birth_date(anchor):
    assert "id" not in (await anchor.try_order("Test Info")).body
    customer = (await anchor.register("Test Info")).body
    status = await anchor.customer(**customer)
    assert (status["status"], status["fields"]["birth_date"]["type"]) == ("NEEDS_INFO", "date")
    await anchor.put_customer(**customer, birth_date="1990-01-01")
    assert (await anchor.customer(**customer))["status"] == "ACCEPTED"


@pytest.mark.parametrize(
    ("name", "statuses"),
    [("Test Processing", ["PROCESSING"] * 3 + ["ACCEPTED"]), ("Test Rejected", ["REJECTED"] * 4)],
)
async def test_customers_under_review(anchor, name, statuses):
    customer = (await anchor.register(name)).body
    assert [(await anchor.customer(**customer))["status"] for _ in statuses] == statuses


async def test_test_update_is_paid_once_it_gives_an_email_address(anchor):
    order = await funded(anchor, "Test Update")
    await anchor.reaches(order, "pending_customer_info_update")
    status = await anchor.customer(transaction_id=order["id"])
    assert [name for name, field in status["fields"].items() if "optional" not in field] == ["email_address"]
    await anchor.put_customer(id=status["id"], birth_date="1990-01-01")
    assert anchor.anchor.deliveries() == []
    for _ in range(2):
        await anchor.put_customer(id=status["id"], email_address="someone@example.com")
    assert ((await anchor.show(order))["status"], len(anchor.anchor.deliveries())) == ("completed", 1)


async def test_test_short_keeps_a_refund_fee(anchor):
    order = await funded(anchor, "Test Short", "500")
    refunds = (await anchor.reaches(order, "refunded"))["refunds"]
    assert (refunds["amount_refunded"], refunds["amount_fee"]) == ("470.0000000", "30.0000000")
    assert (await returned(anchor, order), anchor.anchor.deliveries()) == ("470.0000000", [])


async def test_test_partial_is_paid_in_part_and_refunded_the_rest(anchor):
    order = await funded(anchor, "Test Partial")
    record = await anchor.reaches(order, "completed")
    assert record["refunds"]["amount_refunded"] == await returned(anchor, order) == "40.0000000"
    [delivery] = anchor.anchor.deliveries()
    assert (delivery.amount, record["refunded"]) == ("60.0000000", False)
    assert delivery.amount_out == record["amount_out"] == f"{anchor.anchor.rate * 60:.2f}"


async def test_refunds_on_the_anchor_platform(client):
    mxn = await visit(client, "mxn-backup", "anchor_platform")
    refunds = (await mxn.reaches(await funded(mxn, "Test Short", "500"), "refunded"))["refunds"]
    assert (refunds["amount_refunded"], refunds["payments"][0]["amount"]) == ("500.0000000", "470.0000000")

    order = await funded(mxn, "Test Partial", quote_id=(await mxn.try_quote()).body["id"])
    await mxn.reaches(order, "pending_anchor")
    # 100 less the fee and the refund, at 17.20.
    assert (await mxn.reaches(order, "completed"))["amount_out"] == "1030.28"


async def test_test_unseen_never_notices_its_funding(client, anchor):
    order = await anchor.order("Test Unseen")
    before = await anchor.show(order)
    await anchor.fund(order)
    # Payments are read in order, so the first has been read once a later one is matched.
    other = await client.log_in(anchor.name, anchor.keypair, memo="77")
    await other.reaches(await funded(other, "Some Marker"), "completed")
    assert await anchor.show(order) == before


async def test_test_strange_shows_an_unknown_status_and_is_then_paid(anchor):
    order = await funded(anchor, "Test Strange")
    await anchor.reaches(order, "pending_compliance_review")
    assert anchor.anchor.deliveries() == []
    statuses = [(await anchor.show(order))["status"] for _ in range(4)]
    assert statuses == ["pending_compliance_review"] * 2 + ["completed"] * 2
    assert len(anchor.anchor.deliveries()) == 1


async def test_editing_a_record_redirects_its_open_orders_only(anchor):
    paid = await funded(anchor, "Ana Ruiz")
    await anchor.reaches(paid, "completed")
    anchor.customers = 0
    waiting = await anchor.order("Ana Ruiz")
    await anchor.register("Other Person", memo="1", bank_account_number="9876543210")
    await anchor.fund(waiting)
    await anchor.reaches(waiting, "completed")
    assert [(each.recipient, each.account) for each in anchor.anchor.deliveries()] == [
        ("Ana Ruiz", "0123456789"),
        ("Other Person", "9876543210"),
    ]
