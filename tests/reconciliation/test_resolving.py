"""What a resolution stands for, and what `--book` books."""

from decimal import Decimal

import pytest

from anchors import Order, Stage
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.operators.decisions import decide, preview
from corridor.reconciling import booking
from corridor.reconciling.job import reconcile
from corridor.reconciling.resolving import ResolveBreak
from ledger import UNIT, XLM
from tests.reconciliation.made_up_history import BANK, STRANGER
from tests.reconciliation.made_up_horizon import asset_fields
from tests.reconciliation.reports import kinds, resolve, sql


async def set_cursors(history, ledger):
    await sql(history.app, "update stellar_feeds set cursor = :cursor", cursor=str(ledger << 32))
    await history.commit()


async def skip_the_follower_ahead(history):
    history.horizon.close_ledger()
    await set_cursors(history, len(history.horizon.closed) - 1)


async def assert_books_equal_the_network(history):
    report = await reconcile(history.app)
    assert all(each["books"] == each["network"] for each in report["proof"])
    return report


async def test_an_accepted_break_reopens_when_the_anchor_disagrees_in_another_way(history):
    app, payout = history.app, history.payout()
    await history.commit()
    history.anchor.orders[payout.order] = Order(Stage.PENDING, "pending_receiver")
    (found,) = (await reconcile(app))["breaks"]
    await resolve(app, found)
    history.anchor.orders[payout.order] = Order(Stage.PENDING, "pending_external")
    assert kinds(await reconcile(app)) == []

    for order in (Order(Stage.FAILED, "error"), Order(Stage.FAILED, "error", amount_in=Decimal(1))):
        history.anchor.orders[payout.order] = order
        assert [each["id"] for each in (await reconcile(app))["breaks"]] == [found["id"]]
        await resolve(app, found)


async def test_a_drift_that_changes_sign_voids_a_proposal_and_an_acceptance(history):
    app = history.app
    history.horizon.change(history.escrow, XLM, 5)
    (found,) = (await reconcile(app))["breaks"]
    proposed = await ResolveBreak(id=found["id"]).prepare(app)
    await resolve(app, found)
    history.horizon.change(history.escrow, XLM, -10)
    assert kinds(await reconcile(app)) == ["balance_drift"]
    with pytest.raises(CorridorError, match="propose it again"):
        await proposed.carry_out(app, Decision(proposed.action, "a test", None))


@pytest.mark.parametrize(
    ("case", "claim"),
    [("nameless", "suspense"), ("refund", "suspense"), ("company", "top_up"), ("outgoing", "outside")],
)
async def test_a_skipped_payment_is_booked_by_the_followers_rules_and_only_once(history, case, claim):
    app, horizon = history.app, history.horizon
    payout = history.payout()
    await history.commit()
    memos = {"refund": ("id", payout.order), "company": ("id", app.rails.bridge.bookkeeper.company_id)}
    if case == "outgoing":
        paid = horizon.pay(horizon.transaction(STRANGER), history.treasury, BANK, history.usdc, 4 * UNIT)
    else:
        paid = history.receive(4 * UNIT, sender=BANK, memo=memos.get(case))
    await skip_the_follower_ahead(history)
    (found,) = (await reconcile(app))["breaks"]
    (shown,) = (await preview(app, ResolveBreak(id=found["id"], book=True)))["previews"]
    (entry,) = (await booking.plan(app, found)).entries
    await decide(app, None, ResolveBreak(id=found["id"], book=True), "a test", shown=[shown["fingerprint"]])
    assert await sql(app, "select kind from ledger_entries where key = :key", key=entry.key) == [
        (entry.kind,)
    ]
    assert await sql(app, "select claim from stellar_payments where transaction = :it", it=paid) == [(claim,)]

    await set_cursors(history, 2)
    assert "missing_in_books" not in kinds(await assert_books_equal_the_network(history))


async def test_both_sides_of_a_swap_are_booked_and_half_a_correction_reopens(history, monkeypatch):
    app, horizon, treasury = history.app, history.horizon, history.treasury
    swapped = {"type": "path_payment_strict_send", "from": treasury, "to": treasury}
    swapped |= {"amount": "30", "source_amount": "100"} | asset_fields(history.usdc)
    for _ in range(2):
        swap = horizon.transaction(STRANGER)
        horizon.operation(swap, [treasury], swapped | asset_fields(XLM, "source_"))
        horizon.move(swap, treasury, XLM, -100 * UNIT)
        horizon.move(swap, treasury, history.usdc, 30 * UNIT, order=2)
    await history.commit()
    whole, halved = (await reconcile(app))["breaks"]
    await resolve(app, whole, book=True)

    async def book_half(*arguments, book=booking.book):
        return (await book(*arguments))[:1]

    with monkeypatch.context() as patch:
        patch.setattr(booking, "book", book_half)
        await resolve(app, halved, book=True)
    assert [each["id"] for each in (await reconcile(app))["breaks"]] == [halved["id"]]
    await resolve(app, halved, book=True)
    assert kinds(await assert_books_equal_the_network(history)) == []
