"""What is shown before a decision is what the decision books."""

import pytest

from corridor.errors import Conflict
from corridor.operators.approvals import approve, show_proposal
from corridor.operators.decisions import decide, preview
from corridor.operators.people import Vouched
from corridor.operators.previews import CHANGED
from corridor.operators.users import AddUser
from corridor.payouts.watching import look_at_those_due
from corridor.reconciling.job import reconcile
from corridor.reconciling.resolving import ResolveBreak
from corridor.review import resolving
from corridor.review.resolving import Resolve
from corridor.trail import trail_of
from corridor.treasury.actions import Withdraw
from corridor.treasury.corrections import Assign
from ledger import UNIT
from tests.corridor.review.test_resolving import funding_memo
from tests.reconciliation.conftest import history  # noqa: F401
from tests.reconciliation.made_up_history import BANK, STRANGER
from tests.reconciliation.reports import sql
from tests.reconciliation.test_resolving import skip_the_follower_ahead
from tests.waiting import until

MAKER, CHECKER = Vouched("maker", "a test"), Vouched("checker", "a test")
RECORDS = "select s::text from sagas s union all select key from ledger_entries where kind !~ 'fee|deposit'"


def in_short(entries):
    return [(each["kind"], each["debits"], each["credits"]) for each in entries]


async def returned(world, payout_id):
    await world.sql("update payouts set watch_at = now()")
    await look_at_those_due(world.app)
    await world.work()
    return (await world.payout(payout_id))["return"]


@pytest.mark.parametrize("route", ["mxn", "ngn"])
async def test_the_preview_of_a_resolution_is_all_that_comes_to_be_booked(world, route):
    cases = [("Test Refund", "refunded"), ("Test Fail", "write_off"), ("Test Fail", "delivered")]
    for name, resolution in [*cases, ("Test Return", "refunded")]:
        payout_id = (await world.pay(route, name=name))["id"]
        if name == "Test Return":
            await until(lambda payout_id=payout_id: returned(world, payout_id))
        if resolution == "refunded":
            await world.refund_seen(payout_id)
        action, records = Resolve(resolution=resolution, ids=[payout_id]), await world.sql(RECORDS)
        before = len((await world.payout(payout_id))["entries"])

        (shown,) = (await preview(world.app, action))["previews"]
        assert await world.sql(RECORDS) == records
        result = await decide(world.app, None, action, "a test", shown=[shown["fingerprint"]])
        await world.app.engine.run(*result["resolved"])
        assert (
            in_short(shown["entries"]) == in_short((await world.payout(payout_id))["entries"][before:]) != []
        )


async def test_nothing_is_booked_but_what_the_proposer_was_shown(world):
    await world.decide(AddUser(name="maker", password_hash="-"))
    await world.decide(AddUser(name="checker", password_hash="-"), MAKER)
    await world.reopen(second_person=True)
    payout_id = (await world.pay(name="Test Fail"))["id"]
    (refused,) = (await preview(world.app, Resolve(resolution="refunded", ids=[payout_id])))["previews"]
    assert "no unused refund" in refused["refusal"]

    action = Resolve(resolution="delivered", ids=[payout_id])
    seen = await preview(world.app, action)
    fingerprints = [each["fingerprint"] for each in seen["previews"]]
    number = (await decide(world.app, MAKER, action, "a test", shown=fingerprints))["proposal"]
    assert (seen["takes_two"], (await show_proposal(world.app, number))["previews"]) == (
        True,
        seen["previews"],
    )

    memo = await funding_memo(world, {"id": payout_id})
    await world.deposit(world.sandbox.anchors["mxn"].keypair, "30", memo=memo)
    assert (await show_proposal(world.app, number))["previews"][0]["refusal"] == CHANGED
    assert (await approve(world.app, CHECKER, number))["refused"] == {payout_id: CHANGED}
    assert await world.funds() == ("4899.7500000", "100.2500000")


async def test_a_deposit_goes_to_the_owner_that_was_shown(world):
    stray = await world.deposit(await world.stellar.holder(), "3")
    (shown,) = (await preview(world.app, Assign(payment=stray, customer="acme")))["previews"]
    assert in_short(shown["entries"]) == [
        ("assigned", {"suspense": "3.0000000"}, {"available:acme": "3.0000000"})
    ]
    with pytest.raises(Conflict, match="has changed"):
        await decide(
            world.app, None, Assign(payment=stray, account="capital"), "-", shown=[shown["fingerprint"]]
        )
    await decide(world.app, None, Assign(payment=stray, customer="acme"), "-", shown=[shown["fingerprint"]])
    assert await world.funds() == ("5003.0000000", "0.0000000")


@pytest.mark.parametrize("incoming", [True, False])
async def test_a_payment_that_the_follower_skipped_is_booked_as_it_was_shown(history, incoming):  # noqa: F811
    app, horizon = history.app, history.horizon
    history.payout()
    await history.commit()
    if incoming:
        paid = history.receive(4 * UNIT, sender=BANK)
    else:
        paid = horizon.pay(horizon.transaction(STRANGER), history.treasury, BANK, history.usdc, 4 * UNIT)
    await skip_the_follower_ahead(history)
    action = ResolveBreak(id=(await reconcile(app))["breaks"][0]["id"], book=True)
    (shown,) = (await preview(app, action))["previews"]
    assert await sql(app, "select from stellar_payments where transaction = :it", it=paid) == []
    await decide(app, None, action, "a test", shown=[shown["fingerprint"]])
    async with app.database.connect() as connection:
        assert in_short((await trail_of(connection, paid))["entries"]) == in_short(shown["entries"]) != []


async def test_those_of_a_decision_that_are_too_many_to_show_are_still_resolved(world, monkeypatch):
    monkeypatch.setattr(resolving, "_MOST_PREVIEWED", 1)
    action = Resolve(
        resolution="write_off", ids=[(await world.pay(name="Test Fail"))["id"] for _ in range(2)]
    )
    (shown,) = (await preview(world.app, action))["previews"]
    assert (await decide(world.app, None, action, "a test", shown=[shown["fingerprint"]]))["refused"] == {}


async def test_the_preview_of_a_withdrawal_is_all_that_comes_to_be_booked(world):
    action = Withdraw(customer="acme", amount="4", to=(await world.stellar.holder()).public_key, key="k")
    (shown,) = (await preview(world.app, action))["previews"]
    assert (await world.sent(), len(shown["entries"])) == ([], 2)
    assert in_short(shown["entries"]) == in_short((await world.move(action))["entries"])
