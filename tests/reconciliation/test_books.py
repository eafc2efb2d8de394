"""Faults that lie in the database alone, and books that are opened anew."""

import ledger
from bridge.repairs import forget_network
from corridor.reconciling.job import reconcile
from ledger import UNIT, Account, Entry, Kind
from tests.reconciliation.made_up_horizon import MadeUpHorizon
from tests.reconciliation.reports import drifts, kinds, proved, sql


async def book(history, debit, credit, **options):
    entry = Entry(
        "by hand", key="by hand", reference="", debit={debit: UNIT}, credit={credit: UNIT}, **options
    )
    async with history.app.database.begin() as connection:
        await ledger.post(connection, [entry])


async def test_money_that_an_entry_made_up_is_missing_on_the_network(history):
    await book(history, Account(Kind.TREASURY, history.usdc), Account(Kind.AVAILABLE, history.usdc, "acme"))
    report = await reconcile(history.app)
    assert (kinds(report), report["breaks"][0]["transaction"]) == (["missing_on_network"], None)
    assert (proved(report)["breaks"], drifts(report)) == ("-1.0000000", {})


async def test_simulated_money_is_shown_apart_and_proves_nothing(history):
    before = await reconcile(history.app)
    await book(
        history, Account(Kind.SIM_FAR, history.usdc), Account(Kind.SIM_SOURCE, history.usdc), simulated=True
    )
    after = await reconcile(history.app)
    assert (after["proof"], after["cover"]) == (before["proof"], before["cover"])
    assert [each["amount"] for each in after["simulated"]] == ["1.0000000", "-1.0000000"]


async def test_holds_must_equal_the_open_payouts_both_ways(history):
    history.payout("completed", "pending")
    unheld = history.payout("running")
    await history.commit()
    await sql(history.app, "update payouts set outcome = 'pending', anchor_order = null")
    found = {(each["kind"], each["payout"]) for each in (await reconcile(history.app))["breaks"]}
    assert found == {("balance_drift", None), ("balance_drift", unheld.id)}


async def test_suspense_must_equal_the_payments_in_it(history):
    await book(history, Account(Kind.SUSPENSE, history.usdc), Account(Kind.AVAILABLE, history.usdc, "acme"))
    (found,) = (await reconcile(history.app))["breaks"]
    assert (found["kind"], found["subject"].split()[0]) == ("balance_drift", "suspense")


async def test_a_changed_entry_is_found_by_a_full_run_and_stays_open_through_others(history):
    await reconcile(history.app)
    await sql(
        history.app,
        "alter table ledger_entries disable trigger append_only",
        "update ledger_entries set happened_at = now() where kind = 'deposit'",
    )
    assert kinds(await reconcile(history.app, full=True)) == ["journal_damaged"]
    assert kinds(await reconcile(history.app)) == ["journal_damaged"]


async def test_after_a_network_is_reset_only_the_new_one_is_matched(history):
    await history.deliver(3)
    await reconcile(history.app)
    async with history.app.database.begin() as connection:
        await forget_network(connection)
    assert (await reconcile(history.app))["status"] == "incomplete"

    ledgers = history.horizon.closed
    MadeUpHorizon.__init__(history.horizon)
    history.horizon.closed = ledgers
    await history.open()
    await history.deliver(2)
    report = await reconcile(history.app)
    assert (kinds(report), drifts(report), report["items"]) == (["not_covered"], {}, [])
