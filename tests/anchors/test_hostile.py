"""Replies that are meant to do harm. Challenges are in test_login, and callbacks in test_callbacks."""

import asyncio
import gzip
from dataclasses import replace

import aiohttp
import pytest
from aiohttp import web

import anchors.transport
from anchors import Refused, Unavailable
from tests.anchors.scripted import FIRM, LOOK_UP, OPEN, ORDER, QUESTION, REQUEST, STORE, needing

TOML = "GET /.well-known/stellar.toml"


def endless(chunk, pause):
    async def stream(request):
        reply = web.StreamResponse()
        await reply.prepare(request)
        while not request.transport.is_closing():
            await reply.write(chunk)
            await asyncio.sleep(pause)
        return reply

    return stream


async def test_an_endless_reply_is_cut_off(anchor):
    anchor.replies[ORDER] = endless(b" " * 100_000, 0)
    with pytest.raises(Unavailable, match="more than 1000000 bytes"):
        await anchor.sep31.order("1")


async def test_a_reply_that_trickles_is_cut_off(anchor, monkeypatch):
    await anchor.sep31.order("1")
    monkeypatch.setattr(anchors.transport, "_TIMEOUT", aiohttp.ClientTimeout(total=0.2))
    anchor.replies[ORDER] = endless(b" ", 0.01)
    with pytest.raises(Unavailable, match="TimeoutError"):
        await anchor.sep31.order("1")


async def test_a_small_reply_that_unpacks_to_a_huge_one_is_cut_off(anchor):
    packed = gzip.compress(b" " * 20_000_000)
    anchor.replies[ORDER] = lambda _: web.Response(body=packed, headers={"Content-Encoding": "gzip"})
    with pytest.raises(Unavailable, match="more than 1000000 bytes"):
        await anchor.sep31.order("1")


@pytest.mark.parametrize("depth", [1000, 100_000])
@pytest.mark.parametrize(("status", "error"), [(200, Unavailable), (400, Refused)])
async def test_a_deeply_nested_reply_is_an_anchor_error(anchor, depth, status, error):
    anchor.answer(ORDER, (status, b'{"error": %b}' % (b"[" * depth + b"]" * depth)))
    with pytest.raises(error):
        await anchor.sep31.order("1")


@pytest.mark.parametrize(
    "text", [b"a = " + b"[" * 50_000, b"a." * 5000 + b"a = 1", b"#" * 200_000, b"\xff"], ids=range(4)
)
async def test_a_stellar_toml_that_is_costly_to_parse_is_no_answer(anchor, text):
    anchor.answer(TOML, (200, text))
    with pytest.raises(Unavailable, match=r"stellar\.toml"):
        await anchor.sep31.order("1")


async def test_a_redirect_is_not_followed(anchor):
    anchor.replies[ORDER] = lambda _: web.Response(status=307, headers={"Location": "/elsewhere"})
    with pytest.raises(Unavailable, match="status 307"):
        await anchor.sep31.order("1")
    assert anchor.count("GET /elsewhere") == 0


async def test_a_reason_is_short_and_printable(anchor):
    anchor.answer(OPEN, (400, {"error": "\0\x1b[2J\n" * 10_000}))
    with pytest.raises(Refused) as raised:
        await anchor.sep31.open_order(REQUEST)
    assert str(raised.value).isprintable() and len(str(raised.value)) < 400


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"sell_asset": "stellar:USDC:GANOTHERISSUER"}, Refused),
        ({"buy_asset": "iso4217:KES"}, Refused),
        ({"sell_amount": "1000"}, Refused),
        ({"sell_amount": "100.00000001"}, Refused),
        ({"buy_asset": None}, Unavailable),
        ({"buy_amount": "0E-7"}, Unavailable),
        ({"buy_amount": "Infinity"}, Unavailable),
        ({"expires_at": "2020-01-01T00:00:00Z"}, Unavailable),
        ({"expires_at": "9999-12-31T23:59:59-10:00"}, Unavailable),
    ],
    ids=str,
)
async def test_a_quote_that_is_not_sane_is_not_taken(anchor, change, error):
    anchor.answer("POST /sep38/quote", (201, FIRM | change))
    with pytest.raises(error, match="the quote"):
        await anchor.sep31.quote(QUESTION)


async def test_one_record_is_not_used_for_two_recipients(anchor):
    await anchor.sep31.open_order(REQUEST)
    with pytest.raises(Refused, match="record of another recipient"):
        await anchor.sep31.open_order(replace(REQUEST, recipient=replace(REQUEST.recipient, id=8)))
    assert anchor.count(OPEN) == 1


async def test_an_anchor_that_keeps_asking_is_not_answered_for_ever(anchor):
    anchor.answer(OPEN, (400, {"error": "customer_info_needed", "type": "sep31-receiver"}))
    with pytest.raises(Refused, match="customer_info_needed"):
        await anchor.sep31.open_order(REQUEST)
    anchor.answer(LOOK_UP, needing("bank_account_number", id="c1"))
    with pytest.raises(Refused, match="destination cannot change"):
        await anchor.sep31.open_order(REQUEST)
    assert (anchor.count(OPEN), anchor.count(STORE)) == (3, 1)
