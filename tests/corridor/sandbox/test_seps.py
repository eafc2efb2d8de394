"""The anchors' endpoints: discovery, login, customers and orders."""

from stellar_sdk import AiohttpClient, Keypair
from stellar_sdk.sep.stellar_toml import fetch_stellar_toml_async
from stellar_sdk.sep.stellar_web_authentication import read_challenge_transaction

from corridor.sandbox.anchor import login
from tests.corridor.sandbox.client import AnchorClient


async def test_the_sdk_discovers_an_anchor_and_accepts_its_challenge(client, anchor):
    domain = anchor.anchor.domain
    async with AiohttpClient() as http:
        toml = await fetch_stellar_toml_async(domain, http, use_http=True)
    assert (toml["SIGNING_KEY"], toml["ACCOUNTS"]) == (anchor.anchor.signing_key, [anchor.anchor.account])
    assert toml["CURRENCIES"] == [{"code": "USDC", "issuer": client.usdc.issuer}]
    assert await client.balance(anchor.anchor.account, "USDC") == "0.0000000"

    account = anchor.keypair.public_key
    reply = await client.request("GET", toml["WEB_AUTH_ENDPOINT"], params={"account": account, "memo": "7"})
    challenge = read_challenge_transaction(
        reply.body["transaction"], toml["SIGNING_KEY"], domain, domain, toml["NETWORK_PASSPHRASE"]
    )
    assert (challenge.client_account_id, challenge.memo) == (account, 7)


async def test_a_challenge_needs_the_accounts_signature_and_works_once(client, mxn, ngn):
    signed = await mxn.signed_challenge()
    by_another = await mxn.signed_challenge(account=Keypair.random().public_key)
    for refused in (by_another, await ngn.signed_challenge(), "AAAA", "", 5, None):
        assert (await mxn.call("POST", "/auth", json={"transaction": refused})).status == 400
    assert (await mxn.call("POST", "/auth", data={"transaction": signed})).status == 200
    assert (await mxn.call("POST", "/auth", data={"transaction": signed})).status == 400


async def test_bad_tokens_get_403(client, mxn, ngn, monkeypatch):
    monkeypatch.setattr(login, "TOKEN_SECONDS", -1)
    expired = await client.log_in("mxn", mxn.keypair)
    for token in (None, "nonsense", "é.é.é", ngn.token, expired.token):
        caller = AnchorClient(client, "mxn", mxn.keypair, token)
        for method, path in [
            ("GET", "/kyc/customer"),
            ("PUT", "/kyc/customer"),
            ("POST", "/sep31/transactions"),
            ("GET", "/sep31/transactions/1"),
        ]:
            assert (await caller.call(method, path)).status == 403


async def test_a_customer_is_accepted_once_nothing_is_missing(mxn):
    key = {"memo": "9", "memo_type": "id", "type": "sep31-receiver"}
    first = await mxn.call("PUT", "/kyc/customer", json=key | {"first_name": "Ana", "last_name": "Ruiz"})
    status = (await mxn.call("GET", "/kyc/customer", params=key)).body
    assert (status["status"], list(status["fields"])) == (
        "NEEDS_INFO",
        ["bank_account_number", "clabe_number"],
    )
    refused = await mxn.try_order(receiver_id=first.body["id"])
    assert refused.body == {"error": "customer_info_needed", "type": "sep31-receiver"}

    rest = first.body | {"bank_account_number": "1", "clabe_number": "2"}
    assert (await mxn.call("PUT", "/kyc/customer", data=rest)).body == first.body
    assert (await mxn.call("PUT", "/kyc/customer", json=key)).body == first.body
    assert (await mxn.call("GET", "/kyc/customer", params=first.body)).body["status"] == "ACCEPTED"
    assert (await mxn.try_order(receiver_id=first.body["id"], sender_id=first.body["id"])).status == 201


async def test_customers_and_orders_belong_to_the_login(client, mxn):
    customer, order = (await mxn.register("Ana Ruiz")).body, await mxn.order()
    for other in (
        await client.log_in("mxn", Keypair.random()),
        await client.log_in("mxn", mxn.keypair, memo="77"),
    ):
        assert (await other.call("GET", "/kyc/customer", params=customer)).status == 404
        assert (await other.call("GET", f"/sep31/transactions/{order['id']}")).status == 404
        assert (await other.try_order(receiver_id=customer["id"])).body["error"] == "customer_info_needed"


async def test_each_order_has_its_own_memo(mxn):
    orders = [(await mxn.try_order(amount=amount)).body for amount in ("1", 1.5, 10**9)]
    assert len({order["stellar_memo"] for order in orders}) == 3
    amounts = [(await mxn.show(order))["amount_in"] for order in orders]
    assert amounts == ["1.0000000", "1.5000000", "1000000000.0000000"]


async def test_bad_input_is_refused(mxn):
    for changes in [
        *(
            {"amount": each}
            for each in ("0.9999999", "-5", "1.00000001", "1e3", "NaN", "9" * 12, None, [], True)
        ),
        {"asset_code": "EURC"},
        {"asset_issuer": mxn.keypair.public_key},
        {"destination_asset": "iso4217:NGN"},
        {"funding_method": None},
        {"quote_id": "1"},
        {"receiver_id": {}},
        {"sender_id": "unknown"},
    ]:
        assert (changes, (await mxn.try_order(**changes)).status) == (changes, 400)

    account = mxn.keypair.public_key
    for method, path, options in [
        ("GET", "/auth", {}),
        ("GET", "/auth?account=G", {}),
        ("GET", f"/auth?account={account}&memo={2**64}", {}),
        ("GET", f"/auth?account={account}&home_domain=example.com", {}),
        ("GET", "/kyc/customer?type=other", {}),
        ("PUT", "/kyc/customer", {"json": []}),
        ("PUT", "/kyc/customer", {"json": {"memo": "x"}}),
        ("PUT", "/kyc/customer", {"json": {"memo": "1", "memo_type": "text"}}),
        ("PUT", "/kyc/customer", {"json": {"first_name": "x" * 300}}),
        ("PUT", "/kyc/customer", {"json": {"first_name": "\ud800"}}),
    ]:
        reply = await mxn.call(method, path, **options)
        assert (path, reply.status, list(reply.body)) == (path, 400, ["error"])
