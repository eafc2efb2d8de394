"""What Horizon lists oddly or not at all, and a Horizon that fails."""

import json
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from bridge.bookkeeping import Bookkeeper
from bridge.horizon import Horizon
from corridor.customers import get_customer
from corridor.operators.decisions import decide
from corridor.reconciling.job import reconcile
from corridor.reconciling.resolving import ResolveBreak
from ledger import UNIT, XLM, Asset
from reconciliation import network
from tests.proxy import Proxy, problem
from tests.reconciliation.made_up_history import ISSUER, STRANGER
from tests.reconciliation.made_up_horizon import asset_fields
from tests.reconciliation.reports import drifts, kinds, proved, sql


@pytest.fixture
async def proxy(history, monkeypatch):
    """Only reconciliation goes through it: the follower keeps its own way to Horizon."""
    monkeypatch.setattr(network, "_PAUSE_SECONDS", 0)
    rails = history.app.rails
    async with AsyncExitStack() as stack:
        running = await stack.enter_async_context(Proxy(history.app.settings.horizon_url).running())
        rails.horizon = Horizon(rails.session, running.url, rails.horizon.network_passphrase)
        yield running


async def test_what_payments_leave_out_is_reported_and_can_be_booked(history):
    horizon, usdc, treasury = history.horizon, history.usdc, history.treasury

    def unlisted(source, amount):
        horizon.involve(treasury, transaction := horizon.transaction(source))
        horizon.move(transaction, treasury, usdc, amount)

    def trade(transaction, order):
        sides = {"sold_amount": "4", "bought_amount": "30"} | asset_fields(usdc, "sold_")
        horizon.effect(transaction, treasury, "trade", sides | asset_fields(XLM, "bought_"), order=order)

    unlisted(ISSUER, -11 * UNIT)  # A clawback.
    unlisted(STRANGER, 12 * UNIT)  # A claim of a claimable balance.
    trade(horizon.transaction(STRANGER), 1)  # A stranger takes our offer.
    horizon.change(treasury, usdc, -4 * UNIT)
    horizon.change(treasury, XLM, 30 * UNIT)

    by_path = horizon.transaction(STRANGER)
    delivered = {"from": treasury, "to": STRANGER, "amount": "30", "source_amount": "5"}
    assets = asset_fields(XLM) | asset_fields(usdc, "source_")
    horizon.operation(by_path, [treasury], {"type": "path_payment_strict_send"} | delivered | assets)
    horizon.move(by_path, treasury, usdc, -5 * UNIT)
    trade(by_path, 2)  # The hop, which must not count again.

    pool = horizon.transaction(STRANGER)
    horizon.involve(treasury, pool)
    reserves = [{"asset": "native", "amount": "6"}, {"asset": str(usdc), "amount": "7"}]
    horizon.effect(pool, treasury, "liquidity_pool_deposited", {"reserves_deposited": reserves})
    horizon.change(treasury, XLM, -6 * UNIT)
    horizon.change(treasury, usdc, -7 * UNIT)
    horizon.transaction(treasury, successful=False)
    await history.commit()

    report = await reconcile(history.app)
    assert set(kinds(report)) == {"missing_in_books"}
    assert sorted(float(each["amount"]) for each in report["breaks"]) == [0.00001, 4, 5, 6, 7, 11, 12, 30]
    assert (drifts(report), proved(report)["breaks"]) == ({}, "-15.0000000")

    for each in report["breaks"]:
        await decide(history.app, None, ResolveBreak(id=each["id"], book=True), "it was ours")
    for full in (False, True):
        after = await reconcile(history.app, full=full)
        assert after["status"] == "clean"
        assert all(each["books"] == each["network"] for each in after["proof"])


async def test_a_contracts_transfer_and_a_path_payment_to_us_are_deposits_like_any_other(history):
    horizon, usdc, treasury = history.horizon, history.usdc, history.treasury
    to_us = {
        "from": "CCONTRACT",
        "to": treasury,
        "amount": "8",
        "destination_muxed_id": str(history.deposit_id),
    }
    between_others = {"from": ISSUER, "to": STRANGER, "amount": "99"}
    changes = [each | asset_fields(usdc) for each in (between_others, to_us)]
    call = horizon.transaction(STRANGER)
    horizon.operation(call, [treasury], {"type": "invoke_host_function", "asset_balance_changes": changes})
    horizon.move(call, treasury, usdc, 8 * UNIT)
    spent = {"type": "path_payment_strict_receive", "source_amount": "70"} | asset_fields(XLM, "source_")
    horizon.pay(
        horizon.transaction(STRANGER, memo=("id", str(history.deposit_id))),
        STRANGER,
        treasury,
        usdc,
        9 * UNIT,
        **spent,
    )

    before = await reconcile(history.app)
    assert (before["status"], proved(before)["in_flight"]) == ("clean", "17.0000000")
    await history.commit()
    after = await reconcile(history.app)
    assert (after["status"], after["items"], proved(after)["books"]) == (
        "clean",
        [],
        proved(before)["network"],
    )


async def test_what_strangers_send_is_listed_and_fails_nothing(history):
    horizon, fake = history.horizon, Asset(f"USDC:{STRANGER}")
    history.receive(5)
    horizon.pay(horizon.transaction(STRANGER), STRANGER, history.channels[1], XLM, 1)
    horizon.pay(horizon.transaction(STRANGER), STRANGER, history.treasury, fake, 500 * UNIT)
    horizon.involve(history.treasury, offer := horizon.transaction(STRANGER))
    horizon.effect(
        offer, history.treasury, "claimable_balance_claimant_created", {"asset": "native", "amount": "2"}
    )
    for _ in ("before the follower has read them", "and after"):
        report = await reconcile(history.app)
        assert (report["status"], drifts(report)) == ("clean", {})
        assert report["item_counts"] == {"dust": 2, "foreign_asset": 1, "claimable": 1}
        await history.commit()


async def test_a_deposit_that_the_follower_skipped_or_misplaced_is_a_break(history):
    app, memo = history.app, ("id", str(history.deposit_id))
    skipped = history.receive(4 * UNIT, memo=memo)
    history.horizon.close_ledger()
    await sql(
        app, "update stellar_feeds set cursor = :cursor", cursor=str(len(history.horizon.closed) - 1 << 32)
    )
    misplaced = history.receive(5 * UNIT, memo=memo)
    await sql(
        app,
        "update customers set deposit_id = 1",
        "insert into customers values ('other', :id)",
        id=history.deposit_id,
    )
    await history.commit()
    await sql(
        app,
        "delete from customers where name = 'other'",
        "update customers set deposit_id = :id",
        id=history.deposit_id,
    )
    found = {each["transaction"]: each["kind"] for each in (await reconcile(app))["breaks"]}
    assert found == {skipped: "missing_in_books", misplaced: "wrong_party"}

    ((number,),) = await sql(app, "select id from reconciliation_breaks where kind = 'missing_in_books'")
    await decide(app, None, ResolveBreak(id=number, book=True), "the follower missed it")
    await sql(app, "update stellar_feeds set cursor = :cursor", cursor=str(2 << 32))
    await history.commit()
    assert (await get_customer(app, "acme")).balances[0].available == (10**9 + 4) * UNIT
    assert kinds(await reconcile(app)) == ["wrong_party"]


@pytest.mark.parametrize("names_a_customer", [True, False])
async def test_a_deposit_booked_to_capital_has_the_wrong_party(history, monkeypatch, names_a_customer):
    monkeypatch.setattr(Bookkeeper, "names_the_company", lambda *_: True)
    history.receive(5 * UNIT, memo=("id", str(history.deposit_id)) if names_a_customer else None)
    await history.commit()
    assert kinds(await reconcile(history.app)) == ["wrong_party"]


async def test_money_is_in_flight_only_for_so_long(history):
    history.receive(UNIT, memo=("id", str(history.deposit_id)))
    history.horizon.close_ledger()
    assert kinds(await reconcile(history.app)) == []
    history.app.settings = history.app.settings.model_copy(update={"reconcile_in_flight_seconds": 1e-6})
    (late,) = (await reconcile(history.app))["breaks"]
    assert (late["kind"], late["cause"]) == ("missing_in_books", "No worker has booked it.")


async def test_a_loss_beyond_the_companys_money_leaves_customers_uncovered(history):
    horizon, treasury = history.horizon, history.treasury
    horizon.pay(horizon.transaction(STRANGER), treasury, STRANGER, history.usdc, (10**6 + 2) * UNIT)
    report = await reconcile(history.app)
    assert kinds(report) == ["missing_in_books", "not_covered"]
    assert report["cover"][0]["surplus"] == "-2.0000000"


async def test_an_interrupted_reading_is_incomplete_and_goes_on_where_it_stopped(history, proxy, monkeypatch):
    monkeypatch.setattr(network, "_RECORDS_PER_COMMIT", 300)
    history.payout(times=0)
    await history.commit()
    (known,) = (await reconcile(history.app))["breaks"]
    await history.deliver(1000)
    pages = ("GET", f"/accounts/{history.treasury}/payments")

    async def fail_late(request, forward):
        return problem(503, "stale_history") if proxy.requests.count(pages) > 4 else await forward()

    proxy.requests.clear()
    proxy.intercept = fail_late
    stopped = await reconcile(history.app)
    assert (stopped["status"], stopped["proof"]) == ("incomplete", [])
    assert "status 503" in stopped["unreadable"][0]
    assert [each["id"] for each in stopped["breaks"]] == [known["id"]]

    proxy.requests.clear()
    proxy.intercept = None
    resumed = await reconcile(history.app)
    assert ([each["id"] for each in resumed["breaks"]], drifts(resumed)) == ([known["id"]], {})
    assert proxy.requests.count(pages) <= 3  # Of six.


async def test_a_list_that_a_lagging_server_cut_short_is_read_again(history, proxy):
    await history.deliver(3)
    lagging = {f"/accounts/{history.treasury}/{name}" for name in ("payments", "effects")}

    async def lag_once(request, forward):
        reply = await forward()
        if request.path not in lagging:
            return reply
        lagging.remove(request.path)
        return web.json_response(
            {"_embedded": {"records": json.loads(reply.body)["_embedded"]["records"][:-1]}}
        )

    proxy.intercept = lag_once
    assert ((await reconcile(history.app))["status"], lagging) == ("clean", set())


@pytest.mark.parametrize(("times", "status"), [(1, "clean"), (3, "incomplete")])
async def test_an_effect_never_stands_in_for_a_payment_that_is_listed_late(history, proxy, times, status):
    await reconcile(history.app)
    history.receive(7 * UNIT, memo=("id", str(history.deposit_id)))
    await history.commit()
    lagging = [f"/accounts/{history.treasury}/payments"] * times

    async def lag(request, forward):
        if request.path not in lagging:
            return await forward()
        lagging.pop()
        return web.json_response({"_embedded": {"records": []}})

    proxy.intercept = lag
    assert (await reconcile(history.app))["status"] == status
    assert (await reconcile(history.app))["status"] == "clean"


@pytest.mark.parametrize("fails", [True, False])
async def test_a_full_run_loses_no_line_that_horizon_drops_meanwhile(history, proxy, monkeypatch, fails):
    monkeypatch.setattr(network, "_RECORDS_PER_COMMIT", 100)
    await history.deliver(450)
    history.horizon.close_ledger()
    await reconcile(history.app)
    pages = ("GET", f"/accounts/{history.treasury}/payments")

    async def drop_history(request, forward):
        if proxy.requests.count(pages) < 2:
            return await forward()
        history.horizon.elder_ledger = len(history.horizon.closed) - 1
        return problem(503, "stale_history") if fails else await forward()

    proxy.requests.clear()
    proxy.intercept = drop_history
    assert (await reconcile(history.app, full=True))["status"] == ("incomplete" if fails else "clean")
    proxy.intercept = None
    assert (await reconcile(history.app))["status"] == "clean"


async def test_what_lands_and_is_booked_during_the_reading_is_no_break(history, proxy):
    waiting = [f"/accounts/{history.treasury}"]

    async def pay_meanwhile(request, forward):
        if request.path in waiting:
            waiting.clear()
            await history.deliver(2)
        return await forward()

    proxy.intercept = pay_meanwhile
    during = await reconcile(history.app)
    assert (during["status"], during["item_counts"]) == ("clean", {"in_flight": 4})
    assert float(proved(during)["in_flight"]) > 0
    after = await reconcile(history.app)
    assert (after["status"], after["items"], proved(after)["network"]) == (
        "clean",
        [],
        proved(during)["books"],
    )


async def test_history_that_horizon_has_dropped_is_kept_if_read_and_never_skipped_if_not(history):
    await history.deliver(5)
    await reconcile(history.app)
    history.horizon.close_ledger()
    history.horizon.elder_ledger = len(history.horizon.closed) - 1
    assert (await reconcile(history.app, full=True))["status"] == "clean"

    history.horizon.close_ledger()
    history.horizon.close_ledger()
    history.horizon.elder_ledger += 2
    gap = await reconcile(history.app)
    assert (gap["status"], "no longer keeps ledger" in gap["unreadable"][0]) == ("incomplete", True)
