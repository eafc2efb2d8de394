"""Signed notices of an order's status."""

import asyncio
import json
import re
from base64 import b64decode

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from stellar_sdk import Keypair

from corridor.sandbox.anchor.callbacks import loopback_url
from corridor.sandbox.serving import Refusal
from tests.corridor.sandbox.client import visit


class Receiver:
    def __init__(self):
        self.notices = asyncio.Queue()
        self.paths = []

    async def handle(self, request):
        self.paths.append(request.path)
        if request.path == "/moved":
            raise web.HTTPTemporaryRedirect("/elsewhere")
        self.notices.put_nowait((request.headers["Signature"], await request.read()))
        return web.Response(status=204)

    async def next(self, anchor):
        header, body = await asyncio.wait_for(self.notices.get(), 30)
        moment, signature = re.fullmatch("t=([0-9]+), s=(.+)", header).groups()
        signed = f"{moment}.{self.host}.".encode() + body
        Keypair.from_public_key(anchor.anchor.signing_key).verify(signed, b64decode(signature))
        return json.loads(body)["transaction"]


@pytest.fixture
async def receiver():
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/{path}", receiver.handle)
    async with TestServer(app, host="127.0.0.1") as server:
        receiver.host = f"127.0.0.1:{server.port}"
        yield receiver


async def set_callback(anchor, order, url):
    return (await anchor.call("PUT", f"/sep31/transactions/{order['id']}/callback", json={"url": url})).status


async def test_each_change_of_status_is_signed_and_sent(mxn, receiver):
    order = await mxn.order("Test Refund")
    assert await set_callback(mxn, order, f"http://{receiver.host}/notice") == 204
    await mxn.fund(order)
    assert (await receiver.next(mxn))["status"] == "error"
    assert await receiver.next(mxn) == await mxn.reaches(order, "refunded")


@pytest.mark.parametrize(("dialect", "status"), [("plain", "completed"), ("polaris", "pending_external")])
async def test_a_withdrawal_names_its_callback_when_it_is_opened(client, receiver, dialect, status):
    eur = await visit(client, "eur", dialect)
    order = await eur.order(on_change_callback=f"http://{receiver.host}/notice")
    await eur.fund(order)
    assert ((await receiver.next(eur))["status"], (await eur.show(order))["status"]) == (status, "completed")


async def test_a_redirect_is_not_followed_and_holds_up_nothing(mxn, receiver):
    for path in ("moved", "notice"):
        order = await mxn.order()
        await set_callback(mxn, order, f"http://{receiver.host}/{path}")
        await mxn.fund(order)
    assert ((await receiver.next(mxn))["id"], receiver.paths) == (order["id"], ["/moved", "/notice"])


async def test_callbacks_that_are_not_taken(client, mxn, receiver):
    order, url = await mxn.order(), f"http://{receiver.host}/notice"
    assert await set_callback(mxn, order, f"ftp://{receiver.host}/") == 400
    assert await set_callback(mxn, {"id": "0"}, url) == 404
    assert (await (await visit(client, "eur")).try_order(on_change_callback="postMessage")).status == 400
    for dialect in ("polaris", "anchor_platform", "cowrie"):
        mxn.anchor.dialect = dialect
        assert await set_callback(mxn, order, url) == 404


@pytest.mark.parametrize("host", ["anchor.invalid", "localhost.invalid", "127.0.0.1@anchor.invalid", "[", ""])
def test_only_loopback_passes_the_check(host):
    with pytest.raises(Refusal):
        loopback_url(f"http://{host}/notice")
