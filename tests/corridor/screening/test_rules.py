import asyncio
from collections import Counter

import pytest

from corridor.company_rows import level_copies
from corridor.customers import show_customer
from corridor.errors import CorridorError
from corridor.payouts.cancelling import cancel_payout
from corridor.payouts.checking import PayoutRequest, check_payout
from corridor.payouts.foresight import Foresight
from corridor.payouts.supplying import supply_details
from corridor.screening.actions import Allow, Deny, Freeze, SetLimits, Unfreeze
from corridor.screening.settings import Limits
from corridor.treasury.actions import Withdraw
from tests.world import ACCOUNTS


async def code_of(attempt):
    try:
        await attempt
    except CorridorError as error:
        return error.code
    return "accepted"


async def test_the_daily_limit_holds_when_two_processes_race_for_it(world):
    await world.reopen(limits={"USDC": Limits(per_day="1000", per_payout="300")})
    assert await code_of(world.create(amount="300.0000001")) == "limit_exceeded"
    first = [world.start(code_of(world.create())) for _ in range(20)]
    await asyncio.sleep(0)
    await world.reopen()
    codes = await asyncio.gather(*first, *(code_of(world.create()) for _ in range(20)))
    assert Counter(codes) == {"accepted": 10, "daily_limit_exceeded": 30}
    assert (await world.funds())[1] == "1002.5000000"
    with pytest.raises(
        CorridorError, match=r"1000.0000000 USDC a day \(UTC\), and 0.0000000 of that is left"
    ):
        await world.create(amount="1")


async def test_a_day_counts_what_was_sent_before_its_limit_and_not_what_came_back(world):
    kept, cancelled = await world.create(key="kept"), await world.create(amount="50")
    await world.decide(SetLimits(customer="acme", per_day="150"))
    assert (await code_of(world.create(amount="1")), await world.create(key="kept")) == (
        "daily_limit_exceeded",
        kept,
    )
    await cancel_payout(world.app, cancelled)
    (limits,) = (await show_customer(world.app, "acme"))["limits"]
    assert (limits["per_day"], limits["sent_today"]) == ("150.0000000", "100.0000000")
    assert [await code_of(world.create(amount=each)) for each in ("50", "1")] == [
        "accepted",
        "daily_limit_exceeded",
    ]
    await world.sql("update daily_totals set day = day - 1")
    assert await code_of(world.create(amount="150")) == "accepted"


async def test_the_deny_list_knows_a_name_or_an_account_however_it_is_written(world):
    entry = await world.decide(Deny(name="José O'Neil-Pérez"))
    await world.decide(Deny(route="ngn", account="00000 14579", bank_code="011"))
    for changes in [
        {"name": "PEREZ, Jose ONeil"},
        {"sender": "jose o\u2019neil perez"},
        {"route": "ngn-direct"},
    ]:
        assert await code_of(world.create(**changes)) == "denied", changes
    assert await code_of(world.create(name="José Pérez")) == "accepted"
    assert "Neil" not in str(
        [await world.sql("select * from deny_list"), await world.sql("select * from audit_log")]
    )
    await world.decide(Allow(id=entry["id"]))
    assert await code_of(world.create(name="José O'Neil-Pérez")) == "accepted"


async def test_a_frozen_customer_sends_nothing_new_but_is_still_paid_in(world):
    before = await world.create(key="before")
    await world.decide(Freeze(customer="acme"))
    withdraw = Withdraw(customer="acme", amount="1", to=(await world.stellar.holder()).public_key, key="k")
    assert [await code_of(world.create()), await code_of(world.decide(withdraw))] == ["customer_frozen"] * 2
    assert await world.create(key="before") == before
    await world.decide(Unfreeze(customer="acme"))
    assert await code_of(world.create()) == "accepted"


async def test_foresight_says_what_creation_then_does(world):
    await world.reopen(limits={"USDC": Limits(per_day="6000", approval_above="1000")})
    await world.create(key="same"), await world.create(key="other")
    asked = [("same", "100"), ("other", "101"), ("a", "4000"), ("b", "900"), ("c", "500"), ("d", "1400")]
    fields = [{"customer": "acme", "key": key, "amount": amount} for key, amount in asked]
    fields.append({"customer": "nobody", "key": "e", "amount": "1"})
    checked = [
        check_payout(world.app, PayoutRequest(route="mxn", name="Any Recipient", **ACCOUNTS["mxn"], **each))
        for each in fields
    ]
    assert [getattr(each, "code", each) for each in await Foresight(world.app).of(checked)] == [
        "exists",
        "idempotency_key_reused",
        "needs_approval",
        "insufficient_funds",
        "new",
        "daily_limit_exceeded",
        "unknown_customer",
    ]


async def test_a_denied_name_cannot_be_slipped_in_as_fields(world):
    await world.decide(Deny(name="Some Body"))
    for fields in [
        {"first_name": "Some", "last_name": "Body"},
        {"family_name": "Body"},
        {"organization.name": "some body"},
    ]:
        assert await code_of(world.create(name="Some One", recipient_fields=fields)) == "denied", fields
    payout_id = await world.create()
    assert (
        await code_of(
            supply_details(world.app, payout_id, sender={"given_name": "Some", "last_name": "Body"})
        )
        == "denied"
    )
    assert await code_of(supply_details(world.app, payout_id, sender={"given_name": "Any"})) == "accepted"


async def test_a_shard_that_was_down_learns_what_was_denied_and_allowed_meanwhile(sharded):
    old = await sharded.decide(Deny(name="Old Name"))
    async with sharded.shard_down(1):
        for action in (Deny(name="New Name"), Allow(id=old["id"])):
            assert await code_of(sharded.decide(action)) == "shard_unavailable"
    await level_copies(sharded.app)
    codes = [await code_of(sharded.create(customer="globex", name=each)) for each in ("New Name", "Old Name")]
    assert codes == ["denied", "accepted"]


async def test_limits_that_are_to_be_kept_outlast_a_change_of_the_others(world):
    await world.decide(SetLimits(customer="acme", per_day="150.5", approval_above="70"))
    changed = await world.decide(SetLimits(customer="acme", per_payout="90", keep=["per_day"]))
    assert [changed[each] for each in ("per_payout", "per_day", "approval_above")] == [
        "90",
        "150.5000000",
        None,
    ]
    assert await world.sql("select per_day, approval_above from customer_limits") == [(1_505_000_000, None)]
