"""The sandbox's replies have the field names and types of replies from real servers."""

from stellar_sdk import Account, Keypair, MuxedAccount, TransactionBuilder
from stellar_sdk.operation import AccountMerge, Payment

from corridor.sandbox.horizon import submitting
from tests.corridor.sandbox.client import NOTHING, XLM, AnchorClient
from tests.samples import sample

NO_META = {"result_meta_xdr"}  # optional in Horizon
OLD = {"instance"}
BOUNDS = {"valid_after", "valid_before", "preconditions"}


def shape(value, path=""):
    """Return each field's path with its type. The items of a list share one path."""
    if isinstance(value, dict):
        inside = [shape(item, f"{path}.{name}") for name, item in value.items()]
    else:
        inside = [shape(item, path) for item in value] if isinstance(value, list) else []
    return {(path, type(value).__name__)}.union(*inside)


def assert_like(ours, real, *, lacks=(), adds=()):
    """`lacks` and `adds` name the fields, at any depth, that only one of the two may have."""
    assert {each for each in shape(real) - shape(ours) if not set(each[0].split(".")) & set(lacks)} == set()
    assert {each for each in shape(ours) - shape(real) if not set(each[0].split(".")) & set(adds)} == set()


def horizon(name):
    return sample(f"horizon/{name}.json")


def assert_like_polaris(reply, name, **differences):
    real = sample(f"polaris/{name}.json")
    assert reply.status == real["status"]
    assert_like(reply.body, real["body"], **differences)


async def test_root_account_ledger_and_fees(client):
    root, real = (await client.get("/")).body, horizon("root")
    assert_like(root, real, lacks=set(real["_links"]) - set(root["_links"]), adds={"friendbot"})
    account = (await client.get(f"/accounts/{(await client.holder()).public_key}")).body
    unmodelled = {"inflation_destination", "home_domain", "liquidity_pool_id"}
    assert_like(account, horizon("account"), lacks=unmodelled | {"v1", "v2"})
    assert_like((await client.get("/ledgers/2")).body, horizon("ledger"))
    assert_like((await client.get("/fee_stats")).body, horizon("fee_stats"))


async def test_transactions(client, alice, bob):
    expiring = (0, 2**32)
    text = await client.send(
        alice, NOTHING, times=expiring, prepare=lambda builder: builder.add_text_memo("hi")
    )
    assert_like(text, horizon("tx_memo_text"), lacks=NO_META)
    assert_like(text, horizon("submit_200_success"), lacks=NO_META, adds=BOUNDS)

    failed = await client.build(alice, Payment(bob.public_key, XLM, "99999"), times=expiring)
    await client.post(failed)
    assert_like(await client.landed(failed), horizon("tx_failed_memo_none"), lacks=NO_META)

    bumped = await client.post(client.bump(bob, await client.build(alice, NOTHING), 200))
    assert_like(bumped.body, horizon("tx_fee_bump"), lacks=NO_META)

    source = Account(MuxedAccount(alice.public_key, 5), await client.sequence(alice))
    muxed = (
        TransactionBuilder(source, client.passphrase).append_operation(NOTHING).add_time_bounds(0, 0).build()
    )
    muxed.sign(alice)
    assert_like(
        (await client.post(client.bump(bob, muxed, 200))).body, horizon("tx_muxed_source"), lacks=NO_META
    )

    real = horizon("page_transactions_memo_hash") | {"_embedded": {"records": [horizon("tx_memo_text")]}}
    page = await client.get("/transactions", cursor=int(text["paging_token"]) - 1, limit=1)
    assert_like(page.body, real, lacks=NO_META)


async def test_payments(client):
    holder = await client.holder()
    page = (await client.get("/payments", order="desc", limit=1)).body
    assert_like(page, horizon("page_payments_testnet_usdc"))
    created, minted = await client.records(f"/accounts/{holder.public_key}/payments")
    assert_like(created, horizon("op_create_account"))
    assert_like(minted, horizon("op_payment"))

    # These two samples were edited, so they are a model for names alone.
    payment = Payment(client.usdc.issuer, XLM, "1", MuxedAccount(holder.public_key, 1))
    await client.send(holder, payment, prepare=lambda builder: builder.add_hash_memo(bytes(32)))
    [joined] = await client.records("/payments", order="desc", limit=1, join="transactions")
    assert set(joined) - {"transaction"} == set(horizon("op_payment_muxed_EDITED"))
    assert set(joined["transaction"]) >= set(horizon("op_payment_joined_hash_memo_EDITED")["transaction"])


async def test_a_merge(client, alice, bob):
    await client.send(alice, AccountMerge(bob.public_key))
    assert_like((await client.records("/payments"))[-1], horizon("op_account_merge"))


async def test_submissions_and_problems(client, alice, monkeypatch):
    absent = Keypair.random().public_key
    for name, reply in [
        (
            "submit_400_op_no_destination",
            await client.post(await client.build(alice, Payment(absent, XLM, "1"))),
        ),
        ("submit_400_tx_insufficient_fee", await client.post(await client.build(alice, NOTHING, fee=10))),
        ("submit_400_malformed", await client.post("AAAA")),
        ("problem_400_bad_request", await client.get("/payments", limit="x")),
        ("problem_404_not_found", await client.get(f"/accounts/{absent}")),
    ]:
        real = horizon(name)
        assert_like(reply.body, real, lacks=OLD)
        assert (reply.status, reply.body["type"], reply.body["title"]) == (
            real["status"],
            real["type"],
            real["title"],
        )
        assert reply.body.get("extras", {}).get("result_xdr") == real.get("extras", {}).get("result_xdr")

    client.sandbox.pause()
    queued = await client.build(alice, NOTHING)
    for name, envelope in [
        ("async_400_error_bad_seq", await client.build(alice, NOTHING, skip=1)),
        ("async_201_pending", queued),
        ("async_409_duplicate", queued),
        ("async_503_try_again_later", await client.build(alice, NOTHING, fee=200)),
    ]:
        reply = await client.post(envelope, "/transactions_async")
        assert (reply.status, reply.body) == (int(name[6:9]), horizon(name) | {"hash": envelope.hash_hex()})

    monkeypatch.setattr(submitting, "SUBMISSION_SECONDS", 0.01)
    assert_like((await client.post(queued)).body, horizon("submit_504_timeout_EDITED"))


async def test_login_and_customers(mxn):
    challenge = await mxn.call("GET", "/auth", params={"account": mxn.keypair.public_key})
    assert_like_polaris(challenge, "01-sep10-challenge")
    token = await mxn.call("POST", "/auth", json={"transaction": await mxn.signed_challenge()})
    assert_like_polaris(token, "02-sep10-token")

    customer = {}
    for name in (
        "03-sep12-get-needs-info",
        "05-sep12-put",
        "06-sep12-get-accepted",
        "07-sep12-get-id-plus-memo",
    ):
        request = sample(f"polaris/{name}.json")["request"]
        params = request.get("params", {}) | customer
        reply = await mxn.call(request["method"], request["path"], params=params, json=request.get("json"))
        assert_like_polaris(reply, name)
        if reply.status == 202:
            customer = reply.body


async def test_orders(client, mxn):
    # What Polaris lacks of the current SEP-31.
    newer = {"funding_methods", "quotes_required", "fee_details", "status_message"}
    assert_like_polaris(
        await mxn.call("GET", "/sep31/info"), "08-sep31-info", lacks={"sep31-sender"}, adds=newer
    )
    assert_like_polaris(await mxn.try_order(receiver_id=None), "15-sep31-post-customer-info-needed")
    assert_like_polaris(await mxn.try_order(), "17-sep31-post")
    assert_like_polaris(await mxn.call("GET", "/sep31/transactions/0"), "22-sep31-get-unknown")
    stranger = AnchorClient(client, "mxn", mxn.keypair)
    assert_like_polaris(await stranger.call("GET", "/sep31/transactions/0"), "20-sep31-get-no-token")

    # In the last two samples the bank had already given its id, and in the last there was no quote.
    bank, assets = {"external_transaction_id"}, {"amount_in_asset", "amount_out_asset", "amount_fee_asset"}
    for recipient, amount, name, lacks, adds in [
        ("Ana Ruiz", None, "19-sep31-get-pending-sender", set(), set()),
        ("Ana Ruiz", "100", "36-sep31-get-completed", set(), set()),
        ("Test Silent", "100", "34-sep31-get-pending-external", bank, bank),
        ("Ana Ruiz", "60", "35-sep31-get-error", bank, bank | assets),
    ]:
        order, real = await mxn.order(recipient), sample(f"polaris/{name}.json")["body"]["transaction"]
        if amount:
            await mxn.fund(order, amount)
        assert_like(await mxn.reaches(order, real["status"]), real, lacks=lacks, adds=newer | adds)
