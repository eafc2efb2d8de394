"""Against the sandbox, with real payouts, workers, people and commands."""

import asyncio
import csv
import json
from datetime import UTC, datetime

import pytest
import stellar_sdk as sdk
from argon2 import PasswordHasher

from corridor.errors import CorridorError
from corridor.operators.approvals import approve
from corridor.operators.people import Credentials
from corridor.operators.users import AddUser
from corridor.payouts.watching import look_at_those_due
from corridor.reconciling.job import reconcile
from corridor.reconciling.resolving import ResolveBreak, show_break
from corridor.review.resolving import Resolve
from corridor.treasury.corrections import Assign
from corridor.treasury.upkeep import SetChannels
from reconciliation import runs
from tests.reconciliation.reports import drifts, kinds, proved
from tests.waiting import until
from tests.world import cli


async def pay_outside(world, amount):
    return await world.deposit(world.treasury_key, amount, to=(await world.stellar.holder()).public_key)


async def test_payouts_of_every_outcome_raise_no_break_while_they_run_or_after(world):
    names = ["Any Recipient"] * 4 + ["Test Refuse", "Test Fail", "Test Refund"]
    ids = {(route, name): await world.create(route, "10", name) for route in ("mxn", "ngn") for name in names}
    working = world.start(world.work())
    while not working.done():
        assert kinds(await reconcile(world.app)) == []
    await world.refund_seen(ids["mxn", "Test Refund"])
    assert kinds(await reconcile(world.app)) == []
    for route in ("mxn", "ngn"):
        await world.resolve_once_refunded(ids[route, "Test Refund"])
    await world.decide(SetChannels(count=1))

    entries = await world.sql("select count(*) from ledger_entries")
    for full in (False, True):
        report = await reconcile(world.app, full=full)
        assert (report["status"], report["items"]) == ("clean", [])
        assert all(each["books"] == each["network"] for each in report["proof"])
    assert proved(report)["network"] == await world.stellar.balance(world.treasury, "USDC")
    assert {it["anchor"]: it["payouts"] for it in report["open_payouts"]} == {
        "sandbox-mxn": 1,
        "sandbox-ngn": 1,
    }
    assert report["waiting"][0]["books"] == report["waiting"][0]["amount"] == (await world.funds())[1]
    assert {each["account"] for each in report["simulated"]} == {"sim:anchor", "sim:source"}
    assert await world.sql("select count(*) from ledger_entries") == entries


async def test_a_break_keeps_its_identity_and_closes_when_its_cause_is_gone(world):
    transaction = await world.deposit(await world.stellar.holder(), "12")
    (first,) = (await reconcile(world.app))["breaks"]
    await world.app.rails.bridge.follower.catch_up()
    (again,) = (await reconcile(world.app))["breaks"]
    assert (first["id"], first["kind"], first["transaction"]) == (
        again["id"],
        "unclaimed_deposit",
        transaction,
    )

    await world.decide(Assign(payment=transaction, customer="acme"))
    assert kinds(await reconcile(world.app)) == []
    assert (await show_break(world.app, first["id"]))["status"] == "closed"


async def test_a_refund_for_a_payout_that_has_ended_is_traced_to_it(world):
    payout = await world.pay(name="Test Refund")
    await world.refund_seen(payout["id"])
    await world.sql("update payouts set outcome = 'written_off'")
    (found,) = (await reconcile(world.app))["breaks"]
    assert (found["kind"], found["payout"]) == ("refund_without_review", payout["id"])


@pytest.mark.parametrize("route", ["mxn", "ngn"])
async def test_a_bounce_is_no_break_once_its_return_is_open(world, route):
    payout = await world.pay(route, name="Test Return")

    async def watched():
        await world.sql("update payouts set watch_at = now()")
        await look_at_those_due(world.app)
        return (await world.sql("select return_id::text from payouts"))[0][0]

    await world.app.engine.run(return_id := await until(watched))
    await world.refund_seen(return_id)
    assert kinds(await reconcile(world.app)) == []
    await world.decide(Resolve(resolution="refunded", ids=[return_id]))
    assert kinds(await reconcile(world.app)) == []
    await world.app.engine.run(return_id)
    assert kinds(await reconcile(world.app)) == []
    assert ((await world.payout(payout["id"]))["outcome"], (await world.funds())[0]) == (
        "returned",
        "5000.0000000",
    )


async def test_an_order_that_a_real_anchor_does_not_know_is_a_break(world):
    ids = [(await world.pay(route))["id"] for route in ("mxn", "ngn")]
    await world.sql("update payouts set anchor_order = anchor_order || '0'")
    report = await reconcile(world.app)
    assert kinds(report) == ["anchor_disagrees"] * 2
    assert {each["payout"] for each in report["breaks"]} == set(ids)


async def test_a_skipped_deposit_is_read_back_from_horizon(world):
    await world.deposit(await world.stellar.holder(), "12")
    latest = await world.app.rails.horizon.latest_ledger()
    await world.sql(f"update stellar_feeds set cursor = '{latest.sequence + 1 << 32}'")
    await world.app.rails.bridge.follower.catch_up()
    (found,) = (await reconcile(world.app))["breaks"]
    await world.decide(ResolveBreak(id=found["id"], book=True))
    assert kinds(await reconcile(world.app)) == ["unclaimed_deposit"]


async def test_it_takes_two_people_to_resolve_a_break(world):
    first, second = (Credentials(name, "a password that is long enough") for name in ("first", "second"))
    hashed = PasswordHasher().hash(first.password)
    await world.decide(AddUser(name="first", password_hash=hashed))
    await world.decide(AddUser(name="second", password_hash=hashed), first)
    await world.reopen(second_person=True)
    await world.deposit(await world.stellar.holder(), "30")
    await pay_outside(world, "20")
    found = {each["kind"]: each["id"] for each in (await reconcile(world.app))["breaks"]}
    assert found.keys() == {"unclaimed_deposit", "missing_in_books", "not_covered"}

    with pytest.raises(CorridorError, match="can be booked"):
        await world.decide(ResolveBreak(id=found["unclaimed_deposit"], book=True), first)
    for action in (
        ResolveBreak(id=found["unclaimed_deposit"], account="capital"),
        ResolveBreak(id=found["missing_in_books"], book=True),
    ):
        proposal = (await world.decide(action, first))["proposal"]
        assert (await show_break(world.app, action.id))["status"] == "open"
        resolved = await approve(world.app, second, proposal)
        assert resolved["resolution"] == {
            "reason": "a test",
            "person": "first",
            "approver": "second",
            "corrected": True,
        }
    assert (await reconcile(world.app))["status"] == "clean"
    await world.assert_books_are_true()


async def test_a_break_that_is_accepted_stays_in_the_proof_and_reopens_if_it_grows(world):
    await pay_outside(world, "20")
    for each in (await reconcile(world.app))["breaks"]:
        await world.decide(ResolveBreak(id=each["id"]))
    accepted = await reconcile(world.app, full=True)
    assert (accepted["status"], proved(accepted)["breaks"]) == ("clean", "-20.0000000")
    await pay_outside(world, "1")
    assert kinds(await reconcile(world.app)) == ["missing_in_books", "not_covered"]


async def test_a_past_time_gives_the_same_figures_whatever_comes_after(world):
    await world.pay()
    in_review = await world.pay(name="Test Fail")
    address = sdk.MuxedAccount(world.treasury, (await world.customer("late")).deposit_id).account_muxed
    payer = await world.stellar.holder()
    await world.deposit(payer, "40", to=address)
    unfunded = await world.create()
    month_end = datetime.now(UTC)
    await asyncio.sleep(1.1)  # Ledgers' times are in whole seconds.
    before = await reconcile(world.app, as_of=month_end)
    assert (proved(before)["books"], proved(before)["in_flight"]) == ("4800.0000000", "40.0000000")
    assert [each["anchor"] for each in before["open_payouts"]] == ["(not funded)", "sandbox-mxn"]
    assert before["period"]["closed"]

    assert await world.resolve(in_review["id"], "write_off") is None
    await world.finish(unfunded)
    await pay_outside(world, "5")
    after = await reconcile(world.app, as_of=month_end, full=True)
    for name in ("ledger", "proof", "cover", "period", "open_payouts"):
        assert after[name] == before[name]
    assert (after["status"], drifts(after)) == ("clean", {})
    assert "missing_in_books" in kinds(await reconcile(world.app))


async def test_a_second_run_is_refused_and_a_killed_one_is_marked(world):
    async with runs.running(world.app.database, full=False):
        with pytest.raises(runs.AlreadyRunning):
            await reconcile(world.app)
    await reconcile(world.app)
    assert await world.sql("select status from reconciliation_runs order by id") == [
        ("interrupted",),
        ("clean",),
    ]


async def test_the_commands(world, tmp_path, monkeypatch):
    await world.pay()
    transaction = await world.deposit(await world.stellar.holder(), "12")
    (tmp_path / "in.csv").write_text("id,status,amount\n<script>=1+1,completed,3\n")
    anchor = next(iter(world.app.settings.anchors))
    files = ["--csv", tmp_path / "out.csv", "--html", tmp_path / "out.html"]
    found = await cli("reconcile", *files, "--statement", f"{anchor}={tmp_path / 'in.csv'}")
    assert (found.status, transaction in found.out) == (1, True), found.err
    with (tmp_path / "out.csv").open() as written:
        ids = {each["kind"]: each["id"] for each in csv.DictReader(written)}
    page = (tmp_path / "out.html").read_text()
    assert (transaction in page, "&lt;script&gt;" in page, "<script" in page, "://" in page) == (
        True,
        True,
        False,
        False,
    )

    await world.decide(ResolveBreak(id=int(ids["anchor_disagrees"])))
    resolved = await cli(
        "break", "resolve", ids["unclaimed_deposit"], "--customer", "acme", "--reason", "theirs", "--json"
    )
    assert (resolved.json["status"], (await world.funds())[0]) == ("resolved", "4911.7500000")
    seal = (await cli("reconcile", "--json")).json["seal"]["hash"]
    unread, listed, verified, exported = await asyncio.gather(
        cli("reconcile", "--json", horizon_url=f"{world.sandbox.horizon_url}/nowhere"),
        cli("break", "list", "--status", "resolved", "--json"),
        cli("ledger", "verify", "--seal", seal, "--json"),
        cli("ledger", "export"),
    )
    assert (unread.status, json.loads(unread.out)["status"]) == (3, "incomplete")
    assert (len(listed.json), verified.json["ok"]) == (2, True)
    assert "posting" in exported.out


async def test_the_sandbox_pages_effects_like_horizon(world):
    await world.deposit(world.treasury_key, "1")  # To itself: one operation with two effects.
    path = f"/accounts/{world.treasury}/effects"
    whole, paged = await world.stellar.records(path, limit=200), []
    while page := await world.stellar.records(
        path, limit=1, cursor=paged[-1]["paging_token"] if paged else "0"
    ):
        paged += page
    assert paged == whole
    assert [each["type"] for each in whole[-2:]] == ["account_credited", "account_debited"]
    assert await world.stellar.records(path, cursor=whole[-2]["paging_token"].split("-")[0]) == []
