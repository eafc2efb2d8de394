"""The answer goes by amounts, when only part of the money has come back."""

import re
from html import unescape

from corridor.console.rendering import money
from corridor.console.sessions import open_link
from corridor.payouts.watching import look_at_those_due
from corridor.review.resolving import Resolve
from tests.corridor.console.client import serve_console
from tests.corridor.review.test_resolving import funding_memo
from tests.proxy import saying


async def answer(browser, path):
    """The station that is marked, and the sentence."""
    body = (await browser.get(path)).body
    place = re.search(r'aria-current="step".*?<strong>(\w+)', body, re.S)[1]
    return place, unescape(re.search('class="answer">(.*?)<', body)[1])


async def look(world):
    await world.sql("update payouts set watch_at = now()")
    await look_at_those_due(world.app)
    await world.work()


async def test_a_partial_refund_counts_for_its_amount_and_only_until_it_is_booked(world, monkeypatch):
    orders = await world.proxy_orders("mxn", monkeypatch)
    payout = await world.pay(name="Test Fail")
    reader, path = await (await serve_console(world, users=False)).browser(), f"/payouts/{payout['id']}"
    await reader.follow(await open_link(world.app, None))
    anchor, memo = world.sandbox.anchors["mxn"].keypair, await funding_memo(world, payout)
    await world.deposit(anchor, "1", memo=memo)
    await world.refund_seen(payout["id"])
    await look(world)
    for each in (path, f"/reviews/{payout['id']}"):
        place, sentence = await answer(reader, each)
        assert place == "Anchor"
        assert sentence.startswith("99.00 USDC is with sandbox-mxn, 1.00 USDC has come back to the treasury")

    orders.intercept = saying(status="completed", status_message=None)
    assert await world.resolve(payout["id"], "delivered") is None
    assert (await answer(reader, path))[1].endswith("and 1.00 USDC came back to acme.")
    orders.intercept = saying(status="error", status_message=None)
    await look(world)
    assert await answer(reader, path) == (
        "Anchor",
        "The delivery bounced: 99.00 USDC is with sandbox-mxn, and acme is repaid once a person decides."
        " acme has had 1.00 USDC back already.",
    )
    await look(world)
    statuses = re.findall("sandbox-mxn reported (error|completed)", (await reader.get(path)).text)
    assert statuses == ["error", "completed", "error"]

    await world.deposit(anchor, "99", memo=memo)
    await world.refund_seen(payout["id"])
    assert (await answer(reader, path))[0] == "Treasury"


async def test_what_is_written_off_beyond_the_bridge_is_not_on_its_way_back(world):
    lost, short = [(await world.pay("ngn", name=each))["id"] for each in ("Test Fail", "Test Short")]
    back = money((await world.refund_seen(short))["refunded"])
    for payout_id, resolution in [(lost, "write_off"), (short, "refunded")]:
        assert (await world.decide(Resolve(resolution=resolution, ids=[payout_id])))["resolved"]
    reader = await (await serve_console(world)).browser("reader")
    place, sentence = await answer(reader, f"/payouts/{lost}")
    assert (place, sentence.endswith("balance. The company bears a loss of 100.00 USDC.")) == ("Hold", True)
    place, sentence = await answer(reader, f"/payouts/{short}")
    assert (place, back != "100.00") == ("Escrow", True)
    assert sentence.startswith(f"{back} USDC is in escrow on its way back")
