import asyncio
import json
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from anchors import Anchor
from anchors.sep12 import Customers
from corridor import anchor_gate, anchor_line, settings
from corridor.payouts.quotes import get_quote
from corridor.routes import AnchorSettings
from corridor.saga import Worker
from examples.partner import Partner
from ledger import UNIT, Kind
from tests.proxy import saying
from tests.waiting import until

BOTH = {"anchors": ["sandbox-mxn", "sandbox-mxn-backup"]}


def deliveries(world):
    return len(world.deliveries("mxn")), len(world.deliveries("mxn-backup"))


def answering(status, body):
    return lambda *_: asyncio.sleep(0, web.json_response(body, status=status))


@pytest.mark.parametrize("trouble", ["down", "refuses", "down once the order is open"])
async def test_the_next_anchor_is_tried_before_funding(world, monkeypatch, trouble):
    await world.reopen(BOTH)
    orders = await world.proxy_orders("mxn", monkeypatch)
    if trouble == "down once the order is open":
        orders.intercept = lambda request, forward: (
            answering(503, {})() if "/transactions/" in request.path else forward()
        )
    else:
        orders.intercept = answering(503 if trouble == "down" else 403, {"error": "not a partner"})
    payout = await world.pay()
    assert (payout["anchor"], deliveries(world), len(await world.sent())) == ("sandbox-mxn-backup", (0, 1), 1)
    assert payout["entries"][1]["debits"] == {"anchor:sandbox-mxn-backup": "100.0000000"}
    await world.assert_books_are_true()


async def test_a_403_to_a_fresh_login_is_the_payouts_reason(world, monkeypatch):
    (await world.proxy_orders("mxn", monkeypatch)).intercept = answering(403, {"error": "not a partner"})
    payout_id = await world.create()
    assert await world.app.engine.run(payout_id, wait=False) == "compensated"
    assert "not a partner" in (await world.payout(payout_id))["reason"]


async def test_the_next_anchor_must_meet_the_price_that_was_accepted(world):
    await world.reopen(BOTH | {"deadline_seconds": 0.5})
    token = (await get_quote(world.app, route="mxn", amount="100"))["quote"]
    world.sandbox.anchors["mxn"].down = True
    assert ((await world.pay(quote=token))["outcome"], await world.sent()) == ("refused", [])
    world.sandbox.anchors["mxn-backup"].rate = 18
    assert (await world.pay(quote=token))["anchor"] == "sandbox-mxn-backup"


async def test_no_other_anchor_is_tried_while_an_envelope_may_land_or_after_it_has(world):
    await world.reopen(BOTH | {"deadline_seconds": 1})
    horizon = await world.proxy_horizon()

    async def the_anchor_goes_down(request, forward):
        world.sandbox.anchors["mxn"].down |= request.method == "POST"
        return await forward()

    horizon.intercept = the_anchor_goes_down
    payout = await world.pay()
    assert (payout["status"], payout["anchor"], deliveries(world)) == ("manual_review", "sandbox-mxn", (1, 0))
    assert world.sandbox.anchors["mxn-backup"].orders() == []


async def test_a_changed_destination_gets_nothing_signed(world, monkeypatch):
    orders, thief = await world.proxy_orders("mxn", monkeypatch), (await world.stellar.holder()).public_key
    await world.sql("update channels set status = 'retiring'")  # So it must ask again before it signs.
    paying = world.start(world.pay())
    await until(lambda: world.sql("select 1 from saga_steps where state ? 'instructions'"))

    async def redirect(request, forward):
        body = json.loads((await forward()).body)
        body["transaction"]["stellar_account_id"] = thief
        return web.json_response(body)

    orders.intercept = redirect
    assert "changed where its order is to be paid" in (await paying)["reason"]
    assert await world.sql("select * from envelopes") == []


async def test_an_anchor_has_no_more_than_its_cap_and_the_rest_goes_on_or_waits(world):
    await world.change_anchors(max_outstanding=250 * UNIT)
    assert "may not have more than 250" in (await world.pay(amount="251"))["reason"]
    await world.reopen(BOTH)
    payouts = [await world.create(name="Test Fail") for _ in range(5)]
    await asyncio.gather(*(world.app.engine.run(each, wait=False) for each in payouts))
    world.start(world.work())
    await until(lambda: world.sql("select 1 from sagas where status = 'manual_review' offset 3"))
    for anchor in BOTH["anchors"]:
        assert await world.booked(Kind.ANCHOR, anchor) == "200.0000000"
    ((waiting,),) = await until(
        lambda: world.sql("select id::text from sagas where waiting_for like '%at its cap'")
    )
    assert await world.resolve(next(each for each in payouts if each != waiting), "delivered") is None
    assert (await world.finish(waiting))["status"] == "manual_review"
    assert len(await world.sent()) == 5


async def test_a_failing_anchor_is_left_alone_for_a_while(world, monkeypatch):
    monkeypatch.setattr(anchor_gate, "_FIRST_PAUSE_SECONDS", 3600)
    await world.reopen()
    world.sandbox.anchors["mxn"].offers_quotes = False
    orders = await world.proxy_orders("mxn", monkeypatch)
    orders.intercept = answering(503, {})
    one = await world.create(amount="1")
    for _ in range(6):  # One payout's trouble does not count against the others.
        await world.app.engine.signal(one)
        await world.app.engine.run(one, wait=False)
    for _ in range(4):
        await world.app.engine.run(last := await world.create(amount="1"), wait=False)
        assert "503" in (await world.payout(last))["waiting_for"]
    orders.requests.clear()
    await world.app.engine.run(last := await world.create(amount="1"), wait=False)
    assert ("is paused" in (await world.payout(last))["waiting_for"], orders.requests) == (True, [])


async def test_an_anchor_that_hangs_cannot_take_all_of_a_workers_places(world, monkeypatch):
    monkeypatch.setattr(anchor_line, "_MOST_OPENING", 2)
    (await world.proxy_orders("mxn", monkeypatch)).intercept = lambda *_: asyncio.Event().wait()
    hanging = [await world.create(amount="1") for _ in range(12)]
    other = await world.create("eur")
    world.start(Worker(world.app.engine, concurrency=8).run())
    assert (await world.app.engine.at_rest(other)).status == "completed"
    assert (await world.payout(hanging[-1]))["waiting_for"] == "a turn at sandbox-mxn"


class Broken(Anchor):
    def __init__(self, *, name, options, session):
        self.key = options["api_key"]

    async def open_order(self, request):
        raise KeyError(self.key)

    async def order(self, order_id):
        raise NotImplementedError


async def test_an_adapters_own_fault_is_an_outage_and_its_words_are_not_kept(world):
    adapter = AnchorSettings(adapter=f"{__name__}:Broken", options={"api_key": "hunter2"})
    await world.reopen({"anchors": ["own"], "deadline_seconds": 0.2}, anchors={"own": adapter})
    assert (await world.pay())["reason"].endswith("(the client of own failed with KeyError)")


async def test_a_payout_goes_through_the_example_adapter_that_the_file_names(world, monkeypatch):
    monkeypatch.setenv("PARTNER_KEY", "a key")
    account = (await world.stellar.holder()).public_key
    partner = Partner(world.sandbox.horizon_url, account, world.usdc, "a key")
    async with Server(partner.application()) as server:
        with (world.app.settings.home / "corridor.toml").open("a") as file:
            file.write(f"""
                [anchors.partner]
                adapter = "examples.adapter:PartnerAdapter"
                options = {{ url = "{server.make_url("")}", key_variable = "PARTNER_KEY" }}
                [routes.own]
                asset = "USDC"
                currency = "MXN"
                anchor = "partner"
            """)
        loaded = settings.load()
        await world.reopen(anchors=loaded.anchors, routes=loaded.routes)
        assert (await world.pay("own"))["outcome"] == "delivered"
    assert await world.stellar.balance(account, "USDC") == "1100.0000000"
    await world.assert_books_are_true()


async def test_no_other_anchor_is_tried_once_one_has_said_that_it_delivered(world, monkeypatch):
    await world.reopen(BOTH)
    orders = await world.proxy_orders("mxn", monkeypatch)
    orders.intercept = saying(status="completed")
    payout_id = (await world.pay())["id"]
    orders.intercept = answering(503, {})
    assert await world.resolve(payout_id, "wait") is None
    assert ((await world.payout(payout_id))["status"], await world.sent()) == ("manual_review", [])


async def test_an_anchor_that_ignores_memos_pays_nobodys_money_to_the_first_recipient(world, monkeypatch):
    for name in ("_ask", "_store"):
        monkeypatch.setattr(Customers, name, as_memo_one(getattr(Customers, name)))
    assert (await world.pay(name="First Person"))["outcome"] == "delivered"
    await world.reopen()  # Another process.
    assert "the record of another recipient" in (await world.pay(name="Second Person"))["reason"]
    assert len(world.deliveries()) == 1


def as_memo_one(method):
    return lambda self, party, *rest: method(self, replace(party, memo=1), *rest)


async def test_payouts_that_wait_for_room_open_no_orders_and_ask_nothing(world, monkeypatch):
    await world.change_anchors(max_outstanding=100 * UNIT)
    await world.reopen(BOTH)
    orders = await world.proxy_orders("mxn", monkeypatch)
    for _ in range(2):
        await world.pay(name="Test Fail")
    orders.requests.clear()
    payout_id = await world.create()
    for _ in range(3):
        await world.app.engine.signal(payout_id)
        await world.app.engine.run(payout_id, wait=False)
    assert "at its cap" in (await world.payout(payout_id))["waiting_for"]
    assert (orders.requests, len(world.sandbox.anchors["mxn-backup"].orders())) == ([], 1)
