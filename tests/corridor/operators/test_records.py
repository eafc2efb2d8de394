"""What is kept of a decision: its line in the audit log, and its first answer."""

import pytest
from sqlalchemy.exc import IntegrityError

from corridor.errors import Conflict
from corridor.operators import payouts
from corridor.operators.audit import Decision
from corridor.operators.decisions import decide
from corridor.operators.payouts import CancelPayout, SupplyDetails
from corridor.operators.transfers import MakeTransfer
from corridor.review.resolving import Resolve
from tests.corridor.payouts.test_cancelling import in_flight
from tests.corridor.review.test_resolving import funding_memo
from tests.waiting import until

LINES = "select action from audit_log order by id"


async def test_a_line_and_its_effect_commit_together_and_once(world, monkeypatch):
    monkeypatch.setattr(payouts, "_WAIT_SECONDS", 0)
    await world.customer("globex")
    payout_id = await world.create()
    actions = [
        SupplyDetails(payout=payout_id, fields={"recipient": {"tax_id": "1"}}),
        CancelPayout(payout=payout_id),
        MakeTransfer(source="acme", destination="globex", amount="1", key="k"),
    ]
    effects = "select s.id, cancelled, details from sagas s left join payouts using (id)"
    before = await world.sql(effects)
    for each in actions:
        with pytest.raises(IntegrityError):  # The log takes no line without a reason.
            await each.carry_out(world.app, Decision(each.action, "", None))
    assert await world.sql(effects) == before
    for each in actions + actions[1:]:
        await world.decide(each)
    assert await world.sql(LINES) == [(each.action,) for each in actions]


async def test_a_cancellation_that_is_refused_or_too_late_is_not_logged_as_done(world, monkeypatch):
    monkeypatch.setattr(payouts, "_WAIT_SECONDS", 60)
    for name in ("Any Recipient", "Test Fail"):
        with pytest.raises(Conflict):
            await world.decide(CancelPayout(payout=(await world.pay(name=name))["id"]))
    assert await world.sql(LINES) == []

    payout_id, envelope = await in_flight(world, "mxn")
    world.sandbox.pause()
    await world.stellar.offer(envelope)
    asking = world.start(world.decide(CancelPayout(payout=payout_id)))
    await until(lambda: world.sql(LINES))
    world.sandbox.resume()
    await world.finish(payout_id)
    with pytest.raises(Conflict, match="too late"):
        await asking
    assert await world.sql(LINES) == [("payout.cancel",), ("payout.cancel_too_late",)]


async def test_a_key_is_not_spent_on_a_decision_of_which_all_was_refused(world):
    payout = await world.pay(name="Test Fail")
    action = Resolve(resolution="refunded", ids=[payout["id"]])
    assert (await decide(world.app, None, action, "a test", key="k"))["resolved"] == []
    await world.deposit(world.sandbox.anchors["mxn"].keypair, "100", memo=await funding_memo(world, payout))
    await world.refund_seen(payout["id"])
    for _ in range(2):
        assert (await decide(world.app, None, action, "a test", key="k"))["resolved"] == [payout["id"]]
