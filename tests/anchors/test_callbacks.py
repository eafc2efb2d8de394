import time
from base64 import b64encode
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
from stellar_sdk import Keypair

from anchors import Refused
from anchors.sep31 import Sep31Anchor

HOST = "us.example:8443"
BODY = b'{"transaction": {"id": "1", "status": "completed"}}'


def signature(key, body=BODY, host=HOST, age=0):
    at = int(time.time()) - age
    return f"t={at}, s={b64encode(key.sign(f'{at}.{host}.'.encode() + body)).decode()}"


@pytest.mark.parametrize("header", ["Signature", "x-stellar-signature"])
async def test_a_signed_callback_names_its_order(anchor, header):
    for client in (anchor.sep31, anchor.sep6):
        assert await client.order_in_callback(HOST, {header: signature(anchor.key)}, BODY) == "1"


@pytest.mark.parametrize(
    "body", [b'{"id": "c1", "status": "ACCEPTED"}', b"[" * 50_000], ids=["person", "deep"]
)
async def test_a_signed_callback_about_something_else_names_no_order(anchor, body):
    assert (
        await anchor.sep31.order_in_callback(HOST, {"Signature": signature(anchor.key, body)}, body) is None
    )


FORGERIES = {
    "by another key": lambda key: signature(Keypair.random()),
    "of another body": lambda key: signature(key, body=BODY.replace(b"1", b"2")),
    "for another host": lambda key: signature(key, host="them.example:8443"),
    "for another port": lambda key: signature(key, host="us.example"),
    "ten minutes ago": lambda key: signature(key, age=600),
    "in ten minutes": lambda key: signature(key, age=-600),
    "long ago and dated anew": lambda key: f"t={int(time.time())},{signature(key, age=600).split(',')[1]}",
    "in nonsense": lambda key: "t=1e9, s=é",
    "not at all": lambda key: "",
}


@pytest.mark.parametrize("how", FORGERIES)
async def test_a_callback_is_refused_if_signed(anchor, how):
    with pytest.raises(Refused, match="the callback"):
        await anchor.sep31.order_in_callback(HOST, {"Signature": FORGERIES[how](anchor.key)}, BODY)


async def test_a_huge_callback_is_refused_although_signed(anchor):
    body = BODY + b" " * 100_000
    with pytest.raises(Refused, match="longer than"):
        await anchor.sep31.order_in_callback(HOST, {"Signature": signature(anchor.key, body)}, body)


@pytest.mark.parametrize("hours", [-7, 7])
async def test_a_callback_is_dated_by_the_anchors_clock_and_not_by_ours(anchor, monkeypatch, hours):
    ours = SimpleNamespace(now=lambda zone: datetime.now(zone) + timedelta(hours=hours))
    monkeypatch.setattr("anchors.transport.datetime", ours)
    client = anchor.connect(Sep31Anchor)
    assert await client.order_in_callback(HOST, {"Signature": signature(anchor.key)}, BODY) == "1"
    with pytest.raises(Refused, match="two minutes"):
        await client.order_in_callback(HOST, {"Signature": signature(anchor.key, age=-hours * 3600)}, BODY)
