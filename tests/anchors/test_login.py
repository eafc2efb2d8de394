import asyncio

import pytest
import stellar_sdk as sdk

import anchors.sep10
from anchors import Refused, Stage
from anchors.sep1 import read_endpoints
from anchors.sep6 import Sep6Anchor
from anchors.sep31 import Sep31Anchor
from tests.anchors.scripted import NETWORK, ORDER, transaction
from tests.proxy import serving

STRANGER = sdk.Keypair.random()


def altered(change, signer=None):
    def build(anchor):
        envelope = sdk.TransactionEnvelope.from_xdr(anchor.challenge(), NETWORK)
        change(envelope.transaction, anchor.client_key.public_key)
        envelope.signatures.clear()
        envelope.sign(signer or anchor.key)
        return envelope.to_xdr()

    return build


def payment(ours):
    return sdk.Payment(STRANGER.public_key, sdk.Asset.native(), "1000", ours)


BAD_CHALLENGES = {
    "is a payment": altered(lambda tx, ours: setattr(tx, "operations", [payment(ours)])),
    "hides a payment": altered(lambda tx, ours: tx.operations.append(payment(ours))),
    "writes our data": altered(lambda tx, ours: tx.operations.append(sdk.ManageData("a", "b", ours))),
    "has a real sequence": altered(lambda tx, _: setattr(tx, "sequence", 1)),
    "comes from our account": altered(lambda tx, ours: setattr(tx, "source", sdk.MuxedAccount(ours))),
    "has expired": altered(lambda tx, _: setattr(tx.preconditions, "time_bounds", sdk.TimeBounds(1, 2))),
    "never expires": altered(lambda tx, _: setattr(tx, "preconditions", None)),
    "has a short nonce": altered(lambda tx, _: setattr(tx.operations[0], "data_value", b"short")),
    "is signed by another": altered(lambda *_: None, STRANGER),
    "is for another account": lambda anchor: anchor.challenge(client_account_id=STRANGER.public_key),
    "is for another anchor": lambda anchor: anchor.challenge(home_domain="other.example"),
    "is for another login server": lambda anchor: anchor.challenge(web_auth_domain="other.example"),
    "is for another network": lambda anchor: anchor.challenge(network_passphrase="Another"),
    "has a memo": lambda anchor: anchor.challenge(memo=7),
    "has a client domain": lambda anchor: anchor.challenge(
        client_domain="other.example", client_signing_key=anchor.client_key.public_key
    ),
    "is not XDR": lambda _: "AAAA",
}


@pytest.mark.parametrize("fault", BAD_CHALLENGES)
async def test_nothing_is_signed_if_the_challenge(anchor, fault):
    anchor.answer("GET /auth", (200, {"transaction": BAD_CHALLENGES[fault](anchor)}))
    with pytest.raises(Refused, match="was not signed"):
        await anchor.sep31.order("1")
    assert anchor.signed == []


async def test_many_callers_share_one_login(anchor):
    orders = await asyncio.gather(*(anchor.sep31.order("1") for _ in range(20)))
    assert {each.stage for each in orders} == {Stage.DELIVERED}
    assert len(anchor.signed) == 1


@pytest.mark.parametrize("status", [401, 403])
async def test_a_rejected_token_is_renewed_once(anchor, status):
    rejected = status, {"error": "not a partner"}
    anchor.answer(ORDER, rejected, (200, {"transaction": {"id": "1", "status": "completed"}}), rejected)
    assert (await anchor.sep31.order("1")).stage is Stage.DELIVERED
    with pytest.raises(Refused, match="not a partner"):
        await anchor.sep31.order("1")
    assert anchor.count(ORDER) == 4


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"NETWORK_PASSPHRASE": "Another"}, "another Stellar network"),
        ({"SIGNING_KEY": STRANGER.public_key}, "other than the pinned one"),
        ({"DIRECT_PAYMENT_SERVER": None}, "has no DIRECT_PAYMENT_SERVER"),
        ({"KYC_SERVER": "http://anchor.example/kyc"}, "not a remote https address"),
        ({"KYC_SERVER": "https://127.0.0.1/kyc"}, "not a remote https address"),
    ],
)
def test_a_doubtful_stellar_toml_is_refused(changes, cause):
    servers = dict.fromkeys(
        ["WEB_AUTH_ENDPOINT", "KYC_SERVER", "DIRECT_PAYMENT_SERVER"], "https://anchor.example"
    )
    published = {"NETWORK_PASSPHRASE": NETWORK, "SIGNING_KEY": "GPINNED"} | servers
    assert (
        read_endpoints(published, "it", NETWORK, "GPINNED", "DIRECT_PAYMENT_SERVER", local=False).orders.host
        == "anchor.example"
    )
    with pytest.raises(Refused, match=cause):
        read_endpoints(published | changes, "it", NETWORK, "GPINNED", "DIRECT_PAYMENT_SERVER", local=False)


async def test_a_challenge_without_the_recipients_memo_is_not_signed(anchor):
    anchor.answer("GET /auth", (200, {"transaction": anchor.challenge()}))
    with pytest.raises(Refused, match="its memo is not the one"):
        await anchor.sep6.order("7:1")
    assert anchor.signed == []


async def test_a_days_challenge_may_name_the_home_domain_for_the_login_server(anchor):
    async with serving(anchor.handle) as elsewhere:
        anchor.published["WEB_AUTH_ENDPOINT"] = f"{elsewhere}/auth"
        anchor.answer("GET /auth", (200, {"transaction": anchor.challenge(timeout=24 * 3600)}))
        assert (await anchor.sep31.order("1")).stage is Stage.DELIVERED


async def test_a_new_signing_key_is_followed_unless_the_old_one_is_pinned(anchor):
    trusting = anchor.connect(Sep31Anchor, pinned_key=None)
    for client in (trusting, anchor.sep31):
        await client.order("1")
    anchor.key = STRANGER
    anchor.published["SIGNING_KEY"] = STRANGER.public_key

    anchor.answer(ORDER, (403, {}), transaction("completed"), (403, {}))
    assert (await trusting.order("1")).stage is Stage.DELIVERED
    with pytest.raises(Refused, match="other than the pinned one"):
        await anchor.sep31.order("1")


async def test_only_the_latest_tokens_are_kept(anchor, monkeypatch):
    monkeypatch.setattr(anchors.sep10, "MOST_TOKENS", 2)
    client = anchor.connect(Sep6Anchor)
    for recipient in (1, 2, 1, 3, 1, 2):
        await client.order(f"{recipient}:1")
    assert [each["memo"] for each in anchor.sent("GET /auth")] == ["1", "2", "3", "2"]
