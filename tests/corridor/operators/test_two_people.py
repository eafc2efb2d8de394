import asyncio

import pytest
from sqlalchemy.exc import IntegrityError

from bridge import BridgeError
from corridor.errors import CorridorError
from corridor.operators import approvals
from corridor.operators.approvals import approve, list_proposals, reject
from corridor.operators.decisions import Action, decide
from corridor.operators.pausing import Pause
from corridor.operators.people import Credentials, hash_password
from corridor.operators.users import AddUser, ChangePassword, DisableUser
from corridor.review.resolving import Resolve
from corridor.screening.actions import SetLimits
from corridor.treasury.actions import TopUp, Withdraw
from corridor.treasury.upkeep import RepairNetwork, SetChannels
from ledger import InsufficientFunds, Kind
from tests.proxy import problem

PASSWORD = "twelve letters"
HASH = hash_password(PASSWORD)
MAKER, CHECKER, THIRD = (Credentials(name, PASSWORD) for name in ("maker", "checker", "third"))


@pytest.fixture
async def world(world):
    await world.reopen(second_person=True)
    await world.reopen(second_person=False)  # Once on, it stays on.
    with pytest.raises(CorridorError, match="there are no users"):
        await world.decide(TopUp(amount="1", key="k"))
    await world.decide(AddUser(name=" Maker ", password_hash=HASH))
    await world.decide(AddUser(name="checker", password_hash=HASH), MAKER)
    return world


async def proposed_write_off(world):
    payout_id = (await world.pay(name="Test Fail"))["id"]
    return payout_id, (await world.decide(Resolve(resolution="write_off", ids=[payout_id]), MAKER))[
        "proposal"
    ]


async def test_nothing_is_booked_until_another_person_has_signed_in_and_approved(world):
    payout_id, number = await proposed_write_off(world)
    (proposal,) = (await list_proposals(world.app)).data
    assert (proposal["summary"]["ids"], proposal["summary"]["total"]) == (
        [payout_id],
        {"USDC": "100.0000000"},
    )
    for who, cause in [
        (None, "needs a person to sign in"),
        (Credentials("MAKER", PASSWORD), "their own proposal"),
        (Credentials("checker", "another password"), "password is wrong"),
        (Credentials("nobody", ""), "password is wrong"),
    ]:
        with pytest.raises(CorridorError, match=cause):
            await approve(world.app, who, number)
    assert await world.booked(Kind.LOSSES) == "0.0000000"

    await asyncio.gather(*(approve(world.app, CHECKER, number) for _ in range(2)), return_exceptions=True)
    assert ((await world.finish(payout_id))["outcome"], await world.booked(Kind.LOSSES)) == (
        "written_off",
        "100.0000000",
    )
    lines = await world.sql(
        "select person, approver, proposal from audit_log where subject = :id", id=payout_id
    )
    assert (lines, (await list_proposals(world.app)).data) == ([("maker", "checker", number)], [])


async def test_a_proposal_is_about_the_review_as_it_then_stood(world):
    await world.reopen({"deadline_seconds": 0.3})
    payout_id, number = await proposed_write_off(world)
    assert (await world.decide(Resolve(resolution="wait", ids=[payout_id]), CHECKER))["resolved"] == [
        payout_id
    ]
    assert (await world.finish(payout_id))["status"] == "manual_review"
    assert "look at it again" in (await approve(world.app, CHECKER, number))["refused"][payout_id]


async def test_a_rejected_an_old_or_a_leavers_proposal_cannot_be_approved(world, monkeypatch):
    first, second = [(await world.decide(TopUp(amount="1", key=key), MAKER))["proposal"] for key in "ab"]
    await reject(world.app, CHECKER, first, "not needed")
    with pytest.raises(CorridorError, match="already rejected"):
        await approve(world.app, CHECKER, first)
    with monkeypatch.context() as patch, pytest.raises(CorridorError, match="days old"):
        patch.setattr(approvals, "LIFE", approvals.LIFE * 0)
        await approve(world.app, CHECKER, second)
    await world.decide(DisableUser(name="maker"), CHECKER)
    with pytest.raises(CorridorError, match="has been disabled"):
        await approve(world.app, CHECKER, second)
    with pytest.raises(CorridorError, match="user is disabled"):
        await world.decide(Pause(), MAKER)
    assert await world.sql("select * from sagas") == []


async def test_one_person_cannot_make_themselves_two(world):
    third = AddUser(name="third", password_hash=HASH)
    number = (await world.decide(third, MAKER))["proposal"]
    assert "argon2" not in str((await list_proposals(world.app)).data)
    with pytest.raises(CorridorError, match="password is wrong"):
        await approve(world.app, THIRD, number)
    await approve(world.app, CHECKER, number)
    for name in ("checker", "third"):
        await world.decide(DisableUser(name=name), MAKER)
    assert (await world.decide(AddUser(name="puppet", password_hash=HASH), MAKER))["proposal"]
    with pytest.raises(CorridorError, match="already a user"):
        await world.decide(third, MAKER)


async def test_a_password_can_be_changed_and_a_reason_is_needed(world):
    with pytest.raises(CorridorError, match="must have 12"):
        hash_password("short")
    await world.decide(ChangePassword(password_hash=hash_password("un caf\u00e9 tr\u00e8s fort")), MAKER)
    with pytest.raises(CorridorError, match="password is wrong"):
        await world.decide(Pause(), MAKER)
    with pytest.raises(CorridorError, match="the reason must have"):
        await decide(world.app, CHECKER, Pause(), " ")
    assert (await world.decide(Pause(), Credentials("maker", "un cafe\u0301 tre\u0300s fort")))["paused"]


async def test_the_database_keeps_the_record_and_the_rule(world):
    await proposed_write_off(world)
    for change in [
        "update audit_log set reason = 'other'",
        "delete from audit_log",
        "truncate audit_log",
        "update proposals set arguments = '{}'",
        "update proposals set approver = proposer",
        "insert into audit_log (action, subject, approver, reason, details) values ('', '', '?', 'r', '1')",
    ]:
        with pytest.raises(IntegrityError):
            await world.sql(change)


def test_every_action_can_be_approved_or_needs_no_approval():
    def concrete(kind):
        own = [kind] if "action" in vars(kind) else []
        return own + [each for sub in kind.__subclasses__() for each in concrete(sub)]

    assert {each for each in concrete(Action) if not each.alone} == set(approvals._ACTIONS.values())


async def test_a_proposal_cannot_be_rejected_while_it_is_carried_out_but_can_after_a_refusal(world):
    to, horizon = (await world.stellar.holder()).public_key, await world.proxy_horizon()
    withdrawals = [Withdraw(customer="acme", amount="3000", to=to, key=key) for key in "ab"]
    first, second = [(await world.decide(each, MAKER))["proposal"] for each in withdrawals]

    async def reject_meanwhile(request, forward):
        horizon.intercept = None
        with pytest.raises(CorridorError, match="being carried out"):
            await reject(world.app, MAKER, first, "second thoughts")
        return await forward()

    horizon.intercept = reject_meanwhile
    assert (await approve(world.app, CHECKER, first))["amount"] == "3000.0000000"
    with pytest.raises(InsufficientFunds):
        await approve(world.app, CHECKER, second)
    await reject(world.app, MAKER, second, "too little is left")
    assert await world.sql("select status from proposals order by id") == [("done",), ("rejected",)]


async def test_an_approval_that_dies_before_or_after_its_effect_leaves_no_proposal_stuck(world, monkeypatch):
    async def die(*_):
        raise asyncio.CancelledError

    payout_id, write_off = await proposed_write_off(world)
    added, overtaken = [
        (await world.decide(AddUser(name="third", password_hash=HASH), MAKER))["proposal"] for _ in range(2)
    ]
    for number, *point in [
        (overtaken, AddUser, "carry_out"),
        (added, approvals, "_set_status"),
        (write_off, approvals, "_set_status"),
    ]:
        with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
            patch.setattr(*point, die)
            await approve(world.app, CHECKER, number)

    assert (await approve(world.app, CHECKER, write_off))["resolved"] == []
    for number in (added, overtaken):
        with pytest.raises(CorridorError, match="already a user"):
            await approve(world.app, CHECKER, number)
    statuses = await world.sql("select status from proposals order by id")
    assert statuses == [("done",), ("done",), ("open",)]
    assert (await world.finish(payout_id))["outcome"] == "written_off"
    assert await world.booked(Kind.LOSSES) == "100.0000000"


async def test_a_proposal_keeps_no_api_key(world):
    await world.decide(RepairNetwork(archive=f"{world.sandbox.horizon_url}/secret-key"), MAKER)
    assert "secret-key" not in str(await world.sql("select * from proposals, audit_log"))


async def test_a_proposal_that_the_network_fails_can_be_rejected_unless_it_has_begun(world):
    to, horizon = (await world.stellar.holder()).public_key, await world.proxy_horizon()
    actions = (Withdraw(customer="acme", amount="1", to=to, key="k"), SetChannels(count=3))
    untouched, begun = [(await world.decide(each, MAKER))["proposal"] for each in actions]

    async def fail(request, forward):
        return problem(503, "unavailable")

    horizon.intercept = fail
    for number in (untouched, begun):
        with pytest.raises(BridgeError):
            await approve(world.app, CHECKER, number)
    await reject(world.app, MAKER, untouched, "no longer needed")
    with pytest.raises(CorridorError, match="being carried out"):
        await reject(world.app, MAKER, begun, "no longer needed")


async def test_a_limit_that_a_proposal_keeps_is_kept_as_it_is_when_approved(world):
    changes = (
        SetLimits(customer="acme", per_payout="90", keep=["per_day"]),
        SetLimits(customer="acme", per_day="500", keep=["per_payout"]),
    )
    for proposed in [await world.decide(each, MAKER) for each in changes]:
        await approve(world.app, CHECKER, proposed["proposal"])
    assert await world.sql("select per_payout, per_day from customer_limits") == [
        (900_000_000, 5_000_000_000)
    ]
