"""The console as people use it, in Chromium."""

import shutil

import pytest
import stellar_sdk as sdk
from aiohttp import web
from playwright.async_api import async_playwright, expect

from corridor.reconciling.job import reconcile
from corridor.worker import work
from tests.corridor.console.client import PASSWORD, serve_console
from tests.corridor.console.test_actions import HEADER, ROW

pytestmark = pytest.mark.browser

MARKUP = '<img src=x onerror="document.title=1">'
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=30_000)


@pytest.fixture
async def sign_in():
    """Gives a page in a browser of its own. A script error, or a breach of the policy, fails the test."""
    program, faults = shutil.which("chromium"), []
    assert program, "these tests need Chromium: `apt-get install chromium`"
    async with async_playwright() as playwright:
        chromium = await playwright.chromium.launch(executable_path=program, args=OFFLINE)

        async def signed_in(console, name, **options):
            page = await (await chromium.new_context(base_url=console.url, **options)).new_page()
            page.on("pageerror", faults.append)
            page.on(
                "console", lambda said: "Content Security Policy" in said.text and faults.append(said.text)
            )
            page.on("request", lambda it: it.url.startswith(console.url) or faults.append(it.url))
            await page.goto("/")
            await page.get_by_label("Name").fill(name)
            await page.get_by_label("Password").fill(PASSWORD)
            await page.keyboard.press("Enter")
            await expect(page.get_by_role("heading", name="Needs a person")).to_be_visible()
            return page

        yield signed_in
        await chromium.close()
    assert faults == []


def link(page, name):
    return page.get_by_role("link", name=name).first


async def confirm(page, button):
    await page.get_by_label("Reason").fill("ticket 4411")
    await page.get_by_role("button", name=button).dblclick()


async def test_two_people_resolve_a_refunded_payout(world, sign_in):
    payout_id = (await world.pay(name="Test Refund"))["id"]
    await world.refund_seen(payout_id)
    console = await serve_console(world, two_people=True)
    maker, checker = await sign_in(console, "maker"), await sign_in(console, "checker")
    await link(maker, "Reviews").click()
    await link(maker, "100.00 USDC").click()
    await expect(maker.get_by_text("has reached the treasury")).to_be_visible()
    await link(maker, "Resolve as refunded").click()
    await expect(maker.get_by_role("row", name="available:acme")).to_contain_text("100.25")
    await confirm(maker, "Propose")
    await expect(maker.get_by_text("somebody else must approve it")).to_be_visible()

    await link(checker, "Approvals").click()
    await link(checker, "Resolve a review").click()
    await expect(checker.get_by_role("row", name="available:acme")).to_contain_text("100.25")
    await checker.get_by_role("button", name="Approve").dblclick()
    await expect(checker.get_by_text("Approved by checker")).to_be_visible()
    await maker.goto(f"/payouts/{payout_id}")
    await world.work()
    await expect(
        maker.get_by_text("100.25 USDC is back in acme's balance")
    ).to_be_visible()  # With no reload.
    assert await world.funds() == ("5000.0000000", "0.0000000")
    assert await world.sql("select status from proposals") == [("done",)]


async def test_a_stuck_saga_is_retried_by_keyboard_alone(world, sign_in):
    await world.reopen(saga_undo_retries=1)
    horizon = await world.proxy_horizon()

    async def leave_the_refund_no_room(request, forward):
        if request.method == "POST" and await world.sent():
            horizon.intercept = None
            await world.stellar.send(world.treasury_key, sdk.ChangeTrust(world.stellar.usdc, "4900"))
        return await forward()

    horizon.intercept = leave_the_refund_no_room
    payout_id = (await world.pay("ngn", name="Test Refuse"))["id"]
    await world.stellar.send(world.treasury_key, sdk.ChangeTrust(world.stellar.usdc))
    page = await sign_in(await serve_console(world), "maker")
    await page.keyboard.type("gs")
    await expect(page.get_by_text("PAYMENT_LINE_FULL")).to_be_visible()
    await page.keyboard.type("j\n")
    await expect(page.get_by_text("100.00 USDC is stuck in escrow")).to_be_visible()
    await link(page, "Retry").press("Enter")
    await expect(page.get_by_text("Moved back from escrow")).to_be_visible()
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")  # It skips the menu.
    await page.keyboard.press("Tab")
    await page.keyboard.type("the trustline has room again")
    for key in ("Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page.get_by_role("status")).to_contain_text("Done")
    assert (await world.finish(payout_id))["outcome"] == "refused"
    await page.keyboard.type("/acme\n")
    await expect(page.get_by_role("row", name="Hold released")).to_contain_text("5,000.00")


async def test_a_break_is_closed_on_a_phone(world, sign_in):
    await world.deposit(await world.stellar.holder(), "3")
    await reconcile(world.app)
    page = await sign_in(await serve_console(world), "maker", viewport={"width": 390, "height": 800})
    await page.get_by_role("button", name="Menu").click()
    await link(page, "Breaks").click()
    await link(page, "Unclaimed deposit").click()
    await page.get_by_label("Customer").fill("acme")
    await page.get_by_role("button", name="Credit the customer").click()
    await expect(page.get_by_role("row", name="available:acme")).to_contain_text("3.00")
    assert await page.evaluate("document.documentElement.scrollWidth") == 390
    await confirm(page, "Close the break")
    await expect(page.get_by_text("Were corrected")).to_be_visible()
    assert ((await reconcile(world.app))["status"], (await world.funds())[0]) == ("clean", "5003.0000000")


async def test_a_batch_is_uploaded_and_followed_and_markup_in_a_name_stays_text(world, sign_in):
    page = await sign_in(await serve_console(world), "maker")
    quoted = '"{}"'.format(MARKUP.replace('"', '""'))
    content = HEADER + ROW.format("a", "10").replace("Any Recipient", quoted) + ROW.format("b", "20")
    await link(page, "Batches").click()
    await page.get_by_label("The file").set_input_files(
        {"name": "wages.csv", "mimeType": "text/csv", "buffer": content.encode()}
    )
    await page.get_by_role("button", name="Check the file").dblclick()
    await expect(page.get_by_text("30.50 USDC")).to_be_visible()
    await page.get_by_role("button", name="Pay 2 payouts").click()
    await expect(page.get_by_text("0 of 2 payouts created")).to_be_visible()
    world.start(work(world.app))
    await expect(page.get_by_text("Delivered")).to_have_count(2)
    assert (await world.funds(), len(await world.sql("select id from batches"))) == (
        ("4969.5000000", "0.0000000"),
        1,
    )

    await page.get_by_role("link", name="2", exact=True).click()
    await expect(page.get_by_text(f"was delivered to {MARKUP}")).to_be_visible()
    assert (await page.locator("main img").count(), await page.title()) == (
        0,
        "Payout of 10.00 USDC · Corridor",
    )


async def test_a_viewer_cannot_act_and_another_site_cannot_act_for_an_operator(world, sign_in):
    payout_id, console = (await world.pay(name="Test Fail"))["id"], await serve_console(world)
    reader, maker = await sign_in(console, "reader"), await sign_in(console, "maker")
    await reader.goto(f"/reviews/{payout_id}")
    await expect(reader.get_by_text("Deciding takes the role operator")).to_be_visible()
    assert (await reader.goto("/routes/pause")).status == 403
    assert await maker.evaluate("document.cookie") == ""

    # Another port is the same site, so the cookie is sent, and only the token stands in the way.
    fields = "".join(f'<input name="{each}" value="x">' for each in ("token", "once", "reason"))
    forged = f'<form method="post" action="{console.url}/routes/pause">{fields}<button>Go</button></form>'
    elsewhere, page = await world.proxy(console.url), await maker.context.new_page()

    async def serve_the_form(request, forward):
        return web.Response(text=forged, content_type="text/html")

    elsewhere.intercept = serve_the_form
    await page.goto(elsewhere.url)
    await page.get_by_role("button").click()
    await expect(page.get_by_role("alert")).to_contain_text("came from another site")
    assert await world.sql("select * from pauses") == []
