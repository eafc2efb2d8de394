import asyncio

import pytest

from corridor.errors import CorridorError
from corridor.operators.people import Vouched
from corridor.payouts.cancelling import cancel_payout
from corridor.payouts.creation import PayoutRequest, create_payout
from corridor.screening import approvals
from corridor.screening.actions import Freeze, SetLimits
from corridor.screening.approvals import Approve, Reject, list_waiting
from tests.corridor.api.test_operations import CHECKER, MAKER, two_people
from tests.world import ACCOUNTS, statuses


@pytest.fixture(autouse=True)
async def _threshold(world):
    await world.decide(SetLimits(customer="acme", approval_above="100"))


@pytest.mark.parametrize("route", ["mxn", "ngn"])
async def test_above_the_threshold_nothing_moves_until_somebody_else_approves(world, route):
    await two_people(world)
    with pytest.raises(CorridorError, match="the first must sign in"):
        await world.create(route, "101")
    request = PayoutRequest(
        customer="acme", route=route, amount="101", key="k", name="Any One", **ACCOUNTS[route]
    )
    with pytest.raises(CorridorError, match="key old is nobody's"):
        await create_payout(world.app, request, requester=Vouched(None, via="key old"))
    large = await create_payout(world.app, request, requester=Vouched("maker", via="key backend"))
    await world.work()
    assert (await world.payout(large))["waiting_for"] == "a person to approve it"
    assert (await world.funds(), await world.sent()) == (("4898.7500000", "101.2500000"), [])
    assert await world.sql("select type from events") == [("payout.needs_approval",)]

    assert "nobody approves what they" in (await world.decide(Approve(ids=[large]), MAKER))["refused"][large]
    assert (await world.decide(Approve(ids=[large]), CHECKER))["resolved"] == [large]
    assert "already approved" in (await world.decide(Reject(ids=[large]), CHECKER))["refused"][large]
    await world.work()
    payout = await world.payout(large)
    assert (payout["outcome"], payout["approval"]["decided_by"]) == ("delivered", "checker")
    assert (await world.pay(route, "100"))["outcome"] == "delivered"


async def test_an_approval_its_audit_line_and_the_sagas_waking_commit_together(world, monkeypatch):
    async def die(*_):
        raise asyncio.CancelledError

    standing = """
        select verdict, wake_at <= now(), (select count(*) from audit_log where subject = s.id::text)
        from sagas s join approvals using (id)
    """
    await world.run(payout_id := await world.create(amount="101"), wait=False)
    with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
        patch.setattr(approvals, "write_all", die)
        await world.decide(Approve(ids=[payout_id]))
    assert await world.sql(standing) == [(None, False, 0)]
    for _ in range(2):
        assert (await world.decide(Approve(ids=[payout_id])))["resolved"] == [payout_id]
        assert await world.sql(standing) == [("approved", True, 1)]
    assert (await world.finish(payout_id))["outcome"] == "delivered"


async def test_one_that_is_rejected_cancelled_or_forgotten_is_released(world):
    rejected, cancelled, forgotten, frozen = [
        await world.create(each, "101") for each in ("ngn", "mxn", "mxn", "mxn")
    ]
    await world.decide(Reject(ids=[rejected]))
    await cancel_payout(world.app, cancelled)
    await world.sql(
        "update approvals set created_at = now() - interval '8 days' where id::text = :id", id=forgotten
    )
    await world.work()
    ends = [await world.payout(each) for each in (rejected, cancelled, forgotten)]
    assert [(each["outcome"], each["reason"], statuses(each)) for each in ends] == [
        ("refused", "it was not approved: a test", ["compensated", "failed"]),
        ("cancelled", "the payout was cancelled", ["compensated", "failed"]),
        ("refused", "nobody approved it within 7 days", ["compensated", "failed"]),
    ]
    assert [each["id"] for each in (await list_waiting(world.app)).data] == [frozen]
    await world.decide(Freeze(customer="acme"))
    refused = (await world.decide(Approve(ids=[cancelled, frozen])))["refused"]
    assert list(refused.values()) == ["it is already lapsed", "the customer acme is frozen"]
    assert (await world.funds(), await world.sent()) == (("4898.7500000", "101.2500000"), [])
