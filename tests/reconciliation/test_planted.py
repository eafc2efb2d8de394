"""Every kind of break among 10,000 clean payouts: all are found, and none is invented."""

from collections import Counter
from dataclasses import replace
from decimal import Decimal

import pytest

from anchors import Order, Stage
from corridor.reconciling.job import reconcile
from ledger import UNIT, XLM, Account, Kind, format_amount
from reconciliation.findings import BreakKind
from tests.reconciliation.made_up_history import BANK, STRANGER
from tests.reconciliation.reports import drifts, sql


async def plant(history, payouts):
    """Returns each break's kind, payout, transaction and amount."""
    horizon, usdc, treasury, planted = history.horizon, history.usdc, history.treasury, []

    def expect(kind, payout=None, transaction=None, amount=None):
        amount = format_amount(amount or payout.amount)
        planted.append((kind, payout and payout.id, transaction or (payout and payout.transaction), amount))

    async def clean_ones():
        await history.deliver(history.dice.randrange(payouts // 25, payouts // 12))

    outside = horizon.pay(horizon.transaction(treasury), treasury, STRANGER, usdc, 7 * UNIT)
    expect("missing_in_books", None, outside, 7 * UNIT)
    expect("missing_on_network", history.payout(times=0))
    await clean_ones()
    paid_again = history.payout()
    await clean_ones()
    expect("duplicate", paid_again, history.fund(paid_again))
    expect("duplicate", history.payout(times=2))
    await clean_ones()

    at_anchor, in_treasury = Account(Kind.ANCHOR, usdc, "bank"), Account(Kind.TREASURY, usdc)
    booked_twice, paid_and_booked_twice = history.payout(), history.payout()
    for payout, transaction in (
        (booked_twice, booked_twice.transaction),
        (paid_and_booked_twice, history.fund(paid_and_booked_twice)),
    ):
        history.record_movement(payout, history.book(payout, "again", at_anchor, in_treasury), transaction)
        expect("duplicate", payout, transaction)
        expect("wrong_amount", payout)  # It was delivered once, so the anchor's account keeps the rest.
    await clean_ones()

    short = history.payout(amount=9 * UNIT)
    expect("wrong_amount", short, amount=short.amount - 9 * UNIT)
    expect("wrong_asset", history.payout(asset=XLM))
    expect("wrong_party", history.payout(receiver=STRANGER))
    await clean_ones()

    undelivered, underpaid = history.payout(), history.payout()
    orders = history.anchor.orders
    orders[undelivered.order] = Order(Stage.FAILED, "error")
    orders[underpaid.order] = replace(orders[underpaid.order], amount_in=Decimal(1))
    expect("anchor_disagrees", undelivered)
    expect("anchor_disagrees", underpaid)
    expect("refund_without_review", history.payout("compensated", "refunded"))
    expect("unclaimed_deposit", None, history.receive(3 * UNIT), 3 * UNIT)
    await clean_ones()

    held, in_review = history.payout("running", "pending"), history.payout("manual_review", "pending")
    history.payout("running", "pending")  # These two are within their limits.
    history.payout("manual_review", "pending")
    await clean_ones()
    long_ago = "created_at = now() - interval '9 days', updated_at = now() - interval '3 days'"
    await sql(history.app, f"update sagas set {long_ago} where id in ('{held.id}', '{in_review.id}')")
    expect("hold_overdue", held)
    expect("review_overdue", in_review)

    horizon.change(history.escrow, usdc, 1)
    horizon.change(history.channels[0], XLM, -2)
    expect("balance_drift", amount=1)
    expect("balance_drift", amount=2)
    return planted


@pytest.mark.parametrize("payouts", [1000, pytest.param(10_000, marks=pytest.mark.long)])
async def test_each_kind_of_break_is_found_among_clean_payouts(history, payouts):
    await history.deliver(payouts // 5)
    assert (await reconcile(history.app))["status"] == "clean"
    planted = await plant(history, payouts)
    await history.deliver(payouts + 18 - len(history.anchor.orders))

    def found(report):
        assert report["unreadable"] == []
        names = ("kind", "payout", "transaction", "amount")
        return Counter(tuple(each[name] for name in names) for each in report["breaks"])

    incremental = await reconcile(history.app)
    assert found(incremental) == Counter(planted)
    elsewhere = {"not_covered", "journal_damaged", "clearing_differs"}  # The last takes two shards.
    assert {kind for kind, *_ in planted} == set(BreakKind) - elsewhere
    assert all(each["cause"] and each["action"] for each in incremental["breaks"])
    assert drifts(incremental) == {("escrow", "USDC"): "0.0000001", ("channels", "XLM"): "-0.0000002"}
    assert [each["breaks"] for each in incremental["ageing"]] == [len(planted) - 2, 1, 1, 0]

    full = await reconcile(history.app, full=True)
    assert found(full) == Counter(planted)
    assert {each["id"] for each in full["breaks"]} == {each["id"] for each in incremental["breaks"]}
    assert BANK in next(each["cause"] for each in full["breaks"] if each["kind"] == "wrong_party")
