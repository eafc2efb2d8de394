import csv
from contextlib import AsyncExitStack
from io import StringIO

import pytest

from corridor.console import visits
from corridor.console.pages import exports
from corridor.console.rendering import explorer_link, money
from corridor.payouts.views import list_payouts
from corridor.sandbox.home import sandbox_home
from corridor.sandbox.samples import prepare_console
from corridor.settings import TESTNET
from corridor.treasury.actions import Withdraw
from corridor.webhooks.actions import CreateEndpoint
from corridor.worker import work
from tests.corridor.console.client import serve_console
from tests.corridor.webhooks.conftest import Receiver
from tests.waiting import until
from tests.world import World

MARKUP = "<img src=x onerror=alert(1)>"
WHERE = {  # Each sample's key: its state, and where its money is.
    "delivered": ("Delivered", "Recipient", "MXN was delivered to Sample Supplier by sandbox-mxn."),
    "delivered-off-hub": ("Delivered", "Recipient", "NGN was delivered to Sample Workshop"),
    "needs-approval": (
        "Needs approval",
        "Hold",
        "7,500.25 USDC of sample-payroll's is on hold until a second",
    ),
    "needs-details": ("Needs details", "Hold", "nothing has left the treasury"),
    "refused": ("Refused", "Customer", "95.25 USDC is back in sample-market's balance: nothing reached"),
    "cancelled": ("Cancelled", "Customer", "180.25 USDC is back"),
    "refunded": ("Refunded", "Customer", "the anchor refunded it"),
    "written-off": ("Written off", "Customer", "the company bore a loss of 60.00 USDC"),
    "returned": ("Returned", "Treasury", "bounced: the money has come back to the treasury"),
    "review-failed": ("Needs review", "Anchor", "220.00 USDC is with sandbox-mxn, and 220.25 USDC of"),
    "review-refunded": ("Needs review", "Escrow", "has reached the far side of the bridge"),
    "stuck": ("Stuck", "Escrow", "350.00 USDC is stuck in escrow on its way back to the treasury"),
}


@pytest.fixture
async def empty(tmp_path, database_url, monkeypatch):
    monkeypatch.setenv("CORRIDOR_DATABASE_URL", database_url)
    async with AsyncExitStack() as cleanup:
        home = sandbox_home(tmp_path / "home", ledger_seconds=0.05, channels=4)
        yield World(*await cleanup.enter_async_context(home), cleanup)


@pytest.mark.long
async def test_a_new_sandbox_has_every_state_and_each_page_says_where_the_money_is(empty):
    world = empty
    console = await serve_console(world, users=False)
    world.start(work(world.app))
    browser = await console.browser()
    assert (
        await browser.follow((await prepare_console(world.app, console.url)).removeprefix(console.url))
    ).path == "/"

    for key, (state, place, sentence) in WHERE.items():
        page = await until(
            lambda key=key: browser.get("/search", q=f"sample-{key}"),
            lambda it, words=sentence: words in it.text,
        )
        assert f"USDC {state}From" in page.text, key
        assert (
            f"<strong>{place}</strong>" in page.body.partition('aria-current="step"')[2].partition("</li>")[0]
        )
    overview = await browser.get("/")
    assert all(each in overview.text for each in ("Reviews 3", "Stuck 1", "Approvals 1", "Breaks 1"))

    seen, ahead = set(), {"/"}
    while ahead:
        page = await browser.get(path := ahead.pop())
        seen.add(path)
        assert page.status == 200, (path, page.text)
        for tag, attributes in page.tags:
            assert tag != "style" and not any(name == "style" or name.startswith("on") for name in attributes)
            assert attributes.get("src", "/").startswith("/") and (tag != "script" or "src" in attributes)
        ahead |= {each for each in page.links if each.count("&") < 2 and "outcome=" not in path} - seen
    assert len(seen) > 80

    await prepare_console(world.app, console.url)
    assert len((await list_payouts(world.app)).data) == 13


async def test_one_box_finds_a_payout_by_any_of_its_names(world):
    payout, other = await world.pay(name="Test Refund", key="invoice 7"), await world.pay("ngn")
    refund = (await world.refund_seen(payout["id"]))["refunds"][0]["id"][:64]
    await world.customer("acme & co?", "5")
    reader = await (await serve_console(world)).browser("reader")
    for it in (payout, other):
        for name in (
            it["id"].upper(),
            it["key"],
            it["reference"],
            it["order"],
            it["transactions"][0]["hash"],
        ):
            assert (await reader.get("/search", q=f" {name} ")).path == f"/payouts/{it['id']}"
    found = await reader.get("/search", q=refund)
    assert (f"/payouts/{payout['id']}" in found.links, "Suspense" in found.text) == (True, True)
    assert sum(each.startswith("/customer?") for each in (await reader.get("/search", q="acm")).links) == 2
    assert "+5.00" in (await reader.get("/search", q="acme & co?")).text
    assert "Nothing was found" in (await reader.get("/search", q="%")).text

    story = await reader.get(f"/payouts/{other['id']}")
    in_order = [
        "Put on hold",
        "Payment on Stellar",
        "Moved to escrow",
        "Far side filled Simulated",
        "reported completed",
    ]
    assert sorted(in_order, key=story.text.index) == in_order
    assert "payout.delivered" in story.text
    assert f"{world.sandbox.horizon_url}/transactions/{other['transactions'][0]['hash']}" in story.body
    await world.reopen(home=world.app.settings.home / "no sandbox")
    assert explorer_link(world.app, "ab") is None
    world.app.settings = world.app.settings.model_copy(update={"network_passphrase": TESTNET})
    assert explorer_link(world.app, "ab") == "https://stellar.expert/explorer/testnet/tx/ab"


async def test_a_timeline_shows_webhooks_without_their_paths_and_a_treasury_move_has_one_too(world):
    receiver = await Receiver().start(world.cleanup)
    receiver.answers["/a-token"] = 500
    await world.decide(CreateEndpoint(url=f"{receiver.url}/a-token", types=["payout.delivered"]))
    move = await world.move(
        Withdraw(customer="acme", amount="4", to=world.sandbox.issuer.public_key, key="k")
    )
    payout_id = await world.create()
    await world.work()
    reader = await (await serve_console(world)).browser("reader")
    page = await reader.get(f"/payouts/{payout_id}")
    assert f"Pending Webhook to {receiver.url.removeprefix('http://')}, 1 attempt: " in page.text
    assert "a-token" not in page.body
    page = await reader.get("/search", q=move["transactions"][0]["hash"])
    assert (page.path, "Send on Stellar: done" in page.text) == (f"/reviews/{move['id']}", True)


async def test_text_stays_text_in_pages_and_files_which_go_on_page_after_page(world, monkeypatch):
    monkeypatch.setattr(visits, "PAGE_SIZE", 2)
    monkeypatch.setattr(exports, "_AT_ONCE", 2)
    await world.customer(MARKUP, "50")
    ids = [
        await world.create(amount="1", name=MARKUP, customer=MARKUP, key=f"={MARKUP}{it}") for it in range(3)
    ]
    maker = await (await serve_console(world)).browser("maker")
    await maker.send(await maker.get("/routes/pause"), reason=MARKUP)
    for path in (
        "/payouts",
        f"/payouts/{ids[0]}",
        f"/payouts/{ids[0]}/cancel",
        "/customers",
        "/audit",
        "/routes",
    ):
        page = await maker.get(path)
        assert (MARKUP in page.text, MARKUP in page.body) == (True, False), path

    first = await maker.get("/payouts", customer=MARKUP)
    second = await maker.get(next(each for each in first.links if "cursor=" in each))
    assert [
        each[9:] for page in (first, second) for each in page.links if each.startswith("/payouts/")
    ] == ids[::-1]

    async def rows(name, **fields):
        return list(
            csv.DictReader(StringIO((await maker.get(f"/exports/{name}", **fields)).body.lstrip("\ufeff")))
        )

    assert [each["key"] for each in await rows("payouts")] == [f"'={MARKUP}{it}" for it in (2, 1, 0)]
    assert await rows("payouts", until="2001-01-01") == []
    statement = list(csv.DictReader(StringIO((await maker.get("/exports/statement", name=MARKUP)).body)))
    assert [each["amount"] for each in statement] == ["-1.2500000"] * 3 + ["50.0000000"]
    assert [(await rows("audit"))[0][name] for name in ("person", "via", "reason")] == [
        "maker",
        "console",
        MARKUP,
    ]
    assert [each["kind"] for each in await rows("journal")].count("reserve") == 6


def test_an_amount_is_never_rounded():
    amounts = ["0.0000000", "1234.5000000", "-0.0000001", "922337203685.4775807"]
    assert list(map(money, amounts)) == ["0.00", "1,234.50", "-0.0000001", "922,337,203,685.4775807"]
