"""Every anchor in every dialect, and what each dialect demands."""

import pytest
from stellar_sdk import Keypair, TransactionEnvelope

from corridor.errors import CorridorError
from corridor.sandbox.server import Sandbox
from tests.corridor.sandbox.client import AnchorClient, running, visit

NAMES = ["mxn", "ngn", "eur", "ngn-direct", "mxn-backup"]


@pytest.mark.parametrize("dialect", ["plain", "polaris", "anchor_platform", "cowrie"])
async def test_every_anchor_delivers_and_refunds(tmp_path, dialect):
    async with running(tmp_path, dialect=dialect) as client:
        holder = await client.holder()
        for name, amount_out in zip(
            NAMES, ["1725.00", "155000.00", "92.00", "155000.00", "1720.00"], strict=True
        ):
            anchor = await client.log_in(name, holder, **({"memo": "1"} if name == "eur" else {}))
            order = await anchor.order()
            await anchor.fund(order)
            await anchor.reaches(order, "completed")
            [delivery] = anchor.anchor.deliveries()
            assert (delivery.amount_out, delivery.account) == (amount_out, "0123456789")

            order = await anchor.order("Test Refund")
            await anchor.fund(order)
            record = await anchor.until(order, lambda record: record.get("refunded") or "refunds" in record)
            assert record["status"] == ("error" if dialect == "polaris" else "refunded")
        assert await client.balance(holder, "USDC") == "600.0000000"
        assert len({each.account for each in client.sandbox.anchors.values()}) == len(NAMES)


async def test_controls_are_checked_and_a_restart_forgets_them(tmp_path):
    with pytest.raises(CorridorError, match="dialect must be one of"):
        Sandbox(tmp_path, dialect="other")
    async with Sandbox(tmp_path) as sandbox:
        mxn = sandbox.anchors["mxn"]
        for rate in ("0", "-1", "NaN", "Infinity", "many"):
            with pytest.raises(CorridorError, match="A rate must be"):
                mxn.rate = rate
        mxn.rate, mxn.dialect, mxn.down = "20", "cowrie", True
    async with Sandbox(tmp_path) as sandbox:
        mxn = sandbox.anchors["mxn"]
        assert (str(mxn.rate), mxn.dialect, mxn.down) == ("17.25", "plain", False)


async def test_an_anchor_that_is_down_answers_503_but_still_takes_money(client, mxn, ngn):
    order = await mxn.order()
    mxn.anchor.down = True
    for path in ("/.well-known/stellar.toml", "/auth", "/sep31/info", "/nothing"):
        assert (await mxn.call("GET", path)).status == 503
    assert (await ngn.call("GET", "/sep31/info")).status == 200
    await mxn.fund(order)
    mxn.anchor.down = False
    await mxn.reaches(order, "completed")


async def test_an_anchor_can_ask_for_the_sender(mxn):
    mxn.anchor.needs_sender = True
    info = (await mxn.call("GET", "/sep31/info")).body["receive"]["USDC"]
    assert list(info["sep12"]["sender"]["types"]) == ["sep31-sender"]
    assert (await mxn.try_order()).body == {"error": "customer_info_needed", "type": "sep31-sender"}
    sender = (await mxn.register("Some Sender", type="sep31-sender")).body
    order = await mxn.order(sender_id=sender["id"])
    await mxn.fund(order)
    await mxn.reaches(order, "completed")
    assert mxn.anchor.deliveries()[0].sender == "Some Sender"


async def test_what_polaris_demands(client):
    mxn, eur = await visit(client, "mxn-backup", "polaris"), await visit(client, "eur", "polaris")
    quote = (await mxn.try_quote(expire_after="2020-01-01T00:00:00.0Z")).body
    assert not {"fee", "total_price"} & set(quote)
    for refused in [
        await mxn.try_quote(expire_after="2020-01-01T00:00:00Z"),
        await mxn.register("Ana Ruiz", memo_type=None),
        await mxn.try_order(fields=None),
        await mxn.try_order(quote_id=quote["id"], destination_asset=None),
        await eur.try_order(source_asset="USDC"),
        await eur.try_order(type=None),
        await eur.try_order(dest=None),
    ]:
        assert refused.status == 400
    assert "clabe_number" not in (await mxn.customer(memo="99", memo_type="id"))["fields"]

    order = await mxn.order(funding_method=None)
    record = await mxn.show(order)
    assert (record["amount_fee"], record["amount_out"]) == ("0E-7", "1720.0000000")
    assert "fee_details" not in record
    callback = await mxn.call("PUT", f"/sep31/transactions/{order['id']}/callback", json={})
    assert (callback.status, callback.headers["Content-Type"]) == (404, "text/html; charset=utf-8")


async def test_the_anchor_platform_defers_its_instructions(client):
    mxn = await visit(client, "mxn-backup", "anchor_platform")
    assert (await mxn.try_order(fields=None)).status == 400
    assert (await mxn.try_order(funding_method=None)).status == 400
    quote = (await mxn.try_quote()).body
    order, again = [(await mxn.try_order(quote_id=quote["id"])).body for _ in range(2)]
    assert list(order) == list(again) == ["id"]

    records = [await mxn.show(order) for _ in range(4)]
    assert [(each["status"], each.get("stellar_memo_type")) for each in records] == [
        *[("pending_receiver", None)] * 3,
        ("pending_sender", "id"),
    ]
    assert records[-1]["fee_details"]["total"] == "0.1000000"
    assert not {"amount_fee", "refunded"} & set(records[-1])


async def test_a_withdrawal_on_the_anchor_platform_is_incomplete_until_the_customer_is_accepted(client):
    eur = await visit(client, "eur", "anchor_platform")
    order = (await eur.try_order("Test Info")).body
    for _ in range(6):
        record = await eur.show(order)
        assert (record["status"], record["amount_out"]) == ("incomplete", "0")
    await eur.put_customer(transaction_id=order["id"], type="sep6", birth_date="1990-01-01")
    assert (await eur.show(order))["status"] == "pending_user_transfer_start"
    await eur.reaches((await eur.try_order("Test Rejected")).body, "error")


async def test_what_cowrie_demands(client):
    ngn = await visit(client, "ngn-direct", "cowrie")
    ngn.anchor.offers_quotes = True
    toml = (await ngn.call("GET", "/.well-known/stellar.toml")).body
    assert 'WEB_AUTH_ENDPOINT = "http://localhost:' in toml
    assert "ANCHOR_QUOTE_SERVER" not in toml
    challenge = TransactionEnvelope.from_xdr(await ngn.signed_challenge(), client.passphrase).transaction
    assert (
        challenge.preconditions.time_bounds.max_time - challenge.preconditions.time_bounds.min_time == 86400
    )
    assert challenge.operations[1].data_value.decode() == ngn.anchor.domain

    assert (await AnchorClient(client, ngn.name, Keypair.random()).call("GET", "/kyc/customer")).status == 401
    assert (await ngn.call("PUT", "/kyc/customer", json={})).status == 405
    assert (await ngn.register("Ana Ruiz")).status == 201
    assert (await ngn.try_quote()).status == 404

    wanted = (await ngn.call("GET", "/sep31/info")).body["receive"]["USDC"]["fields"]
    assert list(wanted["transaction"]) == ["account_number", "bank_name", "type"]
    refused = await ngn.try_order(fields={"transaction": {"type": "other"}})
    assert refused.body == {"error": "transaction_info_needed", "fields": wanted}
    opened = await ngn.try_order()
    assert (opened.status, len(bytes.fromhex(opened.body["stellar_memo"]))) == (200, 32)
