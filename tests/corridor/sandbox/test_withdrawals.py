"""SEP-6."""

import pytest

from tests.corridor.sandbox.client import visit

WITHDRAW = "/sep6/withdraw?asset_code=USDC&funding_method=bank_account"


@pytest.fixture
async def eur(client):
    return await visit(client, "eur")


async def listed(anchor, **params):
    reply = await anchor.call("GET", "/sep6/transactions", params={"asset_code": "USDC", **params})
    return [each["id"] for each in reply.body["transactions"]]


async def test_the_anchor_advertises_withdrawals_only(eur):
    assert (eur.anchor.protocol, eur.anchor.currency) == ("sep6", "EUR")
    toml = (await eur.call("GET", "/.well-known/stellar.toml")).body
    assert ("TRANSFER_SERVER" in toml, "DIRECT_PAYMENT_SERVER" in toml) == (True, False)
    info = (await eur.call("GET", "/sep6/info")).body
    assert info["withdraw-exchange"]["USDC"]["funding_methods"] == ["bank_account"]
    assert not info["deposit"]["USDC"]["enabled"]


async def test_a_403_says_what_the_customer_lacks(eur):
    fields = ["first_name", "last_name", "bank_account_number"]
    reply = await eur.call("GET", WITHDRAW)
    assert (reply.status, reply.body) == (
        403,
        {"type": "non_interactive_customer_info_needed", "fields": fields},
    )
    for name, status in [("Test Processing", "pending"), ("Test Rejected", "denied")]:
        assert (await eur.try_order(name)).body == {"type": "customer_info_status", "status": status}
    eur.token = None
    assert (await eur.call("GET", WITHDRAW)).body == {"type": "authentication_required"}


async def test_the_customer_is_the_login_with_its_memo(client, eur):
    account = await client.log_in("eur", eur.keypair)
    await account.register("Ana Ruiz", memo="1")
    assert (await eur.call("GET", WITHDRAW)).status == 200
    for other in (account, await client.log_in("eur", eur.keypair, memo="2")):
        assert (await other.call("GET", WITHDRAW)).status == 403
        assert await listed(other) == []


async def test_a_withdrawal_without_an_amount_takes_what_arrives(eur):
    await eur.register("Ana Ruiz")
    opened = (await eur.call("GET", WITHDRAW + "&dest=DE89370400440532013000")).body
    instructions = {
        "stellar_account_id": opened["account_id"],
        "stellar_memo": opened["memo"],
        "stellar_memo_type": opened["memo_type"],
    }
    funding = (await eur.fund(instructions, "25")).body
    record = await eur.reaches(opened, "completed")
    assert (record["kind"], record["amount_in"], record["amount_out"]) == (
        "withdrawal",
        "25.0000000",
        "23.00",
    )
    assert eur.anchor.deliveries()[0].account == "DE89370400440532013000"
    for name in ("stellar_transaction_id", "external_transaction_id"):
        assert (await eur.call("GET", "/sep6/transaction", params={name: record[name]})).body == {
            "transaction": record
        }
    assert record["stellar_transaction_id"] == funding["hash"]


async def test_each_request_opens_an_order_and_all_are_listed(eur):
    first, second = [(await eur.order())["id"] for _ in range(2)]
    third = (await eur.call("GET", WITHDRAW)).body["id"]
    assert await listed(eur) == [third, second, first]
    assert await listed(eur, paging_id=third, limit=1) == [second]
    assert await listed(eur, kind="withdrawal") == [third]
    assert await listed(eur, no_older_than="9999-01-01T00:00:00Z") == []


async def test_bad_input_is_refused(eur):
    for changes in [
        {"source_asset": eur.pair["sell_asset"]},
        {"destination_asset": "iso4217:MXN"},
        {"amount": None},
        {"amount": "0.5"},
        {"funding_method": None},
        {"customer_id": "another"},
    ]:
        assert (changes, (await eur.try_order(**changes)).status) == (changes, 400)
    for path in ("/sep6/transaction", "/sep6/transactions", "/sep6/transactions?asset_code=USDC&limit=0"):
        assert (await eur.call("GET", path)).status == 400
    assert (await eur.call("GET", "/sep6/transaction?id=0")).status == 404
    assert eur.anchor.orders() == []
