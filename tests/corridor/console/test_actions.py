import asyncio

from corridor.operators.people import Vouched
from corridor.reconciling.job import reconcile
from corridor.screening.actions import SetLimits
from tests.corridor.console.client import PASSWORD, serve_console
from tests.corridor.review.test_resolving import funding_memo

HEADER = "key,customer,route,amount,name,account\n"
ROW = "{},acme,mxn,{},Any Recipient,723123456682660854\n"


async def twice(browser, page, ending="", **typed):
    """A double click."""
    first, second = await asyncio.gather(*(browser.send(page, ending, **typed) for _ in range(2)))
    assert (first.status, second.status, first.path) == (200, 200, second.path), first.text + second.text
    return first


async def test_two_people_see_the_entries_and_each_double_click_does_it_once(world):
    payout_id = (await world.pay(name="Test Refund"))["id"]
    await world.refund_seen(payout_id)
    console = await serve_console(world, two_people=True)
    second, checker = await console.browser("second"), await console.browser("checker")
    refused = await second.get("/reviews/resolve", id=payout_id, **{"as": "write_off"})
    assert ("has come back" in refused.text, 'name="reason"' in refused.body) == (True, False)

    asked = await second.get("/reviews/resolve", id=payout_id, **{"as": "refunded"})
    assert (await second.send(asked, reason=" ")).status == 422
    proposed = await twice(second, asked, reason="ticket 4411")
    assert "nobody approves their own" in (await second.send(proposed, "/approve")).text.lower()
    assert "/proposals/1" in (await checker.get(f"/reviews/{payout_id}")).links
    shown = await checker.get("/proposals/1")
    for page in (asked, shown):
        assert all(
            each in page.text for each in ("suspense 100.00", "hold:acme 100.25", "available:acme 100.25")
        )
    assert "Approved by checker" in (await twice(checker, shown, "/approve")).text

    assert (await world.finish(payout_id))["outcome"] == "refunded"
    assert await world.sql(
        "select action, person, approver, via from audit_log where proposal = 1 order by id"
    ) == [
        ("proposal.made", "second", None, "console"),
        ("proposal.approved", "second", "checker", "console"),
        ("review.resolve", "second", "checker", "console"),
    ]
    assert (
        "By second, approved by checker: “ticket 4411”" in (await checker.get(f"/payouts/{payout_id}")).text
    )


async def test_what_changed_while_the_page_was_open_is_shown_again_and_not_booked(world):
    changing, steady = [await world.pay(name="Test Fail") for _ in range(2)]
    maker = await (await serve_console(world)).browser("maker")
    asked = await maker.get("/reviews/resolve", id=[changing["id"], steady["id"]], **{"as": "delivered"})
    await world.deposit(world.sandbox.anchors["mxn"].keypair, "30", memo=await funding_memo(world, changing))
    again = await maker.send(asked, reason="a test")
    assert (again.status, "1 done, and 1 refused: what it would book has changed" in again.text) == (
        409,
        True,
    )
    assert "Partial refund" in again.text and "Partial refund" not in asked.text
    assert (await world.payout(changing["id"]))["status"] == "manual_review"
    await maker.send(again, reason="a test")
    assert await world.funds() == ("4829.5000000", "0.0000000")


async def test_a_break_is_closed_a_route_paused_and_a_payout_helped_or_cancelled(world):
    await world.deposit(await world.stellar.holder(), "3")
    await reconcile(world.app)
    maker = await (await serve_console(world)).browser("maker")
    assert (await maker.get("/breaks/1/resolve", how="assign", customer="nobody")).status == 404
    closed = await maker.confirm("/breaks/1/resolve", how="assign", customer="acme")
    assert ("Were corrected" in closed.text, await world.funds()) == (True, ("5003.0000000", "0.0000000"))

    wanting, cancelled = await world.create(name="Test Info"), await world.create()
    await maker.confirm("/routes/pause", route="mxn")
    assert "Sending is paused on mxn" in (await maker.get("/payouts")).text
    await world.work()
    asked = await maker.get(f"/payouts/{cancelled}/cancel")
    assert "Hold released" in asked.text
    world.start(world.app.engine.run(cancelled))
    await maker.send(asked, reason="a test")
    assert (await world.finish(cancelled))["outcome"] == "cancelled"

    await maker.confirm("/routes/resume", route="mxn")
    await world.work()
    await maker.send(await maker.get(f"/payouts/{wanting}"), **{"recipient.birth_date": "1990-01-31"})
    assert (await world.finish(wanting))["outcome"] == "delivered"
    assert "1990" not in str(await world.sql("select details, reason from audit_log"))
    assert "too late" in (await maker.get(f"/payouts/{wanting}/cancel")).text


async def test_a_batch_and_a_transfer_wait_for_somebody_other_than_who_asked(world):
    await world.customer("globex")
    await world.decide(SetLimits(customer="acme", approval_above="50"))
    console = await serve_console(world)
    second, checker = await console.browser("second"), await console.browser("checker")
    wrong = await second.upload("wrong.csv", (HEADER + ROW.format("a", "ten")).encode())
    assert ("Row 2, amount" in wrong.text, wrong.forms) == (True, {})
    batch = await second.upload(
        "wages.csv", (HEADER + ROW.format("a", "10") + ROW.format("b", "60")).encode()
    )
    assert ("70.50 USDC" in batch.text, await world.funds()) == (True, ("5000.0000000", "0.0000000"))
    assert (ROW.split(",")[4] in batch.text, "0854" in batch.text, "723123456682660854" in batch.body) == (
        True,
        True,
        False,
    )
    await twice(second, batch, "/confirm")

    asked = await second.get("/transfers/make", source="acme", destination="globex", amount="51", key="k")
    assert "available:globex 51.00" in asked.text
    transfer_id = (await twice(second, asked, reason="a test")).path[11:47]
    await world.work()
    assert "2 of 2 payouts created" in (await second.get(batch.path)).text
    (payout_id,) = [
        each[9:] for each in (await checker.get("/approvals")).links if each.startswith("/payouts/")
    ]
    for each in (payout_id, transfer_id):
        assert (await second.get(f"/approvals/{each}/approve")).status == 403
    assert "Hold released" in (await checker.get(f"/approvals/{payout_id}/reject")).text
    await checker.confirm(f"/approvals/{payout_id}/reject")
    await checker.confirm(f"/approvals/{transfer_id}/approve")
    await world.work()
    assert "It is in globex's balance" in (await second.get("/search", q=transfer_id)).text
    assert (await second.get("/search", q="k")).path == f"/transfers/{transfer_id}"
    assert f"/transfers/{transfer_id}" in (await second.get("/transfers", source="acme")).links
    assert await world.funds() == ("4938.7500000", "0.0000000")
    assert [
        each.split(",")[9] for each in (await second.get(f"{batch.path}/results")).body.splitlines()[1:]
    ] == ["delivered", "refused"]


async def test_an_approver_adds_a_person_with_a_second(world):
    console = await serve_console(world, two_people=True)
    second, checker, newcomer = [await console.browser(each) for each in ("second", "checker", None)]
    typed = {
        "name": "newcomer",
        "role": "viewer",
        "password": PASSWORD,
        "again": PASSWORD,
        "reason": "a test",
    }
    proposed = await twice(second, await second.get("/people"), **typed)
    assert ("argon2" in proposed.body, (await newcomer.sign_in("newcomer")).status) == (False, 403)
    await checker.send(await checker.get("/proposals/1"), "/approve")
    assert "newcomer viewer" in (await newcomer.sign_in("newcomer")).text

    proposed = await second.confirm("/people/role", name="newcomer", role="approver")
    assert "Rejected" in (await twice(checker, await checker.get(proposed.path), "/reject", reason="no")).text
    assert (await world.decide(SetLimits(customer="acme"), Vouched("maker", "a test")))["proposal"] == 3
    assert "acme" in (await checker.get("/proposals/3")).text
