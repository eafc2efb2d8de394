import asyncio

import pytest
import stellar_sdk as sdk
from aiohttp import web

from anchors import Refused, Stage, Unavailable
from anchors.sep1 import read_endpoints
from tests.anchors.scripted import NETWORK

STRANGER = sdk.Keypair.random()
ORDER = "GET /sep31/transactions/1"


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
        await anchor.client.order("1")
    assert anchor.signed == []


async def test_many_callers_share_one_login(anchor):
    orders = await asyncio.gather(*(anchor.client.order("1") for _ in range(20)))
    assert {each.stage for each in orders} == {Stage.DELIVERED}
    assert len(anchor.signed) == 1


@pytest.mark.parametrize("status", [401, 403])
async def test_a_rejected_token_is_renewed_once(anchor, status):
    rejected = status, {"error": "not a partner"}
    anchor.answer(ORDER, rejected, (200, {"transaction": {"id": "1", "status": "completed"}}), rejected)
    assert (await anchor.client.order("1")).stage is Stage.DELIVERED
    with pytest.raises(Refused, match="not a partner"):
        await anchor.client.order("1")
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


async def test_an_endless_reply_is_cut_off(anchor):
    async def endless(request):
        reply = web.StreamResponse()
        await reply.prepare(request)
        for _ in range(1000):
            await reply.write(b" " * 100_000)
        return reply

    anchor.replies[ORDER] = endless
    with pytest.raises(Unavailable, match="more than 1000000 bytes"):
        await anchor.client.order("1")


async def test_a_redirect_is_not_followed(anchor):
    anchor.replies[ORDER] = lambda _: web.Response(status=307, headers={"Location": "/elsewhere"})
    with pytest.raises(Unavailable, match="status 307"):
        await anchor.client.order("1")
    assert anchor.count("GET /elsewhere") == 0
