"""Both SEP clients, with no options, against the sandbox's anchors in each dialect."""

import asyncio
from dataclasses import replace

import pytest
from aiohttp import web

from anchors import Method, NeedsInfo, NotReady, OrderRequest, Recipient, Refused, Sender, Stage
from anchors.conformance import CHECKS
from anchors.sep6 import Sep6Anchor
from anchors.sep10 import Identity
from anchors.sep31 import Sep31Anchor
from corridor.sandbox.anchor.dialects import DIALECTS
from ledger import UNIT, Asset
from tests.anchors.benches import bench_for
from tests.corridor.sandbox.client import running
from tests.proxy import serving

ID = 2**61
ROUTES = {
    "mxn-backup": (Sep31Anchor, "MXN", Method.CLABE, ("723123456682660854",)),
    "ngn-direct": (Sep31Anchor, "NGN", Method.NUBAN, ("0000014579", "011", {"bank_name": "Any Bank"})),
    "eur": (Sep6Anchor, "EUR", Method.IBAN, ("DE36000000000000000000",)),
}


@pytest.fixture(params=DIALECTS)
def dialect(request):
    return request.param


@pytest.fixture(params=ROUTES)
def route(request):
    return request.param


@pytest.fixture
async def stellar(tmp_path, dialect):
    async with running(tmp_path / "sandbox", dialect=dialect) as client:
        yield client


@pytest.fixture
def server(stellar, route):
    return stellar.sandbox.anchors[route]


@pytest.fixture
async def bench(stellar, server, route):
    protocol, currency, method, destination = ROUTES[route]
    payer = await stellar.holder()

    async def sign(account, digest):
        return payer.sign(digest)

    def connect(session):
        identity = Identity(payer.public_key, stellar.passphrase, sign)
        return protocol(session, route, server.domain, identity, pinned_key=server.signing_key)

    usdc, recipient = Asset(f"USDC:{stellar.usdc.issuer}"), Recipient(ID, "Any Recipient", *destination)
    request = OrderRequest(usdc, 100 * UNIT, currency, recipient, method)
    return bench_for(stellar, payer, request, connect=connect, orders=server.orders)


async def test_the_client_conforms(bench, server):
    for check in CHECKS:
        await check(bench)
    assert {each.recipient for each in server.deliveries()} == {"Any Recipient"}


async def test_each_state_of_a_recipient_is_met(bench, server):
    def to(name, **fields):
        usual = bench.request.recipient
        recipient = replace(usual, id=ID + len(name), name=name, fields={**usual.fields, **fields})
        return replace(bench.request, recipient=recipient)

    async with bench.adapter() as anchor:
        with pytest.raises(Refused, match="rejected the recipient"):
            await anchor.open_order(to("Test Rejected"))
        with pytest.raises(NotReady):
            await anchor.open_order(to("Test Processing"))
        with pytest.raises(NeedsInfo, match=r"^recipient\.birth_date$"):
            await anchor.open_order(to("Test Info"))
        for request in (to("Test Processing"), to("Test Info", birth_date="1990-01-01")):
            await bench.fund_until(anchor, request, Stage.DELIVERED)

        order_id, _ = await bench.fund_until(anchor, to("Test Update"), Stage.NEEDS_INFO)
        with pytest.raises(NeedsInfo, match=r"^recipient\.email_address$"):
            await anchor.provide(order_id, to("Test Update"))
        request = to("Test Update", email_address="any@example.com")
        await bench.follow(anchor, order_id, request, lambda it: it.stage is Stage.DELIVERED, "it must go on")
    assert len(server.deliveries()) == 3


@pytest.mark.parametrize("route", ["mxn-backup"])
async def test_a_sender_is_named_when_the_anchor_wants_one(bench, server):
    server.needs_sender = True
    async with bench.adapter() as anchor:
        with pytest.raises(NeedsInfo, match=r"^sender\.first_name, sender\.last_name$"):
            await anchor.open_order(bench.request)
        await bench.fund_until(
            anchor, replace(bench.request, sender=Sender(ID, "Any Sender")), Stage.DELIVERED
        )
    assert [each.recipient for each in server.deliveries()] == ["Any Recipient"]


@pytest.mark.parametrize("dialect", ["plain"])
async def test_a_callback_arrives_and_names_its_order(bench):
    arrived = asyncio.Queue()

    async def receive(request):
        arrived.put_nowait((request.host, request.headers, await request.read()))
        return web.Response(status=204)

    async with serving(receive) as url, bench.adapter() as anchor:
        order_id, _ = await bench.fund_until(
            anchor, replace(bench.request, callback_url=url), Stage.DELIVERED
        )
        assert await anchor.order_in_callback(*await arrived.get()) == anchor.external_id(order_id)
