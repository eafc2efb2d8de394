"""A report on a past time hides no break that may belong to it."""

from datetime import UTC, datetime

from corridor.reconciling.job import reconcile
from ledger import UNIT, XLM
from tests.reconciliation.made_up_history import STRANGER
from tests.reconciliation.reports import kinds, resolve


async def test_a_statements_odd_rows_count_at_any_time(history, tmp_path):
    payout = history.payout()
    await history.commit()
    row = f"{payout.order},completed,{payout.amount // UNIT}\n"
    (file := tmp_path / "bank.csv").write_text(f"id,status,amount\n{row}{row}unknown,completed,9")
    report = await reconcile(history.app, as_of=datetime.now(UTC), statements={"bank": file})
    assert (report["status"], kinds(report)) == ("breaks", ["anchor_disagrees", "duplicate"])


async def test_cover_that_was_short_then_is_a_break_of_that_time_alone(history):
    app, horizon = history.app, history.horizon
    horizon.pay(horizon.transaction(STRANGER), history.treasury, STRANGER, history.usdc, (10**6 + 2) * UNIT)
    await history.commit()
    then = datetime.now(UTC)
    history.receive(5 * UNIT, memo=("id", app.rails.bridge.bookkeeper.company_id))
    await history.commit()
    (loss,) = (await reconcile(app))["breaks"]
    await resolve(app, loss)

    past = await reconcile(app, as_of=then)
    assert (past["status"], kinds(past)) == ("breaks", ["not_covered"])
    assert kinds(await reconcile(app)) == []
    await resolve(app, past["breaks"][0])
    assert kinds(await reconcile(app, as_of=then)) == []


async def test_drift_at_a_past_time_is_a_break(history):
    history.horizon.change(history.escrow, XLM, 5)
    then = datetime.now(UTC)
    await resolve(history.app, (await reconcile(history.app))["breaks"][0])
    assert kinds(await reconcile(history.app, as_of=then)) == ["balance_drift"]
